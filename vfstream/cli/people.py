"""Commands that look after the people in a store."""

import json
from typing import Annotated

import typer

from vfstream.cli.display import print_notes, print_table, progress_bar
from vfstream.cli.options import (
    CalibrationOption,
    ConfigOption,
    JsonOption,
    ModelOption,
    Settings,
    StoreOption,
    SystemOverride,
    YesOption,
    actor,
    confirm,
)
from vfstream.errors import VfstreamError

app = typer.Typer()


@app.command("list")
def list_people(as_json: JsonOption = False, store: StoreOption = None, config: ConfigOption = None) -> None:
    """Show who is enrolled, and who is waiting to enrol."""
    from vfstream.mqtt.messages import iso
    from vfstream.people.times import local_time
    from vfstream.store import NoStoreError

    settings = Settings(store, config)
    try:
        with settings.open_store() as opened:
            people = opened.roster.all()
    except NoStoreError as error:
        typer.echo(str(error), err=True)
        people = []
    if as_json:
        fields = [p._asdict() | {"enrolled_at": p.enrolled_at and iso(p.enrolled_at)} for p in people]
        typer.echo(json.dumps(fields, indent=2))
    elif people:
        rows = (
            (
                p.name,
                "yes" if p.has_digits else "no",
                "waiting to enrol" if p.enrolled_at is None else local_time(p.enrolled_at, settings.zone),
                str(p.adaptations),
                p.consent or "-",
            )
            for p in people
        )
        print_table(("NAME", "DIGITS", "ENROLLED", "ADAPTATIONS", "CONSENT"), rows)
    else:
        typer.echo("Nobody is enrolled.")


@app.command()
def delete(
    name: str,
    erase: Annotated[bool, typer.Option("--erase", help="Also erase them from the audit log.")] = False,
    yes: YesOption = False,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Erase a person's audio, voiceprints and rights."""
    settings = Settings(store, config)
    with settings.open_store() as opened:
        name = opened.roster.person(name).name
        confirm(f"Erase {name} for good?", yes=yes)
        if erase:
            from vfstream.people.history import History

            History(opened, actor(), settings.config).erase(name, "delete")
        else:
            opened.roster.delete(name, actor=actor())
    typer.echo(f"Deleted {name}. Backups made before now still hold their voice.")


@app.command()
def rename(
    name: str,
    new_name: str,
    reuse_name: Annotated[
        bool, typer.Option("--reuse-name", help="Take over what the config gives an earlier bearer of the new name.")
    ] = False,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Give a person another name. Their voice, rights and log entries follow."""
    with Settings(store, config).open_admin() as admin:
        print_notes(f"Renamed {name} to {new_name}.", admin.rename(name, new_name, reuse_name=reuse_name))


@app.command()
def confirm_name(name: str, store: StoreOption = None, config: ConfigOption = None) -> None:
    """Give a person what the config lists for an earlier bearer of their name."""
    with Settings(store, config).open_admin() as admin:
        print_notes(f"The config's lists and cards for {name} now mean this person.", admin.confirm_name(name))


@app.command()
def consent(name: str, statement: str, store: StoreOption = None, config: ConfigOption = None) -> None:
    """Record what an enrolled person has agreed to."""
    with Settings(store, config).open_admin() as admin:
        print_notes(f"Recorded the consent of {name}.", admin.record_consent(name, statement))


@app.command()
def scrub(store: StoreOption = None, config: ConfigOption = None) -> None:
    """Finish a deletion or an erasure that a busy database held up."""
    with Settings(store, config).open_store() as opened:
        opened.database.scrub(everything=True)
    typer.echo("The store's files hold nothing that was deleted or erased.")


@app.command()
def undo_adaptation(
    name: str,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Only from then on: 2026-03-01, or 7d.")] = None,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Take back what a voiceprint has learnt since enrolment."""
    from vfstream.people.times import parse_time

    settings = Settings(store, config)
    settings.note_zone(since)
    with settings.open_store() as opened:
        start = parse_time(since, settings.zone) if since else 0
        count = opened.roster.undo_adaptation(name, since=start, actor=actor())
    typer.echo(f"Adaptation takes dropped: {count}.")


@app.command()
def rebuild(
    store: StoreOption = None,
    config: ConfigOption = None,
    model: ModelOption = None,
    system: SystemOverride = None,
    calibration: CalibrationOption = None,
) -> None:
    """Build missing voiceprints from the stored audio."""
    from vfstream.parallel import usable_cores

    with Settings(store, config).open_people(model, system, calibration) as people, progress_bar() as bar:
        errors = [
            error for _, error in bar.track(people.rebuild(usable_cores()), people.stale(), description="rebuilding")
        ]
    typer.echo(f"Voiceprints rebuilt: {errors.count(None)}.")
    if failed := len(errors) - errors.count(None):
        raise VfstreamError(f"voiceprints that could not be built: {failed}. Their recordings are kept")


@app.command()
def lockouts(as_json: JsonOption = False, store: StoreOption = None, config: ConfigOption = None) -> None:
    """Show failed visits, and who or what is locked out."""
    from vfstream.mqtt.messages import iso
    from vfstream.people.times import local_time

    with Settings(store, config).open_admin() as admin:
        rows = admin.lockouts()
    if as_json:
        fields = [{"kind": k, "name": n, "failures": f, "until": u and iso(u)} for k, n, f, u in rows]
        typer.echo(json.dumps(fields, indent=2))
    elif rows:
        cells = (
            (kind, name, str(count), local_time(until, admin.zone) if until else "-")
            for kind, name, count, until in rows
        )
        print_table(("KIND", "NAME", "FAILURES", "LOCKED UNTIL"), cells)
    else:
        typer.echo("No failed visits count against anyone.")


@app.command()
def clear_lockout(
    name: Annotated[str | None, typer.Argument(help="A person.", show_default=False)] = None,
    door: Annotated[str | None, typer.Option(metavar="NAME", help="A door.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every person and door.")] = False,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Forget the failed visits of a person or a door."""
    if not (name or door or everything):
        raise VfstreamError("give a person's name, --door NAME or --all")
    with Settings(store, config).open_admin() as admin:
        cleared = admin.clear_lockout(person=name, door=door, everything=everything)
        for kind, subject in cleared:
            typer.echo(
                f"Cleared the {kind} {subject}." if kind in ("person", "door") else f"Cleared {subject} ({kind})."
            )
        if not cleared:
            typer.echo("There was nothing to clear.")
        if any(state.until for state in admin.lockouts()):
            typer.echo("Other lockouts still hold; `vfstream lockouts` shows them.")
