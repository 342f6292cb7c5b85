"""Compute accuracy and R2 from a few statistics of each partition."""

from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score

from treelearn._data.targets import open_vectors, read_finite_numbers
from treelearn._train.losses.base import Floats


def summarise_accuracy(
    model: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[float, float] | None:
    """Return a partition's total weight and its accuracy, or None if it has no weight."""
    if not (weights := _read_weights(X, sample_weight)).any():
        return None
    return weights.sum(), accuracy_score(y, model.predict(X), sample_weight=weights)


def summarise_errors(model: Any, X: Any, y: Any, sample_weight: Any) -> list[Floats] | None:
    """Return a partition's statistics for R2, or None if it has no weight.

    They are the total weight, the target's mean, its variance and the mean squared error. Each has
    one value for each output.
    """
    if not (weights := _read_weights(X, sample_weight)).any():
        return None
    predicted = model.predict(X).reshape(len(weights), -1)
    y = np.column_stack([read_finite_numbers(each, "y") for each in open_vectors(y, "y")[0]])
    y = y.reshape(predicted.shape)
    mean = np.average(y, 0, weights)
    squares = (np.average(np.square(y - each), 0, weights) for each in (mean, predicted))
    return [np.full_like(mean, weights.sum()), mean, *squares]


def combine_r2(stats: Floats) -> float:
    """Return the mean R2 of the outputs, from stats of shape (n_partitions, 4, n_outputs)."""
    weights, means, variances, errors = stats.swapaxes(0, 1)
    variances = variances + np.square(means - np.average(means, 0, weights))
    variance, error = np.average(variances, 0, weights), np.average(errors, 0, weights)
    # A constant target scores 1 or 0, as in scikit-learn.
    return float(np.mean(1 - np.divide(error, variance, out=np.sign(error), where=variance > 0)))


def _read_weights(X: Any, sample_weight: Any) -> Floats:
    weights = np.asarray(1 if sample_weight is None else sample_weight, float)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("Every sample_weight must be a finite number of at least 0.")
    return np.broadcast_to(weights, X.shape[:1])
