import itertools
import threading

import numpy as np
import pytest
from console_rig import HOSTILE, PANEL, TIMEOUT, answer, pcm
from servers import wait_until
from websockets.exceptions import ConnectionClosedOK

from vfstream.demo.voices import ENROLMENT_DIGITS, OWNER, STRANGER, hiss
from vfstream.people import CONSENT
from vfstream.web import enrolment, recording


@pytest.fixture(autouse=True)
def _known_digits(monkeypatch):
    monkeypatch.setattr(enrolment, "enrolment_prompts", lambda: list(ENROLMENT_DIGITS))
    monkeypatch.setattr(recording, "new_prompt", itertools.cycle(["52860", "17394", "80541"]).__next__)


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
        assert page.next("prepared")["warnings"] == []
        page.tell("continue")
        assert page.next("enrolled")["name"] == HOSTILE
    assert max(message["progress"] for message in page.seen if message["type"] == "recording") == 1
    for voice in (OWNER, STRANGER):
        with console.socket("/api/enrol") as page:
            page.tell("trial", name=HOSTILE)
            while (message := page.next("prompt", "verdict"))["type"] == "prompt":
                page.record(voice.say(message["digits"]).samples)
            assert message["accepted"] is (voice is OWNER)
            with pytest.raises(ConnectionClosedOK):  # so a finished page has nothing that could time out
                page.next("error")
    assert [(person.name, person.consent) for person in console.people.list()] == [(HOSTILE, CONSENT)]
    assert [entry.event for entry in console.audit(speaker=HOSTILE)] == ["enrol", "trial", "trial"]


def test_enrolment_from_a_doors_microphone_replaces_only_when_asked(console):
    console.enrol("alice")
    with console.socket("/api/enrol") as page:
        page.tell("begin", name="alice", consent=True, door="back")
        page.next("taken")
    back = console.daemon.doors["back"]
    with console.socket("/api/enrol") as page:
        page.tell("begin", name="alice", consent=True, door="back", replace=True)
        while (message := page.next("take", "prepared"))["type"] == "take":
            assert message["refusal"] is None
            page.tell("record")
            wait_until(lambda: back.source._subscriptions)
            console.call(back.source.feed, pcm(answer(STRANGER, message["digits"], message["index"])))
        page.tell("continue")
        page.next("enrolled")
    with console.socket(*PANEL) as panel:
        assert [panel.visit("alice", voice) for voice in (STRANGER, OWNER)] == ["welcome", "no_entry"]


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


def read_takes(page, voice, last):
    while (message := page.next("take", last))["type"] == "take":
        page.record(voice.say(message["digits"], message["index"]).samples)
    return message


def test_leaving_while_the_voiceprint_is_made_stores_nobody(console, monkeypatch):
    ended, handle = threading.Event(), enrolment._EnrolmentPage.enrol

    async def watched(self):
        try:
            await handle(self)
        finally:
            ended.set()

    monkeypatch.setattr(enrolment._EnrolmentPage, "enrol", watched)
    with console.socket("/api/enrol") as page:
        page.tell("begin", name="alice", consent=True)
        read_takes(page, OWNER, "building")
    assert ended.wait(TIMEOUT)
    assert console.people.list() == []


def test_a_known_voice_is_pointed_out_and_its_takes_can_be_added(console):
    console.enrol("alice")
    with console.socket("/api/enrol") as page:
        page.tell("begin", name="bob", consent=True)
        assert "alice" in read_takes(page, OWNER, "prepared")["warnings"][0]
    with console.socket("/api/enrol") as page:
        page.tell("begin", name="alice", consent=True, add=True)
        read_takes(page, OWNER, "prepared")
        page.tell("continue")
        page.next("enrolled")
    assert (console.get("names"), console.get("person", name="alice")["takes"]) == (["alice"], 6)


def test_a_page_that_is_left_is_not_told_of_a_microphone(console, monkeypatch):
    monkeypatch.setattr(enrolment, "ABANDONED_SECONDS", 0.5)
    with console.socket("/api/enrol") as page:
        assert "was left" in page.next("error")["message"]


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
        assert panel.follow(OWNER) == "welcome"
        assert bounds["reject"] < bounds["accept"] <= live.next("decided")["score"]
    assert [(row["speaker"], row["reason"]) for row in console.get("overview")["decisions"]] == [("alice", "match")]
    wait_until(lambda: not back.source._subscriptions)
