"""The documented limits, which keep every row, column, category and class number within 32 bits."""

MAX_ROWS = 2_000_000_000
MAX_COLUMNS = 100_000_000
MAX_CATEGORIES = 100_000_000
MAX_CLASSES = 100_000
# This limits the bins of all columns together, which is the length of a histogram.
MAX_BINS = 2_000_000_000
# This limits the cells of all the patches that one window cuts from one row.
MAX_PATCH_CELLS = 100_000_000


def check_limit(count: int, limit: int, owner: str, things: str) -> None:
    if count > limit:
        raise ValueError(f"{owner} has {count:,} {things}, but the limit is {limit:,}.")


def check_shape(shape: tuple[int, ...]) -> None:
    """Refuse a table that is not two-dimensional, is empty or is too large."""
    if len(shape) != 2:
        advice = (
            " Reshape your data with X.reshape(-1, 1) if it is one column, or with"
            " X.reshape(1, -1) if it is one row. In pandas, table[[label]] selects one column and"
            " table.iloc[[position]] one row."
        )
        raise ValueError(
            f"Expected a 2D table for X, got {len(shape)}D input of shape {shape}."
            + (advice if len(shape) < 2 else "")
        )
    n_rows, n_columns = shape
    if n_rows == 0:
        raise ValueError(
            f"X has no rows: 0 sample(s) (shape={shape}) while a minimum of 1 is required."
        )
    if n_columns == 0:
        raise ValueError(
            f"X has no columns: 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )
    check_limit(n_rows, MAX_ROWS, "X", "rows")
    check_limit(n_columns, MAX_COLUMNS, "X", "columns")
