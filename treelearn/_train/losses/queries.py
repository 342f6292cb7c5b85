"""Arrange the rows of a ranking table by query, for the ranking losses and for NDCG."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import starts_of
from treelearn._train.losses.base import Floats
from treelearn._train.losses.query_derivatives import list_discounts

# A gain doubles with each grade, so larger numbers are amounts that were not meant as grades.
_MAX_RELEVANCE = 31


@dataclass(frozen=True, slots=True)
class Queries:
    """The rows of each query. A query's weight is the mean of its rows' weights."""

    #: These are the row numbers, sorted by query, then by relevance, then by weight.
    rows: NDArray[np.int64]
    #: This is where each query starts in `rows`, and where the last one ends.
    starts: NDArray[np.int64]
    #: Each of `rows` has a relevance, and the gain 2**relevance - 1.
    relevances: Floats
    gains: Floats
    #: Each of `rows` has this multiple of its query's weight. None means that all are 1.
    relative_weights: Floats | None
    #: The gain at each rank is multiplied by its discount.
    discounts: Floats

    @classmethod
    def of(cls, groups: NDArray[np.intp], relevances: Floats, weights: Floats | None) -> Self:
        """Take a code from 0 for each row's query, and positive weights."""
        keys = (relevances, groups) if weights is None else (weights, relevances, groups)
        rows, lengths = np.lexsort(keys).astype(np.int64), np.bincount(groups)
        lengths = lengths[lengths > 0]
        starts = starts_of(lengths)
        if weights is not None:
            weights = weights[rows] / _average_runs(weights[rows], starts).repeat(lengths)
        relevances, discounts = relevances[rows], list_discounts(lengths.max())
        return cls(rows, starts, relevances, np.exp2(relevances) - 1, weights, discounts)

    def average(self, values: NDArray[Any] | None) -> Floats:
        """Return each query's mean of a value that every row has. None stands for all ones."""
        if values is None:
            return np.ones(len(self.starts) - 1)
        return _average_runs(values[self.rows], self.starts)


def _average_runs(values: NDArray[Any], starts: NDArray[np.int64]) -> Floats:
    return np.add.reduceat(values, starts[:-1], dtype=np.float64) / np.diff(starts)


def average_ndcg(ndcg: Floats, weights: Floats) -> float:
    """Return the weighted mean over the queries that have a relevant row, or 0 if none has."""
    total = weights.sum(where=~np.isnan(ndcg))
    return float(np.nansum(ndcg * weights) / total) if total else 0.0


def check_relevances(relevances: Floats, name: str) -> None:
    """Refuse numbers that cannot be grades of relevance."""
    for extreme in relevances.min(), relevances.max():
        if not 0 <= extreme <= _MAX_RELEVANCE:
            raise ValueError(
                f"{name} must hold relevances from 0 to {_MAX_RELEVANCE}, but it has {extreme:g}. "
                "A row's gain is 2**relevance - 1, so turn an amount into a few grades, or pass "
                "log2(1 + amount)."
            )


def check_queries_given(groups: Any, name: str) -> None:
    """Refuse a call that does not say which rows form a query."""
    if groups is None:
        raise ValueError(
            f"Ranking needs the query id of each row, but {name} is None. Pass {name}=query_ids. "
            "A search, a Pipeline or cross_validate passes it on only after "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
