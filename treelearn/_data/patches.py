"""Cut the rows of a table, as sequences or images, into patches."""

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

_BATCH_CELLS = 1 << 23


@dataclass(frozen=True)
class Window:
    """A window over a sequence or an image, whose columns run by position and then by channel."""

    shape: tuple[int, ...]
    n_channels: int
    size: tuple[int, ...]
    stride: int

    @property
    def grid(self) -> tuple[int, ...]:
        """The number of its places along each axis."""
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
        """The column that each slot of a patch shows at each place."""
        columns = np.arange(math.prod(self.shape) * self.n_channels, dtype=np.int32)
        views = sliding_window_view(columns.reshape(*self.shape, -1), (*self.size, self.n_channels))
        steps = (slice(None, None, self.stride),) * len(self.shape)
        return views[steps].reshape(self.n_places, self.n_slots).T.copy()


@dataclass(frozen=True)
class Cutter:
    """A slot shows many columns in turn, so their categories share one numbering.

    Where a table has both numbers and categories, a patch has each slot twice: once for a number
    and once for a category. The one that does not apply is missing.
    """

    schema: Schema
    window: Window

    @cached_property
    def patch_schema(self) -> Schema:
        n_slots = self.window.n_slots
        n_numbers = n_slots * self._has_numbers
        encodings: dict[int, Encoding] = {}
        if self._recodings:
            encodings = dict.fromkeys(range(n_numbers, n_numbers + n_slots), self._categories)
        return Schema(n_numbers + len(encodings), None, encodings)

    def cut_all(self, table: Table) -> Iterator[tuple[slice, DenseTable]]:
        """Batches of rows, and their patches: those of the first place, then of the next."""
        for rows in self._batches(table.n_rows, self.window.columns.size):
            planes = self._read_planes(table.take(np.arange(rows.start, rows.stop)))
            slots = [
                plane[self.window.columns].reshape(self.window.n_slots, -1) for plane in planes
            ]
            yield rows, self._as_table(slots)

    def cut_some(
        self, table: Table, rows: NDArray[np.intp], places: NDArray[np.intp]
    ) -> DenseTable:
        """One patch for each pair of a row and a place."""
        parts = []
        for batch in self._batches(len(rows), self.window.n_slots + table.n_columns // 8):
            distinct, at = np.unique(rows[batch], return_inverse=True)
            columns = self.window.columns[:, places[batch]]
            parts.append([plane[columns, at] for plane in self._read_planes(table.take(distinct))])
        return self._as_table([np.hstack(slots) for slots in zip(*parts, strict=True)])

    def _batches(self, n_items: int, n_cells_each: int) -> Iterator[slice]:
        step = max(_BATCH_CELLS // n_cells_each, 1)
        return (slice(start, min(start + step, n_items)) for start in range(0, n_items, step))

    def _read_planes(self, table: Table) -> list[NDArray[np.generic]]:
        """By column and row: the numbers if there are any, and the categories if there are any."""
        numbers = np.array([table.column(index) for index in range(table.n_columns)])
        planes: list[NDArray[np.generic]] = []
        if self._recodings:
            codes = np.full(numbers.shape, -1, np.int32)
            for index, shared_code in self._recodings.items():
                codes[index] = shared_code[np.nan_to_num(numbers[index], nan=-1).astype(np.intp)]
                numbers[index] = np.nan
            planes.append(codes)
        if self._has_numbers:
            with np.errstate(over="ignore"):
                narrow = numbers.astype(np.float32)
            planes.insert(0, narrow if np.array_equal(narrow, numbers, equal_nan=True) else numbers)
        return planes

    def _as_table(self, planes: list[NDArray[np.generic]]) -> DenseTable:
        columns = dict(enumerate(slot for plane in planes for slot in plane))
        return DenseTable(len(columns[0]), len(columns), None, columns)

    @property
    def _has_numbers(self) -> bool:
        return len(self._recodings) < self.schema.n_columns

    @cached_property
    def _categorical(self) -> dict[int, CategoricalEncoding]:
        return {
            i: each
            for i, each in self.schema.encodings.items()
            if isinstance(each, CategoricalEncoding)
        }

    @cached_property
    def _categories(self) -> CategoricalEncoding:
        columns = self._categorical.values()
        pairs = np.unique(np.concatenate([each.pairs for each in columns]))
        texts = sorted({text for each in columns for text in each.texts})
        return CategoricalEncoding("number", None, pairs, tuple(texts))

    @cached_property
    def _recodings(self) -> dict[int, NDArray[np.int32]]:
        """For each categorical column, its categories' shared codes, and then -1 for missing."""
        if not self._categorical:
            return {}
        pairs = self._categories.pairs
        code_of = {text: code for code, text in enumerate(self._categories.texts, len(pairs))}
        return {
            index: np.array(
                [*pairs.searchsorted(each.pairs), *map(code_of.get, each.texts), -1], np.int32
            )
            for index, each in self._categorical.items()
        }
