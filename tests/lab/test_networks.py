import numpy as np
import pytest
from servers import require

from vfstream.audio.tdnn import Tdnn
from vfstream.demo.voices import NEIGHBOUR, OWNER, STRANGER
from vfstream.lab.training import examples
from vfstream.lab.training.data import EnvironmentSampler
from vfstream.scoring.experts import SmallNetwork, unit


@pytest.fixture(scope="module")
def networks():
    from importlib.util import find_spec

    require(find_spec("torch") is not None, "PyTorch (the train extra)")
    from vfstream.lab.training import networks

    return networks


@pytest.fixture(scope="module")
def made(clips):
    """Random states stand in for the teacher's."""
    rng = np.random.default_rng(0)
    voices = [voice.speech(0).samples for voice in (OWNER, STRANGER, NEIGHBOUR)]
    states = [rng.standard_normal((len(voice) // 320, 64)) for voice in voices]
    sampler = EnvironmentSampler(clips, voices)
    return examples.examples(examples.sources(voices, states), sampler, 80, rng), examples.non_speech(sampler, 10, rng)


def test_the_exported_sound_network_finds_the_speech_it_was_taught(networks, made):
    spoken, non_speech = made
    network = Tdnn(networks.train_front_end(spoken, non_speech, 40, lambda *_: None))
    odds = np.array([network.push(inputs.astype(np.float32), network.start())[4:, 0] for inputs in spoken.inputs])
    assert np.mean((odds > 0) == spoken.speech[:, :-4]) > 0.85


def test_the_exported_voice_network_tells_its_speakers_apart(networks, made):
    spoken, _ = made
    network = SmallNetwork(networks.train_speaker_network(spoken, 30, lambda *_: None))
    speakers = spoken.speakers[spoken.speakers >= 0]
    rows = [network.frames(voice.astype(np.float32)) for voice in spoken.voices[spoken.speakers >= 0]]
    vectors = unit(np.array([network.project(np.append(row.mean(axis=0), row.std(axis=0))) for row in rows]))
    nearest = (vectors @ vectors.T - 2 * np.eye(len(vectors))).argmax(axis=1)
    assert np.mean(speakers[nearest] == speakers) > 0.8
