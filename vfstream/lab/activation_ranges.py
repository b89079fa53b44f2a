"""Measures the activation ranges that ship for CAM++: `python -m vfstream.lab.activation_ranges CLIPS MODEL`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import typer

from vfstream.audio.filterbank import Filterbank, normalised
from vfstream.audio.units import HOP, RATE, Floats
from vfstream.lab.training.data import EnvironmentSampler, excerpt, recordings
from vfstream.models.campplus.ranges import measure_ranges
from vfstream.models.campplus.rewrite import RANGES
from vfstream.sources.files import read_audio

SPEAKERS_PER_SET = 100


def augmented_features(clips: Path) -> Iterator[Floats]:
    """The network's input for training speakers: a quarter as recorded, the rest in rooms, noise and telephones."""
    rng = np.random.default_rng(0)
    talkers = []
    for source in sorted(clips.glob("train/*/")):
        speakers = sorted(source.glob("*/"))
        for index in rng.permutation(len(speakers))[:SPEAKERS_PER_SET]:
            talkers.append(np.concatenate([read_audio(path) for path in recordings(speakers[index])[:3]]))
    sampler = EnvironmentSampler(clips, talkers)
    for talker in talkers:
        speech = excerpt(talker, int(rng.uniform(1, 4) * RATE) // HOP * HOP, rng)
        augmented = speech if rng.random() < 0.25 else sampler.any_kind(rng).augment(speech, rng)
        yield normalised(Filterbank().push(augmented), range_db=rng.uniform(50, 80))


def main(clips: Path, model: Path, out: Path = RANGES) -> None:
    np.savez_compressed(out, allow_pickle=False, **measure_ranges(onnx.load(model), augmented_features(clips)))


if __name__ == "__main__":
    typer.run(main)
