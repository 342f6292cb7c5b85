"""Pack the columns of a dense table that have few bins into bundles of one byte.

Each code of such a bundle stands for a combination of its columns' bins that occurs in the table.
Columns that determine or exclude each other, as one-hot columns do, therefore need few codes. One
update of the bundle then takes the place of an update for each column.

Without packing, plain boosting takes 1.0 to 1.3 times as long on six real tables, and 3 times as
long on 100,000 rows of 60 flags.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treelearn._train.hist.bundles import CODE_COST, Bundle
from treelearn._train.hist.bundling import MAX_CODES, combine_codes

# A column is tried in this many of the latest bundles.
_N_OPEN_BUNDLES = 4
# A column joins a bundle only if that saves this many times what it costs.
_MIN_SAVING_RATIO = 1.5


@dataclass(slots=True)
class _Group:
    columns: list[int]
    codes: NDArray[np.uint8]
    #: For each code and each of the columns, this is the bin, or -1 for the column's default bin.
    bins: NDArray[np.int64]


def pack_columns(
    codes: Mapping[int, NDArray[np.uint8]],
    bin_start: NDArray[np.int64],
    default_bin: NDArray[np.int32],
) -> list[Bundle]:
    """Return the bundles that save time, given the codes of each column that may be packed."""
    groups: list[_Group] = []
    n_bins = np.diff(bin_start)
    for column in sorted(codes, key=n_bins.__getitem__):
        if 2 * n_bins[column] * CODE_COST * _MIN_SAVING_RATIO > len(codes[column]):
            break
        bins = np.arange(bin_start[column], bin_start[column + 1])
        bins[default_bin[column]] = -1
        alone = _Group([column], codes[column], bins[:, None])
        if not any(_try_to_add(group, alone) for group in groups[-_N_OPEN_BUNDLES:]):
            groups.append(alone)
    return [_to_bundle(group) for group in groups if len(group.columns) > 1]


def _try_to_add(group: _Group, other: _Group) -> bool:
    """Add a column to a group if that saves time, and return whether it did."""
    # The column saves one update for each row. Each code and each of its bins has a cost.
    budget = len(group.codes) / CODE_COST / _MIN_SAVING_RATIO
    budget += _count_work(group.bins) if len(group.columns) > 1 else 0
    found = combine_codes(
        group.codes, other.codes, len(other.bins), int(min(budget, MAX_CODES + 1))
    )
    if found is None:
        return False
    codes, pairs = found
    bins = np.hstack([group.bins[pairs[:, 0]], other.bins[pairs[:, 1]]])
    if is_worthwhile := _count_work(bins) <= budget:
        group.columns, group.codes, group.bins = group.columns + other.columns, codes, bins
    return is_worthwhile


def _count_work(bins: NDArray[np.int64]) -> int:
    """Return the number of codes to clear and of bins to add to, whenever a node is summed."""
    return len(bins) // 2 + int(np.count_nonzero(bins >= 0))


def _to_bundle(group: _Group) -> Bundle:
    # Going column by column would add to one bin many times in a row, which is slower.
    codes, positions = np.nonzero(group.bins >= 0)
    return Bundle(group.columns, group.codes, len(group.bins), codes, group.bins[codes, positions])
