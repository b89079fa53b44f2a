"""Who may ask for what. Everything under /api/ needs a token, and a panel's opens /api/panel and nothing else."""

import hashlib
import re
from pathlib import Path

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

from vfstream.config import Config
from vfstream.config.web import WebConfig
from vfstream.daemon import Daemon
from vfstream.web.tokens import Bearer, listed_in_refused, read_tokens, remaining_tokens, token_files

VIEWER_ROUTES = frozenset(
    f"/api/{route}"
    for route in (
        "site",
        "live",
        "overview",
        "cards/unknown",
        "names",
        "rights",
        "person",
        "groups",
        "log",
        "log/export",
        "report",
    )
)
"""All that a viewer may use. They change nothing, and give out no recording, PIN or code."""

_BEARER = web.RequestKey("bearer", Bearer)


class TokenAuth:
    def __init__(self, daemon: Daemon, config: WebConfig) -> None:
        self._daemon = daemon
        self._tokens = read_tokens(config)

    def reload(self, path: Path, accepted: Config | None) -> None:
        listed = token_files(accepted.web) if accepted else listed_in_refused(path)
        self._tokens = remaining_tokens(token_files(self._daemon.config.web), listed)

    def identify(self, request: web.Request) -> Bearer | None:
        return self._tokens.get(_presented(request))

    def admits(self, request: web.Request) -> bool:
        """Whether whoever was let in still is, in the same role. A reload can change that for an open socket."""
        return self.identify(request) == bearer(request)

    def middleware(self) -> Middleware:
        @web.middleware
        async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
            if (route := _route(request)).startswith("/api/"):
                # Browsers name the origin on every WebSocket and every request that another site makes.
                own = f"{request.scheme}://{request.host}"
                proxies = config.origins if (config := self._daemon.config.web) else ()
                if request.headers.get(hdrs.ORIGIN, own) not in (own, *proxies):
                    raise web.HTTPForbidden(text="requests from other sites are refused; a proxy needs web.origins")
                who = self.identify(request)
                if who is None or (who.role == "panel") != route.startswith("/api/panel"):
                    raise web.HTTPUnauthorized(text="a valid token is needed", headers={"WWW-Authenticate": "Bearer"})
                if who.role == "viewer" and route not in VIEWER_ROUTES:
                    raise web.HTTPForbidden(text=f"{who.name} is a viewer, and can only look")
                request[_BEARER] = who
            return await handler(request)

        return check


DAEMON = web.AppKey("daemon", Daemon)
AUTH = web.AppKey("auth", TokenAuth)


def bearer(request: web.Request) -> Bearer:
    """Of a request that was let in."""
    return request[_BEARER]


def actor(request: web.Request) -> str:
    """Who the audit log names for a change."""
    return f"{bearer(request).name or 'console'} at {request.remote}"


def _route(request: web.Request) -> str:
    """As it was registered, so that no spelling of a path gets round the check."""
    resource = request.match_info.route.resource
    return resource.canonical if resource else ""


def _presented(request: web.Request) -> bytes:
    """Never from the URL, which gets logged, nor from a cookie, which a browser would send for any site."""
    if offered := re.search(r"\btoken\.((?:[0-9a-f]{2})+)", request.headers.get(hdrs.SEC_WEBSOCKET_PROTOCOL, "")):
        return hashlib.sha256(bytes.fromhex(offered[1])).digest()
    token = request.headers.get(hdrs.AUTHORIZATION, "").removeprefix("Bearer ")
    return hashlib.sha256(token.encode(errors="replace")).digest()
