"""The console's downloads: the log, and everything about one person."""

import asyncio
import io
from contextlib import suppress

from aiohttp import web

from vfstream.errors import VfstreamError
from vfstream.people.history import as_json, as_spreadsheet
from vfstream.web.site import Site


async def log(request: web.Request) -> web.StreamResponse:
    """A batch at a time, so that a log of any size takes little memory."""
    site = Site(request)
    entries = await asyncio.to_thread(lambda: site.history.entries(site.log_filter()))
    if request.query.get("format") == "json":
        batches, kind = as_json(entries), "application/json"
    else:
        batches, kind = as_spreadsheet(entries, site.admin.zone), "text/csv"
    response = web.StreamResponse(headers={"Content-Type": f"{kind}; charset=utf-8"})
    await response.prepare(request)
    with suppress(ConnectionError):
        try:
            while batch := await asyncio.to_thread(next, batches, ""):
                await response.write(batch.encode())
        except VfstreamError:
            if request.transport:  # a part of the log must not pass for the whole
                request.transport.abort()
    return response


async def person(request: web.Request) -> web.Response:
    """In memory, so that no recording reaches the disk unencrypted."""
    archive = io.BytesIO()
    await asyncio.to_thread(Site(request).history.export, request.query.get("name", ""), archive)
    return web.Response(body=archive.getvalue(), content_type="application/zip")
