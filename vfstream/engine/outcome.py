"""What goes into an enrolment, and what comes out of an attempt."""

from dataclasses import dataclass, field
from enum import StrEnum

from vfstream.audio.units import Samples, as_samples
from vfstream.scoring.system import Bounds

NEAR_MISS_RATE = 0.05


@dataclass(frozen=True)
class Take:
    """One recording of a person, at the engine's rate."""

    samples: Samples = field(repr=False)
    digits: str = ""
    """The digits said, in order; empty for free speech."""
    label: str = "the recording"
    """What error messages call it, such as a file's name."""
    time: float = 0.0
    """Of an adaptation take, in seconds since 1970."""
    confirmed: bool = False
    """Of an adaptation take: whether a second credential showed whose it is."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "samples", as_samples(self.samples))


class Reason(StrEnum):
    MATCH = "match"
    CARD_ONLY = "card_only"
    FALLBACK = "fallback"
    NO_MATCH = "no_match"
    WRONG_PROMPT = "wrong_prompt"
    NO_SPEECH = "no_speech"
    TOO_SHORT = "too_short"
    NO_DIGITS = "no_digits"
    UNKNOWN_SPEAKER = "unknown_speaker"
    NOT_ALLOWED = "not_allowed"
    LOCKED_OUT = "locked_out"
    BUSY = "busy"
    CANCELLED = "cancelled"
    AUDIO_FAULT = "audio_fault"
    ERROR = "error"


@dataclass(frozen=True)
class Verdict:
    """The end of an attempt. Only an accept is true, so use `is None` to ask whether there is a verdict."""

    reason: Reason
    speaker: str | None = None
    """Who was recognised; None in a rejection."""
    score: float | None = None
    """The best candidate's voice score; None if no speech was scored."""
    speech_seconds: float = 0.0
    audio_seconds: float = 0.0
    prompt_ok: bool | None = None
    """Whether the first answer held the right digits; None without a prompt."""
    adaptation: Take | None = None
    """An accepted visit's right answers or free speech, which the voiceprint may learn from."""
    detail: str = ""
    """With AUDIO_FAULT: what is wrong with the audio, and how to put it right."""

    @property
    def accepted(self) -> bool:
        return self.reason in (Reason.MATCH, Reason.CARD_ONLY, Reason.FALLBACK)

    def __bool__(self) -> bool:
        return self.accepted


@dataclass(frozen=True)
class NearMiss:
    """A rejected attempt that a laxer door would have accepted. The verdict must not show that."""

    rate: float
    """A false accept rate at which it would have passed: NEAR_MISS_RATE, or a half of that, a quarter and so on."""
    take: Take


@dataclass(frozen=True)
class Again:
    """An answer has ended and the evidence does not suffice yet: give another prompt. It is false."""

    prompt_ok: bool
    """Whether this answer held the right digits."""

    def __bool__(self) -> bool:
        return False


@dataclass(frozen=True)
class Progress:
    """An attempt so far, for a display."""

    score: float | None
    bounds: Bounds
    speech_seconds: float


class Talker(StrEnum):
    VERIFIED = "verified"
    OTHER = "other"
    UNSURE = "unsure"
    SILENT = "silent"


@dataclass(frozen=True)
class Presence:
    """The result of background verification: who is talking."""

    state: Talker
    speaker: str | None = None
    score: float | None = None
