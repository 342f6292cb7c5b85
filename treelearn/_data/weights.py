"""Read sample weights and class weights.

*Sizes* are the sample weights without the class weights. They are what ``min_samples_leaf`` counts.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.errors import InputError, show
from treelearn._data.group_by import is_group_by
from treelearn._data.labels import Labels, as_keys
from treelearn._data.parameters import Real
from treelearn._data.table import Table
from treelearn._data.targets import open_vectors, read_finite_numbers

Weights = NDArray[np.float64]

_CLASS_WEIGHT = Real(0.0)
# The least positive class weight is scaled to 1, unless the largest would then exceed this.
_MAX_CLASS_WEIGHT = 1000
# Whole numbers whose median is below this are counts on any table.
_COUNT_MEDIAN = 10
# Every float64 above this is whole, so being whole says nothing about it.
_MAX_COUNT = 2.0**53
# An outlier weighs more than this many times any ordinary row, and more than this fraction of all
# of them together.
_OUTLIER_RATIO, _OUTLIER_FRACTION = 10, 0.05
_MAX_OUTLIERS = 100
#: Outliers drown the other rows if together they weigh more than this many times as much.
DROWNING_RATIO = 10
# A relative size keeps this many bits, and stays within this ratio of 1 so that its square is safe.
_SIZE_BITS, _MAX_RATIO = 36, 1e100


def read_sample_weights(sample_weight: Any, n_rows: int) -> Weights:
    """Return one finite, non-negative weight for each row. A scalar applies to every row."""
    if isinstance(sample_weight, int | float | np.number):
        sample_weight = np.full(n_rows, sample_weight)
    vectors, n_dimensions = open_vectors(sample_weight, "sample_weight", n_rows)
    if n_dimensions != 1:
        raise ValueError("sample_weight must be a 1D array or a scalar, but it has 2 dimensions.")
    weights = read_finite_numbers(vectors[0], "sample_weight")
    if weights.min() < 0:
        raise ValueError(
            f"Negative values are not allowed in sample_weight, but row {weights.argmin()} "
            f"has {weights.min():g}."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero. At least one must be positive.")
    check_total(weights)
    return weights


def check_total(weights: Weights) -> None:
    """Refuse weights whose sum overflows."""
    with np.errstate(over="ignore"):
        if not np.isfinite(weights.sum()):
            raise ValueError("The weights add up to more than float64 holds. Scale them down.")


@dataclass(frozen=True, slots=True)
class WeightSummary:
    """All that decides how some positive weights become sizes. Summaries of parts can be merged."""

    n_rows: int
    are_whole: bool
    #: This many weights are below `_COUNT_MEDIAN`.
    n_small: int
    #: These are the largest weight below `_COUNT_MEDIAN`, and the smallest of the others.
    largest_small: float
    smallest_large: float
    #: These are the largest weights in descending order, one more than can be outliers.
    heaviest: Weights
    #: This is the sum of the weights that are not in `heaviest`.
    light_total: float

    @classmethod
    def of(cls, weights: Weights) -> Self:
        is_small = weights < _COUNT_MEDIAN
        return cls(
            len(weights),
            bool(weights.max() <= _MAX_COUNT and (weights == np.floor(weights)).all()),
            int(np.count_nonzero(is_small)),
            float(weights.max(where=is_small, initial=0)),
            float(weights.min(where=~is_small, initial=np.inf)),
            *_separate_heaviest(weights),
        )

    def merge(self, other: Self) -> Self:
        heaviest, light_total = _separate_heaviest(np.r_[self.heaviest, other.heaviest])
        return type(self)(
            self.n_rows + other.n_rows,
            self.are_whole and other.are_whole,
            self.n_small + other.n_small,
            max(self.largest_small, other.largest_small),
            min(self.smallest_large, other.smallest_large),
            heaviest,
            self.light_total + other.light_total + light_total,
        )

    def are_counts(self, is_from_group_by: Callable[[], bool]) -> bool:
        """Return whether the weights count copies. The callable is asked only if that decides."""
        if 2 * self.n_small == self.n_rows:
            has_small_median = self.largest_small + self.smallest_large < 2 * _COUNT_MEDIAN
        else:
            has_small_median = 2 * self.n_small > self.n_rows
        return self.are_whole and (has_small_median or is_from_group_by())

    @property
    def ceiling(self) -> float:
        """The weight above which a row is an outlier.

        Only the heaviest few rows can be outliers: the square root of the number of rows at most.
        They must far outweigh each of the others, and be a notable fraction of the others' total.
        """
        others = self.heaviest[min(math.isqrt(self.n_rows), len(self.heaviest) - 1) :]
        total = self.light_total + float(others.sum())
        # The margin keeps rounding from deciding about a weight that is exactly at the ceiling.
        return max(_OUTLIER_RATIO * float(others[0]), _OUTLIER_FRACTION * total) * (1 + 1e-9)

    @property
    def unit(self) -> float:
        """The relative weight that has a size of 1, which is the mean without the outliers."""
        is_outlier = self.heaviest > self.ceiling
        total = self.light_total + float(self.heaviest[~is_outlier].sum())
        return total / (self.n_rows - int(is_outlier.sum()))


def _separate_heaviest(weights: Weights) -> tuple[Weights, float]:
    """Return the `heaviest` and the `light_total` of a summary."""
    n_light = max(len(weights) - _MAX_OUTLIERS - 1, 0)
    parted = np.partition(weights, n_light)
    return -np.sort(-parted[n_light:]), float(parted[:n_light].sum())


def as_sizes(weights: Weights | None, table: Table, targets: NDArray[Any]) -> Weights | None:
    """Return the sizes that positive weights stand for, or None if all of them are 1.

    Whole numbers are counts if their median is small, or if the table comes from a group-by. Counts
    are sizes as they stand. All other weights are relative, and are divided by their mean.
    """
    if weights is None:
        return None
    summary = WeightSummary.of(weights)
    if not summary.are_counts(lambda: is_group_by(table, targets)):
        weights = divide_weights(weights, summary.unit)
    return None if (weights == 1).all() else weights


def divide_weights(weights: Weights, unit: float) -> Weights:
    """Return positive weights as multiples of `unit`.

    The last bits are rounded off, because they depend on the scale in which the weights were given.
    """
    with np.errstate(over="ignore"):
        return round_to_bits((weights / unit).clip(1 / _MAX_RATIO, _MAX_RATIO), _SIZE_BITS)


def round_to_bits(weights: Weights, n_bits: int) -> Weights:
    """Round each weight to a number of significant bits."""
    mantissas, exponents = np.frexp(weights)
    return np.ldexp(np.rint(mantissas * 2.0**n_bits), exponents - n_bits)


def clip_outliers(weights: Weights) -> Weights:
    """Return the weights with any outliers lowered to the ceiling, or the same array if none is."""
    summary = WeightSummary.of(weights)
    ceiling = summary.ceiling
    return weights if summary.heaviest[0] <= ceiling else np.minimum(weights, ceiling)


def clip_drowning(weights: Weights | None) -> Weights | None:
    """Return `clip_outliers` of the weights, but only if the outliers hold nearly all of them.

    This serves estimates that should describe the table, while counts still equal copies elsewhere.
    """
    if weights is None:
        return None
    clipped = clip_outliers(weights)
    return clipped if weights.sum() > DROWNING_RATIO * clipped.sum() else weights


def class_factors(
    class_weight: Any, labels: Labels, codes: NDArray[np.int32], weights: Weights | None
) -> Weights:
    """Return each row's class weight. With several outputs, it is the product over them."""
    n_outputs = len(labels.classes)
    if not isinstance(class_weight, str):
        class_weight = [class_weight] if isinstance(class_weight, Mapping) else class_weight
        if len(class_weight) != n_outputs:
            raise InputError(
                "For multi-output, class_weight should be a list of dicts, one for each output, "
                f"or 'balanced'. Got {len(class_weight)} for {n_outputs} outputs."
            )
    factors = np.ones(len(codes))
    for output, classes in enumerate(labels.classes):
        if isinstance(class_weight, str):
            by_class = balancing_factors(np.bincount(codes[:, output], weights, len(classes)))
        else:
            by_class = _weights_from_dict(class_weight[output], classes)
        factors *= by_class[codes[:, output]]
    if not factors.any():
        raise ValueError("class_weight is zero for every row. At least one must be positive.")
    return factors


def balancing_factors(totals: NDArray[Any]) -> Weights:
    """Return the factors that equalise the classes' total weights and preserve their sum.

    A class that has no weight gets a factor of 0.
    """
    total_per_class = totals.sum() / np.count_nonzero(totals)
    return np.divide(total_per_class, totals, out=np.zeros(len(totals)), where=totals > 0)


def _weights_from_dict(weight_of: Any, classes: NDArray[Any]) -> Weights:
    """Return the weight of each class, which is 1 if the dict lacks it, in a standard scale."""
    if not isinstance(weight_of, Mapping) or not all(
        map(_CLASS_WEIGHT.accepts, weight_of.values())
    ):
        raise InputError(
            f"The 'class_weight' parameter must map each class to {_CLASS_WEIGHT}. "
            f"Got {show(weight_of)} instead."
        )
    labels = as_keys(classes)
    unweighted = [label for label in labels if label not in weight_of]
    # An unknown key may be a class that this fold lacks. If a class is also left without a weight,
    # the key is taken for a typo.
    if unweighted and len(labels) - len(unweighted) < len(weight_of):
        raise ValueError(
            f"The classes, {show(unweighted)}, are not in class_weight, which has "
            f"{show(list(weight_of))}."
        )
    factors = np.array([weight_of.get(label, 1.0) for label in labels], dtype=np.float64)
    # Only their ratios are meant, but a booster's penalties are in units of weight.
    least = factors.min(where=factors > 0, initial=np.inf)
    return factors / max(least, factors.max() / _MAX_CLASS_WEIGHT)
