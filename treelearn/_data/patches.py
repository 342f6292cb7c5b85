"""Cut each row of a table, read as a sequence or an image, into patches.

A window slides over the row, and yields one patch at each place where it stops. A patch becomes a
row of a new table. Its cells are called slots: there is one for each element and channel that the
window covers.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from treelearn._data.encodings import CategoricalEncoding, Encoding
from treelearn._data.schema import Schema
from treelearn._data.table import DenseTable, Table

# Rows are cut in batches of about this many cells, to bound the memory in use.
_BATCH_CELLS = 1 << 23


@dataclass(frozen=True)
class Window:
    """A sliding window over a sequence or an image.

    ``shape`` is that of the sequence or image, and ``size`` that of the window. The table's columns
    run through the channels of the first element, then those of the next, and so on.
    """

    shape: tuple[int, ...]
    n_channels: int
    size: tuple[int, ...]
    stride: int

    @property
    def grid(self) -> tuple[int, ...]:
        """Return the number of places at which the window stops along each axis."""
        pairs = zip(self.shape, self.size, strict=True)
        return tuple((length - size) // self.stride + 1 for length, size in pairs)

    @property
    def n_places(self) -> int:
        return math.prod(self.grid)

    @property
    def n_slots(self) -> int:
        return math.prod(self.size) * self.n_channels

    def to_state(self) -> dict[str, Any]:
        return {
            "shape": self.shape,
            "n_channels": self.n_channels,
            "size": self.size,
            "stride": self.stride,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(state["shape"], state["n_channels"], state["size"], state["stride"])

    @cached_property
    def columns(self) -> NDArray[np.int32]:
        """Return the column that each slot reads at each place, as (n_slots, n_places)."""
        columns = np.arange(math.prod(self.shape) * self.n_channels, dtype=np.int32)
        views = sliding_window_view(columns.reshape(*self.shape, -1), (*self.size, self.n_channels))
        steps = (slice(None, None, self.stride),) * len(self.shape)
        return views[steps].reshape(self.n_places, self.n_slots).T.copy()


@dataclass(frozen=True)
class PatchExtractor:
    """An extractor of the patches of one window from tables of one schema.

    A slot reads a different column at each place, so the categories of all columns are given one
    common set of codes. If a table has both numbers and categories, a patch has each slot twice:
    once for a number and once for a category. The one that does not apply is missing.
    """

    schema: Schema
    window: Window

    @cached_property
    def patch_schema(self) -> Schema:
        """Return the schema of a table of patches, in which the numeric slots come first."""
        n_slots = self.window.n_slots
        n_numbers = n_slots * self._has_numbers
        encodings: dict[int, Encoding] = {}
        if self._recodings:
            encodings = dict.fromkeys(range(n_numbers, n_numbers + n_slots), self._categories)
        return Schema(n_numbers + len(encodings), None, encodings)

    def extract_all(self, table: Table) -> Iterator[tuple[slice, DenseTable]]:
        """Yield each batch of rows with all its patches, ordered by place and then by row."""
        for rows in self._batches(table.n_rows, self.window.columns.size):
            arrays = self._read_by_type(table.take(np.arange(rows.start, rows.stop)))
            slots = [
                array[self.window.columns].reshape(self.window.n_slots, -1) for array in arrays
            ]
            yield rows, self._as_table(slots)

    def extract_some(
        self, table: Table, rows: NDArray[np.intp], places: NDArray[np.intp]
    ) -> DenseTable:
        """Return one patch for each pair of ``rows[i]`` and ``places[i]``."""
        parts = []
        for batch in self._batches(len(rows), self.window.n_slots + table.n_columns // 8):
            distinct, inverse = np.unique(rows[batch], return_inverse=True)
            columns = self.window.columns[:, places[batch]]
            parts.append(
                [array[columns, inverse] for array in self._read_by_type(table.take(distinct))]
            )
        return self._as_table([np.hstack(slots) for slots in zip(*parts, strict=True)])

    def _batches(self, n_items: int, cells_per_item: int) -> Iterator[slice]:
        step = max(_BATCH_CELLS // cells_per_item, 1)
        return (slice(start, min(start + step, n_items)) for start in range(0, n_items, step))

    def _read_by_type(self, table: Table) -> list[NDArray[np.generic]]:
        """Return an array of the numbers and one of the category codes, each by column and row.

        An array is left out if the table has no column of its type.
        """
        numbers = np.array([table.column(index) for index in range(table.n_columns)])
        arrays: list[NDArray[np.generic]] = []
        if self._recodings:
            codes = np.full(numbers.shape, -1, np.int32)
            for index, recoding in self._recodings.items():
                codes[index] = recoding[np.nan_to_num(numbers[index], nan=-1).astype(np.intp)]
                numbers[index] = np.nan
            arrays.append(codes)
        if self._has_numbers:
            with np.errstate(over="ignore"):
                narrow = numbers.astype(np.float32)
            arrays.insert(0, narrow if np.array_equal(narrow, numbers, equal_nan=True) else numbers)
        return arrays

    def _as_table(self, arrays: list[NDArray[np.generic]]) -> DenseTable:
        columns = dict(enumerate(slot for array in arrays for slot in array))
        return DenseTable(len(columns[0]), len(columns), None, columns)

    @property
    def _has_numbers(self) -> bool:
        return len(self._recodings) < self.schema.n_columns

    @cached_property
    def _categorical(self) -> dict[int, CategoricalEncoding]:
        return {
            i: encoding
            for i, encoding in self.schema.encodings.items()
            if isinstance(encoding, CategoricalEncoding)
        }

    @cached_property
    def _categories(self) -> CategoricalEncoding:
        """Return the union of the categories of all columns."""
        columns = self._categorical.values()
        pairs = np.unique(np.concatenate([encoding.pairs for encoding in columns]))
        texts = sorted({text for encoding in columns for text in encoding.texts})
        return CategoricalEncoding("number", None, pairs, tuple(texts))

    @cached_property
    def _recodings(self) -> dict[int, NDArray[np.int32]]:
        """Map each categorical column to its categories' common codes, then -1 for missing."""
        if not self._categorical:
            return {}
        pairs = self._categories.pairs
        code_of = {text: code for code, text in enumerate(self._categories.texts, len(pairs))}
        return {
            index: np.array(
                [*pairs.searchsorted(encoding.pairs), *map(code_of.get, encoding.texts), -1],
                np.int32,
            )
            for index, encoding in self._categorical.items()
        }
