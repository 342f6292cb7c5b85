"""The quantile bins of a large table, found from a sample of its rows."""

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import Ranks, rank_table
from treelearn._data.table import SparseTable, Table
from treelearn._data.training import TrainingData
from treelearn._runtime.thread_pool import ThreadPool

# The quantiles of this many rows are within a fraction of a bin of the whole table's.
SAMPLE_ROWS = 200_000


def rank_sample(data: TrainingData, max_bins: int, thread_pool: ThreadPool) -> Ranks:
    """Rank the table into at most `max_bins` bins a column, from a sample if it is large.

    Rows are drawn with a probability proportional to their size. A drawn row's size is raised to
    make up for the rows that were not drawn.
    """
    table, n_categories = data.table, data.schema.n_categories
    if table.n_rows <= SAMPLE_ROWS:
        return rank_table(table, n_categories, thread_pool, max_bins, data.sizes)
    size_per_draw = data.total_size / SAMPLE_ROWS
    draws = np.random.default_rng(0).random(table.n_rows, np.float32)
    is_drawn = draws < (1 if data.sizes is None else data.sizes) / size_per_draw

    def rank(rows: NDArray[np.intp]) -> Ranks:
        sizes = None if data.sizes is None else np.maximum(data.sizes[rows], size_per_draw)
        return rank_table(table.take(rows), n_categories, thread_pool, max_bins, sizes)

    rows = np.flatnonzero(is_drawn)
    ranks = rank(rows)
    # A column that is constant in the sample could never be split, although it may be a rare flag.
    # The rows in which it differs are therefore added to the sample.
    constant = np.flatnonzero((ranks.n_ranks <= 1) & (n_categories < 0))
    if not len(constant):
        return ranks
    is_drawn |= _find_exceptions(table, constant, ranks)
    return ranks if is_drawn.sum() == len(rows) else rank(np.flatnonzero(is_drawn))


def _find_exceptions(table: Table, columns: NDArray[np.intp], sample: Ranks) -> NDArray[np.bool_]:
    """Mark the rows in which one of these columns has a known value that the sample lacks."""
    constants = np.where(
        sample.n_ranks[columns], sample.lowest[sample.value_start[columns]], np.nan
    )
    is_exception = np.zeros(table.n_rows, bool)
    if isinstance(table, SparseTable):
        entries = table.matrix[:, columns].tocoo()
        is_new = (entries.data != constants[entries.col]) & ~np.isnan(entries.data)
        is_exception[entries.row[is_new]] = True
        # An absent entry can be an exception only if the column's value in the sample is not 0.
        columns, constants = (
            columns[constants != 0],
            constants[constants != 0],
        )
    for column, value in zip(columns.tolist(), constants.tolist(), strict=True):
        values = table.column(column)
        is_exception |= (values != value) & ~np.isnan(values)
    return is_exception
