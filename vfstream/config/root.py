"""The top level of the config, and the checks that span its sections."""

import os
import socket
from dataclasses import replace
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from vfstream.access.lockout import Policy
from vfstream.access.rules import Rules
from vfstream.config.broker import MqttConfig
from vfstream.config.door import DoorConfig, FalseAcceptRate
from vfstream.config.section import Conflicts, File, Level, Port, Section, Topic, beside_config, credential_hint, switch
from vfstream.config.web import WebConfig
from vfstream.config.wyoming import ASSIST_FALSE_ACCEPT_RATE
from vfstream.store.store import RETENTION_DAYS, RETENTION_ROWS

MAX_DOORS = 5000


def _store(value: str, info: ValidationInfo) -> str:
    return value if "://" in value else str(beside_config(Path(value), info))


def _model(value: str, info: ValidationInfo) -> str:
    return value if value == "none" else str(beside_config(Path(value), info))


def _zone(value: object) -> object:
    try:
        return ZoneInfo(value) if isinstance(value, str) else value
    except (KeyError, ValueError, OSError):
        raise ValueError("this is not a time zone; write one such as Europe/Berlin") from None


class LockoutConfig(Section):
    failures: int = Field(default=Policy.failures, ge=1)
    first_seconds: float = Field(default=Policy.first_seconds, gt=0)
    max_seconds: float = Field(default=Policy.max_seconds, gt=0, le=86400)
    decay_seconds: float = Field(default=Policy.decay_seconds, ge=1)
    answers_per_day: int | None = Field(default=None, ge=12)

    @property
    def policy(self) -> Policy:
        return Policy(**self.model_dump())


class AuditConfig(Section):
    days: float = Field(default=RETENTION_DAYS, ge=1)
    rows: int = Field(default=RETENTION_ROWS, ge=1000, le=10**9)


class HomeAssistantConfig(Section):
    prefix: Topic = "homeassistant"


class MetricsConfig(Section):
    host: str = "127.0.0.1"
    port: Port = 9464


class Config(Section):
    mqtt: MqttConfig = MqttConfig()
    doors: dict[Level, DoorConfig] = Field(min_length=1, max_length=MAX_DOORS)
    node: Level = Field(default_factory=socket.gethostname)
    store: Annotated[str, Field(min_length=1), AfterValidator(_store)] | None = Field(default=None, repr=False)
    key_file: File | None = None
    model: Annotated[str, Field(min_length=1), AfterValidator(_model)] | None = None
    system: str = "fused"
    calibration: File | None = None
    false_accept_rate: FalseAcceptRate = 0.001
    adapt: bool = True
    timezone: Annotated[ZoneInfo | None, BeforeValidator(_zone)] = None
    """Of weekly hours and of dates; None is the machine's."""
    lockout: LockoutConfig = LockoutConfig()
    audit: AuditConfig = AuditConfig()
    home_assistant: Annotated[HomeAssistantConfig | None, BeforeValidator(switch)] = None
    metrics: Annotated[MetricsConfig | None, BeforeValidator(switch)] = None
    web: WebConfig | None = None
    insecure_unlock_without_login: bool = False

    @property
    def status_topic(self) -> str:
        return f"{self.mqtt.base_topic}/node/{self.node}/status"

    def rules(self, name: str) -> Rules:
        door = self.doors[name]
        default_rate = ASSIST_FALSE_ACCEPT_RATE if door.mode == "assist" else self.false_accept_rate
        return replace(
            door.rules(name, adapt=self.adapt),
            false_accept_rate=door.false_accept_rate or default_rate,
            lockout=self.lockout.policy,
            zone=self.timezone,
        )

    def door_topic(self, door: str) -> str:
        """What the door's own topics start with."""
        return f"{self.mqtt.base_topic}/door/{door}"

    def audio_topic(self, door: str) -> str | None:
        """None where the audio does not come through the broker."""
        audio = self.doors[door].audio
        if audio.source == "hermes":
            return f"hermes/audioServer/{audio.site}/audioFrame"
        return (audio.topic or f"{self.door_topic(door)}/audio") if audio.source == "mqtt" else None

    def conflicts(self) -> Conflicts:
        found: Conflicts = []
        if self.key_file and (hint := credential_hint(self.key_file)) and not os.access(self.key_file, os.R_OK):
            # A new store would make its key there, and lose it at the next boot.
            found.append((("key_file",), f"cannot read {self.key_file}{hint}"))
        panels = self.web.panels if self.web else {}
        exposed = not (self.mqtt.local or self.mqtt.has_login or self.insecure_unlock_without_login)
        for name, door in self.doors.items():
            if door.unlock and exposed:
                fix = "set mqtt.username and mqtt.password_file, or `insecure_unlock_without_login: true`"
                cause = f"anyone who reaches {self.mqtt.host} can open this lock, since the broker has no login"
                found.append((("doors", name, "unlock"), f"{cause}; {fix}"))
            if door.audio.source == "panel" and name not in panels:
                found.append((("doors", name, "audio", "source"), f"a panel needs its token under web.panels.{name}"))
        listeners: dict[tuple[str, int], str] = {}
        for name, door in self.doors.items():
            if door.audio.port and (first := listeners.setdefault((door.audio.host, door.audio.port), name)) != name:
                found.append((("doors", name, "audio", "port"), f"the door {first} listens there; each needs its own"))
        for name in panels:
            if name not in self.doors or self.doors[name].mode != "door":
                found.append((("web", "panels", name), "there is no door of this name that takes claims"))
        return found
