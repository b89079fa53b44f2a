"""`vfstream run`, `vfstream addon` and `vfstream reload`."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from vfstream.cli.options import CalibrationOption, ModelOption, StoreOption, SystemOverride
from vfstream.errors import VfstreamError

_RELOAD_SECONDS = 60

app = typer.Typer()


@app.command()
def run(
    config: Annotated[Path, typer.Option(envvar="VFSTREAM_CONFIG", metavar="FILE", help="The YAML config.")],
    store: StoreOption = None,
    model: ModelOption = None,
    system: SystemOverride = None,
    calibration: CalibrationOption = None,
    check: Annotated[bool, typer.Option("--check", help="Only read the config, and list its doors.")] = False,
    health_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Touch it every 5 s while the engine, broker and store work.")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Log each prompt too.")] = False,
) -> None:
    """Serve the doors of a config. SIGHUP reloads it, and SIGTERM stops."""
    from vfstream.config import Config, load_config
    from vfstream.systemd import log_to_stderr

    options = {"store": store, "model": model, "system": system, "calibration": calibration}

    def read_config() -> Config:
        loaded = load_config(config).model_copy(update={key: value for key, value in options.items() if value})
        if loaded.web and not check:
            from vfstream.web.tokens import read_tokens

            read_tokens(loaded.web)  # a bad token file must fail a reload too
        return loaded

    if check:
        for name, door in read_config().doors.items():
            allowed = "everyone" if door.allow is None else ", ".join(door.allow) or "nobody"
            allowed = "the store's grants" if door.from_store else allowed
            claims = f"claims by {', '.join(sorted(door.claim_kinds)) or 'nothing'}, challenge {door.challenge}"
            job = claims if door.mode == "door" else door.mode
            typer.echo(f"{name}: {door.audio.source} audio, {job}{', unlocks' if door.unlock else ''}; {allowed}")
        return

    from vfstream.daemon import Daemon
    from vfstream.service import AfterReload, serve

    @asynccontextmanager
    async def console(daemon: Daemon) -> AsyncIterator[AfterReload]:
        from vfstream.web import server

        async with server.serve(daemon) as running:
            yield partial(running.reload, config)

    log_to_stderr(verbose=verbose)
    serve(read_config, console, health_file)


@app.command(hidden=True)
def addon() -> None:
    """Run as a Home Assistant add-on. The Supervisor starts this command."""
    if not (token := os.environ.get("SUPERVISOR_TOKEN")):
        raise VfstreamError("this command runs only under Home Assistant's Supervisor; elsewhere, use `vfstream run`")
    from vfstream.addon.run import Container, run
    from vfstream.systemd import log_to_stderr

    log_to_stderr(verbose=False)
    run(Container(token))


@app.command()
def reload(pid: Annotated[int, typer.Argument(min=1, help="The daemon's process id.")]) -> None:
    """Have a running daemon read its config again, and fail if it refuses the config. Linux only."""
    from vfstream.systemd import request_reload

    if not request_reload(pid, _RELOAD_SECONDS):
        raise VfstreamError("the daemon refused the config and keeps the old one; its log says why")
