"""`vfstream enroll`."""

import re
import sys
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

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
    from vfstream.people import People
    from vfstream.people.admin import Admin

app = typer.Typer()


@app.command()
def enroll(
    name: Annotated[str, typer.Argument(help="The name that claims will use.")],
    files: Annotated[list[Path] | None, typer.Argument(help="Recordings of this person.", show_default=False)] = None,
    prompts: Annotated[
        str | None, typer.Option(metavar="D,D,D", help="The digits said in each file: three lines of all ten.")
    ] = None,
    mic: Annotated[bool, typer.Option("--mic", help="Record from this machine's microphone.")] = False,
    device: Annotated[str | None, typer.Option(metavar="NAME", help="A microphone from `vfstream devices`.")] = None,
    door: Annotated[str | None, typer.Option(metavar="NAME", help="Record at this door of the config.")] = None,
    free_speech: Annotated[
        bool, typer.Option("--free-speech", help="Record free speech, not digits. It cannot answer prompts.")
    ] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Replace an enrolment of the same name.")] = False,
    add: Annotated[bool, typer.Option("--add", help="Add takes of the same voice to an enrolment.")] = False,
    reuse_name: Annotated[
        bool, typer.Option("--reuse-name", help="Take a deleted person's name, with what the config gives it.")
    ] = False,
    no_say: Annotated[
        bool, typer.Option("--no-say", help="Show the digits, and do not have the door say them.")
    ] = False,
    consent: Annotated[str, typer.Option(metavar="TEXT", help="What the person agreed to, for the record.")] = "",
    store: StoreOption = None,
    config: ConfigOption = None,
    model: ModelOption = None,
    system: SystemOverride = None,
    calibration: CalibrationOption = None,
) -> None:
    """Enrol a person from recordings, a microphone or a door, or add takes to an enrolment."""
    from vfstream.api import read_take
    from vfstream.cli.dialogue import run_at_door, run_dialogue, warn
    from vfstream.engine.enrolment import MAX_TAKES
    from vfstream.people import enrolment_prompts
    from vfstream.people.admin import Admin
    from vfstream.people.dialogue import FREE_SPEECH, EnrolmentDialogue
    from vfstream.sources.blocking import record_microphone

    if [bool(files), mic or device is not None, door is not None].count(True) != 1:
        raise VfstreamError("give either recordings, or --mic, or --door NAME")
    if door is not None and not config:
        raise VfstreamError("--door needs the daemon's config: add --config FILE")
    if free_speech and prompts:
        raise VfstreamError("--free-speech and --prompts exclude each other")
    if add and (replace or reuse_name or consent):
        raise VfstreamError(
            "--add keeps the enrolment and its consent: leave out --replace, --reuse-name and --consent"
        )
    if len(files or ()) > MAX_TAKES:
        raise VfstreamError(f"an enrolment takes {MAX_TAKES} recordings at most; three are enough")
    settings = Settings(store, config)
    said = parse_prompts(prompts, len(files) if files else None) if prompts is not None else None
    takes = [read_take(path, said[index] if said else "") for index, path in enumerate(files or ())]
    with settings.open_people(model, system, calibration, create=not add) as people:
        if not add:
            reuse_name = reuse_name or _confirms_reuse(people, name, replace=replace)
            name = people.check_name(name, replace=replace, reuse_name=reuse_name)
        if takes:
            drafts = people.drafts
            draft = (
                drafts.addition(name, takes)
                if add
                else drafts.enrolment(name, takes, replace=replace, reuse_name=reuse_name)
            )
            warn(draft.warnings)
            drafts.save(draft, consent=consent)
        else:
            asked = FREE_SPEECH if free_speech else said or enrolment_prompts()
            consent = consent or ("" if add else _ask_consent(name))
            dialogue = EnrolmentDialogue(
                people, name, asked, replace=replace, add=add, reuse_name=reuse_name, consent=consent
            )
            if door is not None and settings.config:
                run_at_door(dialogue, settings.config, door, say=not (no_say or free_speech))
            else:
                with record_microphone(device) as microphone:
                    run_dialogue(dialogue, microphone.read)
        if add:
            person = people.store.roster.person(name)
            typer.echo(f"Added to the enrolment of {person.name}, which now has {person.takes} takes.")
        elif said or not (takes or free_speech):
            typer.echo(f"Enrolled {name}.")
        else:
            typer.echo(
                f"Enrolled {name} from free speech. A door that prompts for digits needs an enrolment of digits."
            )
        if settings.config:
            _say_what_is_missing(Admin(people.store, settings.config), name)


def _say_what_is_missing(admin: "Admin", name: str) -> None:
    person = admin.person(name)
    if not person.doors:
        typer.echo(f"No door lets {name} in yet; `vfstream grant`, or a door's `allow`, gives them one.", err=True)
    for door in sorted({right.door for right in person.doors}):
        if lacking := admin.lacking(person, door):
            typer.echo(f"{name} also needs {lacking} at {door}; see `vfstream pin` and `vfstream card`.", err=True)


def parse_prompts(text: str, files: int | None) -> list[str]:
    """Digit strings between commas. Spaces and dashes within one do not count, and any script's digits do."""
    strings = [re.sub(r"[\s-]", "", part) for part in text.strip().removesuffix(",").split(",")]
    for string in strings:
        if not string.isdecimal():
            raise VfstreamError(f"a prompt is a string of digits, such as 52860, not {string!r}")
    if files is not None and len(strings) != files:
        raise VfstreamError(f"give one prompt for each file, between commas: {files} files, {len(strings)} prompts")
    return ["".join(str(unicodedata.decimal(digit)) for digit in string) for string in strings]


def _confirms_reuse(people: "People", name: str, *, replace: bool) -> bool:
    """Whether the name is a deleted person's, and someone at a terminal wants it all the same."""
    from vfstream.people import NameReusedError

    try:
        people.check_name(name, replace=replace)
    except NameReusedError as error:
        return sys.stdin.isatty() and agrees(f"{error.reason}. Use it all the same?")
    return False


def _ask_consent(name: str) -> str:
    """The statement that the person agreed to; empty without a terminal to ask in."""
    from vfstream.people import CONSENT

    if not sys.stdin.isatty():
        return ""
    if not agrees(f'{name}, do you say yes to this? "{CONSENT}"'):
        raise VfstreamError("nobody is enrolled without their consent")
    return CONSENT
