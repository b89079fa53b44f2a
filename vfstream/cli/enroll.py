"""`vfstream enroll`."""

import re
import sys
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vfstream.cli.opening import Site
from vfstream.cli.options import CalibrationOption, ConfigOption, ModelOption, StoreOption, SystemOverride, agrees
from vfstream.errors import VfstreamError

if TYPE_CHECKING:
    from vfstream.people import People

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

    if [bool(files), mic or device is not None, door is not None].count(True) != 1:
        raise VfstreamError("give either recordings, or --mic, or --door NAME")
    if door and not config:
        raise VfstreamError("--door needs the daemon's config: add --config FILE")
    if free_speech and prompts:
        raise VfstreamError("--free-speech and --prompts exclude each other")
    if len(files or ()) > MAX_TAKES:
        raise VfstreamError(f"an enrolment takes {MAX_TAKES} recordings at most; three are enough")
    site = Site(store, config)
    said = parse_prompts(prompts, len(files) if files else None) if prompts is not None else None
    takes = [read_take(path, said[index] if said else "") for index, path in enumerate(files or ())]
    with site.people(model, system, calibration, create=True) as people:
        name = people.check_name(name, replace=replace)
        if takes:
            people.enrol(name, takes, replace=replace, consent=consent)
        else:
            _enrol_live(people, name, site, door, device, said, free_speech, replace, consent)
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


def _enrol_live(
    people: "People",
    name: str,
    site: Site,
    door: str | None,
    device: str | None,
    prompts: list[str] | None,
    free_speech: bool,
    replace: bool,
    consent: str,
) -> None:
    from vfstream.cli.guide import FREE_SPEECH, enrol_by_voice
    from vfstream.people import CONSENT, enrolment_prompts
    from vfstream.sources.blocking import record_door, record_microphone

    hearing = record_door(site.config, door) if door and site.config else record_microphone(device)
    if not consent and sys.stdin.isatty():
        if not agrees(f'{name}, do you say yes to this? "{CONSENT}"'):
            raise VfstreamError("nobody is enrolled without their consent")
        consent = CONSENT
    typer.echo("Stand where you will stand to be let in, and speak as you will then.", err=True)
    with hearing as microphone:
        asked = FREE_SPEECH if free_speech else prompts or enrolment_prompts()
        enrol_by_voice(people, name, microphone, asked, replace=replace, consent=consent)
