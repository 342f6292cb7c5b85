"""Bundles of columns that share one byte, and exclusive feature bundling for sparse columns.

A bundle is summed like one column of a panel, and its sums are then added to its columns' bins.
Sparse columns are bundled if their entries never share a row, and ``packing`` bundles dense ones.
Unlike in LightGBM, no conflict is allowed, so bundles change the speed and never the model. Without
bundles, fitting 50 trees to 100,000 sparse rows of 30 one-hot variables with 20 categories each
takes 1.6 times as long.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from treelearn._data.ranks.ranks import starts_of
from treelearn._train.hist.bundling import MAX_CODES, N_OPEN_BUNDLES, code_bundle, first_fit

# These are the costs of summing one sparse entry, and of copying one of a bundle's bins at all the
# nodes of a tree. The unit is one update from a panel.
ENTRY_COST, CODE_COST = 3, 20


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
class Bundle:
    """Some columns as one code for each row.

    A row of code ``listed_codes[i]`` is in the bin ``global_bins[i]``. In a column for which
    nothing is listed, it is in the default bin.
    """

    columns: Sequence[int]
    codes: NDArray[np.uint8]
    n_codes: int
    listed_codes: NDArray[np.integer]
    global_bins: NDArray[np.integer]


@dataclass(frozen=True, slots=True)
class Bundles:
    """The meaning of the codes of all a table's bundles. The codes themselves are in its panels."""

    n_codes: NDArray[np.int32]
    #: Each bundle's part of the next two arrays starts here. `Bundle` explains them.
    start: NDArray[np.int64]
    listed_codes: NDArray[np.uint32]
    global_bins: NDArray[np.uint32]
    #: For each column of the table, this tells whether it is in a bundle.
    is_bundled: NDArray[np.bool_]

    @classmethod
    def of(cls, bundles: Sequence[Bundle], n_columns: int) -> Self:
        is_bundled = np.zeros(n_columns, bool)
        is_bundled[[column for each in bundles for column in each.columns]] = True
        return cls(
            np.array([each.n_codes for each in bundles], np.int32),
            starts_of(np.array([len(each.global_bins) for each in bundles], np.int64)),
            np.concatenate([[], *(each.listed_codes for each in bundles)]).astype(np.uint32),
            np.concatenate([[], *(each.global_bins for each in bundles)]).astype(np.uint32),
            is_bundled,
        )


def bundle_columns(
    entries: SparseBins, bin_start: NDArray[np.int64], default_bin: NDArray[np.int32], n_rows: int
) -> tuple[list[Bundle], SparseBins | None]:
    """Bundle the columns of a CSC array wherever that saves time.

    Return the bundles, and the other columns' entries as a CSR array, or None if they have none.
    """
    bundles, is_bundled = [], np.zeros(len(default_bin), bool)
    for columns in _find_groups(entries, np.diff(bin_start) - 1, n_rows):
        codes, is_bundled[columns] = np.zeros(n_rows, np.uint8), True
        # Code 0 means that a row has no entry.
        bins = code_bundle(entries, bin_start, default_bin, columns, codes)
        bundles.append(
            Bundle(columns.tolist(), codes, len(bins), np.arange(1, len(bins)), bins[1:])
        )
    n_entries, rows, kept = np.diff(entries.start), entries.indices, entries.global_bins
    if not n_entries[~is_bundled].any():
        return bundles, None
    if bundles:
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
    savings = ENTRY_COST * n_entries - CODE_COST * n_codes
    remaining = np.flatnonzero((savings > 0) & (n_codes <= MAX_CODES))
    remaining = remaining[np.argsort(-n_entries[remaining], kind="stable")]
    while savings[remaining].sum() > n_rows:
        chosen = first_fit(entries, n_codes, remaining, n_rows)
        is_worthwhile = np.bincount(chosen, savings[remaining])[:N_OPEN_BUNDLES] > n_rows
        groups += [remaining[chosen == bundle] for bundle in np.flatnonzero(is_worthwhile)]
        remaining = remaining[(chosen == N_OPEN_BUNDLES) & is_worthwhile.any()]
    return groups
