"""Tests against a real Home Assistant. `make test-home-assistant` installs one and runs them; `make test` does not."""

import os

import pytest
from home_assistant_rig import HomeAssistant
from servers import Mosquitto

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
