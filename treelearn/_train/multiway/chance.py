"""Keep C4.5 and C5.0 from splitting on many categories that gain only by chance.

A branch for each of many small categories fits noise so well that neither the gain ratio nor the
pruning rejects it. A column of many categories is *doubtful* if chance explains much of its
association with the classes in the whole table. A node splits on such a column only if the
association is significant there, and counts only the part of the gain that chance does not explain.
All other columns are treated as in Quinlan's programs.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from treelearn._data.sampling.bootstrap import BootstrapSampler
from treelearn._data.training import TrainingData
from treelearn._train.multiway.columns import Columns, Role
from treelearn._train.multiway.scanning import ColumnScanner
from treelearn._train.multiway.settings import MultiwaySettings

# A column with no more categories than this is never doubtful.
_FEW_CATEGORIES = 10
# In a table of a smaller size, hardly any association could be significant.
_MIN_TOTAL_SIZE = 50
# A column is doubtful unless this fraction of its association is real.
_MIN_REAL_FRACTION = 0.5


def mark_doubtful(
    columns: Columns, data: TrainingData, weights: NDArray[np.float64], settings: MultiwaySettings
) -> Columns:
    """Return the columns with the doubtful ones marked."""
    is_doubtful = (columns.roles == Role.NOMINAL) & (columns.ranks.n_ranks > _FEW_CATEGORIES)
    if not is_doubtful.any() or columns.total_size < _MIN_TOTAL_SIZE:
        return columns
    scanner = ColumnScanner(columns, data.targets[:, 0], weights, settings)
    columns = replace(columns, n_observations=_count_observations(columns, data))
    dispersion = find_dispersion(columns, weights)
    for column in np.flatnonzero(is_doubtful).tolist():
        is_doubtful[column] = scanner.measure_real_fraction(column, dispersion) < _MIN_REAL_FRACTION
    return replace(columns, is_doubtful=is_doubtful)


def find_dispersion(columns: Columns, weights: NDArray[np.float64]) -> float:
    """Return the weight that is worth one observation, which is Kish's design effect."""
    if columns.n_observations is None or not weights.any():
        return 1.0
    return float((weights * (weights / columns.n_observations)).sum() / weights.sum())


def _count_observations(columns: Columns, data: TrainingData) -> NDArray[np.float64]:
    """Return the number of independent observations that each row stands for.

    That is its count, or 1 if weights are relative. But where a numeric column tells most rows
    apart, equal rows cannot be a coincidence, and so all the copies of a row are one observation.
    """
    sizes = data.sizes_or_ones()
    usable = np.flatnonzero(columns.roles).astype(np.int32)
    sampler = BootstrapSampler.of(data, columns.ranks, usable)
    n_values = columns.ranks.n_ranks.max(where=columns.roles == Role.NUMERIC, initial=0)
    if 2 * n_values > sampler.n_distinct:
        return sizes / sampler.merge(sizes)[sampler.first_equal]
    return np.ones(len(sizes)) if (sizes % 1).any() else sizes
