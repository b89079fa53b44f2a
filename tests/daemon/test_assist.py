"""`mode: assist`, between a Wyoming client and a recogniser."""

import asyncio
import json
import platform
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np
import psutil
import pytest
from assist_rig import PCM_FORMAT, TRANSCRIPT, Client, Recogniser, assist_door, command
from rig import VOICES
from servers import free_port, wait_until
from tones import pcm, tone
from wyoming.info import Info

from vfstream.cli.checks.audio import check_doors
from vfstream.config import Config, load_config
from vfstream.door import assist
from vfstream.people.admin import Admin
from vfstream.sources import wyoming, wyoming_connection
from vfstream.sources.blocking import record_door

SPEAKER = "vfstream/door/front/speaker"


def listening(port):
    """Without connecting, which would count against the door's limits."""
    return any(c.status == psutil.CONN_LISTEN and c.laddr.port == port for c in psutil.Process().net_connections())


@pytest.fixture
def recogniser():
    with Recogniser().running() as server:
        yield server


@pytest.fixture
def start(site, controller, recogniser):
    """Starts a daemon, and returns its port."""
    controller.client.subscribe(SPEAKER)
    controller.next("subscribed")

    def start(**keys):
        start.node = site.start(assist_door(port := free_port(), recogniser, **keys))
        wait_until(lambda: listening(port))
        return port

    return start


def test_each_command_is_passed_on_unchanged_and_gives_one_message(site, controller, recogniser, start):
    port, voices = start(allow=["alice", "carol"]), ["alice", "stranger", "bob", "carol", "crash"]
    assert [command(port, tone(who)).data for who in voices] == [TRANSCRIPT] * 5
    assert command(port, tone("alice", rate=48000), 48000).data == command(port, np.zeros(0)).data == TRANSCRIPT
    assert recogniser.audio == b"".join(pcm(tone(who)) for who in voices) + pcm(tone("alice", rate=48000))
    assert (recogniser.events[0].type, recogniser.events[0].data) == ("transcribe", {"language": "en"})
    messages = list(map(json.loads, controller.all(SPEAKER)))
    assert [message["speaker"] for message in messages] == ["alice", None, None, "carol", None, "alice", None]
    assert {tuple(message) for message in messages} == {("speaker", "score", "time")}
    assert (controller.refused(), site.audit(event="accept")) == ("not_allowed", [])


def test_a_real_voice_enrols_through_the_satellite_and_is_named(site, controller, start, cli, engine, model_path):
    site.use_store(str(site.folder / "real.db"), engine)
    site.people.enrol("bob", VOICES["bob"].enrolment())
    port, takes = start(), VOICES["alice"].enrolment()

    def speak():
        wait_until(lambda: enrolling(port))
        for take in takes:
            command(port, take.samples)

    with ThreadPoolExecutor() as satellite:
        satellite.submit(speak)
        options = ["--config", site.path, "--model", model_path, "--prompts", ",".join(take.digits for take in takes)]
        result = cli("enroll", "alice", "--door", "front", *options)
    assert result.returncode == 0, result.stderr
    wait_until(lambda: not enrolling(port))
    for who in ("alice", "stranger", "bob"):
        command(port, VOICES[who].say("5286041", 3).samples)
    assert [json.loads(message)["speaker"] for message in controller.all(SPEAKER)[-3:]] == ["alice", None, "bob"]


def test_audio_is_passed_on_as_it_comes_and_commands_overlap(controller, recogniser, start):
    port = start(tag_transcript=True)
    with Client(port) as first:
        first.start()
        first.audio(tone("alice"))
        wait_until(lambda: recogniser.audio == pcm(tone("alice")))
        assert command(port, tone("bob")).data["text"] == "[speaker: bob] turn on the (kitchen) light"
        first.send("audio-stop")
        assert first.read().data["text"].startswith("[speaker: alice]")
    assert command(port, tone("stranger")).data["text"].startswith("[speaker: unknown]")


def test_blocking_passes_only_enrolled_voices_and_no_partial_transcript(site, recogniser, start, monkeypatch):
    recogniser.reply = lambda send: [send("transcript-chunk", {"text": "turn"}), send("transcript", TRANSCRIPT)]
    port = start(block_strangers=True)
    assert command(port, tone("alice")).data == TRANSCRIPT
    site.people.delete("alice")
    Admin(site.store).suspend("carol")
    for samples in (tone("alice"), tone("carol"), tone("stranger"), tone("crash"), tone("bob", 0.2)):
        assert command(port, samples).data == {"text": ""}
    assert command(port, tone("bob"), rate=1).data == {"text": ""}
    monkeypatch.setattr(assist, "SPEAKER_SECONDS", 0)
    assert command(port, np.concatenate([np.zeros(160_000), tone("stranger")])).data == {"text": ""}


@pytest.mark.usefixtures("mosquitto")
def test_commands_work_without_the_broker(site, start):
    port = start(block_strangers=True)
    site.broker.kill()
    assert command(port, tone("alice")).data == TRANSCRIPT


def test_it_describes_the_recognisers_languages_and_no_other_service(start):
    with Client(start()) as client:
        client.send("describe")
        info = Info.from_event(event := client.read())
    [data] = event.data["asr"]
    [program] = info.asr
    assert (program.name, program.models[0].languages, info.wake) == ("vfstream front", ["en", "de"], [])
    assert not program.supports_transcript_streaming
    assert (data["prefers_auto_gain_enabled"], data["prefers_noise_reduction_enabled"]) == (False, False)


def test_a_failing_recogniser_gives_an_error_and_a_closed_connection(controller, recogniser, start):
    port = start(speech_to_text_seconds=2)
    faults = {
        "no reply came in 2 s": lambda send: None,
        "closed the connection": lambda send: False,
        "out of memory": lambda send: send("error", {"text": "out of memory"}),
        "has no text": lambda send: send("transcript", {"text": 5}),
    }
    for words, recogniser.reply in faults.items():
        with Client(port) as client:
            client.start()
            client.audio(tone("alice"))
            client.send("audio-stop")
            error = client.read()
            assert (error.type, words in error.data["text"], client.read()) == ("error", True, None)
        controller.problem(words)
    del recogniser.reply
    assert command(port, tone("alice")).data == TRANSCRIPT
    controller.problem('"ok"')
    recogniser.shutdown()
    recogniser.server_close()
    assert "cannot connect" in command(port, tone("alice")).data["text"]
    assert [json.loads(message)["speaker"] for message in controller.all(SPEAKER)] == ["alice"] * 6


def test_doctor_asks_the_recogniser(site, recogniser):
    def finding():
        return asyncio.run(check_doors(load_config(site.path), ["front"], 1))[0]

    site.write(assist_door(free_port(), recogniser))
    assert (finding().status, "'stand-in'" in finding().message) == ("ok", True)
    recogniser.handle = lambda event, send: send("info", {"tts": []})
    assert (finding().status, "no speech-to-text" in finding().message) == ("fault", True)


def test_broken_and_oversized_events_get_an_error(start, monkeypatch):
    port = start()
    broken = [b"GET / HTTP/1.1", b"[]", b"{}", b'{"type": 1}', b'{"type": "x", "data": 1}', b"[" * 50_000, b"\xff"]
    broken += [b'{"type": "x", "payload_length": "1"}', b'{"type": "x", "payload_length": 3000000}']
    for line in broken:
        with Client(port) as client:
            client.socket.sendall(line + b"\n")
            assert (client.read().type, client.read()) == ("error", None), line
    monkeypatch.setattr(wyoming_connection, "MAX_HELD_BYTES", 1000)
    with Client(port) as client:
        client.start()
        client.send("audio-chunk", PCM_FORMAT, bytes(2000))
        assert "commands in progress are larger than" in client.read().data["text"]
    monkeypatch.undo()
    assert command(port, tone("alice")).data == TRANSCRIPT
    monkeypatch.setattr(wyoming, "IDLE_SECONDS", 0.1)
    with Client(port) as client:
        assert "in time" in client.read().data["text"]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="measures glibc's heap")
def test_many_large_commands_take_little_memory_and_give_it_back(site, recogniser):
    site.write(assist_door(port := free_port(), recogniser))
    node = site.spawn()
    wait_until(lambda: not enrolling(port) and recogniser.events)
    before = node.megabytes()

    def send(event):
        with suppress(OSError), Client(port) as client:
            client.start()
            for _ in range(7):
                client.send(*event)
            client.send("audio-stop")
            client.read()

    events = [("audio-chunk", PCM_FORMAT, bytes(2_000_000))] * 28 + [("other", {"lists": [[]] * 100_000})] * 3
    with ThreadPoolExecutor(len(events)) as clients:
        list(clients.map(send, events))
        assert node.megabytes("VmHWM") < before + 200
        assert [reply.data for reply in clients.map(command, [port] * 16, [tone("alice", 4)] * 16)] == [TRANSCRIPT] * 16
    wait_until(lambda: node.megabytes() < before + 60)


def test_only_allowed_addresses_and_so_many_connections_are_served(start):
    def served(client):
        client.send("ping")
        return client.read() is not None

    port = start(audio={"allow_from": ["127.0.0.2/31"]})
    with ExitStack() as stack:
        assert not served(stack.enter_context(Client(port)))
        clients = [stack.enter_context(Client(port, "127.0.0.3")) for _ in range(wyoming.MAX_CONNECTIONS + 1)]
        assert list(map(served, clients)) == [True] * wyoming.MAX_CONNECTIONS + [False]


def test_a_reload_keeps_the_port(site, recogniser, start):
    port = start()
    start.node.run(
        start.node.daemon.reload(
            load_config(site.write(assist_door(port, recogniser, allow=["bob"], block_strangers=True)))
        )
    )
    wait_until(lambda: listening(port))
    assert [command(port, tone(who)).data["text"] for who in ("alice", "bob")] == ["", TRANSCRIPT["text"]]


def enrolling(port):
    try:
        return command(port, np.zeros(0)).data["text"] == "nevermind"
    except ConnectionRefusedError:
        return False


@pytest.mark.parametrize("daemon", [True, False])
def test_enrolment_takes_the_utterances_from_the_recogniser(site, recogniser, start, daemon):
    port = start()
    if not daemon:
        start.node.stop()

    with record_door(load_config(site.path), "front") as microphone:
        wait_until(lambda: enrolling(port))
        assert command(port, tone("bob")).data["text"] == "nevermind"
        while not len(first := microphone.read()):
            pass
        blocks = [first, *iter(lambda: microphone.read().tolist(), [])]
        assert pcm(np.concatenate(blocks)) == pcm(tone("bob"))
    assert recogniser.audio == b""
    if daemon:
        wait_until(lambda: not enrolling(port))


@pytest.mark.parametrize(
    ("door", "words"),
    [
        ({"audio": {"source": "wyoming"}}, "required for `source: wyoming`"),
        ({"audio": {"source": "wyoming", "port": 1, "host": "0.0.0.0"}}, "no logins"),
        ({"audio": {"source": "wyoming", "port": 1, "allow_from": "homeassistant.local"}}, "an IP address"),
        ({"speech_to_text": "http://127.0.0.1:10300"}, "as in tcp://"),
        ({"speech_to_text": "tcp://127.0.0.1:10310"}, "own address"),
        ({"audio": {}}, "Assist needs"),
        ({"unlock": {"topic": "lock", "payload": "open"}}, "opens nothing"),
        ({"mode": "door"}, "applies only to `mode: assist`"),
    ],
)
def test_the_config_is_checked(door, words):
    good = {"mode": "assist", "audio": {"source": "wyoming", "port": 10310}, "allow": "all"}
    good["speech_to_text"] = "tcp://127.0.0.1:10300"
    assert Config.model_validate({"doors": {"kitchen": good}}).rules("kitchen").false_accept_rate == 0.01
    with pytest.raises(ValueError, match=words):
        Config.model_validate({"doors": {"kitchen": good | door}})
