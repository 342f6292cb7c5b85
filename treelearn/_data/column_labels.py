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


def as_plain_labels(labels: ColumnLabels) -> ColumnLabels:
    """Return each label as `as_plain_label` does, in a form that any model can store."""
    if labels is None or set(map(type, labels)) <= {str, int}:
        return labels
    return tuple(map(as_plain_label, labels))


def as_names(labels: ColumnLabels) -> tuple[str, ...] | None:
    """Return the labels if all are strings, or else None."""
    if labels is None or not all(issubclass(each, str) for each in set(map(type, labels))):
        return None
    return tuple(map(str, labels))


def are_positions(labels: ColumnLabels) -> bool:
    """Return whether labels say no more than positions do, as the default ones of pandas."""
    return labels is None or as_plain_labels(labels) == tuple(range(len(labels)))


def check_same_labels(fitted: ColumnLabels, given: ColumnLabels, *, were_names: bool) -> None:
    """Refuse labels that differ from the plain labels at fit, of which there are as many.

    If one table has names and the other only positions, scikit-learn's check has already warned.
    """
    given = as_plain_labels(given)
    if fitted is None or fitted == given or (were_names and are_positions(given)):
        return
    has_new_names = given is None or (as_names(given) and set(given) != set(map(str, fitted)))
    if has_new_names and are_positions(fitted):
        return
    if given is None:
        warnings.warn(
            "X does not have valid feature names, but the model was fitted with column labels.",
            UserWarning,
            stacklevel=2,
        )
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
    positions = {label: position for position, label in enumerate(as_plain_labels(labels) or ())}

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
