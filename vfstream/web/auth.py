"""Who may ask for what. Everything under /api/ needs a token, and a panel's opens /api/panel and nothing else."""

import hashlib
import logging
import re
from pathlib import Path

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

from vfstream.config.section import read_secret
from vfstream.config.web import WebConfig
from vfstream.daemon import Daemon
from vfstream.errors import VfstreamError

log = logging.getLogger(__name__)

MIN_TOKEN_LENGTH = 24
MAX_TOKEN_LENGTH = 512

Tokens = dict[bytes, str | None]
"""By a token's SHA-256, so that a lookup's timing tells nothing: its panel's door, or None for the console."""


def read_tokens(config: WebConfig) -> Tokens:
    tokens: Tokens = {_digest(config.token_file): None}
    for door, panel in config.panels.items():
        if tokens.setdefault(_digest(panel.token_file), door) != door:
            raise VfstreamError(f"web.panels.{door} needs a token of its own, and {panel.token_file} is in use")
    return tokens


def _digest(path: Path) -> bytes:
    token = read_secret(path)
    if not re.fullmatch(f"[!-~]{{{MIN_TOKEN_LENGTH},{MAX_TOKEN_LENGTH}}}", token):
        rule = f"a token is {MIN_TOKEN_LENGTH} to {MAX_TOKEN_LENGTH} ASCII characters without spaces"
        raise VfstreamError(f"{path}: {rule}; make one with `openssl rand -hex 32`")
    return hashlib.sha256(token.encode()).digest()


class TokenAuth:
    def __init__(self, daemon: Daemon, config: WebConfig) -> None:
        self._daemon = daemon
        self._seen = daemon.config
        self._config = config
        self._tokens = read_tokens(config)

    def admits(self, request: web.Request) -> bool:
        """Whether the request's token is good for its route now. A reload can change that for an open socket."""
        self._follow_reload()
        digest = _presented(request)
        return digest in self._tokens and (self._tokens[digest] is not None) == _route(request).startswith("/api/panel")

    def door(self, request: web.Request) -> str:
        """The door of an admitted panel."""
        return self._tokens[_presented(request)] or ""

    def middleware(self) -> Middleware:
        @web.middleware
        async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
            if _route(request).startswith("/api/"):
                admitted = self.admits(request)
                # Browsers name the origin on every WebSocket and every request that another site makes.
                own = f"{request.scheme}://{request.host}"
                if request.headers.get(hdrs.ORIGIN, own) not in (own, *self._config.origins):
                    raise web.HTTPForbidden(text="requests from other sites are refused; a proxy needs web.origins")
                if not admitted:
                    raise web.HTTPUnauthorized(text="a valid token is needed", headers={"WWW-Authenticate": "Bearer"})
            return await handler(request)

        return check

    def _follow_reload(self) -> None:
        if self._daemon.config is not self._seen:
            self._seen = self._daemon.config
            try:
                config = self._seen.web or self._config
                self._tokens, self._config = read_tokens(config), config
            except VfstreamError as error:
                log.error("the console's old tokens stay in force: %s", error)


DAEMON = web.AppKey("daemon", Daemon)
AUTH = web.AppKey("auth", TokenAuth)


def actor(request: web.Request) -> str:
    """Who the audit log names for a change."""
    return f"console at {request.remote}"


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
