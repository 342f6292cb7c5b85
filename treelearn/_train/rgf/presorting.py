"""Decide whether the splits of a table are found sooner in presorted columns than in histograms."""

from treelearn._data.ranks.ranks import rank_table
from treelearn._data.table import DenseTable
from treelearn._data.training import TrainingData
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.hist.bins import BinnedTable
from treelearn._train.hist.presorted import MAX_ROWS, PresortedSearch

# With 4 entries for each bin, a presorted fit took half as long. With 31 it took as long, and with
# 50 it took 1.5 times as long.
_MAX_ENTRIES_PER_BIN = 20


def presort_if_quicker(
    data: TrainingData, binned: BinnedTable, thread_pool: ThreadPool
) -> PresortedSearch | None:
    """Return the presorted columns of a small, dense table of numbers, and otherwise None."""
    table, n_categories = data.table, data.schema.n_categories
    if not isinstance(table, DenseTable) or table.n_rows > MAX_ROWS or n_categories.max() >= 0:
        return None
    search = PresortedSearch(rank_table(table, n_categories, thread_pool))
    return (
        search if search.n_entries <= _MAX_ENTRIES_PER_BIN * binned.scheme.bin_start[-1] else None
    )
