import threading
import time
import traceback
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from sqlalchemy import event

from vfstream import EnrolmentError, People, Reason, StoreError, Take, Talker, VfstreamError
from vfstream.demo.voices import NEIGHBOUR, OWNER, STRANGER
from vfstream.engine.engine import MAX_ADAPTATION_TAKES, MAX_COHORT
from vfstream.people import candidates, voiceprints
from vfstream.store import NameTakenError, Store

BUILT = {}


class Observed:
    """The real engine under any fingerprint. It notes what it is asked, and builds each voiceprint once a run."""

    def __init__(self, engine, fingerprint):
        self._engine = engine
        self.fingerprint = fingerprint
        self.watch, self.vetter = engine.watch, engine.vetter
        self.enrolments = []
        self.compared = []
        self.before_enrol = lambda takes, adaptation: None

    def enrol(self, takes, adaptation=(), **options):
        self.before_enrol(takes, adaptation)
        self.enrolments.append(len(adaptation))
        key = (*(len(take.samples) for take in takes), bool(adaptation))
        if key not in BUILT:
            BUILT[key] = self._engine.enrol(takes, adaptation, **options)
        return BUILT[key]

    def attempt(self, claimed, cohort, **options):
        self.compared.append((list(claimed), len(cohort)))
        return self._engine.attempt(claimed, cohort, **options)


@pytest.fixture
def node(engine, tmp_path):
    """Opens the test's store once more, as another process would."""
    opened = []

    def open_people(fingerprint="first", location=tmp_path / "store.db"):
        opened.append(People(Store(location), Observed(engine, fingerprint), "test"))
        return opened[-1]

    yield open_people
    for people in opened:
        people.close()


@pytest.fixture
def home(node):
    people = node()
    people.enrol("owner", OWNER.enrolment())
    people.enrol("neighbour", NEIGHBOUR.enrolment())
    return people


def answer(attempt, voice=OWNER):
    attempt.feed(voice.say("52860").samples)
    return attempt.finish()


def claim(people, names, voice=OWNER):
    return answer(people.attempt(names, prompt="52860"), voice)


def wide_accept(people):
    attempt = people.attempt("owner", prompt="52860")
    attempt.verdict = replace(answer(attempt), adaptation=OWNER.say("52860"))
    return attempt


def crowd(people, size):
    built = people._voiceprints.serialise(people.engine.enrol(NEIGHBOUR.enrolment()))
    for number in range(size):
        takes = [Take(np.ones(16, np.float32))]
        people.store.roster.add(f"p{number}", takes, built, replace=False, consent="", actor=None)


@pytest.mark.parametrize("shared_database", [False, True])
def test_enrolments_and_deletions_elsewhere_count_at_once(node, request, shared_database):
    where = {"location": request.getfixturevalue("postgresql_url")} if shared_database else {}
    door, desk = node(**where), node(**where)
    assert claim(door, "owner").reason is Reason.UNKNOWN_SPEAKER
    desk.enrol("owner", OWNER.enrolment())
    assert claim(door, "owner").accepted
    desk.enrol("owner", STRANGER.enrolment(), replace=True)
    assert not claim(door, "owner").accepted
    desk.delete("owner")
    assert claim(door, "owner", STRANGER).reason is Reason.UNKNOWN_SPEAKER
    assert door.engine.enrolments == []
    assert door._voiceprints._cache == {}


def test_nobody_is_overwritten_unasked_or_by_a_refused_enrolment(home):
    with pytest.raises(NameTakenError):
        home.enrol(" owner", STRANGER.enrolment())
    with pytest.raises(EnrolmentError):
        home.enrol("owner", [Take(np.full(160000, np.nan, np.float32))], replace=True)
    assert claim(home, "owner").accepted


def test_a_deleted_person_leaves_everyone_elses_cohort(home, node):
    home.attempt("owner")
    node().delete("neighbour")
    home.attempt("owner")
    assert home.engine.compared == [(["owner"], 1), (["owner"], 0)]


@pytest.mark.parametrize("claimed", ["owner", "neighbour"])
def test_a_person_who_is_adapted_while_a_claim_loads_stays_its_candidate_or_in_its_cohort(home, node, claimed):
    door, accepts = node(), [wide_accept(home)]
    read = door.store.vault.voiceprint

    def adapt_first(stamp, fingerprint):
        if stamp.name == "owner" and accepts:
            assert home.adapt(accepts.pop())
        return read(stamp, fingerprint)

    door.store.vault.voiceprint = adapt_first
    door.attempt(claimed)
    assert (door.engine.compared, accepts) == ([([claimed], 1)], [])


@pytest.mark.parametrize("change", ["delete", "replace"])
def test_a_person_removed_while_speaking_is_not_accepted(home, node, change):
    attempt = home.attempt("owner", prompt="52860")
    node().delete("owner")
    if change == "replace":
        node().enrol("owner", STRANGER.enrolment(), reuse_name=True)
    assert (answer(attempt).reason, attempt.verdict.speaker) == (Reason.UNKNOWN_SPEAKER, None)


def test_a_decision_is_logged_once_and_no_accept_is_given_without_its_entry(home, monkeypatch):
    verdict = claim(home, "owner")
    claim(home, "owner", STRANGER)
    answer(home.attempt("owner", prompt="52860", audit=False))
    entries = list(home.store.audit.entries(speaker="owner"))
    assert [entry.event for entry in entries] == ["enrol", "verify", "verify"]
    assert entries[1].score == verdict.score

    def fail(entry):
        raise StoreError("full")

    monkeypatch.setattr(home.store.audit, "record", fail)
    attempt = home.attempt("owner", prompt="52860")
    for _ in range(2):
        with pytest.raises(StoreError):
            answer(attempt)


def test_identification_keeps_to_its_candidates(home, monkeypatch):
    assert [claim(home, None, voice).speaker for voice in (OWNER, NEIGHBOUR, STRANGER)] == ["owner", "neighbour", None]
    assert not claim(home, ["neighbour", "nobody", "\0"]).accepted
    assert claim(home, []).reason is claim(home, "").reason is Reason.UNKNOWN_SPEAKER
    monkeypatch.setattr(candidates, "MAX_CANDIDATES", 1)
    with pytest.raises(VfstreamError, match="1 people at most"):
        home.attempt(None)


def test_a_named_claim_reads_no_more_in_a_crowd_and_the_cache_is_bounded(home, node, monkeypatch):
    def statements():
        seen = []
        home.attempt("owner")
        event.listen(home.store.database._engine, "before_cursor_execute", lambda *args: seen.append(args[2]))
        home.attempt("owner")
        return list(seen)

    few = statements()
    crowd(home, 2 * MAX_COHORT)
    assert statements() == few
    assert home.engine.compared[-1] == (["owner"], MAX_COHORT)
    monkeypatch.setattr(voiceprints, "CACHED", 4)
    small = node()
    for number in range(2 * MAX_COHORT):
        small.attempt(f"p{number}")
    assert len(small._voiceprints._cache) <= MAX_COHORT + 2


def test_new_models_rebuild_from_the_stored_audio_once(home, node):
    upgraded = node("second")
    assert upgraded.stale() == 2
    assert claim(upgraded, "owner").score == claim(home, "owner").score
    assert (upgraded.stale(), home.stale()) == (0, 0)
    restarted = node("second")
    assert claim(restarted, "owner").accepted
    assert (upgraded.engine.enrolments, restarted.engine.enrolments) == ([0, 0], [])


@pytest.mark.parametrize("names", ["owner", None])
def test_no_claim_is_scored_without_those_who_are_not_rebuilt_yet(home, node, monkeypatch, names):
    upgraded, building, go_on = node("second"), threading.Event(), threading.Event()
    next(upgraded.rebuild())
    upgraded.engine.before_enrol = lambda *_: (building.set(), go_on.wait())
    with upgraded.rebuilding():
        try:
            building.wait()
            with monkeypatch.context() as patch:
                patch.setattr(candidates, "REBUILD_WAIT_SECONDS", 0.05)
                with pytest.raises(VfstreamError, match="still being rebuilt"):
                    upgraded.attempt(names)
            watch = upgraded.watch(names)
            assert watch._candidates.stamps == {}
        finally:
            go_on.set()
        assert claim(upgraded, names).score == claim(home, names).score
        watch.feed(np.zeros(16000, np.float32))
        assert "owner" in watch._candidates.stamps
    assert upgraded.engine.compared == home.engine.compared
    assert upgraded.engine.enrolments == [0, 0]


def test_the_end_of_rebuilding_does_not_wait_for_the_store(node, monkeypatch):
    people, asked, answer = node(), threading.Event(), threading.Event()
    monkeypatch.setattr(people.store.roster, "version", lambda: (asked.set(), answer.wait(30), answer.set()))
    with people.rebuilding():
        asked.wait()
    assert not answer.is_set()
    answer.set()


def test_voiceprints_in_memory_serve_no_claim_once_the_store_has_been_replaced(home, node, tmp_path):
    home.attempt("owner")
    for file in tmp_path.glob("store.db*"):
        file.unlink()
    new = node()
    new.enrol("owner", STRANGER.enrolment())
    with pytest.raises(StoreError):
        home.attempt("owner")


def test_a_failed_rebuild_loses_nobody_and_stops_nobody_else(home, node):
    def refuse_neighbour(takes, _):
        if len(takes[0].samples) == len(NEIGHBOUR.enrolment()[0].samples):
            raise FloatingPointError("overflow")

    upgraded = node("second")
    upgraded.engine.before_enrol = refuse_neighbour
    assert [(name, error is None) for name, error in upgraded.rebuild()] == [("owner", True), ("neighbour", False)]
    with pytest.raises(EnrolmentError, match=r"neighbour cannot be built.*overflow"):
        upgraded.attempt("neighbour")
    assert claim(upgraded, None).speaker == "owner"
    assert claim(node("third"), "neighbour", NEIGHBOUR).accepted


def fail_rebuilds(people, times):
    """Returns the errors that are still to come."""

    def fail(*_):
        if errors:
            raise errors.pop()

    errors, people.engine.before_enrol = [MemoryError()] * times, fail
    return errors


def test_a_rebuild_that_failed_once_is_tried_again_by_the_next_claim_and_by_a_watch(home, node):
    fail_rebuilds(upgraded := node("second"), 1)
    with pytest.raises(EnrolmentError, match="owner cannot be built"):
        upgraded.attempt("owner")
    assert claim(upgraded, "owner").accepted
    fail_rebuilds(upgraded := node("third"), 1)
    watch = upgraded.watch(["owner", "neighbour"])
    changes = [change for chunk in np.array_split(OWNER.speech(0).samples, 16) for change in watch.feed(chunk)]
    assert "owner" in {change.speaker for change in changes}


def test_the_thread_that_rebuilds_tries_again_by_itself(home, node, monkeypatch):
    monkeypatch.setattr(voiceprints, "_POLL_SECONDS", 0.01)
    fail_rebuilds(upgraded := node("second"), 3)
    with upgraded.rebuilding():
        deadline = time.monotonic() + 30
        while upgraded.stale() and time.monotonic() < deadline:
            time.sleep(0.01)
    assert upgraded.stale() == 0


def test_a_rebuild_that_keeps_failing_is_tried_less_and_less_often(home, node, monkeypatch):
    monkeypatch.setattr(voiceprints, "time", SimpleNamespace(monotonic=lambda: second))
    errors = fail_rebuilds(upgraded := node("second"), 100)
    for second in range(600):  # noqa: B007
        with pytest.raises(EnrolmentError):
            upgraded.attempt("owner")
    assert 100 - len(errors) == 11
    errors.clear()
    second += 300
    assert claim(upgraded, "owner").accepted


def test_a_damaged_voiceprint_is_rebuilt(home, node):
    with home.store.database.write() as connection:
        connection.exec_driver_sql("UPDATE voiceprints SET data = substr(data, 1, 5)")
    assert claim(node(), "owner").accepted


def test_adaptation_is_bounded_in_rate_and_size_and_can_be_undone(home, node):
    enrolled = claim(home, "owner").score
    assert home.adapt(wide_accept(home))
    assert not home.adapt(wide_accept(home))
    assert claim(node(), "owner").score > enrolled
    assert all(home.adapt(wide_accept(home), interval=0) for _ in range(MAX_ADAPTATION_TAKES))
    assert home.list()[1].adaptations == MAX_ADAPTATION_TAKES
    assert node().undo_adaptation("owner") == MAX_ADAPTATION_TAKES
    assert claim(home, "owner").score == enrolled


def test_nothing_is_learnt_from_a_rejection_or_for_the_next_bearer_of_a_name(home):
    rejected = home.attempt("owner", prompt="52860")
    answer(rejected, STRANGER)
    accepted = wide_accept(home)
    home.enrol("owner", STRANGER.enrolment(), replace=True)
    assert (home.adapt(rejected), home.adapt(accepted)) == (False, False)


def test_a_rebuild_goes_without_adaptation_takes_that_new_models_refuse(home, node):
    def refuse_adaptation(_, adaptation):
        if adaptation:
            raise EnrolmentError("too noisy")

    home.adapt(wide_accept(home))
    upgraded = node("second")
    upgraded.engine.before_enrol = refuse_adaptation
    assert claim(upgraded, "owner").accepted


def test_a_watch_follows_enrolments_and_deletions(node):
    def states():
        speech = OWNER.speech(0).samples
        return [change.state for chunk in np.array_split(speech, 16) for change in watch.feed(chunk)]

    watch, desk = node().watch(None), node()
    assert Talker.VERIFIED not in states()
    desk.enrol("owner", [OWNER.speech(0)])
    assert states()[-1] is Talker.VERIFIED
    desk.delete("owner")
    after = states()
    assert after
    assert Talker.VERIFIED not in after


@pytest.mark.parametrize("names", ["onwer", ["owner", "onwer"]])
def test_a_watch_refuses_a_name_that_is_not_enrolled(home, names):
    with pytest.raises(VfstreamError, match="onwer"):
        home.watch(names)


def test_one_column_of_samples_gives_what_a_flat_array_does(home):
    def heard(samples):
        attempt = home.attempt("owner", prompt="52860")
        attempt.feed(samples)
        return attempt.finish().score, home.watch("owner").feed(samples), Take(samples).samples.tobytes()

    samples = OWNER.say("52860").samples
    assert heard(samples[:, None]) == heard(samples.astype(float)) == heard(samples)


@pytest.mark.parametrize(
    "audio",
    [b"7777" * 99, bytearray(b"7777"), "7777", None, 7777.0, np.full(9, 7777), np.full((9, 2), 7777.0), [[7777.0], []]],
    ids=lambda audio: type(audio).__name__,
)
def test_what_is_not_samples_is_refused_and_not_quoted(home, audio):
    attempt = home.attempt("owner", prompt="52860")
    enrolling = [lambda takes: home.enrol("new", takes), lambda takes: home.add_takes("owner", [takes])]
    for call in (attempt.feed, attempt.identify_command, home.watch("owner").feed, Take, *enrolling):
        with pytest.raises(VfstreamError, match="must be") as refusal:
            call(audio)
        assert "7777" not in "".join(traceback.format_exception(refusal.value, limit=0))
    assert answer(attempt).accepted


def test_a_person_is_erased_from_the_log_with_their_deletion_or_later(home):
    home.delete("owner", erase=True), home.delete("neighbour")
    assert home.erase("neighbour") == 2
    assert (home.list(), {entry.speaker for entry in home.store.audit.entries()}) == ([], {None})


def test_a_near_miss_teaches_only_when_it_is_confirmed_and_can_be_undone(home):
    enrolled, attempts = claim(home, "owner").score, {}
    for names, voice in [("owner", OWNER), (None, OWNER), ("owner", STRANGER)]:
        attempts[names, voice] = home.attempt(names, prompt="52860", false_accept_rate=1e-12)
        assert answer(attempts[names, voice], voice).reason == "no_match"
    near, unnamed, far = attempts.values()
    assert not any([home.adapt(near), home.adapt(unnamed, confirmed=True), home.adapt(far, confirmed=True)])
    assert [home.adapt(near, confirmed=True) for _ in range(2)] == [True, False]
    assert claim(home, "owner").score > enrolled
    assert (home.undo_adaptation("owner"), claim(home, "owner").score) == (1, enrolled)
