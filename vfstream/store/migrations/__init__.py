"""Brings a database to the current schema. Importing Alembic is slow, so a current store never imports this."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection

from vfstream.store.errors import StoreError
from vfstream.store.schema import REVISION


def upgrade(connection: Connection, store_name: str) -> None:
    """Runs inside the caller's transaction, so an interrupted upgrade changes nothing."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    try:
        command.upgrade(config, REVISION)
    except CommandError as error:
        raise StoreError(f"{store_name} was made by a later release ({error}); upgrade vfstream") from error
