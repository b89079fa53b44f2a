"""`vfstream train` and `vfstream calibrate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from vfstream.cli.options import CalibrationOption, ModelOption

app = typer.Typer()


class TrainingStep(StrEnum):
    NETWORKS = "networks"
    FRONTEND = "frontend"
    CHANNEL = "channel"
    PAPERS = "papers"
    CALIBRATION = "calibration"


@app.command()
def train(
    clips: Annotated[Path, typer.Argument(help="A folder with train/, noise/, digits/ and speech/.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write the models.")],
    part: Annotated[
        list[TrainingStep] | None, typer.Option(help="What to train; may be repeated. Default: papers and calibration.")
    ] = None,
    model: ModelOption = None,
) -> None:
    """Train the shipped models again, or calibrate another ONNX speaker model.

    The networks need the `train` extra, and take effect once all the files are copied into the package.
    """
    from vfstream.lab.training.pipeline import Training
    from vfstream.models.loading import open_network

    parts = part or [TrainingStep.PAPERS, TrainingStep.CALIBRATION]
    network = open_network(model) if TrainingStep.CALIBRATION in parts else None
    training = Training(clips, out, lambda line: typer.echo(line, err=True))
    if TrainingStep.NETWORKS in parts:
        training.networks()
    if TrainingStep.FRONTEND in parts:
        training.front_end()
    if TrainingStep.CHANNEL in parts:
        training.channel()
    if TrainingStep.PAPERS in parts:
        training.papers()
    if TrainingStep.CALIBRATION in parts:
        training.calibrations(network)


@app.command()
def calibrate(
    trial_list: Annotated[
        Path, typer.Argument(metavar="LIST.tsv", help="Labelled visits, as for eval; enroll.tsv lies beside it.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the calibration.")],
    false_accept_rate: Annotated[
        float | None, typer.Option(metavar="FRACTION", help="The rate that the list must support. Default: 0.001.")
    ] = None,
    model: ModelOption = None,
    calibration: CalibrationOption = None,
) -> None:
    """Fit the score and its thresholds to a site's own recordings."""
    from rich.console import Console
    from rich.progress import track

    from vfstream.errors import VfstreamError
    from vfstream.lab import site_calibration
    from vfstream.lab.lists import read_protocol
    from vfstream.models.loading import load_engine, write_arrays
    from vfstream.parallel import usable_cores
    from vfstream.scoring.system import DEFAULT_FALSE_ACCEPT_RATE

    if out.suffix != ".npz":
        raise VfstreamError(f"{out}: a calibration's name must end in .npz")
    rate = DEFAULT_FALSE_ACCEPT_RATE if false_accept_rate is None else false_accept_rate
    protocol, engine = read_protocol(trial_list), load_engine(model, calibration=calibration)
    console = Console(stderr=True)
    fitted = site_calibration.calibrate(
        engine, protocol, rate, lambda trials: track(trials, "Scoring", console=console), usable_cores()
    )
    write_arrays(out, fitted.to_arrays())
    typer.echo(
        f"Wrote {out}. Give the file as --calibration, or as `calibration` in the config, and check it with "
        "`vfstream eval` on other recordings."
    )
