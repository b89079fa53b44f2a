"""Whether the daemon's login reaches the broker, and gets a message through it."""

import asyncio
import secrets

from vfstream.cli.checks import Finding
from vfstream.config import Config
from vfstream.errors import VfstreamError
from vfstream.mqtt.client import MqttClient

ECHO_SECONDS = 5.0


async def check_broker(config: Config) -> Finding:
    mqtt = config.mqtt
    address = "{}:{}".format(*mqtt.address)
    # A broker drops what its ACL forbids silently, so only a message that comes back shows that a login works.
    topic, echo = f"{config.status_topic}/doctor-{secrets.token_hex(4)}", asyncio.Event()
    client = MqttClient(mqtt, name="vfstream-doctor")
    try:
        with client.subscribed(topic, lambda _: echo.set()):
            async with client.running():
                client.send(topic, "echo")
                await asyncio.wait_for(echo.wait(), ECHO_SECONDS)
    except VfstreamError as error:
        return Finding("broker", "fault", str(error), "The broker's own log says why it refuses a client.")
    except TimeoutError:
        fix = f"Let this login read and write {mqtt.base_topic}/node/#, as config/mosquitto.acl does."
        return Finding("broker", "fault", f"{address} takes the login, but passes no message on", fix)
    if not (mqtt.local or mqtt.tls):
        message = f"{address} works, but passwords and voices cross the network in the clear"
        return Finding("broker", "warning", message, "Give the broker a certificate, and set mqtt.tls.")
    return Finding("broker", "ok", f"{address} passes messages")
