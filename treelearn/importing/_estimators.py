"""The estimators that `import_model` returns."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from treelearn._base import TreeEstimator
from treelearn._data.column_labels import check_same_labels
from treelearn._data.names import check_input_names
from treelearn._data.parameters import N_JOBS, check_argument
from treelearn._data.readers.sources import open_source
from treelearn._data.table import Table
from treelearn._model.model import Model
from treelearn._model.votes import pick_classes, split_outputs
from treelearn._runtime.threads import count_threads
from treelearn.ensemble._additive import flatten_single
from treelearn.importing._columns import LIGHTGBM, XGBOOST, read_as_library
from treelearn.importing._values import Floats

# CatBoost may have thousands of derived columns, so they are computed in blocks of rows.
_BLOCK_CELLS, _MIN_BLOCK_ROWS = 1 << 22, 4096


class Imported(TreeEstimator):
    """The base of the estimators that hold another library's trees."""

    library_: str
    #: For each node of the forest, this is the number that the library gives it if it is a leaf.
    _leaf_numbers: NDArray[np.int32]

    def __init__(self, *, n_jobs: int | None = -1) -> None:
        self.n_jobs = n_jobs

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        if not self.__sklearn_is_fitted__():
            return super().__repr__(N_CHAR_MAX)
        n_trees = self._model.forest.n_trees
        trees = f"{n_trees:,} tree{'s' * (n_trees > 1)}"
        return f"<{type(self).__name__} of {trees} from {self.library_}>"

    def fit(self, X: Any, y: Any = None, **options: Any) -> NoReturn:
        """Raise a ``TypeError``, because only the model's own library can train it.

        Parameters
        ----------
        X : table
            The rows, which are not read.
        y : array-like
            The targets, which are not read.
        **options
            Any other arguments of ``fit``.
        """
        raise TypeError(
            f"An {type(self).__name__} cannot be trained. Train the model in its own library and "
            "import it again. To use it as it is in a Pipeline or a CalibratedClassifierCV, wrap "
            "it in sklearn.frozen.FrozenEstimator."
        )

    def apply(self, X: Any) -> NDArray[np.int32]:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns on which the model was trained.

        Returns
        -------
        ndarray of shape (n_samples, n_trees)
            The numbers that the model's own library gives those leaves.
        """
        model = self._fitted_model()
        nodes = model.find_leaves(self._read_table(X), self.n_jobs)
        return self._leaf_numbers[nodes + model.forest.roots()[:-1]]

    @property
    def _is_boosted(self) -> bool:
        """Whether the leaves add up to raw scores, and are not predictions themselves."""
        return self._fitted_model().combine == "sum"

    @property
    def _weights_are_hessians(self) -> bool:
        """Whether a node's weight is a sum of hessians, and so counts no rows."""
        return self.library_ == XGBOOST

    def _fitted_model(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} has no model. Use import_model.")
        return self._model

    def _read_table(self, X: Any) -> Table:
        schema = self._fitted_model().schema
        if isinstance(X, Table):
            return X
        source = open_source(X)
        # The boosters store any label as text, and LightGBM each space as an underscore.
        labels = tuple(map(_join_levels if self.library_ == XGBOOST else str, source.labels or ()))
        if self.library_ == LIGHTGBM and labels != schema.names:
            labels = tuple(label.replace(" ", "_") for label in labels)
        if labels == schema.names:
            source = replace(source, labels=labels)
        else:
            check_input_names(self, X, reset=False)
            check_same_labels(schema.labels, source.labels, were_names=schema.names is not None)
        return read_as_library(self.library_, schema, source)

    def _predict_raw(self, X: Any) -> Floats:
        check_argument("n_jobs", self.n_jobs, N_JOBS)
        model, table = self._fitted_model(), self._read_table(X)
        if not model.derived or table.n_rows < 2 * _MIN_BLOCK_ROWS:
            return model.predict_raw(table, self.n_jobs)
        n_threads, n_derived = count_threads(self.n_jobs), model.n_columns - table.n_columns
        n_blocks = n_threads * math.ceil(table.n_rows * n_derived / _BLOCK_CELLS / n_threads)
        blocks = np.array_split(
            np.arange(table.n_rows), min(n_blocks, table.n_rows // _MIN_BLOCK_ROWS)
        )
        model.prepare()
        with ThreadPoolExecutor(n_threads) as pool:
            sums = pool.map(lambda rows: model.predict_raw(table.take(rows), 1), blocks)
            return np.concatenate(list(sums))


def _join_levels(label: Any) -> str:
    """Return XGBoost's name for a column, whose label may be a tuple of a pandas MultiIndex."""
    return " ".join(map(str, label)) if isinstance(label, tuple) else str(label)


class ImportedRegressor(RegressorMixin, Imported):
    """Another library's regressor or ranker, as :func:`import_model` returns it.

    Parameters
    ----------
    n_jobs : int, default=-1
        The number of threads that predict. -1 uses all.

    Attributes
    ----------
    library_ : str
        The name of the library that trained the model.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if the model has them.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> from treelearn import import_model
    >>> model = import_model(DecisionTreeRegressor().fit([[0], [1]], [10, 20]))
    >>> model
    <ImportedRegressor of 1 tree from scikit-learn>
    >>> model.predict([[0.8]]).tolist()
    [20.0]
    """

    def predict(self, X: Any) -> Floats:
        """Predict the target, or a ranker's score.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns on which the model was trained.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            What the model predicts in its own library.
        """
        return flatten_single(self._fitted_model().link.apply(self._predict_raw(X)))


class ImportedClassifier(ClassifierMixin, Imported):
    """Another library's classifier, as :func:`import_model` returns it.

    Parameters
    ----------
    n_jobs : int, default=-1
        The number of threads that predict. -1 uses all.

    Attributes
    ----------
    library_ : str
        The name of the library that trained the model.
    classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
        The class labels. They count from 0 if the model does not hold them.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if the model has them.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from treelearn import import_model
    >>> model = import_model(DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"]))
    >>> model.predict([[0.8]]).tolist()
    ['yes']
    """

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the most probable class.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns on which the model was trained.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            Labels from ``classes_``.
        """
        raw = self._predict_raw(X)
        if self._is_boosted:
            codes = self._model.link.choose_class(raw).reshape(len(raw), -1)
        else:
            codes = pick_classes(raw, self._labels.n_classes)
        return self._labels.decode(codes)

    def predict_proba(self, X: Any) -> Any:
        """Predict the probability of each class.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns on which the model was trained.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``. For a booster with several labels, each column is the
            probability of one label. A forest with several outputs gives a list of arrays.
        """
        values = self._fitted_model().link.apply(self._predict_raw(X))
        n_classes = self._labels.n_classes
        is_single = self._is_boosted or len(n_classes) == 1
        return values if is_single else split_outputs(values, n_classes)

    @available_if(lambda self: self._is_boosted)
    def decision_function(self, X: Any) -> Floats:
        """Predict a booster's raw scores, which are the sums of its trees.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns on which the model was trained.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            One score for two classes, or else a score for each class or label.
        """
        return flatten_single(self._predict_raw(X))
