"""Learn a category's mean target, and give each training row a mean without its own label."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.training import TrainingData
from treelearn._model.features.lookups import Categories, Codes, Floats, Lookup
from treelearn._runtime.seeds import derive_seed
from treelearn._train.features.target_statistics import add_running_means, draw_order

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class TargetStatistics:
    """Computes smoothed mean targets: (sum + smoothing * prior) / (count + smoothing).

    Its methods return arrays of the shape (n_outputs, n_rows), or (n_outputs, n_codes).
    """

    #: The shape is (n_rows, n_outputs). Two classes have one indicator, and more have one each.
    targets: Floats
    weights: Floats
    prior: Floats
    smoothing: float

    @classmethod
    def of(cls, data: TrainingData, smoothing: float) -> Self:
        targets = data.targets
        if data.labels is not None:
            n_classes = data.labels.n_classes[0]
            targets = (targets == np.arange(n_classes == 2, n_classes)).astype(np.float64)
        weights = np.ones(len(targets)) if data.weights is None else data.weights
        fractions = weights[:, None] / weights.sum()
        prior = targets[0] + ((targets - targets[0]) * fractions).sum(axis=0)
        return cls(targets, weights, prior, smoothing)

    def spread(self, rows: NDArray[np.integer], n_rows: int) -> Self:
        """Return a copy with `n_rows` rows. Its own go to `rows`, and the rest have no weight."""
        targets, weights = np.tile(self.prior, (n_rows, 1)), np.zeros(n_rows)
        targets[rows], weights[rows] = self.targets, self.weights
        return replace(self, targets=targets, weights=weights)

    def standardized(self) -> Self:
        """Return a copy whose targets lie from -1 to 1 around 0, so that no square overflows."""
        offsets = self.targets / 2 - self.prior / 2
        spans = np.abs(offsets).max(axis=0)
        return replace(self, targets=offsets / np.where(spans, spans, 1), prior=0 * self.prior)

    def learn(self, categories: Categories, codes: Codes) -> Lookup:
        """Return the means of all the rows. A last entry, the prior, serves unseen categories."""
        n_codes = categories.n_codes + 1
        counts = np.bincount(codes, self.weights, n_codes).astype(np.float64)
        return Lookup(categories, self._average(codes, n_codes, slice(None)), counts)

    def ordered_means(self, codes: Codes, n_codes: int, orders: Sequence["Order"]) -> Floats:
        """Return each row's mean over the earlier rows of its category, averaged over orders."""
        sums = np.zeros((len(self.prior), len(codes)))
        for order in orders:
            add_running_means(
                codes, *order.arrays, self.prior, self.smoothing, n_codes, order.rows, sums
            )
        sums /= len(orders)
        sums += self.prior[:, None]
        return sums

    def out_of_fold_means(
        self, codes: Codes, n_codes: int, folds: Iterable[tuple[Rows, Rows]]
    ) -> Floats:
        """Return each held-out row's mean over its fold's training rows, or else the prior."""
        means = np.repeat(self.prior[:, None], len(codes), axis=1)
        for train, test in folds:
            means[:, test] = self._average(codes, n_codes, train).take(codes[test], axis=1)
        return means

    def draw_orders(self, n_orders: int, seed: int) -> list["Order"]:
        seeds = (derive_seed(seed, index) for index in range(n_orders))
        return [Order(self, draw_order(len(self.weights), each)) for each in seeds]

    @cached_property
    def _weighted_deviations(self) -> Floats:
        return np.ascontiguousarray(((self.targets - self.prior) * self.weights[:, None]).T)

    def _average(self, codes: Codes, n_codes: int, rows: Rows | slice) -> Floats:
        codes = codes[rows].astype(np.intp)
        divisors = np.bincount(codes, self.weights[rows], n_codes) + self.smoothing
        sums = np.array(
            [np.bincount(codes, each[rows], n_codes) for each in self._weighted_deviations]
        )
        return self.prior[:, None] + sums / np.where(divisors, divisors, 1)


class Order:
    """An order of the rows, with their targets and weights in that order, for all columns."""

    def __init__(self, encoder: TargetStatistics, rows: Rows) -> None:
        self.rows = rows
        weights = encoder.weights
        weights = weights if weights.min() == weights.max() else weights.take(rows)
        self.arrays = encoder.targets.take(rows, axis=0), weights
