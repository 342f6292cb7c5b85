"""Decode Universal Binary JSON (ubjson.org), the default format of XGBoost's files.

A value starts with a one-byte marker of its type, and numbers are big-endian. An array or an object
may state the type of its items after ``$`` and their number after ``#``, and then has no end mark.
"""

import struct
from typing import Any

import numpy as np

from treelearn._model.validation import require

MAX_NESTING = 64
_NUMBERS = {
    marker.encode(): struct.Struct(">" + code)
    for marker, code in zip("iUIlLdD", "bBhiqfd", strict=True)
}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def decode_ubjson(data: bytes) -> Any:
    """Return the document in `data`. An array of numbers of one stated type becomes NumPy's."""
    decoder = _Decoder(data)
    document = decoder.read_value(decoder.take(1), 0)
    require(decoder.position == len(data), "the end of the file")
    return document


class _Decoder:
    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def take(self, n_bytes: int) -> bytes:
        start, self.position = self.position, self.position + n_bytes
        if self.position > len(self.data):
            raise ValueError("it is truncated")
        return self.data[start : self.position]

    def skip(self, marker: bytes) -> bool:
        """Pass the next byte if it is this marker, and return whether it was."""
        is_next = self.data.startswith(marker, self.position)
        self.position += is_next
        return is_next

    def read_value(self, marker: bytes, depth: int) -> Any:
        if marker in _NUMBERS:
            return _NUMBERS[marker].unpack(self.take(_NUMBERS[marker].size))[0]
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker == b"S":
            return self.read_text()
        if marker not in b"[{":
            raise ValueError(f"it has the unknown marker {marker!r} at byte {self.position - 1}")
        if depth == MAX_NESTING:
            raise ValueError("it is nested too deeply")
        return self.read_container(marker == b"{", depth + 1)

    def read_length(self) -> int:
        marker = self.take(1)
        length = self.read_value(marker, 0) if marker in b"iUIlL" else -1
        if length < 0:
            raise ValueError(f"it has a faulty length at byte {self.position}")
        return length

    def read_text(self) -> str:
        return self.take(self.read_length()).decode()

    def read_container(self, has_keys: bool, depth: int) -> Any:
        marker = self.take(1) if self.skip(b"$") else None
        count = self.read_length() if self.skip(b"#") else None
        if marker is not None:
            # A constant takes no bytes, so the file's size would not limit their number.
            require(count is not None and marker not in _CONSTANTS, "the type of an array")
            if count is not None and marker in _NUMBERS and not has_keys:
                layout = _NUMBERS[marker]
                return np.frombuffer(self.take(count * layout.size), layout.format)
        keys, items, end = [], list[Any](), b"}" if has_keys else b"]"
        while not self.skip(end) if count is None else len(items) < count:
            if has_keys:
                keys.append(self.read_text())
            items.append(self.read_value(marker or self.take(1), depth))
        return dict(zip(keys, items, strict=True)) if has_keys else items
