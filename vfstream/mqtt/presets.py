"""The messages that a door sends to locks and loudspeakers, for each preset of `unlock` and `say`."""

import json
from string import Template
from typing import NamedTuple

from vfstream.config.actions import SayConfig, UnlockConfig


class Message(NamedTuple):
    topic: str
    payload: str


def unlock_message(unlock: UnlockConfig, *, door: str, claim_id: str, speaker: str) -> Message:
    if unlock.preset == "esp-rfid":
        # Not `opendoor`, which fires every relay of the board.
        command = {"cmd": "open", "door": str(unlock.relay), "doorip": unlock.ip}
        return Message(f"{unlock.topic}/cmd", json.dumps(command, separators=(",", ":")))
    if unlock.preset == "nuki-hub":
        return Message(f"{unlock.topic}/lock/action", unlock.action)
    return Message(unlock.topic, _fill(unlock.payload or "", door=door, id=claim_id, speaker=speaker))


def say_message(say: SayConfig, door_topic: str, text: str, *, door: str, token: str, digits: str = "") -> Message:
    """After a prompt's `digits`, a voice satellite sends what is said next, without a wake word."""
    if say.preset == "assist":
        return Message(say.topic or f"{door_topic}/say", json.dumps({"message": text, "listen": bool(digits)}))
    if say.preset == "hermes":
        return Message(say.topic or "hermes/tts/say", json.dumps({"text": text, "siteId": say.site, "id": token}))
    if say.preset == "home-assistant":
        call = {"message": text, "media_player_entity_id": say.media_player, "token": token}
        return Message(say.topic or f"{door_topic}/say", json.dumps(call))
    return Message(say.topic or "", _fill(say.payload or "", door=door, digits=digits, text=text, token=token))


def playback_topic(say: SayConfig) -> str | None:
    """Where the loudspeaker reports that it has finished, with the prompt's token."""
    return say.done_topic or ("hermes/tts/sayFinished" if say.preset == "hermes" else None)


def _fill(template: str, **values: str) -> str:
    """Values are escaped as inside a JSON string, so that no name or id can add to the command."""
    escaped = {name: json.dumps(value, ensure_ascii=False)[1:-1] for name, value in values.items()}
    return Template(template).substitute(escaped)
