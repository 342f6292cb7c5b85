"""Choose the combinations of columns whose categories explain a pilot model's residuals."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np

from treelearn._data.training import TrainingData
from treelearn._model.features.lookups import (
    MAX_COMBINATIONS,
    Categories,
    Part,
    PartReader,
    count_combinations,
)
from treelearn._train.features.screening import Codes, ResidualScorer
from treelearn._train.losses.base import ScoredRows

Combination = tuple[Part, ...]

# A numeric column of more values than this is cut into ranges.
_MAX_VALUES, _N_RANGES = 32, 8
# This many of the best pairs are extended by a third column.
_N_EXTENDED = 6
# A gain must be this many standard errors above 0. A small table needs more, because there a few
# similar rows make a chance pattern, which no validation on the same rows would expose.
_LEAST_Z_SCORE, _LEAST_SMALL_Z_SCORE, _MAX_SMALL_ROWS = 3.0, 6.0, 2000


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
    """Screen the pairs that have a categorical column, and the triples that extend the best."""
    is_small = rows.data.table.n_rows <= _MAX_SMALL_ROWS
    scorer = ResidualScorer(rows, _LEAST_SMALL_Z_SCORE if is_small else _LEAST_Z_SCORE)
    reader = PartReader(rows.data.table)

    def code(combination: Combination) -> Codes:
        if count_combinations(combination) <= rows.data.table.n_rows:
            return reader.join(combination)
        return Categories.learn(combination, reader)[1].astype(np.intp)

    def score(candidates: Iterable[Combination]) -> dict[Combination, float]:
        usable = (each for each in candidates if count_combinations(each) <= MAX_COMBINATIONS)
        return {each: scorer.score(code(each)) for each in usable}

    pairs = combinations(parts, 2)
    gains = score(pair for pair in pairs if pair[0].edges is None or pair[1].edges is None)
    best = sorted(filter(gains.get, gains), key=gains.__getitem__, reverse=True)[:_N_EXTENDED]
    gains |= score(dict.fromkeys(each for pair in best for each in _extend(pair, parts)))
    return scorer.choose(gains, code)


def _extend(combination: Combination, parts: Sequence[Part]) -> Iterator[Combination]:
    for new in parts:
        if new not in combination:
            yield tuple(part for part in parts if part in combination or part is new)
