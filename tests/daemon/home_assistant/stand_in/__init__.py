"""An integration for the tests: a login, and a lock, a media player and a satellite that note what they are told."""

import json
from datetime import timedelta
from pathlib import Path

from aiohttp import ClientSession, DummyCookieJar
from homeassistant.components.hassio.handler import SupervisorConnection
from homeassistant.components.hassio.ingress import HassIOIngress
from homeassistant.helpers.service_info.hassio import HassioServiceInfo
from yarl import URL


async def note(hass, kind, text):
    def write():
        with Path(hass.config.path("notes")).open("a") as notes:
            notes.write(json.dumps([kind, text]) + "\n")

    await hass.async_add_executor_job(write)


async def async_setup(hass, config):
    async def take_note(call):
        await note(hass, call.data["kind"], call.data["text"])

    async def supervise(call):
        """What the Supervisor's integration does for an add-on: its real ingress view, and a discovery flow."""
        connection = SupervisorConnection(ClientSession(cookie_jar=DummyCookieJar()), URL(call.data["url"]))
        hass.http.register_view(HassIOIngress(connection))
        found = HassioServiceInfo(config=call.data["config"], name="vfstream", slug="local_vfstream", uuid="1")
        await hass.config_entries.flow.async_init(call.data["service"], context={"source": "hassio"}, data=found)

    user = await hass.auth.async_create_system_user("tests", group_ids=["system-admin"])
    login = await hass.auth.async_create_refresh_token(user, access_token_expiration=timedelta(days=1))
    await note(hass, "token", hass.auth.async_create_access_token(login))
    hass.services.async_register("stand_in", "note", take_note)
    hass.services.async_register("stand_in", "supervise", supervise)
    return True


async def async_setup_entry(hass, entry):
    await hass.config_entries.async_forward_entry_setups(entry, ["assist_satellite", "lock", "media_player"])
    return True
