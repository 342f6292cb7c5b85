"""Read FlatBuffers (flatbuffers.dev), the encoding of CatBoost's own files.

A table starts with the distance back to its list of field offsets, in which 0 means that a field is
absent. A field holds a number, or the distance on to another table or to a vector, which starts
with its length. All numbers are little-endian.
"""

import struct
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from treelearn._model.validation import require

# Many fields may point to one vector, so a small file could otherwise take any time to read.
_MAX_TIMES_READ = 16


class Buffer:
    """The bytes of one document, and a count of how many more may be read."""

    def __init__(self, data: memoryview) -> None:
        self.data, self.allowance = data, _MAX_TIMES_READ * len(data)

    def root(self) -> "FlatTable":
        return FlatTable(self, self.follow(0))

    def take(self, start: int, n_bytes: int) -> memoryview:
        self.allowance -= n_bytes
        require(0 <= start <= len(self.data) - n_bytes and self.allowance >= 0, "its offsets")
        return self.data[start : start + n_bytes]

    def number(self, start: int, code: str) -> Any:
        """Return the number at `start`, whose type is a code of the module struct."""
        return struct.unpack("<" + code, self.take(start, struct.calcsize("<" + code)))[0]

    def follow(self, start: int) -> int:
        return start + self.number(start, "I")


class FlatTable:
    """A table, whose fields are known by their positions in its schema."""

    def __init__(self, buffer: Buffer, start: int) -> None:
        self.buffer, self.start = buffer, start
        self.offsets = start - buffer.number(start, "i")
        self.n_fields = buffer.number(self.offsets, "H") // 2 - 2

    def _locate(self, field: int) -> int | None:
        is_listed = field < self.n_fields
        offset = self.buffer.number(self.offsets + 4 + 2 * field, "H") if is_listed else 0
        return self.start + offset if offset else None

    def _locate_vector(self, field: int) -> tuple[int, int]:
        """Return where a vector's items start and their number, which is 0 if it is absent."""
        if (at := self._locate(field)) is None:
            return 0, 0
        start = self.buffer.follow(at)
        return start + 4, self.buffer.number(start, "I")

    def number(self, field: int, code: str, default: Any = 0) -> Any:
        return default if (at := self._locate(field)) is None else self.buffer.number(at, code)

    def table(self, field: int) -> "FlatTable":
        if (at := self._locate(field)) is None:
            raise ValueError("a part of it is missing")
        return FlatTable(self.buffer, self.buffer.follow(at))

    def array(self, field: int, dtype: DTypeLike) -> NDArray[Any]:
        start, length = self._locate_vector(field)
        return np.frombuffer(self.buffer.take(start, length * np.dtype(dtype).itemsize), dtype)

    def text(self, field: int) -> str:
        return self.array(field, np.uint8).tobytes().decode(errors="surrogateescape")

    def tables(self, field: int) -> list["FlatTable"]:
        start, distances = self._locate_vector(field)[0], self.array(field, "<u4").tolist()
        return [FlatTable(self.buffer, start + 4 * at + each) for at, each in enumerate(distances)]
