"""`vfstream run` as systemd sees it."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from servers import wait_until


@pytest.fixture
def systemd(tmp_path_factory):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.bind(str(tmp_path_factory.mktemp("n") / "s"))
        channel.settimeout(60)
        yield channel


def until(channel, words):
    while words not in (message := channel.recv(4096).decode()):
        pass
    return message


def test_ready_reload_and_stop(site, controller, systemd):
    site.write(doors={"back": {}})
    node = site.spawn(env={"NOTIFY_SOCKET": systemd.getsockname()})
    assert until(systemd, "READY=1") == "READY=1\nSTATUS=serving front, back"

    def reload():
        node.process.send_signal(signal.SIGHUP)
        assert "MONOTONIC_USEC=" in until(systemd, "RELOADING=1")
        until(systemd, "READY=1")

    prompt = controller.prompted()
    site.write(doors={"back": {"allow": ["bob"]}, "side": {}})
    reload()
    assert controller.refused(door="back") == "not_allowed"
    assert controller.visit(door="side") == "match"

    for broken in ({"alow": "all"}, {"hmac_key_file": "absent"}):
        site.write(broken)
        reload()
    node.logged("doors.front.alow: unknown key")
    node.logged("absent: No such file")
    assert controller.visit(door="side") == "match"
    controller.speak("alice")
    assert controller.decision(prompt["id"])["reason"] == "match"

    node.process.terminate()
    until(systemd, "STOPPING=1")
    assert node.process.wait(60) == 0
    controller.until("vfstream/node/one/status", b"offline")
    assert "Traceback" not in "".join(node.log)


def test_the_reload_command_fails_for_a_refused_config(site, controller, cli):
    site.write()
    node = site.spawn()
    for broken in ({"alow": "all"}, {"hmac_key_file": "absent"}):
        site.write(broken)
        result = cli("reload", node.process.pid)
        assert (result.returncode, "refused the config" in result.stderr) == (2, True)
    site.write({"allow": ["bob"]})
    assert cli("reload", node.process.pid).returncode == 0
    assert controller.refused() == "not_allowed"
    node.stop()
    assert "No such process" in cli("reload", node.process.pid).stderr


def test_the_manual_reloads_a_container_from_inside(site):
    """`docker kill` marks a container as stopped whatever the signal, so it would not start after a reboot."""
    manual = (Path(__file__).parents[2] / "docs/door.md").read_text()
    [script] = re.findall(r"docker compose exec vfstream sh -c '(.*) 1'", manual)
    site.write()
    node = site.spawn()
    subprocess.run(["sh", "-c", f"{script} {node.process.pid}"], check=True)
    node.logged("reloaded")


@pytest.mark.usefixtures("mosquitto")
def test_the_health_file_is_touched_only_while_the_broker_is_there(site, systemd):
    site.write()
    env = {"NOTIFY_SOCKET": systemd.getsockname(), "WATCHDOG_USEC": "150000"}
    site.spawn("--health-file", health := site.folder / "healthy", env=env)
    wait_until(health.exists)
    site.broker.kill()
    until(systemd, "STATUS=the broker")
    health.unlink()
    for _ in range(3):
        until(systemd, "WATCHDOG=1")
    assert not health.exists()


def test_commands_that_need_no_broker_password_work_outside_the_unit(site, cli, monkeypatch):
    monkeypatch.delenv("CREDENTIALS_DIRECTORY", raising=False)
    path = site.write({"hmac_key_file": "credential:key"}, mqtt={"username": "u", "password_file": "credential:mqtt"})
    for command in (["list"], ["log"], ["clear-lockout", "alice"]):
        assert cli(*command, "--config", path).returncode == 0
    assert "LoadCredential=key:PATH" in cli("run", "--config", path, "--model", "none").stderr
    site.write(key_file="credential:store-key")
    assert "LoadCredential=store-key:PATH" in cli("list", "--config", path).stderr


def test_the_watchdog_starves_when_the_engine_hangs(site, controller, systemd):
    site.write()
    node = site.spawn(env={"NOTIFY_SOCKET": systemd.getsockname(), "WATCHDOG_USEC": "150000"})
    for _ in range(2):
        until(systemd, "WATCHDOG=1")
    controller.prompted()
    controller.speak("hang")
    unfed = 0
    systemd.settimeout(2)  # with one core, the status stops too
    with suppress(TimeoutError):
        for _ in range(2000):
            unfed = 0 if b"WATCHDOG" in systemd.recv(4096) else unfed + 1
            if unfed == 6:
                break
        else:
            pytest.fail("the watchdog was still fed")
    assert controller.refused("bob") == "busy"  # a daemon that had crashed would not feed it either
    node.process.terminate()
    assert node.process.wait(60) == 0


def test_lines_for_the_journal_have_a_priority_and_no_time(tmp_path):
    script = "from vfstream.systemd import *; log_to_stderr(verbose=False); log.warning('a\\nb')"
    with (tmp_path / "journal").open("w") as journal:
        stream = "{0.st_dev}:{0.st_ino}".format(os.fstat(journal.fileno()))
        subprocess.run([sys.executable, "-c", script], stderr=journal, env=os.environ | {"JOURNAL_STREAM": stream})
    assert (tmp_path / "journal").read_text() == "<4>a\n<4>b\n"


def test_a_bad_config_exits_with_a_message(cli, tmp_path):
    (tmp_path / "c.yaml").write_text("doors: {front: {alow: all}}")
    result = cli("run", "--config", tmp_path / "c.yaml")
    assert (result.returncode, "c.yaml:1: doors.front.alow: unknown" in result.stderr) == (2, True)
