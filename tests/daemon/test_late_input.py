"""What may have waited through a stall of the broker or a reconnection opens nothing."""

import signal
import time

import pytest
from servers import wait_until

from vfstream.mqtt import delays
from vfstream.people.admin import Admin


def door(name, **settings):
    return {"claims": ["card"], "unlock": {"topic": f"lock/{name}", "payload": "open"}} | settings


def start(site, **doors):
    node = site.start(door("front", reader={"topic": "reader"}), doors)
    access = Admin(site.store, node.daemon.config, "admin")
    access.add_card("alice", "A1"), access.add_card("alice", "A2"), access.add_card("bob", "B1")
    access.give_pass("alice", "1d")
    return node


def unlocks(controller):
    controller.all("lock")
    return [message.topic for message in controller.seen if message.topic.startswith("lock/")]


@pytest.mark.usefixtures("mosquitto")
def test_a_scan_a_claim_and_answers_sent_into_a_frozen_broker(site, controller):
    always = {"challenge": "none", "insecure_unlock_without_challenge": True, "audio": {"always": True}}
    start(site, claimed=door("claimed"), prompted=door("prompted"), free=door("free", **always))
    controller.prompted(None, "prompted", card="B1")
    site.broker._process.send_signal(signal.SIGSTOP)
    controller.client.publish("reader", "A1")
    controller.claim(None, "claimed", card="A1")
    controller.speak("bob", "prompted")
    controller.claim(None, "free", card="B1")
    controller.speak("bob", "free")
    time.sleep(delays.STALL_SECONDS + 0.2)
    site.broker._process.send_signal(signal.SIGCONT)
    reasons = [controller.event("decision", name)["reason"] for name in ("front", "claimed", "prompted", "free")]
    assert reasons == ["error", "error", "audio_fault", "error"]
    assert unlocks(controller) == site.audit(event="accept") == []
    assert controller.visit("bob", None, "prompted", card="B1") == "match"
    wait_until(lambda: controller.refused(None, "claimed", card="A1") == "card_only")


@pytest.mark.usefixtures("mosquitto")
def test_a_scan_that_a_reader_resends_after_an_outage(site, controller, monkeypatch):
    monkeypatch.setattr(delays, "BACKLOG_SECONDS", 0.2)
    start(site)
    reader = site.new_controller().client
    reader.disconnect(), reader.loop_stop()
    site.broker.kill()
    reader.publish("reader", "A1", qos=1)
    site.broker.start()
    controller.next("subscribed")
    wait_until(lambda: controller.all("vfstream/node/one/status").count(b"online") > 1)
    time.sleep(0.3)
    reader.reconnect(), reader.loop_start()
    assert controller.event("decision")["reason"] == "error"
    assert "may have waited" in site.audit()[-1].detail
    assert unlocks(controller) == []
    time.sleep(0.3)
    reader.publish("reader", "A2", qos=1)
    assert controller.event("decision")["reason"] == "card_only"
