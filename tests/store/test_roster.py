from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rows import adapt, add, contents, noise, on_disk
from sqlalchemy import select, update

from vfstream.errors import VfstreamError
from vfstream.store import (
    Lockout,
    NameTakenError,
    StoreError,
    UnknownPersonError,
    database,
    schema,
)
from vfstream.store.vault import MAX_VOICEPRINTS, StoredVoiceprint, decode_audio, encode_audio
from vfstream.text import clean_name


def test_another_process_reads_back_exactly_what_was_enrolled(store, reopen):
    stamp = add(store, "<b>O'Neil</b>", 4)
    other = reopen()
    assert [(p.name, p.has_digits, p.consent) for p in other.roster.all()] == [("<b>O'Neil</b>", True, "yes")]
    for stored, given_take in zip(other.vault.takes(stamp).enrolment, [noise(4), noise(5)], strict=True):
        np.testing.assert_array_equal(stored.samples, given_take.samples)
    assert other.vault.voiceprint(stamp, "engine").startswith(b"voiceprint 4;")
    assert other.vault.voiceprint(stamp, "another engine") is None


@given(st.floats(1e-8, 1e6), st.integers(1, 5000))
def test_audio_keeps_its_precision_at_any_level(level, length):
    samples = (np.random.default_rng(length).uniform(-1, 1, length) * level).astype(np.float32)
    np.testing.assert_allclose(decode_audio(encode_audio(samples)), samples, rtol=0, atol=level * 3e-7)


def test_of_several_who_enrol_one_name_at_once_one_succeeds(reopen):
    def enrol(seed):
        try:
            return add(nodes[seed], "alice", seed)
        except NameTakenError:
            return None

    nodes = [reopen() for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        (winner,) = [seed for seed, stamp in enumerate(pool.map(enrol, range(4))) if stamp]
    assert contents(nodes[0])["alice"][2].startswith(f"voiceprint {winner};".encode())


def test_work_begun_before_a_change_cannot_land_after_it(store):
    old = add(store, "alice")
    add(store, "alice", 7, replace=True)
    before = contents(store)
    assert not store.vault.save_voiceprint(old, StoredVoiceprint("engine", b"old"))
    assert not store.roster.adapt(old, noise(1), StoredVoiceprint("engine", b"old"), drop=None, actor=None)
    assert (store.vault.takes(old), store.vault.voiceprint(old, "engine")) == (None, None)
    assert contents(store) == before
    assert [entry.event for entry in store.audit.entries()] == ["enrol", "replace"]


def test_adaptation_drops_the_take_that_it_is_told_to_and_undoes_to_the_enrolment(store):
    add(store, "alice")
    _, enrolled, _ = contents(store)["alice"]
    assert all(
        [adapt(store, "alice", 10, confirmed=True), adapt(store, "alice", 11), adapt(store, "alice", 12, drop=1)]
    )
    store.roster.rename("alice", "alicia", actor=None), store.roster.rename("alicia", "alice", actor=None)
    kept = [("52860", noise(seed).samples.tobytes(), seed == 10) for seed in (10, 12)]
    assert contents(store)["alice"][1] == [enrolled[0], kept]
    assert store.roster.undo_adaptation("alice", since=store.roster.last_adapted("alice"), actor=None) == 1
    assert store.roster.undo_adaptation("alice", actor=None) == 1
    assert contents(store)["alice"][1:] == (enrolled, None)


def test_voiceprints_of_a_few_engines_stand_side_by_side(store):
    stamp = add(store, "alice")
    for engine in "abcdd":
        store.vault.save_voiceprint(stamp, StoredVoiceprint(engine, b"data"))
    assert [engine for engine in "abcd" if not store.vault.stale(engine)] == list("abcd")[-MAX_VOICEPRINTS:]


def test_data_moved_to_another_person_does_not_open(store):
    alice, _ = add(store, "alice"), add(store, "mallory", 5)
    with store.database.write() as connection:
        key = connection.scalar(select(schema.people.c.key).where(schema.people.c.name == "mallory"))
        data = connection.scalar(select(schema.voiceprints.c.data).where(schema.voiceprints.c.person == "mallory"))
        connection.execute(update(schema.people).values(key=key))
        connection.execute(update(schema.voiceprints).values(data=data))
    with pytest.raises(StoreError, match="of alice is damaged"):
        store.vault.voiceprint(alice, "engine")


def test_deletion_takes_the_lockout_along_and_is_logged(store):
    add(store, "alice")
    store.lockouts.update("person", "alice", lambda _: Lockout(5, 1, 2))
    revision = store.roster.revision()
    store.roster.delete("alice", actor="keeper")
    assert (store.roster.all(), store.lockouts.all()) == ([], {})
    assert store.roster.revision() != revision
    assert [(e.event, e.actor) for e in store.audit.entries(speaker="alice")][-1] == ("delete", "keeper")
    with pytest.raises(UnknownPersonError):
        store.roster.delete("alice", actor=None)


def traces(store, name):
    """Pieces of a person's sealed key; in SQLite, of their sealed audio and voiceprints too."""
    with store.database.read() as connection:
        blobs = list(connection.scalars(select(schema.people.c.key).where(schema.people.c.name == name)))
        if connection.dialect.name == "sqlite":
            for column in (schema.takes.c.audio, schema.voiceprints.c.data):
                blobs += connection.scalars(select(column).where(column.table.c.person == name))
    return [blob[start : start + 16] for blob in blobs for start in range(0, len(blob) - 16, 2000)]


@pytest.mark.parametrize("erase", ["delete", "replace"])
def test_what_is_erased_leaves_the_files_while_another_process_has_them_open(store, reopen, request, erase):
    add(store, "alice")
    add(store, "bob", 5)
    pieces = traces(store, "alice")
    adapt(store, "alice", 9)
    pieces += traces(store, "alice")
    before = on_disk(store, request)
    assert sum(piece in before for piece in pieces) > 0.9 * len(pieces)
    assert b"voiceprint 0;" not in before
    assert b"fLaC" not in before
    if erase == "delete":
        reopen().roster.delete("alice", actor=None)
    else:
        add(reopen(), "alice", 2, replace=True)
    after = on_disk(store, request)
    assert not any(piece in after for piece in pieces)
    assert contents(store)["bob"][2].startswith(b"voiceprint 5;")


def test_a_deletion_that_a_reader_holds_up_says_so_and_can_be_finished(store, reopen, request, monkeypatch):
    add(store, "alice")
    pieces = traces(store, "alice")
    with monkeypatch.context() as patch, reopen().database.snapshot() as reader:
        patch.setattr(database, "_SCRUB_SECONDS", 0)
        reader.execute(select(schema.takes.c.id)).all()
        with pytest.raises(StoreError, match="vfstream scrub"):
            store.roster.delete("alice", actor=None)
    assert store.roster.all() == []
    store.database.scrub()
    after = on_disk(store, request)
    assert not any(piece in after for piece in pieces)


def test_a_name_is_found_however_it_was_typed(store):
    add(store, clean_name(" Zoe\u0308  Li "))
    assert store.roster.stamp("Zo\u00eb\u00a0Li").name == "Zo\u00eb Li"
    assert [store.roster.stamp(name) for name in ("zoë li", "%", "\0", "\ud800", "x" * 10**6)] == [None] * 5


@pytest.mark.parametrize("name", ["", "  ", "a\0b", "\x1b[2J", "\u202eecila", "\ud800", "x" * 101])
def test_names_that_cannot_be_shown_are_refused(name):
    with pytest.raises(VfstreamError, match="printable"):
        clean_name(name)
