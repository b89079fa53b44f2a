import time

import pytest
from rows import add, on_disk

from vfstream.errors import VfstreamError
from vfstream.people.admin import Admin
from vfstream.people.invitations import invite
from vfstream.store import erasure
from vfstream.store.backup import back_up, open_backup, restore
from vfstream.store.invitations import MAX_TRIES, InvitationEndedError


def code_for(store, name, until="1h"):
    return invite(store, None, [name], until, "keeper")[0].code.replace(" ", "")


def test_a_code_is_one_persons_works_once_and_is_not_stored(store, request):
    add(store, "alice"), Admin(store).add_person("bob")
    first, alices, bobs = (code_for(store, name) for name in ("alice", "alice", "bob"))
    find = store.invitations.find
    assert (find(first), find(alices)[:2], find(bobs)[:2]) == (None, ("alice", True), ("bob", False))
    assert bobs.encode() not in on_disk(store, request)
    store.invitations.use(invitation := find(bobs))
    with pytest.raises(InvitationEndedError):
        store.invitations.use(invitation)
    invitation = find(alices)
    for _ in range(MAX_TRIES):
        store.invitations.count_try(invitation)
    with pytest.raises(InvitationEndedError):
        store.invitations.count_try(invitation)
    assert (find(bobs), find(alices), store.invitations.open()) == (None, None, [])


def test_what_ends_a_code_ends_it_for_good(store, tmp_path, monkeypatch):
    admin = Admin(store)

    def delete_and_restore(name):
        store.roster.delete(name, actor=None)
        with open_backup(tmp_path / "backup", store.key_file) as backup:
            assert backup.invitations.open() == []
            restore(store, backup, actor=None)
        admin.resume(name)

    endings = {
        "restored": delete_and_restore,
        "cancelled": lambda name: store.invitations.cancel(name, actor=None),
        "suspended": lambda name: (admin.suspend(name), admin.resume(name)),
        "erased": lambda name: erasure.erase(store, name, "enrolled", actor=None),
        "enrolled": lambda name: add(store, name),
    }
    store.roster.add_waiting([*endings, "late"], actor=None)
    codes = {name: code_for(store, name) for name in [*endings, "late"]}
    back_up(store, tmp_path / "backup", actor=None)
    for name, end in endings.items():
        begun = store.invitations.find(codes[name])
        end(name)
        assert (begun.name, store.invitations.find(codes[name])) == (name, None)
        with pytest.raises(InvitationEndedError):
            store.invitations.use(begun)
    assert store.invitations.find(codes["late"])
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert store.invitations.find(codes["late"]) is None


def test_a_list_is_invited_whole_or_not_at_all(store):
    store.roster.add_waiting(["ann", "bob"], actor=None)
    Admin(store).suspend("bob")
    for names, until, why in [
        (["ann", "bob"], "1h", "suspended"),
        (["ann", "x"], "1h", "x"),
        (["ann"], "2020-01-01", "future"),
    ]:
        with pytest.raises(VfstreamError, match=why):
            invite(store, None, names, until, None)
    assert store.invitations.open() == []
