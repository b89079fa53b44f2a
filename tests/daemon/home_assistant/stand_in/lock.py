from homeassistant.components.lock import LockEntity

from . import note


async def async_setup_entry(hass, entry, add):
    add([Lock()])


class Lock(LockEntity):
    _attr_name = "Stand-in"

    async def async_unlock(self, **_):
        await note(self.hass, "unlock", "")
