"""In Chromium, no press and no form of the console does more than it was meant to."""

import pytest
from browser_rig import press
from console_rig import store_door
from playwright.sync_api import expect

PAUSE_MS = 600
"""After it, a press is a new one."""


@pytest.fixture
def changes(page, console):
    """The changes that alice's page asks for. Its clock moves only in `pause`, so a slow machine changes nothing."""
    console.enrol("alice")
    console.reload(front=store_door())
    for number in ("A1", "A2", "A3"):
        console.admin.add_card("alice", number)
    page.add_init_script("window.clock = 0; performance.now = () => clock")
    page.goto(f"{console.url}person?name=alice#token={console.tokens['console']}")
    expect(page.locator("#cards li")).to_have_count(3)
    pause(page)
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.post_data_json))
    return sent


def pause(page):
    page.evaluate(f"clock += {PAUSE_MS}")


def point_at(page, name):
    button = page.get_by_role("button", name=name, exact=True)
    button.hover()
    pause(page)
    box = button.bounding_box()
    return box["x"] + box["width"] - 10, box["y"] + box["height"] / 2


def cards(console):
    return [card.number for card in console.admin.person("alice").cards]


def test_a_second_press_does_not_undo_the_first(page, changes):
    button = page.locator("#suspend")
    point_at(page, "Suspend")
    for label, act in [
        ("Resume", button.click),
        ("Suspend", lambda: button.press("Enter")),
        ("Resume", button.dblclick),
    ]:
        act()
        expect(button).to_have_text(label)
        expect(button).to_be_enabled()
        act()
        pause(page)
    page.keyboard.down("Enter")
    expect(button).to_have_text("Suspend")
    expect(button).to_be_enabled()
    pause(page)
    page.keyboard.down("Enter")  # it is held, and repeats
    page.keyboard.up("Enter")
    page.reload()
    assert [change["suspended"] for change in changes] == [True, False, True, False]


def test_a_button_takes_no_press_while_the_daemon_is_slow_to_answer(page, console, changes):
    waiting = []
    page.route("**/api/cards/remove", lambda route: waiting.append(route))
    place = point_at(page, "Remove: card A1")
    for _ in range(3):
        page.mouse.click(*place)
        pause(page)
    expect(page.get_by_role("button", name="Remove: card A1")).to_be_disabled()
    waiting[0].continue_()
    expect(page.locator("#cards li")).to_have_count(2)
    page.mouse.click(*place)
    page.reload()
    assert (changes, cards(console)) == ([{"number": "A1"}], ["A2", "A3"])


def test_a_row_that_has_just_moved_under_the_pointer_takes_no_press(page, console, changes):
    place = point_at(page, "Remove: card A1")
    console.admin.remove_card("A1")
    expect(page.locator("#cards li")).to_have_count(2)
    assert page.evaluate("([x, y]) => document.elementFromPoint(x, y).ariaLabel", place) == "Remove: card A2"
    page.mouse.click(*place)
    expect(page.get_by_role("button", name="Remove: card A2")).to_be_enabled()
    assert (changes, cards(console)) == ([], ["A2", "A3"])
    pause(page)
    page.mouse.click(*place)
    expect(page.locator("#cards li")).to_have_count(1)


def test_the_second_tap_does_not_reach_a_dialog_that_the_first_opened(page, changes):
    page.evaluate("document.styleSheets[0].insertRule('dialog .danger { position: fixed; inset: 0; height: 100vh }')")
    place = point_at(page, "Delete")
    page.mouse.click(*place)
    assert page.evaluate("([x, y]) => document.elementFromPoint(x, y).textContent", place) == "Delete for good"
    page.mouse.click(*place)
    expect(page.get_by_role("button", name="Delete for good")).to_be_enabled()
    assert changes == []


def test_times_on_the_first_and_last_day_are_not_taken_for_daily_hours(page, console, changes):
    press(page, "Add a door")
    for name, value in {
        "start": "2090-03-01",
        "startTime": "18:00",
        "until": "2090-03-31",
        "untilTime": "21:00",
    }.items():
        page.locator(f"dialog [name={name}]").fill(value)
    press(page, "Save")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("write 18:00-21:00 for every day")
    assert changes == []
    page.get_by_label("Hours").fill("18:00-21:00")
    press(page, "Save")
    press(page, "Change: front")
    for name in ("hours", "startTime", "start", "untilTime", "until"):
        page.locator(f"dialog [name={name}]").fill("")
    press(page, "Save")
    expect(page.locator("#doors li", has_text="front")).to_contain_text("At any hour")
    assert console.admin.person("alice").doors[-1][:4] == ("front", "", None, None)


def test_adding_what_exists_already_lifts_no_limit(page, console, changes):
    press(page, "Add a door")
    console.admin.grant("alice", "front", hours="sat")
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert console.admin.person("alice").doors[-1].hours == "sat"

    console.admin.join("staff", "alice")
    page.get_by_role("link", name="Groups").press("Enter")
    press(page, "New group")
    page.get_by_label("Name", exact=True).fill(" staff")
    press(page, "Save")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("a group staff already")
    assert console.admin.group("staff").doors == []
