"""The last step of every claim, and the only module that can publish an accept or an unlock.

A Match becomes an Accept only if all of these hold, in this order:
1. The verdict is this visit's attempt's own, and names the person who was claimed, if anybody was.
2. The door reports nothing wrong with the audio, and has found nothing during the answer.
3. The verdict came before the prompt's deadline, and the audio is at most ACCEPT_SECONDS old.
4. The broker answers a round trip that starts after the verdict.
5. In the transaction that logs the accept: the person is still enrolled, has a right to the door at this moment
   and still holds the claim's card or PIN, the claim has no decision yet, and this node holds the door.
6. Condition 3 still holds, and the round trip is at most PROOF_SECONDS old.

Two kinds of claim bring no voice, so their arrival stands for the audio's. In place of 1 and 2, the transaction checks:
- For a card on a pass, that its holder has a pass at this moment.
- For a second credential, that it confirms the near miss that it took from the store, by the rules of `fallback.py`.

Anything else, any exception included, is a rejection.
"""

import time
from dataclasses import dataclass, replace
from functools import partial

import aiomqtt

from vfstream.access.lockout import Ending
from vfstream.access.rules import Rules
from vfstream.access.visit import SCORING_SECONDS, Match, Reject
from vfstream.config.actions import UnlockConfig
from vfstream.door import fallback, strikes
from vfstream.door.publisher import DECISION_SECONDS, DoorPublisher
from vfstream.door.services import Services
from vfstream.engine.outcome import Reason
from vfstream.errors import VfstreamError, explain
from vfstream.mqtt import messages
from vfstream.mqtt.client import NO_CONNECTION
from vfstream.mqtt.connection import Connection
from vfstream.mqtt.presets import unlock_message
from vfstream.people import Attempt
from vfstream.sources.source import AudioSource

ACCEPT_SECONDS = 5.0
"""How old the audio behind an accept may be."""
ROUND_TRIP_SECONDS = 3.0
PROOF_SECONDS = 0.25
"""For how long a round trip shows that the broker is running."""
SECOND_TRIP_SECONDS = 1.0
"""For the round trip after a slow transaction. It is short, since the rights that were checked grow old meanwhile."""


@dataclass(frozen=True)
class Accept:
    """A match that has met every condition, and is in the audit log. Only `Committer._check` makes one."""

    match: Match
    speaker: str
    connection: Connection
    """The one that was proved. No later connection may carry this accept."""


class _RefusedError(VfstreamError):
    """A condition does not hold. Inside the transaction, it rolls that back."""

    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(detail)
        self.reason = reason


class _DecidedElsewhereError(Exception):
    """Another daemon of this name has given the claim its decision."""


class Committer:
    def __init__(
        self,
        rules: Rules,
        unlock: UnlockConfig | None,
        services: Services,
        publisher: DoorPublisher,
        source: AudioSource,
    ) -> None:
        self._rules = rules
        self._unlock = unlock
        self._services = services
        self._publisher = publisher
        self._source = source
        self._closed: Match | None = None
        """The last match whose claim this node has closed in the store."""

    async def commit(self, match: Match, attempt: Attempt | None) -> None:
        """Publishes the accept at once or never. Otherwise the claim is rejected."""
        try:
            await self._publish(await self._check(match, attempt))
        except _DecidedElsewhereError:
            return
        except Exception as error:
            refused = error if isinstance(error, _RefusedError) else None
            reason = refused.reason if refused else Reason.ERROR
            verdict = replace(match.verdict, reason=reason, speaker=None, adaptation=None)
            reject = Reject(match.claim, verdict, explain(error), ending=Ending(fault=True))
            # After any other error, the transaction may still be on its way to its commit.
            await self.reject(reject, follows_accept=not refused or self._closed is match)
            return
        if attempt and self._rules.adapt and match.verdict.adaptation is not None:
            self._services.adapt(partial(self._services.people.adapt, attempt))

    async def reject(self, reject: Reject, *, follows_accept: bool = False) -> None:
        """It is published even if the store fails. With `follows_accept`, the log may have the claim's accept."""
        try:
            if not await self._services.store.record(self._rules, reject, follows_accept=follows_accept):
                return
        except Exception as error:
            self._publisher.dropped("audit", f"a rejection is not in the audit log yet: {explain(error)}")
        self._publisher.reject(reject)

    def reject_unregistered(self, reject: Reject) -> None:
        """For a claim whose id the store has just failed to take."""
        self._services.store.record_later(self._rules, reject)
        self._publisher.dropped("audit", f"a rejection is not in the audit log yet: {reject.detail}")
        self._publisher.reject(reject)

    async def _check(self, match: Match, attempt: Attempt | None) -> Accept:
        speaker = match.verdict.speaker
        if speaker is None or match.claim.person not in (None, speaker):
            raise _RefusedError(Reason.NOT_ALLOWED, "the verdict is not for the person who was claimed")
        if match.verdict.reason not in (Reason.CARD_ONLY, Reason.FALLBACK):
            if attempt is None or attempt.verdict is not match.verdict or not match.verdict.accepted:
                raise _RefusedError(Reason.ERROR, "the verdict is not an accept by this visit's attempt")
            if problem := await self._source.confirm():
                raise _RefusedError(Reason.AUDIO_FAULT, problem)
        _check_time(match)
        if (connection := self._services.client.connection) is None:
            raise _RefusedError(Reason.ERROR, NO_CONNECTION)
        proved = await _prove(connection, ROUND_TRIP_SECONDS)
        await self._services.store.call(partial(self._log_accept, match, speaker, attempt))
        if time.monotonic() - proved > PROOF_SECONDS:  # the store was slow
            await _prove(connection, SECOND_TRIP_SECONDS)
        _check_time(match)
        return Accept(match, speaker, connection)

    def _log_accept(self, match: Match, speaker: str, attempt: Attempt | None) -> None:
        """On a thread of the store."""
        store, node, door = self._services.people.store, self._services.store.node, self._rules.door
        claim = match.claim
        with store.transaction():
            store.roster.hold()
            self._check_rights(match, speaker, attempt)
            if not self._services.store.close_claim(door, claim.id):
                raise _DecidedElsewhereError
            self._closed = match
            if not self._services.store.take_door(door, claim, SCORING_SECONDS):
                raise _RefusedError(Reason.ERROR, "another node has taken over the door")
            store.leases.release(door, node)
            if match.confirms:
                strikes.accepted(store, self._rules, fallback.first_claim(match.confirms, speaker))
            strikes.accepted(store, self._rules, claim)
            detail = fallback.log_detail(match.confirms.claim_id) if match.confirms else ""
            store.audit.record_decision(
                match.verdict, speaker=speaker, actor=node, door=door, claim=claim.id, card=claim.card, detail=detail
            )
            _check_time(match)

    def _check_rights(self, match: Match, speaker: str, attempt: Attempt | None) -> None:
        store, claim, now = self._services.people.store, match.claim, time.time()
        card_only = match.verdict.reason is Reason.CARD_ONLY
        if match.verdict.reason is Reason.FALLBACK:
            if not (match.confirms and fallback.confirms(store, self._rules, claim, match.confirms)):
                raise _RefusedError(Reason.NOT_ALLOWED, "the second credential no longer counts")
        elif not card_only and not (attempt and attempt.recognised and store.roster.still_enrolled(attempt.recognised)):
            raise _RefusedError(Reason.UNKNOWN_SPEAKER)
        if claim.kind == "anyone":
            member = store.rights.member(speaker, door=self._rules.door)
        else:
            member = store.rights.claimant(self._rules, claim)[1]
        if member is None or member.name != speaker:
            raise _RefusedError(Reason.UNKNOWN_SPEAKER)
        if self._rules.refusal(claim, member, now) or not self._rules.admits(member, now):
            raise _RefusedError(Reason.NOT_ALLOWED)
        if card_only and not (claim.kind == "card" and store.rights.has_pass(member, now)):
            raise _RefusedError(Reason.NOT_ALLOWED, "the pass has ended")

    async def _publish(self, accept: Accept) -> None:
        """The unlock goes first, so that an accept is published only for a door that was told to open."""
        match = accept.match
        if self._unlock:
            try:
                unlock = unlock_message(
                    self._unlock, door=self._rules.door, claim_id=match.claim.id, speaker=accept.speaker
                )
                await _send_once(accept.connection, *unlock)
                await accept.connection.round_trip(ROUND_TRIP_SECONDS)
            except Exception as error:
                problem = f"the broker did not confirm an unlock, which may or may not reach the lock: {error}"
                self._publisher.set_problem("unlock", problem)
                raise _RefusedError(Reason.ERROR, problem) from error
            self._publisher.set_problem("unlock", None)
        event = self._publisher.decision(match.claim, match.verdict)
        payload = messages.decision(event, self._publisher.key)
        await _send_once(accept.connection, f"{self._publisher.topic}/decision", payload)
        self._publisher.decided(event, match.audio_arrived)


def _check_time(match: Match) -> None:
    if time.monotonic() > min(match.due, match.audio_arrived + ACCEPT_SECONDS):
        raise _RefusedError(Reason.ERROR, "the accept could not be sent in time")


async def _prove(connection: Connection, seconds: float) -> float:
    """A stalled broker would pass an unlock on whenever it resumes. Returns when its reply came."""
    try:
        await connection.round_trip(seconds)
    except aiomqtt.MqttError as error:
        raise _RefusedError(Reason.ERROR, f"the accept was not sent, since the broker has stalled: {error}") from error
    return time.monotonic()


async def _send_once(connection: Connection, topic: str, payload: str) -> None:
    """At QoS 0, so that neither the client nor the broker repeats it, or keeps it for a lock that is offline."""
    await connection.publish(topic, payload, expiry=DECISION_SECONDS, seconds=ROUND_TRIP_SECONDS)
