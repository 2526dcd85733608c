"""The listwise softmax loss by which weights are fitted. It overfits far less than a search for the best nDCG does.

Arrays have a row for each query and a place for each document of its pool. Signals are a third axis.
"""

import numpy as np
from numpy.typing import NDArray

from ranktrial.core.run import Floats

Scores = NDArray[np.float32]
L2 = 1e-3
_ABSENT = np.float32(-1e9)


class ListwiseLoss:
    """The loss on some queries, each of which has a gain above 0 somewhere in its pool."""

    def __init__(self, gains: Scores, is_filled: NDArray[np.bool_]) -> None:
        self._wanted = gains / gains.sum(axis=1, keepdims=True)
        self._is_filled = is_filled

    def spreads(self, signals: Scores) -> Scores:
        """Return each signal's standard deviation within a pool. Signals are divided by it before a fit."""
        means = signals.sum(axis=1, keepdims=True) / self._is_filled.sum(axis=1)[:, None, None]
        deviations = (signals - means)[self._is_filled]
        return np.asarray(np.sqrt((deviations**2).sum(axis=0) / max(1, len(deviations))))

    def log_shares(self, scores: Scores) -> Scores:
        shifted = np.where(self._is_filled, scores, _ABSENT)
        shifted -= shifted.max(axis=1, keepdims=True)
        return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))

    def by_query(self, scores: Scores) -> Floats:
        return np.asarray(-(self._wanted * self.log_shares(scores)).sum(axis=1, dtype=float))

    def best_weights(self, signals: Scores, start: Floats | None = None) -> Floats:
        """Return the weights, of 0 or more, under which the sum of the signals has the least loss."""
        from scipy.optimize import minimize  # It is slow to import, and --help loads this module.

        queries, width = len(signals), signals.shape[2]
        flat = signals.reshape(-1, width)

        def loss(weights: Floats) -> tuple[float, Floats]:
            shares = self.log_shares((flat @ weights.astype(np.float32)).reshape(self._wanted.shape))
            gradient = (np.exp(shares) - self._wanted).ravel() @ flat / queries + 2 * L2 * weights
            return -(self._wanted * shares).sum(dtype=float) / queries + L2 * weights @ weights, gradient

        start = np.full(width, 0.2) if start is None else start
        bounds = [(0, None)] * width
        return np.asarray(minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B", options={"ftol": 1e-6}).x)
