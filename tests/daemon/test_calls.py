"""`mode: calls`, through a real broker."""

import gc
import json
import subprocess
import sys
import time

import pytest
import soxr
from media import encoded
from servers import wait_until
from tones import pcm, tone

from vfstream.access.rules import Grant
from vfstream.config.load import parse_config
from vfstream.demo import caller
from vfstream.demo.voices import OWNER, STRANGER
from vfstream.door import calls
from vfstream.engine.outcome import Take
from vfstream.errors import VfstreamError
from vfstream.mqtt.messages import iso, sign
from vfstream.sources.source import MAX_MESSAGE_BYTES

CALLS = {"mode": "calls"}
TOPIC = "vfstream/door/front/call"


class Exchange:
    def __init__(self, controller):
        self.controller = controller
        controller.client.subscribe(f"{TOPIC}/+/presence")
        controller.next("subscribed")

    def send(self, call, leaf, payload=b""):
        self.controller.client.publish(f"{TOPIC}/{call}/{leaf}", payload)

    def start(self, call, **fields):
        self.send(call, "start", json.dumps(fields))

    def speak(self, call, who):
        self.send(call, "audio", pcm(tone(who, 0.64)))

    def until(self, call, words):
        return json.loads(self.controller.until(f"{TOPIC}/{call}/presence", words.encode()))

    def stop(self, call):
        self.send(call, "stop")
        return self.until(call, "ended")["ended"]

    def states(self, call):
        return [json.loads(payload)["state"] for payload in self.controller.all(f"{TOPIC}/{call}/presence")]


@pytest.fixture
def exchange(controller):
    return Exchange(controller)


def logged(site, count):
    wait_until(lambda: len(site.audit(event="call")) >= count)
    return {entry.claim: (entry.speaker, entry.reason) for entry in site.audit(event="call")}


def test_each_call_has_its_own_evidence_and_outcome(site, exchange):
    site.start(CALLS)
    for call, fields in {"a": {"speaker": "alice"}, "b": {"speaker": "alice"}, "who": {}, "quiet": {}}.items():
        exchange.start(call, **fields)
    for call, voice in [("a", "alice"), ("b", "alice"), ("who", "bob"), ("b", "bob"), ("never started", "alice")]:
        exchange.speak(call, voice)
    assert exchange.until("who", "verified")["speaker"] == "bob"
    assert [exchange.stop(call) for call in ("a", "b", "who", "quiet")] == ["match", "no_match", "match", "no_speech"]
    assert exchange.states("a") == ["silent", "verified", "silent"]
    assert exchange.states("b") == ["silent", "verified", "other", "silent"]
    assert exchange.states("never started") == []
    assert logged(site, 4) == {
        "a": ("alice", "match"),
        "b": ("alice", "no_match"),
        "who": ("bob", "match"),
        "quiet": (None, "no_speech"),
    }


def test_a_call_without_a_name_is_no_match_once_a_second_person_is_verified(site, exchange):
    site.start(CALLS)
    exchange.start("a")
    for name in ("alice", "bob"):
        exchange.speak("a", name)
        assert exchange.until("a", name)["state"] == "verified"
    assert exchange.stop("a") == "no_match"
    assert logged(site, 1) == {"a": ("alice", "no_match")}


@pytest.mark.parametrize("loss", ["unreadable", "broker"])
def test_a_match_needs_a_verification_after_the_last_loss_of_audio(site, exchange, loss):
    node = site.start(CALLS)
    for call in ("lost", "back"):
        exchange.start(call, speaker="alice")
        exchange.speak(call, "alice")
        exchange.until(call, "verified")
        if loss == "broker":
            node._loop.call_soon_threadsafe(node.daemon.doors["front"].interrupt, "the broker has stalled")
        else:
            exchange.send(call, "audio", bytes(MAX_MESSAGE_BYTES + 2))
        exchange.until(call, "unsure")
    exchange.speak("back", "alice")
    exchange.until("back", "verified")
    exchange.send("lost", "stop")
    last = exchange.until("lost", "ended")
    assert (last["ended"], bool(last["problem"]), exchange.stop("back")) == ("audio_fault", True, "match")


def test_rights_apply_at_the_start_and_during_a_call(site, exchange):
    config = json.loads(site.write(CALLS).read_text())
    del config["doors"]["front"]["allow"]
    site.path.write_text(json.dumps(config))
    site.store.rights.grant("alice", Grant("front"), actor=None)
    site.spawn()
    for name in ("alice", "bob", "nobody"):
        exchange.start(name, speaker=name)
        exchange.speak(name, name if name != "nobody" else "alice")
    assert [exchange.until(name, "ended")["ended"] for name in ("bob", "nobody")] == ["not_allowed", "unknown_speaker"]
    assert exchange.states("bob") == ["unsure"]
    exchange.until("alice", "verified")
    site.people.delete("alice")
    exchange.speak("alice", "alice")
    exchange.speak("alice", "alice")
    assert exchange.until("alice", "other")["speaker"] is None
    assert logged(site, 2)["bob"] == ("bob", "not_allowed")


def test_a_start_must_be_signed_for_its_own_call_and_counts_once(site, exchange):
    (key := site.folder / "key").write_text("k" * 32)
    site.start(CALLS | {"hmac_key_file": str(key)})
    now = iso(time.time())
    signed = {"speaker": "alice", "time": now, "sig": sign(b"k" * 32, "claim", "front", "a", "alice", None, now)}
    exchange.start("unsigned", speaker="alice")
    exchange.start("other", **signed, id="a")
    exchange.start("a", **signed)
    exchange.speak("a", "alice")
    assert exchange.stop("a") == "match"
    exchange.start("a", **signed | {"sig": signed["sig"].upper()})
    exchange.speak("a", "alice")
    exchange.start("z", time=now, sig=sign(b"k" * 32, "claim", "front", "z", None, None, now))
    assert exchange.stop("z") == "no_speech"
    assert [len(exchange.states(call)) for call in ("unsigned", "other", "a")] == [0, 0, 3]


@pytest.mark.parametrize(
    "payload", [b"alice", b'{"speaker": ""}', b'{"speaker": null}', b'{"card": "1"}', b'{"name": "alice"}']
)
def test_a_start_that_cannot_be_read_is_not_taken_for_anybody(site, exchange, payload):
    site.start(CALLS)
    exchange.send("a", "start", payload)
    reply = exchange.until("a", "ended")
    assert (reply["state"], reply["ended"], bool(reply["problem"])) == ("unsure", "error", True)


def test_calls_past_the_limit_are_refused_and_ended_ones_are_freed(site, exchange, monkeypatch):
    monkeypatch.setattr(calls, "MAX_CALLS", 2)
    site.start(CALLS)
    for call in "abc":
        exchange.start(call)
        exchange.speak(call, "alice")
    assert exchange.until("c", "ended")["ended"] == "busy"
    assert [exchange.stop(call) for call in "ab"] == ["match", "match"]

    def freed():
        gc.collect()
        return not any(isinstance(each, calls.Call) for each in gc.get_objects())

    wait_until(freed)
    exchange.start("a")
    assert exchange.stop("a") == "no_speech"


def test_a_call_ends_without_audio_and_when_the_daemon_stops(site, exchange, monkeypatch):
    node = site.start(CALLS)
    exchange.start("open")
    exchange.speak("open", "bob")
    exchange.until("open", "verified")
    with monkeypatch.context() as patch:
        patch.setattr(calls, "IDLE_CALL_SECONDS", 0.2)
        exchange.start("idle")
        assert exchange.until("idle", "ended")["ended"] == "no_speech"
    node.stop()
    assert exchange.until("open", "ended")["state"] == "silent"
    assert logged(site, 2)["open"] == ("bob", "match")


def test_bad_audio_spoils_only_its_own_call(site, exchange):
    node = site.start(CALLS)
    for call in "ab":
        exchange.start(call)
        exchange.until(call, "silent")
    exchange.send("a", "audio", b"OggS" + bytes(4000))
    exchange.speak("b", "alice")
    assert [exchange.stop(call) for call in "ab"] == ["audio_fault", "match"]
    assert node.daemon.doors["front"].publisher.problem is None


@pytest.mark.parametrize(
    "keys", ["unlock: {topic: a, payload: b}", "audio: {source: microphone}", "audio: {always: true}"]
)
def test_a_calls_door_refuses_keys_that_do_not_apply(keys, tmp_path):
    with pytest.raises(VfstreamError, match="mode: calls"):
        parse_config(f"doors: {{a: {{mode: calls, allow: all, {keys}}}}}".encode(), tmp_path / "config.yaml")


def telephone(take):
    return soxr.resample(take.samples, 16000, 8000)


def test_the_example_client_tells_the_owner_from_a_stranger(mosquitto, site, engine):
    """The embedded broker would send the client retained messages that it has not subscribed to."""
    site.use_store(str(site.folder / "real.db"), engine)
    site.people.enrol("alice", [Take(soxr.resample(telephone(OWNER.speech(0)), 8000, 16000))])
    site.start(CALLS | {"audio": {"rate": 8000, "format": "mulaw"}})
    command = [sys.executable, caller.__file__, "front", "alice", "--host", site.broker.host]
    clients = []
    for index, voice in enumerate((OWNER, STRANGER)):
        samples = telephone(voice.speech(1))[: 6 * 8000]
        (path := site.folder / f"{index}.ulaw").write_bytes(encoded(samples, 8000, "ULAW", "RAW"))
        with path.open("rb") as audio:
            options = {"stdin": audio, "stdout": subprocess.PIPE, "text": True}
            clients.append(subprocess.Popen([*command, "--port", str(site.broker.port)], **options))
    owner, stranger = (client.communicate(timeout=90)[0].split() for client in clients)
    assert ("verified" in owner, owner[-1], "verified" in stranger) == (True, "match", False)
    assert [client.returncode for client in clients] == [0, 1]
