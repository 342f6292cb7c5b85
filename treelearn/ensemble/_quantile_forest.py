"""Quantile regression forests."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import d2_pinball_score

from treelearn._data.errors import InputError, show
from treelearn._data.parameters import Boolean, Constraint, Real
from treelearn._data.training import TrainingData
from treelearn._model.model import Model
from treelearn._model.quantile_forest import QuantileModel
from treelearn._train.bagging.bagging import BaggingContext, Floats
from treelearn._train.bagging.leaf_contents import GrownTrees, count_copies
from treelearn._train.bagging.out_of_bag import OutOfBag
from treelearn._train.losses.registry import Quantiles
from treelearn.ensemble._bagging import ForestRegressor
from treelearn.ensemble._forests import document_shared_parameters

_SHARED_PARAMETERS = document_shared_parameters(
    *("criterion", "max_depth", "min_samples_leaf", "min_weight_fraction_leaf", "max_leaf_nodes"),
    *("min_impurity_decrease", "bootstrap", "max_samples", "ccp_alpha", "max_bins"),
    *("categorical_features", "warm_start", "n_jobs", "random_state", "verbose"),
)
_SHARED_ATTRIBUTES = document_shared_parameters(
    "feature_importances_", "n_features_in_", "feature_names_in_", "max_features_"
)


class QuantileForestRegressor(ForestRegressor):
    __doc__ = f"""A random forest that predicts any quantiles of the target after one fit.

    Each leaf keeps the targets of the training rows that reach it. A row's quantiles are those of
    the targets in its leaves, where every tree counts the same. They never cross, and each is the
    target of some training row. See :doc:`/intervals`.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    quantile : float or list of float, default=0.5
        What :meth:`predict` gives unless it is asked for other quantiles.
    calibrate : bool, default=True
        Shift each quantile, so that the right fraction of the training targets falls below its
        out-of-bag predictions. False gives Meinshausen's quantiles as they are, and so does a
        forest without a bootstrap, which has no such predictions. A change needs no new fit.
    min_samples_split : int or float, default=8
        The minimum size of a node that may be split. A row counts as often as it was drawn, and a
        float is a fraction of the table's total weight.
    max_features : int, float, {{"sqrt", "log2"}} or None, default=0.7
        The number or the fraction of columns that each node draws. None takes all of them.
    oob_score : bool or callable, default=False
        Score the out-of-bag predictions of ``quantile``: as :meth:`score` does, or by a function of
        the true and the predicted targets. :meth:`predict_oob` works without this.
{_SHARED_PARAMETERS}

    Attributes
    ----------
    estimators_ : list
        The trees, as fitted CART estimators. They predict means.
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_quantiles)
        The result of ``predict_oob()``. This is set only with ``oob_score``.
    oob_score_ : float
        The score of those predictions. This is set only with ``oob_score``.
{_SHARED_ATTRIBUTES}

    Examples
    --------
    >>> from treelearn import QuantileForestRegressor
    >>> X = [["flat"]] * 101 + [["house"]] * 101
    >>> y = [*range(100, 201), *range(300, 401)]
    >>> forest = QuantileForestRegressor(random_state=0).fit(X, y)
    >>> forest.predict([["house"]], quantiles=[0.1, 0.5, 0.9]).round(-1).tolist()
    [[310.0, 350.0, 390.0]]
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **{
            name: constraint
            for name, constraint in ForestRegressor._constraints.items()
            if name not in ("monotonic_cst", "oob_importances")
        },
        "quantile": Quantiles(),
        "calibrate": Boolean(),
    }
    _splitter, _is_multi_output = "best", False
    # These parameters of other forests concern the means of the leaves, so they are not offered.
    monotonic_cst, oob_importances = None, False
    quantile: Any
    calibrate: bool
    _model: QuantileModel

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        quantile: Any = 0.5,
        calibrate: bool = True,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 8,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 0.7,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        ccp_alpha: float = 0.0,
        max_bins: int | None = None,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    def predict(self, X: Any, quantiles: Any = None) -> Floats:
        """Predict quantiles of the target.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.
        quantiles : float or list of float, default=None
            Numbers from 0 to 1, in any order. None stands for the parameter ``quantile``.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_quantiles)
            A list of quantiles gives a column for each.
        """
        table, quantiles = self._read_table(X), self._read_quantiles(quantiles)
        found = self._model.predict_quantiles(
            table, quantiles.ravel(), calibrate=self.calibrate, n_jobs=self.n_jobs
        )
        return found.reshape(-1, *quantiles.shape)

    def predict_oob(self, quantiles: Any = None) -> Floats:
        """Predict quantiles for the training rows, each from the trees that did not draw it.

        A row's own target is left out of its leaves, so the result is like that for new rows.

        Parameters
        ----------
        quantiles : float or list of float, default=None
            Numbers from 0 to 1, in any order. None stands for the parameter ``quantile``.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_quantiles)
            The rows are those of the last ``fit``. One that has no weight, or that every tree
            drew, gets NaN.
        """
        self._fitted_model()
        if not self.bootstrap:
            raise ValueError("predict_oob is only available if bootstrap=True.")
        quantiles = self._read_quantiles(quantiles)
        found = self._model.predict_out_of_bag(
            quantiles.ravel(), calibrate=self.calibrate, n_jobs=self.n_jobs
        )
        return found.reshape(-1, *quantiles.shape)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the ``d2_pinball_score`` of ``quantile``, or the mean of those of a list.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.
        y : array-like of shape (n_samples,)
            The true target.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        Returns
        -------
        float
            It is 1 for perfect predictions, and 0 for the best constant ones.
        """
        return self._score_quantiles(y, self.predict(X), sample_weight)

    def _score_quantiles(self, y: Any, predicted: Floats, weights: Any) -> float:
        columns = predicted.reshape(len(predicted), -1).T
        pairs = zip(columns, self._read_quantiles(None).ravel().tolist(), strict=True)
        scores = [d2_pinball_score(y, at, sample_weight=weights, alpha=q) for at, q in pairs]
        return float(np.mean(scores))

    def _read_quantiles(self, quantiles: Any) -> Floats:
        quantiles = self.quantile if quantiles is None else quantiles
        listed = np.asarray(quantiles, object)
        if listed.ndim > 1 or not listed.size or not all(map(Real(0, 1).accepts, listed.flat)):
            raise InputError(
                "quantiles must be a number from 0 to 1, or a list of such numbers. "
                f"Got {show(quantiles)} instead."
            )
        return np.asarray(quantiles, np.float64)

    def _make_context(self, data: TrainingData) -> BaggingContext:
        """Draw mere copies as one weighted row, or hardly any tree would leave them all out."""
        context = super()._make_context(data)
        if not self.bootstrap:
            return context
        distinct = context.bags.sampler.sort_distinct(data.targets[:, 0])
        left_out_together = distinct[count_copies(data, context, distinct) == 1]
        return replace(context, bags=context.bags.with_copies_as_one(left_out_together))

    def _add_trees(self, earlier: Any, grown: GrownTrees) -> Model:
        return QuantileModel.of(super()._add_trees(earlier, grown), grown.list_rows(), earlier)

    def _predict_out_of_bag(self, out_of_bag: OutOfBag) -> Floats:
        data = out_of_bag.data
        found = self.predict_oob().reshape(data.n_input_rows, -1)
        return found if data.kept_rows is None else found[data.kept_rows]

    def _squeeze_outputs(self, values: Floats) -> Floats:
        return values.reshape(-1, *np.shape(self.quantile))

    def _score_out_of_bag(self, by_input_row: Floats, values: Floats, data: TrainingData) -> None:
        self.oob_prediction_ = self._squeeze_outputs(by_input_row)
        pair = data.targets[:, 0], self._squeeze_outputs(values)
        is_custom = callable(self.oob_score)
        self.oob_score_ = (
            self.oob_score(*pair) if is_custom else self._score_quantiles(*pair, data.sizes)
        )
