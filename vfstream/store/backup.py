"""Backups. A backup is an SQLite store of its own, sealed with the key of the store that it came from."""

import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import delete, func, insert, select

from vfstream.store.database import PAGE_ROWS, TURN_SECONDS, Database
from vfstream.store.errors import DamagedError, EmptiedError, NoStoreError, StoreError
from vfstream.store.files import check_new_file, new_private_file
from vfstream.store.schema import (
    audit,
    cards,
    former_names,
    grants,
    group_grants,
    memberships,
    metadata,
    people,
    takes,
    voiceprints,
)
from vfstream.store.sqlite import SQLite
from vfstream.store.store import Store
from vfstream.store.vault import Stamp

_SEALED_PAGE_ROWS = 20
_IDENTITY = attrgetter("time", "event", "door", "claim", "reason", "score", "actor")


class Difference(NamedTuple):
    """What a restore does to people, by name."""

    added: list[str]
    removed: list[str]
    reverted: list[str]


def back_up(store: Store, path: Path, *, actor: str | None) -> None:
    """Write the store as it was at one moment. Doors go on working meanwhile."""
    check_new_file(path, "a backup")
    with new_private_file(path) as draft:
        if isinstance(store.database, SQLite):
            with store.database.read() as connection:
                connection.exec_driver_sql("VACUUM INTO ?", (str(draft.absolute()),))
        else:
            with closing(SQLite(draft)) as copy:
                _copy_tables(store.database, copy)
    store.audit.change("backup", actor, detail=str(path.absolute()))


@contextmanager
def open_backup(path: Path, key_file: Path) -> Iterator[Store]:
    """Opens a copy, since a backup from an earlier release has to be migrated, and checks every person's audio."""
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copyfile(path, Path(folder, "backup"))
        try:
            backup = Store(copy, key_file=key_file, create=False)
        except (NoStoreError, EmptiedError):
            raise StoreError(f"{path} is not a vfstream backup") from None
        except StoreError as error:
            raise StoreError(str(error).replace(str(copy), str(path))) from error
        with backup:
            for stamp in backup.roster.stamps():
                backup.vault.takes(stamp)
            yield backup


def compare(store: Store, backup: Store) -> Difference:
    now, then = _stamps(store), _stamps(backup)
    rights_now, rights_then = _rights(store), _rights(backup)
    reverted = [
        name
        for name in now.keys() & then.keys()
        if now[name] != then[name] or rights_now[name] != rights_then[name] or not _intact(store, name)
    ]
    return Difference(sorted(then.keys() - now.keys()), sorted(now.keys() - then.keys()), sorted(reverted))


def restore(store: Store, backup: Store, *, actor: str | None) -> Difference:
    """Make the store's people and their rights those of the backup, in one transaction.

    Lockouts and seen claims stay as they are, and the audit log only grows: a restore must not let a claim count
    twice or erase what has happened since.
    """
    difference = compare(store, backup)
    with store.roster.changing() as target, backup.database.read() as source:
        for name in difference.removed:
            store.audit.change("restore", actor, speaker=name, detail="removed")
            store.roster.remove(name)
        for name in [*difference.reverted, *difference.added]:
            target.execute(delete(people).where(people.c.name == name))
        if pin_key := backup.vault.pin_key():
            store.vault.set_pin_key(pin_key)
        added = set(difference.added)
        for name in [*difference.reverted, *difference.added]:
            person = source.execute(select(people).where(people.c.name == name)).one()._asdict()
            key = store.vault.seal_secret(name, backup.vault.open_secret(name, person["key"]))
            target.execute(insert(people), person | {"key": key})
            for table in (takes, voiceprints):
                theirs = select(*(c for c in table.c if c.name != "id")).where(table.c.person == name)
                for row in source.execute(theirs.order_by(*table.primary_key)):
                    target.execute(insert(table), row._asdict())
            store.audit.change("restore", actor, speaker=name, detail="added" if name in added else "reverted")
        for table in (grants, group_grants, memberships, cards, former_names):
            if table is not former_names:
                target.execute(delete(table))
            for rows in source.execute(select(table)).mappings().partitions(PAGE_ROWS):
                target.execute(store.database.insert(table).on_conflict_do_nothing(), list(map(dict, rows)))
    _merge_log(store, backup)  # last, since it is slow and no door waits for it
    for member in store.rights.members([*difference.reverted, *difference.added]):
        store.audit.relabel(member.id, member.name)  # the restore may have undone a renaming
    store.database.scrub()
    return difference


def _stamps(store: Store) -> dict[str, Stamp]:
    return {stamp.name: stamp for stamp in store.roster.stamps()}


def _rights(store: Store) -> dict[str, object]:
    """Of each person, in a form that compares."""
    their_cards, their_groups = store.rights.cards(), store.rights.memberships()
    with store.database.read() as connection:
        rest = {name: row for name, *row in connection.execute(select(people.c.name, people.c.pin, people.c.consent))}
    return {
        member.name: (member, their_cards.get(member.name), their_groups.get(member.name), rest.get(member.name))
        for member in store.rights.members()
    }


def _intact(store: Store, name: str) -> bool:
    try:
        return (stamp := store.roster.stamp(name)) is not None and store.vault.takes(stamp) is not None
    except DamagedError:
        return False


def _copy_tables(database: Database, copy: Database) -> None:
    copy.open(create=True, has_key=False)
    with database.snapshot() as source, copy.write() as target:
        for table in metadata.sorted_tables:
            target.execute(delete(table))
            size = _SEALED_PAGE_ROWS if table in (takes, voiceprints) else PAGE_ROWS
            source.exec_driver_sql(f"DECLARE pages CURSOR FOR {select(table).compile(source)}")
            while rows := source.exec_driver_sql(f"FETCH {size} FROM pages").all():
                target.execute(insert(table), [row._asdict() for row in rows])
            source.exec_driver_sql("CLOSE pages")


def _merge_log(store: Store, backup: Store) -> None:
    """Add the entries that the store lacks, as written before its own. An interrupted restore can go on.

    Entries are compared without what a renaming or an erasure changes, so that a restore brings no erased name back.
    """
    entries = select(*(column for column in audit.c if column.name != "id"))
    with backup.database.read() as source:
        for rows in source.execute(entries.order_by(audit.c.id.desc())).partitions(PAGE_ROWS):
            with store.database.write() as target:
                same_time = entries.where(audit.c.time.in_({row.time for row in rows}))
                present, missing = Counter(map(_IDENTITY, target.execute(same_time))), []
                for row in rows:
                    present[_IDENTITY(row)] -= 1
                    if present[_IDENTITY(row)] < 0:
                        missing.append(row._asdict())
                if missing:
                    first = min(target.scalar(select(func.min(audit.c.id))) or 0, 0)
                    target.execute(insert(audit), [row | {"id": first - n} for n, row in enumerate(missing, 1)])
            if len(rows) == PAGE_ROWS:
                time.sleep(TURN_SECONDS)
