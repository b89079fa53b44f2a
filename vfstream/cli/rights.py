"""Commands that say who may pass where and when: grants, groups, cards, PINs and passes."""

import getpass
import json
import sys
import time
from datetime import tzinfo
from typing import TYPE_CHECKING, Annotated

import typer

from vfstream.cli.display import print_notes, print_table
from vfstream.cli.options import ConfigOption, JsonOption, Settings, StoreOption, YesOption, confirm
from vfstream.errors import VfstreamError

if TYPE_CHECKING:
    from vfstream.people.admin import Admin, DoorRight, UnknownCard

PRESENT_SECONDS = 60

_POLL_SECONDS = 0.2
_IsGroup = Annotated[bool, typer.Option("--group", help="NAME is a group.")]

app = typer.Typer()
card = typer.Typer(no_args_is_help=True, help="Add and remove cards.")
pin = typer.Typer(no_args_is_help=True, help="Set and remove PINs.")
group = typer.Typer(no_args_is_help=True, help="Put people in groups, which `grant --group` gives doors.")
for _name, _commands in (("card", card), ("pin", pin), ("group", group)):
    app.add_typer(_commands, name=_name)


@app.command()
def grant(
    name: str,
    door: Annotated[list[str], typer.Option(metavar="NAME", help="It can be repeated.", show_default=False)],
    hours: Annotated[str | None, typer.Option(metavar="TEXT", help='"mon-fri 18:00-21:00", or any.')] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="TIME", help="2026-03-01, or now.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Before then: 2026-04-01, 7d, or never.")] = None,
    is_group: _IsGroup = False,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Give a person or a group a door. If they have it, only the hours or dates that you give change."""
    settings = Settings(store, config)
    settings.note_zone(start, until)
    with settings.open_admin() as admin:
        for each in door:
            admin.check_door(each)
        for each in door:
            notes = admin.grant(name, each, hours=hours, start=start, until=until, group=is_group)
            rights = admin.group(name).doors if is_group else [r for r in admin.person(name).doors if not r.group]
            given = next(right for right in rights if right.door == each and not right.fixed)
            print_notes(f"{name} has {_describe(given._replace(group=None), admin.zone)}.", notes)


@app.command()
def revoke(
    name: str,
    door: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Default: all doors and groups.")] = None,
    is_group: _IsGroup = False,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Take doors from a person or a group."""
    with Settings(store, config).open_admin() as admin:
        for each in list[str | None](door or ()) or [None]:
            notes = admin.revoke(name, each, group=is_group)
            print_notes(f"{name} has no grant for {'any door' if each is None else each}.", notes)


@app.command()
def suspend(name: str, store: StoreOption = None, config: ConfigOption = None) -> None:
    """Refuse a person at every door, and keep their rights."""
    with Settings(store, config).open_admin() as admin:
        print_notes(f"Suspended {name}.", admin.suspend(name))


@app.command()
def resume(name: str, store: StoreOption = None, config: ConfigOption = None) -> None:
    """End a suspension."""
    with Settings(store, config).open_admin() as admin:
        print_notes(f"{name} is not suspended.", admin.resume(name))


@app.command("pass")
def card_only_pass(
    name: str,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 3d; a week at most.")] = None,
    end: Annotated[bool, typer.Option("--end", help="End it now.")] = False,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Let a person in on their card alone, for a cold or a lost voice."""
    from vfstream.people.times import local_time

    if end == (until is not None):
        raise VfstreamError("give --until TIME or --end")
    settings = Settings(store, config)
    settings.note_zone(until)
    with settings.open_admin() as admin:
        notes = admin.end_pass(name) if until is None else admin.give_pass(name, until)
        last = admin.person(name).pass_until
        print_notes(f"{name} has {f'a pass until {local_time(last, admin.zone)}' if last else 'no pass'}.", notes)


@app.command()
def rights(
    name: Annotated[str | None, typer.Argument(help="Default: everyone.", show_default=False)] = None,
    as_json: JsonOption = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the table that `import` takes.")] = False,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Show people's doors, groups, cards, PINs and passes."""
    from vfstream.people.history import rights_fields
    from vfstream.people.times import local_time

    with Settings(store, config).open_admin() as admin:
        people = admin.people() if name is None else [admin.person(name)]
    if as_csv:
        from vfstream.people.table import write_table

        typer.echo(write_table(people, admin.zone), nl=False)
        return
    if as_json:
        typer.echo(json.dumps(list(map(rights_fields, people)), indent=2))
        return
    rows = []
    for person in people:
        states = [
            "" if person.has_voice else "waiting to enrol",
            "suspended" if person.suspended else "",
            "" if person.listed else "name not confirmed",
            f"pass until {local_time(person.pass_until, admin.zone)}" if person.pass_until else "",
        ]
        cards = [f"{each.number} (config)" if each.fixed_at else each.number for each in person.cards]
        doors = " | ".join(_describe(right, admin.zone) for right in person.doors)
        cells = (", ".join(filter(None, states)), ", ".join(person.groups), ", ".join(dict.fromkeys(cards)))
        rows.append([cell or "-" for cell in (person.name, *cells, "yes" if person.has_pin else "", doors)])
    print_table(("NAME", "STATE", "GROUPS", "CARDS", "PIN", "DOORS"), rows)


@card.command("add")
def add_card(
    name: str,
    number: Annotated[str | None, typer.Argument(show_default=False)] = None,
    door: Annotated[str | None, typer.Option(metavar="NAME", help="Wait for a card to be presented there.")] = None,
    yes: YesOption = False,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Give a person a card, by its number or by presenting it at a door."""
    if (number is None) == (door is None):
        raise VfstreamError("give the card's number, or --door NAME to present it there")
    with Settings(store, config).open_admin() as admin:
        name = admin.person(name).name
        if number is None:
            number = _presented(admin, door or "").number
            confirm(f"Give {name} the card {number}?", yes=yes)
        print_notes(f"{name} has the card {number}.", admin.add_card(name, number))


@card.command("remove")
def remove_card(number: str, store: StoreOption = None, config: ConfigOption = None) -> None:
    """Take a card out of the store."""
    with Settings(store, config).open_admin() as admin:
        print_notes(f"Removed the card {number}.", admin.remove_card(number))


@pin.command("set")
def set_pin(
    name: str,
    choose: Annotated[bool, typer.Option("--choose", help="Type it, or pipe it in. Default: a random one.")] = False,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Give a person a PIN. It is never an argument, since other users can read a command line."""
    with Settings(store, config).open_admin() as admin:
        name = admin.person(name).name
        given = admin.set_pin(name, _read_pin() if choose else None)
        done = f"Set the PIN of {name}." if choose else f"The PIN of {name}, which cannot be shown again: {given}"
        print_notes(done, admin.pin_notes(name))


@pin.command("remove")
def remove_pin(name: str, store: StoreOption = None, config: ConfigOption = None) -> None:
    """Take a person's PIN away."""
    with Settings(store, config).open_admin() as admin:
        print_notes(f"{name} has no PIN.", admin.remove_pin(name))


@group.command("add")
def join_group(group: str, names: list[str], store: StoreOption = None, config: ConfigOption = None) -> None:
    """Put people in a group, which exists from then on."""
    with Settings(store, config).open_admin() as admin:
        print_notes(f"Put in {group}: {', '.join(names)}.", admin.join(group, *names))


@group.command("remove")
def leave_group(group: str, names: list[str], store: StoreOption = None, config: ConfigOption = None) -> None:
    """Take people out of a group."""
    with Settings(store, config).open_admin() as admin:
        for name in names:
            print_notes(f"{name} has left {group}.", admin.leave(group, name))


@group.command("delete")
def delete_group(group: str, store: StoreOption = None, config: ConfigOption = None) -> None:
    """Delete a group and its grants. Its members stay enrolled."""
    with Settings(store, config).open_admin() as admin:
        print_notes(f"Deleted the group {group}.", admin.delete_group(group))


@group.command("list")
def list_groups(as_json: JsonOption = False, store: StoreOption = None, config: ConfigOption = None) -> None:
    """Show the groups, with their doors and members."""
    from vfstream.people.history import door_fields

    with Settings(store, config).open_admin() as admin:
        groups = admin.groups()
    if as_json:
        typer.echo(json.dumps([each._asdict() | {"doors": door_fields(each.doors)} for each in groups], indent=2))
        return
    rows = []
    for name, members, doors in groups:
        described = " | ".join(_describe(right._replace(group=None), admin.zone) for right in doors)
        rows.append((name, described or "-", ", ".join(members) or "-"))
    print_table(("GROUP", "DOORS", "MEMBERS"), rows)


def _describe(right: "DoorRight", zone: tzinfo | None) -> str:
    from vfstream.people.times import local_time

    dates = (f"{word} {local_time(at, zone)}" for word, at in (("from", right.start), ("until", right.until)) if at)
    origin = "(config)" if right.fixed else right.group and f"(group {right.group})"
    return " ".join(filter(None, [right.door, right.hours, *dates, origin, "(ended)" if right.ended else ""]))


def _presented(admin: "Admin", door: str) -> "UnknownCard":
    """The daemon logs the card as it refuses it, so this works from any machine that shares the store."""
    admin.check_door(door)
    before, deadline = set(admin.unknown_cards(door=door)), time.monotonic() + PRESENT_SECONDS
    typer.echo(f"Present the card at {door} within {PRESENT_SECONDS} s.", err=True)
    while time.monotonic() < deadline:
        if new := [each for each in admin.unknown_cards(door=door) if each not in before]:
            return new[-1]
        time.sleep(_POLL_SECONDS)
    raise VfstreamError(f"no unknown card was presented at {door}; check that the daemon runs, and `vfstream log`")


def _read_pin() -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline(100)
    if (typed := getpass.getpass("PIN: ")) != getpass.getpass("The same again: "):
        raise VfstreamError("the two PINs differ; nothing was changed")
    return typed
