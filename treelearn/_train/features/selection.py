"""Decide which columns HistGBDT derives from a table."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from treelearn._data.identifiers import find_identifiers
from treelearn._data.sampling.duplicates import find_originals, with_copies_grouped
from treelearn._data.training import TrainingData
from treelearn._model.features.derived import attribute_to_sources
from treelearn._train.features.calendar_parts import derive_calendar_parts
from treelearn._train.features.combinations import choose_combinations, list_parts
from treelearn._train.features.derived_features import NO_FEATURES, DerivedFeatures
from treelearn._train.features.ordered_statistics import learn_statistics
from treelearn._train.features.text import derive_words
from treelearn._train.losses.base import Floats, Loss, ScoredRows

# By default, ordered statistics need a table of this many rows and a column of this many
# categories.
_MIN_ROWS, _MIN_CATEGORIES = 100, 5
# Columns of many categories may matter only together, which no pilot model would show. All pairs
# of the widest of them are therefore encoded.
_MANY_CATEGORIES, _MAX_PAIRED_COLUMNS = 32, 9
# Each output of a regressor adds a column of means to every lookup. With more outputs or classes
# than this, only columns of many categories are worth that, and a regressor combines none.
_MAX_OUTPUTS = 10
_MAX_SEARCHED_ROWS, _MAX_SEARCHED_COLUMNS = 100_000, 12


@dataclass(frozen=True, slots=True)
class DerivationInput:
    """What a function that derives columns is given."""

    data: TrainingData
    #: These categorical columns get ordered statistics.
    ordered: list[int]
    #: Only the columns marked here may be combined or transformed. The others have a monotonic or
    #: an interaction constraint, which a derived column could break.
    is_unconstrained: NDArray[np.bool_]
    #: This fits a quick model. It returns the scored rows and each column's fraction of the gain.
    fit_pilot: Callable[[TrainingData, DerivedFeatures], tuple[ScoredRows, Floats]]
    seed: int
    #: This tells whether the parameters allow a kind of column, such as "calendar".
    allows: Callable[[str], bool]
    loss: Loss
    #: These columns have a monotonic constraint, so nothing may be derived from them.
    is_monotonic: NDArray[np.bool_]


def choose_ordered(method: str, data: TrainingData, n_outputs: int) -> list[int]:
    """Return the columns that get ordered statistics under a ``categorical_method``."""
    if method == "partition" or (method == "auto" and data.table.n_rows < _MIN_ROWS):
        return []
    least = _MIN_CATEGORIES if n_outputs <= _MAX_OUTPUTS else _MANY_CATEGORIES
    columns = np.flatnonzero(data.schema.n_categories >= (least if method == "auto" else 3))
    return np.setdiff1d(columns, find_identifiers(data)).tolist()


def derive_statistics(given: DerivationInput) -> DerivedFeatures:
    """Encode single columns, pairs of wide ones, and combinations that a pilot model misses."""
    if not given.ordered:
        return NO_FEATURES
    data, seed = with_copies_grouped(given.data), given.seed
    may_combine = given.is_unconstrained & (data.targets.shape[1] <= _MAX_OUTPUTS)
    parts = list_parts(data, given.ordered)
    wide = [part for part in parts if may_combine[part.column] and part.n_codes > _MANY_CATEGORIES]
    wide = sorted(wide, key=lambda part: -part.n_codes)[:_MAX_PAIRED_COLUMNS]
    features = learn_statistics(data, [*((part,) for part in parts), *combinations(wide, 2)], seed)
    may_combine[find_identifiers(data)] = False
    if not (may_combine[given.ordered].any() and may_combine.sum() > 1):
        return features
    # Copies agree on what the pilot model gets wrong in every combination, so one of each is used.
    rows, sample = np.arange(data.table.n_rows), (data, features)
    if not given.loss.has_queries and (originals := find_originals(data)) is not None:
        rows = np.flatnonzero(originals == rows)
    if len(rows) > _MAX_SEARCHED_ROWS:
        rows = np.sort(np.random.default_rng(seed).permutation(rows)[:_MAX_SEARCHED_ROWS])
    if len(rows) < data.table.n_rows:
        sample = data.take(rows), features.take(rows)
    scored, gain_fractions = given.fit_pilot(*sample)
    priorities = attribute_to_sources(gain_fractions, features.definitions)
    priorities += data.schema.n_categories >= _MANY_CATEGORIES
    columns = [at for at in np.argsort(-priorities, kind="stable").tolist() if may_combine[at]]
    parts = list_parts(data, sorted(columns[:_MAX_SEARCHED_COLUMNS]))
    chosen = choose_combinations(scored, [part for part in parts if np.ptp(part.read(data.table))])
    encoded = [set(lookup.sources) for lookup in features.definitions]
    chosen = [each for each in chosen if {part.column for part in each} not in encoded]
    return features + learn_statistics(data, chosen, seed)


def derive_text(given: DerivationInput) -> DerivedFeatures:
    return derive_words(given.data, given.loss, given.seed, given.fit_pilot)


#: A kind of derived column takes part in training by an entry at the end of this list.
DERIVERS: list[Callable[[DerivationInput], DerivedFeatures]] = [
    derive_statistics,
    derive_calendar_parts,
    derive_text,
]


def derive_features(given: DerivationInput) -> DerivedFeatures:
    return sum((derive(given) for derive in DERIVERS), NO_FEATURES)
