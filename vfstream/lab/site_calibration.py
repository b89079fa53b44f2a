"""`vfstream calibrate`: moves a calibration to one site's own labelled recordings."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from vfstream.engine.engine import Engine
from vfstream.errors import VfstreamError
from vfstream.lab.lists import Label, Protocol, Trial
from vfstream.lab.scoring import Scorer, in_scoring_order
from vfstream.lab.training import fusion
from vfstream.scoring.cohort import CohortCalibration, CohortSystem
from vfstream.scoring.neural import NeuralCalibration, NeuralSystem
from vfstream.scoring.system import check_false_accept_rate

MIN_OWNER_VISITS = 30
MIN_PEOPLE = 10
_RULE_OF_THREE = 3
"""No accept in n trials bounds a rate below 3 / n, with 95% confidence."""
_VOICES = (Label.TARGET, Label.IMPOSTOR, Label.INSIDER)


def calibrate(
    engine: Engine,
    protocol: Protocol,
    false_accept_rate: float,
    track: Callable[[list[Trial]], Iterable[Trial]] = iter,
    processes: int = 1,
) -> NeuralCalibration | CohortCalibration:
    """Refits the score's scale and thresholds. Its weights take more voices than a site has."""
    check_false_accept_rate(false_accept_rate)
    trials = list({(t.claim, t.paths): t for t in protocol.trials if t.label in _VOICES}.values())
    _check_enough(trials, false_accept_rate)
    trials = in_scoring_order(trials)
    scored = Scorer(engine, protocol.enrolment, processes=processes).map(Scorer.scores, trials)
    visits = {trial: scores for trial, scores in zip(track(trials), scored, strict=True) if scores}
    _check_enough(list(visits), false_accept_rate)
    owner = np.concatenate([np.full(len(scores), trial.label is Label.TARGET) for trial, scores in visits.items()])
    look = np.concatenate([np.arange(len(scores)) for scores in visits.values()])
    scores = np.concatenate(list(visits.values()))
    scale = fusion.fit_scale(scores, owner, look)
    if scale.slope < 0.2:
        raise VfstreamError("the owners in this list score hardly better than the strangers: check its labels")
    assert isinstance(engine.system, NeuralSystem | CohortSystem)
    return replace(engine.system.calibration, scale=scale.after(engine.system.calibration.scale))


def _check_enough(trials: list[Trial], false_accept_rate: float) -> None:
    owners = sum(trial.label is Label.TARGET for trial in trials)
    strangers, people = len(trials) - owners, len({trial.claim for trial in trials})
    needed = math.ceil(_RULE_OF_THREE / false_accept_rate)
    if strangers < needed or owners < MIN_OWNER_VISITS or people < MIN_PEOPLE:
        supported = f" So many strangers support {_RULE_OF_THREE / strangers:.2%} at best." if strangers > 30 else ""
        raise VfstreamError(
            f"too few recordings to support a false accept rate of {false_accept_rate:.3%}: that takes {needed} usable "
            f"rows labelled impostor or insider, {MIN_OWNER_VISITS} labelled target and {MIN_PEOPLE} people, and the "
            f"list has {strangers}, {owners} and {people}.{supported} Add recordings, or keep the shipped calibration"
        )
