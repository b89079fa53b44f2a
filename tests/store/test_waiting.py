"""People who have rights and no voice yet."""

import io
import time
import zipfile

import pytest
from rows import add

from vfstream.access.rules import Claim, Rules
from vfstream.errors import VfstreamError
from vfstream.people.admin import Admin
from vfstream.people.history import History
from vfstream.people.offer import Offer, current_offer
from vfstream.store import NameTakenError, Store
from vfstream.store.backup import back_up, open_backup, restore

CLAIMS = frozenset({"name", "card", "pin", "anyone"})
DOORS = [Rules("front", None, CLAIMS, prompted=False, from_store=stored) for stored in (True, False)]


@pytest.fixture
def access(store):
    access = Admin(store)
    access.add_person("dan"), access.grant("dan", "front"), access.join("members", "dan")
    access.add_card("dan", "D1"), access.set_pin("dan", "482913"), access.give_pass("dan", "2d")
    return access


def test_their_rights_count_from_their_enrolment(store, access):
    def refusals():
        claims = Claim("1", "dan"), Claim("2", card="D1"), Claim("3", pin="482913")
        return {door.refusal(*store.rights.claimant(door, claim), time.time()) for door in DOORS for claim in claims}

    before = access.person("dan")
    assert refusals() == {"not_allowed"}
    assert [current_offer(store, door) for door in DOORS] == [Offer([], False, False, False)] * 2
    assert (store.roster.stamps(), store.vault.stale("engine"), store.roster.person("dan").enrolled_at) == (
        [],
        [],
        None,
    )
    with pytest.raises(VfstreamError, match="waiting to enrol"):
        store.roster.require("dan")
    add(store, "dan")
    assert refusals() == {None}
    assert access.person("dan") == before._replace(has_voice=True, doors=[before.doors[0]._replace(now=True)])
    with pytest.raises(NameTakenError):
        add(store, "dan")
    with pytest.raises(VfstreamError, match="already"):
        access.add_person("dan")


def test_they_can_be_renamed_exported_and_erased(store, access):
    add(store, "alice")
    with pytest.raises(VfstreamError, match="waiting to enrol"):
        access.rename("alice", "dan")
    access.rename("dan", "dana"), access.record_consent("dana", "yes")
    History(store, None).export("dana", file := io.BytesIO())
    assert zipfile.ZipFile(file).namelist() == ["person.json", "log.csv"]
    History(store, None).erase("dana", "delete")
    assert store.roster.names() == ["alice"]
    assert {(entry.speaker, entry.card) for entry in store.audit.entries()} == {("alice", None), (None, None)}


def test_a_backup_holds_them_and_never_takes_a_later_voice_away(store, access, tmp_path):
    back_up(store, tmp_path / "backup", actor=None)
    with open_backup(tmp_path / "backup", store.key_file) as backup, Store(tmp_path / "new" / "store.db") as new:
        restore(new, backup, actor=None)
        assert Admin(new).people() == access.people()
        assert restore(store, backup, actor=None).steps == []
        stamp = add(store, "dan")
        assert restore(store, backup, actor=None).steps == []
        assert store.roster.stamp("dan") == stamp
