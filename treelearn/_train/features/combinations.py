"""Choose the combinations of columns whose categories know what a first model does not.

A combination is judged by how far the residuals of different rows of one category agree. By chance
alone that is 0 on average, however many categories there are.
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
from treelearn._train.losses.losses import ScoredRows

Group = tuple[Part, ...]

# A numeric column of more values than this is cut into ranges.
_MAX_VALUES, _N_RANGES = 32, 8
# The best pairs are extended by a third column.
_N_EXTENDED, _MAX_CHOSEN = 6, 16
# How many standard errors above chance a gain must be.
_LEAST_SCORE = 3.0
# In rows of average hessian.
_DAMPING = 4
# The share of what a chosen combination explains that is taken from the residuals.
_SHRINKAGE = 0.5


def list_parts(data: TrainingData, columns: Collection[int]) -> list[Part]:
    """A numeric column takes part by its values, or by ranges of them."""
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


def choose_combinations(rows: ScoredRows, parts: Sequence[Part]) -> list[Group]:
    """Greedily, each on what those before it leave unexplained."""
    judge = _Judge(rows)
    gains: dict[Group, float] = {
        pair: judge.rate(pair)
        for pair in combinations(parts, 2)
        if pair[0].edges is None or pair[1].edges is None
    }
    best = sorted(filter(gains.get, gains), key=gains.__getitem__, reverse=True)[:_N_EXTENDED]
    triples = dict.fromkeys(each for pair in best for each in _extend(pair, parts))
    gains |= {group: judge.rate(group) for group in triples}
    chosen: list[Group] = []
    while gains and len(chosen) < _MAX_CHOSEN:
        # A gain seldom rises when others are chosen, so only the leader is rated again.
        group = max(gains, key=gains.__getitem__)
        if not gains.pop(group):
            break
        gain = judge.rate(group)
        if gain and gain >= 0.8 * max(gains.values(), default=0):
            chosen.append(group)
            judge.explain(group)
        else:
            gains[group] = gain
    return chosen


def _extend(group: Group, parts: Sequence[Part]) -> Iterator[Group]:
    for new in parts:
        if new not in group:
            yield tuple(part for part in parts if part in group or part is new)


class _Judge:
    def __init__(self, rows: ScoredRows) -> None:
        weights = np.ones(1) if rows.data.weights is None else rows.data.weights
        weights = weights / weights.max()
        self.reader, self.gradients = PartReader(rows.data.table), rows.gradients * weights
        self.hessians = rows.hessians.mean(axis=0, dtype=float) * weights
        self.damping = _DAMPING * self.hessians.mean()
        self.squares = np.square(self.gradients).sum(axis=0)

    def rate(self, group: Group) -> float:
        """The gain from predicting each row by the others, or 0 if chance could explain it."""
        if count_combinations(group) > MAX_COMBINATIONS:
            return 0.0
        codes = self._code(group)
        squares, divisors = np.bincount(codes, self.squares), self._sum_hessians(codes)
        sums = sum(np.square(np.bincount(codes, each)) for each in self.gradients)
        gain = ((sums - squares) / divisors).sum()
        pairs = np.square(squares) - np.bincount(codes, np.square(self.squares))
        variance = 2 * (pairs / np.square(divisors)).sum() / len(self.gradients)
        return float(gain) if gain > 0 and gain * gain > _LEAST_SCORE**2 * variance > 0 else 0.0

    def explain(self, group: Group) -> None:
        codes = self._code(group)
        others = self._sum_hessians(codes).take(codes) - self.hessians
        for each in self.gradients:
            each -= (
                _SHRINKAGE * self.hessians * (np.bincount(codes, each).take(codes) - each) / others
            )
        self.squares = np.square(self.gradients).sum(axis=0)

    def _code(self, group: Group) -> NDArray[np.intp]:
        if count_combinations(group) <= len(self.squares):
            return self.reader.join(group)
        return Categories.learn(group, self.reader)[1].astype(np.intp)

    def _sum_hessians(self, codes: NDArray[np.intp]) -> Floats:
        return np.bincount(codes, self.hessians) + self.damping
