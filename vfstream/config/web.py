"""The `web` section: the console and the door panels."""

from typing import Annotated

from pydantic import AfterValidator, Field, HttpUrl

from vfstream.config.broker import MqttConfig
from vfstream.config.section import Conflicts, File, Level, Section


def _origin(text: str) -> str:
    url = HttpUrl(text)
    if url.path != "/" or url.query or url.username:
        raise ValueError("an origin has no path, as in https://door.example.org")
    return str(url).removesuffix("/")


class WebTlsConfig(Section):
    cert_file: File
    key_file: File


class PanelConfig(Section):
    token_file: File


class WebConfig(Section):
    token_file: File
    host: str = Field("127.0.0.1", pattern=r"^[\w.:%-]+$", max_length=253)
    port: int = Field(8470, ge=0, le=65535)
    """0 takes any free port."""
    tls: WebTlsConfig | None = None
    origins: tuple[Annotated[str, AfterValidator(_origin)], ...] = ()
    """The addresses under which a reverse proxy shows these pages."""
    panels: dict[Level, PanelConfig] = Field(default_factory=dict)
    """By the name of their door."""

    def conflicts(self) -> Conflicts:
        if self.tls or MqttConfig(host=self.host).local:
            return []
        cause = "tokens and voices would cross the network in the clear, and browsers would refuse the microphone"
        return [(("host",), f"needs `tls` with `cert_file` and `key_file`: without it {cause}")]
