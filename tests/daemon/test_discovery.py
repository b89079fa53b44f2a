"""Home Assistant's discovery messages. The folder `home_assistant` has the tests against a real Home Assistant."""

import json
from contextlib import ExitStack

from rig import InThread
from servers import wait_until

from vfstream.config import load_config
from vfstream.people.admin import Admin

STATUS = "vfstream/node/one/status"


def devices(controller):
    """The newest message for each device that has not been removed, by its name."""
    newest = {m.topic: m.payload for m in list(controller.seen) if m.topic.startswith("homeassistant/device/vfstream")}
    return {device["device"]["name"]: device for device in map(json.loads, filter(None, newest.values()))}


def labels(controller, door="front"):
    components = devices(controller).get(door, {}).get("components", {})
    return [component["name"] for component in components.values() if "name" in component]


def removals(controller, door="front"):
    return [c["platform"] for c in devices(controller)[door]["components"].values() if len(c) == 1]


def test_doors_are_announced_again_when_home_assistant_restarts(site, controller):
    doors = {"Büro": {"mode": "background"}}
    site.start({"allow": ["{{ alice }}"], "claims": ["name", "anyone"]}, doors, home_assistant=True)
    wait_until(lambda: len(devices(controller)) == 2)
    assert all(message.topic.isascii() for message in controller.seen if "homeassistant" in message.topic)
    controller.seen.clear()
    controller.client.publish("homeassistant/status", "online")
    wait_until(lambda: len(devices(controller)) == 2)
    assert labels(controller) == ["Lockout", "Last visitor", "Prompt", "Start", "Start for {{ alice }}", "Audio"]
    assert labels(controller, "Büro") == ["Presence", "Talker", "Audio"]
    front = devices(controller)["front"]
    assert front["availability"] == [{"topic": STATUS}]
    [button] = [c for c in front["components"].values() if c.get("name") == "Start for {{ alice }}"]
    assert json.loads(button["payload_press"]) == {"speaker": "{{ alice }}"}
    assert "alice" not in button["command_template"]
    fed = [c["name"] for c in front["components"].values() if c.get("state_topic", "").endswith("/decision")]
    assert fed == ["Last visitor"]


def test_buttons_follow_the_store(site, controller):
    def buttons():
        return [
            [label[10:] for label in labels(controller, door) if "Start" in label] for door in ("front", "back", "side")
        ]

    config = json.loads(
        site.write({}, {"back": {"allow": ["bob", "dave"]}, "side": {}}, home_assistant=True).read_text()
    )
    del config["doors"]["side"]["allow"]
    site.path.write_text(json.dumps(config))
    with ExitStack() as stack:
        stack.callback(InThread(load_config(site.path), site.engine).stop)
        wait_until(lambda: buttons() == [["alice", "bob", "carol"], ["bob", "dave"], []])
        site.people.delete("bob")
        (access := Admin(site.store)).grant("alice", "side")
        access.add_person("erin"), access.grant("erin", "side")
        access.suspend("carol")
        wait_until(lambda: buttons() == [["alice"], ["dave"], ["alice"]])
    assert sorted(removals(controller, "back")) == ["button", "device_automation"]


def test_what_went_while_the_daemon_was_stopped_is_removed_and_nothing_of_others(site, controller):
    controller.client.publish("homeassistant/device/lamp/config", "{}", retain=True)
    other = site.start({}, {"garage": {}}, home_assistant=True, node="two")
    wait_until(lambda: len(devices(controller)) == 2)
    other.stop()
    first = site.start({"allow": ["alice", "bob"]}, {"back": {}}, home_assistant=True)
    wait_until(lambda: "back" in devices(controller) and "Start for carol" not in labels(controller))
    first.stop()

    site.start({"allow": ["alice"]}, home_assistant=True)
    wait_until(lambda: "back" not in devices(controller) and "Start for bob" not in labels(controller))
    assert "button" in removals(controller)
    assert controller.all("vfstream/door/back/status")[-1] == b""
    assert set(devices(controller)) == {"front", "garage"}
    assert controller.all("homeassistant/device/lamp/config") == [b"{}"]


def test_a_door_that_two_nodes_serve_stays_when_one_drops_it(site, controller):
    site.start({}, {"back": {}}, home_assistant=True, node="two")
    wait_until(lambda: len(devices(controller)) == 2)
    node = site.start({}, {"back": {}}, home_assistant=True)

    def owner():
        return devices(controller).get("back", {}).get("availability")

    wait_until(lambda: owner() == [{"topic": STATUS}])
    node.run(node.daemon.reload(load_config(site.write(home_assistant=True))))
    wait_until(lambda: owner() == [{"topic": "vfstream/node/two/status"}])
    wait_until(lambda: b'"ok"' in controller.all("vfstream/door/back/status")[-1])
