"""The JSON on a door's topics, and its signatures."""

import hmac
import json
import math
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from vfstream.access.events import Decided, Extended, HealthChanged, PresenceChanged, Prompted
from vfstream.access.lockout import Subject
from vfstream.access.rules import Claim
from vfstream.config.section import read_secret
from vfstream.engine.outcome import Verdict
from vfstream.errors import VfstreamError
from vfstream.text import canonical, printable

MAX_CLAIM_BYTES = 4096
MAX_FIELD_LENGTH = 128
MIN_KEY_LENGTH = 16
SIGNED_SECONDS = 30
"""How far a signed claim's time may be from the daemon's."""


class ClaimError(VfstreamError):
    """A message on the claim topic that cannot be obeyed."""

    def __init__(self, message: str, claim_id: str | None = None) -> None:
        super().__init__(message)
        self.claim_id = claim_id
        """Where a rejection can be addressed to it."""


def read_key(path: Path) -> bytes:
    if len(key := read_secret(path).encode()) < MIN_KEY_LENGTH:
        raise VfstreamError(f"{path}: a key needs {MIN_KEY_LENGTH} characters; make one with `openssl rand -hex 32`")
    return key


def read_claim(payload: bytes, *, door: str, key: bytes | None, now: float) -> Claim:
    return _claim(_object(payload, '{"id": "c1", "speaker": "alice"}'), door, key, now)


def read_start(payload: bytes, call_id: str, *, door: str, key: bytes | None, now: float) -> tuple[Claim, str | None]:
    """A call's start is a claim whose id is in its topic. Also returns its signature, if the door needs one."""
    _text({"id": call_id}, "id")
    reply_to = None if key else call_id
    fields = _object(payload, '{"speaker": "alice"}', reply_to)
    # With a `speaker` that is misspelt or null, anybody who has a right would be verified.
    if "card" in fields or "pin" in fields or (fields.get("speaker") is None and fields.keys() - {"id", "time", "sig"}):
        raise ClaimError("a call names its person in `speaker`, or is {} to ask who it is", reply_to)
    return _claim(fields | {"id": call_id}, door, key, now), str(fields["sig"]).lower() if key else None


def _object(payload: bytes, example: str, reply_to: str | None = None) -> dict[str, object]:
    if len(payload) > MAX_CLAIM_BYTES:
        raise ClaimError(f"it is longer than {MAX_CLAIM_BYTES} bytes", reply_to)
    try:
        fields = json.loads(payload, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise ClaimError(f"it is not a JSON object such as {example}", reply_to)
    return fields


def _claim(fields: dict[str, object], door: str, key: bytes | None, now: float) -> Claim:
    claim_id = _text(fields, "id")
    if claim_id is None:
        raise ClaimError("it has no `id`")
    # An unsigned message gets no reply, or anyone could use up the ids of the real controller.
    reply_to = None if key else claim_id
    speaker, card = _text(fields, "speaker", reply_to), _text(fields, "card", reply_to)
    pin = _text(fields, "pin", reply_to)
    if key:
        _check_signature(fields, key, now, ("claim", door, claim_id, speaker, card), pin)
    if card and pin:
        raise ClaimError("it has both a `card` and a `pin`", claim_id)
    return Claim(claim_id, speaker and canonical(speaker), card, pin)


def _text(fields: dict[str, object], name: str, reply_to: str | None = None) -> str | None:
    value = fields.get(name)
    if value is None or (isinstance(value, str) and 0 < len(value) <= MAX_FIELD_LENGTH and printable(value) == value):
        return value
    raise ClaimError(f"`{name}` is not text of 1 to {MAX_FIELD_LENGTH} printable characters", reply_to)


def _check_signature(
    fields: dict[str, object], key: bytes, now: float, signed: tuple[str | None, ...], pin: str | None
) -> None:
    """A PIN comes last, so that a claim without one has no field for it."""
    time, given = _text(fields, "time") or "", _text(fields, "sig") or ""
    if not hmac.compare_digest(given.lower().encode(), sign(key, *signed, time, *filter(None, [pin])).encode()):
        raise ClaimError("its `sig` is missing or wrong")
    try:
        sent = datetime.fromisoformat(time)
    except ValueError:
        raise ClaimError("its `time` is not ISO 8601") from None
    if abs(sent.replace(tzinfo=sent.tzinfo or UTC).timestamp() - now) > SIGNED_SECONDS:
        raise ClaimError(f"its `time` is more than {SIGNED_SECONDS} s from this machine's; check both clocks")


def sign(key: bytes, *fields: str | None) -> str:
    """No field can hold a line break, so one list of fields cannot pass for another."""
    return hmac.digest(key, "\n".join(field or "" for field in fields).encode(), "sha256").hex()


def iso(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def prompt(event: Prompted) -> str:
    return json.dumps({"id": event.id, "digits": event.digits, "expires": iso(event.expires)})


def extended(event: Extended) -> str:
    return json.dumps({"id": event.id, "expires": iso(event.expires)})


def decision_fields(
    claim_id: str, speaker: str | None, verdict: Verdict, time: float, expires: float
) -> dict[str, str | float | None]:
    return {
        "id": claim_id,
        "speaker": speaker,
        "decision": "accept" if verdict.accepted else "reject",
        "reason": verdict.reason,
        # A rejection's score would tell an impostor whether they are getting closer.
        "score": _rounded(verdict.score) if verdict.accepted else None,
        "speech_seconds": round(verdict.speech_seconds, 2),
        "time": iso(time),
        "expires": iso(expires),
        **({"detail": verdict.detail} if verdict.detail else {}),
    }


def decision(event: Decided, key: bytes | None) -> str:
    verdict = Verdict(event.reason, score=event.score, speech_seconds=event.speech_seconds, detail=event.detail)
    fields: dict[str, object] = {**decision_fields(event.id, event.speaker, verdict, event.time, event.expires)}
    if event.wait_seconds is not None:
        fields["wait_seconds"] = math.ceil(event.wait_seconds)
    if event.fallback:
        fields["fallback"] = event.fallback
    if key:
        signed = (str(fields[name] or "") for name in ("id", "decision", "reason", "speaker", "expires"))
        fields["sig"] = sign(key, "decision", event.door, *signed)
    return json.dumps(fields)


def presence(event: PresenceChanged, **more: str | None) -> str:
    """Those of `more` that have a value are added."""
    state, speaker, score = event.presence.state, event.presence.speaker, _rounded(event.presence.score)
    fields = {"state": state, "speaker": speaker, "score": score, "time": iso(event.time)}
    return json.dumps(fields | {name: value for name, value in more.items() if value})


def status(event: HealthChanged) -> str:
    return json.dumps({"state": "fault" if event.problem else "ok", "problem": event.problem})


def lockout(ends: Mapping[Subject, float]) -> str:
    each = [subject._asdict() | {"until": iso(until)} for subject, until in sorted(ends.items())]
    return json.dumps({"locked": bool(ends), "until": iso(max(ends.values())) if ends else None, "lockouts": each})


def _rounded(score: float | None) -> float | None:
    return None if score is None else round(score, 3)
