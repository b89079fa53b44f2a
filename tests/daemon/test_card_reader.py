"""A door that takes its claims from a card reader."""

import json
import logging

import pytest
from servers import wait_until

from vfstream.config import load_config
from vfstream.door import presentations
from vfstream.people.admin import Admin

DOOR = {
    "cards": {"04:A2:1B:7C": "alice"},
    "reader": {"preset": "esp-rfid", "topic": "rfid"},
    "unlock": {"preset": "esp-rfid", "topic": "lock", "ip": "192.0.2.20"},
}
TASMOTA = {
    "cards": {"0004660123": "alice", "22": "bob"},
    "reader": {"topic": "tele/SENSOR", "field": "Wiegand.UID"},
    "unlock": {"topic": "lock/front", "payload": "$speaker"},
}
DECISIONS = "vfstream/door/front/decision"


def tasmota(controller, uid=4660123, size=26):
    controller.client.publish("tele/SENSOR", json.dumps({"Wiegand": {"UID": uid, "Size": size}}))


def give_pass(site):
    Admin(site.store, load_config(site.path), "admin").give_pass("alice", "1d")


def scan(controller, uid="4a21b7c", access="Denied", **options):
    message = json.dumps({"type": "access", "access": access, "uid": uid})
    controller.client.publish("rfid/send", message, qos=1, **options).wait_for_publish()


def test_a_scan_starts_one_visit_and_a_retained_one_none(site, controller):
    scan(controller, "ffffffff", retain=True)
    site.start(DOOR)
    scan(controller)
    prompt = controller.event("prompt")
    scan(controller)
    controller.speak("alice")
    decision = controller.event("decision")
    assert (decision["id"], decision["speaker"], decision["reason"]) == (prompt["id"], "alice", "match")
    assert json.loads(controller.next("lock/cmd"))["cmd"] == "open"
    assert len(controller.all("vfstream/door/front/decision")) == 1


def test_a_board_that_opens_by_itself_is_a_fault_until_it_has_forgotten_the_card(site, controller):
    node = site.start(DOOR)
    scan(controller, access="Always")
    assert controller.problem("opened the door by itself")["state"] == "fault"
    wait_until(lambda: site.audit(event="bypass"))
    assert [(entry.card, "4a21b7c" in entry.detail) for entry in site.audit(event="bypass")] == [("4a21b7c", False)]
    scan(controller, "ffffffff")
    assert controller.event("decision")["reason"] == "unknown_speaker"
    assert node.daemon.doors["front"].view().problem
    scan(controller)
    controller.until("vfstream/door/front/status", b'"ok"')
    assert controller.event("prompt")["id"].startswith("reader-")


@pytest.mark.parametrize("has_pass", [False, True])
def test_a_resting_card_unlocks_once_and_leaves_the_door_to_the_next_person(site, controller, monkeypatch, has_pass):
    monkeypatch.setattr(presentations, "REPEAT_SECONDS", 600)
    node = site.start(TASMOTA)
    if has_pass:
        give_pass(site)
    tasmota(controller)
    if not has_pass:
        controller.event("prompt")
        controller.speak("alice")
    assert controller.event("decision")["decision"] == "accept"
    tasmota(controller)
    node.run(node.daemon.reload(load_config(site.write(TASMOTA | {"answer_seconds": 50}))))
    tasmota(controller), tasmota(controller, 22)
    controller.event("prompt")
    controller.speak("bob")
    assert controller.event("decision")["reason"] == "match"
    assert controller.all("lock/front") == [b"alice", b"bob"]
    assert len(controller.all(DECISIONS)) == 2


def test_a_resting_card_that_found_the_door_busy_gets_its_visit(site, controller):
    site.start(TASMOTA)
    tasmota(controller, 22)
    controller.event("prompt")
    tasmota(controller)
    assert controller.event("decision")["reason"] == "busy"
    controller.speak("bob")
    assert controller.event("decision")["reason"] == "match"
    wait_until(lambda: tasmota(controller) or len(controller.all("vfstream/door/front/prompt")) == 2)


def test_two_nodes_on_one_reader_decide_each_scan_once(site, controller, postgresql_url):
    site.use_store(postgresql_url)
    door = TASMOTA | {"cards": {str(number): "alice" for number in range(20)}}
    nodes = [site.start(door, node=name) for name in ("one", "two")]
    give_pass(site)
    for number in range(20):
        tasmota(controller, number)
        assert controller.event("decision")["reason"] == "card_only"
    for node in nodes:
        node.stop()
    assert len(controller.all("lock/front")) == len(controller.all(DECISIONS)) == 20


def test_typed_digits_open_nothing_and_are_logged_nowhere(site, controller, caplog):
    caplog.set_level(logging.DEBUG, "vfstream")
    site.start(TASMOTA)
    give_pass(site)
    tasmota(controller, size=4), tasmota(controller, 482913, size=8), tasmota(controller, 99)
    assert controller.event("decision")["reason"] == "unknown_speaker"
    assert [entry.card for entry in site.audit()] == ["99"]
    assert "482913" not in caplog.text
    assert controller.all("lock/front") == []
