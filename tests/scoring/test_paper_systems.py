"""The papers' systems with their shipped models, on real speech."""

from importlib.resources import files
from importlib.util import find_spec

import numpy as np
import pytest
from servers import require

from vfstream.audio.augmentation import Environment
from vfstream.audio.detector import detect
from vfstream.audio.filterbank import Filterbank
from vfstream.audio.units import HOP, RATE
from vfstream.audio.utterance import Span, Utterance
from vfstream.engine.engine import MAX_ADAPTATION_TAKES
from vfstream.errors import EnrolmentError, VfstreamError
from vfstream.scoring.cohort import RECIPES
from vfstream.scoring.crossmatch import FUSIONS, NORMALISATIONS
from vfstream.scoring.error_rates import equal_error_rate
from vfstream.scoring.selection import build
from vfstream.sources.files import read_audio

COHORT = [f"cohort:{recipe.name}" for recipe in RECIPES]
CROSSMATCH = [f"crossmatch:{kind}:{fusion}" for kind in NORMALISATIONS for fusion in FUSIONS]
QUIET = Environment(snr_db=50)


def system(spec):
    require("crossmatch" not in spec or find_spec("hmmlearn"), "hmmlearn")
    return build(spec, lambda name: np.load(files("vfstream") / "models" / f"{name}.npz"))


def recorded(samples, rng, spans=()):
    samples = QUIET.augment(samples[: len(samples) // HOP * HOP], rng).astype("f4")
    return Utterance(samples, detect(samples), Filterbank().push(samples), tuple(spans))


@pytest.fixture(scope="module")
def strings(clips):
    """For four men whom the models were not trained on: three strings to enrol with, then three answers."""
    rng = np.random.default_rng(0)

    def say(folder, take):
        samples, spans = np.zeros(RATE // 2, "f4"), []
        for digit in rng.permutation(10)[: 10 if take < 3 else 5]:
            clip = read_audio(folder / f"{digit}_{take:02}.flac")
            spans.append(Span(digit, len(samples) // HOP, (len(samples) + len(clip)) // HOP))
            samples = np.concatenate([samples, clip, np.zeros(8 * HOP, "f4")])
        return recorded(samples, rng, spans)

    folders = sorted((clips / "digits/english").iterdir())[:4]
    return [[say(folder, take) for take in range(6)] for folder in folders]


@pytest.fixture(scope="module")
def enrolled(strings):
    known = {}

    def enrol(chosen):
        if chosen.fingerprint not in known:
            known[chosen.fingerprint] = [chosen.enrol(takes[:3], ()) for takes in strings]
        return known[chosen.fingerprint]

    return enrol


@pytest.mark.parametrize("spec", COHORT + CROSSMATCH)
def test_every_system_tells_people_apart_and_keeps_strangers_out(spec, strings, enrolled):
    chosen = system(spec)
    people = enrolled(chosen)
    scores = np.array([[chosen.accumulator(people, ()).add(answer) for answer in takes[3:]] for takes in strings])
    own = np.broadcast_to(np.eye(4, dtype=bool)[:, None], scores.shape)
    assert equal_error_rate(scores[own], scores[~own]) < (0.35 if spec.endswith(":macv") else 0.2)
    assert scores[~own].max() < chosen.bounds(0.001).accept


def test_cross_match_scores_all_the_digits_so_far_in_any_order(strings, enrolled):
    chosen = system("crossmatch")
    first, second = strings[0][3:5]
    forwards, backwards = (
        list(map(chosen.accumulator(enrolled(chosen), ()).add, answers))
        for answers in ((first, second), (second, first))
    )
    assert forwards[1] == pytest.approx(backwards[1], abs=1e-3)
    assert forwards[1] != pytest.approx(backwards[0], abs=1e-3)


@pytest.mark.parametrize("spec", ["cohort", "crossmatch"])
def test_the_enrolment_outweighs_a_strangers_takes(spec, strings, enrolled):
    chosen = system(spec)
    owner, stranger = strings[:2]
    poisoned = chosen.enrol(owner[:3], stranger[:3] * (MAX_ADAPTATION_TAKES // 3))
    before, after = (chosen.accumulator([one], ()).add(stranger[4])[0] for one in (enrolled(chosen)[0], poisoned))
    assert before < after < min(chosen.bounds(0.001).accept, *chosen.accumulator([poisoned], ()).add(owner[4]))


@pytest.mark.parametrize("spec", COHORT)
def test_sounds_that_are_not_speech_stay_out(spec, clips, enrolled):
    chosen, rng = system(spec), np.random.default_rng(0)
    events = [read_audio(path) for path in sorted((clips / "noise/events").glob("*.opus"))[1::12]]
    beeps = np.sin(np.arange(5 * RATE) * 0.3) * (np.arange(5 * RATE) % 8000 > 2000)
    for sound in [*events, beeps.astype("f4"), rng.standard_normal(RATE, "f4")]:
        assert chosen.accumulator(enrolled(chosen), ()).add(recorded(sound, rng)).max() < chosen.bounds(0.001).accept


def test_crossmatch_needs_digits_to_enrol(strings):
    with pytest.raises(EnrolmentError, match="all ten digits"):
        system("crossmatch").enrol(strings[0][3:4], ())


def test_features_may_come_in_any_order_and_one_needs_no_fusion():
    assert system("cohort").fingerprint == system("cohort:opinion:CMS+mfcc+macv").fingerprint
    assert system("cohort:concatenation:macv").fingerprint == system("cohort:joint:macv").fingerprint
    assert system("cohort:concatenation").fingerprint != system("cohort").fingerprint


@pytest.mark.parametrize(
    "spec", ["", "gmm", "cohort:", "cohort:sum", "cohort:joint:mfcc+mfcc", "cohort:joint:lpc", "crossmatch:tanh"]
)
def test_a_bad_name_is_answered_with_the_choices(spec):
    with pytest.raises(VfstreamError, match=r"(?s)no system.*concatenation, opinion, joint.*piecewise"):
        system(spec)
