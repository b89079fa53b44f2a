"""The door panel in Chromium."""

import re

from browser_rig import PHONE, PHONE_ON_ITS_SIDE, fits, press
from console_rig import HOSTILE, door, store_door
from playwright.sync_api import expect

from vfstream.access.visit import Scored
from vfstream.demo.voices import OWNER
from vfstream.engine.outcome import NearMiss, Reason, Verdict
from vfstream.people import Attempt

NAMES = ["Zoë", "Örjan", "Łukasz", "room 10", "room 9", "ann", *(f"Anna {letter}" for letter in "ABCDEFGHIJKL")]


def open_panel(page, console, token="panel"):
    page.goto(f"{console.url}panel#token={console.tokens.get(token, token)}")
    return page.get_by_role("heading")


def test_a_door_of_pins_and_cards_on_a_phone_on_its_side(page, console):
    console.enrol(HOSTILE)
    console.reload(front=store_door(claims=["pin", "card"]), web={"words": {"cancel": "<i>Avbryt"}})
    page.set_viewport_size(PHONE_ON_ITS_SIDE)
    page.clock.install()
    title = open_panel(page, console)
    expect(title).to_have_text("Nobody can use this door now")
    expect(page.get_by_role("button")).to_have_count(0)
    console.admin.grant(HOSTILE, "front")
    console.admin.add_card(HOSTILE, "77")
    pin = console.admin.set_pin(HOSTILE)
    expect(page.locator("#message")).to_have_text("Enter your PIN Or present your card", use_inner_text=True)
    assert fits(page, height=True)
    for key in ("1", "Delete a digit", *pin, "OK"):
        page.get_by_role("button", name=key, exact=True).click()
    expect(page.locator("#seconds")).to_have_text(re.compile(r"1:00|0:\d\d"))
    digits = page.locator("#digits").text_content()
    assert fits(page, height=True)
    assert "Neil" not in page.content()

    page.reload()
    expect(page.locator("#digits")).to_have_text(digits)
    press(page, "<i>Avbryt")
    expect(title).to_have_text("Enter your PIN")
    assert console.audit(event="reject")[-1].reason == "cancelled"

    console.admin.give_pass(HOSTILE, "1d")
    page.evaluate("""() => {
      window.titles = [];
      const title = document.querySelector("#title");
      const note = () => titles.push([title.textContent, performance.now()]);
      new MutationObserver(note).observe(title, { childList: true });
    }""")
    console.claim("front", card="77")
    console.claim("front", card="a stranger's")
    page.wait_for_function("() => titles.length > 1")
    (welcome, start), (refusal, end) = page.evaluate("titles")[:2]
    assert (welcome, refusal, end - start > 3000) == ("Welcome in", "Sorry, no entry", True)

    console.claim("front", card="77")
    console.claim("front", pin=pin)
    page.wait_for_selector("main:has(#digits span) #welcome")
    expect(page.locator("#cancel")).to_be_hidden()
    console.call(console.daemon.doors["front"].session.cancel)

    console.lock("holder", HOSTILE)
    page.clock.fast_forward(4000)
    expect(title).to_have_text("Enter your PIN")
    page.keyboard.type(f"{pin}\n")
    expect(page.locator("#wait")).to_have_text(re.compile(r"1[345]:\d\d"))
    expect(title).to_have_text("Too many tries. Please wait")
    assert fits(page, height=True)


def test_names_are_sorted_found_and_forgotten(page, console):
    for name in NAMES:
        console.enrol(name)
    console.admin.set_pin("ann")
    console.reload(front=door(claims=["name", "pin"]))
    page.set_viewport_size(PHONE_ON_ITS_SIDE)
    page.clock.install()
    open_panel(page, console)
    buttons, search, found = page.locator("#names button"), page.get_by_role("searchbox"), page.locator("#found")
    expect(found).to_contain_text("There are more names")
    expect(buttons).to_have_count(12)
    assert fits(page, height=True)
    for typed, names in [("o", ["Örjan", "room 9", "room 10", "Zoë"]), (" LUK", ["Łukasz"]), ("zoé", ["Zoë"])]:
        search.fill(typed)
        expect(buttons).to_have_text(names)
        expect(found).to_be_hidden()
    search.fill("nobody")
    expect(found).to_have_text("No name matches")
    page.clock.fast_forward(16000)
    expect(search).to_have_value("")
    press(page, "ann")
    expect(page.locator("#message")).to_contain_text(re.compile(r"ann\s+Please say\s+\d{5}"))


def test_the_panel_recovers_untouched(page, console):
    console.enrol("alice")
    console.reload(front=door())
    page.context.clear_permissions()
    page.context.grant_permissions([])
    page.clock.install()
    title = open_panel(page, console)
    expect(page.get_by_role("alert")).to_contain_text("Allow it for this site")
    page.context.grant_permissions(["microphone"])
    page.clock.fast_forward(2000)
    expect(title).to_have_text("Who is there?")

    second = page.context.new_page()
    open_panel(second, console, "a-wrong-token-in-the-link-0123456789")
    expect(second.get_by_role("alert")).to_contain_text("not valid")
    expect(title).to_have_text("This panel is open on another screen")
    assert not page.evaluate("microphoneInUse()")
    second.close()
    expect(title).to_have_text("Who is there?")

    press(page, "alice")
    expect(page.get_by_text("Listening")).to_be_visible()
    page.evaluate("unplugMicrophone()")
    assert not page.get_by_text("Listening").is_visible()
    expect(title).to_contain_text("Please try again")
    assert not any(lockout.failures for lockout in console.admin.lockouts())
    page.clock.fast_forward(4000)
    expect(title).to_have_text("The microphone is off")
    page.evaluate("unplugged = false")
    page.clock.fast_forward(2000)
    expect(title).to_have_text("Who is there?")

    file = console.environment.folder / "panel"
    file.unlink()
    console.reload()
    expect(page.locator("#sign-in")).to_contain_text("revoked")
    assert not page.evaluate("microphoneInUse()")
    file.write_text(console.tokens["panel"])
    console.reload()
    page.clock.fast_forward(3000)
    expect(title).to_have_text("Who is there?")
    assert page.evaluate("microphoneInUse()")


def test_the_screen_is_kept_awake_from_the_first_touch(page, console):
    page.add_init_script("""
      window.locks = [];
      navigator.wakeLock.request = async () => {
        if (!window.event?.type.startsWith("pointer")) throw new DOMException("as in Safari", "NotAllowedError");
        locks.push({ released: false });
        return locks.at(-1);
      };
    """)
    console.reload(front=store_door(claims=["pin"]))
    title = open_panel(page, console)
    expect(title).to_have_text("Nobody can use this door now")
    counts = [page.evaluate("locks.length")]
    for before in ("0", "0", "locks[0].released = true"):
        page.evaluate(before)
        title.click()
        counts.append(page.evaluate("locks.length"))
    assert counts == [0, 1, 1, 2]


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def key(page, name):
    return page.locator("#keys").get_by_role("button", name=name, exact=True)


def test_every_tap_counts_for_the_screen_that_it_was_meant_for(page, console):
    for name in NAMES[:13]:
        console.enrol(name)
    pin = console.admin.set_pin("ann")
    console.reload(front=door(claims=["name", "pin"]))
    console.get("invitations/make", {"names": ["ann"]})
    page.clock.install()
    title = open_panel(page, console)
    expect(title).to_have_text("Who is there?")
    for size in ({"width": 1024, "height": 600}, {"width": 768, "height": 1024}, PHONE_ON_ITS_SIDE, PHONE):
        page.set_viewport_size(size)
        assert fits(page, height=True), size
        expect(key(page, "OK")).to_be_in_viewport(ratio=1)
    page.clock.fast_forward(1000)  # a tap is dropped while the keys have only just moved
    places = {name: centre(key(page, name)) for name in ("OK", *"0123456789")}
    for name in (*"111222", "OK"):
        page.mouse.click(*places[name])
    expect(title).to_have_text("Sorry, no entry")
    for name in pin:
        page.mouse.click(*places[name])
    page.clock.fast_forward(4000)
    expect(page.locator("#typed")).to_have_text("•" * len(pin))
    looks = """keys => keys.map(getComputedStyle).map((style) => style.borderColor + style.outlineStyle)"""
    assert len(set(page.locator("#keys button:not(#enter)").evaluate_all(looks))) == 1

    page.mouse.click(*places["OK"])
    expect(page.locator("#cancel")).to_be_visible()
    page.clock.fast_forward(1000)
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 5)
    page.mouse.click(*(cancel := centre(page.locator("#cancel"))))
    expect(title).to_have_text("Who is there?")
    assert page.evaluate("([x, y]) => document.elementFromPoint(x, y).closest('#choices button') !== null", cancel)
    page.mouse.click(*cancel)
    assert (title.text_content(), page.locator("#typed").text_content()) == ("Who is there?", "")

    page.clock.resume()
    console.lock("holder", "ann")
    page.keyboard.type(f"{pin}\n")
    expect(title).to_have_text("Too many tries. Please wait")
    page.clock.fast_forward(8000)
    expect(page.locator("#message")).to_contain_text(re.compile(r"Who is there\?\s+Too many tries. Please wait 14:"))
    assert centre(key(page, "OK")) == places["OK"]


def test_the_panel_speaks_any_language(page, console):
    console.enrol("alice")
    console.admin.set_pin("alice")
    words = {"door": "الباب!", "level": "المستوى", "pin": "Zugangsberechtigungsnummer", "enter": "Bestätigungen"}
    console.reload(front=door(claims=["pin"]), web={"words": words | {"cancel": "ביטול!"}})
    expect(open_panel(page, console)).to_have_text(words["pin"])
    assert (page.title(), page.locator("#door").text_content()) == ("الباب!", "الباب!")
    assert page.locator("#level").get_attribute("aria-label") == "المستوى"
    lines = "node => { const all = new Range(); all.selectNodeContents(node); return all.getClientRects().length }"
    assert [page.locator(part).evaluate(lines) for part in ("#title", "#enter")] == [1, 1]
    assert fits(page, height=True)
    direction = "node => getComputedStyle(node).direction"
    parts = ("#door", "#cancel", "#title", "#keys", "#digits")
    assert [page.locator(part).evaluate(direction) for part in parts] == ["rtl", "rtl", "ltr", "ltr", "ltr"]
    page.keyboard.type("111222\n")
    expect(page.get_by_role("heading")).to_have_text("Sorry, no entry")


def test_a_refused_voice_is_offered_the_other_credentials_for_30_seconds(page, console, monkeypatch):
    console.enrol("alice")
    console.reload(front=door(claims=["name", "card", "pin"], cards={"77": "alice"}, fallback=True))
    pin = console.admin.set_pin("alice")
    monkeypatch.setattr(Attempt, "near_miss", lambda _: NearMiss(0.05, OWNER.say("52860")))
    page.set_viewport_size(PHONE_ON_ITS_SIDE)
    page.clock.install()
    title, session = open_panel(page, console), console.daemon.doors["front"].session

    def refuse():
        press(page, "alice")
        page.wait_for_selector("#digits span")
        console.call(session.put, Scored(session.visit.digits, Verdict(Reason.NO_MATCH), 0))
        offer = "Voice not recognised. Enter your PIN Or present your card"
        expect(page.locator("#message")).to_have_text(offer, use_inner_text=True)

    refuse()
    page.clock.fast_forward(16_000)
    expect(title).to_contain_text("Voice not recognised")
    page.clock.fast_forward(15_000)
    expect(title).to_have_text("Who is there?")
    refuse()
    page.keyboard.type(f"{pin}\n")
    expect(title).to_have_text("Welcome in")
    assert console.audit(event="accept")[-1].reason == "fallback"
