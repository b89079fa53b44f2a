"""The pages in real Chromium, whose microphone is a WAV file."""

import json

import pytest
import soundfile
from console_rig import HOSTILE, TIMEOUT, door
from playwright.sync_api import expect, sync_playwright
from servers import require_program, wait_until

from vfstream.audio.units import RATE
from vfstream.demo.voices import OWNER, hiss
from vfstream.people import CONSENT

PHONE = {"width": 360, "height": 640}
TRIES = 4
"""A busy machine makes the browser drop audio, and a person would then try again."""

# Chromium reads its WAV file when the microphone is opened, but the digits are only known later.
REOPEN = """
const connect = AudioNode.prototype.connect;
const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
let constraints, source, sink;
navigator.mediaDevices.getUserMedia = (wanted) => open((constraints = wanted));
MediaStreamAudioSourceNode.prototype.connect = function (node) {
  [source, sink] = [this, node];
  return connect.call(this, node);
};
window.reopenMicrophone = async () => {
  source.mediaStream.getTracks().forEach((track) => track.stop());
  source.disconnect();
  sink.context.createMediaStreamSource(await open(constraints)).connect(sink);
};
"""


@pytest.fixture(scope="module")
def wav(tmp_path_factory):
    return tmp_path_factory.mktemp("microphone") / "microphone.wav"


@pytest.fixture(scope="module")
def browser(wav):
    flags = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={wav}%noloop", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require_program("chromium"), args=flags)
        expect.set_options(timeout=1000 * TIMEOUT)
        yield browser
        browser.close()


@pytest.fixture
def page(browser, console, wav):
    """It fails the test on a script error, a breach of the page's policy, or a request to anywhere else."""
    soundfile.write(wav, hiss(RATE), RATE)
    with browser.new_context(viewport=PHONE, permissions=["microphone"]) as context:
        context.add_init_script(REOPEN)
        context.set_default_timeout(1000 * TIMEOUT)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(str(console.url)) or faults.append(request.url))
        yield page
    assert faults == []


def say(page, wav, take):
    """The digits on the screen. Returns once they are gone, or others have come, or they are refused."""
    digits = page.locator("#digits").text_content()
    soundfile.write(wav, OWNER.say(digits, take).samples, RATE)
    page.evaluate("document.querySelector('#digits span').dataset.said = true; reopenMicrophone()")
    expect(page.locator("[data-said]")).to_have_count(0)


def visit(page, wav):
    page.get_by_role("button", name=HOSTILE).wait_for()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    while page.wait_for_selector("body[data-result], #digits span").get_attribute("data-result") is None:
        assert fits(page)
        say(page, wav, 4)
    return page.get_by_role("heading").text_content()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_person_enrols_and_opens_the_door_by_keyboard_on_a_phone(page, console, wav):
    console.reload(front=door(false_accept_rate=0.05))  # for the sake of dropped audio, too
    page.goto(f"{console.url}enrol#token={console.tokens['console']}&panel={console.tokens['panel']}")
    expect(page.get_by_label("Name")).to_be_focused()
    assert "token" not in page.url
    assert fits(page)
    page.keyboard.type(HOSTILE)
    for key in ("Tab", "Tab", "Space", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="I have finished")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("take 1")
    for _ in range(6 + 3 * TRIES):
        button = page.wait_for_selector("#stop:focus, #record:focus, #open-door:focus").get_attribute("id")
        assert fits(page)
        if button == "record":
            page.keyboard.press("Enter")
        elif button == "stop":
            say(page, wav, page.locator("[aria-current=step] ~ li").count())
        else:
            break
    expect(page.locator("#hint")).to_contain_text(f"{HOSTILE} is enrolled")
    assert [(person.name, person.consent) for person in console.people.list()] == [(HOSTILE, CONSENT)]
    assert len(console.audit(event="trial")) == 1

    page.keyboard.press("Enter")
    assert any(visit(page, wav) == "Welcome in" for _ in range(TRIES))
    assert console.audit(event="accept")[0].speaker == HOSTILE
    console.lock("person", HOSTILE)
    page.reload()
    assert visit(page, wav) == "Sorry, no entry"
    assert page.locator("body").inner_text().split() == ["FRONT", "Sorry,", "no", "entry"]


def test_the_live_view_shows_names_as_text_and_changes_people(page, console):
    console.enrol(HOSTILE)
    console.lock("person", HOSTILE)
    console.reload(**{"<i>side": door(audio={})})
    page.goto(f"{console.url}#token={console.tokens['console']}")
    expect(page.get_by_role("heading", name="<i>side")).to_be_visible()
    with console.socket("/api/panel/socket", "panel") as panel:
        assert not panel.visit(HOSTILE, OWNER)
        expect(page.locator("#decisions li")).to_contain_text(f"{HOSTILE}front · locked out")
        assert fits(page)
        page.get_by_role("button", name=f"Clear lockout: {HOSTILE}").press("Enter")
        wait_until(lambda: console.audit(event="clear_lockout"))
        panel.tell("claim", speaker=HOSTILE)
        front = page.locator(".door").first
        expect(front.locator(".high")).to_contain_text(".")
        expect(front).to_contain_text("Listening")
        assert panel.follow(OWNER)
    expect(front.locator(".marker")).to_be_visible()
    page.wait_for_function("() => parseFloat(document.querySelector('.marker').style.left) >= 80")
    assert page.locator("main b, main i").count() == 0

    delete = page.get_by_role("button", name=f"Delete: {HOSTILE}")
    delete.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text(f"Delete {HOSTILE}?")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert HOSTILE in console.people
    delete.press("Enter")
    page.get_by_role("button", name="Delete for good").press("Enter")
    expect(page.locator("#people li")).to_have_count(0)
    assert json.loads(console.request("/api/overview")[1])["total"] == 0


def test_without_a_good_token_a_page_asks_for_one(page, console):
    page.goto(f"{console.url}#token={console.tokens['panel']}")
    expect(page.locator("#sign-in")).to_contain_text("not valid")
    page.keyboard.type(console.tokens["console"])
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_have_text("2 doors, no faults")


def test_a_refused_microphone_is_explained(page, console):
    page.context.clear_permissions()
    page.context.grant_permissions([])
    page.goto(f"{console.url}panel#token={console.tokens['panel']}")
    expect(page.get_by_role("alert")).to_contain_text("Allow it for this site")
    page.context.grant_permissions(["microphone"])
    page.get_by_role("button", name="Switch it on").click()
    expect(page.get_by_role("heading")).to_have_text("Nobody can use this door yet")
