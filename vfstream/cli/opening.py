"""From a command's options to an open store and engine."""

import getpass
import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vfstream.config import Config
    from vfstream.people import People
    from vfstream.store import Store


def actor() -> str:
    """Who the audit log names for this command."""
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


class Site:
    """What the options say, and otherwise the config."""

    def __init__(self, store: str | None, config: Path | None) -> None:
        self.config: Config | None = None
        if config:
            from vfstream.config import load_config

            self.config = load_config(config)
        self.location = store or (self.config.store if self.config else None)
        self.key_file = self.config.key_file if self.config else None

    def store(self, *, create: bool = False) -> "Store":
        from vfstream.store import Store

        return Store(self.location, key_file=self.key_file, create=create)

    def people(
        self, model: str | None, system: str | None, calibration: Path | None, *, create: bool = False
    ) -> "People":
        from vfstream.models.loading import load_engine
        from vfstream.people import People

        if config := self.config:
            model, system = model or config.model, system or config.system
            calibration = calibration or config.calibration
        engine = load_engine(model, system=system or "fused", calibration=calibration)
        return People(self.store(create=create), engine, actor())
