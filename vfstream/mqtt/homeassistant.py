"""Home Assistant's MQTT discovery: each door is a device."""

import hashlib
import json
import re
from typing import Any

from vfstream import __version__
from vfstream.config import Config

PRESENCE_EXPIRES_SECONDS = 30
_MAX_BUTTONS = 20
_DECISION = (
    "{{ {'event_type': value_json.decision, 'speaker': value_json.speaker, 'reason': value_json.reason} | to_json }}"
)


def discovery(config: Config) -> dict[str, str]:
    """Payloads by topic; none without the `home_assistant` section."""
    if config.home_assistant is None:
        return {}
    messages = {}
    for name, door in config.doors.items():
        topic = config.door_topic(name)
        device = f"vfstream_{_slug(name, topic)}"
        entities = _presence(topic) if door.mode == "background" else _entrance(config, name)
        entities["problem"] = {
            "platform": "binary_sensor",
            "name": "Audio",
            "device_class": "problem",
            "entity_category": "diagnostic",
            "state_topic": f"{topic}/status",
            "value_template": "{{ 'ON' if value_json.problem else 'OFF' }}",
            "json_attributes_topic": f"{topic}/status",
        }
        messages[f"{config.home_assistant.prefix}/device/{device}/config"] = json.dumps(
            {
                "device": {"identifiers": [device], "name": name, "model": "vfstream", "sw_version": __version__},
                "origin": {"name": "vfstream", "sw_version": __version__},
                "availability_topic": config.status_topic,
                "components": {key: entity | {"unique_id": f"{device}_{key}"} for key, entity in entities.items()},
            }
        )
    return messages


def _entrance(config: Config, name: str) -> dict[str, dict[str, Any]]:
    door, topic = config.doors[name], config.door_topic(name)
    entities: dict[str, dict[str, Any]] = {
        "decision": {
            "platform": "event",
            "name": "Decision",
            "state_topic": f"{topic}/decision",
            "event_types": ["accept", "reject"],
            "value_template": _DECISION,
        }
    }
    if door.challenge == "digits":
        entities["prompt"] = {
            "platform": "sensor",
            "name": "Prompt",
            "state_topic": f"{topic}/prompt",
            "value_template": "{{ value_json.digits | join(' ') }}",  # spaced, or it is shown as a number
            "expire_after": round(door.answer_seconds + (door.say.seconds if door.say else 0)) or 1,
        }
    if door.hmac_key_file:  # a button cannot sign
        return entities
    if "anyone" in door.claim_kinds:
        entities["start"] = _button(topic, "Start", {})
    if "name" in door.claim_kinds:
        for person in (door.allow or ())[:_MAX_BUTTONS]:
            entities[f"start_{_slug(person, person)}"] = _button(topic, f"Start for {person}", {"speaker": person})
    return entities


def _button(topic: str, label: str, claim: dict[str, str]) -> dict[str, Any]:
    # The name travels as the template's value, never as its code.
    new_id = "'ha-' ~ now().timestamp()"
    return {
        "platform": "button",
        "name": label,
        "command_topic": f"{topic}/claim",
        "payload_press": json.dumps(claim),
        "command_template": f"{{{{ dict(value | from_json, id={new_id}) | to_json }}}}",
    }


def _presence(topic: str) -> dict[str, dict[str, Any]]:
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


def _slug(name: str, identity: str) -> str:
    """Ids may hold only ASCII letters, digits, _ and -. The hash keeps apart names that differ in the rest."""
    return f"{re.sub(r'[^a-zA-Z0-9_-]', '_', name)}_{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
