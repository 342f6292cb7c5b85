"""Find the columns that name rows rather than describe them."""

import warnings

import numpy as np

from treelearn._data.training import TrainingData

# In a smaller table, honest categories are often all distinct too.
_FEWEST_ROWS = 50
_DISTINCT_SHARE = 0.8
# A lone tree is misled well before that.
_MISLEADING_SHARE = 0.5


def is_identifier(n_categories: float, n_known: float, share: float = _DISTINCT_SHARE) -> bool:
    return n_known >= _FEWEST_ROWS and n_categories >= share * n_known


def find_identifiers(data: TrainingData, share: float = _DISTINCT_SHARE) -> list[int]:
    """The categorical columns that have a different category in nearly every row that has one."""
    n_categories = data.schema.n_categories
    found = []
    for index in np.flatnonzero(n_categories >= share * _FEWEST_ROWS).tolist():
        n_known = int(np.count_nonzero(data.table.column(index) >= 0))
        if is_identifier(n_categories[index], n_known, share):
            found.append(index)
    return found


def warn_about_identifiers(data: TrainingData, stacklevel: int = 3) -> None:
    """For a tree that would memorise them."""
    for index in find_identifiers(data, _MISLEADING_SHARE):
        warnings.warn(
            f"Column {data.schema.column_label(index)} has {data.schema.n_categories[index]:,} "
            f"distinct values in {data.table.n_rows:,} rows, so it looks like an identifier. The "
            "tree will memorise it and predict new rows badly. Drop the column, or convert it if "
            "it holds numbers or dates as text.",
            UserWarning,
            stacklevel=stacklevel,
        )
