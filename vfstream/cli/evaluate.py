"""`vfstream eval`: scores a list of trials with the engine that the daemon runs."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from vfstream.cli.options import CalibrationOption, JsonOption, ModelOption, SystemOption
from vfstream.errors import VfstreamError

app = typer.Typer()

PICTURES = (".png", ".svg", ".pdf")


@app.command("eval")
def evaluate(
    trial_list: Annotated[
        Path,
        typer.Argument(metavar="LIST.tsv", help="Columns claim, path, prompt and label; enroll.tsv lies beside it."),
    ],
    scores: Annotated[Path | None, typer.Option(metavar="OUT.tsv", help="Write each trial's result here.")] = None,
    det: Annotated[Path | None, typer.Option(metavar="PICTURE", help="Draw the DET curve.")] = None,
    distributions: Annotated[Path | None, typer.Option(metavar="PICTURE", help="Draw the scores' histograms.")] = None,
    false_accept_rate: Annotated[
        float | None, typer.Option(metavar="FRACTION", help="The rate to hold a visit to. Default: 0.001.")
    ] = None,
    model: ModelOption = None,
    system: SystemOption = "fused",
    calibration: CalibrationOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a list of trials, and print its error rates.

    Nothing is stored and nobody's voiceprint adapts. Each group of enroll.tsv is a separate installation.
    """
    from rich.console import Console
    from rich.progress import track

    from vfstream.lab import report
    from vfstream.lab.lists import ENROLMENT_LIST, Label, read_protocol
    from vfstream.lab.scorefile import in_list_order, write_scores
    from vfstream.lab.scoring import score
    from vfstream.models.loading import load_engine
    from vfstream.parallel import usable_cores
    from vfstream.scoring.system import DEFAULT_FALSE_ACCEPT_RATE

    protocol = read_protocol(trial_list)
    pictures = [path for path in (det, distributions) if path]
    _check_outputs(pictures, scores, inputs=[trial_list, trial_list.with_name(ENROLMENT_LIST)])
    if pictures and not {Label.TARGET, Label.IMPOSTOR} <= {trial.label for trial in protocol.trials}:
        raise VfstreamError(f"a picture needs rows labelled target and rows labelled impostor in {trial_list}")
    if unknown := {trial.claim for trial in protocol.trials} - {row.speaker for row in protocol.enrolment}:
        typer.echo(
            f"warning: claims of people who are not in {ENROLMENT_LIST} are rejected: {sorted(unknown)[:5]}", err=True
        )

    engine = load_engine(model, system=system, calibration=calibration)
    unlabelled = [replace(trial, label=None) for trial in protocol.trials]
    rate = DEFAULT_FALSE_ACCEPT_RATE if false_accept_rate is None else false_accept_rate
    answers = score(engine, protocol.enrolment, unlabelled, rate, usable_cores())
    rows = in_list_order(protocol.trials, track(answers, "Scoring", len(unlabelled), console=Console(stderr=True)))
    if scores:
        write_scores(scores, rows)

    rates = report.summarise(rows, protocol.enrolment)
    if as_json:
        typer.echo(json.dumps(report.as_percentages(rates)))
    elif rates:
        Console().print(report.as_table(rates))
    else:
        accepted = sum(row.verdict.accepted for row in rows)
        typer.echo(f"Accepted {accepted:,} of {len(rows):,} trials. Error rates need a label column.")
    if pictures:
        from vfstream.lab import plots

        title = f"{trial_list.resolve().parent.name}/{trial_list.name}"
        for path, draw in (det, plots.draw_det), (distributions, plots.draw_distributions):
            if path:
                draw(rows, title, path)


def _check_outputs(pictures: list[Path], scores: Path | None, inputs: list[Path]) -> None:
    """Before minutes of scoring, not after them."""
    for path in pictures:
        if path.suffix.lower() not in PICTURES:
            raise VfstreamError(f"{path}: a picture's name must end in one of {', '.join(PICTURES)}")
    for path in [*pictures, *([scores] if scores else [])]:
        if path.exists() and any(path.samefile(source) for source in inputs):
            raise VfstreamError(f"{path} is one of the lists; name another file to write")
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise VfstreamError(f"cannot write {path}: it is a folder, or its folder is missing or read-only")
