"""The values of a door's keys for Wyoming, the protocol of Home Assistant's voice services."""

import ipaddress
from typing import Annotated, NamedTuple
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, PlainValidator

from vfstream.config.section import Conflicts

WYOMING_PORT = 10310
"""Where `init` and the add-on listen."""
ASSIST_FALSE_ACCEPT_RATE = 0.01
"""The default of `mode: assist`, which opens nothing."""
ASSIST_KEYS = frozenset({"speech_to_text", "speech_to_text_seconds", "tag_transcript", "block_strangers"})

IpNetwork = ipaddress.IPv4Network | ipaddress.IPv6Network


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _server(value: object) -> Address:
    try:
        url = urlsplit(value if "://" in (value := str(value).strip()) else f"tcp://{value}")
        if url.scheme == "tcp" and url.hostname and url.port and url.path in ("", "/"):
            return Address(url.hostname, url.port)
    except ValueError:
        pass
    raise ValueError("write the address of a Wyoming server, as in tcp://127.0.0.1:10300")


def _host(value: object) -> str:
    try:
        return "127.0.0.1" if value == "localhost" else str(ipaddress.ip_address(str(value)))
    except ValueError:
        raise ValueError("write an IP address of this machine, or 0.0.0.0 for all of them") from None


def _network(value: object) -> IpNetwork:
    try:
        return ipaddress.ip_network(str(value), strict=False)
    except ValueError:
        raise ValueError("write an IP address or a network, as in 192.168.1.10 or 172.30.32.0/23") from None


Server = Annotated[Address, PlainValidator(_server)]
ListenHost = Annotated[str, PlainValidator(_host)]
Networks = Annotated[
    tuple[Annotated[IpNetwork, PlainValidator(_network)], ...],
    Field(fail_fast=True),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(max_length=100),
]


def listening_conflicts(host: str, port: int | None, allow_from: tuple[IpNetwork, ...]) -> Conflicts:
    found: Conflicts = [] if port else [(("port",), "required for `source: wyoming`")]
    if not (allow_from or ipaddress.ip_address(host).is_loopback):
        found.append((("host",), "Wyoming has no logins, so list Home Assistant's address in `allow_from`"))
    return found
