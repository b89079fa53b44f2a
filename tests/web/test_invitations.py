"""Enrolling at a door: with an invitation on its panel, and from the console."""

import itertools
import re
import sys

import numpy as np
import pytest
from browser_rig import fits, press
from console_rig import HOSTILE, PANEL, answer, door, pcm, store_door
from playwright.sync_api import expect
from servers import wait_until

from vfstream.demo.voices import ENROLMENT_DIGITS, OWNER, STRANGER, hiss
from vfstream.engine.outcome import Take
from vfstream.sources.subscribers import is_recorded
from vfstream.store import StoreError
from vfstream.web import enrolment, invited, panel, recording

LINES = ENROLMENT_DIGITS[::-1]


@pytest.fixture(autouse=True)
def _known_digits(monkeypatch):
    for module in (invited, enrolment):
        monkeypatch.setattr(module, "enrolment_prompts", lambda: list(LINES))
    monkeypatch.setattr(recording, "new_prompt", itertools.cycle(["52860", "17394", "80541"]).__next__)
    monkeypatch.setattr(panel, "CODE_SECONDS", 0)


def code_for(console, name):
    return console.get("invitations/make", {"names": [name]})[0]["code"].replace(" ", "")


def follow(page, code, lines, trial, at_trial=lambda: None):
    """Reads the lines in one voice and the trial in another. Returns the screen that it ends on."""
    page.tell("invitation", pin=code)
    takes = itertools.cycle([3, 4])
    while (view := page.next("enrolment")).get("word") not in (
        "enrolled",
        "takes_added",
        "not_enrolled",
        "trial_failed",
    ):
        if view.get("button"):
            page.tell("continue")
        elif view.get("phase") == "listening":
            if view["word"] == "trial":
                at_trial()
            page.speak(answer(lines if view["word"] == "read" else trial, view["digits"], next(takes)))
    page.tell("cancel" if view["own"] else "continue")
    while page.next("enrolment").get("word"):
        pass
    return view["word"]


def test_a_person_is_invited_in_the_console_and_enrols_on_the_panel(page, console):
    console.admin.add_person(HOSTILE), console.admin.add_person("bob"), console.admin.grant(HOSTILE, "front")
    front = store_door(claims=["pin", "card"], audio={"gap_seconds": 60})
    console.reload(front=front, web={"words": {"consent": "Jag samtycker."}})
    page.goto(f"{console.url}invite#token={console.tokens['console']}&panel={console.tokens['panel']}")
    expect(page.get_by_label("People, one on each line")).to_have_value(f"{HOSTILE}\nbob")
    press(page, "Make the codes")
    code = page.locator("#slips li", has_text=HOSTILE).locator(".secret").text_content().replace(" ", "")
    press(page, "Cancel: bob")
    expect(page.locator("#open li, #slips li")).to_have_count(2)
    assert fits(page)
    page.emulate_media(media="print")
    assert [page.locator(part).is_visible() for part in ("#slips", "#invite", "#open", "nav")] == [True] + [False] * 3

    page.emulate_media(media="screen")
    page.goto(f"{console.url}panel")
    title, source = page.get_by_role("heading"), console.daemon.doors["front"].source
    press(page, "I have an invitation")
    page.keyboard.type(f"{code[::-1]}\n")
    expect(title).to_have_text("That code is not valid")
    page.keyboard.type(code)
    expect(page.locator("#typed")).to_have_text(re.sub(r"(\d{4})", r"\1 ", code).strip())
    assert fits(page, height=True)
    page.keyboard.press("Enter")
    expect(page.locator("#text")).to_have_text("Jag samtycker.")
    press(page, "I agree")
    for take, digits in enumerate([*LINES, "52860"]):
        expect(page.locator("#digits")).to_have_text(digits)
        assert fits(page, height=True)
        assert not console.people.store.roster.person(HOSTILE).has_voice
        console.call(source.feed, pcm(answer(OWNER, digits, take)))
    expect(title).to_have_text("Your voice is enrolled")
    pin = page.locator("#secret").text_content()
    press(page, "Done")
    expect(title).to_have_text("Enter your PIN")
    expect(page.locator("#invited")).to_be_hidden()
    assert pin not in page.content()
    assert console.people.store.roster.person(HOSTILE).consent == "Jag samtycker."
    assert [entry.event for entry in console.audit(speaker=HOSTILE)][2:] == ["invite", "trial", "enrol", "set_pin"]
    assert console.audit(event="accept") == console.audit(event="reject") == []
    page.keyboard.type(f"{pin}\n")
    expect(title).to_have_text("Please say")


def test_a_code_adds_takes_of_the_enrolled_voice_only(console):
    console.enrol("alice")
    code, person = code_for(console, "alice"), console.people.store.roster.person
    with console.socket(*PANEL) as page:
        assert follow(page, code, STRANGER, OWNER) == "not_enrolled"
        assert follow(page, code, OWNER, STRANGER) == "trial_failed"
        assert person("alice").takes == 3
        assert follow(page, code, OWNER, OWNER) == "takes_added"
        page.tell("invitation", pin=code)
        assert page.next("result")["word"] == "wrong_code"
    assert (person("alice").takes, console.admin.person("alice").has_pin) == (6, False)


def test_a_code_gives_digits_to_somebody_who_enrolled_free_speech(console):
    console.people.enrol("alice", [Take(take.samples) for take in OWNER.enrolment()])
    with console.socket(*PANEL) as page:
        assert follow(page, code_for(console, "alice"), OWNER, OWNER) == "takes_added"
    assert console.people.store.roster.person("alice").has_digits


def test_a_person_who_is_deleted_meanwhile_is_not_enrolled(console):
    console.admin.add_person("alice")
    with console.socket(*PANEL) as page:
        ending = follow(page, code_for(console, "alice"), OWNER, OWNER, lambda: console.people.delete("alice"))
    assert (ending, console.people.list()) == ("not_enrolled", [])


def test_guessing_codes_locks_nobody_out_and_a_code_works_on_the_pin_pad(console):
    console.enrol("alice")
    console.reload(front=door(claims=["pin"]))
    code = code_for(console, "alice")
    with console.socket(*PANEL) as page:
        for guess in range(10):
            page.tell("invitation", pin=f"{guess:016}")
            assert page.next("result")["word"] == "wrong_code"
        assert console.admin.lockouts() == []
        assert page.visit(None, OWNER, pin=console.admin.set_pin("alice", "4829137560482913")) == "welcome"
        page.tell("claim", pin=code)
        assert page.next("enrolment")["word"] == "invited"


def test_a_panel_is_not_told_why_the_store_cannot_check_a_code(console, monkeypatch):
    def fail(_):
        raise StoreError("the store /srv/store.db is damaged")

    monkeypatch.setattr(console.people.store.invitations, "find", fail)
    with console.socket(*PANEL) as page:
        page.tell("invitation", pin="1" * 16)
        assert page.next("result")["word"] == "try_again"


def test_a_door_shows_and_says_the_lines_of_an_enrolment_from_the_console(console, tmp_path):
    said = tmp_path / "said"
    program = [sys.executable, "-Sc", "import sys; print(sys.argv[2], file=open(sys.argv[1], 'a'))", str(said)]
    console.reload(front=door(say={"command": program, "seconds": 60}))
    halves = [line[start : start + 5] for line in LINES for start in (0, 5)]
    with console.socket(*PANEL) as screen, console.socket("/api/enrol") as page:
        screen.next("door")
        page.tell("begin", name="alice", consent=True, door="front")
        for index, digits in enumerate(halves):
            if index % 2 == 0:
                assert page.next("take")["refusal"] is None
                page.tell("record")
            while (view := screen.next("enrolment")).get("phase") != "speaking":
                pass
            assert (view["digits"], "speaker" in view) == (digits, False)
            screen.speak(np.concatenate([STRANGER.say(digits).samples, hiss(24000)]))
            assert screen.next("enrolment")["phase"] == "listening"
            wait_until(lambda count=index + 1: said.exists() and said.read_text().count("\n") == count)
            screen.speak(answer(OWNER, digits, index // 2))
        assert page.next("prepared")["warnings"] == []
    assert said.read_text().splitlines() == [f"Please say {', '.join(digits)}" for digits in halves]


def test_a_door_listens_when_its_program_exits_and_shows_its_failure(console):
    console.enrol("alice")
    console.reload(front=door(say={"command": "false", "seconds": 60}))
    with console.socket(*PANEL) as screen:
        assert screen.visit("alice", OWNER) == "welcome"
    assert console.daemon.doors["front"].publisher.problem == "say.command: false ended with status 1"


def test_the_command_prints_a_code_and_cancels_it(console, cli, monkeypatch):
    console.admin.add_person("Åsa")
    store = console.people.store
    monkeypatch.setenv("VFSTREAM_KEY_FILE", str(store.key_file))
    options = ["--store", str(store.database.path)]
    code = (made := cli("invite", "asa", "--until", "2h", *options)).stdout.strip()
    assert "Åsa can type this code" in made.stderr
    assert store.invitations.find(code).name == "Åsa"
    cli("invite", "asa", "--cancel", *options)
    assert store.invitations.find(code) is None


def test_a_visit_keeps_its_voice_out_of_a_take(console):
    console.enrol("bob")
    with console.socket(*PANEL) as screen, console.socket("/api/enrol") as page:
        screen.next("door")
        page.tell("begin", name="alice", consent=True, door="front")
        page.next("take")
        page.tell("record")
        screen.next("enrolment")
        assert screen.visit("bob", OWNER) == "welcome"
        assert "somebody is using the door" in page.next("take")["refusal"]


def test_two_enrolments_do_not_record_at_one_door(console):
    with console.socket("/api/enrol") as first, console.socket("/api/enrol") as second:
        for page, name in ((first, "alice"), (second, "bob")):
            page.tell("begin", name=name, consent=True, door="back")
            page.next("take")
            page.tell("record")
            wait_until(lambda: is_recorded(console.daemon.doors["back"].source))
        assert "somebody else is enrolling" in second.next("take")["refusal"]


def test_a_door_for_calls_is_no_microphone(console):
    console.reload(back={"mode": "calls"})
    assert [each["source"] for each in console.get("site")["doors"]] == ["panel", None]
    with console.socket("/api/enrol") as page:
        page.tell("begin", name="alice", consent=True, door="back")
        page.next("take")
        page.tell("record")
        assert "has a microphone" in page.next("error")["message"]


def test_a_page_is_not_told_to_pass_an_option(console, monkeypatch):
    console.enrol("alice")
    monkeypatch.setattr("vfstream.people.drafts.MAX_TAKES", 3)
    with console.socket("/api/enrol") as page:
        page.tell("begin", name="alice", consent=True, add=True)
        assert page.next("error")["message"].endswith("enrol afresh")
