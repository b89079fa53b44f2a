"""Where a store and its key are."""

import os
from pathlib import Path

from platformdirs import user_data_path

from vfstream.store.database import Database
from vfstream.store.errors import StoreError
from vfstream.store.sqlite import SQLite

Location = str | os.PathLike[str]

_FILE_NAME = "store.db"
_CREDENTIAL = "store-key"


def find_database(location: Location | None) -> Database:
    """Nothing is opened or created yet."""
    text = os.fspath(location or os.environ.get("VFSTREAM_STORE") or user_data_path("vfstream") / _FILE_NAME)
    text = text.removeprefix("sqlite:///")
    scheme, is_url, _ = text.partition("://")
    if not is_url:
        path = Path(text).expanduser()
        return SQLite(path / _FILE_NAME if path.is_dir() or text.endswith("/") else path)
    if scheme.partition("+")[0] not in ("postgresql", "postgres"):
        raise StoreError(f"a store is a file's path or a postgresql:// URL, not {scheme}://")
    from vfstream.store.postgresql import PostgreSQL

    return PostgreSQL(text)


def find_key_file(database: Database, named: Location | None) -> Path:
    if named := named or os.environ.get("VFSTREAM_KEY_FILE"):
        return Path(named).expanduser()
    if (credentials := os.environ.get("CREDENTIALS_DIRECTORY")) and Path(credentials, _CREDENTIAL).exists():
        return Path(credentials, _CREDENTIAL)
    return database.default_key_file
