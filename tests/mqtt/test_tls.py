import asyncio
import ssl
import subprocess

import pytest
from servers import require_program

from vfstream.config.broker import MqttConfig
from vfstream.errors import VfstreamError
from vfstream.mqtt.client import MqttClient

# As in Mosquitto's manual page on TLS: neither certificate states a key usage, or a name other than its common name.
RECIPE = [
    "req -new -x509 -extensions v3_ca -newkey rsa:2048 -nodes -keyout ca.key -out ca.crt -subj /CN=authority",
    "req -new -newkey rsa:2048 -nodes -keyout server.key -out server.csr -subj /CN=localhost",
    "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt",
]


def test_an_authority_from_mosquittos_recipe_is_trusted_under_pythons_strict_default(mosquitto, monkeypatch):
    default_context, folder = ssl.create_default_context, mosquitto.folder

    def as_since_python_3_13(**options):
        context = default_context(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    async def connect(host):
        async with MqttClient(MqttConfig(host=host, port=mosquitto.port, tls={"ca_file": folder / "ca.crt"})).running():
            pass

    monkeypatch.setattr(ssl, "create_default_context", as_since_python_3_13)
    for step in RECIPE:
        subprocess.run([require_program("openssl"), *step.split()], cwd=folder, check=True, capture_output=True)
    mosquitto.start(f"allow_anonymous true\ncertfile {folder}/server.crt\nkeyfile {folder}/server.key")
    asyncio.run(connect("localhost"))
    with pytest.raises(VfstreamError, match=r"must name mqtt\.host"):
        asyncio.run(connect("127.0.0.1"))
