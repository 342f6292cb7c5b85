"""Find the categorical columns that, taken alone, show no relation to the target.

Some subset of many categories always fits the noise well, so such a column would win splits from
useful ones. Its gains are therefore discounted. It is not dropped, because it may still matter
together with another column.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from treelearn._data.training import TrainingData
from treelearn._train.losses.base import power_of_two_above

# Chance gives a column of fewer categories no more gain than it gives a numeric one.
_MIN_CATEGORIES = 5
# The test is strict, because a weak column loses little by being discounted.
_SIGNIFICANCE = 1e-6


def find_unrelated(data: TrainingData) -> NDArray[np.bool_]:
    """Mark the columns whose categories' mean targets differ no more than chance would have them.

    The test is a chi-squared test on the variance between the categories, summed over the outputs.
    Whole sizes count as copies. Other sizes add no evidence, and so are ignored.
    """
    is_unrelated = np.zeros(data.schema.n_columns, bool)
    sizes = data.counts
    for column in np.flatnonzero(data.schema.n_categories >= _MIN_CATEGORIES).tolist():
        codes = np.nan_to_num(data.table.column(column) + 1).astype(np.intp)
        counts = np.bincount(codes, sizes)
        is_seen, statistic, n_degrees = counts > 0, 0.0, 0
        for values in _standardize_outputs(data, sizes):
            sums = np.bincount(codes, values if sizes is None else values * sizes)
            statistic += (sums[is_seen] ** 2 / counts[is_seen]).sum()
            n_degrees += int(is_seen.sum()) - 1
        is_unrelated[column] = chdtrc(n_degrees, statistic) > _SIGNIFICANCE
    return is_unrelated


def _standardize_outputs(
    data: TrainingData, sizes: NDArray[np.float64] | None
) -> Iterator[NDArray[np.float64]]:
    """Yield each output or class indicator that varies, with a mean of 0 and a variance of 1."""
    outputs: Iterator[NDArray[np.float64]] = iter(data.targets.T)
    if data.labels is not None:
        n_classes = data.labels.n_classes[0]
        outputs = (1.0 * (data.targets[:, 0] == code) for code in range(n_classes == 2, n_classes))
    for output in outputs:
        # Scaling first keeps the squares from overflowing.
        values = output / power_of_two_above(np.abs(output).max())
        values -= np.average(values, weights=sizes)
        if variance := np.average(values**2, weights=sizes):
            yield values / np.sqrt(variance)
