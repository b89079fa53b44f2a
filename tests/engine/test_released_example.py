"""The first release's manual stopped its loop on a true result of `feed`, which a rejection then was."""

import pytest
import soundfile

import vfstream
from vfstream.audio.units import RATE
from vfstream.demo.voices import OWNER, STRANGER


@pytest.mark.parametrize(
    ("voice", "said", "reason"),
    [(OWNER, "52860", "match"), (OWNER, "19374", "wrong_prompt"), (STRANGER, "52860", "no_match")],
)
def test_that_loop_still_ends_in_the_right_verdict(model_path, tmp_path, voice, said, reason):
    soundfile.write(tmp_path / "answer.wav", voice.say(said).samples, RATE)
    with vfstream.open_store(tmp_path / "store.db", model=str(model_path)) as people:
        people.enrol("alice", OWNER.enrolment())
        attempt = people.attempt("alice", prompt="52860")
        for samples in vfstream.read_blocks(tmp_path / "answer.wav"):
            if attempt.feed(samples):
                break
        verdict = attempt.finish()
    assert (verdict.reason, bool(verdict)) == (reason, reason == "match")
