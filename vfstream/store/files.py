"""Creating a key, a store or a backup so that a crash leaves no half of it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vfstream.store.errors import StoreError


def check_new_file(path: Path, what: str) -> None:
    """Before the work of making `what`, such as "a backup"."""
    if path.exists():
        raise StoreError(f"{path} exists already, and {what} overwrites nothing; choose another name")
    if not path.parent.is_dir():
        raise StoreError(f"there is no folder {path.parent}")


@contextmanager
def new_private_file(path: Path) -> Iterator[Path]:
    """Yields a draft that only its owner can read. It appears at `path` whole or not at all, and replaces nothing."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        draft = Path(folder, "draft")
        draft.touch(0o600)
        yield draft
        _sync(draft)
        try:
            os.link(draft, path)
        except PermissionError:  # FAT, as on a memory stick, has no links
            if path.exists():
                raise FileExistsError(path) from None
            draft.rename(path)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
