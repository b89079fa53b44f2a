"""The `web` section: the console and the door panels."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, HttpUrl

from vfstream.config.broker import MqttConfig
from vfstream.config.section import Conflicts, File, Level, PersonName, Section


def _origin(text: str) -> str:
    url = HttpUrl(text)
    if url.path != "/" or url.query or url.username:
        raise ValueError("an origin has no path, as in https://door.example.org")
    return str(url).removesuffix("/")


class WebTlsConfig(Section):
    cert_file: File
    key_file: File


Words = Annotated[str, Field(min_length=1, max_length=120)]


class PanelWords(Section):
    """All that a panel says to the person at the door."""

    language: str = Field(default="en", pattern=r"^[A-Za-z]{2,3}(-[A-Za-z]{4})?(-([A-Za-z]{2}|[0-9]{3}))?$")
    """As in `sv` or `pt-BR`. It sets the order of names, and a screen reader's voice."""
    door: Words | None = None
    """The heading, and the title of the browser's tab. By default it is the door's name."""
    who: Words = "Who is there?"
    find: Words = "Type your name"
    more_names: Words = "There are more names. Type to find yours"
    no_names: Words = "No name matches"
    pin: Words = "Enter your PIN"
    enter: Words = "OK"
    erase: Words = "Delete a digit"
    card: Words = "Present your card"
    or_card: Words = "Or present your card"
    hello: Words = "Welcome"
    tap: Words = "Tap, then speak"
    nobody: Words = "Nobody can use this door now"
    moment: Words = "One moment"
    say: Words = "Please say"
    again: Words = "Once more, please"
    speak_freely: Words = "Please say a sentence or two"
    wait_for_voice: Words = "Wait for the voice to finish"
    listening: Words = "Listening"
    level: Words = "Level"
    time_left: Words = "Time left"
    cancel: Words = "Cancel"
    welcome: Words = "Welcome in"
    no_entry: Words = "Sorry, no entry"
    fallback_pin: Words = "Voice not recognised. Enter your PIN"
    fallback_card: Words = "Voice not recognised. Present your card"
    locked_out: Words = "Too many tries. Please wait"
    try_again: Words = "That did not work. Please try again"
    invitation: Words = "I have an invitation"
    code: Words = "Enter your invitation code"
    wrong_code: Words = "That code is not valid"
    invited: Words = "Enrol your voice"
    consent: str | None = Field(default=None, min_length=1, max_length=1000)
    """What an invited person agrees to. It is stored with them."""
    agree: Words = "I agree"
    read: Words = "Read these digits aloud"
    take_refused: Words = "That recording cannot be used"
    trial: Words = "Now a trial. Please say"
    trial_failed: Words = "You were not recognised"
    retry: Words = "Try again"
    enrolled: Words = "Your voice is enrolled"
    takes_added: Words = "Your recordings were added"
    not_enrolled: Words = "Nothing was stored. Try your code again, or ask for help"
    your_pin: Words = "Remember your PIN. It is shown only now"
    done: Words = "Done"
    out_of_service: Words = "This door is out of service"
    no_microphone: Words = "The microphone is off"
    other_screen: Words = "This panel is open on another screen"
    use_this_screen: Words = "Use this screen"


class PanelConfig(Section):
    token_file: File
    words: PanelWords = PanelWords()
    """Those that differ from `web.words`."""


class AdministratorConfig(Section):
    token_file: File
    role: Literal["admin", "viewer"] = "admin"
    """A viewer can only look."""


class WebConfig(Section):
    token_file: File | None = None
    """Of an administrator without a name."""
    administrators: dict[PersonName, AdministratorConfig] = Field(default_factory=dict)
    """By the name that the log gives them."""
    host: str = Field("127.0.0.1", pattern=r"^[\w.:%-]+$", max_length=253)
    port: int = Field(8470, ge=0, le=65535)
    """0 takes any free port."""
    tls: WebTlsConfig | None = None
    origins: tuple[Annotated[str, AfterValidator(_origin)], ...] = ()
    """The addresses under which a reverse proxy shows these pages."""
    panels: dict[Level, PanelConfig] = Field(default_factory=dict)
    """By the name of their door."""
    words: PanelWords = PanelWords()

    def panel_words(self, door: str) -> dict[str, str]:
        own = self.panels[door].words.model_dump(exclude_unset=True) if door in self.panels else {}
        words = self.words.model_dump() | own
        return words | {"door": words["door"] or door}

    def conflicts(self) -> Conflicts:
        if self.token_file is None and not self.administrators:
            return [(("token_file",), "is needed, unless there are `administrators`")]
        if self.tls or MqttConfig(host=self.host).local:
            return []
        cause = "tokens and voices would cross the network in the clear, and browsers would refuse the microphone"
        return [(("host",), f"needs `tls` with `cert_file` and `key_file`: without it {cause}")]
