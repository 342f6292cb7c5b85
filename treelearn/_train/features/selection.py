"""Decide which columns HistGBDT derives from a table. `DERIVERS` lists the kinds."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from treelearn._data.identifiers import find_identifiers
from treelearn._data.sampling.duplicates import find_originals, with_copies_grouped
from treelearn._data.training import TrainingData
from treelearn._model.features.derived import attribute_to_sources
from treelearn._train.features.arithmetic import choose_arithmetic
from treelearn._train.features.calendar_parts import derive_calendar_parts
from treelearn._train.features.combinations import choose_combinations, list_parts
from treelearn._train.features.derived_features import NO_FEATURES, DerivedFeatures
from treelearn._train.features.linear_score import learn_linear_score
from treelearn._train.features.ordered_statistics import learn_statistics
from treelearn._train.features.text import FitPilot, derive_words
from treelearn._train.losses.base import Loss, ScoredRows

# By default, columns are learned from the target only in a table of this many rows, and ordered
# statistics need a column of this many categories.
_MIN_ROWS, _MIN_CATEGORIES = 100, 5
# Columns of many categories may matter only together, which no pilot model would show. All pairs
# of the widest of them are therefore encoded.
_MANY_CATEGORIES, _MAX_PAIRED_COLUMNS = 32, 9
# Each output of a regressor adds a column of means to every lookup. With more outputs or classes
# than this, only columns of many categories are worth that, and a regressor combines none.
_MAX_OUTPUTS = 10
_MAX_PILOT_ROWS, _MAX_COMBINED_COLUMNS = 100_000, 12


@dataclass
class DerivationInput:
    """What a function that derives columns is given. Each kind is derived at most once."""

    data: TrainingData
    loss: Loss
    seed: int
    categorical_method: str
    #: These are the kinds that the parameters allow.
    allowed: Collection[str]
    #: These columns have a monotonic constraint, so nothing may be derived from them.
    is_monotonic: NDArray[np.bool_]
    #: Only the columns marked here may be combined. The others have a monotonic or an interaction
    #: constraint, which a derived column could break.
    is_unconstrained: NDArray[np.bool_]
    #: This fits a quick model. It returns the scored rows and each column's fraction of the gain.
    fit_pilot: FitPilot
    n_threads: int = 1
    _derived: dict[str, DerivedFeatures] = field(default_factory=dict, init=False)

    def derive(self, kinds: Collection[str]) -> DerivedFeatures:
        """Return the columns of those kinds that are allowed, in the order of `DERIVERS`."""
        kinds = [kind for kind in DERIVERS if kind in kinds and kind in self.allowed]
        for kind in kinds:
            if kind not in self._derived:
                self._derived[kind] = DERIVERS[kind](self)
        return sum((self._derived[kind] for kind in kinds), NO_FEATURES)

    def list_found(self, kinds: Collection[str]) -> tuple[str, ...]:
        """Return those kinds that give any columns, in the order of `DERIVERS`."""
        return tuple(kind for kind in DERIVERS if kind in kinds and self.derive([kind]).columns)

    @cached_property
    def ordered(self) -> list[int]:
        """The categorical columns that get ordered statistics."""
        return choose_ordered(self.categorical_method, self.data, self.loss.n_scores)

    @cached_property
    def grouped(self) -> TrainingData:
        return with_copies_grouped(self.data)

    @cached_property
    def pilot(self) -> tuple[ScoredRows, list[int]]:
        """A quick model's rows, and the unconstrained columns from its most to its least used."""
        data, features = self.grouped, self.derive(["statistics", "calendar", "text"])
        if len(rows := self._sample_rows()) < data.table.n_rows:
            data, features = data.take(rows), features.take(rows)
        scored, gain_fractions = self.fit_pilot(data, features)
        order = np.argsort(
            -attribute_to_sources(gain_fractions, features.definitions), kind="stable"
        )
        return scored, order[self.is_unconstrained[order]].tolist()

    @property
    def can_combine(self) -> bool:
        return self.data.table.n_rows >= _MIN_ROWS and self.is_unconstrained.sum() > 1

    def _sample_rows(self) -> NDArray[np.intp]:
        """Return the rows of the pilot model: one from each group, unless groups are queries.

        The rows of a group agree on what the model gets wrong, which would look like evidence.
        """
        data, rng = self.grouped, np.random.default_rng(self.seed)
        rows = np.arange(data.table.n_rows)
        if not self.loss.has_queries and (originals := find_originals(data)) is not None:
            # The first row of a user's group may be special, as a patient's first visit is.
            rows = rows if data.groups is None else rng.permutation(rows)
            rows = np.sort(rows[np.unique(originals[rows], return_index=True)[1]])
        if len(rows) > _MAX_PILOT_ROWS:
            rows = np.sort(rng.permutation(rows)[:_MAX_PILOT_ROWS])
        return rows


def choose_ordered(method: str, data: TrainingData, n_outputs: int) -> list[int]:
    """Return the columns that get ordered statistics under a ``categorical_method``."""
    if method == "partition" or (method == "auto" and data.table.n_rows < _MIN_ROWS):
        return []
    least = _MIN_CATEGORIES if n_outputs <= _MAX_OUTPUTS else _MANY_CATEGORIES
    columns = np.flatnonzero(data.schema.n_categories >= (least if method == "auto" else 3))
    return np.setdiff1d(columns, find_identifiers(data)).tolist()


def derive_statistics(derivation: DerivationInput) -> DerivedFeatures:
    """Encode single categorical columns, and pairs of wide ones."""
    if not derivation.ordered:
        return NO_FEATURES
    may_combine = derivation.is_unconstrained & (derivation.data.targets.shape[1] <= _MAX_OUTPUTS)
    parts = list_parts(derivation.data, derivation.ordered)
    wide = [part for part in parts if may_combine[part.column] and part.n_codes > _MANY_CATEGORIES]
    wide = sorted(wide, key=lambda part: -part.n_codes)[:_MAX_PAIRED_COLUMNS]
    column_sets = [*((part,) for part in parts), *combinations(wide, 2)]
    return learn_statistics(derivation.grouped, column_sets, derivation.seed)


def derive_combinations(derivation: DerivationInput) -> DerivedFeatures:
    """Encode the pairs and triples of columns whose effects a pilot model misses."""
    data = derivation.data
    if (
        data.targets.shape[1] > _MAX_OUTPUTS
        or not derivation.is_unconstrained[derivation.ordered].any()
    ):
        return NO_FEATURES
    (scored, order), identifiers = derivation.pilot, find_identifiers(data)
    order = sorted(order, key=lambda at: data.schema.n_categories[at] < _MANY_CATEGORIES)
    columns = [at for at in order if at not in identifiers][:_MAX_COMBINED_COLUMNS]
    parts = [part for part in list_parts(data, sorted(columns)) if np.ptp(part.read(data.table))]
    encoded = [set(lookup.sources) for lookup in derivation.derive(["statistics"]).definitions]
    chosen = choose_combinations(scored, parts)
    chosen = [each for each in chosen if {part.column for part in each} not in encoded]
    return learn_statistics(derivation.grouped, chosen, derivation.seed)


def derive_text(derivation: DerivationInput) -> DerivedFeatures:
    return derive_words(derivation.data, derivation.loss, derivation.seed, derivation.fit_pilot)


def derive_arithmetic(derivation: DerivationInput) -> DerivedFeatures:
    is_numeric = derivation.is_unconstrained & (derivation.data.schema.n_categories < 0)
    if not derivation.can_combine or is_numeric.sum() < 2:
        return NO_FEATURES
    chosen = choose_arithmetic(*derivation.pilot)
    return DerivedFeatures.apply_in_blocks(chosen, derivation.data.table, derivation.n_threads)


def derive_linear_score(derivation: DerivationInput) -> DerivedFeatures:
    if not derivation.can_combine:
        return NO_FEATURES
    return learn_linear_score(
        derivation.grouped,
        derivation.pilot[1],
        derivation.loss,
        derivation.seed,
        derivation.n_threads,
    )


#: For each kind that ``derived_features`` can name, the function that derives its columns.
DERIVERS: dict[str, Callable[[DerivationInput], DerivedFeatures]] = {
    "statistics": derive_statistics,
    "combinations": derive_combinations,
    "calendar": derive_calendar_parts,
    "text": derive_text,
    "arithmetic": derive_arithmetic,
    "linear": derive_linear_score,
}
