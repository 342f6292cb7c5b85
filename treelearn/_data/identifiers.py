"""Find categories and labels, such as customer numbers, that name rows and do not describe them."""

import warnings

import numpy as np

from treelearn._data.training import TrainingData

# In a table with fewer rows, the values of an ordinary column are often all distinct too.
_MIN_ROWS = 50
# A column is an identifier if it has at least this many categories per row that has a value.
_DISTINCT_FRACTION = 0.8
# A single tree is misled by fewer categories than that, so its warning comes sooner.
_WARNING_FRACTION = 0.5
# A model of labels that are nearly all distinct may have this many bytes of class probabilities.
_MAX_PROBABILITY_BYTES = 2**29


def is_identifier(
    n_categories: float, n_known: float, fraction: float = _DISTINCT_FRACTION
) -> bool:
    """Return whether `n_categories` among `n_known` non-missing cells make an identifier."""
    return n_known >= _MIN_ROWS and n_categories >= fraction * n_known


def find_identifiers(data: TrainingData, fraction: float = _DISTINCT_FRACTION) -> list[int]:
    """Return the categorical columns in which nearly every known cell has its own category.

    The cells of one group that have the same category count as one.
    """
    n_categories = data.schema.n_categories
    found = []
    for index in np.flatnonzero(n_categories >= fraction * _MIN_ROWS).tolist():
        codes = data.table.column(index)
        n_known = int(np.count_nonzero(is_known := codes >= 0))
        if data.groups is not None:
            n_known = len(np.unique((data.groups * n_categories[index] + codes)[is_known]))
        if is_identifier(n_categories[index], n_known, fraction):
            found.append(index)
    return found


def check_distinct_labels(data: TrainingData, n_nodes: float) -> None:
    """Refuse labels that are nearly all distinct, if `n_nodes` nodes could not hold their classes.

    Every node has a probability for every class, so memory would grow with the square of the rows.
    """
    n_classes, n_rows = max(data.labels.n_classes) if data.labels else 0, data.table.n_rows
    n_bytes = 8 * n_nodes * n_classes
    if is_identifier(n_classes, n_rows) and n_bytes > _MAX_PROBABILITY_BYTES:
        raise ValueError(
            f"y has {n_classes:,} distinct labels in {n_rows:,} rows, and a classifier of them "
            f"could take {n_bytes / 2**30:,.1f} GB. If y holds amounts, use a regressor."
        )


def warn_about_identifiers(data: TrainingData, stacklevel: int = 4) -> None:
    """Warn about each column that a single tree would memorise."""
    for index in find_identifiers(data, _WARNING_FRACTION):
        warnings.warn(
            f"Column {data.schema.column_label(index)} has {data.schema.n_categories[index]:,} "
            f"distinct values in {data.table.n_rows:,} rows, so it looks like an identifier. The "
            "tree may memorise it and predict new rows badly. Drop the column.",
            UserWarning,
            stacklevel=stacklevel,
        )
