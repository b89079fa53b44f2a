"""The error rates of a scored list, with their intervals."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rich.table import Table

from vfstream.audio.units import Floats, Indices
from vfstream.lab.lists import EnrolmentRow, Label
from vfstream.lab.scorefile import ScoredTrial
from vfstream.scoring.error_rates import CONFIDENCE, Interval, binomial_interval, bootstrap_by_speaker, equal_error_rate

EER_ROUNDS = 200
TITLES = {
    "eer": "Equal error rate",
    "target_rejected": "False rejects: owners turned away",
    "impostor_accepted": "False accepts: strangers let in",
    "impostor_accepted_in_one_person_homes": "  in one-person homes",
    "insider_accepted": "Other members let in",
    "replay_accepted": "Replays let in",
    "near_accepted": "Replays one digit off let in",
    "target_passed_prompt": "Prompt check passed: owners",
    "replay_passed_prompt": "Prompt check passed: replays",
    "near_passed_prompt": "Prompt check passed: one digit off",
}


@dataclass(frozen=True)
class Rate:
    """Fractions of one."""

    value: float
    interval: Interval
    trials: int
    count: int | None = None


def scores_of(rows: Sequence[ScoredTrial], label: Label) -> Floats:
    """A trial that ended with no score counts as the lowest of all."""
    return np.array([_score(row) for row in rows if row.trial.label is label])


def summarise(rows: Sequence[ScoredTrial], enrolment: Sequence[EnrolmentRow]) -> dict[str, Rate]:
    """Those of `TITLES` that the list's labels allow, in that order."""
    groups = {recording.speaker: recording.group for recording in enrolment}
    sizes = Counter(groups.values())
    alone = {speaker for speaker, group in groups.items() if sizes[group] == 1}
    events: dict[str, list[tuple[str, bool]]] = {name: [] for name in TITLES}
    for row in rows:
        label, claim, accepted = row.trial.label, row.trial.claim, row.verdict.accepted
        if label is Label.TARGET:
            events["target_rejected"].append((claim, not accepted))
        elif label is not None:
            events[f"{label}_accepted"].append((claim, accepted))
        if label is Label.IMPOSTOR and claim in alone:
            events["impostor_accepted_in_one_person_homes"].append((claim, accepted))
        if row.trial.prompts and f"{label}_passed_prompt" in events:
            events[f"{label}_passed_prompt"].append((claim, bool(row.verdict.prompt_ok)))
    rates = {"eer": _equal_error(rows)} if events["target_rejected"] and events["impostor_accepted"] else {}
    return rates | {name: _proportion(happened) for name, happened in events.items() if happened}


def as_table(rates: dict[str, Rate]) -> Table:
    table = Table("", box=None, pad_edge=False)
    for heading in ("Rate", f"{CONFIDENCE:.0%} interval", "Trials"):
        table.add_column(heading, justify="right")
    for name, rate in rates.items():
        trials = f"{rate.trials:,}" if rate.count is None else f"{rate.count:,} of {rate.trials:,}"
        table.add_row(TITLES[name], f"{rate.value:.2%}", f"{rate.interval.low:.2%} to {rate.interval.high:.2%}", trials)
    return table


def as_percentages(rates: dict[str, Rate]) -> dict[str, object]:
    """For JSON: each rate under its name, and the intervals under `intervals`."""

    def percent(fraction: float) -> float:
        return round(100 * fraction, 3)

    intervals = {name: [percent(rate.interval.low), percent(rate.interval.high)] for name, rate in rates.items()}
    return {**{name: percent(rate.value) for name, rate in rates.items()}, "intervals": intervals}


def _score(row: ScoredTrial) -> float:
    return -np.inf if row.verdict.score is None else row.verdict.score


def _proportion(events: Sequence[tuple[str, bool]]) -> Rate:
    happened = np.array([outcome for _, outcome in events])
    count = int(happened.sum())
    drawn = bootstrap_by_speaker(lambda rows: float(happened[rows].mean()), [claim for claim, _ in events])
    return Rate(count / len(events), _hull(binomial_interval(count, len(events)), drawn), len(events), count)


def _equal_error(rows: Sequence[ScoredTrial]) -> Rate:
    compared = [row for row in rows if row.trial.label in (Label.TARGET, Label.IMPOSTOR)]
    scores = np.array([_score(row) for row in compared])
    genuine = np.array([row.trial.label is Label.TARGET for row in compared])

    def rate(chosen: Indices) -> float | None:
        targets, impostors = scores[chosen[genuine[chosen]]], scores[chosen[~genuine[chosen]]]
        return equal_error_rate(targets, impostors) if len(targets) and len(impostors) else None

    value = equal_error_rate(scores[genuine], scores[~genuine])
    drawn = bootstrap_by_speaker(rate, [row.trial.claim for row in compared], rounds=EER_ROUNDS)
    # Both kinds of error have this rate, so its interval is no narrower than that of all trials together.
    exact = binomial_interval(round(value * len(scores)), len(scores))
    return Rate(value, _hull(exact, drawn), len(scores))


def _hull(exact: Interval, drawn: Interval) -> Interval:
    """The exact interval takes trials to be independent, and the bootstrap has no width without errors: span both."""
    return Interval(min(exact.low, drawn.low), max(exact.high, drawn.high))
