import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vfstream.config.door import ReaderConfig
from vfstream.mqtt.messages import ClaimError
from vfstream.mqtt.readers import Scan, read_scan

ESP = ReaderConfig(preset="esp-rfid", topic="rfid")
UNKNOWN = {"type": "access", "time": 1, "isKnown": "false", "access": "Denied", "username": "Unknown", "hostname": "a"}


def read(message, reader=ESP):
    return read_scan(reader, json.dumps(message).encode())


@given(st.sampled_from([4, 7, 10]).flatmap(lambda size: st.binary(min_size=size, max_size=size)))
def test_a_card_is_among_the_spellings_of_what_esp_rfid_sends(uid):
    scan = read(UNKNOWN | {"uid": "".join(f"{byte:x}" for byte in uid)})
    assert uid.hex() in (scan.card, *scan.spellings)
    assert len(scan.spellings) < 300


def test_spellings_are_only_those_that_the_board_would_shorten_so():
    spellings = read(UNKNOWN | {"uid": "4a21b7c"}).spellings
    assert {each for each in spellings if len(each) == 8} == {"04a21b7c", "4a021b7c", "4a210b7c", "4a21b70c"}
    assert "0012345678" in read(UNKNOWN | {"uid": "12345678"}).spellings


@pytest.mark.parametrize(
    ("access", "granted"),
    [("Always", True), ("Admin", True), (["Disabled", "Always"], True), ("Expired", False), (["Disabled"], False)],
)
def test_a_scan_shows_whether_the_board_opened_by_itself(access, granted):
    assert read(UNKNOWN | {"uid": "a1b2c3d4", "access": access}).granted is granted


@pytest.mark.parametrize(
    "message",
    [
        {"type": "heartbeat", "time": 1},
        {"command": "userfile", "uid": "1234", "acctype": 1},
        UNKNOWN | {"access": "Always", "username": "MQTT", "uid": " "},
        [],
    ],
)
def test_the_boards_other_messages_are_no_scans(message):
    assert read(message) is None


def test_boards_that_share_a_topic_are_told_apart():
    scans = [read(UNKNOWN | {"uid": "1"}, ESP.model_copy(update={"hostname": name})) for name in "ab"]
    assert [scan and scan.card for scan in scans] == ["1", None]


def test_the_general_forms():
    assert read_scan(ReaderConfig(topic="t"), b"74-10-37-94\n") == Scan("74-10-37-94")
    assert read_scan(ReaderConfig(topic="t"), b"") is None
    nested = ReaderConfig(topic="t", field="PN532.UID")
    assert [read(each, nested) for each in ({"PN532": {"UID": 12}}, {"PN532": 1}, {})] == [Scan("12"), None, None]


@pytest.mark.parametrize(("size", "card"), [(4, None), (8, None), (26, "4660123"), (34, "4660123")])
def test_digits_from_a_tasmota_keypad_are_no_card(size, card):
    message = {"Time": "2027-01-01T08:00:00", "Wiegand": {"UID": 4660123, "Size": size}}
    scan = read(message, ReaderConfig(topic="t", field="Wiegand.UID"))
    assert (scan and scan.card) == card
    with pytest.raises(ClaimError, match="`field`"):
        read(message, ReaderConfig(topic="t"))


@given(st.binary() | st.sampled_from([b"[" * 4000, b'{"uid": [], "access": {}}', b'{"uid": "\\u0000"}']))
def test_any_message_is_a_clean_scan_or_an_error(payload):
    for reader in (ESP, ReaderConfig(topic="t"), ReaderConfig(topic="t", field="uid")):
        try:
            scan = read_scan(reader, payload)
        except ClaimError:
            continue
        assert scan is None or (scan.card and scan.card.isprintable())
