"""The JSON on a door's topics, and its signatures."""

import hmac
import json
from datetime import UTC, datetime

from vfstream.door.events import Decided, HealthChanged, Noticed, Prompted
from vfstream.door.rules import Claim
from vfstream.errors import VfstreamError
from vfstream.text import canonical, printable

MAX_CLAIM_BYTES = 4096
MAX_FIELD_LENGTH = 128
SIGNED_SECONDS = 30
"""How far a signed claim's time may be from the daemon's."""


class ClaimError(VfstreamError):
    """A message on the claim topic that cannot be obeyed."""

    def __init__(self, message: str, claim_id: str | None = None) -> None:
        super().__init__(message)
        self.claim_id = claim_id
        """Where a rejection can be addressed to it."""


def read_claim(payload: bytes, *, door: str, key: bytes | None, now: float) -> Claim:
    if len(payload) > MAX_CLAIM_BYTES:
        raise ClaimError(f"it is longer than {MAX_CLAIM_BYTES} bytes")
    try:
        fields = json.loads(payload, parse_int=str)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise ClaimError('it is not a JSON object such as {"id": "c1", "speaker": "alice"}')
    claim_id = _text(fields, "id")
    if claim_id is None:
        raise ClaimError("it has no `id`")
    # An unsigned message gets no reply, or anyone could use up the ids of the real controller.
    reply_to = None if key else claim_id
    speaker, card = _text(fields, "speaker", reply_to), _text(fields, "card", reply_to)
    if key:
        _check_signature(fields, key, now, "claim", door, claim_id, speaker, card)
    return Claim(claim_id, speaker and canonical(speaker), card)


def _text(fields: dict[str, object], name: str, reply_to: str | None = None) -> str | None:
    value = fields.get(name)
    if value is None or (isinstance(value, str) and 0 < len(value) <= MAX_FIELD_LENGTH and printable(value) == value):
        return value
    raise ClaimError(f"`{name}` is not text of 1 to {MAX_FIELD_LENGTH} printable characters", reply_to)


def _check_signature(fields: dict[str, object], key: bytes, now: float, *signed: str | None) -> None:
    time, given = _text(fields, "time") or "", _text(fields, "sig") or ""
    if not hmac.compare_digest(given.lower().encode(), sign(key, *signed, time).encode()):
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


def decision(event: Decided, key: bytes | None) -> str:
    outcome, expires = "accept" if event.accepted else "reject", iso(event.expires)
    fields = {
        "id": event.id,
        "speaker": event.speaker,
        "decision": outcome,
        "reason": event.reason,
        # A rejection's score would tell an impostor whether they are getting closer.
        "score": _rounded(event.score) if event.accepted else None,
        "speech_seconds": round(event.speech_seconds, 2),
        "time": iso(event.time),
        "expires": expires,
    }
    if key:
        fields["sig"] = sign(key, "decision", event.door, event.id, outcome, event.reason, event.speaker, expires)
    return json.dumps(fields)


def presence(event: Noticed) -> str:
    seen = event.presence
    fields = {"state": seen.state, "speaker": seen.speaker, "score": _rounded(seen.score), "time": iso(event.time)}
    return json.dumps(fields)


def status(event: HealthChanged) -> str:
    return json.dumps({"state": "fault" if event.problem else "ok", "problem": event.problem})


def _rounded(score: float | None) -> float | None:
    return None if score is None else round(score, 3)
