"""The quantile bins of a large table, found from a sample of its rows."""

import numpy as np
from numpy.typing import NDArray

from treelearn._data.heavy_rows import clip_sizes
from treelearn._data.ranks.ranks import Ranks, rank_table
from treelearn._data.table import DenseTable, SparseTable, Table
from treelearn._data.training import TrainingData
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.hist.binning import find_ranges, mark_outside

# The quantiles of this many rows are within a fraction of a bin of the whole table's.
SAMPLE_ROWS = 200_000


def rank_sample(data: TrainingData, max_bins: int, thread_pool: ThreadPool) -> Ranks:
    """Rank the table into at most `max_bins` bins a column, from a sample if it is large.

    Rows are drawn with a probability proportional to their size. A drawn row's size is raised to
    make up for the rows that were not drawn. The few rows that lie outside the sample's range in
    some column are added to it, since they may hold a rare flag or a sentinel.
    """
    table, n_categories = data.table, data.schema.n_categories
    if table.n_rows <= SAMPLE_ROWS:
        return rank_table(table, n_categories, thread_pool, max_bins, data.sizes)
    size_per_draw = clip_sizes(data).total_size / SAMPLE_ROWS
    draws = np.random.default_rng(0).random(table.n_rows, np.float32)
    is_drawn = draws < (1 if data.sizes is None else data.sizes) / size_per_draw
    is_drawn |= _find_exceptions(data, table.take(np.flatnonzero(is_drawn)), thread_pool)
    rows = np.flatnonzero(is_drawn)
    sizes = None if data.sizes is None else np.maximum(data.sizes[rows], size_per_draw)
    return rank_table(table.take(rows), n_categories, thread_pool, max_bins, sizes)


def _find_exceptions(
    data: TrainingData, sample: Table, thread_pool: ThreadPool
) -> NDArray[np.bool_]:
    """Mark the rows that have a number outside the range of its column in the sample."""
    table = data.table
    if isinstance(sample, DenseTable):
        lows, highs = find_ranges(sample, thread_pool)
    else:
        lows, highs = _find_ranges(sample)
    is_categorical = data.schema.n_categories >= 0
    lows[is_categorical], highs[is_categorical] = -np.inf, np.inf
    if isinstance(table, DenseTable):
        return mark_outside(table, lows, highs, thread_pool)
    is_exception, entries = np.zeros(table.n_rows, bool), table.matrix.tocoo()
    is_outside = (entries.data < lows[entries.col]) | (entries.data > highs[entries.col])
    is_exception[entries.row[is_outside]] = True
    for column in np.flatnonzero((table.fill < lows) | (table.fill > highs)).tolist():
        is_exception |= table.column(column) == table.fill[column]
    return is_exception


def _find_ranges(table: SparseTable) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Do the work of `find_ranges` for a sparse table."""
    entries = table.matrix.tocoo()
    has_absent = np.bincount(entries.col, minlength=table.n_columns) < table.n_rows
    lows, highs = (np.where(has_absent, table.fill, end) for end in (np.inf, -np.inf))
    values = entries.data.astype(np.float64)
    np.fmin.at(lows, entries.col, values)
    np.fmax.at(highs, entries.col, values)
    return lows, highs
