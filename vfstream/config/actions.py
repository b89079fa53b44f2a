"""The sections `unlock` and `say` of a door. `mqtt.presets` makes their messages."""

import shlex
from pathlib import Path
from string import Template
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from vfstream.config.section import Conflicts, Section, Topic, beside_config

PROGRAM_SECONDS = 15.0
"""The default of `say.seconds` with a `command`, which may have a voice to load."""


def _placeholders(key: str, text: str | None, *names: str) -> Conflicts:
    template = Template(text or "")
    if template.is_valid() and set(template.get_identifiers()) <= set(names):
        return []
    return [((key,), f"can hold only {', '.join('$' + name for name in names)}; write $$ for a dollar sign")]


def _fits_preset(section: "UnlockConfig | SayConfig", needed: set[str], unused: set[str]) -> Conflicts:
    preset = f"the preset {section.preset}" if section.preset else "an action without a `preset`"
    preset = "a `command`" if isinstance(section, SayConfig) and section.command else preset
    given = {key for key in section.model_fields_set if getattr(section, key) is not None}
    missing: Conflicts = [((key,), f"required for {preset}") for key in sorted(needed - given)]
    return missing + [((key,), f"does not apply to {preset}") for key in sorted(unused & given)]


class UnlockConfig(Section):
    preset: Literal["esp-rfid", "nuki-hub"] | None = None
    topic: Topic
    """With a preset, the device's base topic."""
    payload: str | None = None
    ip: str | None = None
    """esp-rfid obeys only commands that carry its own address."""
    relay: int = Field(default=0, ge=0, le=3)
    action: Literal["unlock", "unlatch"] = "unlock"

    def conflicts(self) -> Conflicts:
        needed, unused = {
            "esp-rfid": ({"ip"}, {"payload", "action"}),
            "nuki-hub": (set(), {"payload", "ip", "relay"}),
            None: ({"payload"}, {"ip", "relay", "action"}),
        }[self.preset]
        return _fits_preset(self, needed, unused) + _placeholders("payload", self.payload, "door", "id", "speaker")


def _program(command: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
    """A bare name is looked up in PATH."""
    program, *arguments = command
    if any("$text" in part or "$digits" in part for part in command):
        raise ValueError("the text is added as the last argument, so leave out $text and $digits")
    return (str(beside_config(Path(program), info).absolute()) if "/" in program else program, *arguments)


def _arguments(command: object) -> object:
    return shlex.split(command) if isinstance(command, str) else command


Command = Annotated[tuple[str, ...], Field(min_length=1), BeforeValidator(_arguments), AfterValidator(_program)]


class SayConfig(Section):
    preset: Literal["hermes", "home-assistant", "assist"] | None = None
    command: Command | None = None
    """A local program and its arguments, to which the text is added. Playback has ended when it exits."""
    topic: Topic | None = None
    payload: str | None = None
    text: str = "Please say $digits"
    accepted: str | None = None
    """Said after an accept."""
    rejected: str | None = None
    """Said after a rejection, whatever its reason."""
    fallback_card: str = "Voice not recognised. Please present your card"
    fallback_pin: str = "Voice not recognised. Please enter your PIN"
    """These two take the place of `rejected` where a second credential is offered."""
    site: str | None = None
    """The Hermes site that speaks."""
    media_player: str | None = None
    """The Home Assistant entity that speaks."""
    done_topic: Topic | None = None
    """Playback has ended when a message here holds the prompt's $token."""
    seconds: float = Field(default=5.0, gt=0, le=60)
    """Playback has ended after this long at the latest."""

    @model_validator(mode="before")
    @classmethod
    def _allow_for_a_program(cls, data: Any) -> Any:
        return {"seconds": PROGRAM_SECONDS} | data if isinstance(data, dict) and data.get("command") else data

    def conflicts(self) -> Conflicts:
        needed, unused = {
            "hermes": ({"site"}, {"payload", "media_player"}),
            "home-assistant": ({"media_player"}, {"payload", "site"}),
            "assist": (set(), {"payload", "site", "media_player", "done_topic"}),
            None: ({"topic", "payload"}, {"site", "media_player"}),
        }[self.preset]
        if self.command:
            needed, unused = set(), {"preset", "topic", "payload", "site", "media_player", "done_topic"}
        found = _fits_preset(self, needed, unused) + _placeholders("text", self.text, "digits")
        found += _placeholders("accepted", self.accepted, "door", "speaker")
        for key in ("rejected", "fallback_card", "fallback_pin"):
            found += _placeholders(key, getattr(self, key), "door")
        if "digits" not in Template(self.text).get_identifiers():
            found.append((("text",), "must hold $digits"))
        return found + _placeholders("payload", self.payload, "door", "digits", "text", "token")
