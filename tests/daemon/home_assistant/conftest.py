"""Tests against a real Home Assistant. `make test-home-assistant` installs one and runs them; `make test` does not."""

import os
from contextlib import ExitStack

import pytest
from assist_rig import ABOUT, PCM_FORMAT, Server
from home_assistant_rig import HomeAssistant
from servers import Mosquitto
from tones import pcm, tone

PREFIX = os.environ.get("VFSTREAM_HOME_ASSISTANT")
collect_ignore_glob = ["stand_in", *([] if PREFIX else ["test_*.py"])]
NO_TLS = {"set_client_cert": False, "set_ca_cert": "off"}


@pytest.fixture(scope="session")
def mosquitto(tmp_path_factory):
    """One for all tests, as Home Assistant is."""
    broker = Mosquitto(tmp_path_factory.mktemp("mosquitto"))
    broker.start()
    yield broker
    broker.kill()


@pytest.fixture(scope="session")
def running_home(mosquitto, tmp_path_factory):
    home = HomeAssistant(PREFIX, tmp_path_factory.mktemp("home-assistant"))
    try:
        home.start()
        home.add_integration("stand_in")
        home.add_integration("mqtt", broker=mosquitto.host, port=mosquitto.port, other_settings=NO_TLS)
        yield home
    finally:
        home.stop()


@pytest.fixture
def home(running_home):
    """A test fails if Home Assistant logs a complaint about a template, a payload or an automation."""
    running_home.forget()
    yield running_home
    complaints = running_home.complaints()
    running_home.automate()
    assert complaints == []


class Synthesiser(Server):
    def handle(self, event, send):
        if event.type == "describe":
            send("info", {"tts": [ABOUT | {"voices": [ABOUT | {"languages": ["en"]}]}]})
        elif event.type == "synthesize":
            send("audio-start", PCM_FORMAT)
            send("audio-chunk", PCM_FORMAT, pcm(tone("carol", 0.2)))
            send("audio-stop")

    @property
    def said(self):
        return [event.data["text"] for event in self.events if event.type == "synthesize"]


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def add_service(home, stack):
    def add(port):
        stack.callback(home.remove_integration, home.add_integration("wyoming", host="127.0.0.1", port=port))

    return add


@pytest.fixture
def synthesiser(stack, add_service):
    add_service((server := stack.enter_context(Synthesiser().running())).port)
    return server
