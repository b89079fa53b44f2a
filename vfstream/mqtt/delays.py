"""Tells which messages may have waited on their way. MQTT has no timestamps, so it goes by the broker's stalls.

All times are monotonic, in seconds.
"""

import math

PROBE_SECONDS = 1.0
"""Between one round trip's reply and the next round trip."""
STALL_SECONDS = 4.0
"""A longer time without a reply is a stall: of the broker, of the network or of this process."""
BACKLOG_SECONDS = 2.0
"""What has waited arrives together, within this time."""
RESEND_SECONDS = 180.0
"""By then each sender has reconnected. The longest wait of paho-mqtt between two tries is 120 s."""


class Delays:
    def __init__(self) -> None:
        self._answered: float | None = None
        self._interrupted = -math.inf
        self._first_heard: dict[str, float] = {}
        """By topic, since the last interruption."""

    def answered(self, now: float) -> None:
        """The broker has replied. Call `stalled` first."""
        self._answered = now

    def interrupted(self, now: float) -> None:
        """The broker cannot be reached, or could not be until now."""
        self._answered = self._interrupted = now
        self._first_heard.clear()

    def stalled(self, now: float) -> bool:
        """True once for each STALL_SECONDS without a reply."""
        if stalled := self._answered is not None and now - self._answered > STALL_SECONDS:
            self.interrupted(now)
        return stalled

    def may_have_waited(self, topic: str, qos: int, now: float) -> bool:
        """For each message. A sender keeps those of QoS 1 through an outage, and sends them first when it is back."""
        first = self._first_heard.setdefault(topic, now)
        since = now - self._interrupted
        return since < BACKLOG_SECONDS or (qos > 0 and since < RESEND_SECONDS and now - first < BACKLOG_SECONDS)
