"""Screen candidate columns by how well they explain a pilot model's residuals.

A candidate gives each row a code. Its gain measures how far the residuals of different rows of one
code agree. By chance alone that is 0 on average, however many codes there are.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from treelearn._train.losses.base import Floats, ScoredRows

Codes = NDArray[np.intp]
_Candidate = TypeVar("_Candidate")

_MAX_CHOSEN = 16
# Each code is shrunk toward 0 as if it had this many more rows of average hessian.
_DAMPING = 4
# This fraction of what a chosen candidate explains is subtracted from the residuals.
_SHRINKAGE = 0.5


class ResidualScorer:
    """Holds the weighted gradients of a pilot model, and scores candidates against them.

    A gain counts only if it is `least_z_score` standard errors above 0.
    """

    def __init__(self, rows: ScoredRows, least_z_score: float, used: slice = slice(None)) -> None:
        weights = np.ones(1) if rows.data.weights is None else rows.data.weights[used]
        weights = weights / weights.max()
        self.gradients = rows.gradients[:, used] * weights
        self.hessians = rows.hessians[:, used].mean(axis=0, dtype=float) * weights
        self.damping, self.least_z_score = _DAMPING * self.hessians.mean(), least_z_score
        self._square()

    def score(self, codes: Codes) -> float:
        """Return the gain from predicting each row by the others, or 0 if it may be chance."""
        squares, divisors = np.bincount(codes, self.squares), self._sum_hessians(codes)
        sums = sum(np.square(np.bincount(codes, each)) for each in self.gradients)
        if not (gain := float(((sums - squares) / divisors).sum())) > 0:
            return 0.0
        pairs = np.square(squares) - np.bincount(codes, self.fourth_powers)
        variance = 2 * (pairs / np.square(divisors)).sum() / len(self.gradients)
        return gain if gain * gain > self.least_z_score**2 * variance > 0 else 0.0

    def choose(
        self, gains: dict[_Candidate, float], code: Callable[[_Candidate], Codes]
    ) -> list[_Candidate]:
        """Choose candidates greedily, each by what the earlier ones leave unexplained."""
        gains, chosen = {each: gain for each, gain in gains.items() if gain}, list[_Candidate]()
        while gains and len(chosen) < _MAX_CHOSEN:
            # A gain seldom rises when others are chosen, so only the leader is scored again.
            del gains[leader := max(gains, key=gains.__getitem__)]
            if not (gain := self.score(codes := code(leader))):
                continue
            if gain >= 0.8 * max(gains.values(), default=0):
                chosen.append(leader)
                self._subtract(codes)
            else:
                gains[leader] = gain
        return chosen

    def _subtract(self, codes: Codes) -> None:
        """Subtract from each gradient some of what the other rows of its code predict."""
        others = self._sum_hessians(codes).take(codes) - self.hessians
        for each in self.gradients:
            each -= (
                _SHRINKAGE * self.hessians * (np.bincount(codes, each).take(codes) - each) / others
            )
        self._square()

    def _square(self) -> None:
        self.squares = np.square(self.gradients).sum(axis=0)
        self.fourth_powers = np.square(self.squares)

    def _sum_hessians(self, codes: Codes) -> Floats:
        return np.bincount(codes, self.hessians) + self.damping
