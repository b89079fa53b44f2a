"""The administrator's pages in Chromium."""

import csv
import time
import zipfile
from contextlib import ExitStack

import numpy as np
import pytest
from browser_rig import fits, press, say
from console_rig import HOSTILE, PANEL, door, pcm, store_door
from playwright.sync_api import expect
from servers import wait_until

from vfstream.audio.units import RATE
from vfstream.daemon import Daemon
from vfstream.demo.voices import OWNER
from vfstream.people import CONSENT
from vfstream.people.dialogue import EnrolmentDialogue
from vfstream.store import Entry
from vfstream.web import server

TRIES = 4
"""A busy machine makes the browser drop audio, and a person would then try again."""


def open_page(page, console, path):
    page.goto(f"{console.url}{path}#token={console.tokens['console']}&panel={console.tokens['panel']}")


def answer_dialog(page, confirm, **values):
    """Fills in the fields by their names. Returns once the dialog has closed."""
    dialog = page.locator("dialog[open]").element_handle()
    for name, value in values.items():
        page.locator(f"dialog [name={name}]").fill(value)
    assert fits(page)
    press(page.get_by_role("dialog"), confirm)
    dialog.wait_for_element_state("hidden")


def visit(page, wav):
    page.get_by_role("button", name=HOSTILE).wait_for()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    while page.wait_for_selector("body[data-result], #digits span").get_attribute("data-result") is None:
        assert fits(page, height=True)
        say(page, wav, 4)
    return page.get_by_role("heading").text_content()


def test_a_person_enrols_gets_a_door_and_opens_it_by_keyboard_on_a_phone(page, console, wav, monkeypatch):
    lengths, submit = [], EnrolmentDialogue.submit
    monkeypatch.setattr(EnrolmentDialogue, "submit", lambda *args: lengths.append(len(args[1])) or submit(*args))
    console.reload(front=store_door(false_accept_rate=0.05))  # for the sake of dropped audio, too
    open_page(page, console, "enrol")
    expect(page.get_by_label("Name", exact=True)).to_be_focused()
    assert "token" not in page.url
    page.keyboard.type(HOSTILE)
    for key in ("Tab", "Tab", "Space", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#stop:focus")).to_be_enabled()
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("take 1")
    for _ in range(6 + 3 * TRIES):
        button = page.wait_for_selector("#stop:focus, #record:focus, #start-over:focus, #trial:focus, #options :focus")
        assert fits(page)
        if (name := button.get_attribute("id")) is None:
            break
        if name == "trial":
            press(page, "Go on without a trial")
            continue
        # At a take that has just begun, this is a press of "I have finished" that was meant for the last one.
        if name != "stop" or button.get_attribute("aria-disabled"):
            page.keyboard.press("Enter")
        if name == "stop":
            say(page, wav, page.locator("[aria-current=step] ~ li").count(), at_once=True)
    assert [(person.name, person.consent) for person in console.people.list()] == [(HOSTILE, CONSENT)]
    assert len(console.audit(event="trial")) == 1
    assert min(lengths[1:]) > 3 * RATE
    for key in ("Space", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#summary")).to_have_text("Their doors: back, front.")

    page.keyboard.press("Enter")
    assert any(visit(page, wav) == "Welcome in" for _ in range(TRIES))
    assert console.audit(event="accept")[0].speaker == HOSTILE


def test_the_enrolment_page_says_what_stands_in_its_way(page, console):
    for name in ("bob", "gone"):
        console.enrol(name)
    console.people.delete("gone")
    page.goto(f"{console.url}enrol#token={console.tokens['panel']}")
    expect(page.locator("#sign-in")).to_contain_text("not valid")
    page.keyboard.type(console.tokens["console"])
    page.keyboard.press("Enter")
    page.locator("#consent").check()

    def start(name):
        page.get_by_label("Name", exact=True).fill(name)
        press(page, "Start recording")

    with ExitStack() as stack:
        for _ in range(server.MAX_ENROLMENTS):
            stack.enter_context(console.socket("/api/enrol"))
        start("ninth")
        expect(page.get_by_role("alert")).to_contain_text("8 enrolments are open")
    start("bob")
    expect(page.get_by_label("Replace this person's")).to_be_visible()
    start("gone")
    expect(page.get_by_role("alert")).to_contain_text("A deleted person had this name")
    start("Bob")
    expect(page.locator("#hint")).to_contain_text("bob")
    press(page, "Use this name")
    expect(page.locator("#digits span")).to_have_count(10)
    page.goto(f"{console.url}person?name=bob")
    page.get_by_role("link", name="Add takes").press("Enter")
    expect(page.get_by_role("heading")).to_have_text("Add takes")
    page.locator("#consent").check()
    press(page, "Start recording")
    expect(page.locator("#digits span")).to_have_count(10)
    (console.environment.folder / "console").write_text("")
    console.reload()
    expect(page.locator("#sign-in")).to_contain_text("revoked")
    assert not page.evaluate("microphoneInUse()")


def test_an_administrator_takes_a_person_from_joining_to_leaving(page, console):
    console.enrol(HOSTILE)
    console.enrol("Åsa")
    console.reload(front=store_door(claims=["card", "pin"]), back=door(cards={"77": HOSTILE}, audio={}))
    open_page(page, console, "groups")
    press(page, "New group")
    answer_dialog(page, "Save", name="<i>cleaners", hours="mon-fri 18:00-21:00")
    press(page, "Add a member: <i>cleaners")
    page.get_by_label("Person").fill("asa")
    press(page, "Åsa")
    answer_dialog(page, "Add")
    expect(page.locator("#groups")).to_contain_text("1 member")

    page.get_by_role("link", name="People").press("Enter")
    expect(page.locator("tbody tr").last).to_contain_text("Åsaback, front<i>cleanersNeeds a card")
    page.keyboard.type("NEIL")
    expect(page.locator("#count")).to_have_text("1 of 2 people")
    page.get_by_role("link", name=HOSTILE).press("Enter")
    for part in ("#doors li", "#cards li"):
        expect(page.locator(part)).to_contain_text("Fixed in the config")
        expect(page.locator(f"{part} button")).to_have_count(0)

    press(page, "Add a door")
    page.get_by_label("Hours").fill("now and then")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("hours")
    answer_dialog(page, "Save", hours="any", start="2020-03-01", startTime="08:30", until="2099-03-31")
    front = page.locator("#doors li", has_text="front")
    expect(front).to_contain_text("Needs a card or a PIN")
    expect(front).to_contain_text("from Mar 1, 2020, 8:30 AM · until the end of Mar 31, 2099")
    granted = console.admin.person(HOSTILE).doors
    press(page, "Change: front")
    answer_dialog(page, "Save")
    assert console.admin.person(HOSTILE).doors == granted

    with page.expect_response("**/cards/unknown"):
        press(page, "Add a card")
    console.claim("front", card="04:A2:1B")
    expect(page.get_by_label("Card number")).to_have_value("04:A2:1B")
    answer_dialog(page, "Add the card")
    press(page, "Set: PIN")
    answer_dialog(page, "Set the PIN")
    pin = page.locator(".secret").text_content()
    answer_dialog(page, "Done")
    press(page, f"Give a pass: {HOSTILE}")
    answer_dialog(page, "Give the pass")
    with console.socket(*PANEL) as panel:
        panel.next("door")
        console.claim("front", card="04a21b")
        assert panel.next("result")["word"] == "welcome"
        assert panel.visit(None, OWNER, pin=pin) == "welcome"
        press(page, "Suspend")
        expect(page.get_by_text("Suspended")).to_be_visible()
        assert panel.visit(None, OWNER, pin=pin) == "no_entry"
    press(page, "Join a group")
    press(page.get_by_role("dialog"), "<i>cleaners")
    answer_dialog(page, "Join")
    expect(front.filter(has_text="Through <i>cleaners")).to_be_visible()
    press(page, f"Record consent: {HOSTILE}")
    page.get_by_label(CONSENT).check()
    answer_dialog(page, "Record")
    assert page.locator("main b, main i").count() == 0
    undo = [f"End the pass: {HOSTILE}", "Remove: PIN", "Remove: card 04:A2:1B", "Leave: <i>cleaners", "Remove: front"]
    for label in (*undo, "Resume"):
        press(page, label)
        expect(page.get_by_role("button", name=label)).to_have_count(0)

    press(page, "Rename")
    page.get_by_label("New name").fill("ann & co")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("ann & co")
    with page.expect_download() as download:
        press(page, "Export")
    assert sum(name.endswith(".wav") for name in zipfile.ZipFile(download.value.path()).namelist()) >= 3
    changes = {entry.event for entry in console.audit() if entry.actor == "console at 127.0.0.1"}
    assert changes >= {"grant", "revoke", "add_card", "remove_card", "set_pin", "give_pass", "suspend", "rename"}
    press(page, "Delete")
    page.get_by_label("Also erase").check()
    press(page, "Delete for good")
    expect(page.locator("#count")).to_have_text("1 person")
    assert {entry.speaker for entry in console.audit()} & {HOSTILE, "ann & co"} == set()


def test_the_log_is_filtered_paged_exported_and_summed_up(page, console):
    console.enrol(HOSTILE)
    with console.people.store.transaction():
        for number in range(60):
            event, reason = ("accept", "match") if number % 3 == 0 else ("reject", "no_match")
            console.people.store.audit.record(Entry(event, time.time() - number, HOSTILE, "front", reason=reason))
        console.people.store.audit.record(Entry("accept", time.time() - 40 * 86400, "gone", "back", reason="match"))
    open_page(page, console, "report")
    expect(page.locator("#totals")).to_have_text("60 visits, 40 refused")
    expect(page.locator("#advice")).to_contain_text(HOSTILE)
    assert fits(page)
    page.locator("#visits").get_by_role("link", name=f"Log: {HOSTILE}").press("Enter")
    rows = page.locator("#entries tbody tr")
    expect(rows).to_have_count(50)
    assert fits(page)
    press(page, "Older")
    expect(rows).to_have_count(10)
    page.get_by_label("Result").select_option("Accepted")
    expect(rows).to_have_count(20)
    with page.expect_download() as download:
        press(page, "Export CSV")
    lines = download.value.path().read_text(encoding="utf-8-sig").splitlines()
    assert [row["event"] for row in csv.DictReader(lines)] == ["accept"] * 20
    page.get_by_label("Door", exact=True).select_option("back")
    page.get_by_label("Person").fill("gone")
    page.keyboard.press("Tab")
    expect(page.locator("#empty")).to_have_text("No entry matches.")
    page.get_by_label("First day").fill("")
    expect(rows).to_have_count(1)
    press(page, "Erase a name")
    answer_dialog(page, "Erase for good")
    expect(rows).to_have_count(0)


def test_the_report_leads_to_the_erasure_of_one_bearer_of_a_name(page, console):
    for person in ("1a2b" * 4, "3c4d" * 4):
        console.people.store.audit.record(Entry("accept", time.time(), HOSTILE, "front", person=person))
    open_page(page, console, "report")
    page.locator("#visits").get_by_role("link", name="(deleted 3c4d)").click()
    expect(page.locator("#entries tbody tr")).to_have_count(1)
    press(page, "Erase a name")
    answer_dialog(page, "Erase for good")
    expect(page.locator("#empty")).to_have_text("No entry matches.")
    assert [entry.person for entry in console.audit() if entry.event == "accept"] == ["1a2b" * 4, None]


def test_the_live_view_shows_what_is_true_now(page, console):
    console.enrol(HOSTILE)
    console.lock("person", HOSTILE)
    console.lock("door", "front")
    console.reload(**{"<i>side": door(audio={}, claims=["card"])})
    open_page(page, console, "")
    summary, alert = page.locator("#summary"), page.get_by_role("alert")
    expect(summary).to_have_text("3 doors, no faults")
    expect(page.locator("#lockouts li")).to_have_count(2)

    page.route("**/api/overview", lambda route: route.fulfill(status=503, body="the poll failed"), times=1)
    page.route("**/api/lockouts/clear", lambda route: route.fulfill(status=503, body="the change failed"), times=1)
    press(page, f"Clear lockout: {HOSTILE}")
    expect(alert).to_contain_text("the poll failed")
    console.call(console.daemon.doors["back"].source.feed, pcm(0.1 * np.sin(np.arange(16000))))
    expect(page.locator(".decibels").nth(1)).to_have_text("-23 dB")
    console.claim("<i>side", card="0099")
    expect(page.locator("#cards")).to_contain_text("0099<i>side")
    expect(alert).to_have_text("the change failed")

    press(page, f"Clear lockout: {HOSTILE}")
    expect(page.locator("#lockouts li")).to_have_count(0)
    front = page.locator(".door").first
    with console.socket(*PANEL) as panel:
        panel.tell("claim", speaker=HOSTILE)
        expect(front.locator(".high")).to_contain_text(".")
        expect(front).to_contain_text("Listening")
        assert panel.follow(OWNER) == "welcome"
    page.wait_for_function("() => parseFloat(document.querySelector('.marker').style.left) >= 80")
    expect(page.locator("#decisions li").first).to_contain_text(f"{HOSTILE}front · voice matched")
    press(page, "Assign: 0099")
    answer_dialog(page, "Assign", name=HOSTILE)
    wait_until(lambda: console.admin.person(HOSTILE).cards)
    assert page.locator("main b, main i").count() == 0

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Daemon, "connected", False)
        expect(summary).to_have_text("3 doors, no broker")
        expect(page.locator(".state.good")).to_have_count(0)
    expect(page.locator(".state.good")).to_have_count(3)
    console.stop()
    expect(summary).to_have_text("3 doors, no contact")
    expect(page.locator(".state.good")).to_have_count(0)
