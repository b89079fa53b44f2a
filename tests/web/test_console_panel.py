"""The panel's socket."""

import logging
from contextlib import ExitStack

import pytest
from console_rig import PANEL, answer, door, pcm, store_door
from pydantic import ValidationError
from servers import wait_until

from vfstream.config.web import WebConfig
from vfstream.demo.voices import OWNER, STRANGER, hiss
from vfstream.web import screens


def offer(panel, **wanted):
    while not (message := panel.next("door")).items() >= wanted.items():
        pass
    return message


def test_a_panel_learns_no_score_and_no_reason(console):
    console.enrol("alice")
    console.enrol("bob")
    console.reload(front=door(allow=["alice", "carol"]))
    with console.socket(*PANEL) as panel:
        assert panel.next("door")["names"] == ["alice"]
        console.claim("back", speaker="nobody")
        visits = [("alice", OWNER), ("alice", STRANGER), ("bob", OWNER), (None, OWNER)]
        assert [panel.visit(*visit) for visit in visits] == ["welcome", "no_entry", "no_entry", "no_entry"]
    assert [list(message) for message in panel.seen if message["type"] == "result"] == [["type", "word", "wait"]] * 4
    assert not {"score", "reason", "progress"} & {key for message in panel.seen for key in message}
    assert [entry.reason for entry in console.audit(door="front")][2:] == ["not_allowed", "not_allowed"]


def test_a_card_holders_visit_is_shown_without_their_name_and_cannot_be_cancelled(console):
    console.enrol("alice")
    console.reload(front=door(cards={"77": "alice"}))
    with console.socket(*PANEL) as panel:
        assert offer(panel, card=True)["names"] == []
        assert panel.visit("alice", OWNER) == "no_entry"
        console.claim("front", card="77")
        digits = panel.next("visit")["digits"]
        panel.tell("cancel")
        console.claim("front", card="unknown")
        wait_until(lambda: console.audit(reason="unknown_speaker"))
        panel.speak(answer(OWNER, digits))
        assert panel.follow(OWNER) == "welcome"
        assert "alice" not in str(panel.seen)
        panel.tell("claim", card="77")
        assert "card" in panel.next("error")["message"]


def test_a_pin_makes_the_claim_and_only_what_can_work_is_offered(console, caplog):
    caplog.set_level(logging.DEBUG, "vfstream")
    console.enrol("alice")
    console.reload(front=store_door(claims=["pin", "anyone", "card"]))
    with console.socket(*PANEL) as panel:
        first = panel.next("door")
        assert [first[key] for key in ("names", "pin", "anyone", "card")] == [[], None, False, False]
        pin = console.admin.set_pin("alice")
        console.admin.grant("alice", "front")
        assert offer(panel, anyone=True)["pin"][0] == 6
        assert panel.visit(None, OWNER, pin=pin + "0") == "no_entry"
        assert panel.visit(None, OWNER, pin=pin) == "welcome"
        console.admin.suspend("alice")
        offer(panel, anyone=False, pin=None)
    assert "alice" not in str(panel.seen)
    assert pin not in caplog.text + str([entry._replace(time=0, score=0) for entry in console.audit()])


def test_a_panel_is_no_microphone_unless_the_door_says_so(console):
    console.enrol("alice")
    console.reload(front=door(audio={"source": "mqtt"}, answer_seconds=0.5))
    with console.socket(*PANEL) as panel:
        assert panel.visit("alice", OWNER) != "welcome"
    assert console.audit(door="front")[-1].speech_seconds == 0


def test_a_screen_that_gave_way_can_neither_claim_nor_speak(console):
    console.enrol("alice")
    with console.socket(*PANEL) as old, ExitStack() as stack:
        old.next("door")
        new = stack.enter_context(console.socket(*PANEL))
        old.next("standby")
        stack.enter_context(console.socket(f"{PANEL[0]}?standby", "panel")).next("standby")
        old.tell("claim", speaker="nobody")
        new.tell("claim", speaker="alice")
        digits = new.next("visit")["digits"]
        old.speak(answer(OWNER, digits))
        old.tell("resume")
        assert old.next("visit")["digits"] == digits
        old.tell("cancel")
        assert old.next("result")["word"] is None
        for _ in range(screens.MAX_SCREENS - 3):
            stack.enter_context(console.socket(*PANEL)).next("door")
        assert "8 screens" in stack.enter_context(console.socket(*PANEL)).next("error")["message"]
    assert [(entry.reason, entry.speech_seconds) for entry in console.audit(door="front")] == [("cancelled", 0)]


def test_a_panel_that_sends_no_audio_is_the_doors_fault_and_costs_no_strike(console, monkeypatch):
    monkeypatch.setattr(screens, "SILENT_SECONDS", 0)
    console.enrol("alice")
    console.reload(front=door(audio={"source": "panel", "gap_seconds": 1}))
    front = console.daemon.doors["front"]
    wait_until(lambda: "panel sends no audio" in str(front.publisher.problem))
    console.claim("front", speaker="alice")
    wait_until(lambda: console.audit(reason="audio_fault"))
    assert not any(lockout.failures for lockout in console.admin.lockouts())
    with console.socket(*PANEL) as panel:
        wait_until(lambda: panel.socket.send(pcm(hiss(160))) or front.publisher.problem is None)


def test_a_panels_words_fall_back_on_the_sites_and_then_on_english():
    panels = {"front": {"token_file": "p", "words": {"cancel": "Stopp"}}}
    config = WebConfig(token_file="c", panels=panels, words={"language": "sv", "cancel": "Avbryt", "say": "Säg"})
    words = config.panel_words("front")
    assert [words[key] for key in ("language", "cancel", "say", "welcome")] == ["sv", "Stopp", "Säg", "Welcome in"]
    for bad, problem in [({"cancle": "x"}, "did you mean `cancel`"), ({"language": "svenska!"}, "language")]:
        with pytest.raises(ValidationError, match=problem):
            WebConfig(token_file="c", words=bad)
