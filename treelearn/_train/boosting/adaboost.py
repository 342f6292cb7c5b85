"""AdaBoost's loops, SAMME and R2, for any weak learner."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
#: From the rows' weights and the round's number to a fitted learner and its training predictions.
Fit = Callable[[Floats, int], tuple[Any, NDArray[Any]]]

# An error within this of chance is no better than chance.
_ROUNDING = 1e-12

R2_LOSSES: dict[str, Callable[[Floats], Floats]] = {
    "linear": np.asarray,
    "square": np.square,
    "exponential": lambda errors: -np.expm1(-errors),
}


@dataclass(frozen=True, slots=True)
class Round:
    learner: Any
    error: float
    #: The weight of its vote.
    say: float


def boost_samme(
    fit: Fit, classes: NDArray[np.int32], n_classes: int, sizes: Floats, learning_rate: float
) -> Iterator[Round]:
    def judge(found: NDArray[Any]) -> Floats:
        return (found != classes).astype(np.float64)

    return _boost(fit, judge, sizes, learning_rate, max(n_classes - 1, 1))


def boost_r2(
    fit: Fit, targets: Floats, loss: str, sizes: Floats, learning_rate: float
) -> Iterator[Round]:
    # A mean of equal targets may differ from them by rounding.
    negligible = 4 * np.spacing(np.abs(targets))

    def judge(found: NDArray[Any]) -> Floats:
        errors = np.abs(found / 2 - targets / 2)
        errors[errors <= negligible] = 0
        return R2_LOSSES[loss](errors / (errors.max() or 1))

    return _boost(fit, judge, sizes, learning_rate, 1)


def _boost(
    fit: Fit,
    judge: Callable[[NDArray[Any]], Floats],
    sizes: Floats,
    learning_rate: float,
    n_wrong_answers: int,
) -> Iterator[Round]:
    """Rounds without end, unless one is perfect or no better than chance.

    Both methods multiply a row's weight by exp(say * loss), up to a common factor.
    """
    weights, number = sizes / sizes.sum(), 0
    # No row may fade away altogether, since a later round may need it.
    least = np.finfo(np.float64).eps * weights
    while True:
        learner, found = fit(weights, number)
        losses = judge(found)
        # Not a dot product, which BLAS rounds by its number of threads.
        error = float((weights * losses).sum())
        if error == 0:
            yield Round(learner, 0.0, 1.0)
            return
        if error > n_wrong_answers / (n_wrong_answers + 1) - _ROUNDING:
            if number == 0:
                yield Round(learner, error, 0.0)
            return
        say = learning_rate * math.log((1 - error) / error * n_wrong_answers)
        yield Round(learner, error, say)
        weights = weights * np.exp(say * (losses - losses.max()))
        weights = np.maximum(weights / weights.sum(), least)
        weights, number = weights / weights.sum(), number + 1
