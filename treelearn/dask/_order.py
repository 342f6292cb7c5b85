"""Refuse to pair rows by position where Dask may have put them in different orders.

A shuffle does not define the order of rows with equal keys, so two computations of the same shuffle
may order them differently. Dask runs a separate shuffle for each selection of columns that is
persisted, computed or made an array on its own.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import dask
import numpy as np
from distributed import futures_of
from narwhals.dependencies import get_pandas
from numpy.typing import NDArray

# These are the base classes of the Dask expressions that shuffle rows.
_SHUFFLES = {"BaseSetIndexSortValues", "DropDuplicates", "Merge", "ShuffleBase"}
# Once those expressions have become tasks, each shuffle has a task with one of these names.
_SHUFFLE_TASK = re.compile(
    r"(?:shuffle-barrier|(?:task|simple|disk)shuffle|broadcastjoin)-[0-9a-f]{32}"
)
_REMEDY = (
    "Select both from one data frame, without computing or persisting either alone. The whole "
    "frame may be persisted first."
)


def is_lazy_frame(data: Any) -> bool:
    """Return whether this is a Dask data frame or series."""
    return dask.is_dask_collection(data) and hasattr(data, "index")


def check_shuffles(X: Any, other: Any, name: str) -> None:
    """Raise unless X and the other argument of fit went through the same shuffles."""
    if _find_shuffles(X) != _find_shuffles(other):
        raise ValueError(
            f"The rows of X and {name} may be in different orders, since they do not come from the "
            f"same sort, shuffle or merge. {_REMEDY}"
        )
    if _was_sorted_on_creation(X) and not _comes_from_frame(other):
        raise ValueError(
            f"The rows of X and {name} may be in different orders, since from_pandas has sorted X "
            f"by its index. Give from_pandas sort=False, or select both from one data frame."
        )


def have_common_source(X: Any, other: Any) -> bool:
    """Return whether two Dask data frames derive from a common expression."""
    return bool(_list_expressions(X).keys() & _list_expressions(other).keys())


def check_index(table: Any, piece: Any, name: str, was_repartitioned: bool) -> Any:
    """Return a partition of y or of the weights, or raise if its rows may not match the table's.

    A difference in length is left for `PartitionReader.read` to report.
    """
    first, second = table.index, piece.index
    if len(first) != len(second):
        return piece
    if first.equals(second):
        # A named index with ties is what `set_index` leaves, and that method shuffles.
        is_doubtful = first.name is not None and not first.is_unique
    else:
        is_doubtful = was_repartitioned or (first.isin(second).all() and second.isin(first).all())
    if is_doubtful:
        raise ValueError(
            f"The rows of X and {name} may be in different orders: they are separate data frames, "
            f"and their indexes differ or have ties. {_REMEDY}"
        )
    return piece


def hash_index(piece: Any) -> NDArray[np.uint64]:
    """Return a pandas object's length, and a hash of its index without and with the order."""
    hashes = get_pandas().util.hash_pandas_object(piece.index).to_numpy()
    positions = np.arange(len(hashes), dtype=np.uint64)
    return np.array([len(hashes), hashes.sum(), (hashes * positions).sum()], np.uint64)


def check_index_hashes(hashes: Sequence[NDArray[np.uint64]], other: Any, name: str) -> None:
    """Raise if a pandas object has the index of X in another order, given X's `hash_index`."""
    lengths, unordered, ordered = np.transpose(hashes)
    ordered = ordered + unordered * (lengths.cumsum() - lengths)
    _, own_unordered, own_ordered = hash_index(other)
    if unordered.sum() == own_unordered and ordered.sum() != own_ordered:
        raise ValueError(
            f"X and {name} have the same index labels in different orders, as when from_pandas has "
            f"sorted X. Select both from one data frame, or give from_pandas sort=False."
        )


def _list_expressions(data: Any) -> dict[str, Any]:
    """Return, by name, every expression from which a Dask data frame is computed."""
    return {each._name: each for each in data.expr.walk()} if is_lazy_frame(data) else {}


def _find_shuffles(data: Any) -> set[str]:
    """Return a name for each shuffle that the data has been through, or will go through."""
    expressions = _list_expressions(data).items()
    shuffles = {
        name for name, each in expressions if _SHUFFLES & {c.__name__ for c in type(each).__mro__}
    }
    return shuffles.union(*map(_SHUFFLE_TASK.findall, _list_task_names(data)))


def _was_sorted_on_creation(data: Any) -> bool:
    return any(
        type(each).__name__ == "FromPandas" and each.frame is not each.operand("frame")
        for each in _list_expressions(data).values()
    )


def _comes_from_frame(data: Any) -> bool:
    """Return whether the data has an index to check, or is an array made from a Dask frame."""
    if is_lazy_frame(data) or hasattr(data, "iloc"):
        return True
    return any("frompandas" in name for name in _list_task_names(data))


def _list_task_names(data: Any) -> Iterator[str]:
    """Yield the names of an array's tasks, and of the tasks behind anything that was persisted."""
    if not dask.is_dask_collection(data):
        return
    graphs = [data.__dask_graph__()] if not is_lazy_frame(data) else []
    for each in _list_expressions(data).values():
        graphs += [each.operand("layer")] if type(each).__name__ == "FromGraph" else []
    for graph in graphs:
        yield from _name_tasks(graph)
        if futures := futures_of(list(graph.values())):
            keys = [future.key for future in futures]
            yield from futures[0].client.run_on_scheduler(_name_ancestors, keys)


def _name_ancestors(keys: list[Any], dask_scheduler: Any) -> set[str]:
    """Return the names of some tasks and of all that they depend on, which the scheduler keeps."""
    waiting = [dask_scheduler.tasks[key] for key in keys if key in dask_scheduler.tasks]
    found = set(waiting)
    while waiting:
        new = waiting.pop().dependencies - found
        found |= new
        waiting += new
    return _name_tasks(task.key for task in found)


def _name_tasks(keys: Iterable[Any]) -> set[str]:
    return {str(key[0] if isinstance(key, tuple) else key) for key in keys}
