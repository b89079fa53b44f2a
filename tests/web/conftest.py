import functools

import pytest
import soundfile
from browser_rig import MICROPHONE, PHONE
from console_rig import TIMEOUT, Console
from playwright.sync_api import expect, sync_playwright
from servers import require_program

from vfstream.audio.units import RATE
from vfstream.demo.voices import OWNER, hiss


class CachingEngine:
    """The real engine, except that the owner's voiceprint is built once for all tests."""

    def __init__(self, engine):
        self._engine = engine
        self.takes = OWNER.enrolment()
        self._voiceprint = functools.cache(lambda: engine.enrol(self.takes))

    def enrol(self, takes, adaptation=(), **options):
        return self._voiceprint() if takes is self.takes else self._engine.enrol(takes, adaptation, **options)

    def __getattr__(self, name):
        return getattr(self._engine, name)


@pytest.fixture(scope="session")
def console_engine(builtin_engine):
    return CachingEngine(builtin_engine)


@pytest.fixture
def console(console_engine, tmp_path):
    with Console(console_engine, tmp_path) as running:
        yield running


@pytest.fixture(scope="module")
def wav(tmp_path_factory):
    return tmp_path_factory.mktemp("microphone") / "microphone.wav"


@pytest.fixture(scope="module")
def browser(wav):
    """For a module at a time, since Playwright keeps an event loop running in this thread."""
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
        context.add_init_script(MICROPHONE)
        context.set_default_timeout(1000 * TIMEOUT)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(str(console.url)) or faults.append(request.url))
        yield page
    assert faults == []
