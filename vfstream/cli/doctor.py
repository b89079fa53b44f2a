"""`vfstream doctor`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vfstream.cli.checks import Finding
from vfstream.cli.options import (
    CalibrationOption,
    ConfigOption,
    JsonOption,
    ModelOption,
    StoreOption,
    SystemOverride,
)
from vfstream.errors import VfstreamError

if TYPE_CHECKING:
    from vfstream.config.door import DoorConfig

FAULTY = 1

_STYLES = {"ok": ("ok  ", "green"), "warning": ("WARN", "yellow"), "fault": ("FAIL", "red")}

app = typer.Typer()


@app.command()
def doctor(
    config: ConfigOption = None,
    door: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Listen to this door only.")] = None,
    seconds: Annotated[float, typer.Option(min=0.5, max=60, help="How long to listen to each microphone.")] = 4.0,
    store: StoreOption = None,
    model: ModelOption = None,
    system: SystemOverride = None,
    calibration: CalibrationOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the config, model, store, broker and microphones, and say how to fix each. Exits with 1 on a fault."""
    options = {"store": store, "model": model, "system": system, "calibration": calibration}
    findings = []
    for finding in _examine(config, {key: value for key, value in options.items() if value}, door, seconds):
        findings.append(finding)
        if not as_json:
            _print(finding)
    if as_json:
        typer.echo(json.dumps([finding._asdict() for finding in findings]))
    if any(finding.status == "fault" for finding in findings):
        raise typer.Exit(FAULTY)


def _examine(
    path: Path | None, options: dict[str, str | Path], doors: list[str] | None, seconds: float
) -> Iterator[Finding]:
    import asyncio

    from vfstream.cli.checks import audio, broker, files
    from vfstream.config import load_config
    from vfstream.sources.blocking import microphone_config

    if path is None:
        fix = "Pass the daemon's with --config FILE, to check its broker and doors too."
        yield Finding("config", "warning", "none was given", fix)
        config = microphone_config()
    else:
        try:
            config = load_config(path)
        except VfstreamError as error:
            yield Finding("config", "fault", str(error), "Put that right and run this again: the rest depends on it.")
            return
        yield from files.check_config(config, path)
    if unknown := set(doors or ()) - config.doors.keys():
        raise VfstreamError(f"the config has no door {min(unknown)!r}; its doors are {', '.join(config.doors)}")
    config = config.model_copy(update=options)
    yield files.check_model(config)
    yield from files.check_store(config)
    names = doors or list(config.doors)
    if path:
        yield (link := asyncio.run(broker.check_broker(config)))
        if link.status == "fault":
            names = [name for name in names if not config.audio_topic(name)]
    if names := [name for name in names if _has_own_stream(config.doors[name])]:
        typer.echo(f"Listening for {seconds:g} s. Speak as you would at the door.", err=True)
        yield from asyncio.run(audio.check_doors(config, names, seconds))


def _has_own_stream(door: "DoorConfig") -> bool:
    """A panel sends its audio to the daemon alone, and each call brings its own."""
    return door.audio.source != "panel" and door.mode != "calls"


def _print(finding: Finding) -> None:
    label, colour = _STYLES[finding.status]
    lines = f"{finding.check}: {finding.message}\n{finding.fix}".splitlines()
    typer.echo(f"{typer.style(label, colour, bold=True)}  " + "\n      ".join(lines))
