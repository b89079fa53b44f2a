"""What the enrolment page does when something goes wrong, in Chromium."""

import pytest
from browser_rig import fits, press
from console_rig import answer, pcm
from playwright.sync_api import expect
from servers import wait_until

from vfstream.demo.voices import ENROLMENT_DIGITS, OWNER, STRANGER
from vfstream.web import enrolment


def open_page(page, console, query):
    page.goto(f"{console.url}enrol?{query}#token={console.tokens['console']}")


def say_at_door(page, console, voice, take):
    """Returns once the digits have gone."""
    source = console.daemon.doors["back"].source
    page.locator("#stop:focus").wait_for()
    digits = page.locator("#digits").text_content()
    page.evaluate("document.querySelector('#digits span').dataset.said = true")
    wait_until(lambda: source._subscriptions)
    console.call(source.feed, pcm(answer(voice, digits, take)))
    expect(page.locator("[data-said]")).to_have_count(0)


@pytest.fixture(autouse=True)
def _known_digits(monkeypatch):
    monkeypatch.setattr(enrolment, "enrolment_prompts", lambda: list(ENROLMENT_DIGITS[::-1]))


def test_added_takes_outlast_lost_audio_a_reload_and_a_failed_trial(page, console):
    console.enrol("alice")
    source = console.daemon.doors["back"].source
    open_page(page, console, "add=alice")
    page.locator("#source").select_option("back")
    page.locator("#consent").check()
    press(page, "Start recording")
    say_at_door(page, console, OWNER, 3)
    wait_until(lambda: source._subscriptions)
    console.call(source.interrupt, "the broker has gone")
    expect(page.get_by_role("alert")).to_contain_text("the broker has gone")
    expect(page.locator("#hint")).to_have_text("The takes before it are kept.")
    press(page, "Record again")
    expect(page.locator("#title")).to_have_text("Read aloud (2 of 3)")
    for take in (4, 3):
        say_at_door(page, console, OWNER, take)
    expect(page.locator("#hint")).to_contain_text("3 takes were added, so alice now has 6.")

    page.reload()
    expect(page.locator("#hint")).to_have_text("alice is enrolled, with 6 takes.")
    wait_until(lambda: not source._subscriptions)
    press(page, "Another trial")
    while page.wait_for_selector("#stop:focus, #trial:focus").get_attribute("id") == "stop":
        say_at_door(page, console, STRANGER, 3)
    expect(page.locator("#screen[data-result=bad] #title")).to_have_text("Not recognised")
    expect(page.locator("#steps .failed")).to_have_text("Trial")
    assert fits(page)


def test_a_trial_that_is_started_twice_leaves_no_microphone_on(page, console):
    console.enrol("alice")
    open_page(page, console, "enrolled=alice")
    page.evaluate("""() => {
      const open = navigator.mediaDevices.getUserMedia;
      window.streams = [];
      navigator.mediaDevices.getUserMedia = async (wanted) => streams[streams.push(await open(wanted)) - 1];
    }""")
    page.locator("#trial:focus").evaluate("button => [button.onclick(), button.onclick()]")
    expect(page.locator("#digits span")).to_have_count(5)
    console.stop()
    expect(page.locator("#title")).to_have_text("The trial stopped")
    assert page.evaluate("streams.map((stream) => stream.active)") == [False]
