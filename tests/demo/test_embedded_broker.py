import asyncio
import socket

import pytest

from vfstream.demo import broker

CONNECT = b"\x10\x13\0\4MQTT\4\xc2\0\x3c\0\1a\0\1u\0\1p"
PING = b"\xc0\0"


@pytest.mark.parametrize("connected", [False, True])
def test_the_broker_stops_at_whatever_moment_a_packet_arrives(connected):
    async def stop_after(turns, client):
        loop = asyncio.get_running_loop()
        async with broker.embedded_broker("p") as port:
            await loop.sock_connect(client, (broker.HOST, port))
            client.send(CONNECT)
            if connected:
                await loop.sock_recv(client, 4)
                client.send(PING * 3)
            for _ in range(turns):
                await asyncio.sleep(0)

    async def every_moment():
        for turns in range(30):
            with socket.socket() as client:
                client.setblocking(False)
                await stop_after(turns, client)

    with asyncio.Runner() as runner:
        runner.get_loop().call_later(20, runner.get_loop().stop)
        runner.run(every_moment())
