"""What the console's pages say of changes, names and times, and how much of each list they show."""

import csv
import json
import time

from browser_rig import press
from console_rig import PANEL, door, store_door
from playwright.sync_api import expect
from test_console_pages import answer_dialog, open_page

from vfstream.mqtt import messages
from vfstream.store import Entry


def add_people(console, *names):
    console.people.store.roster.add_waiting(names, actor="test")


def refuse_card(console, number):
    console.people.store.audit.record(
        Entry("reject", time.time(), None, "front", reason="unknown_speaker", card=number)
    )


def test_the_cause_of_a_refusal_is_in_the_log_in_local_time_and_nowhere_else(console, monkeypatch):
    published, decision = [], messages.decision
    monkeypatch.setattr(messages, "decision", lambda *args: published.append(decision(*args)) or published[-1])
    console.enrol("Åsa")
    console.reload(front=store_door())
    console.admin.grant("Åsa", "front", until="2020-03-01T18:00")
    with console.socket(*PANEL) as panel:
        panel.next("door")
        assert panel.visit("Åsa", None) == "no_entry"
    assert json.loads(published[0])["reason"] == "not_allowed"
    assert "expired" not in repr([panel.seen, published])

    refusal, grant = console.get("log", speaker="asa")["entries"][:2]
    assert (refusal["detail"], grant["detail"]) == ("expired at 2020-03-01 18:00:00", "until 2020-03-01 18:00:00")
    text = console.request("/api/log/export?speaker=ASA&event=reject")[1]
    assert text.startswith("\N{BYTE ORDER MARK}event,")
    (row,) = csv.DictReader(text[1:].splitlines())
    assert (row["time"], row["detail"]) == (refusal["time"].replace("T", " "), refusal["detail"])
    assert row["time_utc"] == messages.iso(console.audit(event="reject")[0].time)


def test_typed_names_need_no_exact_case_and_errors_name_no_command(console):
    add_people(console, "Tom", "tom", "Zoë")
    for name in ("Tom", "tom", "Zoë"):
        console.get("people/delete", {"name": name})
    assert "Tom, tom" in console.request("/api/log/erase", {"name": "TOM"})[1]
    for typed in ("zoe", "tom"):
        console.get("log/erase", {"name": typed})
    assert {entry.speaker for entry in console.audit()} == {None, "Tom"}
    add_people(console, "ann", "bob")
    for route, body in [("person?name=eve", None), ("people/rename", {"name": "ann", "new": "bob"})]:
        status, text = console.request(f"/api/{route}", body)
        assert (status, "vfstream" in text, "--" in text) == (400, False, False), text


def test_every_unknown_card_and_member_can_be_seen_and_each_change_is_confirmed(page, console):
    add_people(console, "Åsa Berg", *(names := [f"member {number}" for number in range(45)]))
    console.reload(front=store_door(), back=door(allow=["x"], audio={}))
    console.admin.join("large", *names)
    console.admin.grant("empty", "front", group=True, until="2020-01-01")
    console.admin.grant("Åsa Berg", "front", until="2020-01-01")
    for number in range(55):
        refuse_card(console, f"c{number}")
    open_page(page, console, "")
    notes = page.locator("#notes")
    press(page.locator("#card-pager"), "Next")
    press(page, "Assign: c0")
    page.get_by_label("Person").fill("berg")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_have_text("Do you mean Åsa Berg?")
    answer_dialog(page, "Assign", name="asa  BERG")
    expect(notes).to_contain_text("The card c0 now belongs to Åsa Berg.")

    page.goto(f"{console.url}groups")
    press(page, "Show all 45")
    expect(page.locator(".members li")).to_have_count(45)
    expect(page.locator("article", has_text="empty")).to_contain_text("Expired")
    press(page, "Remove: front of empty")
    expect(notes).to_contain_text("so it is deleted")

    page.goto(f"{console.url}people?find=berg")
    expect(page.locator("tbody tr")).to_contain_text("Rights expired")
    page.get_by_role("link", name="Åsa Berg").press("Enter")
    expect(page.locator("#doors")).to_contain_text("Expired")
    expect(page.locator("#pin")).to_contain_text("a pass opens nothing")
    expect(page.get_by_role("button", name="Give a pass")).to_have_count(0)
    assert "opens nothing" in console.admin.give_pass("Åsa Berg", "1d")[0]
    press(page, "Remove: card c0")
    expect(notes).to_have_text("The card c0 is removed.")
    assert "c0" not in [card["number"] for card in console.get("cards/unknown")]
    refuse_card(console, "c0")
    assert console.get("cards/unknown")[0]["removed"]
    press(page, "Add a card")
    expect(page.locator("dialog .suggestions button").first).to_have_text("c54 at front")


def test_the_report_ranks_by_refusals_keeps_its_filter_and_shows_no_old_totals(page, console):
    add_people(console, "ann", "zed", "gone")
    visits = [("accept", "ann"), ("accept", "gone"), ("reject", "ann"), ("reject", "zed"), ("reject", "zed")]
    console.people.store.audit.record(
        *(Entry(event, time.time(), name, "front", reason="busy") for event, name in visits)
    )
    console.get("people/delete", {"name": "gone", "erase": True})
    open_page(page, console, "report")
    people = page.locator("#visits td.lead")
    expect(people).to_have_text(["zed", "ann", "(erased)"])
    assert "(erased)" in [entry["label"] for entry in console.get("overview")["decisions"]]
    page.get_by_label("Person").fill("ZE")
    page.get_by_label("First day").fill("")
    page.reload()
    expect(people).to_have_text(["zed"])
    expect(page.get_by_label("First day")).to_have_value("")
    page.route("**/api/report?*", lambda route: route.fulfill(status=503, body="no store"), times=1)
    page.get_by_label("First day").fill("2020-01-01")
    expect(page.get_by_role("alert")).to_have_text("no store")
    page.get_by_label("Person").fill("z")
    expect(page.locator("#totals")).to_be_empty()
    expect(people).to_be_hidden()
    page.reload()
    people.get_by_role("link").press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("zed")


def test_the_live_view_keeps_its_evidence_and_no_hidden_filter(page, console):
    open_page(page, console, "")
    expect(page.locator(".door")).to_have_count(2)
    shown = page.evaluate("""async () => {
      const doors = new (await import("./static/doors.js")).Doors(() => {});
      doors.setNames(Array.from({ length: 30 }, (_, i) => `door ${i}`));
      document.querySelector("#find-door").value = "29";
      doors.setNames(["front"]);
      doors.update("front", { progress: { score: 7, speech_seconds: 2, bounds: { reject: 0, accept: 5 } } });
      doors.showVerdict("front", null, 0);
      return [...document.querySelectorAll(".door .score")].map((node) => node.textContent);
    }""")
    assert shown == ["7.0 after 2.0 s of speech"]


def test_a_viewer_is_offered_no_change(page, console):
    add_people(console, "ann")
    console.admin.join("staff", "ann")
    console.admin.add_card("ann", "1")
    refuse_card(console, "2")
    console.reload({"token_file": None, "administrators": {"desk": {"token_file": "console", "role": "viewer"}}})
    page.set_viewport_size({"width": 1000, "height": 700})
    pages = {
        "": "#cards li",
        "people": "tbody tr",
        "person?name=ann": "#cards li",
        "groups": "article",
        "log": "tbody tr",
    }
    for path, loaded in pages.items():
        open_page(page, console, path)
        expect(page.locator(loaded).first).to_be_visible()
        expect(page.locator("#user")).to_have_text("desk (viewer)")
        assert set(page.locator(":is(button, .button):visible").all_inner_texts()) <= {
            "History",
            "Export CSV",
            "Export JSON",
        }
        links = page.locator("nav a:visible").all_inner_texts()
        assert set(links) <= {"Live", "People", "Groups", "Log", "Report", "Door panel"}


def test_a_name_that_fits_two_groups_joins_neither(page, console):
    console.admin.add_person("ann")
    for group in ("Staff", "staff"):
        console.admin.grant(group, "front", group=True)
    page.goto(f"{console.url}person?name=ann#token={console.tokens['console']}")
    press(page, "Join a group")
    page.locator("dialog input").fill("STAFF")
    press(page, "Join")
    expect(page.locator("dialog .notice")).to_have_text("Do you mean staff or Staff?")
    assert console.admin.person("ann").groups == []


def test_the_log_keeps_calls_apart_from_changes(page, console):
    console.admin.add_person("alice")
    console.people.store.audit.record(Entry("call", time.time(), "alice", "front", reason="match"))
    open_page(page, console, "log")
    for label, event in (("Changes", "add person"), ("Calls", "call")):
        page.get_by_label("Result").select_option(label=label)
        expect(page.locator("tbody .badge")).to_have_text([event])
