"""What a voiceprint learns from, and what it keeps."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vfstream.demo.voices import OWNER
from vfstream.engine import adaptation
from vfstream.engine.adaptation import MAX_ADAPTATION_TAKES, MAX_CONFIRMED_TAKES, days, learnt, surplus
from vfstream.engine.outcome import Take
from vfstream.engine.voiceprint import Voiceprint
from vfstream.scoring.system import Bounds

DAY = 86400
SPEECH = OWNER.say("52860").samples


class Line:
    """Voices are points on a line. It accepts within 2 of a voiceprint, widely within 1."""

    needs_digits = False

    def bounds(self, false_accept_rate):
        return Bounds(-9, -2 if false_accept_rate >= 0.001 else -1)

    def enrol(self, enrolment, later):
        start = np.mean([take.voice for take in enrolment])
        return {"at": np.average([start, *(t.voice for t in later)], weights=[1, *(t.weight for t in later)])}

    def accumulator(self, candidates, cohort):
        self.at = candidates[0]["at"]
        return self

    def add(self, speech):
        return [-abs(speech.voice - self.at)]


@dataclass(frozen=True)
class Point:
    voice: float
    weight: float = 0.0
    spans: tuple = ()


@pytest.fixture
def weights(monkeypatch):
    """Each visit is a voice, a day and whether it was confirmed. Returns the weight that each voice gets."""
    monkeypatch.setattr(adaptation, "_speech", lambda _tdnn, _enrolled, take: Point(float(take.label)))
    monkeypatch.setattr(adaptation, "with_augmentations", lambda _tdnn, speech, _seed: speech)

    def weights(*visits):
        takes = [Take(SPEECH, "", str(voice), day * DAY, bool(confirmed)) for voice, day, *confirmed in visits]
        return {
            take.voice: round(take.weight, 3) for take in learnt(None, Line(), [Point(0)], Voiceprint({"at": 0}), takes)
        }

    return weights


def test_days_weigh_and_takes_do_not(weights):
    assert weights((0.1, 0), (0.2, 1)) == {0.1: 0.6, 0.2: 0.6}
    assert weights((0.1, 0), (0.2, 0.1), (0.3, 0.2), (0.4, 1)) == {0.1: 0.2, 0.2: 0.2, 0.3: 0.2, 0.4: 0.6}
    assert sum(weights(*((day / 10, day) for day in range(6))).values()) == 1.5


def test_no_chain_of_unconfirmed_steps_leads_to_another_voice(weights):
    assert weights(*((1.5 + step / 2, step) for step in range(6))).keys() == {1.5, 2}


def test_a_strangers_lucky_day_teaches_nothing(weights):
    assert weights((1.9, 0)) == weights((1.9, 0), (1.8, 0.1), (1.7, 0.5)) == {}
    assert weights((-0.5, 0), (-0.4, 1), (-0.6, 2), (1.9, 3)).keys() == {-0.5, -0.4, -0.6}


def test_a_wide_accept_counts_for_little_until_another_day_agrees(weights):
    assert weights((0.5, 0)) == {0.5: 0.083}


def test_a_confirmed_take_counts_and_vouches_for_its_like(weights):
    assert weights((3, 0), (2.9, 1)) == {}
    assert weights((3, 0, True), (2.9, 1), (4, 2)) == {3: 0.6, 2.9: 0.6}


@given(st.lists(st.tuples(st.sampled_from([0.05, 0.3, 1, 9]), st.booleans()), max_size=30))
def test_few_takes_are_kept_and_neither_a_busy_day_nor_easy_visits_crowd_out_the_rest(visits):
    kept, now, confirmed = [], 0, []
    for gap, is_confirmed in visits:
        kept.append(newest := Take(SPEECH[:1], time=(now := now + gap * DAY), confirmed=is_confirmed))
        confirmed += [now] * is_confirmed
        if (drop := surplus(kept)) is not None:
            alike = [day for day, take in zip(days(kept), kept, strict=True) if take.confirmed == kept[drop].confirmed]
            assert alike.count(days(kept)[drop]) > 1 or len(set(alike)) == len(alike)
            del kept[drop]
        assert (len(kept) <= MAX_ADAPTATION_TAKES, kept[-1] is newest) == (True, True)
        assert sum(take.confirmed for take in kept) >= min(len(confirmed), MAX_CONFIRMED_TAKES)


def test_free_speech_teaches_and_a_confirmed_take_teaches_more(engine):
    def attempt(voiceprint):
        scorer = engine.attempt({"owner": voiceprint})
        scorer.feed(OWNER.say("1937480417", 4).samples)
        return scorer.finish()

    before = attempt(engine.enrol(OWNER.enrolment(), vetted=True))
    confirmed = replace(before.adaptation, confirmed=True)
    after = [attempt(engine.enrol(OWNER.enrolment(), [take], vetted=True)) for take in (before.adaptation, confirmed)]
    assert before.score <= after[0].score < after[1].score
