"""Bootstrap samples that depend neither on the order of the rows nor on how weights are written.

The rows are laid end to end on a line in the order of their fingerprints, each as long as its size
(its sample weight, without class weights). A draw is a random point on that line. Equal rows are
adjacent, so k copies of a row are drawn just as one row of weight k is.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import Ranks
from treelearn._data.sampling.fingerprints import add_targets, fingerprint_ranks
from treelearn._data.training import TrainingData

# Draws are made point by point up to this many per distinct row, plus a constant. Beyond that, the
# counts come from one multinomial draw, whose cost does not grow with the number of draws.
_MAX_POINTS_PER_ROW, _MAX_EXTRA_POINTS = 8, 100_000


@dataclass(frozen=True, slots=True)
class BootstrapSampler:
    """Draws samples of the rows of one table."""

    #: The rows, sorted by fingerprint.
    order: NDArray[np.intp]
    #: For each row, the first row that equals it.
    first_equal: NDArray[np.intp]
    n_distinct: int

    @classmethod
    def of(cls, data: TrainingData, ranks: Ranks, columns: NDArray[np.int32]) -> Self:
        """Build a sampler for which rows are equal if their targets and ranks in `columns` are."""
        return cls.from_fingerprints(add_targets(fingerprint_ranks(ranks, columns), data.targets))

    @classmethod
    def from_fingerprints(cls, fingerprints: NDArray[np.uint64]) -> Self:
        """Build a sampler from the fingerprint of each row."""
        order = fingerprints.argsort()
        is_new = np.r_[True, np.diff(fingerprints[order]) != 0]
        first_equal = np.empty_like(order)
        first_equal[order] = np.minimum.reduceat(order, np.flatnonzero(is_new))[is_new.cumsum() - 1]
        return cls(order, first_equal, int(is_new.sum()))

    def draw(
        self, sizes: NDArray[np.float64] | None, n_draws: int, seed: int
    ) -> NDArray[np.float64]:
        """Return how often each row is drawn, with probabilities in proportion to the sizes."""
        rng, n_rows = np.random.default_rng(seed), len(self.order)
        counts = np.empty(n_rows)
        if n_draws > _MAX_POINTS_PER_ROW * self.n_distinct + _MAX_EXTRA_POINTS:
            lengths = np.ones(n_rows) if sizes is None else sizes[self.order]
            counts[self.order] = rng.multinomial(min(n_draws, 2**62), lengths / lengths.sum())
            # NumPy gives what rounding leaves over to the last row, even if its size is 0.
            return counts if sizes is None else counts * (sizes > 0)
        points = rng.random(n_draws)
        if sizes is None:
            counts[self.order] = np.bincount((points * n_rows).astype(np.intp), minlength=n_rows)
        else:
            ends = sizes[self.order].cumsum()
            counts[self.order] = np.diff(
                np.searchsorted(np.sort(points) * ends[-1], ends), prepend=0
            )
        return counts

    def subsample(
        self, copies: NDArray[np.float64], chances: NDArray[np.float64], seed: int
    ) -> NDArray[np.float64]:
        """Sample without replacement, and return the fraction of each row that is kept.

        `copies` comes from `merge`, and is rounded to whole numbers of at least 1. Each copy is
        kept with its row's chance.
        """
        rng, rows = np.random.default_rng(seed), self.order[copies[self.order] > 0]
        kept = np.zeros(len(copies))
        kept[rows] = rng.random(len(rows)) < chances[rows]
        heavy = rows[copies[rows] > 1.5]
        n_copies = (copies[heavy] + 0.5 - 1e-9).astype(np.int64)
        kept[heavy] = rng.binomial(n_copies, chances[heavy]) / n_copies
        return kept

    def sort_distinct(self, keys: NDArray[np.float64]) -> NDArray[np.intp]:
        """Return the first of each set of equal rows, sorted by key and then by fingerprint."""
        rows = self.order[self.first_equal[self.order] == self.order]
        return rows[keys[rows].argsort(kind="stable")]

    def count_merged(self, sizes: NDArray[np.float64] | None) -> NDArray[np.int32] | None:
        """Return how many rows of positive size `merge` puts into each, or None if all differ."""
        if self.n_distinct == len(self.order):
            return None
        return self.merge(None if sizes is None else np.sign(sizes)).astype(np.int32)

    def merge(self, sizes: NDArray[np.float64] | None) -> NDArray[np.float64]:
        """Return sizes in which the first of each set of equal rows has the size of them all."""
        if sizes is not None and self.n_distinct == len(self.order):
            return sizes
        return np.bincount(self.first_equal, sizes, len(self.order)).astype(np.float64, copy=False)
