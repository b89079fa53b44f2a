"""The default system's formula, and what an attempt does with a run of scores."""

from dataclasses import dataclass, replace
from itertools import pairwise, permutations

import numpy as np
import pytest

from vfstream.audio.augmentation import Environment, change_speed, room
from vfstream.demo.voices import OWNER
from vfstream.engine.frontend import extract_utterance
from vfstream.engine.outcome import Again, Reason, Verdict
from vfstream.lab.scoring import with_sample_cache
from vfstream.models.runtime import cosine
from vfstream.scoring.neural import EXPERT, raw_score
from vfstream.scoring.stack import Evidence
from vfstream.scoring.system import Bounds

PROMPTS = ("52860", "19374", "80417", "26093")


def score(rival=-1, lost_contrast=0, **changes):
    usual = {"centre": 0.6, "versions": [0.6, 0.5], "cohort": 0, "cohort_weight": 0, "rivals": [-1, rival]}
    usual |= {"self_similarity": 0.3, "length": 1.7, "sample_length": 1.7, "telephone": 0.8, "fault_odds": -6}
    usual |= {"contrast": 2, "sample_contrast": 2 - lost_contrast}
    terms = {name: np.array([value]) for name, value in (usual | changes).items()}
    return raw_score(Evidence(*(terms.pop(name) for name in Evidence._fields[:-1]), terms))[0]


def test_the_same_cosine_counts_for_less_where_voices_are_alike():
    assert score(self_similarity=0.4) < score()
    assert score(length=1.9) == score(sample_length=1.9) < score()
    assert score(telephone=0.96) < score(telephone=0.85) == score()
    assert score(cohort=0.4, cohort_weight=0.9) < score(cohort=0.1, cohort_weight=0.9)
    assert score(cohort=0.1, cohort_weight=0.9, rival=0.6) < score(cohort=0.1, cohort_weight=0.9, rival=0.3)


def test_a_sample_that_is_noisier_than_the_enrolment_gets_a_limited_credit():
    assert score(lost_contrast=-1) == score() < score(lost_contrast=1)
    assert score(lost_contrast=100) == score(lost_contrast=2)


def test_compensation_brings_noisy_speech_closer_to_the_same_speech_in_quiet(engine, protocol):
    compensated, lists = engine.system.ensemble.experts[EXPERT], protocol("libri-clean")
    rng, cosines = np.random.default_rng(0), []
    for name in sorted({row["speaker"] for row in lists.rows("enroll")})[:6]:
        quiet = lists.takes(name)[0].samples[:64000]
        noisy = Environment(room(rng, 0.6, 2), snr_db=6).augment(quiet, rng)
        both = [compensated.statistics(extract_utterance(engine.tdnn, samples)) for samples in (quiet, noisy)]
        experts = compensated, replace(compensated, compensation=None)
        cosines.append([cosine(*map(expert.vector, both)) for expert in experts])
    with_it, without = np.mean(cosines, axis=0)
    assert with_it > without + 0.02


def test_an_enrolment_tells_whether_it_came_over_a_telephone(engine, protocol):
    for name, telephone in ("libri-clean", False), ("libri-phone", True):
        lists = protocol(name)
        arrays = engine.enrol(lists.takes(lists.rows("enroll")[0]["speaker"]), vetted=True).arrays
        assert (arrays["telephone"] > 0.9) == telephone


def test_a_likely_channel_fault_raises_the_bar_and_leaves_a_close_match_enough():
    assert score(fault_odds=-9) == score(fault_odds=-1) > score(fault_odds=0) > score(fault_odds=3)
    assert score(fault_odds=20, centre=0.95, versions=[0.95, 0.9]) > 0.5


@pytest.mark.parametrize("speed", [1 / 2, 2 / 3, 16 / 22.05])
def test_a_stored_enrolment_at_a_wrong_rate_has_its_bar_raised(engine, protocol, speed):
    """These speeds are devices that send 32, 24 and 22.05 kHz to a door of 16 kHz."""
    lists, people = protocol("libri-clean"), []
    for name in sorted({row["speaker"] for row in lists.rows("enroll")})[:5]:
        takes = [replace(take, samples=change_speed(take.samples[:64000], speed)) for take in lists.takes(name)]
        people.append((engine.enrol(takes[:2], vetted=True).arrays, extract_utterance(engine.tdnn, takes[2].samples)))

    def let_in(**health):
        pairs = permutations(people, 2)
        scores = [engine.system.accumulator([arrays | health], []).add(speech) for (arrays, _), (_, speech) in pairs]
        return np.count_nonzero(np.array(scores) >= engine.system.bounds(0.001).accept)

    assert let_in() <= 1
    assert let_in() < let_in(self_similarity=np.array(0.3), length=np.array(1.5), fault_odds=np.array(-6.0))


def test_slowed_speech_that_enrolment_takes_for_a_deep_voice_has_its_bar_raised(engine, protocol):
    lists, channel, raised = protocol("libri-clean"), engine.system.channel, []
    for name in sorted({row["speaker"] for row in lists.rows("enroll")}):
        samples = lists.takes(name)[0].samples
        assert channel.fault_odds([extract_utterance(engine.tdnn, samples)]) < -1
        slowed = extract_utterance(engine.tdnn, change_speed(samples, 16 / 22.05))
        if channel.fault(log_odds := channel.log_odds(slowed.samples)) is None and channel.fault(log_odds, -2):
            raised.append(channel.fault_odds([slowed]) > -0.5)
    assert raised
    assert all(raised)


@dataclass
class Scripted:
    """A system that gives these scores in turn."""

    scores: list
    needs_digits = False

    def bounds(self, false_accept_rate):
        return Bounds(-7, 5)

    def accumulator(self, candidates, cohort):
        return self

    def prepare(self, utterance):
        pass

    def add(self, utterance):
        return np.array([self.scores.pop(0)])


def visit(builtin_engine, owner, scores, said=PROMPTS):
    """The verdict, and how many prompts were given."""
    engine = with_sample_cache(builtin_engine)
    engine.system = Scripted(list(scores))
    attempt = engine.attempt({"owner": owner}, prompt=PROMPTS[0])
    for count, digits in enumerate(said, 1):
        attempt.feed(OWNER.say(digits).samples)
        if isinstance(outcome := attempt.pause(), Verdict):
            return outcome, count
        assert isinstance(outcome, Again)
        attempt.prompt(PROMPTS[count])
    raise AssertionError("it asked for a fifth answer")


@pytest.mark.parametrize(
    ("scores", "accepted", "prompts"),
    [([1, 2, 3, 6], True, 4), ([1, 2, 3, 4], False, 4), ([1, 3, 2], False, 3), ([-3, -2, -1], False, 3)],
)
def test_a_fourth_prompt_follows_only_evidence_that_favours_the_owner_and_rises(
    builtin_engine, owner, scores, accepted, prompts
):
    verdict, count = visit(builtin_engine, owner, scores)
    assert (verdict.accepted, count) == (accepted, prompts)


@pytest.mark.parametrize("scores", [[1, 6, 1], [1, 2, 3]])
def test_wrong_digits_earn_no_fourth_prompt(builtin_engine, owner, scores):
    verdict, count = visit(builtin_engine, owner, scores, ["63925"] * 4)
    assert (verdict.reason, count) == (Reason.WRONG_PROMPT, 3)


@pytest.mark.parametrize(
    ("scores", "rate"), [([-20, -20, -20], None), ([-20, 0, 1.5], 0.05), ([3, 0, -9], 0.0125), ([1, 2, 4], 0.003125)]
)
def test_a_uniform_attempt_gives_every_voice_three_prompts_and_notes_its_best_look(builtin_engine, owner, scores, rate):
    engine = with_sample_cache(builtin_engine)
    engine.system = Scripted(list(scores))
    engine.system.bounds = lambda wanted: Bounds(-7, 5 - np.log(wanted / 0.001))
    attempt = engine.attempt({"owner": owner}, prompt=PROMPTS[0], uniform=True)
    for digits, following in pairwise(PROMPTS):
        attempt.feed(OWNER.say(digits).samples)
        assert isinstance(outcome := attempt.pause(), Again if digits != PROMPTS[2] else Verdict)
        attempt.prompt(following)
    assert (outcome.reason, outcome.adaptation) == (Reason.NO_MATCH, None)
    assert getattr(attempt.near_miss(), "rate", None) == rate


def test_an_accept_offers_every_right_answer_for_adaptation(builtin_engine, owner):
    verdict, _ = visit(builtin_engine, owner, [1, 6], [PROMPTS[0], "63925", PROMPTS[2]])
    assert verdict.adaptation.digits == PROMPTS[0] + PROMPTS[2]


def test_an_adaptation_take_with_a_correction_in_it_is_passed_over(engine):
    corrected = replace(OWNER.say("52752860"), digits="52860")
    fixed, offered = (engine.enrol(OWNER.enrolment(), takes, vetted=True).arrays for takes in ([], [corrected]))
    assert np.array_equal(offered["embeddings"], fixed["embeddings"])
