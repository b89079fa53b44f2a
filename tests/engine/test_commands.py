"""A spoken command may be too brief for a door's look."""

import numpy as np
import pytest

from vfstream.audio.units import RATE
from vfstream.demo.voices import OWNER
from vfstream.engine.free_speech import FreeSpeechScorer
from vfstream.engine.outcome import Reason
from vfstream.errors import VfstreamError

HOME = 4


def at_a_door(attempt, samples):
    attempt.feed(samples)
    return attempt.finish()


@pytest.fixture(scope="module")
def verdicts(engine, protocol):
    """For commands by a home of four and by strangers: the right name, or None, and the verdict."""
    libri = protocol("libri-clean")
    names = sorted({row["speaker"] for row in libri.rows("enroll")})[:12]
    home = {name: engine.enrol(libri.takes(name), vetted=True) for name in names[:HOME]}

    def verdicts(seconds, decide):
        for name in names:
            for row in libri.rows("trials", claim=name, label="target")[: 5 if name in home else 2]:
                samples, attempt = libri.audio(row["path"]), engine.attempt(home, false_accept_rate=0.01)
                samples = np.concatenate([samples[: round((0.5 + seconds) * RATE)], samples[-RATE // 2 :]])
                yield name if name in home else None, decide(attempt, samples)

    return verdicts


def test_brief_commands_get_more_names_and_few_wrong_ones(verdicts):
    as_door, as_command = list(verdicts(0.9, at_a_door)), list(verdicts(0.9, FreeSpeechScorer.identify_command))
    assert sum(verdict.accepted for _, verdict in as_command) > sum(verdict.accepted for _, verdict in as_door)
    assert sum(verdict.speaker not in (None, speaker) for speaker, verdict in as_command) <= 1  # of 36, at 1%


def test_a_prompted_attempt_identifies_no_command(builtin_engine, owner):
    attempt = builtin_engine.attempt({"owner": owner}, prompt="52860")
    with pytest.raises(VfstreamError, match="without a prompt"):
        attempt.identify_command(OWNER.say("52860").samples)


def test_a_scrap_of_speech_is_not_scored(verdicts):
    scraps = verdicts(0.2, FreeSpeechScorer.identify_command)
    assert {verdict.reason for _, verdict in scraps} <= {
        Reason.TOO_SHORT,
        Reason.NO_SPEECH,
    }
