import hashlib
import hmac
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vfstream.access.rules import Claim
from vfstream.mqtt.messages import ClaimError, read_claim

KEY, NOW, TIME = b"k" * 32, 1_700_000_000, "2023-11-14T22:13:20Z"


def read(fields, key=None, door="front", now=NOW):
    return read_claim(fields if isinstance(fields, bytes) else json.dumps(fields).encode(), door=door, key=key, now=now)


SIGNED = {"id": "c1", "speaker": "alice", "time": TIME}
SIGNED["sig"] = hmac.new(KEY, f"claim\nfront\nc1\nalice\n\n{TIME}".encode(), hashlib.sha256).hexdigest()


def test_numbers_are_taken_as_text_and_further_fields_are_ignored():
    assert read({"id": 7, "card": 1234, "speaker": None, "reader": "x"}) == Claim("7", None, "1234")
    assert read(b'{"id": 1798902475.120}') == Claim("1798902475.120")


@pytest.mark.parametrize("speaker", ["", ["alice"], False, "a\nb", "\ud800", "x" * 129])
def test_a_broken_name_is_not_a_nameless_claim(speaker):
    with pytest.raises(ClaimError) as error:
        read({"id": "c", "speaker": speaker})
    assert error.value.claim_id == "c"


def test_a_signature_binds_door_person_id_and_time():
    assert read(SIGNED, KEY) == Claim("c1", "alice")
    for change in [{"speaker": "bob"}, {"id": "c2"}, {"card": "1"}, {"sig": None}, {"sig": "é"}, {"speaker": []}]:
        with pytest.raises(ClaimError) as error:
            read(SIGNED | change, KEY)
        assert error.value.claim_id is None
    with pytest.raises(ClaimError, match="sig"):
        read(SIGNED, KEY, door="back")
    with pytest.raises(ClaimError, match="clocks"):
        read(SIGNED, KEY, now=NOW + 31)


JSON = st.recursive(st.none() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=3)
FIELDS = st.dictionaries(st.sampled_from(["id", "speaker", "card", "time", "sig"]), JSON)


@settings(max_examples=400)
@given(st.binary() | FIELDS | st.just(b"[" * 4000), st.sampled_from([None, KEY]))
def test_any_message_is_a_clean_claim_or_a_claim_error(message, key):
    try:
        claim = read(message, key)
    except ClaimError:
        return
    assert key is None
    assert claim.id
    assert "\n" not in f"{claim.id}{claim.speaker}{claim.card}"
