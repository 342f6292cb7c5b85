"""Warn about columns that a fully grown tree would memorise."""

import warnings

from treelearn._data.encodings import Levels
from treelearn._data.training import TrainingData

# In a smaller table, honest categories are often all distinct too.
_FEWEST_ROWS = 50
_DISTINCT_SHARE = 0.9


def warn_about_identifiers(data: TrainingData) -> None:
    """Name each categorical column that has a different level in nearly every row."""
    n_rows = data.table.n_rows
    if n_rows < _FEWEST_ROWS:
        return
    for index, encoding in data.schema.encodings.items():
        if isinstance(encoding, Levels) and len(encoding) >= _DISTINCT_SHARE * n_rows:
            warnings.warn(
                f"Column {data.schema.column_label(index)} has {len(encoding):,} distinct values "
                f"in {n_rows:,} rows, so it looks like an identifier. The tree will memorise it "
                "and predict new rows badly. Drop the column, or convert it if it holds numbers "
                "or dates as text.",
                UserWarning,
                stacklevel=3,
            )
