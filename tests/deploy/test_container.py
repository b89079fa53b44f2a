"""The Dockerfile and compose.yaml, with the commands of docs/door.md. `make test-container` runs this file.

Docker Compose drives podman, through its Docker API.
"""

import asyncio
import os
import shutil
import subprocess
import time

import pytest
from deploy_rig import (
    DOOR_OPTIONS,
    ENROL,
    FRONT,
    PROJECT,
    login,
    manual_blocks,
    pcm,
    run,
    visit,
    write_enrolment,
)
from servers import wait_until

from vfstream.demo.voices import OWNER, STRANGER
from vfstream.models.hub import CAMPPLUS

IMAGE = os.environ.get("VFSTREAM_IMAGE")
NAME = f"vfstream-test-{os.getpid()}"

pytestmark = pytest.mark.skipif(not IMAGE, reason="`make test-container` builds the image")


def shell(command):
    return run(["sh", "-ec", command.replace("docker compose", "docker-compose")])


@pytest.fixture
def compose(tmp_path, monkeypatch):
    """Compose finds the image under the name that it would give its own build."""
    socket, image = tmp_path / "podman.sock", f"docker.io/library/{NAME}-vfstream"
    monkeypatch.setenv("CONTAINERS_CONF", str(PROJECT / "scripts/containers.conf"))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{socket}")
    monkeypatch.setenv("COMPOSE_FILE", str(PROJECT / "compose.yaml"))
    monkeypatch.setenv("COMPOSE_PROJECT_NAME", NAME)
    run(["podman", "tag", IMAGE, image])
    with subprocess.Popen(["podman", "system", "service", "--time=0", f"unix://{socket}"]) as service:
        try:
            wait_until(socket.exists)
            yield
            print(shell("docker compose logs"))
            shell("docker compose down --volumes")
        finally:
            service.terminate()
            run(["podman", "untag", IMAGE, image])


def opens_with(card, voice):
    """Returns what the lock gets."""

    async def answer(digits):
        async with login("front-microphone") as microphone:
            await microphone.publish(f"{FRONT}/audio", pcm(voice.say(digits).samples), qos=1)

    return visit(card, lambda digits: asyncio.run(answer(digits)))[1]


@pytest.mark.usefixtures("compose")
def test_from_init_to_an_open_door_with_its_health_check_and_its_reload(mosquitto, model_path, tmp_path):
    init, _fetch, start, reload = manual_blocks("door.md")[-1].splitlines()
    mosquitto.kill()
    mosquitto.port = 1883
    mosquitto.start()
    (sounds := tmp_path / "sounds").mkdir()
    write_enrolment(sounds)
    shutil.copyfile(model_path, sounds / CAMPPLUS.file)
    once, models = f"docker compose run --rm --volume {sounds}:/sounds", ".local/share/vfstream/models"
    inside = "docker compose exec vfstream"

    shell(f"{init} --audio mqtt {DOOR_OPTIONS}")
    shell(f"{once} --entrypoint sh vfstream -c 'mkdir -p {models} && cp /sounds/*.onnx {models}'")  # for the download
    shell(start)
    container = shell("docker compose ps --quiet")

    def wait_for_health(wanted):
        """podman leaves the schedule of the check to the host's systemd, so this runs it."""
        check = ["podman", "healthcheck", "run", container]
        wait_until(lambda: (run(check, check=False) == 0) == wanted or time.sleep(1), 120)

    def process():
        return run(["podman", "inspect", "--format={{.State.Pid}} {{.State.StartedAt}}", container])

    wait_for_health(True)
    shell(f"{once} vfstream {ENROL}")
    shell(f"{inside} vfstream grant alice --door front")
    for card in "123":
        shell(f"{inside} vfstream card add alice {card}")
    assert shell(f"{inside} id --user") == "8470"
    assert opens_with("1", STRANGER) == []
    assert opens_with("2", OWNER) == [b"OPEN"]

    before = process()
    shell(f"{inside} sed -i 's/payload: OPEN/payload: UNLOCK/' config.yaml")
    shell(reload)
    wait_until(lambda: "reloaded" in shell("docker compose logs"))
    assert opens_with("3", OWNER) == [b"UNLOCK"]

    mosquitto.kill()
    wait_for_health(False)
    mosquitto.start()
    wait_for_health(True)
    assert process() == before

    shell("docker compose stop")
    assert run(["podman", "inspect", "--format={{.State.ExitCode}}", container]) == "0"
