"""Maintain ``n_features_in_`` and ``feature_names_in_`` as scikit-learn does."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils.validation import validate_data

from treelearn._data.column_labels import as_names
from treelearn._data.limits import check_shape
from treelearn._data.readers.containers import as_array, as_frame, frame_labels


def check_input_names(estimator: Any, X: Any, *, reset: bool) -> None:
    """Record the width and the column names of X, or compare them with those recorded."""
    frame = None
    if type(X) is not np.ndarray and not scipy.sparse.issparse(X):
        frame = as_frame(X)
        X = frame if frame is not None else _array_of_same_width(X)
    check_shape(X.shape)
    names = None if frame is None else as_names(frame_labels(frame))
    if reset:
        estimator.n_features_in_ = X.shape[1]
        if names is not None:
            estimator.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(estimator, "feature_names_in_"):
            del estimator.feature_names_in_
        return
    fitted = getattr(estimator, "feature_names_in_", None)
    fitted_names = None if fitted is None else tuple(fitted)
    # scikit-learn's check is slow, so it is called only to word a mismatch. Calling it every time
    # makes a tree's prediction for a pandas frame of 100 by 50 take 3.0 times as long.
    if names != fitted_names or X.shape[1] != estimator.n_features_in_:
        validate_data(estimator, X, reset=False, skip_check_array=True)
    if names and fitted_names and names != fitted_names:
        # An older scikit-learn cannot read the names of every library's tables.
        raise ValueError(
            "The feature names should match those that were passed during fit, in the same order."
        )


def check_input_features(estimator: Any, input_features: Any) -> list[str]:
    """Return the names of a transformer's input columns, for ``get_feature_names_out``."""
    known, n_columns = getattr(estimator, "feature_names_in_", None), estimator.n_features_in_
    if input_features is None:
        return [f"x{index}" for index in range(n_columns)] if known is None else list(known)
    if known is not None and not np.array_equal(known, input_features):
        raise ValueError("input_features is not equal to feature_names_in_")
    if len(input_features) != n_columns:
        raise ValueError(
            f"input_features should have length equal to number of features ({n_columns}), "
            f"got {len(input_features)}"
        )
    return list(map(str, input_features))


def class_suffixes(classes: Any) -> list[str]:
    """Return a distinct suffix for each class, for the names of output columns."""
    suffixes = [f"_{label}" for label in classes]
    return suffixes if len(set(suffixes)) == len(suffixes) else [f"_{label!r}" for label in classes]


def _array_of_same_width(X: Any) -> Any:
    """Return X as an array whose width can be read. Of a list, the first row is enough."""
    if isinstance(X, list | tuple):
        first_row = as_array(X[:1], "X")
        if first_row.ndim == 2 and first_row.size:
            return first_row
    return as_array(X, "X")
