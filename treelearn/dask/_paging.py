"""Keep a shard's arrays in memory, or in a memory-mapped file if the worker is short of memory."""

import mmap
import tempfile
from typing import Any

import numpy as np

_CACHE_LINE = 64


class Pager:
    """The storage for the arrays of one shard."""

    def __init__(self, directory: str | None, n_bytes: int) -> None:
        """Map a file of `n_bytes` in the directory. Without a directory, arrays stay in memory."""
        self.pages = None
        if directory is None:
            # NumPy puts one large block on huge pages, which makes a round about a tenth quicker.
            block = np.empty(n_bytes + _CACHE_LINE, np.uint8)
            self.unused = block[-block.ctypes.data % _CACHE_LINE :]
            return
        with tempfile.TemporaryFile(dir=directory) as file:
            # Writing the whole file makes a full disk raise an error here. Running out of space
            # while writing to a mapped page would crash the worker.
            file.write(bytes(n_bytes))
            file.flush()
            self.pages = mmap.mmap(file.fileno(), n_bytes)
        self.unused = np.frombuffer(self.pages, np.uint8)

    def keep(self, array: Any) -> Any:
        """Return a copy of the array that starts on a cache line.

        An array that came over the network may be read-only or unaligned.
        """
        if array is None:
            return None
        copy = self.unused[: array.nbytes].view(array.dtype).reshape(array.shape)
        self.unused = self.unused[array.nbytes + -array.nbytes % _CACHE_LINE :]
        copy[...] = array
        return copy

    def release_pages(self) -> None:
        """Give mapped pages back to the system, since Dask counts them as the worker's memory."""
        if self.pages is not None and hasattr(mmap, "MADV_DONTNEED"):
            self.pages.madvise(mmap.MADV_DONTNEED)
