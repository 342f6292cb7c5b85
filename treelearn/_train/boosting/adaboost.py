"""AdaBoost's training loop for any weak learner: SAMME for classes, and R2 for numbers.

The two methods differ only in each row's loss, and in the error that counts as chance. `sizes` are
the sample weights without class weights, and give the rows' weights in the first round.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
#: Such a function takes the rows' weights and the round's index. It returns a fitted learner and
#: that learner's predictions for the training rows.
FitLearner = Callable[[Floats, int], tuple[Any, NDArray[Any]]]

# An error this close to that of chance differs from it only by rounding.
_ROUNDING = 1e-12

#: Each function maps the rows' errors, as fractions of the largest error, to their losses.
R2_LOSSES: dict[str, Callable[[Floats], Floats]] = {
    "linear": np.asarray,
    "square": np.square,
    "exponential": lambda errors: -np.expm1(-errors),
}


@dataclass(frozen=True, slots=True)
class Round:
    """A fitted learner, its weighted training error, and the weight of its vote."""

    learner: Any
    error: float
    vote_weight: float


def boost_samme(
    fit_learner: FitLearner,
    classes: NDArray[np.int32],
    n_classes: int,
    sizes: Floats,
    learning_rate: float,
) -> Iterator[Round]:
    """Yield rounds of SAMME, in which a row's loss is 1 if it is misclassified, and else 0."""

    def compute_losses(predictions: NDArray[Any]) -> Floats:
        return (predictions != classes).astype(np.float64)

    return _boost(fit_learner, compute_losses, sizes, learning_rate, max(n_classes - 1, 1))


def boost_r2(
    fit_learner: FitLearner, targets: Floats, loss: str, sizes: Floats, learning_rate: float
) -> Iterator[Round]:
    """Yield rounds of AdaBoost.R2, in which a row's loss grows with its error, up to 1."""
    # A mean of equal targets may differ from them by rounding.
    negligible = 4 * np.spacing(np.abs(targets))

    def compute_losses(predictions: NDArray[Any]) -> Floats:
        # Halving first keeps the difference from overflowing.
        errors = np.abs(predictions / 2 - targets / 2)
        errors[errors <= negligible] = 0
        return R2_LOSSES[loss](errors / (errors.max() or 1))

    return _boost(fit_learner, compute_losses, sizes, learning_rate, 1)


def _boost(
    fit_learner: FitLearner,
    compute_losses: Callable[[NDArray[Any]], Floats],
    sizes: Floats,
    learning_rate: float,
    n_wrong_classes: int,
) -> Iterator[Round]:
    """Yield rounds until a learner is perfect or no better than chance.

    Both methods multiply a row's weight by exp(vote_weight * loss), up to a common factor.
    The error of chance is n_wrong_classes / (n_wrong_classes + 1), which is a half for R2.
    """
    weights, round_index = sizes / sizes.sum(), 0
    # No row's weight may fall to 0, since a later round may need that row.
    min_weights = np.finfo(np.float64).eps * weights
    while True:
        learner, predictions = fit_learner(weights, round_index)
        losses = compute_losses(predictions)
        # This avoids a dot product, whose rounding in BLAS depends on the number of threads.
        error = float((weights * losses).sum())
        if error == 0:
            yield Round(learner, 0.0, 1.0)
            return
        if error > n_wrong_classes / (n_wrong_classes + 1) - _ROUNDING:
            # A useless first learner is kept, with no vote, so that the model is not empty.
            if round_index == 0:
                yield Round(learner, error, 0.0)
            return
        vote_weight = learning_rate * math.log((1 - error) / error * n_wrong_classes)
        yield Round(learner, error, vote_weight)
        weights = weights * np.exp(vote_weight * (losses - losses.max()))
        weights = np.maximum(weights / weights.sum(), min_weights)
        weights, round_index = weights / weights.sum(), round_index + 1
