"""Bootstrap samples that depend neither on the order of the rows nor on how weights are written.

The rows are laid end to end in the order of their fingerprints, each as long as its weight, and a
draw is a point on that line. Equal rows are adjacent, so k copies are drawn as one row of weight k.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import Ranks
from treelearn._data.sampling.fingerprints import add_targets, fingerprint_ranks
from treelearn._data.training import TrainingData

# Past so many draws for each distinct row, and so many more, they are counted and not listed.
_LISTED_DRAWS_PER_ROW, _SPARE_LISTED_DRAWS = 8, 100_000


@dataclass(frozen=True, slots=True)
class BootstrapSampler:
    #: The rows in the order of the line, and for each row the first one that equals it.
    order: NDArray[np.intp]
    twin: NDArray[np.intp]
    n_distinct: int

    @classmethod
    def of(cls, data: TrainingData, ranks: Ranks, columns: NDArray[np.int32]) -> Self:
        return cls.by(add_targets(fingerprint_ranks(ranks, columns), data.targets))

    @classmethod
    def by(cls, prints: NDArray[np.uint64]) -> Self:
        order = prints.argsort()
        is_new = np.r_[True, np.diff(prints[order]) != 0]
        twin = np.empty_like(order)
        twin[order] = np.minimum.reduceat(order, np.flatnonzero(is_new))[is_new.cumsum() - 1]
        return cls(order, twin, int(is_new.sum()))

    def draw(
        self, sizes: NDArray[np.float64] | None, n_draws: int, seed: int
    ) -> NDArray[np.float64]:
        """How often each row is drawn, with chances in proportion to the sizes."""
        rng, n_rows = np.random.default_rng(seed), len(self.order)
        counts = np.empty(n_rows)
        if n_draws > _LISTED_DRAWS_PER_ROW * self.n_distinct + _SPARE_LISTED_DRAWS:
            lengths = np.ones(n_rows) if sizes is None else sizes[self.order]
            counts[self.order] = rng.multinomial(min(n_draws, 2**62), lengths / lengths.sum())
            # What rounding leaves over goes to the last row, even one of no size.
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

    def thin(
        self, sizes: NDArray[np.float64] | None, share: float, seed: int
    ) -> NDArray[np.float64]:
        """The size that each row has left when each of its copies is kept with one chance."""
        rng, merged = np.random.default_rng(seed), self.merge(sizes)
        rows = self.order[merged[self.order] > 0]
        kept = (rng.random(len(rows)) < share).astype(np.float64)
        heavy = np.flatnonzero(merged[rows] > 1.5)
        n_copies = np.minimum(merged[rows[heavy]] + 0.5 - 1e-9, 2.0**62).astype(np.int64)
        kept[heavy] = rng.binomial(n_copies, share) / n_copies
        bag = np.zeros(len(merged))
        bag[rows] = kept * merged[rows]
        return bag

    def merge(self, sizes: NDArray[np.float64] | None) -> NDArray[np.float64]:
        """Move the sizes of equal rows to the first of them."""
        if sizes is not None and self.n_distinct == len(self.order):
            return sizes
        return np.bincount(self.twin, sizes, len(self.order)).astype(np.float64, copy=False)
