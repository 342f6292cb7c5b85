"""Ordered target statistics, as in CatBoost (Prokhorenkova et al., 2018), and counts.

A training row gets the mean target of the rows of its category that come before it in a random
order, so it never sees its own label. A new row gets the mean of all the training rows. Copies
of a row, and the rows of one group, take their place in the order together, so they do not see
each other's labels either. In a time series, a row sees only the rows of earlier periods.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from treelearn._data.sampling.duplicates import find_originals
from treelearn._data.sampling.folds import make_cross_fitting_folds
from treelearn._data.training import TrainingData
from treelearn._model.features.lookups import Categories, Codes, Floats, Lookup, Part, PartReader
from treelearn._train.features.derived_features import NO_FEATURES, DerivedFeatures
from treelearn._train.features.target_encoding import Rows, TargetStatistics

_N_ORDERS, _SMOOTHING = 4, 1.0
# In a time series, the statistics are brought up to date this often within each split. After every
# row would be too often: a new row never knows the targets of the rows just before it.
_N_BLOCKS = 4
# The standard deviation of the targets around their means is this many rounding steps.
_STEPS_PER_DEVIATION = 4
# Up to this many classes have a column of means each. More classes have this many between them.
_MAX_CLASS_COLUMNS = 10
# Trees learn what a new category means if this many training rows are alone in theirs. For a
# combination one such row is enough, since it shows that known values make new combinations too.
_MIN_LONE_ROWS = 20


def learn_statistics(
    data: TrainingData, column_sets: Sequence[Sequence[Part]], seed: int
) -> DerivedFeatures:
    """Return the mean targets and the counts for each set of columns, rounded to whole steps.

    Without rounding, the rows of a large category would differ only by their place in the order,
    which tells a little about their own labels. A tree would learn that, and fail on new rows. For
    the same reason the counts are of distinct rows: a weight, or a number of copies, may depend on
    the label.
    """
    if not column_sets:
        return NO_FEATURES
    encoder = TargetStatistics.of(data, _SMOOTHING, _make_class_codes(data)).standardized()
    encoder, reader = replace(encoder, originals=find_originals(data)), PartReader(data.table)
    fractions = encoder.weights / encoder.weights.sum()
    folds = None
    if data.is_time_series:
        folds = [fold.to_rows() for fold in make_cross_fitting_folds(data, seed, _N_BLOCKS)]
    orders = encoder.draw_orders(_N_ORDERS if folds is None else 0, seed)
    lookups, columns = [], []
    for parts in column_sets:
        categories, codes = Categories.learn(parts, reader)
        is_first = encoder.find_first_copies(codes) == np.arange(len(codes))
        counts = np.bincount(codes[is_first], minlength=categories.n_codes + 1).astype(np.float64)
        if folds is None:
            means = encoder.ordered_means(codes, categories.n_codes, orders)
            # A training row does not count itself, since a new row is not in the counts either.
            own_counts, n_lone = counts.take(codes) - 1, int(np.count_nonzero(counts == 1))
        else:
            means = encoder.out_of_fold_means(codes, categories.n_codes, folds)
            own_counts = _count_earlier(codes, is_first, folds)
            n_lone = sum(int((own_counts[held] == 0).sum()) for _, held in folds)
        variances = (np.square(means - encoder.targets.T) * fractions).sum(axis=1, keepdims=True)
        steps = np.sqrt(np.maximum(variances, 1e-12)) / _STEPS_PER_DEVIATION
        learned = encoder.learn(categories, codes)
        lookup = Lookup(categories, _round(learned.means / steps), _round_counts(counts))
        if n_lone < (_MIN_LONE_ROWS if len(parts) == 1 else 1):
            _fill_with_medians(lookup, cast(Floats, learned.counts))
        lookups.append(lookup)
        columns += [*_round(means / steps), _round_counts(own_counts)]
    return DerivedFeatures(tuple(lookups), tuple(columns))


def _count_earlier(
    codes: Codes, is_counted: NDArray[np.bool_], folds: Sequence[tuple[Rows, Rows]]
) -> Floats:
    """Return the count of each row's category in the earlier rows, scaled to the whole table.

    The count in the whole table would tell how common a category is going to be. An unscaled count
    would rise with time, and so be higher for every new row than it was in training.
    """
    counts, n_codes = np.zeros(len(codes)), int(codes.max()) + 1
    for earlier, held in folds:
        found = np.bincount(codes[earlier], is_counted[earlier], n_codes)
        counts[held] = found[codes[held]] * (is_counted.sum() / max(found.sum(), 1))
    return counts


def _make_class_codes(data: TrainingData) -> Floats | None:
    """Return a code of zeros and ones for each of many classes, or None if there are few.

    As with error-correcting output codes (Dietterich and Bakiri, 1995), each digit divides the
    classes in two, and a category's means of the digits tell which classes it has.
    """
    if data.labels is None or (n_classes := data.labels.n_classes[0]) <= _MAX_CLASS_COLUMNS:
        return None
    n_digits = max(_MAX_CLASS_COLUMNS, int(n_classes).bit_length())
    numbers = np.random.default_rng(0).choice(2**n_digits, n_classes, replace=False)
    return (numbers[:, None] >> np.arange(n_digits) & 1).astype(np.float64)


def _fill_with_medians(lookup: Lookup, weights: Floats) -> None:
    """Give the codes that have no training rows the values of the median training row.

    They are those of a missing value, and of a category or a combination that is new. Every split
    then sends such a row with the majority, whereas a count of 0 would lie below all the others.
    """
    for values in lookup.tables:
        order = np.argsort(values)
        running = weights[order].cumsum()
        values[weights == 0] = values[order[running.searchsorted(running[-1] / 2)]]


def _round(values: Floats) -> NDArray[np.float32]:
    return values.round().astype(np.float32)


def _round_counts(counts: Floats) -> NDArray[np.float32]:
    """Return about twice the binary logarithm of each count, as a whole number."""
    return np.frexp(np.square(1 + counts))[1].astype(np.float32)
