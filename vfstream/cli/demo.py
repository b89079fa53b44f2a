"""`vfstream demo`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from vfstream.cli.options import REJECTED, ModelOption, SystemOption, agrees
from vfstream.errors import VfstreamError

if TYPE_CHECKING:
    from vfstream.engine.engine import Engine
    from vfstream.people import People

app = typer.Typer()

RATE_WITHOUT_MODEL = 0.01


@app.command()
def demo(
    mic: Annotated[bool, typer.Option("--mic", help="Be the owner yourself, at this machine's microphone.")] = False,
    device: Annotated[str | None, typer.Option(metavar="NAME", help="A microphone from `vfstream devices`.")] = None,
    web: Annotated[bool, typer.Option("--web", help="Enrol and open the door in your browser.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port for --web; 0 is any free one.")] = 0,
    model: ModelOption = None,
    system: SystemOption = "fused",
) -> None:
    """Show the whole system at work, with a broker and a store of its own."""
    import asyncio

    from vfstream.demo.environment import temporary_environment

    mic = mic or device is not None
    if mic and web:
        raise VfstreamError("--web uses the browser's microphone, so it does not go with --mic or --device")
    if (mic or web) and system == "fused" and not model:
        _offer_model()
    with _signals_as_interrupt(), temporary_environment(*_engine_and_rate(model, system)) as environment:
        if web:
            from vfstream.demo.browser import serve_console

            with suppress(KeyboardInterrupt):
                asyncio.run(serve_console(environment, typer.echo, port))
        else:
            from vfstream.demo.visits import NAME, run_visits

            with environment.people() as people:
                _enrol(people, NAME, mic, device)
            _report(asyncio.run(run_visits(environment, typer.echo, live=mic, device=device)), mic)


def _offer_model() -> None:
    """The built-in experts turn many real voices away."""
    from vfstream.models import hub

    if hub.fetched_path().is_file() or not sys.stdin.isatty():
        return
    if agrees("The neural model recognises your voice far better. Download it now (28 MB)?", default=True):
        try:
            hub.fetch(None)
        except VfstreamError as error:
            typer.echo(f"The download failed: {error}", err=True)


def _engine_and_rate(model: str | None, system: str) -> tuple["Engine", float]:
    from vfstream.engine.engine import DEFAULT_FALSE_ACCEPT_RATE
    from vfstream.models import hub
    from vfstream.models.loading import load_engine

    if system == "fused" and not model and not hub.fetched_path().is_file():
        model = hub.NO_MODEL
        typer.echo("The neural model has not been downloaded, so the demo falls back to the built-in experts.")
        typer.echo("They make more errors; `vfstream model fetch` gets the model.")
    engine, rate = load_engine(model, system=system), DEFAULT_FALSE_ACCEPT_RATE
    typer.echo(f"The experts that decide: {engine.system.description}.")
    if system != "fused" or model == hub.NO_MODEL:
        rate = RATE_WITHOUT_MODEL
        typer.echo(
            f"So that they let an owner in more often, this door allows {rate:.0%} of false accepts. "
            f"A real door's default is {DEFAULT_FALSE_ACCEPT_RATE:.1%}."
        )
    typer.echo()
    return engine, rate


def _enrol(people: "People", name: str, mic: bool, device: str | None) -> None:
    from vfstream.cli.dialogue import run_dialogue
    from vfstream.demo.voices import OWNER
    from vfstream.people import enrolment_prompts
    from vfstream.people.dialogue import EnrolmentDialogue
    from vfstream.sources.blocking import record_microphone

    if mic:
        with record_microphone(device) as microphone:
            run_dialogue(EnrolmentDialogue(people, name, enrolment_prompts()), microphone.read)
        typer.echo("You are enrolled as the owner, in a throwaway store. The stranger's voice is synthetic.")
    else:
        people.enrol(name, OWNER.enrolment())
        typer.echo("The owner is enrolled from three lines of digits, in a throwaway store. All voices are synthetic.")


def _report(only_owner_accepted: bool, mic: bool) -> None:
    if not only_owner_accepted:
        typer.echo("\nThat is not how it should go: the door should open for the owner, and for nobody else.")
        raise typer.Exit(REJECTED)
    typer.echo("\nThe door opened for the owner, and for nobody else.")
    if not mic:
        typer.echo("Try your own voice: `vfstream demo --web`, or `vfstream demo --mic`.")


@contextmanager
def _signals_as_interrupt() -> Iterator[None]:
    """A kill or a closed terminal acts like Ctrl-C, so that the store and the voices in it are erased."""
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            before = signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
            stack.callback(signal.signal, number, before)
        # A shell starts a background job with SIGINT ignored.
        stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        yield
