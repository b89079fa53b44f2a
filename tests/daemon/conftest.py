import json
import sys
from contextlib import ExitStack

import pytest
from rig import VOICES, Controller, InProcess, InThread
from servers import require
from tones import ToneEngine, tone

from vfstream.config import load_config
from vfstream.engine.outcome import Take
from vfstream.people import People
from vfstream.store import Store


class Installation:
    """A broker, a store with alice, bob and carol (who has no digits), and a controller."""

    def __init__(self, broker, folder, stack):
        self.broker, self.folder, self._stack = broker, folder, stack
        self.path = folder / "vfstream.yaml"
        self.engine, self._options = ToneEngine(), []
        self.use_store(str(folder / "store.db"))
        self.controller = self.new_controller()

    def use_store(self, location, engine=None):
        self.location = location
        self.store = self._stack.enter_context(Store(location))
        self.engine = engine or self.engine
        self.people = People(self.store, self.engine)
        for name, digits in [] if engine else [("alice", "0123456789"), ("bob", "0123456789"), ("carol", "")]:
            self.people.enrol(name, [Take(tone(name), digits)])

    def use_real_voices(self, engine, model_path):
        self.use_store(str(self.folder / "real.db"), engine)
        for name in ("alice", "bob"):
            self.people.enrol(name, VOICES[name].enrolment())
        self.controller.real_voices, self._options = True, ["--model", model_path]

    def new_controller(self, *args):
        self._stack.callback((controller := Controller(self.broker, *args)).close)
        return controller

    def write(self, front=None, doors=None, mqtt=None, **top):
        """Long waits by default, so that a slow machine changes no outcome."""
        doors = {"front": front or {}} | (doors or {})
        for name, door in doors.items():
            patient = {} if door.get("mode") else {"answer_seconds": 60}
            audio = {"audio": {"gap_seconds": 30} | door.get("audio", {})}
            doors[name] = {"allow": "all"} | patient | door | audio
        config = {"mqtt": self.broker.settings | (mqtt or {}), "store": self.location, "node": "one"}
        self.path.write_text(json.dumps(config | {"doors": doors} | top))
        return self.path

    def start(self, *args, **settings):
        self._stack.callback((node := InThread(load_config(self.write(*args, **settings)), self.engine)).stop)
        return node

    def spawn(self, *options, env=None):
        self._stack.callback((node := InProcess(self.path, *options, *self._options, env=env)).stop)
        return node

    def audit(self, **filters):
        return [entry for entry in self.store.audit.entries(**filters) if entry.door]


@pytest.fixture
def site(broker, tmp_path):
    with ExitStack() as stack:
        yield Installation(broker, tmp_path, stack)


@pytest.fixture(params=["scripted", "real"])
def each_engine(request, site):
    """Runs a test with the engine of tones, and again with the default engine and the demo's voices."""
    if request.param == "real":
        site.use_real_voices(request.getfixturevalue("engine"), request.getfixturevalue("model_path"))
    return request.param


@pytest.fixture
def controller(site):
    return site.controller


@pytest.fixture
def plug(tmp_path, monkeypatch):
    """plug(path) makes ALSA offer the microphone `doormic`, which reads that file."""
    try:
        import sounddevice
    except OSError:
        sounddevice = None
    require(sounddevice and sys.platform == "linux", "PortAudio with ALSA")
    monkeypatch.setenv("HOME", str(tmp_path))

    def plug(path, before=""):
        source = f'type file; slave.pcm null; file /dev/null; infile "{path}"; format raw'
        (tmp_path / ".asoundrc").write_text(f'{before}\npcm.doormic {{ {source}; hint.description "door" }}\n')

    return plug
