import itertools
import json

import numpy as np
import pytest
from console_rig import HOSTILE, answer, door, pcm
from servers import wait_until
from websockets.exceptions import ConnectionClosed

from vfstream.demo.voices import ENROLMENT_DIGITS, NEIGHBOUR, OWNER, STRANGER, hiss
from vfstream.door.rules import Claim
from vfstream.people import CONSENT
from vfstream.web import enrolment
from vfstream.web.panel import REPLACED

PANEL = "/api/panel/socket", "panel"


@pytest.fixture(autouse=True)
def _known_digits(monkeypatch):
    monkeypatch.setattr(enrolment, "enrolment_prompts", lambda: list(ENROLMENT_DIGITS))
    monkeypatch.setattr(enrolment, "new_prompt", itertools.cycle(["52860", "17394", "80541"]).__next__)


def overview(console, query=""):
    return json.loads(console.request(f"/api/overview{query}")[1])


def test_enrolment_asks_again_for_what_it_refuses_and_records_consent(console):
    with console.socket("/api/enrol") as page:
        page.tell("begin", name=f" {HOSTILE} ", consent=True)
        assert page.next("take")["refusal"] is None
        page.record(hiss(32000))
        assert "silent" in page.next("take")["refusal"]
        page.record(OWNER.say(ENROLMENT_DIGITS[0], 0).samples)
        assert page.next("take")["index"] == 1
        page.record(OWNER.say(ENROLMENT_DIGITS[1][::-1], 1).samples)
        page.record(OWNER.say(page.next("take")["digits"], 2).samples)
        again = page.next("take")
        assert (again["index"], console.people.list()) == (1, [])
        assert again["refusal"].startswith("take 2")
        page.tell("record")
        page.speak(answer(OWNER, again["digits"], 1))
        assert page.next("enrolled")["name"] == HOSTILE
        for voice in (OWNER, STRANGER):
            while (message := page.next("prompt", "verdict"))["type"] == "prompt":
                page.record(voice.say(message["digits"]).samples)
            assert message["accepted"] is (voice is OWNER)
            page.tell("trial")
    assert [(person.name, person.consent) for person in console.people.list()] == [(HOSTILE, CONSENT)]
    assert [entry.event for entry in console.audit(speaker=HOSTILE)] == ["enrol", "trial", "trial"]
    assert max(message["progress"] for message in page.seen if message["type"] == "recording") == 1


def test_enrolment_from_a_doors_microphone_replaces_only_when_asked(console):
    console.enrol("alice")
    with console.socket("/api/enrol") as page:
        page.tell("begin", name="alice", consent=True, door="back")
        page.next("taken")
    back = console.daemon.doors["back"]
    with console.socket("/api/enrol") as page:
        page.tell("begin", name="alice", consent=True, door="back", replace=True)
        while (message := page.next("take", "enrolled"))["type"] == "take":
            assert message["refusal"] is None
            page.tell("record")
            wait_until(lambda: back.source._subscriptions)
            console.call(back.source.feed, pcm(answer(STRANGER, message["digits"], message["index"])))
    with console.socket(*PANEL) as panel:
        assert [panel.visit("alice", voice) for voice in (STRANGER, OWNER)] == [True, False]


@pytest.mark.parametrize(
    ("fields", "words"), [({"consent": False}, "consent"), ({"name": " "}, "a name is"), ({"door": "up"}, "no door")]
)
def test_enrolment_says_why_it_cannot_begin(console, fields, words):
    with console.socket("/api/enrol") as page:
        page.tell("begin", **{"name": "alice", "consent": True} | fields)
        if "door" in fields:
            page.tell("record")
        assert words in page.next("error")["message"]
    assert console.people.list() == []


def test_a_panel_is_told_yes_or_no_and_nothing_else(console):
    console.enrol("alice")
    console.people.enrol("bob", NEIGHBOUR.enrolment())
    console.reload(front=door(allow=["alice", "carol"]))
    with console.socket(*PANEL) as panel:
        assert panel.next("door")["names"] == ["alice"]
        console.call(console.daemon.doors["back"].session.claims.put, Claim("elsewhere", "nobody"))
        assert panel.visit("alice", OWNER)
        assert not panel.visit("alice", STRANGER)
        assert not panel.visit("bob", NEIGHBOUR)
        assert not panel.visit(None, OWNER)
    assert [list(message) for message in panel.seen if message["type"] == "result"] == [["type", "accepted"]] * 4
    assert not {"score", "reason", "progress"} & {key for message in panel.seen for key in message}
    assert [entry.reason for entry in console.audit(door="front")][2:] == ["not_allowed", "not_allowed"]


def test_at_a_door_with_cards_the_panel_only_shows_the_visit(console):
    console.enrol("alice")
    console.reload(front=door(cards={"77": "alice"}))
    front = console.daemon.doors["front"]
    with console.socket(*PANEL) as panel:
        assert panel.next("door")["names"] == []
        assert not panel.visit("alice", OWNER)
        console.call(front.session.claims.put, Claim("swipe", card="77"))
        digits = panel.next("visit")["digits"]
        console.call(front.session.claims.put, Claim("second swipe", card="77"))
        wait_until(lambda: console.audit(reason="busy"))
        panel.speak(answer(OWNER, digits))
        assert panel.follow(OWNER)
        panel.tell("claim", speaker=None, card="77")
        assert "card" in panel.next("error")["message"]


def test_a_panel_is_no_microphone_unless_the_door_says_so(console):
    console.enrol("alice")
    console.reload(front=door(audio={"source": "mqtt"}, answer_seconds=0.5))
    with console.socket(*PANEL) as panel:
        assert not panel.visit("alice", OWNER)
    assert console.audit(door="front")[-1].speech_seconds == 0


def test_a_newer_screen_takes_the_panel_over(console):
    with console.socket(*PANEL) as old:
        old.next("door")
        with console.socket(*PANEL) as new:
            with pytest.raises(ConnectionClosed) as closed:
                old.next("result")
            assert closed.value.rcvd.code == REPLACED
            assert not new.visit("nobody", OWNER)


def test_the_live_view_gets_levels_faults_evidence_and_decisions(console):
    console.enrol("alice")

    def view(name, wanted):
        while not ((found := dict(live.next("views")["views"]).get(name)) and wanted(found)):
            pass
        return found

    with console.socket("/api/live") as live, console.socket(*PANEL) as panel:
        assert live.next("names")["names"] == ["front", "back"]
        live.tell("show", doors=["back"])
        back = console.daemon.doors["back"]
        wait_until(lambda: back.source._subscriptions)
        console.call(back.source.feed, pcm(0.1 * np.sin(np.arange(16000))))
        assert view("back", lambda found: found["level_db"])["level_db"] == -23
        console.call(back.source.feed, b"RIFF....WAVE")
        assert "WAV" in view("back", lambda found: found["problem"])["problem"]
        panel.tell("claim", speaker="alice")
        bounds = view("front", lambda found: found["progress"])["progress"]["bounds"]
        assert panel.follow(OWNER)
        assert bounds["reject"] < bounds["accept"] <= live.next("decided")["score"]
    assert [(row["speaker"], row["reason"]) for row in overview(console)["decisions"]] == [("alice", "match")]
    wait_until(lambda: not back.source._subscriptions)


def test_people_are_found_unlocked_and_deleted(console):
    for name in ("alice", "../x?y"):
        console.enrol(name)
    console.lock("person", "alice")
    console.lock("door", "front")
    assert [(person["name"], person["wait"] > 0) for person in overview(console)["people"]] == [
        ("alice", True),
        ("../x?y", False),
    ]
    assert [person["name"] for person in overview(console, "?search=LIC")["people"]] == ["alice"]
    for kind, name in [("person", "alice"), ("door", "front")]:
        assert console.request("/api/lockouts/clear", {"kind": kind, "name": name}) == (200, '{"cleared": true}')
    assert console.request("/api/people/delete", {"name": "../x?y"})[0] == 200
    assert console.request("/api/people/delete", {"name": "../x?y"})[0] == 400
    after = overview(console)
    assert (after["total"], after["people"][0]["wait"], after["locked_doors"]) == (1, 0, [])
    assert console.audit(event="delete")[0].actor == "console at 127.0.0.1"
