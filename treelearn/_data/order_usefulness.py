"""Test whether the order of a column's values matters to the target.

Whole numbers and ordered categories may be codes, whose order means nothing. `is_order_useful`
tells from a summary of the target by value, `TargetMoments`, which partitions of a table can pool.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct
from scipy.special import betainc

Floats = NDArray[np.float64]

# These limits bound the size of a summary. Further classes are merged with the first ones.
_MAX_CLASSES, _MAX_OUTPUTS = 16, 32
# An effect or a zigzag is taken as real from this many standard errors.
_SIGNIFICANT_SCORE = 3.0
# Unless a trend speaks against it, a zigzag needs only this score.
_WEAK_SCORE = 0.3
# A zigzag is large if it accounts for this fraction of the variance of the effects.
_MIN_ZIGZAG_FRACTION = 0.25
# A trend must be at least this improbable by chance.
_TREND_LEVEL = 0.02
#: A column has few values if it has at most this many.
FEW_VALUES = 8
# With fewer rows per value than this, too few values repeat for their effects to be learned.
_MIN_MEAN_COUNT = 1.25
# A value with this many rows can be learned without the help of its neighbours.
_FREQUENT_COUNT = 5


@dataclass(frozen=True, slots=True)
class TargetMoments:
    """The count, the mean target and the spread of the target for each value of a column.

    A class is an output that is 0 or 1. `means` and `squares` have the shape (n_values, n_outputs).
    """

    counts: Floats
    means: Floats
    #: These are the sums of the squared deviations from `means`.
    squares: Floats
    has_classes: bool

    @classmethod
    def of(
        cls,
        codes: NDArray[np.integer],
        n_values: int,
        targets: NDArray[Any],
        n_classes: tuple[int, ...],
        counts: Floats | None,
    ) -> Self:
        """Summarise rows by their codes, and leave out those whose code is negative.

        `targets` is as in `TrainingData`, and `n_classes` is empty for a regression. `counts` is
        the number of copies that each row stands for, or None if that is 1.
        """
        counts = np.ones(len(codes)) if counts is None else counts
        outputs = islice(_list_outputs(targets, n_classes), _MAX_OUTPUTS)
        return cls(*_pool(codes, n_values, counts, zip(outputs, repeat(0.0))), bool(n_classes))

    def pool(self, groups: NDArray[np.integer], n_groups: int) -> Self:
        """Merge the values that have the same group, and leave out those of a negative group."""
        outputs = zip(self.means.T, self.squares.T, strict=True)
        return type(self)(*_pool(groups, n_groups, self.counts, outputs), self.has_classes)


def _list_outputs(targets: NDArray[Any], n_classes: tuple[int, ...]) -> Iterator[NDArray[Any]]:
    if not n_classes:
        yield from targets.T
    for classes, count in zip(targets.T, n_classes, strict=False):
        merged = classes % _MAX_CLASSES
        yield from (merged == each for each in range(min(count, _MAX_CLASSES)))


def _pool(
    groups: NDArray[np.integer], n_groups: int, counts: Floats, outputs: Iterable[tuple[Any, Any]]
) -> tuple[Floats, Floats, Floats]:
    """Return the moments of groups, given each output's means and squares for their members."""
    slots = np.where(groups < 0, n_groups, groups).astype(np.intp)
    totals = np.bincount(slots, counts, n_groups + 1)
    divisors, means, squares = np.where(totals > 0, totals, 1), [], []
    for own_means, own_squares in outputs:
        means.append(np.bincount(slots, counts * own_means, n_groups + 1) / divisors)
        deviations = own_squares + counts * (own_means - means[-1][slots]) ** 2
        squares.append(np.bincount(slots, deviations, n_groups + 1))
    return totals[:-1], np.transpose(means)[:-1], np.transpose(squares)[:-1]  # type: ignore[return-value]


def is_order_useful(moments: TargetMoments, *, looks_like_codes: bool) -> bool:
    """Return whether a column should be split by thresholds, given its moments in ascending order.

    It should, unless its values have effects on the target that zigzag along the order. A column
    that `looks_like_codes` must also show a trend.
    """
    counts, (means, squares) = moments.counts, _standardise(moments)
    if len(counts) < 3 or not means.any():
        return not looks_like_codes
    # A value's mean varies by its own effect and by the noise of its rows.
    effect_variance = np.clip(
        _measure_effects(counts, means, squares).sum() / max((counts - 1).sum(), 1), 0, 1
    )
    variances = effect_variance + (1 - effect_variance) / counts
    means = means - np.average(means, axis=0, weights=1 / variances)
    scores = means / np.sqrt(variances)[:, None]
    covariance = scores.T @ scores
    n_dimensions = np.trace(covariance / np.linalg.norm(covariance)) ** 2

    # Two thresholds isolate any one value, such as a sentinel, so the largest effect is left out.
    effects = _measure_effects(counts, means, squares)
    standard_error = math.sqrt(2 * (1 - 1 / counts).sum() / n_dimensions)
    has_effects = effects.sum() - effects.max() > _SIGNIFICANT_SCORE * standard_error
    trend_chance = _test_trend(scores, n_dimensions)
    if not has_effects or counts.mean() < _MIN_MEAN_COUNT:
        return not looks_like_codes or trend_chance < _TREND_LEVEL

    zigzag_score, zigzag_variance = _measure_zigzag(counts, means, squares, variances)
    is_large = zigzag_variance > _MIN_ZIGZAG_FRACTION * effect_variance
    # The more codes there are, the more it costs to see a trend in them by mistake.
    if trend_chance >= min(_TREND_LEVEL, 0.2 / len(counts)):
        # Among few values even a perfect trend could be chance, so the zigzag must be large.
        zigzags = is_large if len(counts) <= FEW_VALUES else zigzag_score > _WEAK_SCORE
        return not (looks_like_codes or zigzags)
    # Categories would lose the trend, which only frequent values can do without.
    can_lose_trend = looks_like_codes or np.median(counts) >= _FREQUENT_COUNT
    return not (can_lose_trend and is_large and zigzag_score > _SIGNIFICANT_SCORE)


def _standardise(moments: TargetMoments) -> tuple[Floats, Floats]:
    """Return the means and the squares of a target that has mean 0 and a total variance of 1.

    The outputs of a regression count equally, whatever their units.
    """
    counts = moments.counts
    centre = np.average(moments.means, axis=0, weights=counts)
    means = moments.means - centre
    variances = (counts @ means**2 + moments.squares.sum(axis=0)) / counts.sum()
    # The means of a constant output differ by their rounding errors.
    varies = np.sqrt(variances) > 1e-13 * np.abs(centre)
    variances = variances[varies]
    scales = variances.sum() if moments.has_classes else variances * len(variances)
    return means[:, varies] / np.sqrt(scales), moments.squares[:, varies] / scales


def _measure_effects(counts: Floats, means: Floats, squares: Floats) -> Floats:
    """Return for each value the sum of the products of its rows' targets in pairs, over its count.

    This is 0 on average if the value has no effect, however heavy the tails of the target are.
    """
    return (counts - 1) * (means**2).sum(axis=1) - squares.sum(axis=1) / counts


def _test_trend(scores: Floats, n_dimensions: float) -> float:
    """Return the chance that values in a random order would have scores as smooth as these.

    This is Neyman's smooth test. In a random order, the fraction of the variance that lies in the
    slowest cosines has a beta distribution. It is tested for 1, 2, 4 and more of them.
    """
    variances = (dct(scores, axis=0, norm="ortho")[1:] ** 2).sum(axis=1).cumsum()
    n_slow = 2 ** np.arange((len(variances) // 2).bit_length())
    n_fast = len(variances) - n_slow
    fast_fractions = 1 - variances[n_slow - 1] / variances[-1]
    chances = betainc(n_fast * n_dimensions / 2, n_slow * n_dimensions / 2, fast_fractions)
    return float(chances.min()) * len(chances)


def _measure_zigzag(
    counts: Floats, means: Floats, squares: Floats, variances: Floats
) -> tuple[float, float]:
    """Return how far values stand out from both neighbours, as a score and as a variance.

    The product of a mean's differences from its two neighbours, less its noise, is never positive
    on a slope, however steep. For effects in a random order, it is their variance on average.
    """
    inner = slice(1, -1)
    noise = squares[inner] / (counts * (counts - 1).clip(min=1))[inner, None]
    products = (means[inner] - means[:-2]) * (means[inner] - means[2:]) - noise
    if len(counts) <= FEW_VALUES:
        # One peak is no zigzag, and each class has one if the classes follow the order.
        products[products.argmax(axis=0), np.arange(products.shape[1])] = 0
    weights = (1 - 1 / counts[inner]) / (variances[:-2] + variances[inner] + variances[2:])
    terms = weights * products.sum(axis=1)
    if not terms.any():
        return 0.0, 0.0
    return float(terms.sum() / np.linalg.norm(terms)), float(terms.sum() / weights.sum())
