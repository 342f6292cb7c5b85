"""A table as bin numbers, laid out for summing histograms and for partitioning rows.

Start with `bin_table`. In a dense table, columns of few bins are packed into bundles. Other columns
that are nearly all one bin are summed from sparse entries instead of a panel.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from treelearn._data.identifiers import find_identifiers
from treelearn._data.limits import MAX_BINS, check_limit
from treelearn._data.ranks.ranks import Ranks, rank_table, starts_of
from treelearn._data.table import DenseTable, SparseTable, Table
from treelearn._data.training import TrainingData
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.hist import binning
from treelearn._train.hist.bundles import ENTRY_COST, Bundles, SparseBins, bundle_columns
from treelearn._train.hist.packing import pack_columns
from treelearn._train.hist.sampling import rank_sample
from treelearn._train.hist.unrelated_columns import find_unrelated

_BYTE_VALUES = 256
# Looping over a row's entries, whose number varies, costs as much as this many updates from a
# panel.
_SPARSE_ROW_COST = 8
# About this many columns that are nearly all one bin can be packed into one byte.
_COLUMNS_PER_BUNDLE = 16
# Up to this many columns of four-byte codes are summed one by one, and any more from entries.
# Fitting the flights table, which has one, takes 1.1 times as long from entries.
_MAX_WIDE_COLUMNS = 3
# In a column of identifiers, a category needs this many rows to get a bin of its own.
MIN_IDENTIFIER_ROWS = 10


@dataclass(frozen=True, slots=True)
class BinScheme:
    """The mapping from each column's values to its bins.

    Attributes
    ----------
    n_categories
        The number of categories in each column. It is negative for a numeric column.
    n_bins
        The number of bins for known values in each column. One more bin follows for missing values.
    bin_start
        The position in a histogram of each column's first bin, followed by the total.
    edges
        By global bin, the upper edge of a numeric bin or the category of a categorical bin. Bin 0
        of a categorical column holds all the categories that are too rare to learn from.
    bin_of_category, category_start
        Category ``c`` of column ``j`` is in bin ``bin_of_category[category_start[j] + c]``.
    """

    n_categories: NDArray[np.int32]
    n_bins: NDArray[np.int32]
    bin_start: NDArray[np.int64]
    edges: NDArray[np.float64]
    bin_of_category: NDArray[np.uint32]
    category_start: NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class RawValues:
    """The data that an exact search needs in order to look inside bins.

    Attributes
    ----------
    table
        The unbinned table, either dense or CSC.
    ranks
        The source of each numeric bin's lowest and highest value.
    is_multivalued, has_missing
        For each column, whether some bin holds several values, and whether some value is missing.
    is_unrelated
        For each column, whether it is categorical and shows no relation to the target.
    """

    table: Table
    ranks: Ranks
    is_multivalued: NDArray[np.bool_]
    has_missing: NDArray[np.bool_]
    is_unrelated: NDArray[np.bool_]


@dataclass(frozen=True, slots=True, kw_only=True)
class BinnedTable:
    """A table of bin numbers. Each column is summed from a panel, a bundle, `codes` or `by_row`.

    Attributes
    ----------
    panels, panel_columns
        The panels, one after another, and the columns that they hold. The bundles follow those.
    wide_columns
        The columns that are summed from their four-byte `codes`.
    default_bin
        The default bin of each column, or -1 if the column is not stored sparsely.
    bundles
        The sparsely stored columns that share a byte with others.
    by_row
        The entries of the remaining sparsely stored columns, as a CSR array.
    codes, code_start
        A dense table's bin numbers, column by column, and the byte at which each column starts. A
        bin number takes one byte, or four if the column has too many bins for that.
    by_column
        All the entries of a sparse table, as a CSC array.
    raw
        The unbinned values, which are kept only for an exact search.
    """

    n_rows: int
    scheme: BinScheme
    panels: NDArray[np.uint8]
    panel_columns: NDArray[np.int32]
    wide_columns: NDArray[np.int32]
    default_bin: NDArray[np.int32]
    bundles: Bundles
    by_row: SparseBins | None
    codes: NDArray[np.uint8] | None = None
    code_start: NDArray[np.int64] | None = None
    by_column: SparseBins | None = None
    raw: RawValues | None = None


def bin_table(
    data: TrainingData,
    max_bins: int | None,
    min_category_size: float,
    thread_pool: ThreadPool,
    unused: Sequence[int] = (),
) -> BinnedTable:
    """Choose the bins of the training table, and convert the table to them.

    If `max_bins` is None, the bins only guide an exact search. The categories of the `unused`
    columns get no bins of their own.
    """
    table = data.table
    if isinstance(table, SparseTable):
        table = replace(table, matrix=table.matrix.tocsc())
        data = replace(data, table=table)
    if max_bins is None:
        ranks = rank_table(
            table, data.schema.n_categories, thread_pool, _BYTE_VALUES - 1, refines_tails=True
        )
    else:
        ranks = rank_sample(data, max_bins, thread_pool)
    # Only the value range of each rank is needed from here on, so the rows' ranks are freed.
    ranks = replace(ranks, codes=np.empty(0, np.uint8), by_row=None)
    scheme = _choose_bins(data, ranks, min_category_size, unused)
    if isinstance(table, DenseTable):
        binned = _lay_out_dense(table, scheme, thread_pool)
    else:
        binned = _lay_out_sparse(table, scheme, thread_pool)
    return binned if max_bins else replace(binned, raw=_keep_raw(data, ranks))


def _keep_raw(data: TrainingData, ranks: Ranks) -> RawValues:
    """Collect the unbinned values for an exact search."""
    table, n_bins = data.table, np.where(ranks.n_categories < 0, ranks.n_ranks, 0)
    columns = np.arange(table.n_columns).repeat(n_bins)
    positions = np.arange(len(columns)) + (ranks.value_start - starts_of(n_bins))[columns]
    is_multivalued = np.zeros(table.n_columns, bool)
    is_multivalued[columns[ranks.lowest[positions] < ranks.highest[positions]]] = True
    if isinstance(table, DenseTable) and table.matrix is not None:
        # The search reads one column at a time, so it gets contiguous copies of the columns.
        in_matrix = [
            each for each in np.flatnonzero(is_multivalued).tolist() if each not in table.columns
        ]
        copies = dict(zip(in_matrix, np.ascontiguousarray(table.matrix.T[in_matrix]), strict=True))
        table = replace(table, columns={**table.columns, **copies})
    return RawValues(
        table, ranks, is_multivalued, table.find_missing_columns(), find_unrelated(data)
    )


def _choose_bins(
    data: TrainingData, ranks: Ranks, min_category_size: float, unused: Sequence[int]
) -> BinScheme:
    """Give a bin to each rank of a numeric column and to each category that is large enough."""
    table, n_categories = data.table, data.schema.n_categories
    category_start = starts_of(np.maximum(n_categories, 0))
    category_sizes = _sum_categories(table, n_categories, category_start, data.sizes)
    # A few rows are no evidence about their identifier, however heavy they are.
    is_safe = data.sizes is None and min_category_size >= MIN_IDENTIFIER_ROWS
    for column in [] if is_safe else find_identifiers(data):
        codes = table.column(column)
        n_rows = np.bincount(codes[codes >= 0].astype(np.intp), minlength=n_categories[column])
        category_sizes[category_start[column] : category_start[column + 1]] *= (
            n_rows >= MIN_IDENTIFIER_ROWS
        )
    for column in unused:
        category_sizes[category_start[column] : category_start[column + 1]] = 0
    scheme = lay_out_bins(n_categories, ranks.n_ranks, category_sizes, min_category_size)
    binning.place_edges(ranks, scheme.bin_start, scheme.edges)
    return scheme


def lay_out_bins(
    n_categories: NDArray[np.int32],
    n_ranks: NDArray[np.int32],
    category_sizes: NDArray[np.float64],
    min_category_size: float,
) -> BinScheme:
    """Number the bins of all columns. The caller must still fill in the numeric columns' edges."""
    category_start = starts_of(np.maximum(n_categories, 0))
    is_kept = (category_sizes >= min_category_size) & (category_sizes > 0)
    n_kept_before = starts_of(is_kept)
    column_of_category = np.arange(len(n_categories)).repeat(np.diff(category_start))
    bin_of_category = is_kept * (
        n_kept_before[1:] - n_kept_before[category_start[column_of_category]]
    )

    n_bins = np.where(
        n_categories < 0, np.maximum(n_ranks, 1), 1 + np.diff(n_kept_before[category_start])
    ).astype(np.int32)
    bin_start = starts_of(n_bins + 1)
    check_limit(bin_start[-1], MAX_BINS, "X", "bins")
    edges = np.full(bin_start[-1], np.inf)
    categories = np.arange(len(is_kept)) - category_start[column_of_category]
    edges[(bin_start[column_of_category] + bin_of_category)[is_kept]] = categories[is_kept]
    return BinScheme(
        n_categories,
        n_bins,
        bin_start,
        edges,
        bin_of_category.astype(np.uint32),
        category_start,
    )


def _sum_categories(
    table: Table,
    n_categories: NDArray[np.int32],
    category_start: NDArray[np.int64],
    sizes: NDArray[np.float64] | None,
) -> NDArray[np.float64]:
    """Return the total size of the rows in each category of each categorical column."""
    sums, columns = np.zeros(category_start[-1]), np.flatnonzero(n_categories > 0)
    if isinstance(table, DenseTable):
        for column in columns.tolist():
            counts = np.bincount(table.columns[column] + 1, sizes, n_categories[column] + 1)
            sums[category_start[column] : category_start[column + 1]] = counts[1:]
    elif len(columns):
        sizes = np.ones(table.n_rows) if sizes is None else sizes
        entries, fill = table.matrix[:, columns].tocoo(), table.fill[columns]
        absent = sizes.sum() - np.bincount(entries.col, sizes[entries.row], len(columns))
        positions = np.r_[
            category_start[columns][entries.col] + entries.data, category_start[columns] + fill
        ]
        is_known = ~np.isnan(positions)
        np.add.at(
            sums, positions[is_known].astype(int), np.r_[sizes[entries.row], absent][is_known]
        )
    return sums


def find_code_starts(scheme: BinScheme, n_rows: int) -> NDArray[np.int64]:
    """Return the byte at which each column's codes start, aligned to four, and then the total."""
    return starts_of(np.where(scheme.n_bins >= _BYTE_VALUES, 4 * n_rows, (n_rows + 3) // 4 * 4))


def lay_out_shard(
    scheme: BinScheme, codes: NDArray[np.uint8], n_rows: int, *, has_panels: bool
) -> BinnedTable:
    """Build a `BinnedTable` without sparse columns or bundles, for one shard of a table.

    Those layouts depend on the rows, so they would differ from one shard to the next.
    """
    code_start, n_columns = find_code_starts(scheme, n_rows), len(scheme.n_bins)
    panel_columns = np.flatnonzero((scheme.n_bins < _BYTE_VALUES) & has_panels).astype(np.int32)
    return BinnedTable(
        n_rows=n_rows,
        scheme=scheme,
        panels=binning.pack_panels(
            [codes[start : start + n_rows] for start in code_start[panel_columns]], ThreadPool(1)
        ),
        panel_columns=panel_columns,
        wide_columns=np.flatnonzero(scheme.n_bins >= _BYTE_VALUES).astype(np.int32),
        default_bin=np.full(n_columns, -1, np.int32),
        bundles=Bundles.of([], n_columns),
        by_row=None,
        codes=codes,
        code_start=code_start,
    )


def _lay_out_dense(table: DenseTable, scheme: BinScheme, thread_pool: ThreadPool) -> BinnedTable:
    """Bin a dense table, and choose how each of its columns is summed."""
    n_rows, is_wide = table.n_rows, scheme.n_bins >= _BYTE_VALUES
    code_start = find_code_starts(scheme, n_rows)
    codes = np.empty(code_start[-1], np.uint8)
    default_bin, other_fraction = binning.code_columns(
        scheme, table, codes, code_start, thread_pool
    )
    narrow = {at: codes[code_start[at] :][:n_rows] for at in np.flatnonzero(~is_wide).tolist()}
    # The saving is the fraction of a column's summing time that sparse entries would avoid.
    saving = np.where(is_wide, 0, np.maximum(1 - ENTRY_COST * other_fraction, 0))
    sparse_cost = _SPARSE_ROW_COST + (1 - saving)[saving > 0.5].sum()
    prefers_entries = (saving > 0.5) & (_COLUMNS_PER_BUNDLE * sparse_cost < (saving > 0.5).sum())
    packable = {at: each for at, each in narrow.items() if not prefers_entries[at]}
    bundles = pack_columns(packable, scheme.bin_start, default_bin)
    is_packed = Bundles.of(bundles, table.n_columns).is_bundled
    saving[is_packed] = 0
    is_alone = is_wide & (other_fraction > 0.5) & (is_wide.sum() <= _MAX_WIDE_COLUMNS)
    is_sparse = (is_wide & ~is_alone) | ((saving > 0.5) & (saving.sum() > _SPARSE_ROW_COST))
    listed = np.where(is_sparse, default_bin, np.int32(-1))
    entries = SparseBins(*binning.list_entries(scheme, codes, code_start, listed, n_rows))
    exclusive, by_row = bundle_columns(entries, scheme.bin_start, listed, n_rows)
    bundles += exclusive
    is_in_panel = ~(is_wide | is_sparse | is_packed)
    panel_columns = np.flatnonzero(is_in_panel).astype(np.int32)
    in_panels = [narrow[at] for at in panel_columns.tolist()] + [each.codes for each in bundles]
    return BinnedTable(
        n_rows=n_rows,
        scheme=scheme,
        panels=binning.pack_panels(in_panels, thread_pool),
        panel_columns=panel_columns,
        wide_columns=np.flatnonzero(is_alone).astype(np.int32),
        default_bin=np.where(is_in_panel, np.int32(-1), default_bin),
        bundles=Bundles.of(bundles, table.n_columns),
        by_row=by_row,
        codes=codes,
        code_start=code_start,
    )


def _lay_out_sparse(table: SparseTable, scheme: BinScheme, thread_pool: ThreadPool) -> BinnedTable:
    """Bin a CSC table. All its columns stay sparse."""
    global_bins, default_bin = binning.code_entries(scheme, table, thread_pool)
    entries = SparseBins.of(table.matrix, global_bins)
    bundles, by_row = bundle_columns(entries, scheme.bin_start, default_bin, table.n_rows)
    return BinnedTable(
        n_rows=table.n_rows,
        scheme=scheme,
        panels=binning.pack_panels([each.codes for each in bundles], thread_pool),
        panel_columns=np.empty(0, np.int32),
        wide_columns=np.empty(0, np.int32),
        default_bin=default_bin,
        bundles=Bundles.of(bundles, table.n_columns),
        by_row=by_row,
        by_column=entries,
    )
