"""The add-on's image, between a stand-in Supervisor and a real Home Assistant. `make test-addon` runs this file."""

import json
import os
import shutil
import subprocess

import pytest
from addon_rig import ADDRESS, MANIFEST, TOKEN, StandInSupervisor, enrol_in_frame, in_thread
from assist_rig import Recogniser
from home_assistant_rig import noting
from rig import VOICES
from servers import wait_until

from vfstream.models.hub import CAMPPLUS

IMAGE = os.environ.get("VFSTREAM_ADDON_IMAGE")
PODMAN = ["podman", "--runtime", "runc"]
NAME = f"vfstream-addon-{os.getpid()}"

pytestmark = pytest.mark.skipif(not IMAGE, reason="`make test-addon` builds the image")


def start_container(data, stack):
    """On the network of the tests, which has only loopback."""
    hosts = {"supervisor": ADDRESS, "homeassistant": "127.0.0.1", "core-whisper": "127.0.0.1"}
    hosts["core-mosquitto"] = "127.0.0.1"
    options = [f"--add-host={name}:{address}" for name, address in hosts.items()]
    options += ["--network=host", "--hostname=localhost", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]
    options += [f"--volume={data}:/data", f"--env=SUPERVISOR_TOKEN={TOKEN}", "--env=TZ=Europe/Oslo"]
    container = subprocess.Popen([*PODMAN, "run", "--rm", f"--name={NAME}", *options, IMAGE])

    def stop():
        if container.poll() is None:
            subprocess.run([*PODMAN, "stop", f"--time={MANIFEST['timeout']}", NAME], check=True)
        return container.wait()

    stack.callback(stop)
    return stop


@pytest.mark.usefixtures("synthesiser")
def test_from_the_first_start_to_assist_knowing_who_spoke(home, mosquitto, model_path, tmp_path, stack):
    recogniser = stack.enter_context(Recogniser().running())
    recogniser.reply = lambda send: send("transcript", {"text": "play my music"})
    options = MANIFEST["options"] | {"speech_to_text": f"tcp://core-whisper:{recogniser.port}"}
    (tmp_path / "options.json").write_text(json.dumps(options))
    (models := tmp_path / ".local/share/vfstream/models").mkdir(parents=True)
    shutil.copy(model_path, models / CAMPPLUS.file)  # in place of the download
    supervisor = stack.enter_context(in_thread(StandInSupervisor(8099, home).running(80)))
    supervisor.mqtt = {"host": "core-mosquitto", "port": mosquitto.port, "username": "addons", "password": "secret"}
    stop = start_container(tmp_path, stack)

    _, announcement = wait_until(lambda: supervisor.posted, 180)[0]
    home.act("stand_in.supervise", url=supervisor.url, **announcement)
    [flow] = wait_until(lambda: home.websocket("config_entries/flow/progress"))
    entry = home.rest(f"config/config_entries/flow/{flow['flow_id']}", {})["result"]["entry_id"]
    stack.callback(home.remove_integration, entry)
    home.use_in_assistant("stt.vfstream_assist")
    spoke = "{{ states('sensor.assist_speaker') }}"
    home.automate(noting({"trigger": "conversation", "command": "play my music"}, "music", spoke))

    def name_of_speaker(samples):
        """None if it was not taken for a command."""
        runs, commands = len(home.notes("run-end")), len(home.notes("music"))
        home.speak(samples)
        wait_until(lambda: len(home.notes("run-end")) > runs)
        return next(iter(home.notes("music")[commands:]), None)

    admin, guest = (
        home.websocket("config/auth/create", name=group, group_ids=[group])["user"]["id"]
        for group in ("system-admin", "system-users")
    )
    prefix = "/api/hassio_ingress/token/"
    wait_until(lambda: home.status(prefix, ingress_session=admin) == 200)
    assert home.status(prefix, ingress_session=guest) == 403
    assert enrol_in_frame(home.url, prefix, admin, lambda said: name_of_speaker(said) is None) == "Recognised"
    assert stop() == 0
    start_container(tmp_path, stack)
    wait_until(lambda: supervisor.posted[2:], 180)
    home.wait_for("binary_sensor.assist_audio", "off")
    names = [name_of_speaker(VOICES[who].say("5286017394", 4).samples) for who in ("alice", "stranger")]
    assert names == ["alice", "unknown"]
