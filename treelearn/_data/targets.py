"""Open and check y and sample weights, which are paired with the rows of X by position."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning

from treelearn._data.errors import InputError, show
from treelearn._data.limits import MAX_ROWS, check_limit
from treelearn._data.readers import containers
from treelearn._data.readers.columns import Numbers
from treelearn._data.readers.scalars import KIND_DESCRIPTIONS, infer_cell_types

# Whole numbers are taken for class labels if they have at most this many distinct values.
_MAX_INFERRED_CLASSES = 100
# Fewer labels than this may all be different by chance.
_MIN_DISTINCT_LABELS = 21


def open_vectors(values: Any, name: str, n_rows: int | None = None) -> tuple[list[Any], int]:
    """Return the columns of a vector or a table, and its number of dimensions."""
    if containers.is_library_vector(values):
        vectors, shape = [values], (len(values),)
    elif scipy.sparse.issparse(values):
        raise InputError(f"{name} must be dense. Convert it with {name}.toarray().")
    elif (frame := containers.as_frame(values)) is not None:
        vectors, shape = containers.frame_vectors(frame), frame.shape
    else:
        array = containers.as_array(values, name)
        vectors, shape = list(array.T) if array.ndim == 2 else [array], array.shape
    if len(shape) not in (1, 2) or not vectors:
        raise ValueError(f"{name} should be a 1d array, but its shape is {shape}.")
    if n_rows not in (None, shape[0]):
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows, "
            f"but {name} has {shape[0]}."
        )
    return vectors, len(shape)


def check_y_given(y: Any) -> None:
    """Refuse a fit without a target."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def open_outputs(y: Any, n_rows: int, *, multi_output: bool) -> list[Any]:
    """Return one vector for each output of y."""
    check_y_given(y)
    outputs, n_dimensions = open_vectors(y, "y", n_rows)
    if n_dimensions == 2 and not multi_output:
        if len(outputs) > 1:
            raise ValueError(
                f"y should be a 1d array, but it has {len(outputs)} columns. "
                "This estimator predicts one output."
            )
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Please change the shape "
            "of y to (n_samples,), for example using ravel().",
            DataConversionWarning,
            stacklevel=5,
        )
    return outputs


def check_same_index(X: Any, **others: Any) -> None:
    """Warn about a pandas argument whose index has the labels of X's index in another order.

    Rows are paired by position, but such an index suggests that only one of the two was sorted or
    shuffled. Whether the position or the label is meant cannot be known.
    """
    if not is_pandas_dataframe(X):
        return
    for name, other in others.items():
        if not (is_pandas_dataframe(other) or is_pandas_series(other)):
            continue
        if not X.index.equals(other.index) and _has_same_labels(X.index, other.index):
            warnings.warn(
                f"X and {name} have the same index labels in different orders. Their rows are "
                "paired by position, not by index. If that is wrong, put them in one order, as in "
                f"{name}.loc[X.index]. If it is right, pass {name}.to_numpy().",
                UserWarning,
                stacklevel=6,
            )


def _has_same_labels(first: Any, second: Any) -> bool:
    is_alike = len(first) == len(second) and first.nlevels == second.nlevels
    return is_alike and first.isin(second).all() and second.isin(first).all()


def check_outputs(n_given: int, n_expected: int) -> None:
    if n_given != n_expected:
        raise ValueError(f"The target has {n_given} outputs, but the model has {n_expected}.")


def check_same_output_order(y: Any, y_val: Any) -> None:
    """Refuse validation targets whose columns have the names of those of y in another order."""
    frames = [containers.as_frame(each) for each in (y, y_val)]
    if any(frame is None for frame in frames):
        return
    expected, given = (list(containers.frame_labels(frame) or ()) for frame in frames)
    if given != expected and set(given) == set(expected):
        raise ValueError(
            f"y_val must have its columns in the order of those of y, which is {show(expected)}, "
            f"but it has {show(given)}."
        )


def read_finite_numbers(vector: Any, name: str) -> NDArray[np.float64]:
    """Return a vector as float64. Refuse text, times, infinities and missing values."""
    try:
        cells = infer_cell_types(containers.read_vector(vector))
    except InputError as error:
        raise InputError(f"Cannot read {name}. {error}") from None
    if not isinstance(cells, Numbers):
        if cells.texts:
            raise InputError(f"{name} must be numbers, but has the text {show(cells.texts[0])}.")
        cells = cells.as_numbers()
    check_finite(cells.values, name)
    if cells.kind not in ("number", "boolean"):
        raise InputError(f"{name} must be numbers, but holds {KIND_DESCRIPTIONS[cells.kind]}.")
    return np.ascontiguousarray(cells.values, dtype=np.float64)


def check_finite(values: NDArray[Any], name: str) -> None:
    if not np.isfinite(values).all():
        check_none_missing(np.isnan(values), name)
        raise ValueError(f"{_as_subject(name)} contains infinity {_how_often(np.isinf(values))}.")


def check_none_missing(is_missing: NDArray[np.bool_], name: str) -> None:
    if is_missing.any():
        raise ValueError(
            f"{_as_subject(name)} contains NaN or another missing value {_how_often(is_missing)}."
        )


def _as_subject(name: str) -> str:
    """Start a sentence with an argument's name, or with a phrase such as "the time in y"."""
    return f"T{name[1:]}" if name.startswith("the ") else f"Input {name}"


def _how_often(is_bad: NDArray[np.bool_]) -> str:
    return f"in {np.count_nonzero(is_bad):,} of {len(is_bad):,} rows"


def are_mostly_distinct(n_distinct: int, n_rows: float) -> bool:
    """Return whether labels are so varied that they look like amounts, and not like classes."""
    return n_distinct >= _MIN_DISTINCT_LABELS and 2 * n_distinct > n_rows


def warn_if_mostly_distinct(n_classes: int, n_rows: float) -> None:
    if are_mostly_distinct(n_classes, n_rows):
        warnings.warn(
            f"y has {n_classes:,} distinct labels in {n_rows:,.0f} rows, and each becomes a class. "
            "If they are amounts, such as prices, use the regressor instead.",
            UserWarning,
            stacklevel=6,
        )


def has_classes(y: Any, *, raise_if_ambiguous: bool = True) -> bool:
    """Guess whether y holds classes rather than amounts, for a transformer that takes either.

    Whole numbers are amounts if most rows have one of their own. Otherwise, many distinct whole
    numbers could be either. They raise if `raise_if_ambiguous` is set, and count as amounts
    if it is not.
    """
    try:
        vector = open_vectors(y, "y")[0][0]
        check_limit(len(vector), MAX_ROWS, "y", "rows")
        numbers = read_finite_numbers(vector, "y")
    except (TypeError, ValueError):
        # Either y is text, or it is invalid and will be refused when the fit reads it.
        return True
    if (numbers % 1).any():
        return False
    if are_mostly_distinct(n_distinct := len(np.unique(numbers)), len(numbers)):
        return False
    if n_distinct > _MAX_INFERRED_CLASSES and raise_if_ambiguous:
        raise ValueError(
            f"y has {n_distinct:,} distinct whole numbers, which may be classes or amounts. Set "
            "target_type to 'multiclass' or 'continuous'."
        )
    return n_distinct <= _MAX_INFERRED_CLASSES
