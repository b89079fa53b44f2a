"""Encryption at rest: AES-256-GCM. The store's key seals each person's key, which seals that person's data."""

import base64
import os
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from sqlalchemy import select, update

from vfstream.store.database import Database
from vfstream.store.errors import DamagedError, StoreError
from vfstream.store.files import new_private_file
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


class StoreKey:
    """The key of the store that is in the database now, which may have been replaced since it was opened."""

    def __init__(self, database: Database, key_file: Path) -> None:
        self._database = database
        self._file = key_file
        check = _key_check(database) or _set_key(database, key_file)
        self._unlocked = check, _unlock(database, key_file, check)

    def seal(self, data: bytes, what: str) -> bytes:
        return self._current().seal(data, what)

    def open(self, sealed: bytes, what: str) -> bytes:
        try:
            return self._unlocked[1].open(sealed, what)
        except DamagedError:
            return self._current().open(sealed, what)

    def _current(self) -> Key:
        check, key = self._unlocked
        if (current := _key_check(self._database)) is None:
            raise StoreError(f"the store {self._database.name} was replaced by one that has no key yet")
        if current != check:
            try:
                key = _unlock(self._database, self._file, current)
            except OSError as error:
                raise StoreError(f"cannot read the store's key: {error}") from error
            self._unlocked = current, key
        return key


def _key_check(database: Database) -> bytes | None:
    with database.read() as connection:
        if (row := connection.execute(select(site.c.key_check)).first()) is None:
            raise StoreError(f"the store {database.name} has lost its rows; restore a backup into a new store")
    check: bytes | None = row.key_check
    return check


def _set_key(database: Database, key_file: Path) -> bytes:
    """A key file is made only for a store that has never had a key, and is never overwritten."""
    if not key_file.exists():
        key_file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError), new_private_file(key_file) as draft:
            draft.write_bytes(base64.b64encode(os.urandom(KEY_BYTES)) + b"\n")
    with database.write() as connection:
        sealed = _read_key(key_file).seal(b"", _CHECK)
        connection.execute(update(site).where(site.c.key_check.is_(None)).values(key_check=sealed))
        check: bytes = connection.execute(select(site.c.key_check)).scalar_one()
    return check


def _unlock(database: Database, key_file: Path, check: bytes) -> Key:
    advice = "Put the right key there, or name its file in VFSTREAM_KEY_FILE. Nothing was changed"
    if not key_file.exists():
        raise StoreError(f"the key of {database.name} is missing: there is no {key_file}. {advice}")
    key = _read_key(key_file)
    try:
        key.open(check, _CHECK)
    except DamagedError:
        raise StoreError(f"{key_file} is the wrong key for {database.name}. {advice}") from None
    return key


def _read_key(key_file: Path) -> Key:
    with key_file.open("rb") as file, suppress(ValueError):
        if len(secret := base64.b64decode(file.read(_MAX_FILE_BYTES))) == KEY_BYTES:
            return Key(secret)
    raise StoreError(f"{key_file} is not a key: it must hold {KEY_BYTES} bytes in base64. Nothing was changed")
