"""docs/door.md and the shipped units, under a real systemd. `make test-systemd` runs this file.

The machine is a systemd-nspawn container. Its room is a null sink of PulseAudio, and its microphone that sink's
monitor, which the daemon opens through PortAudio and ALSA.
"""

import itertools
import os
import shlex
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from deploy_rig import DOOR_OPTIONS, ENROL, PASSWORD, manual_blocks, pcm, run, visit, write_enrolment, write_wav
from servers import wait_until

from vfstream.audio.units import RATE
from vfstream.demo.voices import OWNER, STRANGER, hiss
from vfstream.models.hub import CAMPPLUS

ROOT = os.environ.get("VFSTREAM_SYSTEMD_ROOT")
CONFIG = "/etc/vfstream/config.yaml"
SOUND_CARD = """
echo 'default-server = unix:/run/pulse/native' >>/etc/pulse/client.conf
echo 'pcm.doormic { type pulse; device "room.monitor"; hint.show on }' >/etc/asound.conf
"""
PLUG_IN = """
systemd-run --unit sound --collect --property Type=notify pulseaudio --system -n --exit-idle-time=-1 \
    -L 'module-native-protocol-unix auth-anonymous=1' -L 'module-null-sink sink_name=room rate=48000 norewinds=1'
systemd-run --unit hiss --collect --property BindsTo=sound.service pacat --rate 16000 --channels 1 /sounds/hiss.raw
"""

pytestmark = pytest.mark.skipif(not ROOT, reason="`make test-systemd` makes the machine")


class Machine:
    def __init__(self, init, sounds):
        self._enter = ["nsenter", f"--target={init}", "--all", "--root", "--wd", "env", "--ignore-environment"]
        self._enter += ["HOME=/root", "LANG=C.UTF-8", "PATH=/usr/sbin:/usr/bin", "bash", "-ec"]
        self.sounds = sounds
        self._cards = itertools.count(1000)

    def __call__(self, script, *, check=True):
        return run([*self._enter, script], check=check)

    def vf(self, arguments):
        """The manual's shell function."""
        return self(f"{manual_blocks('door.md')[1].splitlines()[0]}\nvf {arguments}")

    def show(self, name):
        return self(f"systemctl show --value --property {name} vfstream")

    def wait_for_status(self, text):
        eventually(lambda: text in self.show("StatusText"))

    def wait_for_another_process(self, pid):
        eventually(lambda: self.show("MainPID") not in (pid, "0") and self.show("SubState") == "running")

    def play(self, take):
        write_wav(self.sounds / "speech.wav", take.samples)
        self("paplay /sounds/speech.wav")

    def new_card(self):
        """One of alice's for each visit, since a card that was just scanned is taken to rest on the reader."""
        self.vf(f"card add alice {(card := next(self._cards))}")
        return card

    def visit(self, voice=OWNER, card=None, before_answering=lambda: None):
        def answer(digits):
            before_answering()
            self.play(voice.say(digits))

        decision, unlocks = visit(card or self.new_card(), answer)
        return decision["decision"], unlocks

    def opens(self):
        return self.visit() == ("accept", [b"OPEN"])

    @contextmanager
    def editing_config(self, expression):
        self(f"cp {CONFIG} /root/config.yaml; sed -i '{expression}' {CONFIG}")
        try:
            yield
        finally:
            self(f"cat /root/config.yaml >{CONFIG}; systemctl reload vfstream")


def eventually(condition):
    return wait_until(lambda: condition() or time.sleep(0.5), 120)


@contextmanager
def own_cgroup():
    """Yields the files that move a process into it. The container's systemd manages all that is below it."""
    top = Path("/sys/fs/cgroup")
    hierarchies = [top / name for name in ("systemd", "unified") if (top / name).is_dir()] or [top]
    groups = [hierarchy / f"vfstream-test-{os.getpid()}" for hierarchy in hierarchies]
    for group in groups:
        group.mkdir()
    try:
        yield [group / "cgroup.procs" for group in groups]
    finally:
        for group in groups:
            for folder, _, _ in os.walk(group, topdown=False):
                Path(folder).rmdir()


@contextmanager
def booted(sounds):
    """What the machine writes is lost when it stops."""
    with own_cgroup() as files:
        options = ["--quiet", "--boot", "--volatile=overlay", "--register=no", "--keep-unit", "--console=passive"]
        command = ["systemd-nspawn", *options, f"--directory={ROOT}", f"--bind-ro={sounds}:/sounds"]
        joining = "".join(f"echo $$ >{file}; " for file in files)
        nspawn = psutil.Popen(["sh", "-ec", f'{joining}exec "$@"', "sh", *command], stdin=subprocess.DEVNULL)
        try:
            [init] = wait_until(lambda: [child for child in nspawn.children() if is_systemd(child)])
            machine = Machine(init.pid, sounds)
            eventually(lambda: machine("systemctl is-active multi-user.target", check=False) == 0)
            yield machine
        finally:
            nspawn.send_signal(signal.SIGTERM)
            nspawn.wait(120)


def is_systemd(process):
    with suppress(psutil.NoSuchProcess):
        return process.name() == "systemd"


def put_model(user, home):
    """In place of the download."""
    folder = f"{home}/.local/share/vfstream/models"
    return f"runuser -u {user} -- sh -c 'mkdir -p {folder} && cp /sounds/model.onnx {folder}/{CAMPPLUS.file}'"


@pytest.fixture(scope="module")
def installed(model_path, tmp_path_factory):
    """scripts/test_systemd.sh has run the manual's first block, which needs the network. This runs the next four."""
    write_enrolment(sounds := tmp_path_factory.mktemp("sounds"))
    shutil.copyfile(model_path, sounds / "model.onnx")
    (sounds / "hiss.raw").write_bytes(pcm(hiss(10 * RATE)) * 180)
    first, *blocks = manual_blocks("door.md")[:5]
    steps = "".join([*(line for line in first.splitlines(True) if line.startswith(("share=", "cd "))), *blocks])
    add_login = "mosquitto_passwd -b /etc/mosquitto/vfstream.passwd"
    for written, typed in {
        "vf model fetch": put_model("vfstream", "/var/lib/vfstream"),
        "vfstream init": f"vfstream init --device doormic {DOOR_OPTIONS}",
        "mosquitto_passwd /etc/mosquitto/vfstream.passwd front-lock": (
            f"{add_login} front-lock {PASSWORD}; {add_login} front-controller {PASSWORD}"
        ),
    }.items():
        assert steps.count(written) == 1
        steps = steps.replace(written, typed)
    with booted(sounds) as machine:
        machine(SOUND_CARD + PLUG_IN)
        print(machine(steps))
        machine.vf(ENROL)
        machine.vf("grant alice --door front")
        yield machine


@pytest.fixture
def machine(installed):
    installed.wait_for_status("serving front")
    yield installed
    print(installed("journalctl --no-hostname --lines 60"))


def test_the_owner_opens_the_door_and_a_stranger_with_the_card_does_not(machine):
    assert machine("systemctl is-enabled vfstream") == "enabled"
    assert machine.visit(STRANGER) == ("reject", [])
    assert machine.opens()


def test_a_reload_applies_a_good_config_and_fails_on_a_bad_one(machine):
    pid, card = machine.show("MainPID"), machine.new_card()
    with machine.editing_config("s/payload: OPEN/payload: UNLOCK/"):
        machine("systemctl reload vfstream")
        machine(f"echo 'nonsense: 1' >>{CONFIG}")
        assert machine("systemctl reload vfstream", check=False) != 0
        assert machine.visit(card=card) == ("accept", [b"UNLOCK"])
    assert machine.show("MainPID") == pid


def test_it_comes_back_after_a_crash(machine):
    machine(f"kill -KILL {(pid := machine.show('MainPID'))}")
    machine.wait_for_another_process(pid)
    assert machine.opens()
    assert "the last run ended without a stop" in machine.vf("log")


def test_the_watchdog_restarts_a_daemon_that_hangs(machine):
    assert "Watchdog timeout" not in machine("journalctl --unit vfstream")
    machine(f"kill -STOP {(pid := machine.show('MainPID'))}")
    machine.wait_for_another_process(pid)
    assert "Watchdog timeout" in machine("journalctl --unit vfstream")
    assert machine.opens()


def test_a_lost_microphone_is_reported_and_opened_again(machine):
    pid = machine.show("MainPID")
    machine("systemctl stop sound")
    machine.wait_for_status("microphone")
    decision, unlocks = visit(machine.new_card(), lambda digits: None)
    assert (decision["reason"], unlocks) == ("audio_fault", [])
    machine(PLUG_IN)
    machine.wait_for_status("serving front")
    assert machine.opens()
    assert machine.show("MainPID") == pid


def test_a_local_program_speaks_the_prompt_inside_the_units_sandbox(machine):
    def listen():
        eventually(lambda: "espeak" in machine("pactl list clients"))
        eventually(lambda: "espeak" not in machine("pactl list clients"))

    with machine.editing_config("/^  front:/a\\    say: {command: [espeak-ng]}"):
        machine("systemctl reload vfstream")
        assert machine.visit(before_answering=listen) == ("accept", [b"OPEN"])
        assert "say.command" not in machine("journalctl --unit vfstream")


def test_the_user_unit_locks_the_session_when_somebody_else_talks(machine):
    write_wav(machine.sounds / "talk.wav", OWNER.speech().samples)
    as_alice = "runuser -u alice -- env XDG_RUNTIME_DIR=/run/user/2000"
    machine(f"""
        useradd --create-home --uid 2000 alice
        {put_model("alice", "/home/alice")}
        {as_alice} /opt/vfstream/bin/vfstream enroll alice /sounds/talk.wav
        systemd-run --unit desktop --uid alice --property PAMName=login \
            --setenv XDG_SESSION_TYPE=wayland --setenv XDG_SESSION_CLASS=user sleep infinity
        systemd-run --unit locker dbus-monitor --system interface=org.freedesktop.login1.Session,member=Lock
    """)
    eventually(lambda: machine("systemctl is-active user@2000", check=False) == 0)
    [block] = [block for block in manual_blocks("calls.md") if "vfstream-watch@" in block]
    _enrol, steps = block.split("\n", 1)
    machine(f"cd /opt/vfstream/share/vfstream; {as_alice} sh -ec {shlex.quote(steps)}")

    def printed():
        return machine("journalctl --output cat _UID=2000 SYSLOG_IDENTIFIER=vfstream")

    def locked():
        return "member=Lock" in machine("journalctl --output cat _COMM=dbus-monitor")

    eventually(lambda: "Listening" in printed())
    eventually(lambda: machine.play(OWNER.speech(1)) or "alice" in printed())
    assert not locked()
    machine.play(STRANGER.speech())
    eventually(locked)


def test_the_units_credentials_serve_the_daemon_and_the_commands(machine):
    machine(f"""
        install -D -m 600 /etc/vfstream/mqtt.password /etc/credstore/vfstream-mqtt-password
        install -m 600 /var/lib/vfstream/store.db.key /etc/credstore/vfstream-store-key
        systemctl stop vfstream
        rm /etc/vfstream/mqtt.password /var/lib/vfstream/store.db.key
        sed -i 's/^#LoadCredential/LoadCredential/' /etc/systemd/system/vfstream.service
        sed -i 's/mqtt.password/credential:mqtt-password/; $a key_file: credential:store-key' {CONFIG}
        systemctl daemon-reload
        systemctl start vfstream
    """)
    assert machine.opens()


def test_it_stops_cleanly(machine):
    machine("systemctl stop vfstream")
    assert (machine.show("Result"), machine.show("ExecMainStatus")) == ("success", "0")
    machine("systemctl start vfstream")
