"""The console's routes, and the server that the daemon runs beside its doors."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from vfstream.config import Config
from vfstream.config.web import WebTlsConfig
from vfstream.daemon import Daemon
from vfstream.errors import VfstreamError
from vfstream.store import StoreError
from vfstream.web import changes, enrolment, exports, invitations, live, pages, panel, records, sockets, table
from vfstream.web.auth import AUTH, DAEMON, TokenAuth
from vfstream.web.screens import Screens

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 32 << 10
MAX_LIVE_VIEWS = 16
MAX_ENROLMENTS = 8
MAX_PANELS = 5000

_STATIC = Path(__file__).with_name("static")
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
_HEADERS = {
    "Permissions-Policy": "microphone=(self)",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Console:
    """The running server."""

    def __init__(self, url: URL, auth: TokenAuth) -> None:
        self.url = url
        self._auth = auth

    def reload(self, path: Path, accepted: Config | None) -> None:
        """After each reload of the config at `path`: `accepted` is what was read, or None if it was refused.

        Either way, a token ends unless the config still lists its file and the file still holds it.
        """
        self._auth.reload(path, accepted)


@asynccontextmanager
async def serve(daemon: Daemon, auth: TokenAuth | None = None, *, framed: bool = False) -> AsyncIterator[Console]:
    """`auth` takes the place of the config's tokens. With `framed`, pages of the same origin may show it in a frame."""
    config = daemon.config.web
    if config is None:
        raise VfstreamError("the config has no `web` section")
    tls = tls_context(config.tls) if config.tls else None
    app = _application(daemon, auth or TokenAuth(daemon, config), framed=framed)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=3, auto_decompress=False)
    await runner.setup()
    watching = asyncio.create_task(app[panel.SCREENS].watch_microphones())
    try:
        try:
            await web.TCPSite(runner, config.host, config.port, ssl_context=tls).start()
        except OSError as error:
            where = f"{config.host}:{config.port}"
            raise VfstreamError(f"the console cannot listen on {where}: {error}; check web.host and web.port") from None
        url = URL.build(scheme="https" if tls else "http", host=config.host, port=runner.addresses[0][1], path="/")
        log.info("the console is at %s", url)
        yield Console(url, app[AUTH])
    finally:
        watching.cancel()
        await runner.cleanup()


def tls_context(tls: WebTlsConfig) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(tls.cert_file, tls.key_file, password="")
    except OSError as error:
        files = f"{tls.cert_file} and {tls.key_file}"
        raise VfstreamError(f"web.tls: cannot load {files} as a PEM certificate and key: {error.strerror}") from None
    return context


def _application(daemon: Daemon, auth: TokenAuth, *, framed: bool) -> web.Application:
    app = web.Application(middlewares=[auth.middleware(), _errors_as_responses], client_max_size=MAX_BODY_BYTES)
    app[DAEMON], app[AUTH], app[panel.SCREENS] = daemon, auth, Screens(daemon)
    app.on_response_prepare.append(partial(_add_headers, "self" if framed else "none"))
    app.add_routes(
        [
            *(web.get(path, pages.handle) for path in pages.PATHS),
            web.static("/static", _STATIC),
            web.get("/api/site", records.site),
            *(web.get(f"/api/{path}", records.route(query)) for path, query in records.QUERIES.items()),
            *(web.post(f"/api/{path}", changes.route(change)) for path, change in changes.CHANGES.items()),
            web.post("/api/rights", records.rights),
            web.post("/api/table/import", table.upload),
            web.get("/api/table/export", table.download),
            *invitations.ROUTES,
            web.get("/api/log/export", exports.log),
            web.get("/api/person/export", exports.person),
            web.get("/api/live", sockets.route(app, live.handle, limit=MAX_LIVE_VIEWS, what="live views")),
            web.get("/api/enrol", sockets.route(app, enrolment.handle, limit=MAX_ENROLMENTS, what="enrolments")),
            web.get("/api/panel", panel.describe),
            web.get("/api/panel/socket", sockets.route(app, panel.handle, limit=MAX_PANELS, what="panels")),
        ]
    )
    return app


@web.middleware
async def _errors_as_responses(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except VfstreamError as error:
        return web.Response(status=503 if isinstance(error, StoreError) else 400, text=str(error))


async def _add_headers(frames: str, _: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS | {"Content-Security-Policy": f"{_POLICY}; frame-ancestors '{frames}'"})
