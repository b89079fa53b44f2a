"""The console's downloads: the log, and everything about one person."""

import asyncio
import io
from contextlib import suppress

from aiohttp import web

from vfstream.errors import VfstreamError
from vfstream.people.history import as_csv, as_json
from vfstream.web.site import Site


async def log(request: web.Request) -> web.StreamResponse:
    """A batch at a time, so that a log of any size takes little memory."""
    site = Site(request)
    write, kind = (as_json, "application/json") if request.query.get("format") == "json" else (as_csv, "text/csv")
    batches = write(await asyncio.to_thread(site.history.entries, site.log_filter()))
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
