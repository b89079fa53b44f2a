"""The audit log, as the commands and the console read, export and erase it."""

import csv
import functools
import io
import itertools
import json
import math
import re
import time
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import datetime, tzinfo
from difflib import get_close_matches
from typing import IO, Any, NamedTuple

import soundfile

from vfstream.audio.units import RATE
from vfstream.config import Config
from vfstream.engine.outcome import Reason
from vfstream.errors import VfstreamError
from vfstream.mqtt.messages import iso
from vfstream.people.admin import Admin, DoorRight, PersonRights
from vfstream.people.names import similar_names
from vfstream.people.times import local_time
from vfstream.store import Entry, LogFilter, Store, erasure
from vfstream.store.audit import EVENTS, Count, Position
from vfstream.store.vault import Takes
from vfstream.text import as_cell, canonical

MAX_PAGE_ROWS = 1000
ADVICE_REFUSALS = 3
ADVICE_SHARE = 0.15
"""Somebody should add takes if their voice was refused that many times, and in that share of its checks."""
ERASED = "(erased)"
"""In place of the name in an accept, which only an erasure leaves without one."""

_DETAIL_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\+00:00")


class Page(NamedTuple):
    entries: list[Entry]
    """Newest first."""
    next: str | None


class Visits(NamedTuple):
    """One person's at one door. Without a name, those of nobody who is known."""

    name: str | None
    person: str | None
    door: str
    accepted: int
    refused: int
    reasons: dict[str, int]
    """Of the refusals, the most frequent first."""
    fallbacks: int = 0
    """Of the accepts, those of a second credential. Each follows a refusal."""


class Advice(NamedTuple):
    name: str
    why: str


class Report(NamedTuple):
    visits: list[Visits]
    """Those of the person with the most refusals first."""
    add_takes: list[Advice]


class History:
    """Every call blocks."""

    def __init__(self, store: Store, actor: str | None = None, config: Config | None = None) -> None:
        self._store = store
        self._audit = store.audit
        self._actor = actor
        self._config = config

    def entries(self, wanted: LogFilter, *, last: int | None = None) -> Iterator[Entry]:
        """Oldest first."""
        return self._audit.find(self._checked(wanted), last=last)

    def page(self, wanted: LogFilter, *, before: str | None = None, limit: int = 50) -> Page:
        try:
            moment, _, row = (before or "").partition("_")
            start = Position(float(moment), int(row[:18])) if before else None
        except ValueError:
            raise VfstreamError("this is not a place in the log") from None
        entries, end = self._audit.page(self._checked(wanted), start, max(1, min(limit, MAX_PAGE_ROWS)))
        return Page(entries, end and f"{end.time!r}_{end.id}")

    def labels(self, entries: Sequence[Entry]) -> list[str | None]:
        """Each entry's name, marked if it was that of somebody who is no longer enrolled."""
        ids = self._ids({entry.speaker for entry in entries})
        return [_label(entry, ids) for entry in entries]

    def spellings(self, name: str) -> list[str]:
        """The names in the log that a typed one may mean: itself, or else those in another case or accent."""
        names, name = self._audit.names(), canonical(name)
        return [name] if name in names else similar_names(name, names) or [name]

    def report(self, since: float | None = None, until: float | None = None) -> Report:
        counts = self._audit.counts(-math.inf if since is None else since, math.inf if until is None else until)
        ids = self._ids({count.speaker for count in counts})
        accepted = Counter[tuple[str | None, str | None, str]]()
        fallbacks = accepted.copy()
        refused: dict[tuple[str | None, str | None, str], Counter[str]] = defaultdict(Counter)
        by_person: dict[str, Counter[str]] = defaultdict(Counter)
        for count in counts:
            # Strangers can claim any number of names that were never enrolled.
            key = (_label(count, ids) if count.person or not count.speaker else None, count.person, count.door)
            if count.event == "accept":
                accepted[key] += count.entries
                fallbacks[key] += count.entries if count.reason == Reason.FALLBACK else 0
            else:
                refused[key][count.reason] += count.entries
            if count.speaker in ids and ids[count.speaker] == count.person:
                by_person[count.speaker][count.reason] += count.entries
        visits = [
            Visits(*key, accepted[key], refused[key].total(), dict(refused[key].most_common()), fallbacks[key])
            for key in accepted.keys() | refused.keys()
        ]
        refusals = Counter[str | None]()
        for row in visits:
            refusals[row.person] += row.refused
        visits.sort(
            key=lambda row: (
                not row.person,
                -refusals[row.person],
                (row.name or "").casefold(),
                row.name or "",
                -row.refused,
                row.door,
            )
        )
        return Report(visits, [Advice(name, why) for name in sorted(by_person) if (why := _advice(by_person[name]))])

    def export(self, name: str, file: IO[bytes]) -> None:
        """A zip of all that the store holds about one person, unencrypted. A name's earlier bearers are left out."""
        admin = Admin(self._store, self._config)
        rights, zone = admin.person(name), admin.zone
        person, stamp = self._store.roster.person(name), self._store.roster.stamp(name)
        if (takes := self._store.vault.takes(stamp) if stamp else Takes([], [])) is None:
            raise VfstreamError(f"the enrolment of {person.name} has changed meanwhile; try again")
        self._audit.change("export", self._actor, speaker=person.name)
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            recordings = []
            for kind, its_takes in takes._asdict().items():
                for number, take in enumerate(its_takes, 1):
                    soundfile.write(wav := io.BytesIO(), take.samples, RATE, "FLOAT", format="WAV")
                    archive.writestr(path := f"recordings/{kind}-{number}.wav", wav.getvalue())
                    recordings.append({"file": path, "digits": take.digits})
            about = (
                person._asdict()
                | {"enrolled_at": person.enrolled_at and iso(person.enrolled_at)}
                | rights_fields(rights)
            )
            about |= {"recordings": recordings, "exported_at": iso(time.time())}
            archive.writestr("person.json", json.dumps(about, indent=2, ensure_ascii=False))
            with archive.open("log.csv", "w") as log:
                for part in as_spreadsheet(self._audit.find(LogFilter(person=rights.id)), zone):
                    log.write(part.encode())

    def erase(self, name: str, whom: erasure.Whom = "deleted") -> int:
        """Takes one bearer of the name out of the log, and returns the number of entries."""
        doors = self._config.doors.values() if self._config else ()
        cards = [card for door in doors for card in (door.cards or {}).items()]
        return erasure.erase(self._store, name, whom, actor=self._actor, listed_cards=cards)

    def _ids(self, names: Collection[str | None]) -> dict[str, str]:
        return {member.name: member.id for member in self._store.rights.members(list(filter(None, names)))}

    def _checked(self, wanted: LogFilter) -> LogFilter:
        """A misspelt event or reason would look like a log in which nothing happened."""
        for field, values, known in (("event", wanted.events, EVENTS), ("reason", wanted.reasons, tuple(Reason))):
            for value in set(values).difference(known):
                if not any(self._audit.entries(**{field: value}, last=1)):  # type: ignore[arg-type]
                    close = get_close_matches(value.lower(), known, n=1)
                    hint = f"did you mean {close[0]}?" if close else f"use {', '.join(known)}"
                    raise VfstreamError(f"there is no {field} {value[:40]!r}; {hint}")
        return wanted._replace(speakers=list(map(canonical, wanted.speakers)))


def rights_fields(rights: PersonRights) -> dict[str, Any]:
    """For JSON."""
    cards, until = [card._asdict() for card in rights.cards], rights.pass_until and iso(rights.pass_until)
    return rights._asdict() | {"pass_until": until, "doors": door_fields(rights.doors), "cards": cards}


def door_fields(rights: Iterable[DoorRight]) -> list[dict[str, Any]]:
    return [
        right._asdict() | {"start": right.start and iso(right.start), "until": right.until and iso(right.until)}
        for right in rights
    ]


def as_json(entries: Iterable[Entry]) -> Iterator[str]:
    yield "["
    for number, page in enumerate(_pages(entries)):
        objects = json.dumps([dict(zip(entry._fields, entry, strict=True), time=iso(entry.time)) for entry in page])
        yield (",\n" if number else "") + objects[1:-1]
    yield "]\n"


def as_csv(entries: Iterable[Entry]) -> Iterator[str]:
    """For programs, with times in UTC. It is safe to open in a spreadsheet."""
    return _csv(Entry._fields, _csv_row, entries)


def as_spreadsheet(entries: Iterable[Entry], zone: tzinfo | None) -> Iterator[str]:
    """CSV for people: in local time, and with the byte-order mark without which Excel does not read UTF-8."""

    def row(entry: Entry) -> tuple[object, ...]:
        event, utc, *rest = _csv_row(entry._replace(detail=local_detail(entry.detail, zone)))
        return event, local_time(entry.time, zone), *rest, utc

    yield "\N{BYTE ORDER MARK}"
    yield from _csv((*Entry._fields, "time_utc"), row, entries)


def local_detail(detail: str, zone: tzinfo | None) -> str:
    """An entry's detail, with its times as the site's clocks show them."""

    def local(match: re.Match[str]) -> str:
        try:
            return local_time(datetime.fromisoformat(match[0]).timestamp(), zone)
        except (ValueError, OverflowError):  # users' text can look like a time
            return match[0]

    return _DETAIL_TIME.sub(local, detail)


def _csv(columns: Sequence[str], row: Callable[[Entry], Sequence[object]], entries: Iterable[Entry]) -> Iterator[str]:
    yield ",".join(columns) + "\r\n"
    for page in _pages(entries):
        lines = io.StringIO()
        csv.writer(lines).writerows(map(row, page))
        yield lines.getvalue()


def _csv_row(entry: Entry) -> tuple[object, ...]:
    event, moment, speaker, door, claim, reason, score, seconds, actor, detail, person, card = entry
    before, after = map(_as_text, (speaker, door, claim, reason)), map(_as_text, (actor, detail, person, card))
    return event, iso(moment), *before, score, seconds, *after


def _pages(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """One write for many entries: output may be unbuffered, as in many containers."""
    rest = iter(entries)
    return iter(lambda: list(itertools.islice(rest, MAX_PAGE_ROWS)), [])


@functools.lru_cache(4096)
def _as_text(cell: str | None) -> str | None:
    return cell and as_cell(cell)


def _label(entry: Entry | Count, ids: dict[str, str]) -> str | None:
    name, person = entry.speaker, entry.person
    if name is None and entry.event == "accept":
        return ERASED
    return erasure.deleted_label(name, person) if name and person and ids.get(name) != person else name


def _advice(reasons: Counter[str]) -> str | None:
    if reasons[Reason.NO_DIGITS] and not reasons[Reason.MATCH]:
        return "enrolled without digits, which a door asks for"
    failed = reasons[Reason.NO_MATCH] + reasons[Reason.WRONG_PROMPT]
    checks = failed + reasons[Reason.MATCH]
    if failed >= ADVICE_REFUSALS and failed >= ADVICE_SHARE * checks:
        return f"the voice or the digits failed in {failed} of {checks} visits"
    return None
