"""Summarise a column of text or of categories by the weight of each of its distinct values."""

import zlib
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import CategoricalEncoding
from treelearn._data.errors import InputError
from treelearn._data.identifiers import is_identifier
from treelearn._data.readers.columns import CodedColumn, Kind
from treelearn._data.readers.scalars import infer_cell_types
from treelearn._train.hist.bins import MIN_IDENTIFIER_ROWS
from treelearn._train.losses.base import Floats

# The categories are limited because each may have a bin in every histogram that a worker sends.
MAX_CATEGORIES = 1_000_000
# Of more distinct values than that, a summary keeps a sample of this many. It is enough for text
# that turns out to be numbers, dates or identifiers.
_N_SAMPLED = 100_000


@dataclass(frozen=True)
class CategorySummary:
    """The categories of a column, or a sample of them if they are past the limit."""

    kind: Kind
    time_zone: str | None
    has_missing: bool
    is_undecided: bool
    #: This maps each category to its total weight and its number of rows. A key is a text, or a
    #: number in the form that `CategoricalEncoding.pairs` uses.
    categories: dict[Any, tuple[float, int]] = field(repr=False)
    #: If the column's type is ordered, this lists all the categories that it declares.
    declared_order: list[Any] | None = field(repr=False)
    #: In a sample, a category of n rows is present with a probability of n over this threshold.
    #: It is 0 if all the categories are present.
    threshold: float = 0.0

    @classmethod
    def of(
        cls,
        encoding: CategoricalEncoding,
        codes: NDArray[np.int32],
        weights: Floats | None,
        declared_order: list[Any] | None = None,
    ) -> Self:
        sizes, counts = (np.bincount(codes + 1, by, len(encoding) + 1) for by in (weights, None))
        stats = zip(sizes[1:].tolist(), counts[1:].tolist(), strict=True)
        categories = dict(zip(_list_keys(encoding), stats, strict=True))
        flags = bool(counts[0]), encoding.is_undecided
        return cls(encoding.kind, encoding.time_zone, *flags, categories, declared_order)._limit()

    @property
    def is_empty(self) -> bool:
        return not self.categories

    @property
    def is_identifier(self) -> bool:
        n_rows = sum(count for _, count in self.categories.values())
        return is_identifier(len(self.categories), n_rows)

    def merge(self, other: Self) -> Self:
        categories = dict(self.categories)
        for category, (size, count) in other.categories.items():
            own_size, own_count = categories.get(category, (0, 0))
            categories[category] = own_size + size, own_count + count
        return replace(
            self,
            is_undecided=self.is_undecided and other.is_undecided,
            categories=categories,
            declared_order=_merge_orders(self.declared_order, other.declared_order),
            threshold=max(self.threshold, other.threshold),
        )._limit()

    def to_encoding(self) -> CategoricalEncoding:
        numbers = [each for each in self.categories if not isinstance(each, str)]
        texts = tuple(sorted(each for each in self.categories if isinstance(each, str)))
        pairs = np.sort(np.array(numbers, complex))
        encoding = CategoricalEncoding(
            self.kind, self.time_zone, pairs, texts, is_undecided=self.is_undecided
        )
        if self.declared_order is None:
            return encoding
        codes = {category: code for code, category in enumerate(_list_keys(encoding))}
        order = [codes[each] for each in self.declared_order if each in codes]
        return replace(encoding, declared_order=np.array(order, np.int32))

    def list_stats(self, encoding: CategoricalEncoding) -> tuple[Floats, Floats]:
        """Return the total weight and the number of rows that each code stands for."""
        stats = [self.categories[each] for each in _list_keys(encoding)]
        sizes, counts = np.reshape(stats, (-1, 2)).T
        factors = np.maximum(self.threshold / counts, 1)
        return sizes * factors, counts * factors

    def list_sizes(self, encoding: CategoricalEncoding) -> Floats:
        """Return the total weight of each code, for a column that stays categorical.

        In a column of identifiers, a category with few rows gets zero, however heavy they are.
        """
        stats = [self.categories[each] for each in _list_keys(encoding)]
        sizes, counts = np.reshape(stats, (-1, 2)).T
        if self.is_identifier:
            return sizes * (counts >= MIN_IDENTIFIER_ROWS)
        if self.threshold:
            raise InputError(
                f"It has more than {MAX_CATEGORIES:,} categories, which is the limit on a cluster. "
                "Merge its rare categories, or drop the column."
            )
        return sizes

    def _limit(self) -> Self:
        """Keep only a sample of the categories, if there are or have been too many.

        This is priority sampling. The random number of a category is its hash, so all partitions
        keep the same categories, and their counts stay complete.
        """
        if len(self.categories) <= (_N_SAMPLED if self.threshold else MAX_CATEGORIES):
            return self
        hashes = np.array([zlib.crc32(ascii(each).encode()) for each in self.categories], float)
        priorities = [count for _, count in self.categories.values()] / ((hashes + 1) / 2**32)
        threshold = max(self.threshold, np.partition(priorities, -_N_SAMPLED - 1)[-_N_SAMPLED - 1])
        categories = dict(compress(self.categories.items(), priorities > threshold))
        return replace(self, categories=categories, threshold=threshold)


def list_declared_order(column: CodedColumn) -> list[Any]:
    """Return all the categories of an ordered type in its order, whether or not a row has them."""
    every = replace(column, codes=np.arange(len(column.dictionary), dtype=np.int32))
    encoding = CategoricalEncoding.learn(infer_cell_types(every))
    assert encoding.declared_order is not None
    keys = _list_keys(encoding)
    return [keys[code] for code in encoding.declared_order]


def _list_keys(encoding: CategoricalEncoding) -> list[Any]:
    return [*encoding.pairs.tolist(), *encoding.texts]


def _merge_orders(first: list[Any] | None, second: list[Any] | None) -> list[Any] | None:
    """Return an order of categories that agrees with the declared orders of two partitions.

    Where Dask does not know the categories, each partition declares its own, sorted by value.
    """
    if first == second:
        return first
    if first and second:
        by_value = sorted({*first, *second}, key=_as_sort_key)
        for merged in (first, second, by_value):
            if _follows(first, merged) and _follows(second, merged):
                return merged
    raise InputError(
        "Its partitions do not declare one order of its categories. Give the whole column one "
        "type, such as pandas.CategoricalDtype(categories, ordered=True)."
    )


def _as_sort_key(category: Any) -> tuple[Any, ...]:
    return (1, category) if isinstance(category, str) else (0, category.real, category.imag)


def _follows(part: list[Any], whole: list[Any]) -> bool:
    """Return whether all the items of `part` are in `whole`, in the same order."""
    remaining = iter(whole)
    return all(each in remaining for each in part)
