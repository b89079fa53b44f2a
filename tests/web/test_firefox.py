"""An enrolment and a visit in Firefox, driven through WebDriver BiDi."""

import base64
import io
import itertools
import json
import subprocess

import pytest
import soundfile
from browser_rig import MICROPHONE
from console_rig import TIMEOUT, answer, door
from servers import free_port, require_program, wait_until
from websockets.sync.client import connect

from vfstream.audio.units import RATE
from vfstream.demo.voices import OWNER

TRIES = 4
PREFERENCES = {
    "media.navigator.streams.fake": True,
    "media.navigator.permission.disabled": True,
    "media.autoplay.default": 0,
    "media.cubeb.force_mock_context": True,  # without a sound card, no audio context runs
    "network.dns.disabled": True,  # so that the browser reaches nothing but the console
}
# Firefox's test microphone can only hum, so the page gets a stream of faint noise, into which `play` speaks.
ROOM = """
const room = new AudioContext(), heard = room.createMediaStreamDestination();
const start = (buffer, loop) => {
  const source = new AudioBufferSourceNode(room, { buffer, loop });
  source.connect(heard);
  source.start();
};
const noise = new AudioBuffer({ length: room.sampleRate, sampleRate: room.sampleRate });
noise.copyToChannel(noise.getChannelData(0).map(() => (Math.random() - 0.5) / 500), 0);
start(noise, true);
const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (wanted) => (await ask(wanted)) && heard.stream.clone();
window.play = async (base64) => {
  const file = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  start(await room.decodeAudioData(file.buffer), false);
};
"""


class Firefox:
    def __init__(self, socket):
        self._socket, self._ids = socket, itertools.count()
        self.command("session.new", capabilities={})
        self.command("script.addPreloadScript", functionDeclaration=f"() => {{ {ROOM}; {MICROPHONE} }}")
        self._tab = self.command("browsingContext.create", type="tab")["context"]

    def command(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        reply = json.loads(self._socket.recv(TIMEOUT))
        assert reply["type"] == "success", reply
        return reply["result"]

    def open(self, url):
        self.command("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def run(self, script):
        result = self.command("script.evaluate", expression=script, target={"context": self._tab}, awaitPromise=True)
        assert result["type"] == "success", result
        return result["result"].get("value")

    def wait(self, selector, what="id"):
        """That property of the first element that matches."""
        script = f"[document.querySelector({selector!r})].filter(Boolean).map((node) => `=${{node.{what}}}`)[0]"
        found = []
        wait_until(lambda: found.append(self.run(script)) or found[-1])
        return found[-1][1:]

    def keys(self, text):
        keys = text.translate({9: "\ue004", 10: "\ue007"})
        actions = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.command(
            "input.performActions", context=self._tab, actions=[{"type": "key", "id": "k", "actions": actions}]
        )

    def say(self, take, how):
        """The digits on the screen. Returns once they are gone."""
        digits = self.run("document.querySelector('#digits span').dataset.said = 1; digits.textContent")
        soundfile.write(file := io.BytesIO(), answer(OWNER, digits, take), RATE, format="WAV")
        self.run(f"{how}('{base64.b64encode(file.getvalue()).decode()}')")
        self.wait("body:not(:has([data-said]))")


@pytest.fixture
def firefox(tmp_path):
    (profile := tmp_path / "profile").mkdir()
    (profile / "user.js").write_text("".join(f'user_pref("{k}", {json.dumps(v)});\n' for k, v in PREFERENCES.items()))
    port = free_port()
    options = ["--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", str(port), "about:blank"]
    with subprocess.Popen([require_program("firefox-esr"), *options], env={"HOME": str(tmp_path)}) as process:
        try:
            wait_until((profile / "WebDriverBiDiServer.json").exists)
            with connect(f"ws://127.0.0.1:{port}/session", proxy=None, open_timeout=TIMEOUT) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()


def test_a_person_enrols_and_opens_the_door_in_firefox(firefox, console):
    console.reload(front=door(false_accept_rate=0.05))  # a busy machine makes the browser drop audio
    firefox.open(f"{console.url}enrol#token={console.tokens['console']}&panel={console.tokens['panel']}")
    firefox.wait("#name:focus")
    firefox.keys("Åsa\t\t \t\n")
    for _ in range(6 + 3 * TRIES):
        # A button that has just been hidden keeps the focus until the next frame.
        button = firefox.wait(":is(#stop, #record, #start-over, #trial, #open-door):focus:not([hidden])")
        if button == "open-door":
            break
        if button == "stop":
            firefox.say(firefox.run("document.querySelectorAll('[aria-current=step] ~ li').length"), "sendAtOnce")
        else:
            firefox.keys("\n")
    assert [(entry.event, entry.reason) for entry in console.audit(speaker="Åsa")][-1] == ("trial", "match")

    firefox.open(f"{console.url}panel")
    for _ in range(TRIES):
        firefox.wait("body:not([data-result]) #choices:not([hidden]) #names button", "click()")
        while firefox.wait("body[data-result], #digits span", "tagName") == "SPAN":
            firefox.say(4, "play")
        if console.audit(event="accept"):
            break
    assert firefox.wait("#title", "textContent") == "Welcome in", console.audit(event="reject")
