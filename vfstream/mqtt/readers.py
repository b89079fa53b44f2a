"""The messages of card readers, for each preset of a door's `reader`."""

import json
from itertools import combinations
from typing import NamedTuple

from vfstream.config.door import ReaderConfig
from vfstream.mqtt.messages import MAX_CLAIM_BYTES, MAX_FIELD_LENGTH, ClaimError

_UID_BYTES = (4, 7, 10)
_WIEGAND_WIDTHS = (6, 8, 10)  # 24 and 32 bits in hexadecimal, and the decimal number that is printed on a card
_KEYPAD_BITS = ("4", "8")  # of one key on a Wiegand keypad; a card has 24 or more
_GRANTS = ("Always", "Admin")


class Scan(NamedTuple):
    card: str
    spellings: tuple[str, ...] = ()
    """The other numbers that the reader would send as `card`."""
    granted: bool = False
    """Whether the reader has opened its own relay."""


def scan_topics(reader: ReaderConfig) -> list[str]:
    if reader.preset == "esp-rfid":  # its Home Assistant mode uses `tag`
        return [f"{reader.topic}/send", f"{reader.topic}/tag"]
    return [reader.topic]


def read_scan(reader: ReaderConfig, payload: bytes) -> Scan | None:
    """None for a message that is no scan, such as a heartbeat or digits from a keypad."""
    if len(payload) > MAX_CLAIM_BYTES:
        raise ClaimError(f"it is longer than {MAX_CLAIM_BYTES} bytes")
    try:
        text = payload.decode()
        message = json.loads(text, parse_int=str) if reader.preset or reader.field else text
    except (ValueError, RecursionError):
        raise ClaimError("it is not JSON" if reader.preset or reader.field else "it is not text") from None
    if reader.preset == "esp-rfid":
        return _esp_rfid_scan(message, reader.hostname) if isinstance(message, dict) else None
    if not reader.field:
        if text.lstrip().startswith("{"):  # it may hold a PIN, which the log would keep as a card's number
            raise ClaimError("it is JSON; name the card's number with the reader's `field`")
    elif _field(message, "Wiegand.Size") in _KEYPAD_BITS:  # Tasmota sends typed digits as it sends a card
        return None
    else:
        message = _field(message, reader.field)
    return Scan(card) if (card := _card(message)) else None


def _field(message: object, path: str) -> object:
    for name in path.split("."):
        message = message.get(name) if isinstance(message, dict) else None
    return message


def _esp_rfid_scan(message: dict[str, object], hostname: str | None) -> Scan | None:
    # The list of users also has `uid`s, and an unlock over MQTT is reported as an access with a blank one.
    card = _card(message.get("uid"))
    if not card or "access" not in message or hostname not in (None, message.get("hostname")):
        return None
    access = message["access"] if isinstance(message["access"], list) else [message["access"]]
    return Scan(card, _with_leading_zeros(card), any(relay in _GRANTS for relay in access))


def _with_leading_zeros(uid: str) -> tuple[str, ...]:
    """esp-rfid drops the leading zero of each byte from a PN532 or, in version 1, an MFRC522, and of a Wiegand code."""
    spellings = {uid.zfill(width) for width in _WIEGAND_WIDTHS}
    for size in _UID_BYTES:
        for short in combinations(range(size), 2 * size - len(uid)) if size <= len(uid) <= 2 * size else ():
            digits = iter(uid)
            pairs = [("0" if index in short else next(digits)) + next(digits) for index in range(size)]
            if sum(pair[0] == "0" for pair in pairs) == len(short):
                spellings.add("".join(pairs))
    return tuple(sorted(spellings - {uid}))


def _card(value: object) -> str:
    if value is None or (isinstance(value, str) and len(value) <= MAX_FIELD_LENGTH and value.strip().isprintable()):
        return (value or "").strip()
    raise ClaimError(f"a card's number is text of up to {MAX_FIELD_LENGTH} printable characters")
