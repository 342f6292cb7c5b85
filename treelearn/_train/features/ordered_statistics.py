"""Ordered target statistics, as in CatBoost (Prokhorenkova et al., 2018), and counts.

A training row gets the mean target of the rows of its category that come before it in a random
order, so it never sees its own label. A new row gets the mean of all the training rows.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from treelearn._data.sampling.duplicates import find_originals
from treelearn._data.training import TrainingData
from treelearn._model.features.derived import DerivedColumns
from treelearn._model.features.lookups import Categories, Floats, Lookup, Part, PartReader
from treelearn._train.features.derived_features import NO_FEATURES, DerivedFeatures
from treelearn._train.features.target_encoding import TargetStatistics

_N_ORDERS, _SMOOTHING = 4, 1.0
# The standard deviation of the targets around their means is this many rounding steps.
_STEPS_PER_DEVIATION = 4


def learn_statistics(
    data: TrainingData, groups: Sequence[Sequence[Part]], seed: int
) -> DerivedFeatures:
    """Return the mean targets and the counts for each group of columns, rounded to whole steps.

    Without rounding, the rows of a large category would differ only by their place in the order,
    which tells a little about their own labels. A tree would learn that, and fail on new rows. For
    the same reason the counts are of distinct rows: a weight, or a number of copies, may depend on
    the label.
    """
    if not groups:
        return NO_FEATURES
    encoder, reader = TargetStatistics.of(data, _SMOOTHING).standardized(), PartReader(data.table)
    fractions, originals = encoder.weights / encoder.weights.sum(), find_originals(data)
    merged, is_original = encoder, None
    if originals is not None:
        summed = np.bincount(originals, encoder.weights, len(fractions)).astype(np.float64)
        merged = replace(encoder, weights=summed)
        is_original = merged.weights > 0
    orders = merged.draw_orders(_N_ORDERS, seed)
    lookups, columns = [], []
    for parts in groups:
        categories, codes = Categories.learn(parts, reader)
        means = encoder.ordered_means(codes, categories.n_codes, orders)
        means = means if originals is None else means.take(originals, axis=1)
        variances = (np.square(means - encoder.targets.T) * fractions).sum(axis=1, keepdims=True)
        steps = np.sqrt(np.maximum(variances, 1e-12)) / _STEPS_PER_DEVIATION
        counts = np.bincount(codes, is_original, categories.n_codes + 1).astype(np.float64)
        known = _round(encoder.learn(categories, codes).means / steps)
        lookups.append(Lookup(categories, known, _round_counts(counts)))
        # A training row does not count itself, since a new row is not in the counts either.
        columns += [*_round(means / steps), _round_counts(counts.take(codes) - 1)]
    return DerivedFeatures(tuple(lookups), tuple(columns))


def resume_features(
    data: TrainingData, earlier: Sequence[DerivedColumns], n_active: int, seed: int
) -> tuple[DerivedFeatures, int]:
    """Return a warm start's derived columns, and how many of the first only earlier trees use.

    Earlier trees need the lookups that they were grown on. If the rows have changed, those lookups
    are retired, and new trees get fresh ones.
    """
    active = earlier[len(earlier) - n_active :]
    lookups = [each for each in active if isinstance(each, Lookup)]
    fresh = learn_statistics(data, [lookup.categories.parts for lookup in lookups], seed)
    is_same = all(map(Lookup.equals, cast(Sequence[Lookup], fresh.definitions), lookups))
    retired = DerivedFeatures.apply(earlier[: len(earlier) - n_active * is_same], data.table)
    others = DerivedFeatures.apply(active[len(lookups) :], data.table)
    return retired + fresh + others, len(retired.columns)


def _round(values: Floats) -> NDArray[np.float32]:
    return values.round().astype(np.float32)


def _round_counts(counts: Floats) -> NDArray[np.float32]:
    """Return about twice the binary logarithm of each count, as a whole number."""
    return np.frexp(np.square(1 + counts))[1].astype(np.float32)
