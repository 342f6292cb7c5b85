"""Find a large table's quantile bins from a sample of its rows."""

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import Ranks, rank_table
from treelearn._data.table import SparseTable, Table
from treelearn._data.training import TrainingData
from treelearn._runtime.thread_pool import ThreadPool

# Quantiles of this many rows are within a fraction of a bin of the whole table's.
SAMPLE_ROWS = 200_000


def rank_sample(data: TrainingData, max_bins: int, thread_pool: ThreadPool) -> Ranks:
    """Rows are drawn in proportion to their weight, and each stands for those passed over."""
    table, n_categories = data.table, data.schema.n_categories
    if table.n_rows <= SAMPLE_ROWS:
        return rank_table(table, n_categories, thread_pool, max_bins, data.sizes)
    stands_for = data.total_size / SAMPLE_ROWS
    draws = np.random.default_rng(0).random(table.n_rows, np.float32)
    is_drawn = draws < (1 if data.sizes is None else data.sizes) / stands_for

    def rank(rows: NDArray[np.intp]) -> Ranks:
        sizes = None if data.sizes is None else np.maximum(data.sizes[rows], stands_for)
        return rank_table(table.take(rows), n_categories, thread_pool, max_bins, sizes)

    rows = np.flatnonzero(is_drawn)
    ranks = rank(rows)
    # A rare flag may have escaped the sample, and would then never be tested.
    constant = np.flatnonzero((ranks.n_ranks <= 1) & (n_categories < 0))
    if not len(constant):
        return ranks
    is_drawn |= _find_exceptions(table, constant, ranks)
    return ranks if is_drawn.sum() == len(rows) else rank(np.flatnonzero(is_drawn))


def _find_exceptions(table: Table, columns: NDArray[np.intp], sample: Ranks) -> NDArray[np.bool_]:
    """The rows in which some of these columns have a value that the sample lacks."""
    usual = np.where(sample.n_ranks[columns], sample.lowest[sample.value_start[columns]], np.nan)
    is_exception = np.zeros(table.n_rows, bool)
    if isinstance(table, SparseTable):
        entries = table.matrix[:, columns].tocoo()
        is_new = (entries.data != usual[entries.col]) & ~np.isnan(entries.data)
        is_exception[entries.row[is_new]] = True
        # Only where the usual value is not 0 can an absent entry be an exception.
        columns, usual = columns[usual != 0], usual[usual != 0]
    for column, value in zip(columns.tolist(), usual.tolist(), strict=True):
        values = table.column(column)
        is_exception |= (values != value) & ~np.isnan(values)
    return is_exception
