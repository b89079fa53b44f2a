"""What the console reads from the store: people, groups, lockouts, the log and the report."""

import asyncio
import math
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import Field

from vfstream.access.lockout import PERSON_KINDS
from vfstream.engine.outcome import Reason
from vfstream.people import CONSENT
from vfstream.people.pins import MAX_PIN_DIGITS, MIN_PIN_DIGITS
from vfstream.store import Entry, LogFilter
from vfstream.store.audit import DECISIONS, EVENTS
from vfstream.web.auth import DAEMON, bearer
from vfstream.web.messages import Name, PageMessage, read
from vfstream.web.site import Site, as_response

SHOWN_ROWS = 50
MAX_DECISIONS = 10

_UNKNOWN_CARD_SECONDS = 86400

Query = Callable[[Site], Any]


class _Names(PageMessage):
    names: list[Name] = Field(max_length=SHOWN_ROWS)


async def site(request: web.Request) -> web.Response:
    """From the config alone, so that it answers while the store does not."""
    doors = [
        {
            "name": name,
            "fixed": not door.from_store,
            "claims": sorted(door.claim_kinds),
            "source": None if door.mode == "calls" else door.audio.source,
        }
        for name, door in request.app[DAEMON].config.doors.items()
    ]
    view = Site(request)
    zone = str(view.admin.zone or datetime.now().astimezone().tzname())
    clock = {"zone": zone, "today": view.today}
    pin = (MIN_PIN_DIGITS, MAX_PIN_DIGITS)
    log = {"reasons": list(Reason), "events": EVENTS}
    return as_response(
        {"user": bearer(request)._asdict(), "doors": doors, "consent": CONSENT, "pin": pin, **log, **clock}
    )


async def rights(request: web.Request) -> web.Response:
    """Of the people on one page of the list."""
    names, view = read(_Names, await request.read()).names, Site(request)
    return as_response(view.plain(await asyncio.to_thread(view.admin.people, names)))


def route(query: Query) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        return await asyncio.to_thread(lambda: as_response(query(Site(request))))

    return handle


def _overview(site: Site) -> dict[str, Any]:
    decisions = site.history.page(LogFilter(events=DECISIONS), limit=MAX_DECISIONS).entries
    pending = {"lockouts": _lockouts(site), "cards": _unknown_cards(site)}
    return {"decisions": _entries(site, decisions), "today": site.today, **pending}


def _unknown_cards(site: Site) -> Any:
    return site.plain(site.admin.unknown_cards(since=time.time() - _UNKNOWN_CARD_SECONDS))


def _lockouts(site: Site) -> list[dict[str, Any]]:
    now = time.time()
    return [
        {"kind": lockout.kind, "name": lockout.name, "wait": math.ceil(lockout.until - now)}
        for lockout in site.admin.lockouts()
        if lockout.until and lockout.until > now
    ]


def _names(site: Site) -> list[str]:
    """All of them: the page sorts and searches by the rules of its reader's language."""
    return site.people.store.roster.names()


def _person(site: Site) -> Any:
    rights = site.admin.person(site.query.get("name", ""))
    lockouts = [row for row in _lockouts(site) if row["kind"] in PERSON_KINDS and row["name"] == rights.name]
    enrolment = site.people.store.roster.person(rights.name)
    return site.plain(enrolment) | site.plain(rights) | {"lockouts": lockouts}


def _groups(site: Site) -> Any:
    return site.plain(site.admin.groups())


def _log(site: Site) -> dict[str, Any]:
    page = site.history.page(site.log_filter(), before=site.query.get("before") or None, limit=SHOWN_ROWS)
    return {"entries": _entries(site, page.entries), "next": page.next}


def _entries(site: Site, entries: list[Entry]) -> list[dict[str, Any]]:
    labels = site.history.labels(entries)
    return [site.plain(entry) | {"label": label} for entry, label in zip(entries, labels, strict=True)]


def _report(site: Site) -> Any:
    report, names = site.plain(site.history.report(site.moment("since"), site.moment("until"))), set(_names(site))
    for row in report["visits"]:
        row["enrolled"] = bool(row["person"]) and row["name"] in names
    return report


QUERIES: dict[str, Query] = {
    "overview": _overview,
    "cards/unknown": _unknown_cards,
    "names": _names,
    "person": _person,
    "groups": _groups,
    "log": _log,
    "report": _report,
}
