"""Encryption at rest: AES-256-GCM. The store's key seals each person's key, which seals that person's data."""

import base64
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from sqlalchemy import select, update

from vfstream.store.database import Database
from vfstream.store.errors import DamagedError, StoreError
from vfstream.store.schema import site

KEY_BYTES = 32
_NONCE_BYTES = 12
_MAX_FILE_BYTES = 1024
_CHECK = "key check"


class Key:
    def __init__(self, secret: bytes) -> None:
        self._cipher = AESGCM(secret)

    def seal(self, data: bytes, what: str) -> bytes:
        """`what` says whose data this is and what for. Sealed data opens under no other description."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, data, what.encode())

    def open(self, sealed: bytes, what: str) -> bytes:
        try:
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], what.encode())
        except (InvalidTag, ValueError):
            raise DamagedError(f"the stored {what} is damaged; restore a backup, or enrol again") from None


def unlock(database: Database, key_file: Path) -> Key:
    """The store's key. A key file is made only for a store that has never had a key, and is never overwritten."""
    with database.read() as connection:
        check = connection.scalar(select(site.c.key_check))
    if check is None:
        if not key_file.exists():
            key_file.parent.mkdir(0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError), new_private_file(key_file) as draft:
                draft.write_bytes(base64.b64encode(os.urandom(KEY_BYTES)) + b"\n")
        with database.write() as connection:
            sealed = _read_key(key_file).seal(b"", _CHECK)
            connection.execute(update(site).where(site.c.key_check.is_(None)).values(key_check=sealed))
            check = connection.execute(select(site.c.key_check)).scalar_one()
    advice = "Put the right key there, or name its file in VFSTREAM_KEY_FILE. Nothing was changed"
    if not key_file.exists():
        raise StoreError(f"the key of {database.name} is missing: there is no {key_file}. {advice}")
    key = _read_key(key_file)
    try:
        key.open(check, _CHECK)
    except DamagedError:
        raise StoreError(f"{key_file} is the wrong key for {database.name}. {advice}") from None
    return key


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


def _read_key(key_file: Path) -> Key:
    with key_file.open("rb") as file, suppress(ValueError):
        if len(secret := base64.b64decode(file.read(_MAX_FILE_BYTES))) == KEY_BYTES:
            return Key(secret)
    raise StoreError(f"{key_file} is not a key: it must hold {KEY_BYTES} bytes in base64. Nothing was changed")
