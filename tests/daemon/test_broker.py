"""Logins, TLS, outages, presence, metrics, and two nodes."""

import json
import subprocess
import urllib.request
from pathlib import Path

import pytest
from servers import free_port, require, require_program, wait_until

STATUS = "vfstream/node/one/status"
LOCK = {"claims": ["name"], "unlock": {"topic": "lock/front", "payload": "open"}}


@pytest.mark.usefixtures("mosquitto")
def test_tls_is_verified_and_the_password_comes_from_a_credential(site, monkeypatch):
    folder = site.folder
    for name, address in [("broker", "127.0.0.1"), ("other", "127.0.0.2")]:
        request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
        request += f" -addext subjectAltName=IP:{address} -keyout {name}.key -out {name}.crt"
        subprocess.run([require_program("openssl"), *request.split()], cwd=folder, check=True, capture_output=True)
    subprocess.run([require_program("mosquitto_passwd"), "-c", "-b", folder / "users", "vfstream", "right"], check=True)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(folder))

    def problem(password="right", trusted="broker", shown="broker"):
        site.broker.start(f"certfile {folder}/{shown}.crt\nkeyfile {folder}/{shown}.key\npassword_file {folder}/users")
        (folder / "mqtt").write_text(password + "\n")
        login = {"username": "vfstream", "password_file": "credential:mqtt", "tls": {"ca_file": f"{trusted}.crt"}}
        node = site.start(mqtt=login)
        node.stop()
        return node.daemon.client.problem

    site.controller.close()
    assert problem() is None
    assert "mqtt.password_file" in problem(password="wrong")
    assert "certificate" in problem(trusted="other")
    assert "mismatch" in problem(trusted="other", shown="other")


@pytest.mark.usefixtures("mosquitto")
def test_the_broker_may_start_later_and_stopping_ends_the_visit(site, controller):
    site.broker.kill()
    node = site.start()
    assert "check that it runs" in node.daemon.client.problem
    site.broker.start()
    controller.until(STATUS, b"online")
    prompt = controller.prompted()
    node.stop()
    assert controller.decision(prompt["id"])["reason"] == "error"
    assert controller.next(STATUS) == b"offline"


def test_a_stale_will_is_corrected(site, controller):
    site.start()
    controller.client.publish(STATUS, "offline", retain=True)
    controller.until(STATUS, b"offline")
    assert controller.next(STATUS) == b"online"


def test_presence_follows_the_talker_and_opens_nothing(site, controller):
    site.start({"mode": "background", "allow": ["alice"], "audio": {"gap_seconds": 0.5}})
    for voice, state, speaker in [("alice", "verified", "alice"), ("bob", "other", None)]:
        controller.speak(voice)
        presence = json.loads(controller.until("vfstream/door/front/presence", state.encode()))
        assert (presence["speaker"], set(presence)) == (speaker, {"state", "speaker", "score", "time"})
    controller.until("vfstream/door/front/presence", b"silent")
    assert controller.refused() == "not_allowed"


def test_metrics(site, controller):
    site.start(metrics={"port": (port := free_port())})
    controller.visit()
    controller.refused("nobody")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as page:
        lines = page.read().decode().splitlines()
    assert 'vfstream_decisions_total{decision="accept",door="front",reason="match"} 1.0' in lines
    assert 'vfstream_audio_chunks_total{door="front"} 32.0' in lines
    assert "vfstream_broker_connected 1.0" in lines


@pytest.fixture
def two_nodes(site, postgresql_url):
    site.use_store(postgresql_url)
    nodes = []
    for name in ("one", "two"):
        site.write(LOCK, {name: {}}, node=name)
        nodes.append(site.spawn())
    return nodes


def test_two_daemons_on_one_postgresql(site, controller, two_nodes):
    for _ in range(10):
        prompt = controller.prompted()
        assert controller.refused("bob") == "busy"
        controller.speak("alice")
        assert controller.decision(prompt["id"])["reason"] == "match"

    assert [controller.visit("stranger", "bob", door="one") for _ in range(5)] == ["no_match"] * 5
    assert controller.refused("bob", door="two") == "locked_out"
    site.people.delete("bob")
    assert controller.refused("bob", door="two") == "unknown_speaker"

    two_nodes[0].stop()
    assert controller.visit() == "match"
    wait_until(lambda: len(controller.all("lock/front")) >= 11)
    assert len(controller.all("lock/front")) == len(site.audit(event="accept")) == 11
    assert len(controller.all("vfstream/door/front/decision")) == 21


@pytest.mark.usefixtures("mosquitto")
def test_a_refused_subscription_is_not_announced_as_online(site, controller):
    plugin = require(next(Path("/usr/lib").glob("*/mosquitto_dynamic_security.so"), None), "Mosquitto's plugins")

    def start_broker(*refused):
        acls = [{"acltype": "subscribeLiteral", "topic": topic, "allow": False} for topic in refused]
        rules = {
            "defaultACLAccess": dict.fromkeys(["publishClientSend", "publishClientReceive", "subscribe"], True),
            "roles": [{"rolename": "all", "acls": acls}],
            "groups": [{"groupname": "all", "roles": [{"rolename": "all"}]}],
            "anonymousGroup": "all",
        }
        (path := site.folder / "security.json").write_text(json.dumps(rules))
        site.broker.start(f"allow_anonymous true\nplugin {plugin}\nplugin_opt_config_file {path}")
        controller.next("subscribed")

    start_broker("vfstream/door/front/claim", "vfstream/door/side/audio")
    node = site.start(doors={"back": {}, "side": {}})
    assert "check its ACL" in controller.problem("vfstream/door/front/claim")["problem"]
    assert [controller.visit(door="back"), controller.refused(door="side")] == ["match", "error"]
    assert "vfstream/door/side/audio" in site.audit()[-1].detail
    assert set(controller.all(STATUS)) == {b"offline"}
    assert "vfstream/door/front/claim" in node.daemon.client.problem
    start_broker()
    controller.until(STATUS, b"online")
    assert controller.visit() == "match"
