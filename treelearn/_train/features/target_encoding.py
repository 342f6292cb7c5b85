"""Learn a category's mean target, and give each training row a mean without its own label."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.sampling.splitting import find_first_rows
from treelearn._data.training import TrainingData
from treelearn._model.features.lookups import Categories, Codes, Floats, Lookup
from treelearn._runtime.seeds import derive_seed
from treelearn._train.features.target_statistics import add_running_means, draw_order

Rows = NDArray[np.intp]
#: A scheme is given each row's code and the number of codes. It returns each row's means.
Scheme = Callable[["TargetStatistics", Codes, int], Floats]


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
    #: This is the first row of each row's group or copies, or None if each row is on its own.
    originals: Rows | None = None

    @classmethod
    def of(cls, data: TrainingData, smoothing: float, class_codes: Floats | None = None) -> Self:
        """Take the targets of `data`. `class_codes` gives each class other targets, in a row."""
        targets = data.targets
        if class_codes is not None:
            targets = class_codes[targets[:, 0]]
        elif data.labels is not None:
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
        return replace(self, targets=targets, weights=weights, originals=None)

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
        """Return each row's mean over the earlier rows of its category, averaged over orders.

        Copies take the mean of the first among them, and so never see each other's labels.
        """
        sums = np.zeros((len(self.prior), len(codes)))
        for order in orders:
            # An order keeps the arrays of the statistics that drew it, for all their columns.
            arrays = (order if order.encoder is self else Order(self, order.rows)).arrays
            add_running_means(codes, *arrays, self.prior, self.smoothing, n_codes, order.rows, sums)
        sums /= len(orders)
        sums += self.prior[:, None]
        return sums if self.originals is None else sums.take(self.find_first_copies(codes), axis=1)

    def find_first_copies(self, codes: Codes) -> Rows:
        """Return, for each row, the first of its copies that has the same category."""
        if self.originals is None:
            return np.arange(len(codes))
        firsts, others = self.originals.copy(), np.flatnonzero(codes != codes[self.originals])
        keys = codes[others].astype(np.int64) * len(codes) + firsts[others]
        firsts[others] = others[find_first_rows(keys)]
        return firsts

    def out_of_fold_means(
        self, codes: Codes, n_codes: int, folds: Iterable[tuple[Rows, Rows]]
    ) -> Floats:
        """Return each held-out row's mean over its fold's training rows, or else the prior."""
        means = np.repeat(self.prior[:, None], len(codes), axis=1)
        for train, test in folds:
            means[:, test] = self._average(codes, n_codes, train).take(codes[test], axis=1)
        return means

    def estimate_counts(self, codes: Codes, n_codes: int, scheme: Scheme) -> Floats:
        """Return the weight of each row's category, estimated without the row's own weight.

        A weight, or a number of copies, may depend on the label. The estimate is therefore the
        number of distinct rows, times the mean weight of those that the scheme lets the row see.
        """
        firsts = self.find_first_copies(codes)
        weights = np.bincount(firsts, self.weights, len(codes)).astype(np.float64)
        is_counted = (weights > 0).astype(np.float64)
        prior = np.array([weights.sum() / is_counted.sum()])
        of_weights = replace(self, targets=weights[:, None], weights=is_counted, prior=prior)
        return (
            np.bincount(codes, is_counted, n_codes)[codes] * scheme(of_weights, codes, n_codes)[0]
        )

    def draw_orders(self, n_orders: int, seed: int) -> list["Order"]:
        """Return random orders. Copies stay together, in the order that they have in the table."""
        orders = []
        for index in range(n_orders):
            rows = draw_order(len(self.weights), derive_seed(seed, index))
            if self.originals is not None:
                rows = np.argsort(np.argsort(rows)[self.originals], kind="stable")
            orders.append(Order(self, rows))
        return orders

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
        self.encoder, self.rows = encoder, rows
        weights = encoder.weights
        weights = weights if weights.min() == weights.max() else weights.take(rows)
        self.arrays = encoder.targets.take(rows, axis=0), weights
