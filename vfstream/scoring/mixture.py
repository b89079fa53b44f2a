"""Diagonal Gaussian mixtures: k-means and EM to train one, and one matrix product to score many."""

import warnings
from collections.abc import Sequence

import numpy as np

from vfstream.audio.units import Floats
from vfstream.errors import EnrolmentError

EM_STEPS = 10
_VARIANCE_FLOOR = 0.05
"""Added to each component's variances, as a share of the data's own. A few seconds of speech overfit without it."""
_BATCH_FRAMES = 64
"""Frames scored at a time, which keeps the product in the processor's cache."""


def coefficients(means: Floats, variances: Floats, log_weights: Floats | float = 0.0) -> Floats:
    """Gaussians (..., d) as rows (..., 2d + 1) whose product with `expand(frame)` is the weighted log density."""
    constant = log_weights - 0.5 * (means**2 / variances + np.log(2 * np.pi * variances)).sum(axis=-1)
    return np.concatenate([-0.5 / variances, means / variances, constant[..., None]], axis=-1).astype("f4")


def expand(frames: Floats) -> Floats:
    """Each frame's squares, itself and a one."""
    return np.hstack([frames**2, frames, np.ones((len(frames), 1))], dtype="f4")


def fit_mixture(frames: Floats, components: int) -> Floats:
    """A mixture in the form of `coefficients`. The same frames always give the same one."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    if len(frames) < 2 * components:
        raise EnrolmentError(f"there is too little speech for a model of {components} components; record more")
    # In units of each coefficient's spread, so that neither k-means nor the floor favours the large ones.
    spread = frames.std(axis=0, dtype="f8") + 1e-6
    model = GaussianMixture(
        components, covariance_type="diag", max_iter=EM_STEPS, tol=0, reg_covar=_VARIANCE_FLOOR, random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the number of iterations is fixed
        model.fit(frames / spread)
    return coefficients(model.means_ * spread, model.covariances_ * spread**2, np.log(model.weights_))


class Likelihoods:
    """The mean log likelihood of a stream's frames under each of some mixtures of one size, in constant memory."""

    def __init__(self, mixtures: Sequence[Floats] | Floats) -> None:
        stacked = np.stack(list(mixtures), axis=1)
        self._shape = stacked.shape[:2]  # components outermost, so that summing over them adds whole rows
        self._matrix = stacked.reshape(-1, stacked.shape[2])
        self._total = np.zeros(len(mixtures))
        self._frames = 0

    def push(self, frames: Floats) -> None:
        for start in range(0, len(frames), _BATCH_FRAMES):
            densities = (self._matrix @ expand(frames[start : start + _BATCH_FRAMES]).T).reshape(*self._shape, -1)
            best = densities.max(axis=0)
            densities -= best
            # Anything smaller is lost in the sum, and would go through the processor's slow subnormal path.
            np.maximum(densities, -30, out=densities)
            self._total += (best + np.log(np.exp(densities, out=densities).sum(axis=0))).sum(axis=1, dtype="f8")
        self._frames += len(frames)

    @property
    def means(self) -> Floats:
        """Equation 4 for each mixture; zeros before the first frame."""
        return self._total / max(self._frames, 1)
