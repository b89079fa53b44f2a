"""Enrolling, recognising and forgetting the people of one site."""

import dataclasses
import logging
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Self

from vfstream.audio.units import RATE
from vfstream.engine.adaptation import surplus
from vfstream.engine.engine import DEFAULT_FALSE_ACCEPT_RATE, Engine
from vfstream.engine.enrolment import LINES
from vfstream.engine.outcome import Take, Verdict
from vfstream.errors import EnrolmentError
from vfstream.people.attempts import Attempt, Watch
from vfstream.people.candidates import CandidateLoader, Names
from vfstream.people.drafts import Drafts, NameReusedError
from vfstream.people.voiceprints import Voiceprints
from vfstream.store import Person, Store, erasure
from vfstream.store.vault import Stamp
from vfstream.text import canonical, clean_name

CONSENT = "I agree that recordings of my voice, and a voiceprint made from them, are stored to recognise me."

ADAPTATION_INTERVAL_SECONDS = 3600
"""Bounds the CPU that adaptation takes."""

_log = logging.getLogger(__name__)


def enrolment_prompts() -> list[str]:
    """Lines of all ten digits, each in an order of its own."""
    return ["".join(random.sample("0123456789", 10)) for _ in range(LINES)]


class People:
    """Safe to share between threads. Changes that other processes make count from the next call.

    `actor` is who the audit log names for what is done through this object.
    """

    def __init__(self, store: Store, engine: Engine, actor: str | None = None) -> None:
        self.store = store
        self.engine = engine
        self._actor = actor
        self._voiceprints = Voiceprints(store, engine)
        self._loader = CandidateLoader(store, self._voiceprints)
        self.drafts = Drafts(store, engine, self._voiceprints, self._loader, actor)

    def __contains__(self, name: str) -> bool:
        """Whether they are enrolled, which somebody who is waiting is not."""
        return self.store.roster.stamp(name) is not None

    def list(self) -> list[Person]:
        return self.store.roster.all()

    def add(self, name: str, *, actor: str | None = None) -> Person:
        """A person who is waiting to enrol. They can be given rights, which count once `enrol` gives them a voice."""
        self.store.roster.add_waiting([name := clean_name(name)], actor=actor or self._actor)
        return self.store.roster.person(name)

    def check_name(self, name: str, *, replace: bool = False, reuse_name: bool = False) -> str:
        """The name as it would be enrolled. Call it before asking anyone to speak.

        A deleted person's name needs `reuse_name`, since the config may still give it doors and a card.
        """
        name = self.drafts.check_name(name, replace=replace)
        if not reuse_name and self.store.roster.was_used(name):
            raise NameReusedError(name)
        return name

    def enrol(
        self,
        name: str,
        takes: Sequence[Take],
        *,
        replace: bool = False,
        reuse_name: bool = False,
        consent: str = "",
        actor: str | None = None,
    ) -> Person:
        """`consent` is the statement that the person agreed to. A refusal leaves the store as it was.

        What a config gives an earlier bearer of the name passes to this person only with `reuse_name`.
        Warnings go to the log. To see them before anything is stored, use `drafts`.
        """
        draft = self.drafts.enrolment(name, takes, replace=replace, reuse_name=reuse_name)
        for warning in draft.warnings:
            _log.warning("%s", warning)
        return self.drafts.save(draft, consent=consent, actor=actor)

    def add_takes(self, name: str, takes: Sequence[Take], *, actor: str | None = None) -> Person:
        """Add takes of the same voice to an enrolment. The person keeps their rights and what was learnt."""
        return self.drafts.save(self.drafts.addition(name, takes), actor=actor)

    def delete(self, name: str, *, erase: bool = False, actor: str | None = None) -> None:
        """With `erase`, the same transaction takes them out of the audit log."""
        if erase:
            erasure.erase(self.store, name, "delete", actor=actor or self._actor)
        else:
            self.store.roster.delete(name, actor=actor or self._actor)
        self._voiceprints.forget_changed()

    def erase(self, name: str, *, enrolled: bool = False, actor: str | None = None) -> int:
        """Takes the name's deleted bearer out of the audit log, or its `enrolled` one. Returns how many entries."""
        return erasure.erase(self.store, name, "enrolled" if enrolled else "deleted", actor=actor or self._actor)

    def attempt(
        self,
        names: Names,
        *,
        prompt: str | None = None,
        rate: int = RATE,
        false_accept_rate: float = DEFAULT_FALSE_ACCEPT_RATE,
        audit: bool = True,
        uniform: bool = False,
    ) -> Attempt:
        """Verify one name, or identify among several, or among everyone with None.

        Without `audit`, the caller writes the log's entry. With `uniform`, every voice that fails is listened to for as
        long, so that the rejection does not show how near it was.
        """

        def log(verdict: Verdict) -> None:
            claimed = canonical(names) if isinstance(names, str) else None
            self.store.audit.record_decision(verdict, speaker=verdict.speaker or claimed, actor=self._actor)

        candidates = self._loader.load(names)
        inner = self.engine.attempt(
            candidates.voiceprints,
            [*candidates.cohort.values()],
            prompt=prompt,
            rate=rate,
            false_accept_rate=false_accept_rate,
            uniform=uniform,
        )
        return Attempt(inner, candidates, self.store, log if audit else None)

    def watch(self, names: Names, *, rate: int = RATE, false_accept_rate: float = DEFAULT_FALSE_ACCEPT_RATE) -> Watch:
        """A name that is not enrolled is an error, since its owner would be reported as somebody else."""
        if names is not None and not callable(names):
            names = [self.store.roster.require(name).name for name in ([names] if isinstance(names, str) else names)]
        return Watch(self.engine, self._loader, names, rate, false_accept_rate)

    def adapt(
        self, attempt: Attempt, *, confirmed: bool = False, interval: float = ADAPTATION_INTERVAL_SECONDS
    ) -> bool:
        """Learn from an accept, unless the last such was under `interval` seconds ago.

        `confirmed` says that a second credential has shown who it was. A near miss then counts too, and at any time.
        """
        if attempt.verdict is None:
            return False
        stamp, take = attempt.recognised, attempt.verdict.adaptation
        if confirmed and (near_miss := attempt.near_miss()):
            stamp, take = attempt.claimed, near_miss.take
        if stamp is None or take is None:
            return False
        last = self.store.roster.last_adapted(stamp.name)
        due = confirmed or last is None or abs(time.time() - last) >= interval
        return due and self.learn(stamp, dataclasses.replace(take, confirmed=confirmed))

    def learn(self, stamp: Stamp, take: Take) -> bool:
        """Stores an adaptation take, unless the person's takes have changed since `stamp`."""
        if not (takes := self.store.vault.takes(stamp)):
            return False
        kept = [*takes.adaptation, dataclasses.replace(take, time=time.time())]
        if (drop := surplus(kept)) is not None:
            del kept[drop]
        try:
            voiceprint = self.engine.enrol(takes.enrolment, kept, vetted=True)
        except EnrolmentError:
            return False
        built = self._voiceprints.serialise(voiceprint)
        return self.store.roster.adapt(stamp, take, built, drop=drop, actor=self._actor)

    def undo_adaptation(self, name: str, *, since: float = 0, actor: str | None = None) -> int:
        """Forget what was learnt from `since` on, in seconds since 1970. Returns the number of takes dropped."""
        return self.store.roster.undo_adaptation(name, since=since, actor=actor or self._actor)

    def stale(self) -> int:
        """How many people have no voiceprint for this engine yet."""
        return len(self.store.vault.stale(self.engine.fingerprint))

    def rebuild(self, processes: int = 1) -> Iterator[tuple[str, EnrolmentError | None]]:
        """Build the missing voiceprints, in so many processes. Yields each name, with the error if it failed."""
        for stamp in self._voiceprints.built_ahead(self.store.vault.stale(self.engine.fingerprint), processes):
            try:
                self._voiceprints.rebuild(stamp)
            except EnrolmentError as error:
                yield stamp.name, error
            else:
                yield stamp.name, None

    def rebuilding(self) -> AbstractContextManager[None]:
        """Build missing voiceprints on a thread. Meanwhile an attempt waits up to 8 s for those that it needs."""
        return self._voiceprints.rebuilding()

    def close(self) -> None:
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
