"""`vfstream enroll`."""

import re
import sys
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vfstream.cli.display import progress_bar
from vfstream.cli.options import (
    CalibrationOption,
    ConfigOption,
    ModelOption,
    Settings,
    StoreOption,
    SystemOverride,
    agrees,
)
from vfstream.errors import VfstreamError

if TYPE_CHECKING:
    from vfstream.audio.units import Samples
    from vfstream.people.dialogue import EnrolmentDialogue

app = typer.Typer()


@app.command()
def enroll(
    name: Annotated[str, typer.Argument(help="The name that claims will use.")],
    files: Annotated[list[Path] | None, typer.Argument(help="Recordings of this person.", show_default=False)] = None,
    prompts: Annotated[
        str | None, typer.Option(metavar="D,D,D", help="The digits said in each file: three strings of all ten.")
    ] = None,
    mic: Annotated[bool, typer.Option("--mic", help="Record from this machine's microphone.")] = False,
    device: Annotated[str | None, typer.Option(metavar="NAME", help="A microphone from `vfstream devices`.")] = None,
    door: Annotated[str | None, typer.Option(metavar="NAME", help="Record at this door of the config.")] = None,
    free_speech: Annotated[
        bool, typer.Option("--free-speech", help="Record free speech, not digits. It cannot answer prompts.")
    ] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Replace an enrolment of the same name.")] = False,
    consent: Annotated[str, typer.Option(metavar="TEXT", help="What the person agreed to, for the record.")] = "",
    store: StoreOption = None,
    config: ConfigOption = None,
    model: ModelOption = None,
    system: SystemOverride = None,
    calibration: CalibrationOption = None,
) -> None:
    """Enrol a person from recordings, a microphone or a door."""
    from vfstream.api import read_take
    from vfstream.engine.enrolment import MAX_TAKES
    from vfstream.people import enrolment_prompts
    from vfstream.people.dialogue import FREE_SPEECH, EnrolmentDialogue
    from vfstream.sources.blocking import record_door, record_microphone

    if [bool(files), mic or device is not None, door is not None].count(True) != 1:
        raise VfstreamError("give either recordings, or --mic, or --door NAME")
    if door and not config:
        raise VfstreamError("--door needs the daemon's config: add --config FILE")
    if free_speech and prompts:
        raise VfstreamError("--free-speech and --prompts exclude each other")
    if len(files or ()) > MAX_TAKES:
        raise VfstreamError(f"an enrolment takes {MAX_TAKES} recordings at most; three are enough")
    settings = Settings(store, config)
    said = parse_prompts(prompts, len(files) if files else None) if prompts is not None else None
    takes = [read_take(path, said[index] if said else "") for index, path in enumerate(files or ())]
    with settings.open_people(model, system, calibration, create=True) as people:
        name = people.check_name(name, replace=replace)
        if takes:
            people.enrol(name, takes, replace=replace, consent=consent)
        else:
            source = record_door(settings.config, door) if door and settings.config else record_microphone(device)
            asked = FREE_SPEECH if free_speech else said or enrolment_prompts()
            dialogue = EnrolmentDialogue(people, name, asked, replace=replace, consent=consent or _ask_consent(name))
            typer.echo("Stand where you will stand to be let in, and speak as you will then.", err=True)
            with source as microphone:
                run_dialogue(dialogue, microphone.read)
        if said or not (takes or free_speech):
            typer.echo(f"Enrolled {name}.")
        else:
            typer.echo(
                f"Enrolled {name} from free speech. A door that prompts for digits needs an enrolment of digits."
            )


def parse_prompts(text: str, files: int | None) -> list[str]:
    """Digit strings between commas. Spaces and dashes within one do not count, and any script's digits do."""
    strings = [re.sub(r"[\s-]", "", part) for part in text.strip().removesuffix(",").split(",")]
    for string in strings:
        if not string.isdecimal():
            raise VfstreamError(f"a prompt is a string of digits, such as 52860, not {string!r}")
    if files is not None and len(strings) != files:
        raise VfstreamError(f"give one prompt for each file, between commas: {files} files, {len(strings)} prompts")
    return ["".join(str(unicodedata.decimal(digit)) for digit in string) for string in strings]


def run_dialogue(dialogue: "EnrolmentDialogue", read: Callable[[], "Samples"]) -> None:
    """Enrol in the terminal. `read` waits for the microphone's next samples, at 16 kHz."""
    from vfstream.people.recorder import Recorder

    recorder = Recorder()
    while not dialogue.enrolled:
        if (request := dialogue.request) is None:
            dialogue.enrol()
            continue
        if request.refusal:
            typer.echo(request.refusal, err=True)
        digits = " ".join(request.digits)
        instruction = f"read aloud:  {digits}" if digits else "talk about anything, in your everyday voice"
        typer.echo(f"Take {request.index + 1} of {len(dialogue.prompts)}, {instruction}", err=True)
        rest, recorder = recorder.rest, Recorder(request.digits)
        recorder.push(rest)
        with progress_bar() as bar:
            task = bar.add_task("recording", total=1)
            while not recorder.push(read()):
                level = f"recording, level {recorder.level_db:4.0f} dB"
                bar.update(task, completed=recorder.progress, description=level)
        dialogue.submit(recorder.samples)


def _ask_consent(name: str) -> str:
    """The statement that the person agreed to; empty without a terminal to ask in."""
    from vfstream.people import CONSENT

    if not sys.stdin.isatty():
        return ""
    if not agrees(f'{name}, do you say yes to this? "{CONSENT}"'):
        raise VfstreamError("nobody is enrolled without their consent")
    return CONSENT
