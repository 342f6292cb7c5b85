"""How an isolation forest turns the mean length of a row's paths into a score and a decision."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._model.links import Link, register_link_family
from treelearn._model.terms import Term, apply, case

Floats = NDArray[np.float64]

# Path lengths are multiples of this, so their sum is exact in any order and in any engine.
_LENGTH_STEP = 2.0**-32
# A mean path that is this close to the cutoff equals it. This is more than any rounding error.
_CUTOFF_TOLERANCE = 1e-13


def expected_path_length(n_rows: Any) -> Floats:
    """Return the mean depth of a row in a random tree on so many rows (Liu et al., 2008, eq. 1)."""
    n = np.maximum(n_rows, 2.0)
    lengths = np.where(n > 2, 2 * (np.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n, n_rows > 1)
    return np.rint(lengths / _LENGTH_STEP) * _LENGTH_STEP


@dataclass(frozen=True)
class IsolationLink(Link):
    """The raw score is a mean path length. The result is scikit-learn's ``score_samples``."""

    #: This is the number of rows on which a tree was grown.
    n_samples: int

    @classmethod
    def from_argument(cls, text: str) -> Self:
        if not 0 < int(text) < 2**31:
            raise ValueError(f"An isolation tree cannot have {text} rows.")
        return cls(int(text))

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"isolation:{self.n_samples}"

    @cached_property
    def typical_length(self) -> float:
        """The path length whose score is -0.5."""
        return float(expected_path_length(max(self.n_samples, 2)))

    def apply(self, scores: Floats) -> Floats:
        return -np.exp2(scores / -self.typical_length)

    def terms(self, scores: Sequence[Term]) -> list[Term]:
        return [apply("exp", each * (-math.log(2) / self.typical_length)) * -1.0 for each in scores]

    def decision_term(self, length: Term, offset: float) -> Term:
        """Return the term that is -1 if the score of a path length is below `offset`, and else 1.

        Many rows may have exactly that score, and engines round ``exp`` differently. So the lengths
        are compared, and not the scores.
        """
        cutoff = -self.typical_length * math.log2(max(-offset, math.ulp(0)))
        return case([(apply("greater", cutoff - _CUTOFF_TOLERANCE, length), -1)], 1)


register_link_family("isolation", IsolationLink.from_argument)
