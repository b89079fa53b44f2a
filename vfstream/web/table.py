"""The console's import and export of the table of people."""

import asyncio
from typing import Any

from aiohttp import web
from pydantic import Base64Bytes

from vfstream.people.importing import apply_import, plan_import
from vfstream.people.table import MAX_BYTES, read_table, write_table
from vfstream.web.messages import PageMessage, read
from vfstream.web.site import Site, as_response


class _Upload(PageMessage):
    file: Base64Bytes
    digest: str | None = None
    """Of the plan that the administrator has agreed to. Without it, nothing changes."""


async def upload(request: web.Request) -> web.Response:
    site = Site(request)
    body = await request.clone(client_max_size=2 * MAX_BYTES).read()

    def run() -> dict[str, Any]:
        given, store, config = read(_Upload, body), site.people.store, site.config
        table = read_table(given.file)
        if given.digest is not None:
            plan = apply_import(store, table, config, given.digest, actor=site.actor)
            return {"notes": [f"Imported. {plan.summary}", *plan.notes]}
        plan = plan_import(store, table, config)
        return {"summary": plan.summary, "changes": plan.changes, "notes": plan.notes, "digest": plan.digest}

    return as_response(await asyncio.to_thread(run))


async def download(request: web.Request) -> web.Response:
    admin = Site(request).admin
    body = await asyncio.to_thread(lambda: write_table(admin.people(), admin.zone))
    return web.Response(body=body, content_type="text/csv", charset="utf-8")
