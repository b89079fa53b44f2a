"""Audio that a device publishes on an MQTT topic."""

from contextlib import ExitStack

from vfstream.config.door import AudioConfig
from vfstream.mqtt.client import MqttClient
from vfstream.sources.source import AudioSource, SourceObserver


class TopicSource(AudioSource):
    topic: str

    def __init__(self, audio: AudioConfig, observer: SourceObserver, client: MqttClient, topic: str) -> None:
        super().__init__(audio, observer)
        self.topic = topic
        self._client = client
        self._subscription = ExitStack()

    def _demand_changed(self) -> None:
        # The broker is told only of the net change.
        self._subscription.close()
        if self._wanted:
            self._subscription.enter_context(self._client.subscribed(self.topic, self.feed))
