"""Keeps Home Assistant's devices in step with a node's doors and the store's people.

The broker's retained discovery messages are the record of what was announced, also by an earlier run. A message
belongs to the node whose status it names as its availability, and only that node removes it.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import aiomqtt

from vfstream.access.rules import Member
from vfstream.config import Config
from vfstream.mqtt.client import MqttClient
from vfstream.mqtt.connection import Connection
from vfstream.mqtt.homeassistant import MAX_PEOPLE, Announcement, Component, device
from vfstream.store import Store, StoreError

POLL_SECONDS = 2.0
SETTLE_SECONDS = 0.3


class Discovery:
    """Belongs to the event loop's thread. It does nothing without the config's `home_assistant`."""

    def __init__(
        self,
        config: Callable[[], Config],
        client: MqttClient,
        store: Store,
        call: Callable[[Callable[[], Any]], Awaitable[Any]],
        send_statuses: Callable[[], None],
    ) -> None:
        """`call` runs a job on a thread of the store."""
        self._config = config
        self._client = client
        self._store = store
        self._call = call
        self._send_statuses = send_statuses
        self._wake = asyncio.Event()
        self._connection: Connection | None = None
        self._wanted_for: tuple[Config, Hashable] | None = None
        self._wanted: dict[str, Announcement] = {}
        self._retained: dict[str, Announcement] = {}
        """By topic, what the broker holds, as far as this node has seen or sent it."""
        self._sent: dict[str, Announcement] = {}
        self._removals: dict[str, dict[str, Component]] = {}
        """By topic, of the components that have gone since Home Assistant last came online."""
        self._restarted = self._wiped = False

    def refresh(self) -> None:
        """After a change of the config or the connection."""
        self._wake.set()

    async def run(self) -> None:
        if (settings := self._config().home_assistant) is None:
            return
        with self._client.subscribed(f"{settings.prefix}/status", self._status_changed):
            while True:
                with suppress(aiomqtt.MqttError, StoreError):  # the statuses report both
                    await self._step(settings.prefix)
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await self._wake.wait()
                await asyncio.sleep(SETTLE_SECONDS)

    async def _step(self, prefix: str) -> None:
        woken = self._wake.is_set()
        self._wake.clear()
        if not (self._client.connected and (connection := self._client.connection)):
            return
        if connection is not self._connection:
            await connection.watch(f"{prefix}/device/+/config", partial(self._seen, f"{prefix}/device/vfstream_"))
            await connection.round_trip(POLL_SECONDS)  # the retained messages come before its reply
            self._connection, self._sent = connection, {}
        config, version = self._config(), await self._call(self._store.roster.version)
        if (config, version) != self._wanted_for:
            self._wanted = await self._call(partial(self._devices, config, prefix))
            self._wanted_for, woken = (config, version), True
        if self._restarted:
            self._restarted, self._sent = False, {}
            self._announce()
            self._removals = {}
        elif woken:
            self._announce()
        if self._wiped:
            self._wiped = False
            self._send_statuses()

    def _devices(self, config: Config, prefix: str) -> dict[str, Announcement]:
        """On a thread of the store."""
        members = {member.name: member for member in sorted(self._store.rights.members())}
        devices = [device(config, name, self._people(config, name, members)) for name in config.doors]
        return {f"{prefix}/device/{each['device']['identifiers'][0]}/config": each for each in devices}

    def _people(self, config: Config, name: str, members: dict[str, Member]) -> list[str]:
        """Who may use the door at some time. A name in `allow` counts before it is enrolled, not once it is deleted."""
        rules = config.rules(name)

        def may_use(person: str) -> bool:
            if (member := members.get(person)) is None:
                return not self._store.roster.was_used(person)
            granted = any(grant.door == name for grant in member.grants) if rules.from_store else rules.lists(member)
            return granted and not member.suspended and (member.has_voice or person in (rules.allow or ()))

        return list(islice(filter(may_use, config.doors[name].allow or members), MAX_PEOPLE))

    def _announce(self) -> None:
        own = [{"topic": self._config().status_topic}]
        for topic, old in list(self._retained.items()):
            if topic not in self._wanted and old.get("availability") == own:
                self._remove(topic, old)
        for topic, new in self._wanted.items():
            # Home Assistant keeps a component that a message leaves out, and removes one that has only its platform.
            earlier = self._removals.get(topic, {}) | self._retained.get(topic, new)["components"]
            self._removals[topic] = {
                key: {"platform": each["platform"]} for key, each in earlier.items() if key not in new["components"]
            }
            message = new | {"components": new["components"] | self._removals[topic]}
            if message != self._sent.get(topic):
                self._client.send(topic, json.dumps(message), retain=True)
                self._sent[topic], self._retained[topic] = message, new

    def _remove(self, topic: str, old: Announcement) -> None:
        for key in ("problem", "lockout"):
            state = old["components"].get(key, {}).get("state_topic")
            if isinstance(state, str) and state.startswith(f"{self._config().mqtt.base_topic}/door/"):
                self._client.send(state, "", retain=True)
        self._client.send(topic, "", retain=True)
        del self._retained[topic]
        self._sent.pop(topic, None)

    def _status_changed(self, payload: bytes) -> None:
        if payload == b"online":
            self._restarted = True
            self._wake.set()

    def _seen(self, own_kind: str, topic: str, payload: bytes) -> None:
        if not topic.startswith(own_kind):
            return
        if seen := _read_device(payload):
            self._retained[topic] = seen
        else:
            self._retained.pop(topic, None)
            # Another node has stopped serving a door that this one serves too, or a user has deleted the device.
            self._wiped |= self._sent.pop(topic, None) is not None
        self._wake.set()


def _read_device(payload: bytes) -> Announcement | None:
    """Without the components that it removes. None for an empty message, or anything else that is not a device."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        seen: Announcement = json.loads(payload)
        return seen | {"components": {key: c for key, c in seen["components"].items() if c["platform"] and len(c) > 1}}
    return None
