"""Refuse to pair rows by position where Dask may have put them in different orders.

A shuffle does not define the order of rows with equal keys, so two computations of the same shuffle
may order them differently.
"""

from typing import Any

import dask

# These are the base classes of the Dask expressions that shuffle rows.
_SHUFFLES = {"BaseSetIndexSortValues", "DropDuplicates", "Merge", "ShuffleBase"}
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


def have_common_source(X: Any, other: Any) -> bool:
    """Return whether two Dask data frames derive from a common expression."""
    return bool(_list_expressions(X).keys() & _list_expressions(other).keys())


def check_index(table: Any, piece: Any, name: str, was_repartitioned: bool) -> Any:
    """Return a partition of y or of the weights, or raise if its rows may not match the table's.

    A difference in length is left for `Reader.read` to report.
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


def _list_expressions(data: Any) -> dict[str, Any]:
    """Return, by name, every expression from which a Dask data frame is computed."""
    return {each._name: each for each in data.expr.walk()} if is_lazy_frame(data) else {}


def _find_shuffles(data: Any) -> set[str]:
    expressions = _list_expressions(data).items()
    return {
        name for name, each in expressions if _SHUFFLES & {c.__name__ for c in type(each).__mro__}
    }
