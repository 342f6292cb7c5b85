"""Turn numeric columns into bins, for ID3."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import Ranks, merge_ranks
from treelearn._train.multiway.columns import Columns, Role
from treelearn._train.multiway.scanning import ColumnScanner
from treelearn._train.multiway.settings import MultiwaySettings


def keep_mdl_cuts(
    columns: Columns,
    classes: NDArray[np.int32],
    weights: NDArray[np.float64],
    settings: MultiwaySettings,
) -> Columns:
    """Merge each numeric column's ranks into bins, at the cuts of Fayyad and Irani's MDL method."""
    scanner = ColumnScanner(columns, classes, weights, settings)
    numeric = np.flatnonzero(columns.roles == Role.NUMERIC).tolist()
    cuts = {
        c: [0] if _has_two_values(columns.ranks, c) else scanner.find_mdl_cuts(c) for c in numeric
    }
    return replace(columns, ranks=merge_ranks(columns.ranks, cuts))


def _has_two_values(ranks: Ranks, column: int) -> bool:
    """Return whether a column has exactly two values, and so is discrete already."""
    both = slice(ranks.value_start[column], ranks.value_start[column] + 2)
    return ranks.n_ranks[column] == 2 and np.array_equal(ranks.lowest[both], ranks.highest[both])


def branch_on_bins(columns: Columns) -> Columns:
    """Return the columns with each numeric one set to have a branch for each of its bins."""
    roles = columns.roles.copy()
    roles[roles == Role.NUMERIC] = Role.BINNED
    return replace(columns, roles=roles)
