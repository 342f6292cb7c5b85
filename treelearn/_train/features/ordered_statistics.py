"""The columns that a booster derives from categories: ordered mean targets, and counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from treelearn._data.sampling.duplicates import find_originals
from treelearn._data.training import TrainingData
from treelearn._model.features.derived import widen_schema
from treelearn._model.features.lookups import Categories, Floats, Lookup, Part, PartReader
from treelearn._train.features.target_encoding import TargetStatistics

_N_ORDERS, _SMOOTHING = 4, 1.0
# How many steps make the standard deviation of the targets around their means.
_STEPS_PER_DEVIATION = 4


@dataclass(frozen=True, slots=True)
class Derived:
    lookups: tuple[Lookup, ...]
    #: The lookups' columns for the training rows, in which no row has seen its own label.
    columns: tuple[NDArray[np.floating], ...]

    def __add__(self, other: "Derived") -> "Derived":
        return Derived(self.lookups + other.lookups, self.columns + other.columns)

    def take(self, rows: NDArray[np.integer]) -> "Derived":
        return Derived(self.lookups, tuple(column[rows] for column in self.columns))

    def widen(self, data: TrainingData) -> TrainingData:
        if not self.lookups:
            return data
        schema = widen_schema(data.schema, self.lookups)
        return replace(data, table=data.table.append(self.columns), schema=schema)


NOTHING_DERIVED = Derived((), ())


def derive(data: TrainingData, groups: Sequence[Sequence[Part]], seed: int) -> Derived:
    """Statistics are rounded to whole steps.

    The rows of a large category differ only by their place in the order, which tells a little about
    their own labels. A tree that could part them would learn that, which fails on new rows. For the
    same reason counts are of distinct rows: a weight, or a number of copies, may follow the label.
    """
    if not groups:
        return NOTHING_DERIVED
    encoder, reader = TargetStatistics.of(data, _SMOOTHING).standardised(), PartReader(data.table)
    shares, originals = encoder.weights / encoder.weights.sum(), find_originals(data)
    merged, is_original = encoder, None
    if originals is not None:
        summed = np.bincount(originals, encoder.weights, len(shares)).astype(np.float64)
        merged = replace(encoder, weights=summed)
        is_original = merged.weights > 0
    orders = merged.shuffle(_N_ORDERS, seed)
    lookups, columns = [], []
    for parts in groups:
        categories, codes = Categories.learn(parts, reader)
        means = encoder.in_orders(codes, categories.n_codes, orders)
        means = means if originals is None else means.take(originals, axis=1)
        variances = (np.square(means - encoder.targets.T) * shares).sum(axis=1, keepdims=True)
        steps = np.sqrt(np.maximum(variances, 1e-12)) / _STEPS_PER_DEVIATION
        counts = np.bincount(codes, is_original, categories.n_codes + 1).astype(np.float64)
        known = _round(encoder.learn(categories, codes).means / steps)
        lookups.append(Lookup(categories, known, _round_counts(counts)))
        # A new row is not in its own count either.
        columns += [*_round(means / steps), _round_counts(counts.take(codes) - 1)]
    return Derived(tuple(lookups), tuple(columns))


def rederive(
    data: TrainingData, earlier: Sequence[Lookup], n_current: int, seed: int
) -> tuple[Derived, int]:
    """For a warm start: all the columns, and how many of the first only earlier trees may use.

    Earlier trees need the lookups that they had. On other rows, new trees get new ones.
    """
    n_retired = len(earlier) - n_current
    fresh = derive(data, [lookup.categories.parts for lookup in earlier[n_retired:]], seed)
    is_same = all(map(Lookup.equals, fresh.lookups, earlier[n_retired:]))
    retired, reader = tuple(earlier[:n_retired] if is_same else earlier), PartReader(data.table)
    columns = tuple(column for lookup in retired for column in lookup.read(reader))
    return Derived(retired, columns) + fresh, len(columns)


def _round(values: Floats) -> NDArray[np.float32]:
    return values.round().astype(np.float32)


def _round_counts(counts: Floats) -> NDArray[np.float32]:
    """To half octaves."""
    return np.frexp(np.square(1 + counts))[1].astype(np.float32)
