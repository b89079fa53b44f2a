import kaldi_native_fbank
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vfstream.audio.augmentation import Environment, microphone, power, room
from vfstream.audio.filterbank import WINDOW, Filterbank, normalised
from vfstream.audio.tdnn import Tdnn
from vfstream.audio.units import HOP, RATE
from vfstream.demo.voices import OWNER
from vfstream.models.loading import shipped

SPEECH = OWNER.speech(1).samples[: 300 * HOP]


def test_energies_are_kaldis():
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins, options.mel_opts.high_freq = 0, 80, 0
    kaldi = kaldi_native_fbank.OnlineFbank(options)
    loud = SPEECH * 1000  # Above Kaldi's floor.
    kaldi.accept_waveform(RATE, np.pad(loud, (WINDOW - HOP, 0)).tolist())
    expected = np.array([kaldi.get_frame(index) for index in range(kaldi.num_frames_ready)])
    ours = Filterbank().push(loud)
    np.testing.assert_allclose(np.log(ours[:, 10:]), expected[:, 10:], atol=0.05)
    assert np.abs(normalised(ours, 40) - normalised(np.exp(expected), 40)).mean() < 0.01


@given(st.floats(-60, 60))
def test_level_plays_no_part(decibels):
    quiet, scaled = (Filterbank().push(SPEECH * np.float32(10 ** (gain / 20))) for gain in (0, decibels))
    np.testing.assert_allclose(normalised(scaled, 40), normalised(quiet, 40), atol=1e-3)


@given(st.lists(st.integers(1, 59), unique=True, max_size=8))
def test_a_network_gives_the_same_in_pieces(cuts):
    network = Tdnn(shipped("speaker_tdnn"))
    frames = np.random.default_rng(0).standard_normal((60, 160), np.float32)
    memory = network.start()
    pieces = [network.push(piece, memory) for piece in np.split(frames, sorted(cuts))]
    np.testing.assert_allclose(np.vstack(pieces), network.push(frames, network.start()), atol=1e-3)


def test_an_environment_adds_noise_at_its_level():
    augmented = Environment(snr_db=10).augment(SPEECH, np.random.default_rng(0))
    speech = SPEECH * (augmented @ SPEECH) / (SPEECH @ SPEECH)
    assert abs(10 * np.log10(power(speech) / power(augmented - speech)) - 10) < 0.5


def test_a_telephone_keeps_time_and_loses_the_high_band():
    rng = np.random.default_rng(0)
    augmented = Environment(room(rng, 0.2, 15), microphone=microphone(rng, 300, 3400, 0), telephone=True).augment(
        SPEECH, rng
    )
    before, after = Filterbank().push(SPEECH), Filterbank().push(augmented)
    assert after[:, 65:].sum() < 1e-5 * after.sum()
    assert np.corrcoef(before[:, 15:50].sum(axis=1), after[:, 15:50].sum(axis=1))[0, 1] > 0.9
