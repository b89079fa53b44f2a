"""The add-on under a stand-in Supervisor. `make test-addon` runs its image, with a real Home Assistant."""

import http.client
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager

import pytest
import yaml
from addon_rig import ADDRESS, MANIFEST, ROOT, TOKEN, StandInSupervisor, enrol_in_frame, in_thread, user
from assist_rig import TRANSCRIPT, Client, Recogniser, command
from rig import PATIENCE, VOICES, Controller
from servers import free_port, wait_until
from tones import ToneEngine, tone
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from yarl import URL

from vfstream import __version__
from vfstream.addon import run, supervisor
from vfstream.daemon import Daemon
from vfstream.errors import ModelError, VfstreamError
from vfstream.sources.subscribers import is_recorded

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs a second loopback address")


class AddOn:
    def __init__(self, broker, folder, stack):
        self._stack, port = stack, free_port()
        self.supervisor = stack.enter_context(in_thread(StandInSupervisor(port).running()))
        self.supervisor.mqtt = {"host": broker.host, "port": broker.port, "username": "addons", "password": "pa ss"}
        places = folder, folder / "vfstream.yaml", URL(self.supervisor.url), "127.0.0.1", "a1-vfstream", "127.0.0.1"
        self.container = run.Container(TOKEN, *places, port, free_port())
        self.options(speech_to_text=f"tcp://127.0.0.1:{stack.enter_context(Recogniser().running()).port}")

    def options(self, **changed):
        (self.container.data / "options.json").write_text(json.dumps(MANIFEST["options"] | changed))

    def start(self, engine=None):
        @asynccontextmanager
        async def serving(config):
            async with Daemon(config, engine or ToneEngine()) as daemon, run.console(self.container, daemon):
                yield daemon

        stop = self._stack.enter_context(ExitStack())
        self.daemon = stop.enter_context(in_thread(serving(run.read_config(self.container))))
        wait_until(lambda: self.status("id-ann") == 200)
        return stop.close

    def is_recorded(self, samples):
        return command(self.container.wyoming_port, samples).data == {"text": "nevermind"}

    def socket(self, route):
        url, cookie = f"ws{self.supervisor.url[4:]}/ingress/t/api/{route}", {"Cookie": "ingress_session=id-ann"}
        return connect(url, subprotocols=["vfstream"], additional_headers=cookie, proxy=None)

    def status(self, *users, path="/api/site", source=ADDRESS, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.container.ingress_port, PATIENCE, (source, 0))
        connection.putrequest("GET", path)
        for header in [*(("X-Remote-User-Id", each) for each in users), *headers.items()]:
            connection.putheader(*header)
        connection.endheaders()
        with connection.getresponse() as response:
            connection.close()
            return response.status


@pytest.fixture
def addon(mosquitto, tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(supervisor, "RETRY_SECONDS", 0.05)
    with ExitStack() as stack:
        yield AddOn(mosquitto, tmp_path, stack)


def test_the_manifest_agrees_with_the_code():
    labels = yaml.safe_load((ROOT / "translations" / "en.yaml").read_text())["configuration"]
    assert (MANIFEST["version"], MANIFEST["watchdog"]) == (__version__, f"tcp://[HOST]:{run.Container.ingress_port}")
    assert MANIFEST["options"].keys() == MANIFEST["schema"].keys() == labels.keys()


def test_a_person_enrols_through_the_satellite_and_then_has_their_name(addon, mosquitto, builtin_engine):
    addon.start(builtin_engine)
    port = addon.container.wyoming_port
    assert enrol_in_frame(addon.supervisor.url, "/ingress/t/", "id-ann", addon.is_recorded) == "Recognised"
    assert {entry.actor for entry in addon.daemon.people.store.audit.entries()} == {f"ann at {ADDRESS}"}
    with ExitStack() as stack:
        stack.callback((controller := Controller(mosquitto)).close)
        controller.client.subscribe("vfstream/door/assist/speaker")
        controller.all("ping")
        assert command(port, VOICES["alice"].say("5286017394", 4).samples).data == TRANSCRIPT
        assert controller.event("speaker", "assist")["speaker"] == "alice"


def test_an_enrolment_that_is_left_swallows_no_command(addon):
    addon.start()
    source = addon.daemon.doors["assist"].source
    with addon.socket("enrol") as socket:
        socket.send(json.dumps({"type": "begin", "name": "alice", "consent": True, "door": "assist"}))
        socket.send(json.dumps({"type": "record"}))
        wait_until(lambda: is_recorded(source))
    wait_until(lambda: not is_recorded(source), 20)
    assert not addon.is_recorded(tone("alice"))


def test_only_administrators_get_in_and_only_through_the_supervisor(addon):
    others = [user("bo", "system-users"), user("cy", is_active=False), user("di", "system-users", is_owner=True)]
    addon.supervisor.users += others
    addon.start()
    for path in ("/", "/api/site", "/static/base.css"):
        assert [addon.status(f"id-{name}", path=path) for name in ("ann", "bo", "cy", "di")] == [200, 403, 403, 200]
    assert [addon.status(), addon.status("id-bo", "id-ann"), addon.status("id-ann", "id-bo")] == [403] * 3
    assert addon.status("id-ann", source="127.0.0.1", **{"X-Forwarded-For": ADDRESS}) == 403
    home = {"X-Forwarded-Host": "home.example.org"}
    origins = ["https://home.example.org", "https://example.org", "https://home.example.org:81", "null"]
    assert [addon.status("id-ann", Origin=origin, **home) for origin in origins] == [200, 403, 403, 403]
    with Client(addon.container.wyoming_port, source=ADDRESS) as not_home_assistant:
        assert not_home_assistant.read() is None


@pytest.mark.parametrize(("users", "status"), [([user("ann", "system-users")], 403), (None, 503)])
def test_an_open_page_ends_once_its_user_is_not_known_to_be_an_administrator(addon, users, status):
    addon.start()
    with addon.socket("live") as socket:
        socket.recv(PATIENCE)
        addon.supervisor.users = users
        with pytest.raises(ConnectionClosed):
            wait_until(lambda: not socket.recv(PATIENCE))
    assert addon.status("id-ann") == status
    addon.supervisor.users = [user("ann")]
    wait_until(lambda: addon.status("id-ann") == 200)


def test_it_announces_its_server_at_each_start_and_enters_the_sidebar_once(addon):
    uri = f"tcp://a1-vfstream:{addon.container.wyoming_port}"
    announced = ("/discovery", {"service": "wyoming", "config": {"uri": uri}})
    stop = addon.start()
    wait_until((addon.container.data / "shown-in-sidebar").exists)
    stop()
    addon.start()
    wait_until(lambda: addon.supervisor.posted[2:])
    assert addon.supervisor.posted == [announced, ("/addons/self/options", {"ingress_panel": True}), announced]


def test_it_waits_for_the_broker_and_says_so(addon, caplog):
    service, addon.supervisor.mqtt = addon.supervisor.mqtt, None
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(run.read_config, addon.container)
        wait_until(lambda: addon.supervisor.refusals > 1)
        addon.supervisor.mqtt = service
    mqtt = reading.result().mqtt
    assert (mqtt.port, mqtt.username, mqtt.password_file.read_text()) == (service["port"], "addons", "pa ss")
    assert (mqtt.password_file.stat().st_mode & 0o777, caplog.text.count("Mosquitto broker add-on")) == (0o600, 1)


def test_a_file_adds_doors_and_can_name_another_broker(addon):
    addon.supervisor.mqtt = None
    addon.container.config_file.write_text("mqtt: {port: 1}\ndoors:\n  porch:\n    audio: {source: wyoming, port: 2}\n")
    config = run.read_config(addon.container)
    assert (list(config.doors), config.mqtt.port) == (["assist", "porch"], 1)
    assert config.doors["porch"].audio.allow_from == config.doors["assist"].audio.allow_from != ()


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("# nothing yet\n", {"speech_to_text": "whisper"}, "the option speech_to_text: write the address"),
        ("doors:\n  porch:\n    alow: all\n", {}, r"vfstream.yaml:3: doors.porch.alow: unknown key"),
        ("doors: [porch]\n", {}, "vfstream.yaml:1: doors: should be a section"),
        ("web: {port: 80}\n", {}, "web: the add-on's console is in Home Assistant"),
    ],
)
def test_a_mistake_is_named(addon, text, options, words):
    addon.container.config_file.write_text(text)
    addon.options(**options)
    with pytest.raises(VfstreamError, match=words):
        run.read_config(addon.container)


def test_it_does_not_start_on_weaker_models_when_the_download_fails(addon, monkeypatch, tmp_path):
    def fail(_folder):
        raise ModelError("cannot download the model")

    monkeypatch.setattr(run.hub, "fetched_path", lambda: tmp_path / "model.onnx")
    monkeypatch.setattr(run.hub, "_download", fail)
    with pytest.raises(ModelError, match="cannot download"):
        run.run(addon.container)
