"""Isolated digits, scored session by session with models that have seen only the sessions before.

Each speaker's takes of a digit are cut into five blocks, which stand in for Ariff et al.'s five sessions. The first
half of a block enrols (in the first session), or validates and then updates. The second half is only ever tested.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from vfstream.audio.detector import detect
from vfstream.audio.features import Spectra, mfcc
from vfstream.audio.units import HOP, Floats, Indices, Mask
from vfstream.errors import VfstreamError
from vfstream.papers.folders import speaker_folders
from vfstream.scoring.crossmatch import BUILDS, SIMILARITIES, build_barcode, match, update_barcode
from vfstream.scoring.hmm import fit_hmm, hmm_scores, stack, stretched
from vfstream.sources.files import read_audio

SESSIONS = 5
_CEPSTRA = 12
VARIANTS: tuple[tuple[str, ...], ...] = tuple(product(SIMILARITIES, BUILDS))
_MAX_TOKEN_SECONDS = 5

Variant = tuple[str, ...]
"""A similarity and a build."""
DigitTokens = Sequence[Floats]


@dataclass(frozen=True)
class Scores:
    """One digit's tokens against every speaker's models, as (tokens, speakers)."""

    talker: Indices
    session: Indices
    test: Mask
    """The other tokens are for validation."""
    hmm: Floats
    retrained_hmm: Floats
    """A control: the HMM trained again on every token that the barcode was updated with."""
    updated: Mapping[Variant, Floats]
    fixed: Mapping[Variant, Floats]
    """A control: the barcode as it was enrolled."""

    @property
    def genuine(self) -> Mask:
        own: Mask = self.talker[:, None] == np.arange(self.hmm.shape[1])
        return own


def read_digits(folder: Path) -> tuple[list[str], list[list[DigitTokens]]]:
    """The speakers' names, and their tokens by digit, speaker and take."""
    speakers = speaker_folders(folder, at_least=3)
    digits: list[list[DigitTokens]] = [[] for _ in range(10)]
    for (speaker, paths), digit in product(speakers.items(), range(10)):
        # By length first, so that take 10 follows take 9.
        takes = sorted((path for path in paths if path.name.startswith(f"{digit}_")), key=lambda path: len(path.stem))
        if len(takes) < 2 * SESSIONS:
            raise VfstreamError(
                f"{speaker} holds {len(takes)} takes of the digit {digit}, and {2 * SESSIONS} or more are needed, "
                f"named like {digit}_01.wav"
            )
        digits[digit].append([_token(path) for path in takes])
    return [speaker.name for speaker in speakers], digits


def _token(path: Path) -> Floats:
    samples = read_audio(path, max_seconds=_MAX_TOKEN_SECONDS)
    hops = len(samples) // HOP
    if not hops or not np.isfinite(samples).all() or not samples.any():
        raise VfstreamError(f"{path}: no speech was found in it")
    # A lone word may start at once, so the detector gets it twice, and knows the floor the second time.
    speech = np.flatnonzero(detect(np.tile(samples[: hops * HOP], 2))[hops:])
    word = np.zeros(hops, bool)
    word[slice(speech[0], speech[-1] + 1) if len(speech) else slice(None)] = True
    return stretched(mfcc(Spectra().push(samples, word))[:, :_CEPSTRA])


def score_sessions(speakers: Sequence[DigitTokens]) -> Scores:
    def half(takes: DigitTokens, index: int) -> DigitTokens:
        return takes[index * len(takes) // (2 * SESSIONS) : (index + 1) * len(takes) // (2 * SESSIONS)]

    known = [list(half(takes, 0)) for takes in speakers]
    enrolled = retrained = stack([fit_hmm(tokens) for tokens in known])
    fixed = {variant: [build_barcode(tokens, *variant) for tokens in known] for variant in VARIANTS}
    updated = {variant: list(barcodes) for variant, barcodes in fixed.items()}
    labels, hmms, matches = [], [], []
    for index in range(1, 2 * SESSIONS):
        session, test = divmod(index, 2)
        for talker, takes in enumerate(speakers):
            for token in half(takes, index):
                labels.append((talker, session, test))
                hmms.append(hmm_scores(stack([enrolled, retrained]), token))
                both = {variant: [*updated[variant], *fixed[variant]] for variant in VARIANTS}
                matches.append([match([code.frames for code in both[v]], token, v[0]) for v in VARIANTS])
        if test and 0 < session < SESSIONS - 1:
            for talker, takes in enumerate(speakers):
                new = half(takes, index - 1)
                known[talker] += new
                for (similarity, _), barcodes in updated.items():
                    barcodes[talker] = update_barcode(barcodes[talker], new, similarity)
            retrained = stack([fit_hmm(tokens) for tokens in known])
    talkers, sessions, tests = np.array(labels).T
    hmm, retrained_hmm = np.array(hmms).swapaxes(0, 1)
    after, before = np.split(np.array(matches).swapaxes(0, 1), 2, axis=2)
    by_variant = (dict(zip(VARIANTS, scores, strict=True)) for scores in (after, before))
    return Scores(talkers, sessions, tests == 1, hmm, retrained_hmm, *by_variant)
