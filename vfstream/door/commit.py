"""The last step of every claim. An accept is logged first, and sent at once or never."""

import time
from dataclasses import replace

from vfstream.door.events import Decided
from vfstream.door.publisher import ACCEPT_SECONDS, Outlet
from vfstream.door.services import Site, explain
from vfstream.door.signals import Decide
from vfstream.door.store import Ledger
from vfstream.door.worker import Judge
from vfstream.engine.outcome import Reason


class Verdicts:
    def __init__(self, door: str, site: Site, outlet: Outlet, ledger: Ledger) -> None:
        self._door = door
        self._site = site
        self._outlet = outlet
        self._ledger = ledger

    async def accept(self, decide: Decide, judge: Judge) -> None:
        def too_old() -> bool:
            return time.monotonic() - judge.judged_at > ACCEPT_SECONDS

        connection = await self._site.broker.responsive()
        if connection is None or too_old():
            await self.reject(_voided(decide, "the accept could not be sent in time"))
            return
        try:
            if not await self._site.in_store(self._ledger.settle, decide):
                return
        except Exception as error:
            await self.reject(_voided(decide, explain(error)))
            return
        if too_old() or not self._outlet.accept(self._event(decide), connection):
            await self.reject(_voided(decide, "the accept before this could not be sent in time"), settled=True)
        elif decide.verdict.adaptation is not None:
            self._site.adapt(judge.attempt)

    async def reject(self, decide: Decide, *, settled: bool = False) -> None:
        """It is published even if the store fails."""
        try:
            if settled:
                await self._site.in_store(self._ledger.record, decide)
            elif not await self._site.in_store(self._ledger.settle, decide):
                return
        except Exception as error:
            self.reject_unrecorded(decide, error)
        else:
            self._outlet.reject(self._event(decide), decide.detail)

    def reject_unrecorded(self, decide: Decide, error: Exception) -> None:
        self._ledger.unsettled.append(decide)
        self._outlet.dropped("audit", f"a rejection is not in the audit log yet: {explain(error)}")
        self._outlet.reject(self._event(decide), decide.detail)

    def _event(self, decide: Decide) -> Decided:
        verdict, now = decide.verdict, time.time()
        outcome = (verdict.accepted, verdict.reason, verdict.score, verdict.speech_seconds)
        return Decided(self._door, decide.claim.id, decide.speaker, *outcome, now, now + ACCEPT_SECONDS)


def _voided(decide: Decide, detail: str) -> Decide:
    verdict = replace(decide.verdict, reason=Reason.ERROR, speaker=None, adaptation=None)
    return replace(decide, verdict=verdict, forgiven=(), detail=detail)
