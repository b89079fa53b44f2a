"""Enrolments and added takes that have passed their checks and are not stored yet, and the warnings about them."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from vfstream.engine.attempt import AttemptScorer
from vfstream.engine.engine import MAX_COHORT, Engine
from vfstream.engine.enrolment import MAX_TAKES
from vfstream.engine.outcome import Take
from vfstream.engine.voiceprint import Voiceprint
from vfstream.errors import EnrolAfreshError, EnrolmentError
from vfstream.people.candidates import CandidateLoader
from vfstream.people.names import similar_names
from vfstream.people.voiceprints import Voiceprints
from vfstream.store import NameTakenError, Person, Store
from vfstream.store.vault import Stamp, StoredVoiceprint, Takes
from vfstream.text import clean_name

MAX_COMPARED = 1000
"""The members, newest first, whose voices a new one is compared with."""

_MAX_VOICE_WARNINGS = 3
_REBUILD_SECONDS = 3.0


class NameReusedError(EnrolmentError):
    command_hint = " (--reuse-name)"

    def __init__(self, name: str) -> None:
        self.reason = (
            f"{name} was the name of someone who was deleted or renamed, and the config may still give that name "
            "doors and a card"
        )
        super().__init__(f"{self.reason}; choose another name, or check the config and confirm this one")


@dataclass(frozen=True)
class Draft:
    name: str
    takes: Sequence[Take]
    voiceprint: StoredVoiceprint
    warnings: tuple[str, ...] = ()
    """Whole sentences, about names and voices that could be confused with this one."""
    replace: bool = False
    reuse_name: bool = False
    added_to: Stamp | None = None


class Drafts:
    """Making a draft takes about a second and stores nothing."""

    def __init__(
        self, store: Store, engine: Engine, voiceprints: Voiceprints, loader: CandidateLoader, actor: str | None
    ) -> None:
        self._store = store
        self._engine = engine
        self._voiceprints = voiceprints
        self._loader = loader
        self._actor = actor

    def check_name(self, name: str, *, replace: bool) -> str:
        name = clean_name(name)
        if not replace and self._store.roster.stamp(name) is not None:
            raise NameTakenError(name)
        return name

    def name_warnings(self, name: str) -> tuple[str, ...]:
        """About people's names that differ from this one only in case, accents or punctuation."""
        similar = map(self._store.roster.find, similar_names(name, self._store.roster.names()))
        return tuple(
            f"{other.name} is {'enrolled already' if other.has_voice else 'waiting to enrol'}, and {name} will be a "
            "separate person."
            for other in filter(None, similar)
        )

    def enrolment(self, name: str, takes: Sequence[Take], *, replace: bool = False, reuse_name: bool = False) -> Draft:
        _check_type(takes)
        name = self.check_name(name, replace=replace)
        built = self._voiceprints.serialise(self._engine.enrol(takes))
        warnings = self.name_warnings(name) + self._voice_warnings(name, takes)
        if not reuse_name and self._store.roster.was_used(name):
            warnings += (f"{name} was somebody else's name, so a config's lists and cards for it do not count yet.",)
        return Draft(name, takes, built, warnings, replace, reuse_name)

    def check_room(self, name: str, count: int) -> tuple[Stamp, Takes]:
        """The person and their takes, if `count` more fit. Call it before asking anyone to speak."""
        stamp = self._store.roster.require(name)
        if (stored := self._store.vault.takes(stamp)) is None:
            raise _changed(stamp)
        if not count:
            raise EnrolmentError("there are no takes to add")
        if len(stored.enrolment) + count > MAX_TAKES:
            raise EnrolAfreshError(
                f"an enrolment holds {MAX_TAKES} takes at most, and that of {stamp.name} has {len(stored.enrolment)}; "
                "add fewer, or enrol afresh"
            )
        return stamp, stored

    def addition(self, name: str, takes: Sequence[Take]) -> Draft:
        """New takes are compared with the first ones alone, so no chain of additions leads to another voice."""
        _check_type(takes)
        stamp, stored = self.check_room(name, len(takes))
        anchor = self._engine.enrol(self._engine.vetter.anchor_takes(stored.enrolment), vetted=True)
        cohort = self._loader.load(stamp.name).cohort
        self._engine.vetter.check_addition(takes, stored.enrolment, anchor, [*cohort.values()])
        voiceprint = self._engine.enrol([*stored.enrolment, *takes], stored.adaptation, vetted=True)
        return Draft(stamp.name, takes, self._voiceprints.serialise(voiceprint), added_to=stamp)

    def trial(self, draft: Draft, prompt: str, false_accept_rate: float) -> AttemptScorer:
        """An attempt on the voiceprint as it would be stored."""
        others = [stamp for stamp in self._store.roster.stamps(limit=MAX_COHORT) if stamp.name != draft.name]
        cohort = [*self._voiceprints.peek(others, time.monotonic() + _REBUILD_SECONDS).values()]
        candidates = {draft.name: Voiceprint.from_bytes(draft.voiceprint.data)}
        return self._engine.attempt(candidates, cohort, prompt=prompt, false_accept_rate=false_accept_rate)

    def save(
        self,
        draft: Draft,
        *,
        consent: str = "",
        actor: str | None = None,
        transaction: AbstractContextManager[object] | None = None,
    ) -> Person:
        """`consent` is the statement that the person agreed to. Added takes fall under that of their enrolment.

        A caller's `transaction` is entered only after the comparison with every other voice, so no door waits for that.
        """
        roster, actor = self._store.roster, actor or self._actor
        if draft.added_to is None:
            name = self.check_name(draft.name, replace=draft.replace)
            naming = {"replace": draft.replace, "reuse_name": draft.reuse_name}
            voiceprint = self._voiceprints.with_similar(name, draft.voiceprint)
            with transaction or nullcontext():
                return roster.add(name, draft.takes, voiceprint, consent=consent, actor=actor, **naming)
        with transaction or nullcontext():
            if not roster.add_takes(draft.added_to, draft.takes, draft.voiceprint, actor=actor):
                raise _changed(draft.added_to)
        return roster.person(draft.name)

    def _voice_warnings(self, name: str, takes: Sequence[Take]) -> tuple[str, ...]:
        stamps = [stamp for stamp in reversed(self._store.roster.stamps()) if stamp.name != name][:MAX_COMPARED]
        members = self._voiceprints.peek(stamps, time.monotonic() + _REBUILD_SECONDS)
        found = self._engine.vetter.resemblances(takes, {stamp.name: member for stamp, member in members.items()})
        return tuple(
            f"This voice seems to be enrolled already, as {other}. A door may turn away a person who has two names."
            if same_voice
            else f"This voice is close to that of {other}. A door may confuse the two, or turn them away more often."
            for other, same_voice in found[:_MAX_VOICE_WARNINGS]
        )


def _check_type(takes: object) -> None:
    if not isinstance(takes, Sequence) or not all(isinstance(take, Take) for take in takes):
        raise EnrolmentError("the takes must be a list of Take; make each with Take(samples) or read_take(path)")


def _changed(stamp: Stamp) -> EnrolmentError:
    return EnrolmentError(f"the enrolment of {stamp.name} has changed meanwhile, so nothing was added; try again")
