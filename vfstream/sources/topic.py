"""Audio that a device publishes on an MQTT topic."""

import asyncio
import time
from contextlib import ExitStack

from vfstream.config.door import AudioConfig
from vfstream.mqtt.client import MqttClient
from vfstream.sources.source import AudioSource, SourceObserver

_SILENT_GAPS = 4


class TopicSource(AudioSource):
    topic: str

    def __init__(self, audio: AudioConfig, observer: SourceObserver, client: MqttClient, topic: str) -> None:
        super().__init__(audio, observer)
        self.topic = topic
        self.continuous = audio.always
        self._client = client
        self._subscription = ExitStack()

    async def run(self) -> None:
        seconds = _SILENT_GAPS * self.audio.gap_seconds
        while self.continuous:
            await asyncio.sleep(seconds)
            if time.monotonic() - self._chunk_at >= seconds:
                self.report(f"no audio arrives{self.silence_hint}")

    def _demand_changed(self) -> None:
        # The broker is told only of the net change.
        self._subscription.close()
        if self._wanted:
            self._subscription.enter_context(self._client.subscribed(self.topic, self.feed))
