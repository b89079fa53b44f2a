"""Where the Python API starts."""

import os
from pathlib import Path

from vfstream.engine.enrolment import MAX_TAKE_SECONDS
from vfstream.engine.outcome import Take
from vfstream.errors import EnrolmentError
from vfstream.models.loading import load_engine
from vfstream.people import People
from vfstream.sources.files import read_checked
from vfstream.store import Store


def open_store(
    store: str | os.PathLike[str] | None = None,
    *,
    model: str | os.PathLike[str] | None = None,
    system: str = "fused",
    calibration: str | os.PathLike[str] | None = None,
    key_file: str | os.PathLike[str] | None = None,
) -> People:
    """The people in a store, which is created if it is not there. The arguments are the command line's options."""
    model = model or os.environ.get("VFSTREAM_MODEL")
    calibration = calibration or os.environ.get("VFSTREAM_CALIBRATION")
    engine = load_engine(
        os.fspath(model) if model else None, system=system, calibration=Path(calibration) if calibration else None
    )
    return People(Store(store, key_file=key_file), engine, actor="python")


def read_take(path: str | os.PathLike[str], digits: str = "") -> Take:
    """An enrolment recording from a file. `digits` are those said in it, in order."""
    samples, fault = read_checked(path, max_seconds=MAX_TAKE_SECONDS)
    take = Take(samples, digits, os.fspath(path))
    if fault:  # resampling may have hidden it from enrolment's own check
        raise EnrolmentError(f"{take.label}: {fault}", take)
    return take
