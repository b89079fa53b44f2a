from homeassistant.components.media_player import MediaPlayerEntity, MediaPlayerEntityFeature

from . import note


async def async_setup_entry(hass, entry, add):
    add([Player()])


class Player(MediaPlayerEntity):
    _attr_name = "Stand-in"
    _attr_supported_features = MediaPlayerEntityFeature.PLAY_MEDIA | MediaPlayerEntityFeature.MEDIA_ANNOUNCE

    async def async_play_media(self, media_type, media_id, **_):
        await note(self.hass, "played", media_id)
