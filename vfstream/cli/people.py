"""Commands that look after the people in a store."""

import json
import time
from typing import Annotated

import typer

from vfstream.cli.display import local_time, parse_time, print_table, progress_bar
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
    """Show who is enrolled."""
    from vfstream.mqtt.messages import iso
    from vfstream.store import NoStoreError

    try:
        with Settings(store, config).open_store() as opened:
            people = opened.roster.all()
    except NoStoreError as error:
        typer.echo(str(error), err=True)
        people = []
    if as_json:
        typer.echo(json.dumps([p._asdict() | {"enrolled_at": iso(p.enrolled_at)} for p in people], indent=2))
    elif people:
        rows = (
            (p.name, "yes" if p.has_digits else "no", local_time(p.enrolled_at), str(p.adaptations), p.consent or "-")
            for p in people
        )
        print_table(("NAME", "DIGITS", "ENROLLED", "ADAPTATIONS", "CONSENT"), rows)
    else:
        typer.echo("Nobody is enrolled.")


@app.command()
def delete(name: str, yes: YesOption = False, store: StoreOption = None, config: ConfigOption = None) -> None:
    """Erase a person's audio and voiceprints."""
    with Settings(store, config).open_store() as opened:
        name = opened.roster.require(name).name
        confirm(f"Erase {name} for good?", yes=yes)
        opened.roster.delete(name, actor=actor())
    typer.echo(f"Deleted {name}. Backups made before now still hold their voice.")


@app.command()
def scrub(store: StoreOption = None, config: ConfigOption = None) -> None:
    """Finish a deletion that a busy database held up."""
    with Settings(store, config).open_store() as opened:
        opened.database.scrub()
    typer.echo("The store's files hold no deleted voice.")


@app.command()
def undo_adaptation(
    name: str,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Only from then on: 2026-03-01, or 7d.")] = None,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Take back what a voiceprint has learnt since enrolment."""
    with Settings(store, config).open_store() as opened:
        count = opened.roster.undo_adaptation(name, since=parse_time(since) if since else 0, actor=actor())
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
    with Settings(store, config).open_people(model, system, calibration) as people, progress_bar() as bar:
        errors = [error for _, error in bar.track(people.rebuild(), people.stale(), description="rebuilding")]
    typer.echo(f"Voiceprints rebuilt: {errors.count(None)}.")
    if failed := len(errors) - errors.count(None):
        raise VfstreamError(f"voiceprints that could not be built: {failed}. Their recordings are kept")


@app.command()
def lockouts(as_json: JsonOption = False, store: StoreOption = None, config: ConfigOption = None) -> None:
    """Show failed visits, and who or what is locked out."""
    from vfstream.mqtt.messages import iso

    with Settings(store, config).open_store() as opened:
        states = sorted(opened.lockouts.all().items())
    now = time.time()
    rows = [(*subject, round(s.failures), s.until if s.until > now else None) for subject, s in states]
    if as_json:
        fields = [{"kind": k, "name": n, "failures": f, "until": u and iso(u)} for k, n, f, u in rows]
        typer.echo(json.dumps(fields, indent=2))
    elif rows:
        cells = ((kind, name, str(count), local_time(until) if until else "-") for kind, name, count, until in rows)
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
    from vfstream.text import canonical

    if not (name or door or everything):
        raise VfstreamError("give a person's name, --door NAME or --all")
    named = [("person", canonical(name or "")), ("door", door)]
    with Settings(store, config).open_store() as opened:
        cleared = [subject for subject in opened.lockouts.all() if everything or subject in named]
        for kind, subject in cleared:
            opened.lockouts.clear(kind, subject, actor=actor())
            typer.echo(f"Cleared the {kind} {subject}.")
        if not cleared:
            typer.echo("There was nothing to clear.")
        if any(state.until > time.time() for state in opened.lockouts.all().values()):
            typer.echo("Other lockouts still hold; `vfstream lockouts` shows them.")
