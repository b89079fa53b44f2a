"""What every handler can reach."""

from aiohttp import web

from vfstream.daemon import Daemon
from vfstream.web.guard import Guard

DAEMON = web.AppKey("daemon", Daemon)
GUARD = web.AppKey("guard", Guard)


def actor(request: web.Request) -> str:
    """Who the audit log names for a change."""
    return f"console at {request.remote}"
