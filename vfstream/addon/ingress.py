"""The console behind ingress, the proxy through which Home Assistant shows it in its sidebar.

The Supervisor names the user in a header, which any other container could send too. It passes on every user who has
an ingress session for any add-on, so Home Assistant is asked who its administrators are.
"""

import logging

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

from vfstream.addon.supervisor import Supervisor
from vfstream.backoff import repeat_with_backoff
from vfstream.config.section import Conflicts
from vfstream.config.web import WebConfig
from vfstream.daemon import Daemon
from vfstream.errors import VfstreamError
from vfstream.text import printable
from vfstream.web.auth import TokenAuth
from vfstream.web.tokens import Bearer

log = logging.getLogger(__name__)

_USER = "X-Remote-User-Id"


class IngressConfig(WebConfig):
    def conflicts(self) -> Conflicts:
        """It needs neither tokens nor TLS, since it answers only the Supervisor."""
        return []


class IngressAuth(TokenAuth):
    """Nobody gets in while the administrators are unknown."""

    def __init__(self, daemon: Daemon, supervisor: Supervisor, supervisor_address: str) -> None:
        assert daemon.config.web
        super().__init__(daemon, daemon.config.web)
        self._supervisor = supervisor
        self._address = supervisor_address
        self._administrators: dict[str, str] = {}
        self._problem: str | None = "it has not answered yet"

    async def run(self) -> None:
        await repeat_with_backoff(self._follow_administrators)

    async def _follow_administrators(self) -> None:
        try:
            async for administrators in self._supervisor.administrators():
                self._administrators, self._problem = administrators, None
        except VfstreamError as error:
            if str(error) != self._problem:
                log.warning("the console is closed until Home Assistant lists its users: %s", error)
            self._problem = str(error)
        finally:
            self._administrators = {}

    def identify(self, request: web.Request) -> Bearer | None:
        match request.headers.getall(_USER, []):
            case [user] if request.remote == self._address and user in self._administrators:
                return Bearer("admin", printable(self._administrators[user]))
        return None

    def middleware(self) -> Middleware:
        check_route = super().middleware()

        @web.middleware
        async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
            if request.remote != self._address:
                raise web.HTTPForbidden(text="open this console through Home Assistant")
            if self._problem:
                raise web.HTTPServiceUnavailable(text=f"Home Assistant must list its users, and {self._problem}")
            if not self.identify(request):
                raise web.HTTPForbidden(text="only Home Assistant's administrators can open this console")
            # As the browser addressed it. A proxy in front of Home Assistant may not pass the scheme on.
            scheme = "https" if request.headers.get(hdrs.ORIGIN, "").startswith("https:") else "http"
            host = request.headers.get(hdrs.X_FORWARDED_HOST, request.host)
            return await check_route(request.clone(scheme=scheme, host=host), handler)

        return check
