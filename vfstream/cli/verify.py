"""`vfstream verify` and `vfstream identify`."""

import json
import time
import uuid
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from vfstream.cli.enroll import parse_prompts
from vfstream.cli.options import (
    ACCEPTED,
    REJECTED,
    CalibrationOption,
    ConfigOption,
    FalseAcceptRateOption,
    JsonOption,
    ModelOption,
    Settings,
    StoreOption,
    SystemOverride,
)

if TYPE_CHECKING:
    from vfstream.engine.outcome import Verdict
    from vfstream.people import People

app = typer.Typer()

_Files = Annotated[list[Path], typer.Argument(help="The recording; or one person's answers, in order.")]
_Prompt = Annotated[
    str | None, typer.Option("--prompt", metavar="D", help="The digits that must be said; for several files, D,D,D.")
]


@app.command()
def verify(
    name: Annotated[str, typer.Argument(help="Who the speaker claims to be.")],
    files: _Files,
    prompt: _Prompt = None,
    as_json: JsonOption = False,
    false_accept_rate: FalseAcceptRateOption = None,
    store: StoreOption = None,
    config: ConfigOption = None,
    model: ModelOption = None,
    system: SystemOverride = None,
    calibration: CalibrationOption = None,
) -> None:
    """Check a recording against a name. Exits with 0 to accept, 1 to reject, 2 if it could not run."""
    settings = Settings(store, config)
    with settings.open_people(model, system, calibration) as people:
        _report(_decide(people, settings, name, files, prompt, false_accept_rate), name, as_json)


@app.command()
def identify(
    files: _Files,
    among: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A candidate; repeat it. Default: everyone.")
    ] = None,
    prompt: _Prompt = None,
    as_json: JsonOption = False,
    false_accept_rate: FalseAcceptRateOption = None,
    store: StoreOption = None,
    config: ConfigOption = None,
    model: ModelOption = None,
    system: SystemOverride = None,
    calibration: CalibrationOption = None,
) -> None:
    """Find who is speaking, if they are enrolled. Exits as `verify` does."""
    settings = Settings(store, config)
    with settings.open_people(model, system, calibration) as people:
        _report(_decide(people, settings, among or None, files, prompt, false_accept_rate), None, as_json)


def _decide(
    people: "People",
    settings: Settings,
    names: str | list[str] | None,
    files: list[Path],
    prompt: str | None,
    rate: float | None,
) -> "Verdict":
    from vfstream.sources.files import read_blocks

    prompts = parse_prompts(prompt, len(files)) if prompt is not None else []
    rate = settings.false_accept_rate(rate)
    attempt = people.attempt(names, prompt=prompts[0] if prompts else None, false_accept_rate=rate)
    for index, path in enumerate(files):
        if index and prompts:
            attempt.prompt(prompts[index])
        # A decision ends the reading, however long the file is.
        with closing(read_blocks(path, on_fault=attempt.fail)) as blocks:
            if all(attempt.feed(block) is None for block in blocks):
                attempt.pause()
        if attempt.verdict is not None:
            return attempt.verdict
    return attempt.finish()


def _report(verdict: "Verdict", claimed: str | None, as_json: bool) -> NoReturn:
    from vfstream.mqtt.messages import decision_fields
    from vfstream.text import printable

    decision, speaker = "accept" if verdict.accepted else "reject", verdict.speaker or claimed
    if as_json:
        now = time.time()
        fields = decision_fields(uuid.uuid4().hex, speaker, verdict, now, now)
        typer.echo(json.dumps(fields | {"score": verdict.score}))
    else:
        who = f" {printable(speaker)}" if speaker else ""
        score = "" if verdict.score is None else f"score {verdict.score:.1f}, "
        typer.echo(f"{decision}{who}: {verdict.reason} ({score}{verdict.speech_seconds:.1f} s of speech)")
        if verdict.detail:
            typer.echo(verdict.detail)
    raise typer.Exit(ACCEPTED if verdict.accepted else REJECTED)
