"""HistGBDT for Dask arrays and data frames."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import dask
import dask.array
import numpy as np
from narwhals.dependencies import get_pandas
from sklearn.base import is_classifier

from treelearn._base import public_class
from treelearn._data.directions import find_constrained
from treelearn._data.errors import InputError
from treelearn._data.names import check_input_names
from treelearn._train.boosting.training import Follower
from treelearn.dask._cluster import Cluster, use_cluster
from treelearn.dask._dataset import Dataset
from treelearn.dask._layout import Layout
from treelearn.dask._partitions import Partition, PartitionReader, list_partitions, pair_partitions
from treelearn.dask._scoring import combine_r2, summarise_accuracy, summarise_errors
from treelearn.dask._summary import limit_weights, summarise
from treelearn.dask._training import Training
from treelearn.ensemble._boosting import Booster, has_validation_data
from treelearn.ensemble._hist import HistGBDTClassifier, HistGBDTRegressor


class _DaskBooster(Booster):
    """Replaces the methods of HistGBDT that read a table by ones that take Dask collections."""

    loss: Any
    effort: str
    preset: Any
    derived_features: Any
    text_features: Any
    categorical_method: str

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Boost trees on the current ``Client``.

        Parameters
        ----------
        X : Dask array or data frame of shape (n_samples, n_features)
            It may hold text, dates and missing values. Any other table is fitted on this machine.
        y : array-like of shape (n_samples,) or, for a regressor, (n_samples, n_outputs)
            The target, lazy or not, paired with the rows by position.
        sample_weight : array-like of shape (n_samples,), default=None
            Small whole numbers count as copies of the row, and other weights are relative.
        groups : array-like of shape (n_samples,), default=None
            An id of any type for each row, lazy or not. Early stopping holds out whole groups, even
            if they span partitions, and a column that only names the group is ignored.
        X_val : table, default=None
            Rows to score after each round, with the columns of ``X``.
        y_val : array-like, default=None
            Their target.
        sample_weight_val : array-like, default=None
            Their weights.

        Returns
        -------
        self
        """
        held = {"X_val": X_val, "y_val": y_val, "sample_weight_val": sample_weight_val}
        if not dask.is_dask_collection(X):
            return super().fit(X, y, sample_weight, **dask.compute(held | {"groups": groups})[0])
        with self._fitting(), self._reporting(X, y, sample_weight=sample_weight) as reporter:
            self._refuse_local_settings()
            with use_cluster() as cluster:
                self._fit_partitions(
                    cluster,
                    (X, y, sample_weight, groups),
                    (X_val, y_val, sample_weight_val, None),
                    partial(reporter.follow, "round", type(self)._store_result),
                )
        return self

    def _fit_partitions(
        self, cluster: Cluster, given: Partition, held: Partition, follow: Follower
    ) -> None:
        """Fit on the cluster. `given` and `held` each have X, y, the weights and the groups."""
        check_input_names(self, _make_header(given[0]), reset=True)
        reader = PartitionReader(self.categorical_features, is_classifier(self))
        training = Dataset(cluster, pair_partitions(*given, cluster.compute), reader)
        validation = (
            pair_partitions(*held, cluster.compute) if has_validation_data(*held[:3]) else []
        )
        max_bins = self._read_parameters().bin_limit
        summary = summarise(training, max_bins)
        training, summary = limit_weights(training, summary, max_bins, self.loss)
        constrained = find_constrained(self._monotonic_constraints(), summary.header)
        offset = self._locate_offset(summary.header)
        layout = Layout.learn(
            summary, training, constrained if offset is None else [*constrained, offset]
        )
        self._categorical = self._list_categorical()
        if summary.labels is not None:
            self._set_labels(summary.labels)
        training = replace(training, reader=layout.reader)
        fit = Training(
            self._make_config(), layout, training, replace(training, partitions=validation)
        )
        self._store_result(fit.run(offset, follow))

    def to_local(self) -> Any:
        """Copy the model into the ordinary estimator, which needs no Dask.

        Returns
        -------
        HistGBDTClassifier or HistGBDTRegressor
        """
        self._fitted_model()
        local = public_class(self)()
        local.__setstate__(copy.deepcopy(self.__getstate__()))
        return local

    def predict(self, X: Any) -> Any:
        """Predict the target, or the most probable class.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_outputs)
            A lazy Dask array, in the partitions of ``X``, if that is a Dask collection.
        """
        return self._map("predict", X)

    def apply(self, X: Any) -> Any:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        array of shape (n_samples, n_trees)
            Lazy if ``X`` is.
        """
        return self._map("apply", X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute a classifier's accuracy or a regressor's R2, where the rows are.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The true target.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        Returns
        -------
        float
        """
        if not dask.is_dask_collection(X):
            return public_class(self).score(self, X, y, sample_weight)
        local, summarise_scores = (
            self._send(X),
            summarise_accuracy if is_classifier(self) else summarise_errors,
        )
        tasks = [
            dask.delayed(summarise_scores)(local, *each[:3])
            for each in pair_partitions(
                X, y, sample_weight, None, lambda tasks: dask.compute(*tasks)
            )
        ]
        summaries = np.array([each for each in dask.compute(*tasks) if each is not None])
        if not len(summaries):
            raise ValueError("X has no rows, or every sample_weight is zero.")
        if is_classifier(self):
            return float(np.average(summaries[:, 1], weights=summaries[:, 0]))
        return combine_r2(summaries)

    def _map(self, method: str, X: Any) -> Any:
        """Call a method of the local model on each partition, and join the results lazily."""
        if not dask.is_dask_collection(X):
            return getattr(public_class(self), method)(self, X)
        local = self._send(X)
        empty = getattr(public_class(self), method)(self, _make_header(X))[:0]
        tables, known = list_partitions(X, "X")
        lengths: Sequence[float] = known or [np.nan] * len(tables)
        blocks = [
            dask.array.from_delayed(
                dask.delayed(_call)(table, local, method, empty),
                (length, *empty.shape[1:]),
                meta=empty,
            )
            for table, length in zip(tables, lengths, strict=True)
        ]
        return dask.array.concatenate(blocks)

    def _send(self, X: Any) -> Any:
        """Check the columns of X, and return a local model that all tasks of a graph can use."""
        local = self.to_local().set_params(n_jobs=1)
        check_input_names(local, _make_header(X), reset=False)
        return dask.delayed(local, traverse=False)

    def _staged_raw(self, X: Any) -> Iterator[Any]:
        if dask.is_dask_collection(X):
            raise InputError(
                "Staged predictions need a local table, such as X.partitions[0].compute()."
            )
        return super()._staged_raw(X)

    def _refuse_local_settings(self) -> None:
        for name, is_refused, remedy in (
            ("categorical_method", self.categorical_method == "ordered", "'partition'"),
            ("cv", self.cv is not None, "None, and give groups or X_val"),
            ("effort", self.effort == "best", "'balanced'"),
            ("preset", _lists_any(self.preset) or self.preset == "forest", "'auto' or 'usual'"),
            ("derived_features", _lists_any(self.derived_features), "'auto' or None"),
            ("text_features", _lists_any(self.text_features), "'auto' or None"),
            ("scoring", self.scoring != "loss", "'loss'"),
            ("warm_start", self.warm_start, "False"),
        ):
            if is_refused:
                raise ValueError(
                    f"{name}={getattr(self, name)!r} cannot be distributed. Set it to {remedy}."
                )


class DaskHistGBDTClassifier(_DaskBooster, HistGBDTClassifier):
    """Gradient-boosted trees for classification, trained on a Dask cluster.

    It has the parameters and attributes of :class:`~treelearn.HistGBDTClassifier`. ``n_jobs``
    counts a worker's threads. On a cluster, early stopping takes the place of tuning, and
    ``cv``, ``warm_start``, ``scoring`` and derived columns are refused. However large the table
    is, ``subsample="auto"`` means all the rows, and ``sampling_method="auto"`` means ``"uniform"``.

    Examples
    --------
    >>> import dask.array as da
    >>> from distributed import Client
    >>> from treelearn.dask import DaskHistGBDTClassifier
    >>> X = da.random.default_rng(0).normal(size=(2000, 3), chunks=500)
    >>> with Client(processes=False, dashboard_address=None):
    ...     model = DaskHistGBDTClassifier(10).fit(X, X[:, 0] > 0)
    ...     model.score(X, X[:, 0] > 0) > 0.99
    True
    """

    def predict_proba(self, X: Any) -> Any:
        """Predict the probability of each class.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        array of shape (n_samples, n_classes)
            Lazy if ``X`` is. Columns follow ``classes_``.
        """
        return self._map("predict_proba", X)

    def decision_function(self, X: Any) -> Any:
        """Predict the raw scores, which are the sums of the trees.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_classes)
            Lazy if ``X`` is.
        """
        return self._map("decision_function", X)


class DaskHistGBDTRegressor(_DaskBooster, HistGBDTRegressor):
    """Gradient-boosted trees for regression, trained on a Dask cluster.

    It has the parameters and attributes of :class:`~treelearn.HistGBDTRegressor`, and differs from
    it as :class:`DaskHistGBDTClassifier` does from its own. In particular, on a cluster
    ``subsample="auto"`` means all the rows, and ``sampling_method="auto"`` means ``"uniform"``.

    Examples
    --------
    >>> import dask.array as da
    >>> from distributed import Client
    >>> from treelearn.dask import DaskHistGBDTRegressor
    >>> X = da.random.default_rng(0).normal(size=(2000, 3), chunks=500)
    >>> with Client(processes=False, dashboard_address=None):
    ...     model = DaskHistGBDTRegressor(10).fit(X, 2 * X[:, 0])
    >>> type(model.to_local()).__name__
    'HistGBDTRegressor'
    """


def _lists_any(choice: Any) -> bool:
    """Return whether a parameter that may be "auto", None or a list names something."""
    return not (choice is None or isinstance(choice, str)) and len(choice) > 0


def _make_header(X: Any) -> Any:
    """Return a table with the columns of X and one row of missing values."""
    if hasattr(X, "columns"):
        return get_pandas().DataFrame(np.nan, index=[0], columns=X.columns)
    if not isinstance(X, dask.array.Array) or X.ndim != 2 or np.isnan(X.shape[1]):
        raise InputError("X must be a Dask data frame, or a 2D Dask array of known width.")
    return np.full((1, X.shape[1]), np.nan)


def _call(X: Any, model: Any, method: str, empty: Any) -> Any:
    return getattr(model, method)(X) if X.shape[0] else empty
