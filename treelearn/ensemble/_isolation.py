"""`IsolationForest`, which finds the rows of a table that are unlike the others."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin

from treelearn._base import TreeEstimator, TreeList
from treelearn._data.encodings import CategoricalEncoding
from treelearn._data.errors import InputError
from treelearn._data.heavy_rows import shrink_heavy_rows
from treelearn._data.parameters import (
    CATEGORICAL_FEATURES,
    N_JOBS,
    RANDOM_STATE,
    Boolean,
    Constraint,
    Fraction,
    Integer,
    OneOf,
    Real,
)
from treelearn._data.readers.sources import open_source
from treelearn._data.training import TrainingData
from treelearn._model.forest import Forest
from treelearn._model.isolation import IsolationLink
from treelearn._model.model import Model
from treelearn._settings import count_features
from treelearn._train.isolation.growing import grow_isolation_trees
from treelearn._train.isolation.rarity import learn_rarity
from treelearn._train.isolation.subsamples import Subsamples
from treelearn.ensemble._lazy_trees import LazyTrees
from treelearn.tree._cart import CARTRegressor

Floats = NDArray[np.float64]

_AUTO_SAMPLES = 256
# Counts in sample_weight can stand for far more rows than the table has. A tree then draws no more
# than this many, or than the table has.
_MAX_COUNTED_SAMPLES = 2**16
# Beyond this, float64 cannot tell one unit of weight from the next.
_MAX_UNITS = 2**52


class IsolationForest(OutlierMixin, TreeList, TreeEstimator):
    """Find outliers, as the rows that random splits soon separate from all others.

    It has the parameters and the conventions of scikit-learn's ``IsolationForest``, and also takes
    raw tables. A rare or unseen category looks abnormal, and so does a missing value in a column
    that had few or none. See :doc:`/isolation`.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_samples : "auto", int or float, default="auto"
        The number of rows that each tree draws, or their fraction of the table. "auto" is 256, or
        all rows if there are fewer. Take thousands to find rare mistakes in a large table.
    contamination : "auto" or float, default="auto"
        The fraction of the training rows that `predict` should call outliers, in (0, 0.5]. With
        "auto", outliers are the rows whose score is below -0.5, which are often a fifth or more.
    max_features : int or float, default=1.0
        The number of columns that each tree draws, or their fraction of all columns.
    bootstrap : bool, default=False
        Draw the rows with replacement.
    n_jobs : int, default=-1
        The number of threads. -1 uses all. The model does not depend on it.
    random_state : int, RandomState instance or None, default=None
        The seed of all draws.
    verbose : int, default=0
        Show a progress bar.
    warm_start : bool, default=False
        Keep the fitted trees, and add to them up to `n_estimators`.
    categorical_features : "from_dtype", "all", list or mask, default="from_dtype"
        Text and category columns are categorical, and so are the columns named here.

    Attributes
    ----------
    offset_ : float
        The score below which a row is an outlier. You may set it to move that threshold.
    max_samples_ : int
        The number of rows that each tree drew.
    estimator_ : CARTRegressor
        An unfitted tree of the kind that `estimators_` holds.
    estimators_ : list of CARTRegressor
        The trees. Each takes all the columns, and predicts a row's path length.
    estimators_samples_, estimators_features_ : list of ndarray
        The positions of the rows and of the columns that each tree drew.
    feature_importances_ : ndarray of shape (n_features,)
        These are high for the columns whose splits are most uneven, and so isolate rows soonest.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if they are all strings.

    Examples
    --------
    >>> import pandas as pd
    >>> from treelearn import IsolationForest
    >>> X = pd.DataFrame({"amount": [9, 10, 10, 10, 11] * 20, "currency": "EUR"})
    >>> model = IsolationForest(random_state=0).fit(X)
    >>> new = pd.DataFrame({"amount": [10, 900, 10], "currency": ["EUR", "EUR", "XRP"]})
    >>> model.predict(new).tolist()
    [1, -1, -1]
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        "n_estimators": Integer(1, 2**31 - 1),
        "max_samples": OneOf("auto") | Integer(1) | Fraction(),
        "contamination": OneOf("auto") | Real(0, 0.5, open_low=True),
        "max_features": Integer(1) | Fraction(),
        "bootstrap": Boolean(),
        "n_jobs": N_JOBS,
        "random_state": RANDOM_STATE,
        "verbose": Boolean() | Integer(0),
        "warm_start": Boolean(),
        "categorical_features": CATEGORICAL_FEATURES,
    }
    _keeps_ordered_categories = True
    n_estimators: int
    max_samples: Any
    contamination: Any
    max_features: float
    bootstrap: bool
    n_jobs: int | None
    verbose: int
    warm_start: bool
    #: This has the fields of the `Subsamples` of each fit that added trees.
    _subsamples: list[dict[str, Any]]

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: Any = "auto",
        contamination: Any = "auto",
        max_features: float = 1.0,
        bootstrap: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self._store_parameters(locals())

    @property
    def estimator_(self) -> CARTRegressor:
        """An unfitted tree of the kind that `estimators_` holds."""
        self._fitted_model()
        return CARTRegressor(splitter="random", max_features=1)

    @property
    def estimators_(self) -> Any:
        """The trees, as a new list of fitted CARTs. Changing it does not change the forest."""
        return _LazyIsolationTrees(self, self.estimator_)

    @property
    def estimators_samples_(self) -> list[NDArray[np.int64]]:
        """The rows of each tree. They are not stored, but drawn again on each use."""
        return [each.draw_input_rows(tree) for each, tree in self._list_subsamples()]

    @property
    def estimators_features_(self) -> list[NDArray[np.int32]]:
        """The columns of each tree. They are not stored, but drawn again on each use."""
        return [each.draw(tree)[1].copy() for each, tree in self._list_subsamples()]

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A pandas, polars or Arrow table, an array, a list of rows or a sparse matrix. It may
            hold text, dates and missing values.
        y : None
            It is not used, and is accepted for the sake of pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            Counts, or relative weights; see :doc:`/input`. Rows are drawn in proportion to them,
            and `contamination` is a fraction of their total.

        Returns
        -------
        self
        """
        with self._fitting():
            earlier = self._model if self.warm_start and self.__sklearn_is_fitted__() else None
            data = shrink_heavy_rows(self._read_input(X, sample_weight, earlier))
            n_earlier = earlier.forest.n_trees if earlier else 0
            if self.n_estimators > n_earlier:
                self._add_trees(data, self._plan_subsamples(data, n_earlier), earlier)
            else:
                message = "A warm start adds no trees unless n_estimators is increased."
                warnings.warn(message, UserWarning, stacklevel=2)
            self.offset_ = -0.5
            if self.contamination != "auto":
                scores = self.score_samples(data.table)
                self.offset_ = _find_quantile(scores, data.sizes, self.contamination)
        return self

    def score_samples(self, X: Any) -> Floats:
        """Score how normal each row is.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
            Scores between -1 and 0. The lower the score, the more abnormal the row. This is the
            negative of the anomaly score of the original paper.
        """
        model = self._fitted_model()
        return model.link.apply(model.predict_raw(self._read_table(X), self.n_jobs))[:, 0]

    def decision_function(self, X: Any) -> Floats:
        """Return ``score_samples(X) - offset_``, which is negative for an outlier.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> NDArray[np.int64]:
        """Tell the outliers from the normal rows.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
            -1 for an outlier, and 1 for a normal row.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def apply(self, X: Any) -> NDArray[np.int64]:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_estimators)
            The leaves' node numbers, counted within each tree.
        """
        return self._fitted_model().find_leaves(self._read_table(X), self.n_jobs)

    def _read_input(self, X: Any, sample_weight: Any, earlier: Model | None) -> TrainingData:
        """Read the rows of a fresh fit, or those of a warm start from an `earlier` model."""
        no_target = np.zeros(open_source(X).shape[0])
        if earlier:
            self._check_resumable(self.n_estimators, earlier.forest.n_trees)
            return self._read_like(X, no_target, sample_weight, earlier.schema)
        data = self._read_training_data(X, no_target, sample_weight)
        self._seed, self._subsamples = self._draw_seed(), []
        encodings = {
            index: replace(each, codes_unseen=True)
            if isinstance(each, CategoricalEncoding)
            else each
            for index, each in data.schema.encodings.items()
        }
        return replace(data, schema=replace(data.schema, encodings=encodings))

    def _plan_subsamples(self, data: TrainingData, n_earlier: int) -> Subsamples:
        """Resolve `max_samples` and `max_features` for a table."""
        n_units, n_columns = min(max(round(data.total_size), 1), _MAX_UNITS), data.schema.n_columns
        n_available = min(n_units, max(data.table.n_rows, _MAX_COUNTED_SAMPLES))
        if self.max_samples == "auto":
            n_samples = _AUTO_SAMPLES
        elif not isinstance(self.max_samples, int | np.integer):
            n_samples = max(int(self.max_samples * n_units), 1)
        elif (n_samples := int(self.max_samples)) > n_available:
            warnings.warn(
                f"max_samples ({n_samples:,}) is greater than the total number of samples "
                f"({n_available:,}). max_samples will be set to n_samples for estimation.",
                UserWarning,
                stacklevel=3,
            )
        if self.max_features > n_columns:
            raise InputError(
                f"max_features must be <= n_features, but it is {self.max_features} and X has "
                f"{n_columns} feature(s)."
            )
        return Subsamples(
            seed=self._seed,
            start=n_earlier,
            stop=int(self.n_estimators),
            n_units=n_units,
            n_samples=min(n_samples, n_available),
            bootstrap=bool(self.bootstrap),
            n_columns=n_columns,
            n_features=count_features(self.max_features, n_columns),
            sizes=None if data.sizes is None else data.sizes.copy(),
            kept_rows=None if data.kept_rows is None else data.kept_rows.astype(np.int64),
        )

    def _add_trees(self, data: TrainingData, subsamples: Subsamples, earlier: Model | None) -> None:
        """Set `_model` to the trees of an `earlier` model, followed by one for each subsample."""
        derived, rarity = earlier.derived if earlier else (), learn_rarity(data)
        if rarity and not (derived and rarity.equals(derived[-1])):
            derived = (*derived, rarity)
        label = type(self).__name__ if self.verbose else None
        forest = grow_isolation_trees(data, derived, subsamples, self.n_jobs, label)
        link = IsolationLink(subsamples.n_samples)
        if earlier:
            # The earlier trees may have drawn another number of rows. They keep their own scores.
            factor = link.typical_length / IsolationLink(self.max_samples_).typical_length
            rescaled = replace(earlier.forest, value=earlier.forest.value * factor)
            forest = Forest.concatenate([rescaled, forest])
        self._model = Model(data.schema, forest, np.zeros(1), link, "mean", derived=derived)
        self._model.prepare()
        self.max_samples_: int = subsamples.n_samples
        record = {field.name: getattr(subsamples, field.name) for field in fields(subsamples)}
        self._subsamples = [*self._subsamples, record]

    def _list_subsamples(self) -> Iterator[tuple[Subsamples, int]]:
        """Yield, for each tree, the subsamples of the fit that grew it and the tree's position."""
        self._fitted_model()
        for record in self._subsamples:
            subsamples = Subsamples(**record)
            yield from ((subsamples, tree) for tree in range(subsamples.start, subsamples.stop))


class _LazyIsolationTrees(LazyTrees):
    """The trees of an isolation forest.

    In a table of plain numbers, a root only splits off a first missing value. It is then left out,
    so that the tree has scikit-learn's ``tree_``. Other trees keep the forest's derived columns.
    """

    def _build(self, number: int, tree: Forest) -> Any:
        model = self._ensemble._model
        is_plain = all(not each.means.any() and each.n_codes.max() == 1 for each in model.derived)
        if is_plain and tree.column[0] >= model.schema.n_columns and not tree.weight[2]:
            return super()._build(number, _remove_root(tree))
        built = super()._build(number, tree)
        built._model = replace(built._model, derived=model.derived)
        return built


def _remove_root(tree: Forest) -> Forest:
    """Return the first subtree of a tree whose root's second child is a leaf."""
    rest = tree._take(slice(None), np.delete(np.arange(len(tree.kind)), [0, 2]), slice(None))
    return replace(rest, n_nodes=tree.n_nodes - 2, first_child=(rest.first_child - 2).clip(min=0))


def _find_quantile(scores: Floats, sizes: Floats | None, fraction: float) -> float:
    """Return NumPy's default quantile, with each score repeated by its size."""
    if sizes is None:
        return float(np.percentile(scores, 100.0 * fraction))
    order = scores.argsort()
    ends = sizes[order].cumsum()
    rank, remainder = divmod(fraction * (ends[-1] - 1), 1)
    low, high = scores[order[ends[:-1].searchsorted([rank + 0.5, rank + 1.5])]]
    return float(low + remainder * (high - low))
