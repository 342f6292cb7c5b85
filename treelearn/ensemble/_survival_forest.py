"""Random survival forests."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from treelearn._data.parameters import Constraint
from treelearn._data.survival import Floats, SurvivalData
from treelearn._data.training import TrainingData
from treelearn._model.model import Model
from treelearn._model.survival_forest import SurvivalForestModel
from treelearn._train.bagging.bagging import BaggingContext
from treelearn._train.bagging.leaf_contents import GrownTrees, encode_outcomes
from treelearn.ensemble._bagging import BaseForest
from treelearn.ensemble._forests import document_shared_parameters
from treelearn.ensemble._survival_base import SurvivalEstimator
from treelearn.metrics._survival import concordance_index

_SHARED_PARAMETERS = document_shared_parameters(
    *("max_depth", "min_samples_split", "min_weight_fraction_leaf", "max_leaf_nodes", "bootstrap"),
    *("max_samples", "max_bins", "categorical_features", "warm_start", "n_jobs", "random_state"),
    "verbose",
)
_SHARED_ATTRIBUTES = document_shared_parameters(
    "feature_importances_", "n_features_in_", "feature_names_in_", "max_features_"
)


class RandomSurvivalForest(SurvivalEstimator, BaseForest):
    __doc__ = f"""A random forest for the time until an event, which may be censored.

    Each node takes the split with the highest log-rank statistic among a few columns, and each leaf
    holds the survival curve of its rows. Hazards need not be proportional. See :doc:`/survival`.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    min_samples_leaf : int or float, default=10
        The minimum size of a leaf. A row counts as often as it was drawn, and a float is a fraction
        of the table's total weight.
    max_features : int, float, {{"sqrt", "log2"}} or None, default="sqrt"
        The number or the fraction of columns that each node draws. None takes all of them.
    oob_score : bool or callable, default=False
        Score each row by the trees that did not draw it: by the concordance, or by a function of a
        structured array of events and times, and of the predicted risks.
{_SHARED_PARAMETERS}

    Attributes
    ----------
    estimators_ : list
        The trees, as fitted CART estimators that predict the risk.
    unique_times_ : ndarray
        The distinct training times in ascending order, those of censoring included.
    oob_prediction_ : ndarray of shape (n_samples,)
        Each row's risk from the trees that did not draw it, or NaN if every tree did. This is set
        only with ``oob_score``.
    oob_score_ : float
        The score of those risks. This is set only with ``oob_score``.
{_SHARED_ATTRIBUTES}

    Examples
    --------
    >>> import pandas as pd
    >>> from treelearn import RandomSurvivalForest
    >>> X = pd.DataFrame({{"plan": ["monthly"] * 40 + ["yearly"] * 40}})
    >>> y = pd.DataFrame({{"left": [True] * 60 + [False] * 20, "days": range(10, 810, 10)}})
    >>> forest = RandomSurvivalForest(random_state=0).fit(X, y)
    >>> forest.predict_survival(X[39:41], [200, 400]).round(1).tolist()
    [[0.5, 0.0], [1.0, 1.0]]
    """

    # The parameters of other forests that are not offered have these fixed values.
    criterion, monotonic_cst, oob_importances = "log_rank", None, False
    min_impurity_decrease = ccp_alpha = 0.0
    _constraints: ClassVar[Mapping[str, Constraint]] = {
        name: constraint
        for name, constraint in BaseForest._constraints.items()
        if name not in ("monotonic_cst", "oob_importances", "min_impurity_decrease", "ccp_alpha")
    }
    _splitter, _is_multi_output = "best", False
    _model: SurvivalForestModel

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 10,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        max_bins: int | None = None,
        categorical_features: Any = "from_dtype",
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A pandas, polars or Arrow table, an array, a list of rows or a sparse matrix. It may
            hold text, dates and missing values.
        y : structured array or table of shape (n_samples, 2)
            Whether each row's event was observed, and the time of the event or of censoring.
        sample_weight : array-like of shape (n_samples,), default=None
            Counts, or relative weights; see :doc:`/input`.

        Returns
        -------
        self
        """
        return super().fit(X, y, sample_weight)

    def predict(self, X: Any) -> Floats:
        """Predict a risk, which is higher where the event is expected earlier.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
            The sum of the row's cumulative hazard over the distinct times of the training events.
        """
        return self._predict_values(X)[:, 0]

    def _predict_survival(self, X: Any, times: Floats) -> Floats:
        return self._model.predict_survival(self._read_table(X), times, self.n_jobs)

    def _predict_cumulative_hazard(self, X: Any, times: Floats) -> Floats:
        return self._model.predict_cumulative_hazard(self._read_table(X), times, self.n_jobs)

    def _make_context(self, data: TrainingData) -> BaggingContext:
        assert isinstance(data, SurvivalData)
        targets = encode_outcomes(data.outcomes)
        context = super()._make_context(replace(data, targets=targets))
        # The latest rows come first, and the censored ones before the events that they outlived.
        keys = 2 * np.abs(targets[:, 0]) + data.outcomes.events
        return replace(context, row_order=context.bags.sampler.sort_distinct(keys))

    def _add_trees(self, earlier: Any, grown: GrownTrees) -> Model:
        assert isinstance(grown.data, SurvivalData)
        self.unique_times_ = np.union1d(self.unique_times_, grown.data.outcomes.times)
        model = super()._add_trees(earlier, grown)
        return SurvivalForestModel.of(model, grown.estimate_curves(), earlier)

    def _score_out_of_bag(self, by_input_row: Floats, values: Floats, data: TrainingData) -> None:
        assert isinstance(data, SurvivalData)
        self.oob_prediction_ = by_input_row[:, 0]
        pair = data.outcomes.to_records(), values[:, 0]
        is_custom = callable(self.oob_score)
        self.oob_score_ = (
            self.oob_score(*pair)
            if is_custom
            else concordance_index(*pair, sample_weight=data.sizes)
        )
