"""Choose the combinations of columns whose categories explain a pilot model's residuals.

A combination's gain measures how far the residuals of different rows of one category agree. By
chance alone that is 0 on average, however many categories there are.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from treelearn._data.training import TrainingData
from treelearn._model.features.lookups import (
    MAX_COMBINATIONS,
    Categories,
    Floats,
    Part,
    PartReader,
    count_combinations,
)
from treelearn._train.losses.base import ScoredRows

Combination = tuple[Part, ...]

# A numeric column of more values than this is cut into ranges.
_MAX_VALUES, _N_RANGES = 32, 8
# This many of the best pairs are extended by a third column, and this many results are kept.
_N_EXTENDED, _MAX_CHOSEN = 6, 16
# A gain must be this many standard errors above 0.
_LEAST_Z_SCORE = 3.0
# Each category is shrunk toward 0 as if it had this many more rows of average hessian.
_DAMPING = 4
# This fraction of what a chosen combination explains is subtracted from the residuals.
_SHRINKAGE = 0.5


def list_parts(data: TrainingData, columns: Collection[int]) -> list[Part]:
    """Return a coding of each column: by its categories, its few values, or ranges of values."""
    parts = []
    for column in columns:
        if (n_categories := int(data.schema.n_categories[column])) >= 0:
            parts.append(Part(column, n_categories + 1))
            continue
        values = data.table.column(column)
        values = np.sort(values[~np.isnan(values)])
        edges = np.unique(values)
        if len(edges) > _MAX_VALUES:
            edges = np.unique(values[np.arange(1, _N_RANGES + 1) * len(values) // _N_RANGES - 1])
        parts.append(Part(column, max(len(edges), 1) + 1, edges[:-1]))
    return parts


def choose_combinations(rows: ScoredRows, parts: Sequence[Part]) -> list[Combination]:
    """Choose pairs and triples greedily, each by what the earlier ones leave unexplained."""
    scorer = CombinationScorer(rows)
    gains: dict[Combination, float] = {
        pair: scorer.score(pair)
        for pair in combinations(parts, 2)
        if pair[0].edges is None or pair[1].edges is None
    }
    best = sorted(filter(gains.get, gains), key=gains.__getitem__, reverse=True)[:_N_EXTENDED]
    triples = dict.fromkeys(each for pair in best for each in _extend(pair, parts))
    gains |= {combination: scorer.score(combination) for combination in triples}
    chosen: list[Combination] = []
    while gains and len(chosen) < _MAX_CHOSEN:
        # A gain seldom rises when others are chosen, so only the leader is scored again.
        combination = max(gains, key=gains.__getitem__)
        if not gains.pop(combination):
            break
        gain = scorer.score(combination)
        if gain and gain >= 0.8 * max(gains.values(), default=0):
            chosen.append(combination)
            scorer.subtract(combination)
        else:
            gains[combination] = gain
    return chosen


def _extend(combination: Combination, parts: Sequence[Part]) -> Iterator[Combination]:
    for new in parts:
        if new not in combination:
            yield tuple(part for part in parts if part in combination or part is new)


class CombinationScorer:
    """Holds the weighted gradients of a pilot model, and scores combinations against them."""

    def __init__(self, rows: ScoredRows) -> None:
        weights = np.ones(1) if rows.data.weights is None else rows.data.weights
        weights = weights / weights.max()
        self.reader, self.gradients = PartReader(rows.data.table), rows.gradients * weights
        self.hessians = rows.hessians.mean(axis=0, dtype=float) * weights
        self.damping = _DAMPING * self.hessians.mean()
        self.squares = np.square(self.gradients).sum(axis=0)

    def score(self, combination: Combination) -> float:
        """Return the gain from predicting each row by the others, or 0 if it may be chance."""
        if count_combinations(combination) > MAX_COMBINATIONS:
            return 0.0
        codes = self._code(combination)
        squares, divisors = np.bincount(codes, self.squares), self._sum_hessians(codes)
        sums = sum(np.square(np.bincount(codes, each)) for each in self.gradients)
        gain = ((sums - squares) / divisors).sum()
        pairs = np.square(squares) - np.bincount(codes, np.square(self.squares))
        variance = 2 * (pairs / np.square(divisors)).sum() / len(self.gradients)
        return float(gain) if gain > 0 and gain * gain > _LEAST_Z_SCORE**2 * variance > 0 else 0.0

    def subtract(self, combination: Combination) -> None:
        """Subtract from each gradient some of what the other rows of its category predict."""
        codes = self._code(combination)
        others = self._sum_hessians(codes).take(codes) - self.hessians
        for each in self.gradients:
            each -= (
                _SHRINKAGE * self.hessians * (np.bincount(codes, each).take(codes) - each) / others
            )
        self.squares = np.square(self.gradients).sum(axis=0)

    def _code(self, combination: Combination) -> NDArray[np.intp]:
        if count_combinations(combination) <= len(self.squares):
            return self.reader.join(combination)
        return Categories.learn(combination, self.reader)[1].astype(np.intp)

    def _sum_hessians(self, codes: NDArray[np.intp]) -> Floats:
        return np.bincount(codes, self.hessians) + self.damping
