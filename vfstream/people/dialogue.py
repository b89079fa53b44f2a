"""The steps of enrolling someone who is at a microphone. The terminal and the console do the asking and recording."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vfstream.audio.units import Samples
from vfstream.engine.enrolment import STRINGS
from vfstream.engine.outcome import Take
from vfstream.errors import EnrolmentError
from vfstream.people.people import People

FREE_SPEECH = ("",) * STRINGS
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


class EnrolmentDialogue:
    """Until `enrolled`: record what `request` asks for and `submit` it, or call `enrol` if there is no request.

    Nothing is stored before every take is good. The dialogue gives up, by raising the EnrolmentError, when one take
    is refused `tries` times in a row or the whole set `tries` times; with None it never does. The constructor and
    both methods block, on the store or the engine.
    """

    def __init__(
        self,
        people: People,
        name: str,
        prompts: Sequence[str],
        *,
        replace: bool = False,
        consent: str = "",
        actor: str | None = None,
        tries: int | None = TRIES,
    ) -> None:
        self.name = people.check_name(name, replace=replace)
        self.prompts = tuple(prompts)
        self.enrolled = False
        self._people = people
        self._replace = replace
        self._consent = consent
        self._actor = actor
        self._tries = tries
        self._requests = [TakeRequest(index, digits) for index, digits in enumerate(prompts)]
        self._takes: dict[int, Take] = {}
        self._refused_sets = 0

    @property
    def request(self) -> TakeRequest | None:
        """The take to record next, or None once there is a good one for each prompt."""
        return self._requests[0] if self._requests else None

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

    def enrol(self) -> None:
        """Store the person. If the takes do not agree, request the one that is to blame again."""
        if self._requests:
            raise RuntimeError("a take is still to be recorded")
        takes = [self._takes[index] for index in range(len(self.prompts))]
        try:
            self._people.enrol(self.name, takes, replace=self._replace, consent=self._consent, actor=self._actor)
        except EnrolmentError as error:
            self._refused_sets += 1
            blamed = next((index for index, take in enumerate(takes) if take is error.take), None)
            if blamed is None or self._gives_up(self._refused_sets):
                raise
            self._requests.append(TakeRequest(blamed, self.prompts[blamed], str(error)))
        else:
            self.enrolled = True

    def _gives_up(self, refusals: int) -> bool:
        return self._tries is not None and refusals >= self._tries
