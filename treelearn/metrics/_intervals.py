"""Measure how often predicted intervals hold the true value."""

from typing import Any

import numpy as np
from sklearn.metrics import make_scorer

from treelearn._data.targets import check_none_missing, open_vectors, read_finite_numbers
from treelearn._data.weights import read_sample_weights


def interval_coverage(y_true: Any, y_intervals: Any, *, sample_weight: Any = None) -> float:
    """Compute the fraction of the rows whose target lies in their interval, or at one of its ends.

    A wide interval always covers, so compare the result with the coverage that was asked for. To
    choose between models, use a score that also counts the width, such as the pinball loss.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true targets.
    y_intervals : array-like of shape (n_samples, n_quantiles)
        Two or more predicted quantiles of each row, in any order. The interval runs from the lowest
        to the highest. An end may be infinite. MAPIE's third axis, of length 1, is ignored.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights.

    Returns
    -------
    float
        A fraction from 0 to 1.

    Examples
    --------
    >>> from treelearn.metrics import interval_coverage
    >>> interval_coverage([3, 5, 9, 4], [[2, 4], [5, 7], [6, 8], [0, 9]])
    0.75
    """
    vectors, n_rows = open_vectors(y_true, "y_true")[0], len(y_true)
    if len(vectors) > 1 or not n_rows:
        raise ValueError(
            f"y_true must be one column of numbers, but its shape is {(n_rows, len(vectors))}."
        )
    targets, bounds = read_finite_numbers(vectors[0], "y_true"), np.asarray(y_intervals, float)
    bounds = bounds[:, :, 0] if bounds.shape[2:] == (1,) else bounds
    if bounds.ndim != 2 or bounds.shape[0] != n_rows or bounds.shape[1] < 2:
        raise ValueError(
            f"y_intervals needs two or more columns for each of the {n_rows} rows of y_true, but "
            f"its shape is {bounds.shape}. Predict two quantiles, as quantile=[0.05, 0.95] does."
        )
    check_none_missing(np.isnan(bounds).any(axis=1), "y_intervals")
    weights = None if sample_weight is None else read_sample_weights(sample_weight, n_rows)
    is_covered = (bounds.min(axis=1) <= targets) & (targets <= bounds.max(axis=1))
    return float(np.average(is_covered, weights=weights))


#: This scores an estimator by the `interval_coverage` of its ``predict``, in ``scoring=``.
interval_coverage_scorer = make_scorer(interval_coverage)
