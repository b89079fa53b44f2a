"""On a site of any size, the cohort holds whoever sounds most like the claimed person."""

import threading
import time

import numpy as np
import pytest

from vfstream.engine.engine import MAX_COHORT
from vfstream.engine.outcome import Take
from vfstream.engine.voiceprint import Voiceprint
from vfstream.people.candidates import CandidateLoader
from vfstream.people.people import People
from vfstream.people.voiceprints import Voiceprints
from vfstream.store import Store
from vfstream.store.vault import StoredVoiceprint

OWNER, TWIN = 40, 40.01
OTHER = StoredVoiceprint("other models", Voiceprint({"embeddings": np.ones((1, 64))}).to_bytes())


class Voices:
    """An engine for takes that hold a number. Its whole part is the voice, and the rest a little of another."""

    def __init__(self, fingerprint):
        self.fingerprint, self.vetter = fingerprint, self

    def enrol(self, takes, *_, **__):
        voice, other = divmod(float(takes[0].samples[0]), 1)
        rows = np.random.default_rng(int(voice)).standard_normal((2, 64), np.float32)
        return Voiceprint({"embeddings": rows[:1] + 10 * other * rows[1:]})

    def resemblances(self, *_):
        return []


def enrol(people, name, voice):
    people.enrol(name, [Take(np.full(16, voice, np.float32))])


def cohort(people, names):
    """As a process that has just started finds it."""
    found = CandidateLoader(people.store, Voiceprints(people.store, people.engine)).load(names).cohort
    assert len(found) == MAX_COHORT
    return {stamp.name for stamp in found}


@pytest.fixture
def site(request, tmp_path):
    location = request.getfixturevalue("postgresql_url") if hasattr(request, "param") else tmp_path / "store.db"
    with People(Store(location), Voices("first")) as people:
        for number in range(MAX_COHORT + 2):
            enrol(people, f"p{number}", number + 1)
        enrol(people, "owner", OWNER)
        enrol(people, "twin", TWIN)
        yield people


def test_a_similar_voice_is_in_the_cohort_whoever_enrolled_first(site):
    assert "twin" in cohort(site, "owner") & cohort(site, ["owner", "p1"])
    assert "owner" in cohort(site, "twin")


@pytest.mark.parametrize("site", ["postgresql"], indirect=True)
def test_the_pair_follows_a_renaming_and_goes_with_a_deletion(site):
    site.store.roster.rename("twin", "sibling", actor=None)
    assert "sibling" in cohort(site, "owner")
    site.delete("sibling")
    assert "sibling" not in cohort(site, "owner") | site.store.vault.similar.to(["owner"]).keys()


def test_a_rebuild_pairs_people_from_an_earlier_release(site):
    site.store.vault.similar.replace("twin", {})
    assert "twin" not in cohort(site, "owner")
    upgraded = People(site.store, Voices("second"))
    assert not any(error for _, error in upgraded.rebuild())
    assert "twin" in cohort(upgraded, "owner")


@pytest.mark.parametrize(("earlier", "built"), [("first", 3), (None, MAX_COHORT + 1)])
def test_after_a_change_of_models_a_claim_waits_for_the_similar_voices_if_they_are_known(
    site, monkeypatch, earlier, built
):
    if earlier is None:
        site.store.roster.add(
            "unknown", [Take(np.full(16, 50, np.float32))], OTHER, replace=False, consent="", actor=None
        )
    monkeypatch.setattr(Voiceprints, "_keep_rebuilt", lambda _, stop: stop.wait())
    voiceprints = Voiceprints(site.store, Voices("second"))
    with voiceprints.rebuilding():
        found = CandidateLoader(site.store, voiceprints).load("owner").cohort
    assert len(site.store.roster.stamps()) - len(site.store.vault.stale("second")) == built == len(found) + 1
    assert not earlier or "twin" in {stamp.name for stamp in found}


def test_nobody_else_is_rebuilt_between_the_voiceprints_that_a_claim_waits_for(site, monkeypatch):
    builders, claimed, keep_rebuilt = [], threading.Event(), Voiceprints._keep_rebuilt

    class SlowVoices(Voices):
        def enrol(self, takes, *_, **__):
            builders.append(threading.current_thread())
            claimed.set()
            time.sleep(0.6)
            return super().enrol(takes)

    monkeypatch.setattr(Voiceprints, "_keep_rebuilt", lambda *arguments: claimed.wait(30) and keep_rebuilt(*arguments))
    voiceprints = Voiceprints(site.store, SlowVoices("second"))
    with voiceprints.rebuilding():
        CandidateLoader(site.store, voiceprints).load("owner")
    assert builders == [threading.current_thread()] * 3
