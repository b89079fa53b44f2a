"""What a system made of each trial, and the tab-separated file that holds it."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from vfstream.engine.outcome import Verdict
from vfstream.errors import VfstreamError
from vfstream.lab.lists import Trial

COLUMNS = ("claim", "path", "prompt", "score", "decision", "reason", "prompt_ok", "seconds")


@dataclass(frozen=True)
class ScoredTrial:
    trial: Trial
    verdict: Verdict


def in_list_order(trials: Sequence[Trial], answers: Iterable[tuple[Trial, Verdict]]) -> list[ScoredTrial]:
    """Pairs every trial with its verdict, by line, so that the scorer can be given trials without their labels."""
    verdicts = {trial.line: verdict for trial, verdict in answers}
    return [ScoredTrial(trial, verdicts[trial.line]) for trial in trials]


def write_scores(path: Path, rows: Iterable[ScoredTrial]) -> None:
    """The first three columns repeat the list's cells. Scores keep every digit, so that ties stay as they were."""
    try:
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter="\t", lineterminator="\n")
            writer.writerow(COLUMNS)
            writer.writerows(_cells(row.trial, row.verdict) for row in rows)
    except OSError as error:
        raise VfstreamError(f"cannot write the scores to {path}: {error.strerror}") from error


def _cells(trial: Trial, verdict: Verdict) -> tuple[object, ...]:
    return (
        trial.claim,
        trial.written_path,
        ",".join(trial.prompts),
        "" if verdict.score is None else float(verdict.score),
        "accept" if verdict.accepted else "reject",
        verdict.reason.value,
        int(bool(verdict.prompt_ok)) if trial.prompts else "",
        f"{verdict.audio_seconds:.2f}",
    )
