"""A satellite that can be told to listen, as ESPHome's can. The action `stand_in.speak` is its microphone."""

import asyncio
import base64

from homeassistant.components.assist_satellite import AssistSatelliteEntity, AssistSatelliteEntityFeature

from . import note

CHUNK_BYTES = 1024


async def async_setup_entry(hass, entry, add):
    add([satellite := Satellite()])
    hass.services.async_register("stand_in", "speak", satellite.speak)


class Satellite(AssistSatelliteEntity):
    _attr_name = "Stand-in"
    _attr_supported_features = AssistSatelliteEntityFeature.ANNOUNCE | AssistSatelliteEntityFeature.START_CONVERSATION

    async def speak(self, call):
        async def microphone():
            audio, start = base64.b64decode(call.data["audio"]), self.hass.loop.time()
            for at in range(0, len(audio), CHUNK_BYTES):
                await asyncio.sleep(start + at / 32000 - self.hass.loop.time())
                yield audio[at : at + CHUNK_BYTES]

        self.hass.async_create_task(self.async_accept_pipeline_from_satellite(microphone()))

    async def async_announce(self, announcement):
        await note(self.hass, "announced", announcement.message)

    async def async_start_conversation(self, start_announcement):
        await note(self.hass, "asked", start_announcement.message)

    def on_pipeline_event(self, event):
        self.hass.async_create_task(note(self.hass, event.type, event.data if event.type == "error" else None))

    def async_get_configuration(self):
        raise NotImplementedError

    async def async_set_configuration(self, config):
        raise NotImplementedError
