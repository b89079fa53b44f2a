"""Adaptation over the takes of `english`, and the prompt check on the connected speech of `an4`.

python -m benchmarks.digits build/protocols
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.corpus import Corpus, markdown
from vfstream.audio.augmentation import Environment
from vfstream.audio.units import RATE, Samples
from vfstream.engine.alignment import align_strings, digit_model, spans
from vfstream.engine.answers import DigitAnswer
from vfstream.engine.engine import MAX_ADAPTATION_TAKES, Engine
from vfstream.engine.enrolment import with_augmentations
from vfstream.engine.frontend import extract_blocks, extract_utterance
from vfstream.engine.outcome import Take, Verdict
from vfstream.engine.voiceprint import Voiceprint
from vfstream.models.loading import load_engine
from vfstream.sources.files import read_audio

BLOCKS = [range(3, 10), *(range(start, start + 10) for start in range(10, 50, 10))]
rng = np.random.default_rng(0)


def padded(*clips: Samples) -> Samples:
    return Environment(snr_db=50).augment(
        np.pad(np.concatenate([np.pad(clip, RATE // 25) for clip in clips]), RATE // 2), rng
    )


@cache
def strings(speaker: Path, take: int) -> list[Take]:
    """All ten digits of one take in a random order: whole, then in halves."""
    order = "".join(map(str, rng.permutation(10)))
    words = {digit: read_audio(speaker / f"{digit}_{take:02}.flac") for digit in order}
    return [Take(padded(*map(words.__getitem__, said)), said) for said in (order, order[:5], order[5:])]


def answer(engine: Engine, voiceprint: Voiceprint, take: Take) -> Verdict:
    attempt = engine.attempt({"owner": voiceprint}, prompt=take.digits)
    attempt.feed(take.samples)
    return attempt.finish()


def adaptation(engine: Engine, folder: Path) -> str:
    """Everyone lives alone and answers once a visit. Strangers are tried at the end of each block."""
    speakers = sorted(folder.iterdir())
    refused, strangers = np.zeros((len(BLOCKS), 2)), np.full((len(BLOCKS), 2), -np.inf)
    taken_over = []
    for speaker in speakers:
        takes = [strings(speaker, take)[0] for take in range(3)]
        fixed = adapted = engine.enrol(takes, vetted=True)
        learnt: list[Take] = []
        for index, block in enumerate(BLOCKS):
            for said in (said for take in block for said in strings(speaker, take)[1:]):
                verdicts = [answer(engine, voiceprint, said) for voiceprint in (fixed, adapted)]
                refused[index] += [(not verdict.accepted) / (2 * len(block) * len(speakers)) for verdict in verdicts]
                if take := verdicts[1].adaptation:
                    learnt.append(take)
                    # Rebuilding after every third take keeps the run short.
                    adapted = adapted if len(learnt) % 3 else engine.enrol(takes, learnt, vetted=True)
            for said in (said for other in speakers if other != speaker for said in strings(other, block[0])[1:]):
                scores = [answer(engine, voiceprint, said).score or -np.inf for voiceprint in (fixed, adapted)]
                strangers[index] = np.maximum(strangers[index], scores)
        for other in set(speakers) - {speaker}:
            planted = [strings(other, take)[1] for take in range(3, 3 + MAX_ADAPTATION_TAKES)]
            poisoned = engine.enrol(takes, planted, vetted=True)
            taken_over += [answer(engine, poisoned, strings(other, take)[2]).accepted for take in range(10, 15)]
    rows = [
        [f"{block[0]}-{block[-1]}", *(f"{share:.0%}" for share in shares), *(f"{score:.1f}" for score in highest)]
        for block, shares, highest in zip(BLOCKS, refused, strangers, strict=True)
    ]
    header = ["Takes", "First answer not enough, fixed", "Adapted", "Highest stranger's score, fixed", "Adapted"]
    return (
        f"{markdown(header, rows)}\n\nThe accept bound is {engine.system.bounds(0.001).accept:.1f}. "
        "With six of a stranger's answers planted as adaptation takes, "
        f"that stranger got in {sum(taken_over)} times in {len(taken_over)}."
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
        aligned = align_strings([whole.phonetic_features for _, whole in utterances], [said for said, _ in utterances])
        found = [replace(whole, spans=spans(a)) for (_, whole), a in zip(utterances, aligned, strict=True)]
        model = digit_model([with_augmentations(engine.tdnn, utterance, seed) for seed, utterance in enumerate(found)])
        for said, audio in recordings(1 - half):
            if len(said) >= 4:
                place = rng.integers(len(said))
                near = said[:place] + str((int(said[place]) + rng.integers(1, 10)) % 10) + said[place + 1 :]
                prompts = said, near, "".join(map(str, rng.permutation(10)[: len(said)]))
                blocks, passed = extract_blocks(engine.tdnn, audio, prompted=True), []
                for prompt in prompts:
                    check = DigitAnswer(prompt, lambda _, model=model: model)
                    segment = next(filter(None, map(check.feed, blocks)), None) or check.end()
                    passed.append(bool(segment and segment.prompt_ok))
                outcomes.append(passed)
    right, near_passed, replay = np.sum(outcomes, axis=0)
    return (
        f"Of {len(outcomes)} connected strings of four digits or more, {right} passed their own prompt, "
        f"{near_passed} a prompt with one digit changed, and {replay} a random prompt."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    Corpus.add_options(parser)
    corpus = Corpus.from_options(parser.parse_args())
    engine = load_engine(str(corpus.model))
    with threadpool_limits(1):
        print(connected(engine, corpus.clips / "connected" / "an4"), end="\n\n", flush=True)
        print(adaptation(engine, corpus.clips / "digits" / "english"))


if __name__ == "__main__":
    main()
