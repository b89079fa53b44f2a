"""The store as one request of the console sees it, and the form in which its records go to a page."""

from datetime import datetime
from typing import Any

from aiohttp import web
from pydantic_core import to_json

from vfstream.people.admin import Admin
from vfstream.people.history import History, local_detail
from vfstream.people.times import parse_time
from vfstream.store import Entry, LogFilter
from vfstream.web.auth import DAEMON, actor

_TIMES = frozenset({"time", "start", "until", "pass_until", "enrolled_at"})


class Site:
    def __init__(self, request: web.Request) -> None:
        daemon = request.app[DAEMON]
        self.query = request.query
        self.actor = actor(request)
        self.config = daemon.config
        self.people = daemon.people
        self.admin = Admin(self.people.store, daemon.config, self.actor)
        self.history = History(self.people.store, self.actor, daemon.config)

    @property
    def today(self) -> str:
        return datetime.now(self.admin.zone).date().isoformat()

    def moment(self, key: str) -> float | None:
        """A time in the request's query."""
        return parse_time(text, self.admin.zone) if (text := self.query.get(key)) else None

    def log_filter(self) -> LogFilter:
        """Blocks."""
        speakers, doors, events, reasons = (
            tuple(filter(None, self.query.getall(key, ()))) for key in ("speaker", "door", "event", "reason")
        )
        speakers = tuple(name for typed in speakers for name in self.history.spellings(typed))
        period = {"since": self.moment("since"), "until": self.moment("until")}
        return LogFilter(speakers, doors, events, reasons, person=self.query.get("person") or None, **period)

    def local(self, seconds: float) -> str:
        """As the site's clocks show it, since the browser may be in another time zone."""
        return datetime.fromtimestamp(seconds, self.admin.zone).strftime("%Y-%m-%dT%H:%M:%S")

    def plain(self, value: Any) -> Any:
        """Named tuples as dicts, with their times made local."""
        if hasattr(value, "_asdict"):
            fields = value._asdict().items()
            plain = {key: self.local(item) if key in _TIMES and item else self.plain(item) for key, item in fields}
            if isinstance(value, Entry):
                plain["detail"] = local_detail(value.detail, self.admin.zone)
            return plain
        return [self.plain(item) for item in value] if isinstance(value, list) else value


def as_response(value: Any) -> web.Response:
    return web.Response(body=to_json(value, inf_nan_mode="null"), content_type="application/json")
