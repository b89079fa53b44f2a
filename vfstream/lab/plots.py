"""Pictures of a scored list. A file's suffix chooses its format: .png, .svg or .pdf."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from vfstream.audio.units import Floats
from vfstream.errors import VfstreamError
from vfstream.lab.lists import Label
from vfstream.lab.report import scores_of
from vfstream.lab.scorefile import ScoredTrial
from vfstream.scoring.error_rates import error_curve

TICKS_PERCENT = (0.01, 0.1, 0.5, 1, 2, 5, 10, 20, 40)
# Told apart with any kind of colour blindness (Okabe and Ito's palette).
VOICES = {
    Label.TARGET: ("Owners", "#009E73"),
    Label.IMPOSTOR: ("Strangers", "#D55E00"),
    Label.INSIDER: ("Other members", "#0072B2"),
}


def draw_det(rows: Sequence[ScoredTrial], title: str, path: Path) -> None:
    """The trade-off of the two errors on normal-deviate axes, and where the decisions themselves fell."""
    figure, axes = _canvas(title, "False accepts (%)", "False rejects (%)")
    targets = scores_of(rows, Label.TARGET)
    for label in Label.IMPOSTOR, Label.INSIDER:
        if len(others := scores_of(rows, label)):
            name, colour = VOICES[label]
            curve = error_curve(targets, others)
            axes.plot(_deviates(curve.false_accepts), _deviates(curve.false_rejects), color=colour, label=name)
            point = _deviates(np.array([_accepted(rows, label), 1 - _accepted(rows, Label.TARGET)]))
            axes.plot(*point, "o", color=colour, clip_on=False, label=f"{name}, as decided")
    ticks, names = ndtri(np.array(TICKS_PERCENT) / 100), [f"{tick:g}" for tick in TICKS_PERCENT]
    limits = tuple(_deviates(np.array([0.0, 1.0])))
    axes.plot(limits, limits, ":", color="grey", linewidth=1)
    axes.set_xticks(ticks, names)
    axes.set_yticks(ticks, names)
    axes.set(xlim=limits, ylim=limits, aspect="equal")
    _save(figure, path)


def draw_distributions(rows: Sequence[ScoredTrial], title: str, path: Path) -> None:
    """A histogram of the voice score for each kind of speaker. Trials that ended with no score are left out."""
    figure, axes = _canvas(title, "Voice score", "Density")
    scores = {label: found[np.isfinite(found)] for label in VOICES for found in [scores_of(rows, label)]}
    edges = np.histogram_bin_edges(np.concatenate(list(scores.values())), bins=60).tolist()
    for label, (name, colour) in VOICES.items():
        if count := len(scores[label]):
            axes.hist(scores[label], edges, density=True, alpha=0.55, color=colour, label=f"{name} ({count:,})")
    _save(figure, path)


def _accepted(rows: Sequence[ScoredTrial], label: Label) -> float:
    return float(np.mean([row.verdict.accepted for row in rows if row.trial.label is label]))


def _deviates(rates: Floats) -> Floats:
    """Rates beyond the axes, zero among them, lie on the frame."""
    deviates: Floats = ndtri(np.clip(rates, 0.00005, 0.6))
    return deviates


def _canvas(title: str, across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6.4, 5.6), dpi=130, layout="constrained")
    axes = figure.subplots()
    axes.set_title(title, parse_math=False)
    axes.set(xlabel=across, ylabel=up, axisbelow=True)
    axes.grid(alpha=0.3)
    return figure, axes


def _save(figure: Figure, path: Path) -> None:
    if figure.axes[0].get_legend_handles_labels()[0]:
        figure.axes[0].legend(loc="upper right")
    try:
        figure.savefig(path)
    except OSError as error:
        raise VfstreamError(f"cannot write the picture {path}: {error.strerror}") from error
