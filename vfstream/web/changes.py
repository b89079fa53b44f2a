"""What the console can change: a request's fields, and the call that carries it out. Each call is audited."""

import asyncio
from abc import abstractmethod
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import Field

from vfstream.access.lockout import DOOR_KINDS
from vfstream.errors import VfstreamError
from vfstream.people import CONSENT
from vfstream.people.names import short_list
from vfstream.text import MAX_NAME_LENGTH
from vfstream.web.messages import Name, PageMessage, read
from vfstream.web.site import Site, as_response


class Change(PageMessage):
    @abstractmethod
    def apply(self, site: Site) -> Any:
        """Blocks. Returns a list of notes for the administrator, unless it says otherwise."""


class _Named(Change):
    name: Name


class GrantDoor(_Named):
    group: bool = False
    new_group: bool = False
    door: str
    hours: str | None = None
    start: str | None = None
    until: str | None = None

    def apply(self, site: Site) -> list[str]:
        if self.new_group and any(group.name == self.name for group in site.admin.groups()):
            raise VfstreamError(f"there is a group {self.name} already; change its doors there, or choose another name")
        return site.admin.grant(**self.model_dump(exclude={"new_group"}))


class Revoke(_Named):
    group: bool = False
    door: str

    def apply(self, site: Site) -> list[str]:
        return site.admin.revoke(**self.model_dump())


class AddPerson(_Named):
    def apply(self, site: Site) -> list[str]:
        return site.admin.add_person(self.name)


class Suspend(_Named):
    suspended: bool

    def apply(self, site: Site) -> list[str]:
        return site.admin.suspend(self.name) if self.suspended else site.admin.resume(self.name)


class Rename(_Named):
    new: Name

    def apply(self, site: Site) -> list[str]:
        return site.admin.rename(self.name, self.new)


class ConfirmName(_Named):
    def apply(self, site: Site) -> list[str]:
        return site.admin.confirm_name(self.name)


class RecordConsent(_Named):
    def apply(self, site: Site) -> list[str]:
        return site.admin.record_consent(self.name, CONSENT)


class UndoAdaptation(_Named):
    def apply(self, site: Site) -> list[str]:
        return [f"Takes forgotten: {site.people.undo_adaptation(self.name, actor=site.actor)}."]


class Delete(_Named):
    erase: bool = False

    def apply(self, site: Site) -> list[str]:
        if self.erase:
            site.history.erase(self.name, "delete")
        else:
            site.people.delete(self.name, actor=site.actor)
        return []


class Erase(Change):
    name: str = Field(max_length=2 * MAX_NAME_LENGTH)
    """Or a deleted person's label in the log."""
    enrolled: bool = False

    def apply(self, site: Site) -> list[str]:
        name, *others = [self.name] if self.enrolled else site.history.spellings(self.name)
        if others:
            raise VfstreamError(f"the log has {short_list([name, *others])}; type one of them as it is spelt")
        count = site.history.erase(name, "enrolled" if self.enrolled else "deleted")
        notes = [f"Entries of {name} erased from the log: {count}."]
        if not self.enrolled and name in site.people:
            notes.append(f"The entries of the {name} who is enrolled now are kept; their page can erase those.")
        return notes


class AddCard(_Named):
    number: str

    def apply(self, site: Site) -> list[str]:
        return site.admin.add_card(self.name, self.number)


class RemoveCard(Change):
    number: str

    def apply(self, site: Site) -> list[str]:
        return site.admin.remove_card(self.number)


class SetPin(_Named):
    pin: str | None = None

    def apply(self, site: Site) -> dict[str, Any]:
        """Returns the PIN too, which is a random one if none was given."""
        return {"pin": site.admin.set_pin(self.name, self.pin), "notes": site.admin.pin_notes(self.name)}


class RemovePin(_Named):
    def apply(self, site: Site) -> list[str]:
        return site.admin.remove_pin(self.name)


class SetPass(_Named):
    until: str | None

    def apply(self, site: Site) -> list[str]:
        return site.admin.give_pass(self.name, self.until) if self.until else site.admin.end_pass(self.name)


class SetMember(_Named):
    group: Name
    member: bool

    def apply(self, site: Site) -> list[str]:
        return (site.admin.join if self.member else site.admin.leave)(self.group, self.name)


class DeleteGroup(_Named):
    def apply(self, site: Site) -> list[str]:
        return site.admin.delete_group(self.name)


class ClearLockout(Change):
    person: str | None = None
    door: str | None = None

    def apply(self, site: Site) -> list[str]:
        cleared = site.admin.clear_lockout(**self.model_dump())
        doors = sorted({name for kind, name in cleared if kind in DOOR_KINDS}) if self.person else []
        return [f"The lockout at {door} would have kept {self.person} out, so it is cleared too." for door in doors]


CHANGES: dict[str, type[Change]] = {
    "rights/grant": GrantDoor,
    "rights/revoke": Revoke,
    "people/add": AddPerson,
    "people/suspend": Suspend,
    "people/rename": Rename,
    "people/confirm-name": ConfirmName,
    "people/consent": RecordConsent,
    "people/undo-adaptation": UndoAdaptation,
    "people/delete": Delete,
    "log/erase": Erase,
    "cards/add": AddCard,
    "cards/remove": RemoveCard,
    "cards/pass": SetPass,
    "pins/set": SetPin,
    "pins/remove": RemovePin,
    "groups/member": SetMember,
    "groups/delete": DeleteGroup,
    "lockouts/clear": ClearLockout,
}


def route(kind: type[Change]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        change = read(kind, await request.read())
        return as_response(await asyncio.to_thread(change.apply, Site(request)))

    return handle
