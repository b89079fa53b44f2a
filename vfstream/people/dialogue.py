"""The steps of enrolling someone who is at a microphone. The terminal and the console do the asking and recording."""

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from vfstream.audio.units import Samples
from vfstream.engine.attempt import AttemptScorer
from vfstream.engine.enrolment import LINES, MixedVoicesError
from vfstream.engine.outcome import Take
from vfstream.errors import EnrolmentError
from vfstream.people.drafts import Draft
from vfstream.people.people import People

FREE_SPEECH = ("",) * LINES
"""The prompts of an enrolment without digits."""
TRIES = 3


@dataclass(frozen=True)
class TakeRequest:
    index: int
    digits: str
    """Empty for free speech."""
    refusal: str | None = None
    """Why the last recording of this take cannot be used."""
    refusals: int = 0
    """How many recordings of it in a row `submit` has refused."""
    offer_start_over: bool = False
    """Recording one take again has not helped, so the fault may lie in the others."""


class EnrolmentDialogue:
    """Until `enrolled`: `submit` a recording while there is a `request`, `prepare` until `ready`, and then `enrol`.

    Only `enrol` stores anything. With `add`, the takes are added to the enrolment of `name`. The dialogue gives up, by
    raising the EnrolmentError, when one take is refused `tries` times in a row or the whole set `tries` times; with
    None it never does. The constructor, `submit`, `prepare` and `enrol` block, on the store or the engine.
    """

    def __init__(
        self,
        people: People,
        name: str,
        prompts: Sequence[str],
        *,
        replace: bool = False,
        add: bool = False,
        reuse_name: bool = False,
        consent: str = "",
        actor: str | None = None,
        tries: int | None = TRIES,
    ) -> None:
        if add:
            self.name = people.drafts.check_room(name, len(prompts))[0].name
        else:
            self.name = people.check_name(name, replace=replace, reuse_name=reuse_name)
        self.prompts = tuple(prompts)
        self.enrolled = False
        self._people = people
        self._add = add
        self._naming = {"replace": replace, "reuse_name": reuse_name}
        self._consent = consent
        self._actor = actor
        self._tries = tries
        self._name_warnings = () if add else people.drafts.name_warnings(self.name)
        self._cancelled = threading.Event()
        self._draft: Draft | None = None
        self._takes: dict[int, Take] = {}
        self._refused_sets = 0
        self._request(range(len(prompts)))

    @property
    def request(self) -> TakeRequest | None:
        """The take to record next, or None once there is a good one for each prompt."""
        return self._requests[0] if self._requests else None

    @property
    def ready(self) -> bool:
        """Whether the takes agree and the voiceprint is built."""
        return self._draft is not None

    @property
    def warnings(self) -> tuple[str, ...]:
        """Whole sentences: from the start about similar names, and once `ready` about similar voices too."""
        return self._draft.warnings if self._draft else self._name_warnings

    def submit(self, samples: Samples) -> None:
        """Check the recording of the requested take, at 16 kHz."""
        request = self._requests[0]
        take = Take(samples, request.digits, f"take {request.index + 1}")
        try:
            self._people.engine.check(take)
        except EnrolmentError as error:
            if self._gives_up(request.refusals + 1):
                raise
            self._requests[0] = replace(request, refusal=str(error), refusals=request.refusals + 1)
        else:
            self._takes[request.index] = take
            del self._requests[0]

    def refuse(self, why: str) -> None:
        """The requested take could not be recorded. It is requested again, and the others are kept."""
        self._requests[0] = replace(self._requests[0], refusal=why)

    def prepare(self) -> None:
        """Compare the takes and build the voiceprint. If they do not agree, request those that are to blame again."""
        if self._requests:
            raise RuntimeError("a take is still to be recorded")
        takes, drafts = [self._takes[index] for index in range(len(self.prompts))], self._people.drafts
        try:
            self._draft = (
                drafts.addition(self.name, takes) if self._add else drafts.enrolment(self.name, takes, **self._naming)
            )
        except EnrolmentError as error:
            self._refused_sets += 1
            blamed = [index for index, take in enumerate(takes) if take is error.take]
            if not (blamed or isinstance(error, MixedVoicesError)) or self._gives_up(self._refused_sets):
                raise
            self._request(blamed or range(len(takes)))
            offer = bool(blamed) and self._refused_sets > 1
            self._requests[0] = replace(self._requests[0], refusal=str(error), offer_start_over=offer)

    def trial(self, prompt: str, false_accept_rate: float) -> AttemptScorer:
        """Once `ready`: an attempt on the voiceprint, before it is stored."""
        if self._draft is None:
            raise RuntimeError("the voiceprint is not built yet")
        return self._people.drafts.trial(self._draft, prompt, false_accept_rate)

    def enrol(self, transaction: AbstractContextManager[object] | None = None) -> None:
        """Store the person, after `prepare` if that is still to do and finds nothing to record again."""
        if not self.ready:
            self.prepare()
        if self._draft and not self._cancelled.is_set():
            self._people.drafts.save(self._draft, consent=self._consent, actor=self._actor, transaction=transaction)
            self.enrolled = True

    def start_over(self) -> None:
        """Request every take again."""
        self._draft, self._refused_sets = None, 0
        self._request(range(len(self.prompts)))

    def cancel(self) -> None:
        """From any thread. Nothing is stored, unless `enrol` has already begun to write."""
        self._cancelled.set()

    def _request(self, indices: Sequence[int]) -> None:
        self._requests = [TakeRequest(index, self.prompts[index]) for index in indices]

    def _gives_up(self, refusals: int) -> bool:
        return self._tries is not None and refusals >= self._tries
