"""The `mqtt` section."""

import ipaddress
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from vfstream.config.section import Conflicts, File, Port, Section, Topic, switch


class TlsConfig(Section):
    """The broker's certificate and name are always verified."""

    ca_file: File | None = None
    """Without it, the system's authorities."""
    cert_file: File | None = None
    key_file: File | None = None

    def conflicts(self) -> Conflicts:
        return [(("key_file",), "needs `cert_file`")] if self.key_file and not self.cert_file else []


class MqttConfig(Section):
    host: str = Field(default="127.0.0.1", pattern=r"^[\w.:%-]+$", max_length=253)
    port: Port | None = None
    """1883, or 8883 with TLS."""
    protocol: Annotated[Literal["3.1.1", "5"], BeforeValidator(str)] = "5"
    """Only MQTT 5 lets a client limit the size of the messages that it gets."""
    username: str | None = Field(default=None, min_length=1)
    password_file: File | None = None
    tls: Annotated[TlsConfig | None, BeforeValidator(switch)] = None
    base_topic: Topic = "vfstream"
    keepalive_seconds: int = Field(default=15, ge=5, le=3600)

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (8883 if self.tls else 1883)

    @property
    def local(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    @property
    def has_login(self) -> bool:
        return bool(self.password_file or (self.tls and self.tls.cert_file))

    def conflicts(self) -> Conflicts:
        return [(("password_file",), "needs `username`")] if self.password_file and not self.username else []
