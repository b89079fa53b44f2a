"""What a restore does to each person.

An empty store takes all that the backup holds. A store in use keeps its people and their rights, and only regains
recordings and people that it has lost. A voice that it had removed comes back suspended.
"""

import math
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import Table, select

from vfstream.store.audit import Entry, LogFilter
from vfstream.store.errors import DamagedError
from vfstream.store.rights import padded_keys
from vfstream.store.schema import cards, grants, memberships, people
from vfstream.store.store import Store

Row = dict[str, Any]

_VOICE = ("enrolment", "version", "key", "has_digits", "enrolled_at")
_NO_PASS = {"pass_start": None, "pass_until": None, "pass_proof": None}
_REMOVALS = ("delete", "remove_card", "set_pin", "remove_pin", "grant", "revoke", "leave_group", "undo_adaptation")


class Step(NamedTuple):
    name: str
    kind: Literal["added", "reverted", "skipped"]
    description: str
    values: Row
    """For the person's row. The key is still sealed as in the backup."""
    rights: dict[Table, list[Row]]
    adapted: bool = True
    """Whether their adaptation takes come back."""


class Plan(NamedTuple):
    in_use: bool
    steps: list[Step]
    damaged: frozenset[str]
    """The ids of those whose recordings in the store do not open."""


def plan_restore(store: Store, backup: Store) -> Plan:
    damaged = frozenset(
        member.id for member in store.rights.members() if member.has_voice and not _intact(store, member.name)
    )
    return plan_again(store, backup, damaged, in_use=store.roster.revision() > 0)


def plan_again(store: Store, backup: Store, damaged: frozenset[str], *, in_use: bool) -> Plan:
    """It opens no recordings, so it is quick enough for the restore's transaction."""
    present = {row["id"]: row for row in _rows(store, people)}
    names = {row["name"] for row in present.values()}
    steps = []
    for saved in sorted(_rows(backup, people), key=lambda row: row["name"]):
        name, now = saved["name"], present.get(saved["id"])
        if now and not saved["enrolment"]:  # they were waiting to enrol, so the backup has no recordings of theirs
            continue
        if now and now["enrolment"] == saved["enrolment"] and now["id"] not in damaged:
            continue
        if now and now["name"] != name:
            why = f"Leaves out the recordings of {name}, who is now {now['name']}. To get them, undo the renaming"
            steps.append(Step(name, "skipped", why, {}, {}))
        elif now:
            steps.append(_revert(store, backup, saved, replaced=now["enrolment"] != saved["enrolment"]))
        elif name in names:
            why = f"Leaves out {name}, since another person has that name now. To get both, rename that person first"
            steps.append(Step(name, "skipped", why, {}, {}))
        else:
            rights = {table: _rows(backup, table, person=saved["id"]) for table in (grants, memberships, cards)}
            step = Step(name, "added", f"Adds {name}", saved, rights)
            steps.append(_bring_back(store, backup, step) if in_use else step)
    return Plan(in_use, steps, damaged)


def _revert(store: Store, backup: Store, saved: Row, *, replaced: bool) -> Step:
    name, values = saved["name"], {column: saved[column] for column in _VOICE}
    if replaced:
        values |= {"suspended": True, "consent": saved["consent"]}
        description = f"Suspends {name}, and replaces their enrolment with that of {_date(saved['enrolled_at'])}"
    else:
        description = f"Replaces the damaged recordings of {name}"
    undone = _since(store, backup, LogFilter(events=["undo_adaptation"], person=saved["id"]))
    return Step(name, "reverted", description, values, {}, adapted=not undone)


def _bring_back(store: Store, backup: Store, step: Step) -> Step:
    """Without what the log shows to have been taken from them, and without what is somebody else's now."""
    name, saved = step.name, step.values
    changes = _since(store, backup, LogFilter(events=_REMOVALS, person=saved["id"]))
    events = {entry.event for entry in changes}
    last_bearer = store.roster.last_bearer(name)
    known = last_bearer is None or ("delete" in events and _log_reaches_back(store, backup, saved["id"]))
    doors = {entry.door for entry in changes}
    numbers = {key for entry in changes if entry.card for key in padded_keys(entry.card)}
    left = [entry for entry in changes if entry.event == "leave_group"]
    groups = {entry.detail for entry in [*left, *_since(store, backup, LogFilter(events=["delete_group"]))]}
    pin = (
        known
        and saved["pin"] is not None
        and not events & {"set_pin", "remove_pin"}
        and store.vault.pin_key() in (None, backup.vault.pin_key())
        and not _rows(store, people, pin=saved["pin"])
    )
    rights = {
        grants: [row for row in step.rights[grants] if known and row["door"] not in doors],
        memberships: [row for row in step.rights[memberships] if known and row["group"] not in groups],
        cards: [
            row
            for row in step.rights[cards]
            if known and row["key"] not in numbers and not store.rights.card_holder(row["number"])
        ],
    }
    listed = saved["listed"] and last_bearer in (None, saved["id"])
    before = _describe(step.rights, pin=saved["pin"] is not None, listed=saved["listed"])
    after = _describe(rights, pin=pin, listed=listed)
    lost = [right for right in before if right not in after] + (["their pass"] if saved["pass_until"] else [])
    lines = [f"Adds {name}, suspended", *(f"  with {right}" for right in after), *(f"  without {it}" for it in lost)]
    values = saved | _NO_PASS | {"suspended": True, "listed": listed, "pin": saved["pin"] if pin else None}
    return Step(name, "added", "\n".join(lines), values, rights, adapted=known and "undo_adaptation" not in events)


def _describe(rights: dict[Table, list[Row]], *, pin: bool, listed: bool) -> list[str]:
    return [
        *(f"the door {row['door']}{_terms(row)}" for row in rights[grants]),
        *(f"the group {row['group']}" for row in rights[memberships]),
        *(f"the card {row['number']}" for row in rights[cards]),
        *(["their PIN"] if pin else []),
        *(["whatever the config gives to their name"] if listed else []),
    ]


def _terms(grant: Row) -> str:
    dates = {"from": grant["start"], "until": grant["until"]}
    terms = [grant["hours"], *(f"{word} {_date(time)}" for word, time in dates.items() if time is not None)]
    return "".join(f", {term}" for term in terms if term)


def _date(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M UTC")


def _since(store: Store, backup: Store, wanted: LogFilter) -> list[Entry]:
    """The store's entries that the backup lacks. Their order is no guide, since the clock may have been wrong."""
    saved = {(entry.time, entry.event) for entry in backup.audit.find(wanted)}
    return [entry for entry in store.audit.find(wanted) if (entry.time, entry.event) not in saved]


def _log_reaches_back(store: Store, backup: Store, person: str) -> bool:
    """Whether the store has the backup's last entry of theirs. If so, no later one was erased or has expired."""
    return all(
        any(
            store.audit.find(
                LogFilter(person=person, since=entry.time, until=math.nextafter(entry.time, math.inf)), last=1
            )
        )
        for entry in backup.audit.find(LogFilter(person=person), last=1)
    )


def _rows(store: Store, table: Table, **equal: object) -> list[Row]:
    with store.database.read() as connection:
        found = connection.execute(select(table).filter_by(**equal).order_by(*table.primary_key))
        return [row._asdict() for row in found]


def _intact(store: Store, name: str) -> bool:
    try:
        return (stamp := store.roster.stamp(name)) is not None and store.vault.takes(stamp) is not None
    except DamagedError:
        return False
