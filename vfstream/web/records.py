"""The console's view of the store: people, lockouts and recent decisions."""

import asyncio
import math
import time
from typing import Any

from aiohttp import web

from vfstream.people import CONSENT, People
from vfstream.web.auth import DAEMON, actor
from vfstream.web.messages import ClearLockout, DeletePerson, read

MAX_PEOPLE = 50
MAX_DECISIONS = 12

_RECENT_ENTRIES = 200


async def site(request: web.Request) -> web.Response:
    return web.json_response({"doors": list(request.app[DAEMON].doors), "consent": CONSENT})


async def overview(request: web.Request) -> web.Response:
    search = request.query.get("search", "").strip().casefold()
    return web.json_response(await asyncio.to_thread(_overview, request.app[DAEMON].people, search))


async def delete_person(request: web.Request) -> web.Response:
    body = read(DeletePerson, await request.read())
    await asyncio.to_thread(request.app[DAEMON].people.delete, body.name, actor=actor(request))
    return web.json_response({})


async def clear_lockout(request: web.Request) -> web.Response:
    body = read(ClearLockout, await request.read())
    lockouts = request.app[DAEMON].people.store.lockouts
    cleared = await asyncio.to_thread(lockouts.clear, body.kind, body.name, actor=actor(request))
    return web.json_response({"cleared": cleared})


def _overview(people: People, search: str) -> dict[str, Any]:
    now, lockouts = time.time(), people.store.lockouts.all()
    waits = {subject: math.ceil(row.until - now) for subject, row in lockouts.items() if row.until > now}
    everyone = people.list()
    found = [person for person in everyone if search in person.name.casefold()]
    found.sort(key=lambda person: (("person", person.name) not in waits, person.name.casefold()))
    recent = people.store.audit.entries(last=_RECENT_ENTRIES)
    decisions = [entry._asdict() for entry in recent if entry.door and entry.event in ("accept", "reject")]
    return {
        "people": [person._asdict() | {"wait": waits.get(("person", person.name), 0)} for person in found[:MAX_PEOPLE]],
        "total": len(everyone),
        "locked_doors": [(name, wait) for (kind, name), wait in waits.items() if kind == "door"],
        "decisions": decisions[::-1][:MAX_DECISIONS],
    }
