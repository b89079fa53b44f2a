"""Backups. A backup is an SQLite store of its own, sealed with the key of the store that it came from."""

import secrets
import shutil
import sqlite3
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from operator import attrgetter
from pathlib import Path

from sqlalchemy import delete, func, insert, literal, select, true, update

from vfstream.store.database import PAGE_ROWS, TURN_SECONDS, Database
from vfstream.store.errors import EmptiedError, NoStoreError, StoreError
from vfstream.store.files import check_new_file, new_private_file
from vfstream.store.restore_plan import Plan, Step, plan_again, plan_restore
from vfstream.store.schema import audit, former_names, group_grants, invitations, metadata, people, takes, voiceprints
from vfstream.store.sqlite import SQLite
from vfstream.store.store import Store

_SEALED_PAGE_ROWS = 20
_IDENTITY = attrgetter("time", "event", "door", "claim", "reason", "score", "actor")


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
        with closing(sqlite3.connect(draft)) as file, file:  # a used code must not come back with the backup
            file.execute("DELETE FROM invitations")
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


def restore(store: Store, backup: Store, plan: Plan | None = None, *, actor: str | None) -> Plan:
    """Carry out the plan in one transaction, or nothing if the store has changed so that it would be another.

    Lockouts and seen claims stay as they are, and the audit log only grows: a restore must not let a claim count
    twice or erase what has happened since.
    """
    plan = plan or plan_restore(store, backup)
    with store.roster.changing() as target, backup.database.read() as source:
        if plan != plan_again(store, backup, plan.damaged, in_use=store.roster.revision() > 1):  # 1 is this change
            raise StoreError("the store has changed since that list was made. Nothing was restored; run it again")
        if store.vault.pin_key() is None and (pin_key := backup.vault.pin_key()):
            store.vault.set_pin_key(pin_key)
        for step in plan.steps:
            if step.kind != "skipped":
                _restore_person(store, backup, step)
                store.audit.change("restore", actor, speaker=step.name, detail=step.kind)
        for table in [former_names] if plan.in_use else [former_names, group_grants]:
            for rows in source.execute(select(table)).mappings().partitions(PAGE_ROWS):
                target.execute(store.database.insert(table).on_conflict_do_nothing(), list(map(dict, rows)))
        store.clock.merge(backup.clock.stored())
    _merge_log(store, backup)  # last, since it is slow and no door waits for it
    saved, added = {m.id: m.name for m in backup.rights.members()}, {step.name for step in plan.steps}
    for member in store.rights.members():
        if member.name in added or saved.get(member.id, member.name) != member.name:
            store.audit.relabel(member.id, member.name)  # they may have been renamed since the backup
    store.database.scrub()
    return plan


def _restore_person(store: Store, backup: Store, step: Step) -> None:
    name = step.name
    values = step.values | {"key": store.vault.seal_secret(name, backup.vault.open_secret(name, step.values["key"]))}
    if not step.adapted:
        values["version"] = secrets.token_hex(8)
    wanted = {takes: true() if step.adapted else ~takes.c.adaptation, voiceprints: literal(step.adapted)}
    with store.database.write() as target, backup.database.read() as source:
        target.execute(insert(people) if step.kind == "added" else update(people).filter_by(name=name), values)
        person = select(people.c.id).filter_by(name=name).scalar_subquery()
        target.execute(delete(invitations).where(invitations.c.person == person))
        for table, condition in wanted.items():
            target.execute(delete(table).where(table.c.person == name))
            theirs = select(*(c for c in table.c if c.name != "id")).where(table.c.person == name, condition)
            for row in source.execute(theirs.order_by(*table.primary_key)):
                target.execute(insert(table), row._asdict())
        for table, rows in step.rights.items():
            if rows:
                target.execute(insert(table), rows)
        store.vault.similar.replace(name, backup.vault.similar.to([name]) | store.vault.similar.to([name]))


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
    read = Counter[tuple[float, ...]]()  # an import writes many alike, which may span several pages
    with backup.database.read() as source:
        for rows in source.execute(entries.order_by(audit.c.id.desc())).partitions(PAGE_ROWS):
            with store.database.write() as target:
                times, missing = {row.time for row in rows}, []
                present = Counter(map(_IDENTITY, target.execute(entries.where(audit.c.time.in_(times)))))
                read = Counter({identity: count for identity, count in read.items() if identity[0] in times})
                for row in rows:
                    identity = _IDENTITY(row)
                    read[identity] += 1
                    if read[identity] > present[identity]:
                        missing.append(row._asdict())
                if missing:
                    first = min(target.scalar(select(func.min(audit.c.id))) or 0, 0)
                    target.execute(insert(audit), [row | {"id": first - n} for n, row in enumerate(missing, 1)])
            if len(rows) == PAGE_ROWS:
                time.sleep(TURN_SECONDS)
