"""Turn numeric columns into bins, for ID3."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks import merge_ranks
from treelearn._grow.multiway.columns import Columns, Role
from treelearn._grow.multiway.scanning import ColumnScanner
from treelearn._grow.multiway.settings import MultiwaySettings


def keep_mdl_cuts(
    columns: Columns,
    classes: NDArray[np.int32],
    weights: NDArray[np.float64],
    settings: MultiwaySettings,
) -> Columns:
    """Merge each numeric column's ranks, but for the cuts that Fayyad and Irani's test accepts."""
    scanner = ColumnScanner(columns, classes, weights, settings)
    numeric = np.flatnonzero(columns.roles == Role.NUMERIC).tolist()
    cuts = {column: scanner.find_mdl_cuts(column) for column in numeric}
    return replace(columns, ranks=merge_ranks(columns.ranks, cuts))


def branch_on_bins(columns: Columns) -> Columns:
    roles = columns.roles.copy()
    roles[roles == Role.NUMERIC] = Role.BINNED
    return replace(columns, roles=roles)
