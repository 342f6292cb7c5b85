"""The partitions of a table, and the passes that a fit makes over them besides boosting."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeVar

import dask
from dask.delayed import Delayed

from treelearn.dask._cluster import Cluster
from treelearn.dask._partitions import Partition, PartitionReader

Result = TypeVar("Result")

# One task merges this many results.
_MERGED_AT_ONCE = 8


@dataclass(frozen=True)
class Dataset:
    """The partitions of a table on a cluster, with the reader that gives their rows."""

    cluster: Cluster
    partitions: Sequence[Partition]
    reader: PartitionReader

    @property
    def has_groups(self) -> bool:
        return self.partitions[0][3] is not None

    def map(self, function: Callable[..., Any]) -> list[Delayed]:
        """Call a function lazily on each partition's `TrainingData`, or give None for no rows."""
        return self.map_unread(partial(_read_and_call, function))

    def map_unread(self, function: Callable[..., Any]) -> list[Delayed]:
        """Call a function lazily with the reader and the contents of each `Partition`."""
        # A function or a schema may be large, so all the tasks refer to one copy.
        shared = dask.delayed(partial(function, self.reader), traverse=False)
        return [dask.delayed(operator.call)(shared, *each) for each in self.partitions]

    def merge(
        self, results: Sequence[Delayed], merge: Callable[[Result, Result], Result]
    ) -> Result | None:
        """Compute and merge the partitions' results, apart from those that are None.

        The order of the merges depends only on the partitions, so the workers cannot affect it.
        """
        while len(results) > 1:
            starts = range(0, len(results), _MERGED_AT_ONCE)
            groups = [results[start : start + _MERGED_AT_ONCE] for start in starts]
            results = [dask.delayed(_merge_known)(merge, *group) for group in groups]
        return self.cluster.compute(results)[0]


def _read_and_call(function: Callable[..., Any], reader: PartitionReader, *partition: Any) -> Any:
    data = reader.read(*partition)
    return None if data is None else function(data)


def _merge_known(merge: Callable[[Any, Any], Any], *results: Any) -> Any:
    known = [each for each in results if each is not None]
    return reduce(merge, known) if known else None
