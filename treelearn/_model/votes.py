"""From class probabilities to a class, and from several classifiers to one."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: For each row, a class and the confidence in it.
Votes = tuple[NDArray[np.intp], NDArray[np.float64]]

# These outweigh the rounding in a sum of shares, and no real difference.
_ORDER_NUDGE, _FAVOUR_NUDGE = 1e-12, 1e-7
LEAST_CONFIDENCE = 1e-9
#: Of the weights, rounding aside.
HALF = (1 - 1e-12) / 2


def split_outputs(
    shares: NDArray[np.float64], n_classes: Sequence[int]
) -> list[NDArray[np.float64]]:
    return np.split(shares, np.cumsum(n_classes)[:-1], axis=1) if n_classes[1:] else [shares]


def pick_classes(shares: NDArray[np.float64], n_classes: Sequence[int]) -> NDArray[np.intp]:
    """For each row and output, the first of the most probable classes."""
    return np.array([choose_classes(each, None)[0] for each in split_outputs(shares, n_classes)]).T


def weigh_by_costs(
    shares: NDArray[np.float64], costs: NDArray[np.float64] | None
) -> NDArray[np.float64]:
    """The probabilities that would give each class its part of the expected costs, if all errors
    cost the same. The cheapest class has the highest."""
    if costs is None:
        return shares
    expected = shares @ costs
    return 1 - (len(costs) - 1) * expected / expected.sum(axis=1, keepdims=True)


def choose_classes(
    shares: NDArray[np.float64],
    costs: NDArray[np.float64] | None,
    favours: NDArray[Any] | None = None,
) -> Votes:
    """The most probable class, or the cheapest. Of tied ones, the first most favoured wins."""
    shares = weigh_by_costs(shares, costs)
    labels = (shares + nudge(shares.shape[1], favours)).argmax(axis=1)
    return labels, shares[np.arange(len(shares)), labels]


def nudge(n_classes: int, favours: NDArray[Any] | None = None) -> NDArray[np.float64]:
    """What is added to each class's share to settle ties."""
    nudges = -_ORDER_NUDGE * np.arange(n_classes) / n_classes
    return nudges if favours is None else nudges + _FAVOUR_NUDGE * favours


def count_votes(members: Iterable[Votes], n_rows: int, n_classes: int) -> NDArray[np.float64]:
    """Each class's share of the confidence of the members that chose it."""
    sums, rows = np.zeros((n_rows, n_classes)), np.arange(n_rows)
    for labels, confidence in members:
        sums[rows, labels] += confidence.clip(min=LEAST_CONFIDENCE)
    sums /= sums.sum(axis=1, keepdims=True)
    return sums


def samme_decision(votes: NDArray[np.float64]) -> NDArray[np.float64]:
    """From shares of the votes: one for a class counts 1, and one against -1 / (classes - 1)."""
    n_classes = votes.shape[1]
    if n_classes == 2:
        return 2 * (votes[:, 1] - votes[:, 0])
    return (n_classes * votes - 1) / max(n_classes - 1, 1)


def weighted_median(
    values: NDArray[np.float64], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """In each row, the lowest value at which the weights reach half of their total."""
    order, rows = values.argsort(axis=1), np.arange(len(values))
    has_half = weights[order].cumsum(axis=1) >= weights.sum() * HALF
    return values[rows, order[rows, has_half.argmax(axis=1)]]
