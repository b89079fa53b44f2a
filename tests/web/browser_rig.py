"""The pages in real Chromium, whose microphone is a WAV file."""

import base64
import io

import soundfile
from console_rig import answer
from playwright.sync_api import expect

from vfstream.audio.units import RATE
from vfstream.demo.voices import OWNER

PHONE = {"width": 360, "height": 640}
PHONE_ON_ITS_SIDE = {"width": 640, "height": 320}

# Chromium reads its WAV file when the microphone is opened, but the digits are only known later.
# Nor can its microphone be unplugged.
MICROPHONE = """
const connect = AudioNode.prototype.connect;
const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
let constraints, source, sink;
navigator.mediaDevices.getUserMedia = async (wanted) => {
  if (window.unplugged) throw new DOMException("", "NotFoundError");
  return open((constraints = wanted));
};
window.microphoneInUse = () => source?.mediaStream.active ?? false;
window.unplugMicrophone = () => {
  window.unplugged = true;
  source.mediaStream.getTracks().forEach((track) => track.dispatchEvent(new Event("ended")));
};
MediaStreamAudioSourceNode.prototype.connect = function (node) {
  [source, sink] = [this, node];
  return connect.call(this, node);
};
window.reopenMicrophone = async () => {
  source.mediaStream.getTracks().forEach((track) => track.stop());
  source.disconnect();
  sink.context.createMediaStreamSource(await open(constraints)).connect(sink);
};
window.sendAtOnce = async (base64) => {
  const file = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const samples = (await sink.context.decodeAudioData(file.buffer)).getChannelData(0);
  source.disconnect();
  for (let at = 0; at < samples.length && document.querySelector("[data-said]"); at += 12000) {
    sink.port.onmessage({ data: samples.subarray(at, at + 12000) });
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
  source.connect(sink);
};
"""


def say(page, wav, take, *, at_once=False):
    """The digits on the screen. Returns once they are gone, or others have come, or they are refused.

    With `at_once` the audio passes by the microphone, and takes a tenth of its time.
    """
    digits = page.locator("#digits").text_content()
    page.evaluate("document.querySelector('#digits span').dataset.said = true")
    if at_once:
        soundfile.write(file := io.BytesIO(), answer(OWNER, digits, take), RATE, format="WAV")
        page.evaluate("sendAtOnce", base64.b64encode(file.getvalue()).decode())
    else:
        soundfile.write(wav, OWNER.say(digits, take).samples, RATE)
        page.evaluate("reopenMicrophone()")
    expect(page.locator("[data-said]")).to_have_count(0)


def fits(page, *, height=False):
    wide, tall = page.evaluate("[document.body.scrollWidth > innerWidth, document.body.scrollHeight > innerHeight]")
    return not (wide or (height and tall))


def press(scope, name):
    """A button, by the keyboard."""
    scope.get_by_role("button", name=name, exact=True).press("Enter")
