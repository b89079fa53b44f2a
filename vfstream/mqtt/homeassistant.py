"""A door as a Home Assistant device: its entities and triggers. `discovery.py` announces them.

An entity returns to its last state after each restart of the daemon, the broker or Home Assistant, which fires a state
trigger. So entities are for display, and decisions are device triggers, which have no state.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any

from vfstream import __version__
from vfstream.config import Config
from vfstream.config.door import DoorConfig

PRESENCE_EXPIRES_SECONDS = 30
MAX_PEOPLE = 20
"""Of one door, who get a button and a trigger."""

_PROMPT_SECONDS = 150
"""Longer than any answer may take. It clears a prompt whose decision was lost."""
_VISITOR_SECONDS = 30 * 86400
"""Home Assistant restores a sensor after its own restart only if the sensor expires."""

Component = dict[str, Any]
Announcement = dict[str, Any]
"""The payload of a device's discovery message."""


def device(config: Config, name: str, people: Sequence[str]) -> Announcement:
    door, topic = config.doors[name], config.door_topic(name)
    identifier = f"vfstream_{_slug(name, topic)}"
    if door.mode == "door":
        components = _decisions(topic, people) | _entrance(door, topic, config.status_topic, people)
    elif door.mode == "assist":
        components = _commands(topic, people)
    else:
        components = _presence(topic) if door.mode == "background" else {}
    components["problem"] = _flag("Audio", f"{topic}/status", "problem") | {"entity_category": "diagnostic"}
    for key, component in components.items():
        if component["platform"] != "device_automation":
            component["unique_id"] = f"{identifier}_{key}"
    return {
        "device": {"identifiers": [identifier], "name": name, "model": "vfstream", "sw_version": __version__},
        "origin": {"name": "vfstream", "sw_version": __version__},
        "availability": [{"topic": config.status_topic}],
        "components": components,
    }


def _decisions(topic: str, people: Sequence[str]) -> dict[str, Component]:
    # An MQTT trigger also fires on a message that is late, or that somebody has retained.
    accept = "value_json.decision == 'accept' and as_timestamp(value_json.expires, 0) > now().timestamp()"
    topic = f"{topic}/decision"
    return {
        "accept": _trigger(topic, "accept", "anyone", accept),
        "reject": _trigger(topic, "reject", "anyone", "value_json.decision == 'reject'"),
        **{f"accept_{_slug(p, p)}": _trigger(topic, "accept person", p, f"{accept} and {_spoke(p)}") for p in people},
    }


def _entrance(door: DoorConfig, topic: str, node_status: str, people: Sequence[str]) -> dict[str, Component]:
    entities = {"lockout": _flag("Lockout", f"{topic}/lockout", "locked"), "visitor": _last_visitor(topic)}
    if door.fallback:
        entities["fallback"] = _trigger(f"{topic}/decision", "offer fallback", "anyone", "'fallback' in value_json")
    if door.challenge == "digits":
        decided = "{{ 'offline' if value_json is defined and value_json.id == this.attributes.get('id') }}"
        entities["prompt"] = {
            "platform": "sensor",
            "name": "Prompt",
            "state_topic": f"{topic}/prompt",
            "value_template": "{{ value_json.digits | join(' ') }}",  # spaced, or it is shown as a number
            "json_attributes_topic": f"{topic}/prompt",
            "json_attributes_template": "{{ {'id': value_json.id} | to_json }}",
            "expire_after": _PROMPT_SECONDS,
            # A sensor has one state topic, so it is its availability that ends with the prompt's own decision.
            "availability_mode": "latest",
            "availability": [
                {"topic": f"{topic}/prompt", "value_template": "online"},
                {"topic": f"{topic}/decision", "value_template": decided},
                {"topic": node_status, "value_template": "{{ value if value == 'offline' }}"},
            ],
        }
    if door.hmac_key_file:  # a button cannot sign
        return entities
    if "anyone" in door.claim_kinds:
        entities["start"] = _button(topic, "Start", {})
    if "name" in door.claim_kinds:
        entities |= {f"start_{_slug(p, p)}": _button(topic, f"Start for {p}", {"speaker": p}) for p in people}
    return entities


def _last_visitor(topic: str) -> Component:
    """A rejection leaves it as it is, since its `speaker` is only who was claimed."""
    accept = "value_json is defined and value_json.decision == 'accept'"
    same = "none if this.state in ('unknown', 'unavailable') else this.state"
    time = f"value_json.time | default(none) if {accept} else this.attributes.get('time')"
    return {
        "platform": "sensor",
        "name": "Last visitor",
        "icon": "mdi:account-voice",
        "state_topic": f"{topic}/decision",
        "value_template": f"{{{{ value_json.speaker if {accept} else {same} }}}}",
        "json_attributes_topic": f"{topic}/decision",
        "json_attributes_template": f"{{{{ {{'time': {time}}} | to_json }}}}",
        "expire_after": _VISITOR_SECONDS,
    }


def _commands(topic: str, people: Sequence[str]) -> dict[str, Component]:
    topic = f"{topic}/speaker"
    return {
        "speaker": {
            "platform": "sensor",
            "name": "Speaker",
            "state_topic": topic,
            "value_template": "{{ value_json.speaker }}",  # None makes the state unknown
            "json_attributes_topic": topic,
            "expire_after": PRESENCE_EXPIRES_SECONDS,
        },
        "command": _trigger(topic, "command", "stranger", "value_json.speaker is none"),
        **{f"command_{_slug(p, p)}": _trigger(topic, "command by", p, _spoke(p)) for p in people},
    }


def _presence(topic: str) -> dict[str, Component]:
    source = {"state_topic": f"{topic}/presence", "expire_after": PRESENCE_EXPIRES_SECONDS}
    return {
        "presence": {
            "platform": "binary_sensor",
            "name": "Presence",
            "device_class": "presence",
            "value_template": "{{ 'ON' if value_json.state == 'verified' else 'OFF' }}",
            **source,
        },
        "talker": {
            "platform": "sensor",
            "name": "Talker",
            "value_template": "{{ value_json.speaker if value_json.state == 'verified' else value_json.state }}",
            **source,
        },
    }


def _trigger(topic: str, kind: str, subtype: str, condition: str) -> Component:
    return {
        "platform": "device_automation",
        "automation_type": "trigger",
        "type": kind,
        "subtype": subtype,
        "topic": topic,
        "value_template": f"{{{{ 'fire' if value_json is defined and {condition} }}}}",
        "payload": "fire",
    }


def _spoke(person: str) -> str:
    """A name is printable, so its JSON is also a string literal of the template language."""
    return f"value_json.speaker == {json.dumps(person, ensure_ascii=False)}"


def _flag(label: str, topic: str, field: str) -> Component:
    """The topic is retained, so it gets an empty message when its door is removed."""
    return {
        "platform": "binary_sensor",
        "name": label,
        "device_class": "problem",
        "state_topic": topic,
        "value_template": f"{{{{ ('ON' if value_json.{field} else 'OFF') if value else None }}}}",
        "json_attributes_topic": topic,
        "json_attributes_template": "{{ value or '{}' }}",
    }


def _button(topic: str, label: str, claim: dict[str, str]) -> Component:
    # The name travels as the template's value, never as its code.
    new_id = "'ha-' ~ now().timestamp()"
    return {
        "platform": "button",
        "name": label,
        "command_topic": f"{topic}/claim",
        "payload_press": json.dumps(claim),
        "command_template": f"{{{{ dict(value | from_json, id={new_id}) | to_json }}}}",
    }


def _slug(name: str, identity: str) -> str:
    """Ids may hold only ASCII letters, digits, _ and -. The hash keeps apart names that differ in the rest."""
    return f"{re.sub(r'[^a-zA-Z0-9_-]', '_', name)}_{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
