"""One entry under `doors`."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from vfstream.access.rules import ClaimKind, Rules, card_key
from vfstream.audio.pcm import MAX_CHANNELS, Encoding, Format
from vfstream.audio.resample import MAX_RATE, MIN_RATE
from vfstream.config.actions import SayConfig, UnlockConfig
from vfstream.config.rtsp import RtspUrl, rtsp_conflicts
from vfstream.config.section import Conflicts, File, Level, PersonName, Port, Section, Topic
from vfstream.config.wyoming import ASSIST_KEYS, ListenHost, Networks, Server, listening_conflicts
from vfstream.errors import VfstreamError
from vfstream.scoring.system import check_false_accept_rate

_PCM_KEYS = {"rate", "format", "channels"}
_SOURCE_KEYS = {
    "mqtt": {"topic", "always", *_PCM_KEYS},
    "hermes": {"site", "always"},
    "microphone": {"device", "rate", "channels", "always"},
    "pipe": {"command", "path", "always", *_PCM_KEYS},
    "rtsp": {"url", "password_file", "always"},
    "panel": {"rate"},
    "wyoming": {"host", "port", "allow_from"},
}


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) and value != "all" else value


def _everyone(value: object) -> object:
    if value is None:
        raise ValueError("list the people who may pass, or write `all`")
    if isinstance(value, str) and "," in value:
        raise ValueError("write a list as [alice, bob]")
    return None if value == "all" else _listed(value)


def _fraction(rate: float) -> float:
    try:
        return check_false_accept_rate(rate)
    except VfstreamError as error:
        raise ValueError(str(error)) from None


FalseAcceptRate = Annotated[float, AfterValidator(_fraction)]


class AudioConfig(Section):
    source: Literal["mqtt", "hermes", "microphone", "pipe", "rtsp", "panel", "wyoming"] = "mqtt"
    rate: int = Field(default=16000, ge=MIN_RATE, le=MAX_RATE)
    format: Encoding = "s16le"
    channels: int = Field(default=1, ge=1, le=MAX_CHANNELS)
    topic: Topic | None = None
    site: Level | None = None
    always: bool = False
    """Expect sound between visits too, for the sake of the door's status."""
    device: str | None = None
    command: tuple[str, ...] | None = Field(default=None, min_length=1, repr=False)
    path: File | None = None
    """A named pipe."""
    url: RtspUrl | None = Field(default=None, repr=False)
    password_file: File | None = None
    """For the user in `url`."""
    host: ListenHost = "127.0.0.1"
    port: Port | None = None
    allow_from: Networks = ()
    """Who may connect to the Wyoming port. Empty is anyone, which only a loopback `host` permits."""
    gap_seconds: float = Field(default=1.5, ge=0.1, le=60)
    """A stream that sends nothing for this long has stopped."""

    @property
    def pcm_format(self) -> Format:
        return Format(self.format, self.rate, self.channels)

    def conflicts(self) -> Conflicts:
        unused = self.model_fields_set - _SOURCE_KEYS[self.source] - {"source", "gap_seconds"}
        found: Conflicts = [((key,), f"does not apply to `source: {self.source}`") for key in sorted(unused)]
        if self.source == "hermes" and self.site is None:
            found.append((("site",), "required for `source: hermes`"))
        if self.source == "pipe" and (self.command is None) == (self.path is None):
            found.append((("source",), "a pipe needs either `command` or `path`"))
        if self.source == "rtsp":
            found += rtsp_conflicts(self.url, self.password_file)
        if self.source == "wyoming":
            found += listening_conflicts(self.host, self.port, self.allow_from)
        return found


class ReaderConfig(Section):
    preset: Literal["esp-rfid"] | None = None
    topic: Topic
    """With a preset, the device's base topic."""
    field: str | None = Field(default=None, min_length=1)
    """Of a JSON message, with dots between levels. Without it, the whole message is the card's number."""
    hostname: str | None = None
    """Of one esp-rfid board, where several share the topic."""

    def conflicts(self) -> Conflicts:
        if self.preset and self.field:
            return [(("field",), f"does not apply to the preset {self.preset}")]
        return [(("hostname",), "applies only to the preset esp-rfid")] if self.hostname and not self.preset else []


class DoorConfig(Section):
    audio: AudioConfig = AudioConfig()
    allow: Annotated[tuple[PersonName, ...] | None, BeforeValidator(_everyone)] = ()
    """None is everyone who is enrolled. Without the key, the store's grants count."""
    mode: Literal["door", "background", "calls", "assist"] = "door"
    challenge: Literal["digits", "none"] = "digits"
    claims: Annotated[tuple[ClaimKind, ...] | None, BeforeValidator(_listed)] = None
    cards: dict[str, PersonName] | None = Field(default=None, repr=False)
    fallback: bool = False
    answer_seconds: float = Field(default=10.0, gt=0, le=60)
    false_accept_rate: FalseAcceptRate | None = None
    hmac_key_file: File | None = None
    reader: ReaderConfig | None = None
    unlock: UnlockConfig | None = None
    say: SayConfig | None = None
    insecure_unlock_without_challenge: bool = False
    speech_to_text: Server | None = None
    """The recogniser that `mode: assist` passes the audio on to."""
    speech_to_text_seconds: float = Field(default=20.0, gt=0, le=300)
    """How long it may take after the end of a command."""
    tag_transcript: bool = False
    block_strangers: bool = False

    @property
    def from_store(self) -> bool:
        return "allow" not in self.model_fields_set

    @property
    def expects_sound(self) -> bool:
        """At all times. A background stream does unless it is told not to, since it has no visits to show a fault."""
        by_default = "always" in _SOURCE_KEYS[self.audio.source] - self.audio.model_fields_set
        return self.audio.always or (by_default and self.mode == "background")

    @property
    def claim_kinds(self) -> frozenset[ClaimKind]:
        if self.mode != "door":
            return frozenset()
        if self.claims is not None:
            return frozenset(self.claims)
        if self.reader or "cards" in self.model_fields_set:  # taking the last card off a door must not open it to names
            return frozenset({"card"})
        kinds: frozenset[ClaimKind] = frozenset({"name", "card", "pin"} if self.from_store else {"name"})
        return kinds - {"name"} if self.unlock else kinds

    def rules(self, name: str, *, adapt: bool) -> Rules:
        speaking = self.say.seconds if self.say else 0.0
        # A satellite sends nothing until it has spoken, so the door listens from the start.
        satellite = self.say is not None and self.say.preset == "assist"
        return Rules(
            door=name,
            allow=None if self.allow is None else frozenset(self.allow),
            from_store=self.from_store,
            claims=self.claim_kinds,
            cards={card_key(card): person for card, person in (self.cards or {}).items()},
            prompted=self.challenge == "digits",
            answer_seconds=self.answer_seconds + (speaking if satellite else 0.0),
            say_seconds=0.0 if satellite else speaking,
            adapt=adapt,
            fallback=self.fallback,
        )

    def conflicts(self) -> Conflicts:
        found: Conflicts = []
        if self.mode != "assist":
            found += [((key,), "applies only to `mode: assist`") for key in sorted(self.model_fields_set & ASSIST_KEYS)]
        elif self.speech_to_text is None:
            found.append((("speech_to_text",), "required for `mode: assist`, as in tcp://127.0.0.1:10300"))
        elif self.speech_to_text == (self.audio.host, self.audio.port):
            found.append((("speech_to_text",), "this is the door's own address; name the real recogniser"))
        satellite = self.mode == "assist" or (self.say and self.say.preset == "assist")
        if satellite and self.audio.source != "wyoming":
            found.append((("audio",), "Assist needs `{source: wyoming, port: 10310}`"))
        if self.mode == "calls" and (self.audio.source != "mqtt" or self.audio.topic or self.audio.always):
            found.append((("audio",), "each call has its own MQTT topic with `mode: calls`, so give only the format"))
        if self.mode != "door":
            used = {"audio", "allow", "mode", "false_accept_rate", *["hmac_key_file"] * (self.mode == "calls")}
            unused = sorted(self.model_fields_set - used - ASSIST_KEYS)
            return found + [((key,), f"does not apply to `mode: {self.mode}`, which opens nothing") for key in unused]
        if self.challenge == "none" and self.unlock and not self.insecure_unlock_without_challenge:
            fix = "use `challenge: digits`, or set `insecure_unlock_without_challenge: true`"
            found.append((("unlock",), f"with `challenge: none` a recording of the owner opens this lock; {fix}"))
        if self.unlock and self.claims is None and not self.claim_kinds:
            fix = "add `claims: [pin]` or `claims: [card]`, or `claims: [name]` to let the voice alone open it"
            found.append((("unlock",), f"a door that unlocks takes no names by default, so nobody could enter; {fix}"))
        if self.challenge == "none" and self.say:
            found.append((("say",), "there is no prompt to say with `challenge: none`"))
        if self.reader and "card" not in self.claim_kinds:
            found.append((("reader",), "its scans would all be refused; add `card` to `claims`"))
        if self.fallback and len(self.claim_kinds - {"anyone"}) < 2:
            found.append((("fallback",), "needs two of `name`, `card` and `pin` in `claims`, as in [card, pin]"))
        holders: dict[str, str] = {}
        for card, person in (self.cards or {}).items():
            if not card_key(card):
                found.append((("cards", card), "a card needs a number"))
            elif holders.setdefault(card_key(card), person) != person:
                found.append((("cards", card), f"this card already belongs to {holders[card_key(card)]}"))
        return found
