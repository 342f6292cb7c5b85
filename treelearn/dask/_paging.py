"""Keep a shard's arrays in memory or, where a worker has no room for them, in a mapped file."""

import mmap
import tempfile
from typing import Any

import numpy as np

_LINE = 64


class Pager:
    """Dask counts mapped pages against a worker's limit, so `rest` hands them to the system."""

    def __init__(self, directory: str | None, n_bytes: int) -> None:
        """Without a directory, arrays stay in memory."""
        self.pages, self.n_used = None, 0
        if directory is not None:
            with tempfile.TemporaryFile(dir=directory) as file:
                # A full disk is an error here, and would be a crash in a mapped page.
                file.write(bytes(n_bytes))
                file.flush()
                self.pages = mmap.mmap(file.fileno(), n_bytes)

    def keep(self, array: Any) -> Any:
        """A copy, on a cache line. What came over the network may be read-only or unaligned."""
        if array is None:
            return None
        if self.pages is None:
            room = np.empty(array.nbytes + _LINE, np.uint8)
            room = room[-room.ctypes.data % _LINE :][: array.nbytes]
        else:
            room = np.frombuffer(self.pages, np.uint8, array.nbytes, self.n_used)
            self.n_used += array.nbytes + -array.nbytes % _LINE
        kept = room.view(array.dtype).reshape(array.shape)
        kept[...] = array
        return kept

    def rest(self) -> None:
        if self.pages is not None and hasattr(mmap, "MADV_DONTNEED"):
            self.pages.madvise(mmap.MADV_DONTNEED)
