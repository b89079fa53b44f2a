"""Each claim gets its one decision, in good time, whatever fails; and only a valid match opens the door."""

import json
import os
import signal
import sqlite3
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace

import aiomqtt
import psutil
import pytest
from servers import wait_until

from vfstream.access.visit import Match
from vfstream.config import load_config
from vfstream.door import commit, store_calls
from vfstream.door.session import DoorSession
from vfstream.mqtt.connection import Connection
from vfstream.people import Attempt
from vfstream.store import Store

LOCK = {"claims": ["name"], "unlock": {"topic": "lock/front", "payload": "open"}}
DECISIONS = "vfstream/door/front/decision"


def decided_ids(controller):
    return [json.loads(payload)["id"] for payload in controller.all(DECISIONS)]


@pytest.mark.usefixtures("mosquitto")
def test_a_rejection_outlives_a_broker_that_hangs_and_is_restarted(site, controller, monkeypatch):
    node = site.start({"answer_seconds": 1})
    prompt = controller.prompted()
    site.broker._process.send_signal(signal.SIGSTOP)
    wait_until(lambda: node.count("decisions_total", "front", "reject", "audio_fault"))
    subscribe, controller_is_back = Connection.subscribe, threading.Event()

    def after_the_controller(*args):
        assert controller_is_back.wait(60)
        return subscribe(*args)

    monkeypatch.setattr(Connection, "subscribe", after_the_controller)
    site.broker.start()
    controller.next("subscribed")
    controller_is_back.set()
    assert controller.decision(prompt["id"])["reason"] == "audio_fault"
    assert decided_ids(controller) == [prompt["id"]]


def test_no_claim_is_lost_in_reloads_that_change_the_door(site, controller):
    node, ids = site.start(), []

    def claim_steadily():
        for _ in range(300):
            ids.append(controller.claim("nobody"))
            time.sleep(0.002)

    (claiming := threading.Thread(target=claim_steadily)).start()
    seconds = 10
    while claiming.is_alive():
        seconds = 21 - seconds
        node.run(node.daemon.reload(load_config(site.write({"answer_seconds": seconds}))))
    controller.decision(ids[-1])
    assert sorted(decided_ids(controller)) == sorted(ids)


@contextmanager
def locked_sqlite(site, _request):
    with closing(sqlite3.connect(site.location, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def frozen_postgresql(_site, request):
    folder = request.getfixturevalue("postgresql").folder
    server = psutil.Process(int((folder / "data" / "postmaster.pid").read_text().split()[0]))
    server.suspend()
    processes = [server, *server.children()]
    try:
        for process in processes:
            if process.is_running():
                os.kill(process.pid, signal.SIGSTOP)
        yield
    finally:
        for process in processes:
            os.kill(process.pid, signal.SIGCONT)


@pytest.mark.parametrize("outage", [locked_sqlite, frozen_postgresql])
def test_a_store_that_does_not_answer(site, controller, request, monkeypatch, outage):
    """Queued claims share one deadline, the status shows the fault, and the log is completed afterwards."""
    if outage is frozen_postgresql:
        site.use_store(request.getfixturevalue("postgresql_url"))
    node = site.start(LOCK)
    prompt = controller.prompted()
    calls, submit = [], node.daemon.services.store._threads.submit
    with outage(site, request), monkeypatch.context() as patch:
        patch.setattr(store_calls, "CALL_SECONDS", 0.5)
        patch.setattr(node.daemon.services.store._threads, "submit", lambda job: calls.append(job) or submit(job))
        controller.speak("alice")
        ids = [prompt["id"], *(controller.claim("bob") for _ in range(10))]
        wait_until(lambda: len(decided_ids(controller)) == len(ids))
        assert len(calls) < 5
        assert "has not answered" in controller.problem("the store")["problem"]
    assert {json.loads(payload)["reason"] for payload in controller.all(DECISIONS)} == {"error"}
    controller.until("vfstream/door/front/status", b'"ok"')
    assert {entry.claim for entry in site.audit(event="reject")} == set(ids)
    controller.claim(id=ids[-1])
    assert controller.visit() == "match"
    assert (len(decided_ids(controller)), len(controller.all("lock/front"))) == (len(ids) + 1, 1)


def test_sigterm_ends_a_daemon_whose_postgresql_is_frozen(site, controller, request, postgresql_url):
    site.use_store(postgresql_url)
    site.write()
    node = site.spawn()
    prompt = controller.prompted()
    with frozen_postgresql(site, request):
        node.process.terminate()
        assert node.process.wait(60) == 0
    assert controller.decision(prompt["id"])["reason"] == "error"
    assert controller.all("vfstream/node/one/status")[-1] == b"offline"


def test_a_visit_in_a_store_that_is_replaced_is_rejected(site, controller, cli):
    assert cli("backup", site.folder / "backup.db", "--store", site.location).returncode == 0
    node = site.start(LOCK)
    prompt = controller.prompted()
    (site.folder / "away").mkdir()
    for file in site.folder.glob("store.db*"):
        file.rename(site.folder / "away" / file.name)
    options = ["--yes", "--store", site.location]
    key = ["--key-file", site.folder / "away" / "store.db.key"]
    assert cli("restore", site.folder / "backup.db", *key, *options).returncode == 0
    assert cli("delete", "alice", *options).returncode == 0
    controller.speak("alice")
    assert controller.decision(prompt["id"])["decision"] == "reject"
    assert controller.refused() == "error"
    assert controller.problem("restart")["state"] == "fault"
    node.stop()
    site.start(LOCK)
    assert [controller.refused(), controller.visit("bob", "bob")] == ["unknown_speaker", "match"]
    with Store(site.location) as store:
        assert [entry.speaker for entry in store.audit.entries(event="accept")] == ["bob"]
    assert len(controller.all("lock/front")) == 1


def test_a_failed_unlock_is_no_accept_and_shows_in_the_log_and_the_status(site, controller, monkeypatch):
    publish = Connection.publish

    async def fail_for_the_lock(self, topic, payload, **options):
        if topic == "lock/front":
            raise aiomqtt.MqttError("the connection was lost")
        await publish(self, topic, payload, **options)

    site.start(LOCK)
    with monkeypatch.context() as patch:
        patch.setattr(Connection, "publish", fail_for_the_lock)
        assert controller.visit() == "error"
    assert (site.audit()[-1].reason, "unlock" in site.audit()[-1].detail) == ("error", True)
    assert controller.problem("unlock")["state"] == "fault"
    assert controller.visit() == "match"
    controller.until("vfstream/door/front/status", b'"ok"')


@pytest.mark.parametrize("change", ["no attempt", "another verdict", "overdue", "old audio"])
def test_an_invalid_match_opens_nothing(site, controller, monkeypatch, change):
    end_visit = DoorSession._end_visit

    def spoil(self, match: Match):
        self._worker = None if change == "no attempt" else self._worker
        changes = {"another verdict": {"verdict": replace(match.verdict)}, "overdue": {"due": 0}}
        return end_visit(self, replace(match, **(changes | {"old audio": {"audio_arrived": 0}}).get(change, {})))

    monkeypatch.setattr(DoorSession, "_end_visit", spoil)
    site.start(LOCK)
    assert controller.visit() == "error"
    assert controller.all("lock/front") == site.audit(event="accept") == []


@pytest.mark.parametrize("speaker", ["alice", None])
def test_a_match_for_somebody_whom_the_claim_does_not_admit(site, controller, monkeypatch, speaker):
    attempt = type(site.people).attempt

    def among_everyone(self, _names, **options) -> Attempt:
        return attempt(self, None, **options)

    monkeypatch.setattr(type(site.people), "attempt", among_everyone)
    site.start(LOCK | {"allow": ["alice", "bob"] if speaker else ["alice"], "claims": ["name", "anyone"]})
    assert controller.visit("bob", speaker) == "not_allowed"
    assert controller.all("lock/front") == []


@pytest.mark.parametrize("suspended", [False, True])
def test_a_claim_that_another_daemon_of_the_same_name_has_decided_gets_no_second_decision(site, controller, suspended):
    site.start(LOCK)
    prompt = controller.prompted()
    assert site.store.claims.close("front", prompt["id"])
    site.store.rights.change("alice", "suspend", {"suspended": suspended}, actor=None)
    controller.speak("alice")
    wait_until(lambda: controller.refused("carol") == "no_digits")
    assert prompt["id"] not in decided_ids(controller)
    assert controller.all("lock/front") == []


def test_a_slow_disk_and_a_distant_broker_together_still_let_the_owner_in(site, controller, monkeypatch):
    round_trip, log_accept, trips = Connection.round_trip, commit.Committer._log_accept, []

    async def distant(self, seconds):
        if seconds is None:  # the client's own, which watches for stalls
            return await round_trip(self, None)
        trips.append(seconds)
        if seconds < 0.5:
            raise aiomqtt.MqttError("no reply came")
        return await round_trip(self, 60)

    monkeypatch.setattr(Connection, "round_trip", distant)
    monkeypatch.setattr(commit.Committer, "_log_accept", lambda *args: time.sleep(0.3) or log_accept(*args))
    site.start()
    assert (controller.visit(), len(trips)) == ("match", 2)
