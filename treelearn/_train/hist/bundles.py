"""Exclusive feature bundling: columns whose entries never share a row can share a byte.

No conflict is allowed, so bundles change the speed and never the model.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from treelearn._data.ranks.ranks import starts_of
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.hist.binning import pack_panels
from treelearn._train.hist.bundling import MAX_CODES, N_OPEN_BUNDLES, code_bundle, fit_first

# In updates of a panel: the cost of a listed entry, and of unpacking a code at a tree's nodes.
ENTRY_COST, _CODE_COST = 3, 20


@dataclass(frozen=True, slots=True)
class Listing:
    """A CSR or CSC array of places in a histogram."""

    start: NDArray[np.int64]
    indices: NDArray[np.uint32]
    places: NDArray[np.uint32]

    @classmethod
    def of(cls, pattern: Any, places: NDArray[np.uint32]) -> Self:
        indices = np.ascontiguousarray(pattern.indices, np.int32).view(np.uint32)
        return cls(pattern.indptr.astype(np.int64), indices, places)


@dataclass(frozen=True, slots=True)
class Bundles:
    """Code ``c`` of bundle ``b`` stands for ``places[start[b] + c]``, and 0 for no entry."""

    panels: NDArray[np.uint8]
    start: NDArray[np.int64]
    places: NDArray[np.uint32]
    #: By column.
    is_bundled: NDArray[np.bool_]


def bundle_columns(
    entries: Listing,
    bin_start: NDArray[np.int64],
    common: NDArray[np.int32],
    n_rows: int,
    thread_pool: ThreadPool,
) -> tuple[Bundles, Listing | None]:
    """The bundles that pay, and the other columns' entries by row, if there are any."""
    groups = _find_groups(entries, np.diff(bin_start) - 1, n_rows)
    codes, is_bundled = np.zeros((len(groups), n_rows), np.uint8), np.zeros(len(common), bool)
    places = []
    for columns, row in zip(groups, codes, strict=True):
        places.append(code_bundle(entries, bin_start, common, columns, row))
        is_bundled[columns] = True
    bundles = Bundles(
        pack_panels(codes, np.arange(len(groups), dtype=np.int64) * n_rows, n_rows, thread_pool),
        starts_of(np.array([len(each) for each in places], np.int64)),
        np.concatenate([np.empty(0, np.uint32), *places]),
        is_bundled,
    )
    n_entries, rows, kept = np.diff(entries.start), entries.indices, entries.places
    if not n_entries[~is_bundled].any():
        return bundles, None
    if groups:
        is_kept = (~is_bundled).repeat(n_entries)
        n_entries, rows, kept = n_entries * ~is_bundled, rows[is_kept], kept[is_kept]
    start = starts_of(n_entries).astype(np.int32 if len(rows) < 2**31 else np.int64)
    by_row = csc_array((kept, rows.view(np.int32), start), shape=(n_rows, len(common))).tocsr()
    return bundles, Listing.of(by_row, by_row.data)


def _find_groups(
    entries: Listing, n_codes: NDArray[np.int64], n_rows: int
) -> list[NDArray[np.intp]]:
    """The fullest columns choose first. Those left over get new bundles while that pays."""
    n_entries, groups = np.diff(entries.start), []
    savings = ENTRY_COST * n_entries - _CODE_COST * n_codes
    waiting = np.flatnonzero((savings > 0) & (n_codes <= MAX_CODES))
    waiting = waiting[np.argsort(-n_entries[waiting], kind="stable")]
    while savings[waiting].sum() > n_rows:
        chosen = fit_first(entries, n_codes, waiting, n_rows)
        paying = np.bincount(chosen, savings[waiting])[:N_OPEN_BUNDLES] > n_rows
        groups += [waiting[chosen == bundle] for bundle in np.flatnonzero(paying)]
        waiting = waiting[(chosen == N_OPEN_BUNDLES) & paying.any()]
    return groups
