"""Measure how many held-out targets fall below each quantile of a quantile forest, and correct it.

A *coverage curve* holds those fractions for evenly spaced quantiles from 0 to 1. It is the
distribution of the training rows' ranks within their own out-of-bag predictions, and is a straight
line for a forest that needs no correction.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_N_BINS = 1000
# The curve counts this many further rows that need no correction, so a small table gets less.
_PRIOR_ROWS = 50


def measure_coverage(rank_sums: Floats, weights: Floats) -> Floats:
    """Return the coverage curve, given the sums from `LeafMixtures.rank_own_targets`.

    A row whose target ties with others is spread evenly over their ranks.
    """
    is_ranked = rank_sums[0] > 0
    ranks = rank_sums[1:, is_ranked] / rank_sums[0, is_ranked]
    # The margin keeps rounding from deciding about a rank that is exactly between two bins.
    first, last = np.sort(np.clip(ranks * _N_BINS + 1e-6, 0, _N_BINS - 1).astype(np.intp), axis=0)
    per_bin = weights[is_ranked] / (last - first + 1)
    rises, falls = (np.bincount(at, per_bin, _N_BINS + 1) for at in (first, last + 1))
    totals = np.cumsum(np.cumsum(rises - falls)[:-1].clip(0) + _PRIOR_ROWS / _N_BINS)
    return np.r_[0, totals / totals[-1]]


def extrapolate_coverage(halves: list[Floats], weights: Floats, n_trees: int) -> Floats:
    """Return the coverage curve for new rows, given the rank sums from each half of the trees.

    A new row is predicted by all the trees, and a training row only by those that left it out.
    Fewer trees cover less, by an amount that goes with 1 over their number. That amount is measured
    by halving the trees, and is then taken back. A heavy row is left out by so few trees that its
    rank is mostly noise, so each row also counts in proportion to the number of those trees.
    """
    rank_sums = halves[0] + halves[1]
    if rank_sums[0].any():
        weights = weights * rank_sums[0] / np.average(rank_sums[0], weights=weights)
    coverage = measure_coverage(rank_sums, weights)
    halved = np.mean([measure_coverage(half, weights) for half in halves], axis=0)
    drawn_fraction = 1 - np.average(rank_sums[0], weights=weights) / n_trees
    # Sorting keeps the noise of the difference from making the curve fall.
    return np.sort((coverage + drawn_fraction * (coverage - halved)).clip(0, 1))


def correct_quantiles(quantiles: Floats, coverage: Floats) -> Floats:
    """Return the quantiles of the forest that cover the wanted fractions."""
    return np.interp(quantiles, coverage, np.linspace(0, 1, len(coverage)))
