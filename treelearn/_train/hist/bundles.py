"""Exclusive feature bundling: columns whose entries never share a row can share one byte.

A bundle is summed like one column of a panel, and its bins are then copied to their own columns.
Unlike in LightGBM, no conflict is allowed, so bundles change the speed and never the model. Without
bundles, fitting 50 trees to 100,000 sparse rows of 30 one-hot variables with 20 categories each
takes 1.6 times as long.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from treelearn._data.ranks.ranks import starts_of
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.hist.binning import pack_panels
from treelearn._train.hist.bundling import MAX_CODES, N_OPEN_BUNDLES, code_bundle, first_fit

# These are the costs of summing one sparse entry, and of copying one of a bundle's bins at all the
# nodes of a tree. The unit is one update from a panel.
ENTRY_COST, _CODE_COST = 3, 20


@dataclass(frozen=True, slots=True)
class SparseBins:
    """A CSR or CSC array whose values are global bin numbers."""

    start: NDArray[np.int64]
    indices: NDArray[np.uint32]
    global_bins: NDArray[np.uint32]

    @classmethod
    def of(cls, pattern: Any, global_bins: NDArray[np.uint32]) -> Self:
        """Combine the structure of a SciPy CSR or CSC array with a global bin for each entry."""
        indices = np.ascontiguousarray(pattern.indices, np.int32).view(np.uint32)
        return cls(pattern.indptr.astype(np.int64), indices, global_bins)


@dataclass(frozen=True, slots=True)
class Bundles:
    """The bundled columns of a table, with one byte for each row of each bundle.

    Code ``c`` of bundle ``b`` stands for the bin ``global_bins[start[b] + c]``. Code 0 means that
    the row is in the default bin of all the bundle's columns.
    """

    panels: NDArray[np.uint8]
    start: NDArray[np.int64]
    global_bins: NDArray[np.uint32]
    #: For each column of the table, this tells whether it is in a bundle.
    is_bundled: NDArray[np.bool_]


def bundle_columns(
    entries: SparseBins,
    bin_start: NDArray[np.int64],
    default_bin: NDArray[np.int32],
    n_rows: int,
    thread_pool: ThreadPool,
) -> tuple[Bundles, SparseBins | None]:
    """Bundle the columns of a CSC array wherever that saves time.

    Return the bundles, and the other columns' entries as a CSR array, or None if they have none.
    """
    groups = _find_groups(entries, np.diff(bin_start) - 1, n_rows)
    codes, is_bundled = np.zeros((len(groups), n_rows), np.uint8), np.zeros(len(default_bin), bool)
    global_bins = []
    for columns, row in zip(groups, codes, strict=True):
        global_bins.append(code_bundle(entries, bin_start, default_bin, columns, row))
        is_bundled[columns] = True
    bundles = Bundles(
        pack_panels(codes, np.arange(len(groups), dtype=np.int64) * n_rows, n_rows, thread_pool),
        starts_of(np.array([len(each) for each in global_bins], np.int64)),
        np.concatenate([np.empty(0, np.uint32), *global_bins]),
        is_bundled,
    )
    n_entries, rows, kept = np.diff(entries.start), entries.indices, entries.global_bins
    if not n_entries[~is_bundled].any():
        return bundles, None
    if groups:
        is_kept = (~is_bundled).repeat(n_entries)
        n_entries, rows, kept = n_entries * ~is_bundled, rows[is_kept], kept[is_kept]
    start = starts_of(n_entries).astype(np.int32 if len(rows) < 2**31 else np.int64)
    by_row = csc_array((kept, rows.view(np.int32), start), shape=(n_rows, len(default_bin))).tocsr()
    return bundles, SparseBins.of(by_row, by_row.data)


def _find_groups(
    entries: SparseBins, n_codes: NDArray[np.int64], n_rows: int
) -> list[NDArray[np.intp]]:
    """Return the columns of each bundle.

    The columns with the most entries are placed first. Those that fit nowhere are tried in a new
    set of bundles, for as long as a bundle saves more than it costs, which is one update a row.
    """
    n_entries, groups = np.diff(entries.start), []
    savings = ENTRY_COST * n_entries - _CODE_COST * n_codes
    remaining = np.flatnonzero((savings > 0) & (n_codes <= MAX_CODES))
    remaining = remaining[np.argsort(-n_entries[remaining], kind="stable")]
    while savings[remaining].sum() > n_rows:
        chosen = first_fit(entries, n_codes, remaining, n_rows)
        is_worthwhile = np.bincount(chosen, savings[remaining])[:N_OPEN_BUNDLES] > n_rows
        groups += [remaining[chosen == bundle] for bundle in np.flatnonzero(is_worthwhile)]
        remaining = remaining[(chosen == N_OPEN_BUNDLES) & is_worthwhile.any()]
    return groups
