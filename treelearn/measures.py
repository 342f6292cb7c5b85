"""The measures by which trees choose their splits, as functions of raw columns.

Entropies are in bits. A categorical column is measured with a branch for each category, and a
numeric one at its best threshold, with no penalty and no minimum branch size. Ordered categories
are categorical here, and so is text that holds only a few whole numbers.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from treelearn._data.order_usefulness import FEW_VALUES
from treelearn._data.ordering import finalize_encodings
from treelearn._data.parameters import CATEGORICAL_FEATURES, Boolean, OneOf, check_argument
from treelearn._data.readers.sources import open_column
from treelearn._data.training import read_targets_alone, read_training_data
from treelearn._train.multiway.columns import Columns
from treelearn._train.multiway.scanning import ColumnScanner
from treelearn._train.multiway.settings import MultiwaySettings

__all__ = [
    "entropy",
    "gain_ratio",
    "gini",
    "gini_index",
    "information_gain",
    "rank_features",
    "split_information",
]

_Function = TypeVar("_Function", bound=Callable[..., Any])

_DESCRIPTIONS = {
    "x": """x : array-like of shape (n_samples,)
        One column, which may hold text, dates and missing values.""",
    "y": """y : array-like of shape (n_samples,)
        The labels.""",
    "sample_weight": """sample_weight : array-like of shape (n_samples,), default=None
        Small whole numbers count as copies of the row, and other weights are relative.""",
    "categorical": """categorical : bool, default=False
        Take each distinct number as a category, instead of looking for a threshold.""",
    "missing": """missing : {"distribute", "branch"}, default="distribute"
        ``"distribute"`` measures the known rows, and scales their gain by their fraction of the
        weight, as C4.5 does. ``"branch"`` gives missing values a branch, as ID3 does.""",
}


def _with_descriptions(function: _Function) -> _Function:
    """Fill a function's docstring with the common descriptions of parameters."""
    function.__doc__ = function.__doc__ and function.__doc__ % _DESCRIPTIONS
    return function


@_with_descriptions
def entropy(y: Any, *, sample_weight: Any = None) -> float:
    """Measure how mixed some labels are: -sum(p * log2(p)) over the class fractions.

    Parameters
    ----------
    %(y)s
    %(sample_weight)s

    Returns
    -------
    float

    Examples
    --------
    >>> from treelearn.measures import entropy
    >>> round(entropy(["cat"] * 4 + ["dog"] * 2), 3)
    0.918
    """
    return float(entr(_find_class_fractions(y, sample_weight)).sum() / np.log(2))


@_with_descriptions
def gini(y: Any, *, sample_weight: Any = None) -> float:
    """Measure the Gini impurity of some labels: 1 - sum(p**2) over the class fractions.

    Parameters
    ----------
    %(y)s
    %(sample_weight)s

    Returns
    -------
    float

    Examples
    --------
    >>> from treelearn.measures import gini
    >>> round(gini(["plays", "does not"], sample_weight=[2, 8]), 2)
    0.32
    """
    fractions = _find_class_fractions(y, sample_weight)
    return float(fractions @ (1 - fractions))


@_with_descriptions
def information_gain(
    x: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    categorical: bool = False,
    missing: str = "distribute",
) -> float:
    """Measure how much a split on a column lowers the entropy of the labels.

    This is the mutual information of the branches and the labels.

    Parameters
    ----------
    %(x)s
    %(y)s
    %(sample_weight)s
    %(categorical)s
    %(missing)s

    Returns
    -------
    float

    Examples
    --------
    >>> from treelearn.measures import information_gain
    >>> round(information_gain(["work", "work", "study", "study"], ["a", "b", "c", "c"]), 3)
    1.0
    """
    return _score_gain(_scan_column(x, y, sample_weight, categorical, missing), 0)


@_with_descriptions
def split_information(
    x: Any, y: Any = None, *, sample_weight: Any = None, categorical: bool = False
) -> float:
    """Measure the entropy of the sizes of a split's branches. Missing values count as a branch.

    Parameters
    ----------
    %(x)s
    y : array-like of shape (n_samples,), default=None
        The labels, which place a numeric column's threshold. Without them, each distinct number
        is a category.
    %(sample_weight)s
    %(categorical)s

    Returns
    -------
    float

    Examples
    --------
    >>> from treelearn.measures import split_information
    >>> round(split_information(["a", "a", "b", None]), 3)
    1.5
    """
    if y is None:
        y, categorical = np.zeros(open_column(x, "x").shape[0], int), True
    return _scan_column(x, y, sample_weight, categorical, "distribute").measure_information(0)[1]


@_with_descriptions
def gain_ratio(
    x: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    categorical: bool = False,
    missing: str = "distribute",
) -> float:
    """Measure a column's information gain divided by its split information, or 0 without gain.

    Parameters
    ----------
    %(x)s
    %(y)s
    %(sample_weight)s
    %(categorical)s
    %(missing)s

    Returns
    -------
    float

    Examples
    --------
    >>> from treelearn.measures import gain_ratio
    >>> round(gain_ratio(["a", "b", "c", "d"], [0, 0, 1, 1]), 3)
    0.5
    """
    return _score_ratio(_scan_column(x, y, sample_weight, categorical, missing), 0)


@_with_descriptions
def gini_index(
    x: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    categorical: bool = False,
    missing: str = "distribute",
) -> float:
    """Measure the weighted mean of the Gini impurities of a split's branches. Lower is better.

    Parameters
    ----------
    %(x)s
    %(y)s
    %(sample_weight)s
    %(categorical)s
    %(missing)s

    Returns
    -------
    float

    Examples
    --------
    >>> from treelearn.measures import gini_index
    >>> round(gini_index(["work", "work", "study", "study"], ["a", "b", "c", "c"]), 3)
    0.25
    """
    decrease = _scan_column(x, y, sample_weight, categorical, missing).measure_gini_decrease(0)
    return max(gini(y, sample_weight=sample_weight) - decrease, 0.0)


@_with_descriptions
def rank_features(
    X: Any,
    y: Any,
    measure: str | Callable[..., float] = "information_gain",
    *,
    sample_weight: Any = None,
    categorical_features: Any = "from_dtype",
    missing: str = "distribute",
) -> NDArray[np.float64]:
    """Score every column of a table. Higher is better, so this can serve as a ``score_func``.

    Parameters
    ----------
    X : table of shape (n_samples, n_features)
        Any table that the estimators take.
    %(y)s
    measure : {"information_gain", "gain_ratio", "gini_index"}, default="information_gain"
        The name of one of these functions, or the function itself. The score for ``"gini_index"``
        is the Gini impurity of ``y`` minus the column's Gini index.
    %(sample_weight)s
    categorical_features : {"from_dtype", "all"} or array-like, default="from_dtype"
        Names, positions or a mask of the numeric columns whose numbers are categories.
    %(missing)s

    Returns
    -------
    ndarray of shape (n_features,)
        The scores, in the order of the columns.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.feature_selection import SelectKBest
    >>> from treelearn.measures import rank_features
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> SelectKBest(rank_features, k=2).fit(X, y).get_feature_names_out().tolist()
    ['petal length (cm)', 'petal width (cm)']
    """
    if any(measure is function for function in (information_gain, gain_ratio, gini_index)):
        measure = getattr(measure, "__name__")  # noqa: B009
    check_argument("measure", measure, OneOf(*_SCORES))
    check_argument("categorical_features", categorical_features, CATEGORICAL_FEATURES)
    scanner = _scan(X, y, sample_weight, categorical_features, missing)
    return np.array([_SCORES[measure](scanner, column) for column in range(scanner.n_columns)])


def _score_gain(scanner: ColumnScanner, column: int) -> float:
    return scanner.measure_information(column)[0]


def _score_ratio(scanner: ColumnScanner, column: int) -> float:
    gain, split = scanner.measure_information(column)
    return gain / split if gain else 0.0


_SCORES: dict[Any, Callable[[ColumnScanner, int], float]] = {
    "information_gain": _score_gain,
    "gain_ratio": _score_ratio,
    "gini_index": ColumnScanner.measure_gini_decrease,
}


def _find_class_fractions(y: Any, sample_weight: Any) -> NDArray[np.float64]:
    data = read_targets_alone(y, sample_weight, is_classifier=True)
    return np.bincount(data.targets[:, 0], data.sizes) / data.total_size


def _scan_column(
    x: Any, y: Any, sample_weight: Any, categorical: bool, missing: str
) -> ColumnScanner:
    check_argument("categorical", categorical, Boolean())
    return _scan(open_column(x, "x"), y, sample_weight, [0] if categorical else [], missing)


def _scan(
    X: Any, y: Any, sample_weight: Any, categorical_features: Any, missing: str
) -> ColumnScanner:
    """Read a table and its labels, and return a scanner that applies no penalty to cuts."""
    check_argument("missing", missing, OneOf("distribute", "branch"))
    data = read_training_data(
        X, y, sample_weight, categorical_features=categorical_features, is_classifier=True
    )
    data = finalize_encodings(data, keeps_categories=True, max_kept=FEW_VALUES)
    classes = data.targets[:, 0]
    settings = MultiwaySettings(
        algorithm="id3",
        n_classes=int(classes.max()) + 1,
        distributes_missing=missing == "distribute",
        penalises_cuts=False,
    )
    weights = data.sizes_or_ones()
    return ColumnScanner(Columns.of(data), classes, weights, settings)
