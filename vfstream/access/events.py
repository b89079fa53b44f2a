"""What doors report to observers in the same process. Times are seconds since the epoch."""

from dataclasses import dataclass
from typing import Literal

from vfstream.access.rules import ClaimKind
from vfstream.engine.outcome import Presence, Progress, Reason


@dataclass(frozen=True)
class Prompted:
    door: str
    id: str
    digits: str
    expires: float


@dataclass(frozen=True)
class Listening:
    """Audio counts from now on. At a door that speaks its prompts, this comes after playback."""

    door: str
    id: str


@dataclass(frozen=True)
class Extended:
    """The newest prompt expires later than was said."""

    door: str
    id: str
    expires: float


@dataclass(frozen=True)
class Decided:
    door: str
    id: str
    speaker: str | None
    """Who was recognised; in a rejection, who was claimed."""
    accepted: bool
    reason: Reason
    score: float | None
    """Also in a rejection, where it must not reach the person at the door."""
    speech_seconds: float
    time: float
    expires: float
    wait_seconds: float | None = None
    """Until a lockout ends."""
    detail: str = ""
    """With `audio_fault`: what is wrong with the audio."""
    fallback: tuple[ClaimKind, ...] = ()
    """With `no_match`: the credentials that the person may try next, however near the voice was."""

    @property
    def fault(self) -> bool:
        """Whether the door itself failed, so that the person should try again."""
        return self.reason in (Reason.AUDIO_FAULT, Reason.ERROR)


@dataclass(frozen=True)
class PresenceChanged:
    door: str
    presence: Presence
    time: float


@dataclass(frozen=True)
class HealthChanged:
    door: str
    problem: str | None


DoorEvent = Prompted | Listening | Extended | Decided | PresenceChanged | HealthChanged

DoorState = Literal["idle", "speaking", "listening", "watching"]


@dataclass(frozen=True)
class VisitView:
    """The visit in progress, as the person at the door may see it."""

    id: str
    speaker: str | None
    """Only for a claim by name."""
    digits: str | None
    prompts: int
    seconds_left: float
    """For the answer; 0 unless the door is listening."""


@dataclass(frozen=True)
class DoorView:
    """A door at this moment."""

    state: DoorState
    problem: str | None
    level_db: float | None
    """Below full scale; None while no audio is heard."""
    progress: Progress | None
