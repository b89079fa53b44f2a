"""The prompt check on the connected speech of `an4`.

python -m benchmarks.digits build/protocols
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.answers import passes
from benchmarks.corpus import Corpus
from vfstream.audio.augmentation import Environment
from vfstream.audio.units import RATE, Samples
from vfstream.engine.alignment import align_lines, digit_model, spans
from vfstream.engine.engine import Engine
from vfstream.engine.enrolment import with_augmentations
from vfstream.engine.frontend import extract_blocks, extract_utterance
from vfstream.models.loading import load_engine
from vfstream.sources.files import read_audio

rng = np.random.default_rng(0)


def padded(*clips: Samples) -> Samples:
    return Environment(snr_db=50).augment(
        np.pad(np.concatenate([np.pad(clip, RATE // 25) for clip in clips]), RATE // 2), rng
    )


def connected(engine: Engine, folder: Path) -> str:
    """Nobody in an4 says every digit three times, so one digit model is made from the other half of the speakers."""

    def recordings(half: int) -> Iterator[tuple[str, Samples]]:
        for speaker in sorted(folder.iterdir())[half::2]:
            yield from ((path.stem.partition("_")[0], padded(read_audio(path))) for path in sorted(speaker.iterdir()))

    outcomes = []
    for half in 0, 1:
        utterances = [
            (said, whole) for said, audio in recordings(half) if (whole := extract_utterance(engine.tdnn, audio))
        ]
        aligned = align_lines([whole.phonetic_features for _, whole in utterances], [said for said, _ in utterances])
        found = [replace(whole, spans=spans(a)) for (_, whole), a in zip(utterances, aligned, strict=True)]
        model = digit_model([with_augmentations(engine.tdnn, utterance, seed) for seed, utterance in enumerate(found)])
        for said, audio in recordings(1 - half):
            if len(said) >= 4:
                place = rng.integers(len(said))
                near = said[:place] + str((int(said[place]) + rng.integers(1, 10)) % 10) + said[place + 1 :]
                prompts = said, near, "".join(map(str, rng.permutation(10)[: len(said)]))
                blocks = extract_blocks(engine.tdnn, audio)
                outcomes.append([passes(model, blocks, prompt) for prompt in prompts])
    right, near_passed, replay = np.sum(outcomes, axis=0)
    return (
        f"Of {len(outcomes)} connected strings of four digits or more, {right} passed their own prompt, "
        f"{near_passed} a prompt with one digit changed, and {replay} a random prompt."
    )


def main() -> None:
    parser = Corpus.parser(__doc__)
    corpus = Corpus.from_options(parser.parse_args())
    engine = load_engine("none")
    print(connected(engine, corpus.clips / "connected" / "an4"))


if __name__ == "__main__":
    main()
