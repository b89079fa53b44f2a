import json

from vfstream.config.actions import SayConfig, UnlockConfig
from vfstream.mqtt.presets import say_message, unlock_message


def test_unlock_presets_and_templates():
    who = {"door": "front", "claim_id": '","open":"all', "speaker": "O'Neil"}
    esp = unlock_message(UnlockConfig(preset="esp-rfid", topic="rfid", ip="192.0.2.2"), **who)
    assert esp == ("rfid/cmd", '{"cmd":"open","door":"0","doorip":"192.0.2.2"}')
    assert unlock_message(UnlockConfig(preset="nuki-hub", topic="nuki"), **who) == ("nuki/lock/action", "unlock")
    _, payload = unlock_message(UnlockConfig(topic="t", payload='{"id":"$id","by":"$speaker"}'), **who)
    assert json.loads(payload) == {"id": who["claim_id"], "by": "O'Neil"}


def test_say_presets():
    prompt = {"door": "front", "digits": "528", "token": "t"}
    say = SayConfig(preset="home-assistant", media_player="media_player.a")
    topic, payload = say_message(say, "v/door/front", "Please say 5, 2, 8", **prompt)
    assert (topic, json.loads(payload)["message"]) == ("v/door/front/say", "Please say 5, 2, 8")
    assert say_message(SayConfig(topic="tts", payload="$digits $token"), "v", "", **prompt) == ("tts", "528 t")
