"""The files in systemd/, before systemd's own tools."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from servers import require_program

SYSTEMD = Path(__file__).parents[2] / "systemd"
UNIT = (SYSTEMD / "vfstream.service").read_text()
SETTINGS = dict(re.findall(r"^(\w+)=(.*)$", UNIT, re.MULTILINE))


def run(program, *args):
    return subprocess.run([require_program(program), *args], capture_output=True, text=True)


@pytest.mark.parametrize("name", ["vfstream.service", "vfstream-watch@.service"])
def test_the_unit_verifies_without_a_word(tmp_path, name):
    unit, text = tmp_path / name, (SYSTEMD / name).read_text()
    unit.write_text(text.replace("/opt/vfstream/bin/vfstream", str(Path(sys.executable).with_name("vfstream"))))
    result = run("systemd-analyze", "verify", "--man=no", unit)
    assert (result.returncode, [line for line in result.stderr.splitlines() if "vfstream" in line]) == (0, [])


def test_its_exposure_is_at_most_2():
    report = run("systemd-analyze", "security", "--offline=true", SYSTEMD / "vfstream.service").stdout
    assert float(re.search(r"Overall exposure level for vfstream.service: ([\d.]+)", report)[1]) <= 2.0


def test_it_has_a_watchdog_and_no_hardening_that_breaks_audio():
    assert (SETTINGS["Type"], SETTINGS["Restart"], SETTINGS["DeviceAllow"]) == ("notify", "always", "char-alsa rw")
    assert int(SETTINGS["WatchdogSec"]) > 0
    assert "modprobe@snd.service" in SETTINGS["After"]
    assert not {"PrivateDevices", "MemoryDenyWriteExecute", "ProcSubset"} & SETTINGS.keys()


def test_its_command_is_one_that_vfstream_takes(cli):
    arguments = SETTINGS["ExecStart"].replace("/etc/vfstream/config.yaml", str(SYSTEMD.parent / "config/minimal.yaml"))
    assert cli(*arguments.split()[1:], "--check").returncode == 0


def test_sysusers_makes_the_units_user_with_the_state_directory_as_its_home(tmp_path):
    (tmp_path / "etc").mkdir()
    result = run("systemd-sysusers", f"--root={tmp_path}", SYSTEMD / "vfstream.sysusers.conf")
    assert result.returncode == 0, result.stderr
    users = {line.split(":")[0]: line.split(":")[5] for line in (tmp_path / "etc/passwd").read_text().splitlines()}
    assert users[SETTINGS["User"]] == f"/var/lib/{SETTINGS['StateDirectory']}"
    assert re.search(rf"^audio:.*:{SETTINGS['User']}$", (tmp_path / "etc/group").read_text(), re.MULTILINE)
