"""Read a matrix of misclassification costs."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.errors import InputError, show
from treelearn._data.labels import as_keys
from treelearn._data.readers.containers import is_pandas_frame


def read_costs(cost_matrix: Any, classes: NDArray[Any]) -> NDArray[np.float64]:
    """Return the costs as a matrix, indexed by true class and then by predicted class."""
    labels = as_keys(classes)
    if is_pandas_frame(cost_matrix):
        for name, axis in [("index", cost_matrix.index), ("columns", cost_matrix.columns)]:
            if absent := [label for label in labels if label not in axis]:
                raise InputError(
                    f"cost_matrix is read by its labels, but its {name} lacks the class "
                    f"{show(absent[0])}: it has {show(axis.tolist())}."
                )
        cost_matrix = cost_matrix.reindex(index=labels, columns=labels)
    entries = (
        _matrix_from_dict(cost_matrix, labels) if isinstance(cost_matrix, Mapping) else cost_matrix
    )
    try:
        costs = np.array(entries, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"cost_matrix must hold numbers. Got {show(cost_matrix)}.") from None
    if costs.shape != (len(labels), len(labels)):
        raise InputError(
            f"cost_matrix must have a row and a column for each of the classes {show(labels)}, "
            f"but its shape is {costs.shape}. A dict of (true, predicted) pairs fits any classes."
        )
    errors = costs[~np.eye(len(costs), dtype=bool)]
    if costs.diagonal().any() or not (np.isfinite(errors) & (errors > 0)).all():
        raise InputError(
            "cost_matrix must give 0 to each right prediction, and a positive, finite cost to "
            f"each wrong one. Got {show(cost_matrix)}."
        )
    return costs


def _matrix_from_dict(cost_of: Mapping[Any, Any], labels: list[Any]) -> list[list[Any]]:
    """Return the costs as nested lists. An error that `cost_of` does not list costs 1."""
    if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in cost_of):
        raise InputError(
            f"The keys of cost_matrix must be (true, predicted) pairs. Got {show(list(cost_of))}."
        )
    # An unknown label is only worth a warning, since it may be a class that this fold lacks.
    if unknown := [label for pair in cost_of for label in pair if label not in labels]:
        warnings.warn(
            f"cost_matrix names {show(unknown[0])}, which is not among the classes {show(labels)}. "
            "Its costs are ignored.",
            UserWarning,
            stacklevel=6,
        )
    return [
        [cost_of.get((true, predicted), float(true != predicted)) for predicted in labels]
        for true in labels
    ]
