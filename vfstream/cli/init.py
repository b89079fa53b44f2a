"""`vfstream init`."""

import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from vfstream.cli.options import ModelOption, StoreOption

app = typer.Typer()


class Audio(StrEnum):
    PANEL = "panel"
    MICROPHONE = "microphone"
    MQTT = "mqtt"


class ClaimBy(StrEnum):
    PIN = "pin"
    CARD = "card"
    NAME = "name"


def _text(metavar: str, help_text: str) -> object:
    return typer.Option(metavar=metavar, help=help_text, show_default=False)


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where to write the files.")] = Path(),
    door: Annotated[str | None, _text("NAME", "The door's name. Default: front.")] = None,
    audio: Annotated[Audio | None, typer.Option(help="Where its audio comes from. Default: its panel.")] = None,
    device: Annotated[str | None, _text("NAME", "With a microphone: its name in `vfstream devices`.")] = None,
    claims: Annotated[ClaimBy | None, typer.Option(help="How people say who they are. Default: pin.")] = None,
    reader_topic: Annotated[str | None, _text("TOPIC", "With cards: where the reader publishes numbers.")] = None,
    unlock_topic: Annotated[str | None, _text("TOPIC", "The lock's topic. Default: no lock.")] = None,
    unlock_payload: Annotated[str | None, _text("TEXT", "What opens the lock. Default: OPEN.")] = None,
    broker: Annotated[str | None, _text("HOST", "The MQTT broker. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, _text("PORT", "The broker's port. Default: 1883, or 8883 with --tls.")] = None,
    tls: Annotated[bool, typer.Option("--tls", help="Reach the broker through TLS.")] = False,
    username: Annotated[str | None, _text("NAME", "The daemon's login at the broker. Default: none.")] = None,
    password_file: Annotated[Path | None, _text("FILE", "Its password. Default: a new one.")] = None,
    address: Annotated[
        str | None, _text("HOST", "This machine's name or address, for a tablet. Default: this machine only.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Ask nothing, and take the defaults.")] = False,
    store: StoreOption = None,
    model: ModelOption = None,
) -> None:
    """Write a config for one door, with its tokens and keys. At a terminal, it asks for what no option gives."""
    from vfstream.config.section import read_secret
    from vfstream.config.starter import CONFIG_FILE, Choices, write_starter

    asking = sys.stdin.isatty() and not yes

    def ask(given: str | None, question: str, default: str = "", *, hidden: bool = False) -> str:
        if given is not None or not asking:
            return default if given is None else str(given)
        return str(typer.prompt(question, default, show_default=bool(default), hide_input=hidden, err=True)).strip()

    def choose(given: str | None, question: str, kinds: type[StrEnum]) -> str:
        options = [kind.value for kind in kinds]
        while (answer := ask(given, f"{question} ({', '.join(options)})", options[0]).lower()) not in options:
            pass
        return answer

    door = ask(door, "The door's name", "front")
    source = choose(audio or (device and Audio.MICROPHONE), "Its audio comes from", Audio)
    if source == Audio.MICROPHONE:
        device = ask(device, "The microphone's name in `vfstream devices` (empty: the default one)")
    kind = choose(claims or (reader_topic and ClaimBy.CARD), "People say who they are by", ClaimBy)
    if kind == ClaimBy.CARD:
        reader_topic = ask(reader_topic, "The MQTT topic of the card reader (empty: a controller makes the claims)")
    unlock_topic = ask(unlock_topic, "The MQTT topic of the lock (empty: no lock yet)")
    if unlock_topic:
        unlock_payload = ask(unlock_payload, "The message that opens it", "OPEN")
    broker = ask(broker, "The MQTT broker", "127.0.0.1")
    password = read_secret(password_file) if password_file else None
    username = ask(username, "The daemon's user name at the broker (empty: no login)")
    if username:
        password = ask(password, "Its password (empty: make one)", hidden=True)
    address = ask(address, "This machine's name or address, if a tablet is to reach it (empty: no)")
    choices = Choices(
        door=door,
        audio=source,
        claims=kind,
        broker=broker,
        port=port,
        tls=tls,
        username=username,
        password=password or "",
        device=device or "",
        reader_topic=reader_topic or "",
        unlock_topic=unlock_topic,
        unlock_payload=(unlock_payload or "").replace("$", "$$"),
        address=address,
        store=store if not store or "://" in store else str(Path(store).expanduser().absolute()),
        model=model if model in (None, "none") else str(Path(model or "").expanduser().absolute()),
    )
    web = write_starter(folder, choices).web
    assert web
    host = f"[{address}]" if ":" in address else address
    site = f"https://{host}:{web.port}" if address else f"http://127.0.0.1:{web.port}"
    typer.echo(f"Wrote {folder / CONFIG_FILE}, with its tokens and keys beside it.")
    if username and not password:
        typer.echo(f"Give the broker the login {username}, with the password in {folder / 'mqtt.password'}.")
    fetch = "" if model else "  vfstream model fetch\n"
    typer.echo(f"\nStart the daemon:\n{fetch}  vfstream run --config {shlex.quote(str(folder / CONFIG_FILE))}")
    if file := web.token_file:
        typer.echo(f"\nEnrol people in the console. Keep this link secret:\n  {site}/#token={read_secret(file)}")
    typer.echo(f"\nOpen this one at the door:\n  {site}/panel#token={read_secret(web.panels[door].token_file)}")
    if address:
        typer.echo(f"\nThe certificate is self-signed, so install {folder / 'console.crt'} on each device as trusted.")
