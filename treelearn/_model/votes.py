"""Choose a class from probabilities, and combine the predictions of several models into one."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: A classifier's votes: the class that it chooses for each row, and its confidence in that class.
Votes = tuple[NDArray[np.intp], NDArray[np.float64]]

# These amounts are larger than the rounding error in a sum of probabilities, and smaller than any
# real difference between two of them.
_ORDER_TIE_BREAKER, _PRIOR_TIE_BREAKER = 1e-12, 1e-7
#: Every vote counts at least this much, so that a row's votes never add up to 0.
MIN_CONFIDENCE = 1e-9
#: The fraction of the weight that a median must reach, with an allowance for rounding.
HALF = (1 - 1e-12) / 2


def split_outputs(
    probabilities: NDArray[np.float64], n_classes: Sequence[int]
) -> list[NDArray[np.float64]]:
    """Split the columns of the probabilities into one block for each output."""
    return (
        np.split(probabilities, np.cumsum(n_classes)[:-1], axis=1)
        if n_classes[1:]
        else [probabilities]
    )


def pick_classes(probabilities: NDArray[np.float64], n_classes: Sequence[int]) -> NDArray[np.intp]:
    """Return the most probable class of each row and output. The first one wins a tie."""
    return np.array(
        [choose_classes(each, None)[0] for each in split_outputs(probabilities, n_classes)]
    ).T


def weigh_by_costs(
    probabilities: NDArray[np.float64], costs: NDArray[np.float64] | None
) -> NDArray[np.float64]:
    """Turn probabilities into scores that are highest for the class of least expected cost.

    The scores are the probabilities that would give each class the same fraction of the expected
    costs if all errors cost the same.
    """
    if costs is None:
        return probabilities
    expected = probabilities @ costs
    return 1 - (len(costs) - 1) * expected / expected.sum(axis=1, keepdims=True)


def choose_classes(
    probabilities: NDArray[np.float64],
    costs: NDArray[np.float64] | None,
    priors: NDArray[Any] | None = None,
) -> Votes:
    """Return each row's most probable class, or its cheapest if there are costs, and the score.

    A tie goes to the class with the highest prior, and then to the first.
    """
    probabilities = weigh_by_costs(probabilities, costs)
    labels = (probabilities + make_tie_breakers(probabilities.shape[1], priors)).argmax(axis=1)
    return labels, probabilities[np.arange(len(probabilities)), labels]


def make_tie_breakers(n_classes: int, priors: NDArray[Any] | None = None) -> NDArray[np.float64]:
    """Return the tiny amount that is added to each class's probability to break ties."""
    offsets = -_ORDER_TIE_BREAKER * np.arange(n_classes) / n_classes
    return offsets if priors is None else offsets + _PRIOR_TIE_BREAKER * priors


def count_votes(votes: Iterable[Votes], n_rows: int, n_classes: int) -> NDArray[np.float64]:
    """Return each class's fraction of the total confidence of the votes for each row."""
    sums, rows = np.zeros((n_rows, n_classes)), np.arange(n_rows)
    for labels, confidence in votes:
        sums[rows, labels] += confidence.clip(min=MIN_CONFIDENCE)
    sums /= sums.sum(axis=1, keepdims=True)
    return sums


def samme_decision(votes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return SAMME's decision function, given each class's fraction of the votes.

    A vote for a class counts 1, and a vote against it counts -1 / (n_classes - 1). Two classes give
    one number for each row, which is the second class's lead.
    """
    n_classes = votes.shape[1]
    if n_classes == 2:
        return 2 * (votes[:, 1] - votes[:, 0])
    return (n_classes * votes - 1) / max(n_classes - 1, 1)


def weighted_median(
    values: NDArray[np.float64], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return each row's lowest value at which the weights reach half of their total."""
    order, rows = values.argsort(axis=1), np.arange(len(values))
    has_half = weights[order].cumsum(axis=1) >= weights.sum() * HALF
    return values[rows, order[rows, has_half.argmax(axis=1)]]
