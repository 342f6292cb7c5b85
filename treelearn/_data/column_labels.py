"""Compare the labels of columns, and find the column that a parameter means.

A pandas column may have any label, such as an integer or a tuple. Labels that are all strings are
*names*, and only those become ``feature_names_in_``.
"""

import warnings
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from treelearn._data.errors import InputError, show
from treelearn._data.parameters import Integer

#: The label of each column, or None for a table that has no labels, such as an array.
ColumnLabels = tuple[Hashable, ...] | None


def as_plain_label(label: Any) -> Hashable:
    """Return a label as an int, a str or a tuple of those. Any other label becomes its text."""
    if isinstance(label, tuple):
        return tuple(map(as_plain_label, label))
    if isinstance(label, int | np.integer) or (isinstance(label, float) and label.is_integer()):
        return label if isinstance(label, bool) else int(label)
    return str(label)


def as_names(labels: ColumnLabels) -> tuple[str, ...] | None:
    """Return the labels if all are strings, or else None."""
    return labels if labels and set(map(type, labels)) == {str} else None  # type: ignore[return-value]


def are_positions(labels: ColumnLabels) -> bool:
    """Return whether labels say no more than positions do, as the default ones of pandas."""
    return labels is None or (labels[0] == 0 and labels == tuple(range(len(labels))))


def check_same_labels(fitted: ColumnLabels, given: ColumnLabels) -> None:
    """Refuse labels that differ from those at fit, of which there are as many.

    If only one side has names and the other has just positions, scikit-learn's check has warned.
    """
    if fitted == given or fitted is None:
        return
    if given is None:
        if not (as_names(fitted) or are_positions(fitted)):
            warnings.warn(
                "X does not have valid feature names, but the model was fitted with column labels.",
                UserWarning,
                stacklevel=2,
            )
        return
    if (as_names(fitted) and are_positions(given)) or (
        as_names(given) and are_positions(fitted) and set(given) != set(map(str, fitted))
    ):
        return
    # A CSV file turns the label 2020 into "2020".
    for expected, found in zip(fitted, given, strict=True):
        if str(expected) != str(found):
            raise ValueError(
                "The feature names should match those that were passed during fit, in the same "
                f"order. Got {found!r} in place of {expected!r}."
            )


def column_locator(parameter: str, labels: ColumnLabels, n_columns: int) -> Callable[[Any], int]:
    """Return a function that gives the position of a column from its label or its position."""
    positions = {label: position for position, label in enumerate(labels or ())}

    def locate(column: Any) -> int:
        by_label = positions.get(as_plain_label(column))
        if not Integer(0, n_columns - 1).accepts(column):
            if by_label is not None:
                return by_label
            raise InputError(
                f"{parameter} names {show(column)}, which is not a column of X, nor a position "
                f"from 0 to {n_columns - 1}."
            )
        if by_label not in (None, column):
            raise InputError(
                f"{parameter} names {show(column)}, which is the label of one column of X and the "
                "position of another. Make the labels strings, with X.columns = "
                "X.columns.astype(str), and then give either a name or a position."
            )
        return int(column)

    return locate
