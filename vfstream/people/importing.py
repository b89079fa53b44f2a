"""What a table would change in the store, and the one transaction that changes it.

An import gives what the table asks for and nothing else. A door goes to the row's person, never to the row's group,
and an empty cell lifts no limit. What the table does not mention stays as it is.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from vfstream.access.hours import clean_hours, combined_hours
from vfstream.access.rules import Grant, card_key
from vfstream.config import Config
from vfstream.errors import VfstreamError
from vfstream.people.admin import Admin, Notes, clean_card
from vfstream.people.names import fold, short_list
from vfstream.people.table import MAX_ERRORS, Row, Table, TableError, card_number, date_cell, date_order, iso_date
from vfstream.people.times import parse_time
from vfstream.store import Store
from vfstream.store.rights import Additions, unpadded_key
from vfstream.text import clean_name


class ImportPlan(NamedTuple):
    revision: int
    """Of the store that it was made for."""
    people: list[str]
    rights: Additions
    changes: list[str]
    """A line for each person who changes."""
    notes: Notes

    @property
    def summary(self) -> str:
        if not self.changes:
            return "The store has all that the table asks for, so nothing changes."
        sizes = len(self.people), len(self.rights.cards), len(self.rights.memberships), len(self.rights.grants)
        counts = zip(("new people", "cards", "group memberships", "doors"), sizes, strict=True)
        return ", ".join(f"{what}: {count:,}" for what, count in counts if count).capitalize() + "."

    @property
    def digest(self) -> str:
        """The same for plans that show the same."""
        return hashlib.sha256(repr((self.changes, self.notes)).encode()).hexdigest()


def plan_import(store: Store, table: Table, config: Config | None = None) -> ImportPlan:
    """Raises TableError with the rows' errors."""
    return _Planner(store, table, config).plan()


def apply_import(store: Store, table: Table, config: Config | None, digest: str, *, actor: str | None) -> ImportPlan:
    """Carries out the plan that had this digest, or nothing. Planning is the slow part, so no door waits for it."""
    plan = plan_import(store, table, config)
    with store.roster.changing():
        if store.roster.revision() != plan.revision + 1:
            plan = plan_import(store, table, config)
        if plan.digest != digest:
            raise VfstreamError("the store has changed since that list was made. Nothing was imported; try again")
        store.roster.add_waiting(plan.people, actor=actor)
        store.rights.add_all(plan.rights, actor=actor)
    return plan


class _Planner:
    def __init__(self, store: Store, table: Table, config: Config | None) -> None:
        self._store, self._table, self._config = store, table, config
        self._admin = Admin(store, config)
        self._rules = [config.rules(door) for door in config.doors] if config else []
        self._revision = store.roster.revision()
        self._members = {member.name: member for member in store.rights.members()}
        self._groups = {group.name: group for group in self._admin.groups()}
        self._memberships = store.rights.memberships()
        self._holders = defaultdict[str, dict[str, str]](dict)
        """By a card's key without leading zeros, and then by its key."""
        for name, numbers in store.rights.cards().items():
            for number in numbers:
                self._holders[unpadded_key(number)][card_key(number)] = name
        self._fixed_holders = defaultdict[str, dict[str, str]](dict)
        """Those of the config, by the same key, and then by door."""
        for rules in self._rules:
            for key, name in rules.cards.items():
                self._fixed_holders[unpadded_key(key)][rules.door] = name
        self._person_names = {name.casefold(): name for name in self._members}
        self._group_names = {fold(name): name for name in self._groups}
        order = date_order(table.rows)
        self._moment = cache(lambda cell: parse_time(iso_date(cell, order), self._admin.zone, ahead=True))
        self._changes = defaultdict[str, list[str]](list)
        self._rights = Additions([], [], [])
        self._grants: dict[tuple[str, str], tuple[Row, Grant]] = {}
        self._despite_limits: set[str] = set()
        self._removed_cards = {unpadded_key(entry.card or "") for entry in store.audit.entries(event="remove_card")}

    def plan(self) -> ImportPlan:
        errors = []
        for row in self._table.rows:
            try:
                self._read(row)
            except VfstreamError as error:
                errors.append((row.number, str(error)))
            if len(errors) > MAX_ERRORS:
                break
        if errors:
            raise TableError(errors)
        for (name, door), (_, grant) in self._grants.items():
            if (old := self._held(name, door)) != grant:
                self._rights.grants.append((name, grant))
                was = f" (was {self._terms(old) or 'unlimited'})" if old else ""
                self._changes[name].append(f"door {door} {self._terms(grant)}".strip() + was)
        new = [name for name in self._changes if name not in self._members]
        changes = [f"{name}: {'; '.join(parts)}" for name, parts in self._changes.items()]
        return ImportPlan(
            self._revision, new, self._rights, changes, self._notes(new) if changes else self._table.notes
        )

    def _read(self, row: Row) -> None:
        if not row.name:
            raise VfstreamError("the name is empty; repeat it in each of a person's rows")
        name = row.name
        if name not in self._members and name not in self._changes:
            _check_new("person", name, self._person_names.setdefault(name.casefold(), name))
            self._changes[name].append("new, waiting to enrol")
        if row.door:
            self._read_door(row)
        elif row.hours or row.start or row.until:
            raise VfstreamError("hours and dates limit only the door in their row, and this row has none")
        if row.card:
            self._read_card(name, clean_card(card_number(row.card)))
        if row.group and row.group not in (groups := self._memberships.setdefault(name, [])):
            if row.group not in self._groups:
                _check_new(
                    "group", _single("group", row.group), self._group_names.setdefault(fold(row.group), row.group)
                )
            elif self._groups[row.group].doors and (row.hours or row.start or row.until):
                self._despite_limits.add(name)
            groups.append(row.group)
            self._rights.memberships.append((name, row.group))
            self._changes[name].append(f"group {row.group}")

    def _read_card(self, name: str, number: str) -> None:
        alike, key = self._holders[unpadded_key(number)], card_key(number)
        holders = {alike[key]} if key in alike else set(alike.values())
        if name in holders:
            return
        if holders:
            raise VfstreamError(f"the card {number} belongs to {min(holders)}, so {name} cannot have it")
        for door, holder in self._fixed_holders.get(unpadded_key(number), {}).items():
            if holder != name:
                raise VfstreamError(f"the config gives the card {number} to {holder} at {door}; remove it there first")
        alike[key] = name
        self._rights.cards.append((name, number))
        self._changes[name].append(f"card {number}")

    def _read_door(self, row: Row) -> None:
        """Several rows for one door add up their hours."""
        if (old := self._held(row.name, row.door)) is None:
            self._admin.check_door(row.door if self._config else _single("door", row.door))
        old = old or Grant(row.door)
        hours = (
            old.hours if row.hours in ("", old.hours) else "" if row.hours.lower() == "any" else clean_hours(row.hours)
        )
        start, until = self._date(row.start, "now", old.start), self._date(row.until, "never", old.until)
        if start is not None and until is not None and until <= start:
            raise VfstreamError("the right would end before it starts; its end is not included")
        grant = Grant(row.door, hours, start, until)
        first, earlier = self._grants.setdefault((row.name, row.door), (row, grant))
        if grant != earlier:
            if (start, until) != (earlier.start, earlier.until) or not all(
                (first.hours, row.hours, hours, earlier.hours)
            ):
                raise VfstreamError(f"row {first.number} gives {row.name} other limits for {row.door}; make them alike")
            self._grants[row.name, row.door] = first, grant._replace(hours=combined_hours(earlier.hours, hours))

    def _held(self, name: str, door: str) -> Grant | None:
        grants = self._members[name].grants if name in self._members else ()
        return next((grant for grant in grants if grant.door == door and grant.group is None), None)

    def _date(self, cell: str, no_limit: str, kept: float | None) -> float | None:
        if cell in ("", date_cell(kept, self._admin.zone)):
            return kept
        return None if cell.lower() == no_limit else self._moment(cell)

    def _terms(self, grant: Grant) -> str:
        dates = {"from": grant.start, "until": grant.until}
        said = (f"{word} {date_cell(date, self._admin.zone)}" for word, date in dates.items() if date is not None)
        return " ".join(filter(None, [grant.hours, *said]))

    def _notes(self, new: list[str]) -> Notes:
        """Above all, the access that follows from the table without standing in it."""
        joined = {group for _, group in self._rights.memberships}
        doors = {grant.door for _, grant in self._rights.grants}
        fixed = [rules for rules in self._rules if not rules.from_store]
        reused = self._store.roster.used_names(new)
        named = {name for rules in self._rules for name in (*(rules.allow or ()), *rules.cards.values())}
        with_doors = {name for name, group in self._groups.items() if group.doors}
        folded = Counter(map(fold, [*self._members, *new]))
        back = [number for _, number in self._rights.cards if unpadded_key(number) in self._removed_cards]
        lists: dict[str, Collection[str]] = {
            "These cards were removed earlier, as a lost card is, and would work again": back,
            "These are new people, although others have nearly the same names": [n for n in new if folded[fold(n)] > 1],
            "The hours and dates do not limit the doors that these have through their group": self._despite_limits,
            "These groups give their members doors": joined & with_doors,
            "These groups have no doors yet": joined - with_doors,
            "These doors admit everyone who enrols": {rules.door for rules in fixed if new and rules.allow is None},
            "The config already gives doors or cards to these new names": named.intersection(new) - reused,
            "These names were deleted or renamed, and return with the table's rights but not the config's": reused,
            "These doors have `allow` in the config, so grants for them do not count": doors & {r.door for r in fixed},
            "Without the config, the names of these doors are not checked": set() if self._config else doors,
        }
        notes = [f"{note}: {short_list(names)}." for note, names in lists.items() if names]
        return [*self._table.notes, *notes, *(self._admin.card_notes() if self._rights.cards else [])]


def _check_new(kind: str, name: str, alike: str) -> None:
    if not any(map(str.isalnum, clean_name(name))):
        raise VfstreamError(f"{name!r} has no letter or digit, so it is not the name of a {kind}")
    if alike != name:
        raise VfstreamError(f"the {kind} {name} looks like {alike}; spell them the same, or further apart")


def _single(kind: str, cell: str) -> str:
    if "," in cell or ";" in cell:
        raise VfstreamError(f"{cell[:40]!r} looks like several; give each {kind} a row of its own")
    return cell
