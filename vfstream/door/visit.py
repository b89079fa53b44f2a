"""One door's visits, from claim to decision: `handle(event, now)` returns what to do.

Invariants:
- Every claim ends in exactly one Decide, and a door has one visit at a time.
- A prompt is paid for before it is issued (Admit), so a crash or a walk-away costs a strike too. Only right digits
  carry the strike over to the next prompt, and only an accept takes it back.
- Listen comes after the prompt has been shown or spoken. Only a verdict on what was heard since then, in time, and
  for the person claimed, can accept.

`now` is monotonic, in seconds.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto

from vfstream.door.prompts import new_prompt
from vfstream.door.rules import Claim, Rules
from vfstream.door.signals import (
    Action,
    Admit,
    Admitted,
    Ask,
    Claimed,
    Conclude,
    Decide,
    Event,
    Failed,
    Listen,
    Spoken,
    Stopped,
    Tick,
)
from vfstream.engine.attempt import MAX_PROMPTS
from vfstream.engine.outcome import Again, Reason, Verdict

SCORING_SECONDS = 10.0
"""How long after an answer's end its verdict may come."""


class Phase(Enum):
    ADMITTING = auto()
    SPEAKING = auto()
    LISTENING = auto()
    CONCLUDING = auto()


@dataclass
class Visit:
    claim: Claim
    deadline: float = 0.0
    phase: Phase = Phase.ADMITTING
    prompts: tuple[str, ...] = ()
    last_answer: bool = False

    @property
    def digits(self) -> str | None:
        return self.prompts[-1] if self.prompts else None


class VisitStateMachine:
    def __init__(self, rules: Rules, prompt: Callable[[], str] = new_prompt) -> None:
        self._rules = rules
        self._new_prompt = prompt
        self.visit: Visit | None = None

    @property
    def deadline(self) -> float | None:
        """When a Tick is due."""
        return self.visit.deadline if self.visit else None

    def handle(self, event: Event, now: float) -> list[Action]:
        if isinstance(event, Claimed):
            return self._claimed(event, now)
        if (visit := self.visit) is None:
            return []
        hearing = visit.phase in (Phase.LISTENING, Phase.CONCLUDING)
        match event:
            case Failed():
                return self._decide(visit, Verdict(event.reason), event.detail)
            case Admitted(Reason.LOCKED_OUT) if visit.phase is Phase.ADMITTING and len(visit.prompts) > 1:
                return self._conclude(visit, now, last=True)
            case Admitted() if visit.phase is Phase.ADMITTING:
                return self._decide(visit, Verdict(event.refusal)) if event.refusal else self._ask(visit, now)
            case Spoken() if visit.phase is Phase.SPEAKING:
                return self._listen(visit, now)
            case Stopped() if visit.phase is Phase.LISTENING:
                return self._conclude(visit, now, last=False)
            case Tick() if now >= visit.deadline:
                return self._expired(visit, event, now)
            case Again() if hearing and self._rules.prompted and not visit.last_answer:
                return self._again(visit, event, now)
            case Verdict() if hearing:
                return self._judged(visit, event, now)
        return []

    def _claimed(self, event: Claimed, now: float) -> list[Action]:
        claim, person = event.claim, self._rules.person(event.claim)
        if refusal := self._rules.refusal(claim, enrolled=event.enrolled) or (self.visit and Reason.BUSY):
            return [Decide(claim, person, Verdict(refusal), ends_visit=False)]
        self.visit = Visit(claim)
        return self._admit(self.visit, now, strike=True)

    def _admit(self, visit: Visit, now: float, *, strike: bool) -> list[Action]:
        first = not visit.prompts
        if self._rules.prompted:
            visit.prompts += (next(digits for digits in iter(self._new_prompt, None) if digits not in visit.prompts),)
        visit.phase, visit.deadline = Phase.ADMITTING, now + SCORING_SECONDS
        return [Admit(visit.claim, self._rules.subjects(visit.claim) if strike else (), visit.digits, first)]

    def _ask(self, visit: Visit, now: float) -> list[Action]:
        if not self._rules.prompted:
            return self._listen(visit, now)
        ask = Ask(visit.claim, visit.prompts[-1], self._rules.say_seconds + self._rules.answer_seconds)
        if not self._rules.say_seconds:
            return [*self._listen(visit, now), ask]
        visit.phase, visit.deadline = Phase.SPEAKING, now + self._rules.say_seconds
        return [ask]

    def _listen(self, visit: Visit, now: float) -> list[Action]:
        visit.phase, visit.deadline = Phase.LISTENING, now + self._rules.answer_seconds
        return [Listen(visit.claim, visit.digits, visit.deadline)]

    def _expired(self, visit: Visit, tick: Tick, now: float) -> list[Action]:
        if visit.phase is Phase.SPEAKING:
            return self._listen(visit, now)
        if visit.phase is Phase.LISTENING and now < visit.deadline + SCORING_SECONDS:
            return self._conclude(visit, now, last=not tick.heard_speech)
        return self._decide(visit, Verdict(Reason.ERROR), "the engine or the store took too long")

    def _conclude(self, visit: Visit, now: float, *, last: bool) -> list[Action]:
        # Silence ends the visit: nobody is there to read another prompt.
        visit.last_answer = last or not self._rules.prompted
        visit.phase, visit.deadline = Phase.CONCLUDING, now + SCORING_SECONDS
        return [Conclude(last=visit.last_answer)]

    def _again(self, visit: Visit, again: Again, now: float) -> list[Action]:
        if len(visit.prompts) >= MAX_PROMPTS:
            return self._conclude(visit, now, last=True)
        return self._admit(visit, now, strike=not again.prompt_ok)

    def _judged(self, visit: Visit, verdict: Verdict, now: float) -> list[Action]:
        if not verdict.accepted:
            return self._decide(visit, verdict)
        if now > visit.deadline + (SCORING_SECONDS if visit.phase is Phase.LISTENING else 0):
            return self._decide(visit, Verdict(Reason.ERROR), "the verdict came too late")
        if not self._rules.admits(visit.claim, verdict.speaker):
            return self._decide(visit, Verdict(Reason.NOT_ALLOWED))
        return self._decide(visit, verdict if self._rules.adapt else replace(verdict, adaptation=None))

    def _decide(self, visit: Visit, verdict: Verdict, detail: str = "") -> list[Action]:
        self.visit = None
        person = verdict.speaker if verdict.accepted else self._rules.person(visit.claim)
        forgiven = self._rules.subjects(visit.claim) if verdict.accepted else ()
        return [Decide(visit.claim, person, verdict, ends_visit=True, forgiven=forgiven, detail=detail)]
