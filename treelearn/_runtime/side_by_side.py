"""Advance several independent iterators on threads, a batch of items at a time."""

import time
from collections import deque
from collections.abc import Generator, Iterator
from itertools import islice
from typing import Any, TypeVar

from treelearn._runtime.threads import map_on_threads

Item = TypeVar("Item")

# Ctrl-C, callbacks and progress bars all wait for the running batches, so a slow one is cut short.
_MAX_BATCH_SECONDS = 0.25


class SideBySide:
    """A group of iterators whose items are computed ahead of their use.

    When one of them has no item ready, all are advanced at once until each has `batch_size`, or
    has run for `_MAX_BATCH_SECONDS`. No thread runs between two requests, so a consumer may stop at
    any time.
    """

    def __init__(self, n_threads: int, batch_size: int) -> None:
        self.n_threads, self.batch_size = n_threads, batch_size
        self._ready: dict[Iterator[Any], deque[Any]] = {}

    def add(self, iterator: Iterator[Item]) -> Generator[Item, None, None]:
        """Return the same items. Closing the result removes the iterator from the group."""
        self._ready[iterator] = deque()
        return self._read(iterator)

    def _read(self, iterator: Iterator[Item]) -> Generator[Item, None, None]:
        ready = self._ready[iterator]
        try:
            if self.n_threads == 1:
                yield from iterator
            while ready or (self.n_threads > 1 and self._advance_all(ready)):
                yield ready.popleft()
        finally:
            del self._ready[iterator]

    def _advance_all(self, wanted: deque[Any]) -> bool:
        """Fill every batch, and return whether the wanted one now has an item."""
        map_on_threads(self._advance, self._ready, self.n_threads)
        return bool(wanted)

    def _advance(self, iterator: Iterator[Any]) -> None:
        ready, deadline = self._ready[iterator], time.monotonic() + _MAX_BATCH_SECONDS
        for item in islice(iterator, self.batch_size - len(ready)):
            ready.append(item)
            if time.monotonic() > deadline:
                break
