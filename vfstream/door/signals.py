"""What happens at a door (events), and what the door does about it (actions)."""

from dataclasses import dataclass

from vfstream.door.lockout import Subject
from vfstream.door.rules import Claim
from vfstream.engine.outcome import Again, Reason, Verdict


@dataclass(frozen=True)
class Claimed:
    """A claim whose id has not been seen before."""

    claim: Claim
    enrolled: bool
    """Whether the person that it names is."""


@dataclass(frozen=True)
class Admitted:
    """The reply to Admit."""

    refusal: Reason | None = None


@dataclass(frozen=True)
class Spoken:
    """Playback of the prompt has ended."""


@dataclass(frozen=True)
class Stopped:
    """The sender has stopped sending audio, after some speech."""


@dataclass(frozen=True)
class Tick:
    heard_speech: bool = False


@dataclass(frozen=True)
class Failed:
    """The visit cannot go on."""

    reason: Reason
    detail: str


Event = Claimed | Admitted | Spoken | Stopped | Tick | Failed | Again | Verdict


@dataclass(frozen=True)
class Admit:
    """Reserve the door among the nodes and give each subject a strike, unless one is locked out."""

    claim: Claim
    subjects: tuple[Subject, ...]
    digits: str | None
    """The prompt that this pays for."""
    first: bool


@dataclass(frozen=True)
class Ask:
    """Show or speak a prompt."""

    claim: Claim
    digits: str
    seconds: float
    """Until it expires, at the latest."""


@dataclass(frozen=True)
class Listen:
    """Score the audio that arrives from now on; without digits, from the claim on."""

    claim: Claim
    digits: str | None
    until: float


@dataclass(frozen=True)
class Conclude:
    """Stop listening, and judge what was heard."""

    last: bool
    """Whether no further prompt may follow."""


@dataclass(frozen=True)
class Decide:
    """Write the decision to the audit log, then publish it."""

    claim: Claim
    speaker: str | None
    verdict: Verdict
    ends_visit: bool
    """False for a claim that is turned down without touching the visit in progress."""
    forgiven: tuple[Subject, ...] = ()
    detail: str = ""


Action = Admit | Ask | Listen | Conclude | Decide
