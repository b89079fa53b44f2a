"""Options that mean the same in every command, and the store and engine that they name."""

import getpass
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vfstream.errors import VfstreamError

if TYPE_CHECKING:
    from vfstream.config import Config
    from vfstream.people import People
    from vfstream.people.admin import Admin
    from vfstream.store import Store

ACCEPTED = 0
REJECTED = 1
COULD_NOT_RUN = 2

StoreOption = Annotated[
    str | None,
    typer.Option(
        "--store",
        envvar="VFSTREAM_STORE",
        metavar="PATH_OR_URL",
        help="An SQLite file or a postgresql:// URL. Default: a file in your data folder.",
    ),
]
ModelOption = Annotated[
    str | None,
    typer.Option(
        "--model",
        envvar="VFSTREAM_MODEL",
        metavar="PATH|none",
        help="An ONNX speaker model, or none for the built-in experts alone. Default: the fetched model.",
    ),
]
_SYSTEM = typer.Option(
    "--system",
    envvar="VFSTREAM_SYSTEM",
    metavar="NAME",
    help="fused, or a paper's system: cohort[:FUSION[:FEATURES]] or crossmatch[:NORM:FUSION].",
)
SystemOption = Annotated[str, _SYSTEM]
SystemOverride = Annotated[str | None, _SYSTEM]
"""For commands that read a config, whose value applies where the option is absent."""
CalibrationOption = Annotated[
    Path | None,
    typer.Option(
        "--calibration",
        envvar="VFSTREAM_CALIBRATION",
        metavar="FILE",
        help="A calibration from `vfstream calibrate` or `vfstream train`. Default: the shipped one.",
    ),
]
FalseAcceptRateOption = Annotated[
    float | None,
    typer.Option("--false-accept-rate", metavar="RATE", help="The share of strangers to let in. Default: 0.001."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        envvar="VFSTREAM_CONFIG",
        metavar="FILE",
        help="The daemon's config. Its store, model and rate apply where no option names them.",
    ),
]


class Settings:
    """What the options say, and otherwise the config."""

    def __init__(self, store: str | None, config: Path | None) -> None:
        self.config: Config | None = None
        if config:
            from vfstream.config import load_config

            self.config = load_config(config)
        self.location = store or (self.config.store if self.config else None)
        self.key_file = self.config.key_file if self.config else None
        self.zone = self.config.timezone if self.config else None

    def note_zone(self, *times: str | None) -> None:
        """For the times of a command line. A date among them depends on the zone, which only the config knows."""
        if not self.config and any(re.match(r"\s*\d{4}-?[\dW]", text or "") for text in times):
            zone = time.strftime("%Z, now UTC%z")
            typer.echo(f"Times are in this machine's time zone ({zone}); --config would use the site's.", err=True)

    def false_accept_rate(self, option: float | None) -> float:
        from vfstream.scoring.system import DEFAULT_FALSE_ACCEPT_RATE

        if option is not None:
            return option
        return self.config.false_accept_rate if self.config else DEFAULT_FALSE_ACCEPT_RATE

    def open_store(self, *, create: bool = False, restoring: bool = False) -> "Store":
        from vfstream.store import Store

        return Store(self.location, key_file=self.key_file, create=create, restoring=restoring)

    @contextmanager
    def open_admin(self) -> Iterator["Admin"]:
        from vfstream.people.admin import Admin

        with self.open_store() as store:
            yield Admin(store, self.config, actor())

    def open_people(
        self, model: str | None, system: str | None, calibration: Path | None, *, create: bool = False
    ) -> "People":
        from vfstream.models.loading import load_engine
        from vfstream.people import People

        if config := self.config:
            model, system = model or config.model, system or config.system
            calibration = calibration or config.calibration
        engine = load_engine(model, system=system or "fused", calibration=calibration)
        return People(self.open_store(create=create), engine, actor())


def actor() -> str:
    """Who the audit log names for this command."""
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


def confirm(question: str, *, yes: bool) -> None:
    """Stop unless the user agrees. A script has to agree in advance."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise VfstreamError(f"{question} Add --yes to confirm. Nothing was changed")
    if not agrees(question):
        raise VfstreamError("nothing was changed")


def agrees(question: str, *, default: bool = False) -> bool:
    try:
        return typer.confirm(question, default, err=True)
    except typer.Abort:
        return False
