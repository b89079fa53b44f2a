"""`vfstream init`."""

import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vfstream.cli.options import ModelOption, StoreOption

if TYPE_CHECKING:
    from vfstream.config import Config

app = typer.Typer()


class Audio(StrEnum):
    PANEL = "panel"
    MICROPHONE = "microphone"
    MQTT = "mqtt"
    RTSP = "rtsp"
    SATELLITE = "satellite"


class Answer(StrEnum):
    NO = "no"
    YES = "yes"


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
    camera: Annotated[str | None, _text("URL", "With RTSP: the camera's address.")] = None,
    home_assistant: Annotated[
        bool | None, typer.Option("--home-assistant", help="Show the door in Home Assistant, and take its claims.")
    ] = None,
    media_player: Annotated[str | None, _text("ENTITY", "Home Assistant's player that speaks the prompts.")] = None,
    say_command: Annotated[str | None, _text("PROGRAM", "A local program that speaks them, such as espeak-ng.")] = None,
    allow_from: Annotated[
        str | None, _text("ADDRESS", "With a satellite: Home Assistant's IP address. Default: this machine.")
    ] = None,
    speech_to_text: Annotated[
        str | None, _text("ADDRESS", "Say who spoke Assist's commands, which this Wyoming server transcribes.")
    ] = None,
    claims: Annotated[
        ClaimBy | None,
        typer.Option(help="How people say who they are. Default: pin, or name with Home Assistant and no lock."),
    ] = None,
    fallback: Annotated[
        bool | None, typer.Option("--fallback", help="After a near miss, let a PIN or else a card open the door.")
    ] = None,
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

    def choose(given: str | None, question: str, kinds: type[StrEnum], default: str = "") -> str:
        options = [kind.value for kind in kinds]
        question = f"{question} ({', '.join(options)})"
        while (answer := ask(given or None, question, str(default) or options[0]).lower()) not in options:
            pass
        return answer

    if home_assistant is None:
        implied = bool(speech_to_text or media_player or allow_from or audio is Audio.SATELLITE)
        home_assistant = implied or choose(None, "Use it with Home Assistant", Answer) == Answer.YES
    given = audio or (device and Audio.MICROPHONE) or (camera and Audio.RTSP)
    source = choose(given or ((speech_to_text or allow_from) and Audio.SATELLITE), "Its audio comes from", Audio)
    if source == Audio.MICROPHONE:
        device = ask(device, "The microphone's name in `vfstream devices` (empty: the default one)")
    elif source == Audio.RTSP:
        camera = ask(camera, "The camera's address, as in rtsp://USER:PASSWORD@HOST/PATH")
    elif source == Audio.SATELLITE:
        allow_from = ask(allow_from, "Home Assistant's IP address (empty: it runs on this machine)")
        question = "To say who spoke Assist's commands: its recogniser, as in tcp://HOST:10300 (empty: this is a door)"
        speech_to_text = ask(speech_to_text, question)
    door = ask(door, "The door's name", "assist" if speech_to_text else "front")
    kind = claims or ""
    if not speech_to_text:
        if home_assistant and source != Audio.SATELLITE:
            media_player = ask(media_player, "The media player that speaks the prompts (empty: none)")
        if source == Audio.MICROPHONE and not media_player:
            say_command = ask(say_command, "The program that speaks the prompts, such as espeak-ng (empty: none)")
        unlock_topic = ask(unlock_topic, "The MQTT topic of the lock (empty: no lock yet)")
        if unlock_topic:
            unlock_payload = ask(unlock_payload, "The message that opens it", "OPEN")
        # Home Assistant's buttons claim by name. That is the voice alone, so a lock gets it only on request.
        usual = ClaimBy.NAME if home_assistant and not unlock_topic else ClaimBy.PIN
        kind = choose(claims or (reader_topic and ClaimBy.CARD), "People say who they are by", ClaimBy, usual)
        if fallback is None:
            second = "card" if kind == ClaimBy.PIN else "PIN"
            fallback = (
                choose(None, f"If a voice narrowly fails, may that person's {second} open the door", Answer)
                == Answer.YES
            )
        if kind == ClaimBy.CARD or (fallback and kind == ClaimBy.PIN):
            question = "The MQTT topic of the card reader (empty: a controller makes the claims)"
            reader_topic = ask(reader_topic, question)
    broker = ask(broker, "The MQTT broker", "127.0.0.1")
    password = read_secret(password_file) if password_file else None
    username = ask(username, "The daemon's user name at the broker (empty: no login)")
    if username:
        password = ask(password, "Its password (empty: make one)", hidden=True)
    address = ask(address, "This machine's name or address, if a tablet is to reach it (empty: no)")
    choices = Choices(
        door=door,
        audio="wyoming" if source == Audio.SATELLITE else source,
        claims=str(kind),
        fallback=bool(fallback),
        broker=broker,
        port=port,
        tls=tls,
        username=username,
        password=password or "",
        device=device or "",
        camera=camera or "",
        home_assistant=home_assistant,
        allow_from=allow_from or "",
        speech_to_text=speech_to_text or "",
        media_player=media_player or "",
        say_command=say_command or "",
        reader_topic=reader_topic or "",
        unlock_topic=unlock_topic or "",
        unlock_payload=(unlock_payload or "").replace("$", "$$"),
        address=address,
        store=store if not store or "://" in store else str(Path(store).expanduser().absolute()),
        model=model if model in (None, "none") else str(Path(model or "").expanduser().absolute()),
    )
    config = write_starter(folder, choices)
    typer.echo(f"Wrote {folder / CONFIG_FILE}, with its tokens and keys beside it.")
    if username and not password:
        typer.echo(f"Give the broker the login {username}, with the password in {folder / 'mqtt.password'}.")
    fetch = "" if model else "  vfstream model fetch\n"
    typer.echo(f"\nStart the daemon:\n{fetch}  vfstream run --config {shlex.quote(str(folder / CONFIG_FILE))}")
    if steps := _steps_in_home_assistant(config, door):
        typer.echo("\n  ".join(["\nIn Home Assistant:", *steps]))
    web = config.web
    assert web
    host = f"[{address}]" if ":" in address else address
    site = f"https://{host}:{web.port}" if address else f"http://127.0.0.1:{web.port}"
    if file := web.token_file:
        typer.echo(f"\nEnrol people in the console. Keep this link secret:\n  {site}/#token={read_secret(file)}")
    for panel in web.panels.values():
        typer.echo(f"\nOpen this one at the door:\n  {site}/panel#token={read_secret(panel.token_file)}")
    if address:
        typer.echo(f"\nThe certificate is self-signed, so install {folder / 'console.crt'} on each device as trusted.")


def _steps_in_home_assistant(config: "Config", name: str) -> list[str]:
    door, steps = config.doors[name], []
    if config.home_assistant:
        steps.append(f"Connect the MQTT integration to the same broker. The device {name} then appears.")
    if door.audio.source == "wyoming":
        steps.append(f"Add the Wyoming Protocol integration, with this machine and the port {door.audio.port}.")
        steps.append(f"Choose `vfstream {name}` as the speech-to-text of the satellite's voice assistant.")
    if door.say and (blueprint := {"assist": "satellite", "home-assistant": "media-player"}.get(door.say.preset or "")):
        steps.append(f"Create an automation from the blueprint {blueprint}.yaml, which speaks the prompts.")
    if config.home_assistant and "name" in door.claim_kinds and not door.unlock:
        steps.append("The voice alone passes this door. Change `claims` to card or pin before it opens a lock.")
    return steps
