"""One door's visits, from claim to decision: `handle(event, now)` returns what to do.

All that a door knows about the visit in progress is in `Visit`. Invariants:
- Every claim ends in exactly one Match or Reject, and a door has one visit at a time.
- A prompt costs a strike before it is issued (Admit). The visit's Ending says which strikes are taken back, and never
  takes back the strike of an answer that could have opened the door.
- A card or a PIN takes the door over from a visit that has neither.
- Listen takes no audio from before the prompt. Only a verdict on that prompt's answer can end in a Match.
  A Match needs no prompt of its own only for a card whose holder has a pass, or a credential after a near miss.
- An answer's time grows only with speech, and by `MAX_EXTENSION_SECONDS` at most.
- A Match opens nothing. `commit.py` decides whether it becomes an accept.

All times are monotonic, in seconds.
"""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from vfstream.access.lockout import Ending
from vfstream.access.rules import Claim, ClaimKind, RejectedVisit, Rules, new_prompt
from vfstream.engine.outcome import Again, Reason, Verdict
from vfstream.engine.playback import SHORTEST_PLAYBACK_SECONDS
from vfstream.engine.prompted import MAX_PROMPTS

SCORING_SECONDS = 10.0
"""How long after an answer's end its verdict may come."""
NEXT_DIGIT_SECONDS = 5.0
"""The time that is left, at least, after a right digit."""
MAX_EXTENSION_SECONDS = 20.0

_FIRST_DIGITS_SECONDS = 3.0
"""The time that is left, at least, when somebody starts to speak."""
_MIN_EXTENSION_SECONDS = 0.5
_FAULTS = (Reason.AUDIO_FAULT, Reason.ERROR, Reason.BUSY)


# Events. Those about an answer carry its prompt's digits, so that a late one cannot count for the next answer.


@dataclass(frozen=True)
class Claimed:
    """A claim whose id has not been seen before."""

    claim: Claim
    refusal: Reason | None = None
    """By the door's rules and the store."""
    arrived: float = 0.0
    wait_seconds: float | None = None
    card_only: bool = False
    """Whether it is the card of somebody who has a pass."""
    confirms: RejectedVisit | None = None
    """The near miss for which it is the second credential."""


@dataclass(frozen=True)
class Admitted:
    """The reply to Admit."""

    refusal: Reason | None = None
    wait_seconds: float | None = None


@dataclass(frozen=True)
class PlaybackEnded:
    """A loudspeaker's report, which counts if it holds the prompt's token."""

    report: bytes
    arrived: float


@dataclass(frozen=True)
class SpeechStarted:
    digits: str | None


@dataclass(frozen=True)
class RightSoFar:
    """More has been said, and the answer is the prompt's first digits."""

    digits: str | None


@dataclass(frozen=True)
class StreamStopped:
    digits: str | None
    right_so_far: bool = False


@dataclass(frozen=True)
class Scored:
    digits: str | None
    outcome: Verdict | Again
    audio_arrived: float
    """When the audio that brought the outcome did."""


@dataclass(frozen=True)
class Tick:
    """The deadline may have passed."""


@dataclass(frozen=True)
class Failed:
    """The visit cannot go on."""

    reason: Reason
    detail: str


@dataclass(frozen=True)
class Cancelled:
    claim_id: str | None = None
    """None is whichever visit is in progress."""


VisitEvent = (
    Claimed | Admitted | PlaybackEnded | SpeechStarted | RightSoFar | StreamStopped | Scored | Tick | Failed | Cancelled
)


@dataclass(frozen=True)
class Admit:
    """Reserve the door among the nodes and give each subject a strike, unless one is locked out."""

    claim: Claim
    digits: str | None
    number: int
    """Of the prompt, from 1."""
    backoff: bool
    """False after right digits: the strike then counts only towards the allowance of answers."""


@dataclass(frozen=True)
class Prompt:
    """Show or speak the digits."""

    claim: Claim
    digits: str
    seconds: float
    """Until it expires, unless it is extended."""
    token: str


@dataclass(frozen=True)
class Listen:
    """Score the audio that arrives until `until`: from now on, or from an earlier `since`."""

    claim: Claim
    digits: str | None
    since: float | None
    until: float
    playback_seconds: float = 0.0
    """For so long after `since`, the audio may hold the door's own voice."""


@dataclass(frozen=True)
class Extend:
    """Listen until a later time, keep the door for that long, and say so."""

    claim: Claim
    until: float


@dataclass(frozen=True)
class EndAnswer:
    """Stop listening, and score what has come."""

    last: bool
    """Whether no further prompt may follow."""


@dataclass(frozen=True)
class Match:
    """The engine has recognised somebody, and the visit is over."""

    claim: Claim
    verdict: Verdict
    audio_arrived: float
    due: float
    """The last moment at which the prompt allows a verdict."""
    confirms: RejectedVisit | None = None


@dataclass(frozen=True)
class Reject:
    claim: Claim
    verdict: Verdict
    detail: str = ""
    ends_visit: bool = True
    """False for a claim that is turned down without touching the visit in progress."""
    audio_arrived: float | None = None
    ending: Ending | None = None
    """None where no strike is taken back."""
    wait_seconds: float | None = None
    """Until a lockout ends."""
    fallback: tuple[ClaimKind, ...] = ()
    """The second credentials to offer."""

    def __post_init__(self) -> None:
        if self.verdict.accepted:
            raise ValueError("a rejection cannot carry an accepted verdict")


Action = Admit | Prompt | Listen | Extend | EndAnswer | Match | Reject


class Phase(Enum):
    ADMITTING = auto()
    SPEAKING = auto()
    LISTENING = auto()
    SCORING = auto()


@dataclass
class Visit:
    claim: Claim
    claimed_at: float
    deadline: float = 0.0
    phase: Phase = Phase.ADMITTING
    prompts: tuple[str, ...] = ()
    token: str = ""
    prompted_at: float = 0.0
    latest: float = 0.0
    """To which the answer's deadline can be extended."""
    speech: bool = False
    """Whether the current answer holds any."""
    last_answer: bool = False
    scored: int = 0
    """The answers that the engine has finished with."""

    @property
    def digits(self) -> str | None:
        return self.prompts[-1] if self.prompts else None


class VisitStateMachine:
    def __init__(self, rules: Rules, prompt: Callable[[], str] = new_prompt, *, playback_reported: bool = True) -> None:
        self._playback_reported = playback_reported
        self._rules = rules
        self._new_prompt = prompt
        self.visit: Visit | None = None

    @property
    def deadline(self) -> float | None:
        """When a Tick is due."""
        return self.visit.deadline if self.visit else None

    @property
    def phase(self) -> Phase | None:
        return self.visit.phase if self.visit else None

    def handle(self, event: VisitEvent, now: float) -> list[Action]:
        if isinstance(event, Claimed):
            return self._claimed(event, now)
        if (visit := self.visit) is None:
            return []
        answering = visit.phase in (Phase.LISTENING, Phase.SCORING)
        match event:
            case Failed():
                return self._reject(visit, Verdict(event.reason), event.detail)
            case Cancelled() if event.claim_id in (None, visit.claim.id):
                return self._reject(visit, Verdict(Reason.CANCELLED))
            case Admitted(Reason.LOCKED_OUT) if visit.phase is Phase.ADMITTING and len(visit.prompts) > 1:
                visit.prompts = visit.prompts[:-1]  # it was never issued
                return self._end_answer(visit, now, last=True)
            case Admitted(Reason() as refusal) if visit.phase is Phase.ADMITTING:
                return self._reject(visit, Verdict(refusal), wait_seconds=event.wait_seconds)
            case Admitted() if visit.phase is Phase.ADMITTING:
                return self._prompt(visit, now)
            case PlaybackEnded() if visit.phase is Phase.SPEAKING and visit.token.encode() in event.report:
                return self._listen(visit, now, since=event.arrived)
            case SpeechStarted(visit.digits) if answering:
                visit.speech = True
                return self._extend(visit, now + min(_FIRST_DIGITS_SECONDS, self._rules.answer_seconds))
            case RightSoFar(visit.digits):
                return self._extend(visit, now + NEXT_DIGIT_SECONDS)
            # A sender that gates its audio also stops after a noise, and in a pause between digits.
            case StreamStopped(visit.digits, right_so_far=False) if visit.phase is Phase.LISTENING and visit.speech:
                return self._end_answer(visit, now, last=False)
            case Tick() if now >= visit.deadline:
                return self._expired(visit, now)
            case Scored(visit.digits, Again() as again) if answering and not visit.last_answer:
                return self._again(visit, again, now)
            case Scored(visit.digits, Verdict() as verdict) if answering:
                return self._scored(visit, verdict, event.audio_arrived)
        return []

    def _claimed(self, event: Claimed, now: float) -> list[Action]:
        claim, refusal, visit = event.claim, event.refusal, self.visit
        if visit and not (claim.has_credential and not visit.claim.has_credential):
            # The strike of the visit in progress may yet be taken back.
            refusal = Reason.BUSY if refusal in (None, Reason.LOCKED_OUT) else refusal
        if refusal:
            wait = event.wait_seconds if refusal is Reason.LOCKED_OUT else None
            return [Reject(claim, Verdict(refusal), ends_visit=False, wait_seconds=wait)]
        ended = self._reject(visit, Verdict(Reason.BUSY)) if visit else []
        if event.confirms or event.card_only:
            verdict = Verdict(Reason.FALLBACK if event.confirms else Reason.CARD_ONLY, claim.holder)
            return [*ended, Match(claim, verdict, event.arrived, now + SCORING_SECONDS, event.confirms)]
        self.visit = Visit(claim, event.arrived)
        return [*ended, *self._admit(self.visit, now, backoff=True)]

    def _admit(self, visit: Visit, now: float, *, backoff: bool) -> list[Action]:
        if self._rules.prompted:
            visit.prompts += (next(digits for digits in iter(self._new_prompt, None) if digits not in visit.prompts),)
        visit.phase, visit.deadline, visit.speech = Phase.ADMITTING, now + SCORING_SECONDS, False
        return [Admit(visit.claim, visit.digits, visit.scored + 1, backoff)]

    def _prompt(self, visit: Visit, now: float) -> list[Action]:
        if visit.digits is None:
            return self._listen(visit, now, since=visit.claimed_at)
        visit.token = secrets.token_hex(16)
        prompt = Prompt(visit.claim, visit.digits, self._rules.say_seconds + self._rules.answer_seconds, visit.token)
        if not self._rules.say_seconds:
            return [*self._listen(visit, now), prompt]
        wait = self._rules.say_seconds
        wait = wait if self._playback_reported else min(wait, SHORTEST_PLAYBACK_SECONDS)
        visit.phase, visit.deadline, visit.prompted_at = Phase.SPEAKING, now + wait, now
        return [prompt]

    def _listen(self, visit: Visit, now: float, *, since: float | None = None, playback: float = 0.0) -> list[Action]:
        visit.phase, visit.deadline = Phase.LISTENING, now + self._rules.answer_seconds
        visit.latest = visit.deadline + MAX_EXTENSION_SECONDS
        return [Listen(visit.claim, visit.digits, since, visit.deadline, playback)]

    def _extend(self, visit: Visit, until: float) -> list[Action]:
        until = min(until, visit.latest)
        if visit.phase is not Phase.LISTENING or not visit.digits or until < visit.deadline + _MIN_EXTENSION_SECONDS:
            return []
        visit.deadline = until
        return [Extend(visit.claim, until)]

    def _expired(self, visit: Visit, now: float) -> list[Action]:
        if visit.phase is Phase.SPEAKING:
            # No report has come, so the engine has to tell the answer from the door's own voice.
            playback = self._rules.say_seconds
            return self._listen(visit, visit.prompted_at + playback, since=visit.prompted_at, playback=playback)
        if visit.phase is Phase.LISTENING and now < visit.deadline + SCORING_SECONDS:
            # Silence ends the visit: nobody is there to read another prompt.
            return self._end_answer(visit, now, last=not visit.speech)
        return self._reject(visit, Verdict(Reason.ERROR), "the engine or the store took too long")

    def _end_answer(self, visit: Visit, now: float, *, last: bool) -> list[Action]:
        visit.last_answer = last or not self._rules.prompted
        visit.phase, visit.deadline = Phase.SCORING, now + SCORING_SECONDS
        return [EndAnswer(last=visit.last_answer)]

    def _again(self, visit: Visit, again: Again, now: float) -> list[Action]:
        visit.scored += 1
        if not 0 < len(visit.prompts) < MAX_PROMPTS:
            return self._end_answer(visit, now, last=True)
        return self._admit(visit, now, backoff=not again.prompt_ok)

    def _scored(self, visit: Visit, verdict: Verdict, audio_arrived: float) -> list[Action]:
        if not verdict.accepted:
            silent = visit.last_answer and not visit.speech
            if verdict.reason in (Reason.NO_SPEECH, Reason.TOO_SHORT):
                visit.scored = 0
            elif verdict.reason not in _FAULTS and not silent:
                visit.scored += 1
            return self._reject(visit, verdict, audio_arrived=audio_arrived)
        self.visit = None
        due = visit.deadline + (SCORING_SECONDS if visit.phase is Phase.LISTENING else 0)
        return [Match(visit.claim, verdict, audio_arrived, due)]

    def _reject(
        self,
        visit: Visit,
        verdict: Verdict,
        detail: str = "",
        audio_arrived: float | None = None,
        wait_seconds: float | None = None,
    ) -> list[Action]:
        self.visit = None
        ending = Ending(visit.scored, fault=verdict.reason in _FAULTS)
        return [Reject(visit.claim, verdict, detail, True, audio_arrived, ending, wait_seconds)]
