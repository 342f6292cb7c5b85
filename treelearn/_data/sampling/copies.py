"""Find the rows that were copied, as by oversampling, and so are no evidence about each other."""

import numpy as np
from numpy.typing import NDArray

from treelearn._data.sampling.fingerprints import add_targets, fingerprint_cells
from treelearn._data.sampling.splitting import find_first_rows
from treelearn._data.table import DenseTable
from treelearn._data.training import TrainingData

# Fewer than this share of the rows do no harm.
_LEAST_SHARE = 0.01
# Chance may explain this share of what is seen.
_CHANCE = 0.1


def find_originals(data: TrainingData) -> NDArray[np.intp] | None:
    """For each row the first that equals it, or None if rows are equal only as honest ones are.

    Copies agree in their targets, and in more cells than independent columns would.
    """
    table, n_rows = data.table, data.table.n_rows
    if not isinstance(table, DenseTable):
        return None
    prints = fingerprint_cells(table, np.arange(table.n_columns, dtype=np.int32))
    n_repeats = _count_repeats(prints)
    if n_repeats < _LEAST_SHARE * n_rows:
        return None
    n_conflicts = n_repeats - _count_repeats(add_targets(prints.copy(), data.targets))
    if n_conflicts > _CHANCE * n_repeats * (1 - _chance_of_match(data.targets[:, 0])):
        return None
    n_expected = n_rows * n_rows / 2
    for column in range(table.n_columns):
        n_expected *= _chance_of_match(table.column(column))
        if n_expected < _CHANCE * n_repeats:
            return find_first_rows(prints)
    return None


def _count_repeats(prints: NDArray[np.uint64]) -> int:
    return int(np.count_nonzero(np.diff(np.sort(prints)) == 0))


def _chance_of_match(values: NDArray[np.number]) -> float:
    return float(np.square(np.unique(values, return_counts=True)[1] / len(values)).sum())
