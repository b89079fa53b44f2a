"""The console's routes for invitations."""

from typing import Any

from aiohttp import web
from pydantic import Field

from vfstream.people.invitations import DEFAULT_VALIDITY, cancel, invite
from vfstream.web import changes, records
from vfstream.web.messages import Name
from vfstream.web.site import Site

MAX_NAMES = 100
"""In one request, since doors wait for its transaction."""


class _Invite(changes.Change):
    names: list[Name] = Field(max_length=MAX_NAMES)
    until: str = DEFAULT_VALIDITY

    def apply(self, site: Site) -> Any:
        """Returns the codes."""
        return site.plain(invite(site.people.store, site.config, self.names, self.until, site.actor))


class _Cancel(changes.Change):
    name: Name

    def apply(self, site: Site) -> list[str]:
        return [cancel(site.people.store, self.name, site.actor)]


def _overview(site: Site) -> dict[str, Any]:
    store, panels = site.people.store, site.config.web
    invited = {invitation.name: site.local(invitation.until) for invitation in store.invitations.open()}
    waiting = [member.name for member in store.rights.members() if not (member.has_voice or member.suspended)]
    return {
        "open": [{"name": name, "until": until} for name, until in invited.items()],
        "uninvited": sorted((name for name in waiting if name not in invited), key=str.casefold),
        "buttons": sorted({panels.panel_words(door)["invitation"] for door in panels.panels} if panels else ()),
    }


ROUTES = (
    web.get("/api/invitations", records.route(_overview)),
    web.post("/api/invitations/make", changes.route(_Invite)),
    web.post("/api/invitations/cancel", changes.route(_Cancel)),
)
