"""Verify a voice while it speaks. Start with `open_store`."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vfstream.api import open_store, read_take
    from vfstream.engine.outcome import Again, Presence, Reason, Take, Talker, Verdict
    from vfstream.errors import EnrolmentError, ModelError, VfstreamError
    from vfstream.people import Attempt, People, Watch, enrolment_prompts
    from vfstream.sources.files import read_audio, read_blocks
    from vfstream.store import Person, StoreError

__version__ = "0.2.0"

__all__ = [
    "Again",
    "Attempt",
    "EnrolmentError",
    "ModelError",
    "People",
    "Person",
    "Presence",
    "Reason",
    "StoreError",
    "Take",
    "Talker",
    "Verdict",
    "VfstreamError",
    "Watch",
    "enrolment_prompts",
    "open_store",
    "read_audio",
    "read_blocks",
    "read_take",
]

_HOMES = ("errors", "engine.outcome", "sources.files", "store", "people", "api")  # the cheapest first


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # a type checker would take this to allow any name

    def __getattr__(name: str) -> object:
        """Imports a name when it is first used, so that `vfstream --help` loads neither numpy nor SQLAlchemy."""
        if name in __all__:
            for home in _HOMES:
                if value := getattr(importlib.import_module(f"{__name__}.{home}"), name, None):
                    globals()[name] = value
                    return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
