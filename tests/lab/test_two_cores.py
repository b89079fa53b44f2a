"""Worker processes change no result of `eval` or `rebuild`."""

import numpy as np
import pytest
import soundfile

from vfstream import People, Take
from vfstream.audio.units import RATE
from vfstream.demo.voices import NEIGHBOUR, OWNER
from vfstream.engine.voiceprint import Voiceprint
from vfstream.lab import scoring
from vfstream.lab.lists import read_protocol
from vfstream.people import voiceprints
from vfstream.store import Store
from vfstream.store.vault import StoredVoiceprint

VOICES = {"owner": OWNER, "neighbour": NEIGHBOUR}


def test_a_list_gets_the_same_verdicts(builtin_engine, tmp_path, monkeypatch):
    enrolment, trials = ["speaker\tpath\tprompt"], ["claim\tpath\tprompt"]
    for name, voice in VOICES.items():
        for index, take in enumerate([voice.say("52860"), *voice.enrolment()]):
            soundfile.write(tmp_path / (file := f"{name}{index}.wav"), take.samples, RATE)
            enrolment += [f"{name}\t{file}\t{take.digits}"] * bool(index)
        trials += [f"{claim}\t{name}0.wav\t52860" for claim in VOICES]
    for name, rows in ("enroll", enrolment), ("trials", trials):
        (tmp_path / f"{name}.tsv").write_text("\n".join(rows))
    protocol = read_protocol(tmp_path / "trials.tsv")
    monkeypatch.setattr(scoring, "PEOPLE_PER_PROCESS", 1)
    monkeypatch.setattr(scoring, "_TRIALS_PER_PROCESS", 1)
    one, two = (
        [
            (t, v.reason, v.score)
            for t, v in scoring.score(builtin_engine, protocol.enrolment, protocol.trials, 0.001, n)
        ]
        for n in (1, 2)
    )
    assert two == [(trial, reason, pytest.approx(score, abs=1e-3)) for trial, reason, score in one]
    assert len({score for *_, score in one}) == 4


def test_a_rebuild_stores_the_same_voiceprints_and_names_a_failure(builtin_engine, tmp_path, monkeypatch):
    monkeypatch.setattr(voiceprints, "PEOPLE_PER_PROCESS", 1)
    takes = {"silent": [Take(0 * take.samples, take.digits) for take in OWNER.enrolment()]}
    with People(Store(tmp_path / "store.db"), builtin_engine) as people:
        for name, own in (takes | {"owner": OWNER.enrolment()}).items():
            people.store.roster.add(name, own, StoredVoiceprint("older", b""), replace=False, consent="", actor=None)
        assert {name: error is None for name, error in people.rebuild(2)} == {"silent": False, "owner": True}
        stamp = people.store.roster.require("owner")
        expected = builtin_engine.enrol(people.store.vault.takes(stamp).enrolment, vetted=True)
        stored = Voiceprint.from_bytes(people.store.vault.voiceprint(stamp, builtin_engine.fingerprint))
    for name, array in expected.arrays.items():
        np.testing.assert_allclose(stored.arrays[name], array, atol=1e-5)
