"""The short cut past paho must deliver exactly what paho would."""

import asyncio
import random

import paho.mqtt.client as mqtt
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from vfstream.config.broker import MqttConfig
from vfstream.mqtt.client import connect


@pytest.mark.parametrize("protocol", ["3.1.1", "5"])
@pytest.mark.parametrize("awaited_bytes", [1, 30000])
def test_messages_of_every_size_and_kind_arrive_whole_and_in_order(mosquitto, protocol, awaited_bytes):
    rng, sent, received = random.Random(0), [], []
    sender = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
    sender.connect(mosquitto.host, mosquitto.port)
    sender.loop_start()
    properties = Properties(PacketTypes.PUBLISH)
    properties.ContentType = "audio/L16"

    async def exchange():
        async with connect(MqttConfig(port=mosquitto.port, protocol=protocol)) as connection, asyncio.timeout(60):
            messages = asyncio.Queue()
            connection.deliver = lambda *message: messages.put_nowait(message)
            connection.missing_bytes = lambda: awaited_bytes
            await connection.listen([("#", 1)])
            for qos in (0, 1, 0):
                for size in [*range(140), *range(16370, 16390), 70000, 0]:
                    sent.append((rng.choice(["a", "é/b", "t" * 300]), rng.randbytes(size)))
                    sender.publish(*sent[-1], qos, properties=rng.choice([None, None, properties]))
                while len(received) < len(sent):
                    received.append(await messages.get())

    asyncio.run(exchange())
    sender.disconnect()
    sender.loop_stop()
    assert received == sent
