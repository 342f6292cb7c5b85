"""Decide how likely each row is to enter a tree's bag, and what it counts for there.

Weights decide which rows a bag favours, but never how many rows it holds. So a forest's trees are
as diverse with large weights as with none. A row that is drawn less often than its size asks for
makes up for that by counting for more at each draw.
"""

import hashlib
import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.heavy_rows import shrink_heavy_rows
from treelearn._data.sampling.bootstrap import BootstrapSampler
from treelearn._data.training import TrainingData
from treelearn._data.weights import class_factors, clip_outliers, divide_weights, round_to_bits

Floats = NDArray[np.float64]

# In a table with fewer rows than this, a bag draws as many times as the sizes add up to, up to this
# number. The counts of a tiny table then give exactly the forest that copies of its rows would.
_TINY_TABLE_DRAWS = 128
# A class weight multiplies a row's draws by at most this, so that some trees leave the row out.
_MAX_CLASS_RATE = 3.0
# This fraction of the rows appears in a bootstrap sample.
_DRAWN_FRACTION = 1 - 1 / math.e
_DRAW_SIZE_BITS = 30


@dataclass(frozen=True, slots=True)
class Bags:
    """The samples of one table's rows. A bag is given as the size that each row has in it."""

    sampler: BootstrapSampler
    #: These are the sample weights without class weights. None stands for all ones.
    sizes: Floats | None
    #: A bootstrap sample draws each row this often on average, before class weights. It is None if
    #: `sizes` is.
    rates: Floats | None
    #: These are the rows' class weights, scaled to a mean of 1. It is None if they are all equal.
    class_factors: Floats | None
    #: Classes are balanced on the sizes times these factors, so that no outlier drowns its class.
    shrinkage: Floats | float = 1.0

    @classmethod
    def of(cls, data: TrainingData, sampler: BootstrapSampler, class_weight: Any) -> Self:
        rates = None if data.sizes is None else _find_rates(data.sizes)
        if data.labels is None or class_weight is None:
            return cls(sampler, data.sizes, rates, None)
        shrunk = shrink_heavy_rows(data).sizes
        shrinkage = 1.0 if shrunk is None or data.sizes is None else shrunk / data.sizes
        factors = class_factors(class_weight, data.labels, data.targets, shrunk)
        factors = divide_weights(factors, float(np.average(factors, weights=rates)))
        return cls(sampler, data.sizes, rates, None if (factors == 1).all() else factors, shrinkage)

    def restricted_to(self, is_allowed: NDArray[np.bool_]) -> Self:
        """Return bags that hold only the rows that a mask allows."""
        sizes, rates = (
            np.where(is_allowed, 1.0 if each is None else each, 0.0)
            for each in (self.sizes, self.rates)
        )
        return replace(self, sizes=sizes, rates=rates)

    def with_copies_as_one(self, rows: NDArray[np.intp]) -> Self:
        """Return bags that draw each of these distinct rows and its copies as often as one row."""
        ones = np.ones(len(self.sampler.order))
        sizes, rates = (ones if each is None else each for each in (self.sizes, self.rates))
        n_equal = ones.copy()
        n_equal[rows] = self.sampler.merge(None)[rows]
        if rates.sum() <= _TINY_TABLE_DRAWS or n_equal.max() == 1:
            return self
        rates = rates / n_equal[self.sampler.first_equal]
        return replace(self, sizes=sizes, rates=rates * max(_TINY_TABLE_DRAWS / rates.sum(), 1))

    def count_draws(self, max_samples: float | None) -> int:
        """Return the number of draws of a bootstrap sample, for a forest's ``max_samples``."""
        if isinstance(max_samples, int | np.integer):
            return int(max_samples)
        rates = self._class_weighted_rates()
        total = len(self.sampler.order) if rates is None else rates.sum()
        # The margin keeps the rounding of the rates from costing a draw.
        return max(int((max_samples or 1.0) * total * (1 + 1e-10) + 1e-6), 1)

    def draw_rows(self, max_samples: float | None, seed: int) -> Floats:
        """Return how often a bootstrap sample draws each row."""
        return self.sampler.draw(self._class_weighted_rates(), self.count_draws(max_samples), seed)

    def bootstrap(self, max_samples: float | None, seed: int) -> Floats:
        """Draw a bag with replacement, with probabilities in proportion to the rows' weights."""
        counts, rates = self.draw_rows(max_samples, seed), self._class_weighted_rates()
        if rates is None:
            return counts
        size_per_draw = (1.0 if self.sizes is None else self.sizes) / rates
        if isinstance(max_samples, int | np.integer) and self.rates is not None:
            # A number of rows is also the size of the bag, however large the counts are.
            size_per_draw /= (self.sizes / self.rates).min()
        # Sums of short numbers are exact, so the order of the rows cannot break a tie.
        return counts * round_to_bits(size_per_draw, _DRAW_SIZE_BITS)

    def subsample(self, seed: int) -> Floats:
        """Draw a bag without replacement, which has about the rows of a bootstrap sample."""
        copies = self.sampler.merge(self.rates)
        chances = self._find_class_chances() * -np.expm1(-np.minimum(copies, 1))
        return self._keep(copies, chances, _DRAWN_FRACTION, seed)

    def take_all(self, seed: int) -> Floats | None:
        """Return a bag of all the rows, except that class weights thin out the lighter classes.

        A tree that is grown until its leaves are pure would otherwise all but ignore class weights.
        """
        if self.class_factors is None:
            return self.sizes
        return self._keep(self.sampler.merge(self.rates), self._find_class_chances(), 1.0, seed)

    def scoring_weights(self) -> Floats:
        """Return the rows' weights in a held-out score, which no outlier decides alone."""
        rates = np.ones(len(self.sampler.order)) if self.rates is None else self.rates
        return rates if self.class_factors is None else rates * self.class_factors

    def digest(self, max_samples: float | None) -> str:
        """Return a digest that is equal wherever `bootstrap` draws the same rows from a seed."""
        digest, rates = hashlib.sha256(self.sampler.order.data), self._class_weighted_rates()
        digest.update(b"" if rates is None else rates.tobytes())
        return f"{self.count_draws(max_samples)} {digest.hexdigest()}"

    def _class_weighted_rates(self) -> Floats | None:
        """Return how often a bootstrap sample draws each row on average."""
        if self.class_factors is None:
            return self.rates
        factors = np.minimum(self.class_factors, _MAX_CLASS_RATE)
        return factors if self.rates is None else factors * self.rates

    def _find_class_chances(self) -> Floats:
        """Return the chance that a bootstrap has a row, relative to that of the heaviest class."""
        if self.class_factors is None:
            return np.ones(len(self.sampler.order))
        chances = -np.expm1(-self.class_factors)
        return chances / chances.max()

    def _keep(self, copies: Floats, chances: Floats, fraction: float, seed: int) -> Floats:
        """Keep each copy of a row by its chance, so that `fraction` of its size is expected."""
        kept, sizes = self.sampler.subsample(copies, chances, seed), self.sampler.merge(self.sizes)
        if not kept.any():
            return sizes
        return sizes * kept * np.divide(fraction, chances, out=np.zeros_like(kept), where=kept > 0)


def _find_rates(sizes: Floats) -> Floats:
    """Return rates in proportion to the sizes, except that no outlier takes most of the draws."""
    if sizes.sum() <= _TINY_TABLE_DRAWS:
        return sizes
    clipped = clip_outliers(sizes)
    n_draws = max(len(sizes), min(clipped.sum(), _TINY_TABLE_DRAWS))
    return clipped * (n_draws / clipped.sum())
