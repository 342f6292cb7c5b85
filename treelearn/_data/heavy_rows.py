"""Keep a few rows that have nearly all the weight from drowning the others."""

from dataclasses import replace

import numpy as np

from treelearn._data.group_by import is_group_by
from treelearn._data.sampling.duplicates import DuplicateGroups
from treelearn._data.training import TrainingData
from treelearn._data.weights import clip_outliers

# Outliers drown the other rows if together they weigh more than this many times as much.
_DROWNING_RATIO = 10
# The commonest group of a group-by often has most of the rows, so there it takes this ratio.
_GROUP_BY_DROWNING_RATIO = 1000


def shrink_heavy_rows(data: TrainingData) -> TrainingData:
    """Return the data with any outliers that drown the other rows lowered to the weights' ceiling.

    Rows with equal cells shrink by the same factor, so that their targets keep their proportions.
    """
    if data.sizes is None or data.weights is None:
        return data
    factors = clip_outliers(data.sizes) / data.sizes
    ratio = data.sizes.sum(where=factors < 1) / data.sizes.sum(where=factors == 1)
    if ratio <= _DROWNING_RATIO or (
        ratio <= _GROUP_BY_DROWNING_RATIO and is_group_by(data.table, data.targets)
    ):
        return data
    groups = DuplicateGroups.of(data, np.arange(data.table.n_columns, dtype=np.int32))
    by_group = np.ones(len(groups))
    np.minimum.at(by_group, groups.group_of, factors)
    factors = by_group[groups.group_of]
    sizes = data.sizes * factors
    weights = sizes if data.weights is data.sizes else data.weights * factors
    return replace(data, sizes=sizes, weights=weights)
