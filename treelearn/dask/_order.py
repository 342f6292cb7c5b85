"""Refuse to pair rows by position where Dask may have put them in different orders.

A shuffle leaves the order of tied rows open, and each separate computation settles it anew.
"""

from typing import Any

import dask

_SHUFFLES = {"BaseSetIndexSortValues", "DropDuplicates", "Merge", "ShuffleBase"}
_REMEDY = (
    "Select both from one data frame, without computing or persisting either alone. The whole "
    "frame may be persisted first."
)


def is_lazy_frame(data: Any) -> bool:
    return dask.is_dask_collection(data) and hasattr(data, "index")


def check_shuffles(X: Any, other: Any, name: str) -> None:
    if _find_shuffles(X) != _find_shuffles(other):
        raise ValueError(
            f"The rows of X and {name} may be in different orders, since they do not come from the "
            f"same sort, shuffle or merge. {_REMEDY}"
        )


def have_one_source(X: Any, other: Any) -> bool:
    return bool(_list_steps(X).keys() & _list_steps(other).keys())


def check_index(table: Any, piece: Any, name: str, was_recut: bool) -> Any:
    """Return a piece from another source than its table, unless the indexes cast doubt on it."""
    first, second = table.index, piece.index
    if len(first) != len(second):
        return piece
    if first.equals(second):
        # What `set_index` leaves.
        is_doubtful = first.name is not None and not first.is_unique
    else:
        is_doubtful = was_recut or (first.isin(second).all() and second.isin(first).all())
    if is_doubtful:
        raise ValueError(
            f"The rows of X and {name} may be in different orders: they are separate data frames, "
            f"and their indexes differ or have ties. {_REMEDY}"
        )
    return piece


def _list_steps(data: Any) -> dict[str, Any]:
    return {step._name: step for step in data.expr.walk()} if is_lazy_frame(data) else {}


def _find_shuffles(data: Any) -> set[str]:
    steps = _list_steps(data).items()
    return {name for name, step in steps if _SHUFFLES & {c.__name__ for c in type(step).__mro__}}
