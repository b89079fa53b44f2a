"""A door that takes its claims from an esp-rfid board."""

import json

from servers import wait_until

DOOR = {
    "cards": {"04:A2:1B:7C": "alice"},
    "reader": {"preset": "esp-rfid", "topic": "rfid"},
    "unlock": {"preset": "esp-rfid", "topic": "lock", "ip": "192.0.2.20"},
}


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
    scan(controller, "ffffffff")
    assert controller.event("decision")["reason"] == "unknown_speaker"
    assert node.daemon.doors["front"].view().problem
    scan(controller)
    controller.until("vfstream/door/front/status", b'"ok"')
    assert controller.event("prompt")["id"].startswith("reader-")
