"""Streaming Viterbi decoding of left-to-right chains without skips."""

import numpy as np

from vfstream.audio.units import Floats, Indices


class Viterbi:
    """Any number of chains side by side, each starting in its first state. Memory is one score a state.

    `shape` is (..., states). `stay` and `move` are the log probabilities of each state's two transitions;
    without them every transition is free.
    """

    def __init__(self, shape: tuple[int, ...], stay: Floats | None = None, move: Floats | None = None) -> None:
        # A path to a state makes each earlier move exactly once, so the moves fold into one offset a state and the
        # stays into the emissions. That leaves two array operations a frame.
        self._stay = np.zeros(shape[-1]) if stay is None else stay
        leave = np.zeros(shape[-1]) if move is None else move - self._stay
        before = np.zeros(np.broadcast_shapes(leave.shape, self._stay.shape))
        before[..., 1:] = np.cumsum(leave[..., :-1], axis=-1)
        self._offset = before - self._stay
        self._last = np.full((*shape[:-1], shape[-1] + 1), -np.inf)
        self._last[..., 0] = 0

    def push(self, emissions: Floats) -> Floats:
        """From log likelihoods (frames, ..., states), the score of the best path to each state at each frame."""
        trellis = np.full((len(emissions) + 1, *self._last.shape), -np.inf)
        trellis[0] = self._last
        own, left = trellis[..., 1:], trellis[..., :-1]
        for stayed, moved, emission, row in zip(own, left, emissions + self._stay, own[1:], strict=False):
            np.maximum(stayed, moved, out=row)
            row += emission
        self._last = trellis[-1]
        scores: Floats = own[1:] + self._offset
        return scores


def entries(trellis: Floats) -> Indices:
    """The frame at which the best path enters each state, for one chain with free transitions.

    The path ends in the last state at the last frame, so there must be as many frames as states at least.
    """
    frames, states = trellis.shape
    # A state is entered on the frame after its left neighbour last led it.
    led = np.where(trellis[:, :-1] > trellis[:, 1:], np.arange(frames)[:, None], 0)
    last_led = np.maximum.accumulate(led, axis=0)
    entered = np.zeros(states, np.intp)
    frame = frames - 1
    for state in range(states - 1, 0, -1):
        frame = last_led[frame - 1, state - 1]
        entered[state] = frame + 1
    return entered
