"""A door's entities and triggers, and the unlock blueprint."""

import json
import time

from home_assistant_rig import blueprint, noting
from rig import InThread
from servers import wait_until
from tones import tone

from vfstream.config import load_config
from vfstream.engine.outcome import Take
from vfstream.mqtt.messages import iso
from vfstream.people.admin import Admin

DECISION = "vfstream/door/front/decision"
AUDIO = "binary_sensor.front_audio"
ODD_NAME = 'Zoë "{{ 1 }}" \\'


def unlock_three_ways(home):
    triggers = wait_until(lambda: (found := home.triggers("front")) and ("accept person", "bob") in found and found)
    home.automate(
        blueprint("unlock", door="front", lock="lock.stand_in"),
        noting(triggers["accept", "anyone"], "anyone"),
        noting(triggers["accept person", "bob"], "bob"),
        noting(triggers["reject", "anyone"], "reject"),
    )


def unlocks(home, controller):
    """The counts for the blueprint and for two triggers, once Home Assistant has handled all before a rejection."""
    rejections = len(home.notes("reject"))

    def rejected():
        controller.refused("nobody")
        time.sleep(0.5)
        return len(home.notes("reject")) > rejections

    wait_until(rejected)
    return [len(home.notes(kind)) for kind in ("unlock", "anyone", "bob")]


def test_only_an_accept_unlocks_whatever_restarts(site, controller, home):
    node = site.start(home_assistant=True)
    unlock_three_ways(home)
    assert unlocks(home, controller) == [0, 0, 0]
    assert [controller.visit(), controller.visit(), controller.visit("stranger")] == ["match", "match", "no_match"]
    assert unlocks(home, controller) == [2, 2, 0]

    def restart_daemon():
        nonlocal node
        node.stop()
        home.wait_for(AUDIO, "unavailable")
        node = site.start(home_assistant=True)

    def restart_broker():
        site.broker.kill()
        home.wait_for(AUDIO, "unavailable")
        site.broker.start()
        controller.next("subscribed")

    def restart_home_assistant():
        home.stop()
        home.start()

    for done, restart in enumerate([restart_daemon] * 3 + [restart_broker, restart_home_assistant]):
        restart()
        home.wait_for(AUDIO, "off")
        assert unlocks(home, controller) == [2 + done, 2 + done, done], restart
        assert controller.visit("bob", "bob") == "match"
        assert unlocks(home, controller) == [3 + done, 3 + done, 1 + done], restart
    assert not any("accept" in json.dumps(state) for state in home.rest("states") if ".front_" in state["entity_id"])


def test_an_accept_that_is_late_or_retained_unlocks_nothing(site, controller, home):
    site.start(home_assistant=True)
    accept = {"id": "x", "decision": "accept", "speaker": "bob"}
    controller.client.publish(DECISION, json.dumps(accept | {"expires": iso(time.time() - 1)}), retain=True)
    unlock_three_ways(home)
    assert unlocks(home, controller) == [0, 0, 0]
    controller.client.publish(DECISION, json.dumps(accept | {"expires": iso(time.time() - 1)}))
    controller.client.publish(DECISION, "", retain=True)
    assert unlocks(home, controller) == [0, 0, 0]
    controller.client.publish(DECISION, json.dumps(accept | {"expires": iso(time.time() + 5)}))
    assert unlocks(home, controller) == [1, 1, 1]


def test_a_name_stays_text_in_its_button_and_its_trigger(site, controller, home):
    site.people.enrol(ODD_NAME, [Take(tone("stranger"), "0123456789")])
    site.start({"allow": [ODD_NAME]}, home_assistant=True)
    home.automate(noting(wait_until(lambda: home.triggers("front").get(("accept person", ODD_NAME))), "odd"))
    home.wait_for(button := "button.front_start_for_zoe_1", "unknown")
    home.act("button.press", entity_id=button)
    controller.event("prompt")
    controller.speak("stranger")
    assert controller.event("decision")["speaker"] == ODD_NAME
    wait_until(lambda: home.notes("odd"))


def test_the_config_from_init_takes_the_claims_of_its_buttons(site, controller, home, cli, stack):
    options = ["--audio", "mqtt", "--port", site.broker.port, "--store", site.location]
    assert cli("init", site.folder / "init", "--home-assistant", *options).returncode == 0
    Admin(site.store).grant("alice", "front")
    config = load_config(site.folder / "init" / "config.yaml").model_copy(update={"node": "one"})
    stack.callback(InThread(config, site.engine).stop)
    wait_until(lambda: home.states().get("button.front_start_for_alice", "unavailable") != "unavailable")
    home.act("button.press", entity_id="button.front_start_for_alice")
    controller.event("prompt")
    controller.speak("alice")
    assert controller.event("decision")["decision"] == "accept"


def test_a_door_with_a_fallback_has_a_trigger_for_its_offer(site, home):
    site.start({"fallback": True, "claims": ["card", "pin"]}, home_assistant=True)
    wait_until(lambda: ("offer fallback", "anyone") in home.triggers("front"))


def test_the_prompt_shows_until_its_own_decision(site, controller, home):
    site.start(home_assistant=True)
    home.wait_for(AUDIO, "off")
    home.automate(noting({"trigger": "mqtt", "topic": DECISION}, "reject"))
    for voice in ("alice", "stranger"):
        unlocks(home, controller)
        digits = " ".join(controller.prompted()["digits"])
        home.wait_for("sensor.front_prompt", digits)
        unlocks(home, controller)
        assert home.states()["sensor.front_prompt"] == digits
        controller.speak(voice)
        home.wait_for("sensor.front_prompt", "unavailable")


def test_the_last_visitor_outlasts_rejections_and_a_restart(site, controller, home):
    def visitor():
        unlocks(home, controller)
        state = home.rest("states/sensor.front_last_visitor")
        return state["state"], state["attributes"].get("time")

    site.start(home_assistant=True)
    unlock_three_ways(home)
    assert controller.visit("bob", "bob") == "match"
    accept = next(d for d in map(json.loads, controller.all(DECISION)) if d["decision"] == "accept")
    assert controller.visit("stranger", "alice") == "no_match"
    assert visitor() == ("bob", accept["time"])
    home.stop()
    home.start()
    home.wait_for("sensor.front_last_visitor", "bob")
    assert (controller.visit(), visitor()[0]) == ("match", "alice")


def test_a_lockout_shows_until_it_ends(site, controller, home):
    site.start(home_assistant=True, lockout={"failures": 2, "first_seconds": 8})
    home.wait_for("binary_sensor.front_lockout", "off")
    assert [controller.visit("stranger") for _ in range(2)] == ["no_match"] * 2
    home.wait_for("binary_sensor.front_lockout", "on")
    assert home.rest("states/binary_sensor.front_lockout")["attributes"]["until"]
    home.wait_for("binary_sensor.front_lockout", "off")


def test_removed_doors_and_people_leave_nothing_behind(site, home):
    def left(word):
        return [entity for entity in home.states() if word in entity]

    node = site.start({}, {"back": {}, "side": {}, "shed": {}}, home_assistant=True)
    for door in ("front", "back", "side", "shed"):
        home.wait_for(f"button.{door}_start_for_carol", "unknown")
    site.people.delete("carol")
    wait_until(lambda: not left("carol") and ("accept person", "carol") not in home.triggers("front"))

    node.run(node.daemon.reload(load_config(site.write({}, {"back": {}, "side": {}}, home_assistant=True))))
    wait_until(lambda: not left(".shed_") and not home.device("shed"))

    node.stop()
    node = site.start({}, {"back": {"allow": ["alice"]}}, home_assistant=True)
    wait_until(lambda: not left(".side_") and not home.device("side") and not left("back_start_for_bob"))

    node.stop()
    site.people.delete("bob")
    site.start(home_assistant=True)
    wait_until(lambda: not left(".back_") and not home.device("back") and not left("bob"))
    home.wait_for(AUDIO, "off")
    assert left("button.") == ["button.front_start_for_alice"]


def test_the_event_entity_of_an_earlier_release_is_removed(site, controller, home):
    node = site.start(home_assistant=True)
    home.wait_for(AUDIO, "off")
    node.stop()
    message = next(m for m in reversed(controller.seen) if "device/vfstream_front" in m.topic)
    old = json.loads(message.payload)
    event = {"platform": "event", "name": "Decision", "state_topic": DECISION, "event_types": ["accept", "reject"]}
    old["components"] = {"decision": event | {"unique_id": "old"}}
    old["availability_topic"] = old.pop("availability")[0]["topic"]
    controller.client.publish(message.topic, json.dumps(old), retain=True)
    home.wait_for("event.front_decision", "unavailable")
    site.start(home_assistant=True)
    home.wait_for("event.front_decision", None)


def test_the_offer_of_a_fallback_has_a_trigger_and_its_accept_unlocks(site, controller, home):
    site.start({"claims": ["name", "card"], "cards": {"A1": "alice"}, "fallback": True}, home_assistant=True)
    offer = wait_until(lambda: (home.triggers("front") or {}).get(("offer fallback", "anyone")))
    home.automate(noting(offer, "offer"), blueprint("unlock", door="front", lock="lock.stand_in"))
    wait_until(lambda: controller.visit("hoarse") and (time.sleep(0.5) or home.notes("offer")))
    assert controller.refused(None, card="A1") == "fallback"
    wait_until(lambda: len(home.notes("unlock")) == 1)
