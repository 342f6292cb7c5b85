"""From class probabilities to a class, and from several classifiers to one."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

#: For each row, a class and the confidence in it.
Votes = tuple[NDArray[np.intp], NDArray[np.float64]]


def choose_classes(shares: NDArray[np.float64], costs: NDArray[np.float64] | None) -> Votes:
    """The most probable class, or that of least expected cost. The first wins a tie.

    Under costs, the confidence is the probability that would make the class as cheap, next to
    the others, if all errors cost the same.
    """
    if costs is not None and len(costs) > 1:
        expected = shares @ costs
        shares = 1 - (len(costs) - 1) * expected / expected.sum(axis=1, keepdims=True)
    labels = shares.argmax(axis=1)
    return labels, shares[np.arange(len(shares)), labels]


def count_votes(members: Iterable[Votes], n_rows: int, n_classes: int) -> NDArray[np.float64]:
    """Each class's share of the confidence of the members that chose it."""
    sums, rows = np.zeros((n_rows, n_classes)), np.arange(n_rows)
    for labels, confidence in members:
        sums[rows, labels] += confidence
    sums /= sums.sum(axis=1, keepdims=True)
    return sums
