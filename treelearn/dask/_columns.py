"""Summarise one column of a partition, and merge such summaries into one for the whole table.

A summary has a bounded size, however many rows it describes.
"""

import heapq
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import CategoricalEncoding, Encoding, OrderedEncoding
from treelearn._data.errors import InputError
from treelearn._data.identifiers import is_identifier
from treelearn._data.readers.columns import Kind
from treelearn._data.readers.scalars import KIND_DESCRIPTIONS
from treelearn._train.hist.bins import MIN_IDENTIFIER_ROWS

Floats = NDArray[np.float64]

# The categories are limited because each has a bin in every histogram that a worker sends.
# A summary keeps more, since a category may be common in the whole table but in no one partition.
MAX_CATEGORIES, _MAX_SUMMARY_CATEGORIES = 10_000, 50_000
# These set how many values the summary of a numeric column keeps.
_POINTS_PER_BIN, _MIN_POINTS = 8, 2048
# An unweighted numeric column with more rows than this is summarised from a sample.
_SAMPLE_ROWS = 25_000


@dataclass(frozen=True)
class NumberSummary:
    """A quantile sketch: sorted distinct values, each with the weight of the rows it stands for."""

    kind: Kind
    time_zone: str | None
    has_missing: bool
    values: Floats
    weights: Floats
    #: The sketch keeps at most this many values, apart from the minimum and the maximum.
    n_points: int
    #: This is true if some values that differ are equal as float64.
    is_rounded: bool

    @classmethod
    def of(
        cls, encoding: OrderedEncoding, cells: Floats, weights: Floats | None, max_bins: int
    ) -> Self:
        is_known = ~np.isnan(cells)
        has_missing, n_points = not is_known.all(), max(_POINTS_PER_BIN * max_bins, _MIN_POINTS)
        if has_missing:
            cells, weights = cells[is_known], None if weights is None else weights[is_known]
        if is_rounded := len(encoding.pairs) > 0:
            cells = encoding.pairs.real[cells.astype(np.intp)]
        if weights is None and len(cells) > (n_drawn := max(_SAMPLE_ROWS, n_points)):
            # The sample may miss a rare flag, so the minimum and the maximum are added to it.
            drawn = cells[np.random.default_rng(0).integers(len(cells), size=n_drawn)]
            values, counts = np.unique(np.r_[drawn, cells.min(), cells.max()], return_counts=True)
            weights = counts * (len(cells) / counts.sum())
        else:
            values, weights = _merge_equal_values(cells, weights)
        kind, zone = encoding.kind, encoding.time_zone
        return cls(
            kind, zone, has_missing, *_compress(values, weights, n_points), n_points, is_rounded
        )

    @property
    def is_empty(self) -> bool:
        return not len(self.values)

    def merge(self, other: Self) -> Self:
        values, weights = np.r_[self.values, other.values], np.r_[self.weights, other.weights]
        values, weights = _compress(*_merge_equal_values(values, weights), self.n_points)
        is_rounded = self.is_rounded or other.is_rounded
        return replace(self, values=values, weights=weights, is_rounded=is_rounded)

    def to_encoding(self) -> OrderedEncoding:
        return OrderedEncoding(self.kind, self.time_zone)


@dataclass(frozen=True)
class CategorySummary:
    """The categories of a column that have the greatest total weight."""

    kind: Kind
    time_zone: str | None
    has_missing: bool
    #: This maps each category to its total weight and its number of rows. A key is a text, or a
    #: number in the form that `CategoricalEncoding.pairs` uses.
    categories: dict[Any, tuple[float, int]] = field(repr=False)

    @classmethod
    def of(cls, encoding: CategoricalEncoding, cells: Floats, weights: Floats | None) -> Self:
        codes = np.nan_to_num(cells + 1).astype(np.intp)
        sizes, counts = (np.bincount(codes, each, len(encoding) + 1) for each in (weights, None))
        stats = zip(sizes[1:].tolist(), counts[1:].tolist(), strict=True)
        categories = dict(zip([*encoding.pairs.tolist(), *encoding.texts], stats, strict=True))
        categories = _keep_heaviest(categories, _MAX_SUMMARY_CATEGORIES)
        return cls(encoding.kind, encoding.time_zone, bool(counts[0]), categories)

    @property
    def is_empty(self) -> bool:
        return not self.categories

    def merge(self, other: Self) -> Self:
        categories = dict(self.categories)
        for category, (size, count) in other.categories.items():
            own_size, own_count = categories.get(category, (0, 0))
            categories[category] = own_size + size, own_count + count
        return replace(self, categories=_keep_heaviest(categories, _MAX_SUMMARY_CATEGORIES))

    def to_encoding(self) -> CategoricalEncoding:
        kept = _keep_heaviest(self.categories, MAX_CATEGORIES)
        pairs = np.sort(np.array([each for each in kept if not isinstance(each, str)], complex))
        texts = tuple(sorted(each for each in kept if isinstance(each, str)))
        return CategoricalEncoding(self.kind, self.time_zone, pairs, texts)

    def list_sizes(self, encoding: CategoricalEncoding) -> Floats:
        """Return the total weight of each category of the encoding.

        In a column of identifiers, a category with few rows gets zero, however heavy they are.
        """
        stats = [self.categories[each] for each in (*encoding.pairs.tolist(), *encoding.texts)]
        sizes, counts = np.reshape(stats, (-1, 2)).T
        if is_identifier(len(self.categories), sum(count for _, count in self.categories.values())):
            return sizes * (counts >= MIN_IDENTIFIER_ROWS)
        return sizes


ColumnSummary = NumberSummary | CategorySummary


def summarise_column(
    encoding: Encoding, cells: Floats, weights: Floats | None, max_bins: int
) -> ColumnSummary:
    if isinstance(encoding, CategoricalEncoding):
        return CategorySummary.of(encoding, cells, weights)
    return NumberSummary.of(encoding, cells, weights, max_bins)


def merge_columns(first: Any, second: Any, label: str) -> ColumnSummary:
    """Merge two summaries of a column, and raise if they hold different types.

    A summary in which every value is missing is compatible with any type.
    """
    if first.is_empty or second.is_empty:
        return replace(second if first.is_empty else first, has_missing=True)
    kinds = {first.kind, second.kind} - {"empty"}
    if type(first) is not type(second) or len({KIND_DESCRIPTIONS[kind] for kind in kinds}) > 1:
        held = [KIND_DESCRIPTIONS.get(each.kind, "text") for each in (first, second)]
        raise InputError(
            f"Cannot read column {label} of X. It holds {held[0]} in one partition and {held[1]} "
            "in another. Convert it to one type."
        )
    # The later name in the alphabet is the wider kind: numbers over booleans, datetimes over dates.
    kind, zone = max(kinds, default="empty"), first.time_zone or second.time_zone
    has_missing = first.has_missing or second.has_missing
    return replace(first.merge(second), kind=kind, time_zone=zone, has_missing=has_missing)


def _merge_equal_values(values: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Return the sorted distinct values, and the total weight of each."""
    distinct, indices = np.unique(values, return_inverse=True)
    return distinct, np.bincount(indices, weights, len(distinct)).astype(np.float64)


def _compress(values: Floats, weights: Floats, n_points: int) -> tuple[Floats, Floats]:
    """Reduce sorted values to `n_points` evenly spaced weighted quantiles and the two extremes."""
    if len(values) <= n_points:
        return values, weights
    cumulative = weights.cumsum()
    indices = cumulative.searchsorted((np.arange(n_points) + 0.5) * (cumulative[-1] / n_points))
    point_weights = np.r_[1e-6, np.ones(n_points), 1e-6] * (cumulative[-1] / n_points)
    return _merge_equal_values(values[np.r_[0, indices, -1]], point_weights)


def _keep_heaviest(categories: dict[Any, Any], n: int) -> dict[Any, Any]:
    if len(categories) <= n:
        return categories
    return dict(heapq.nlargest(n, categories.items(), key=lambda item: item[1]))
