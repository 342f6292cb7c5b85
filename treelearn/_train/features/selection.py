"""Which categorical columns HistGBDT turns into statistics, alone and in combination."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from treelearn._data.identifiers import find_identifiers
from treelearn._data.training import TrainingData
from treelearn._model.features.derived import attribute_to_sources
from treelearn._model.features.lookups import Floats
from treelearn._train.features.combinations import choose_combinations, list_parts
from treelearn._train.features.ordered_statistics import Derived, derive
from treelearn._train.losses.losses import ScoredRows

#: Fits a quick model to some rows. Returns them, and each column's share of the gain.
Pilot = Callable[[TrainingData, Derived], tuple[ScoredRows, Floats]]

_MIN_ROWS, _MIN_CATEGORIES = 100, 5
# Columns of many categories may matter only together, where no pilot model would show it.
_MANY_CATEGORIES, _MAX_PAIRED_COLUMNS = 32, 9
# Each class takes a column of means, and so does each output.
_MAX_OUTPUTS = 10
_MAX_SEARCHED_ROWS, _MAX_SEARCHED_COLUMNS = 100_000, 12


def choose_ordered(method: str, data: TrainingData, n_outputs: int) -> list[int]:
    is_unfit = data.table.n_rows < _MIN_ROWS or n_outputs > _MAX_OUTPUTS
    if method == "partition" or (method == "auto" and is_unfit):
        return []
    columns = np.flatnonzero(
        data.schema.n_categories >= (_MIN_CATEGORIES if method == "auto" else 3)
    )
    return np.setdiff1d(columns, find_identifiers(data)).tolist()


def derive_statistics(
    data: TrainingData, ordered: list[int], may_combine: NDArray[np.bool_], pilot: Pilot, seed: int
) -> Derived:
    """Those of some columns, of pairs with many categories, and of what a pilot model misses."""
    n_categories, parts = data.schema.n_categories, list_parts(data, ordered)
    wide = [part for part in parts if may_combine[part.column] and part.n_codes > _MANY_CATEGORIES]
    wide = sorted(wide, key=lambda part: -part.n_codes)[:_MAX_PAIRED_COLUMNS]
    derived = derive(data, [*((part,) for part in parts), *combinations(wide, 2)], seed)
    may_combine = may_combine.copy()
    may_combine[find_identifiers(data)] = False
    if not (may_combine[ordered].any() and may_combine.sum() > 1):
        return derived
    searched, known = data, derived
    if data.table.n_rows > _MAX_SEARCHED_ROWS:
        rows = np.random.default_rng(seed).permutation(data.table.n_rows)[:_MAX_SEARCHED_ROWS]
        searched, known = data.take(np.sort(rows)), derived.take(np.sort(rows))
    scored, shares = pilot(searched, known)
    merits = attribute_to_sources(shares, derived.lookups) + (n_categories >= _MANY_CATEGORIES)
    columns = [each for each in np.argsort(-merits, kind="stable").tolist() if may_combine[each]]
    parts = list_parts(data, sorted(columns[:_MAX_SEARCHED_COLUMNS]))
    varied = [part for part in parts if np.ptp(part.read(data.table))]
    groups = choose_combinations(scored, varied)
    taken = [set(lookup.categories.columns) for lookup in derived.lookups]
    groups = [group for group in groups if {part.column for part in group} not in taken]
    return derived + derive(data, groups, seed)
