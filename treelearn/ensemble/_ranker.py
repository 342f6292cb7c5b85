"""Gradient boosting that learns to order the rows of each query."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from treelearn._data.parameters import Constraint, Integer, OneOf
from treelearn._data.schema import Schema
from treelearn._data.training import TrainingData
from treelearn._train.boosting.config import BoostingConfig
from treelearn._train.boosting.ranking_choice import choose_ranking_loss
from treelearn._train.losses.base import Loss
from treelearn._train.losses.queries import check_queries_given
from treelearn._train.losses.ranking import RANKING_LOSSES
from treelearn.ensemble._additive import Floats, flatten_single
from treelearn.ensemble._boosting import Booster, FitInput, has_validation_data
from treelearn.ensemble._hist import _CONSTRAINTS
from treelearn.ensemble._offsets import OFFSET
from treelearn.metrics._ranking import ndcg_score

# A lone query is divided into at most this many queries, of at least this many rows each.
_MAX_PARTS, _MIN_PART_ROWS = 10, 50


class HistGBDTRanker(Booster):
    """Gradient-boosted trees that put the most relevant rows of each query first.

    It has the parameters of :class:`HistGBDTRegressor`, and tunes itself in the same way. Those
    that differ are described here. Inner splits and samples keep the rows of a query together.

    Parameters
    ----------
    n_estimators : int or "auto", default="auto"
        The maximum number of rounds. ``"auto"`` tunes it, and the other parameters that are
        ``"auto"``, on held-out queries. With a number, nothing is tuned.
    loss : {"auto", "squared_error", "lambdamart", "softmax"}, default="auto"
        ``"squared_error"`` fits the relevances, but forgives most of any error that all the rows of
        a query share. ``"lambdamart"`` compares pairs of rows, each weighted by what a swap would
        do to the NDCG. ``"softmax"`` fits the softmax of a query's scores to its rows' gains.
        ``"auto"`` is the squared error, unless tuning finds a clearly higher NDCG with LambdaMART.
    ndcg_at : int, default=10
        The number of top ranks that count in the NDCG, for early stopping and :meth:`score`.
        LambdaMART pairs this many top rows, and at least 30, with all the rows below them.
    offset : str or int, default=None
        A column of ``X`` that is added to the score and never split on, such as the score of an
        earlier ranker.
    subsample : float or "auto", default="auto"
        The average fraction of the queries from which a round's splits are chosen. ``"auto"`` is
        all of them, however large the table is.
    validation_fraction : float, default=0.1
        The fraction of queries set aside when ``early_stopping=True`` and there is no ``X_val``.

    Attributes
    ----------
    loss_ : str
        The loss that was used.
    n_estimators_ : int
        The number of rounds that the model has.
    settings_, best_params_ : dict
        What was chosen, as in :class:`HistGBDTRegressor`.
    train_score_ : ndarray
        The NDCG of the training queries, before the first round and after each that was run.
    validation_score_ : ndarray
        The NDCG of the validation queries at the same points. It is empty if there were none.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` had any.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's fraction of the gain of all splits.

    Examples
    --------
    >>> from treelearn import HistGBDTRanker
    >>> X = [["title", 4.5], ["body", 4.5], ["body", 2.0]] * 40
    >>> relevance, query = [2, 1, 0] * 40, [row // 3 for row in range(120)]
    >>> model = HistGBDTRanker().fit(X, relevance, groups=query)
    >>> (-model.predict([["body", 2.0], ["title", 4.5], ["body", 4.5]])).argsort().tolist()
    [1, 2, 0]
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **_CONSTRAINTS,
        "loss": OneOf("auto", *RANKING_LOSSES),
        "offset": OFFSET,
        "ndcg_at": Integer(1, 2**31 - 1),
    }
    # Nothing can be scored without the queries, so metadata routing always passes them.
    __metadata_request__score: ClassVar = {"groups": True}
    #: This is no parameter, because the value of a ranking loss is always the NDCG.
    scoring = "loss"
    loss: str
    loss_: str
    ndcg_at: int
    early_stopping: bool | str

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        loss: str = "auto",
        ndcg_at: int = 10,
        effort: str = "balanced",
        preset: Any = "auto",
        learning_rate: float | str = "auto",
        max_leaf_nodes: int | str | None = "auto",
        max_depth: int | str | None = "auto",
        grow_policy: str = "auto",
        min_samples_leaf: float | str = "auto",
        min_child_weight: float | str = "auto",
        min_split_gain: float = 0.0,
        l2_regularization: float | str = "auto",
        max_bins: int | str = "auto",
        categorical_method: str = "auto",
        l1_regularization: float = 0.0,
        subsample: float | str = "auto",
        sampling_method: str = "auto",
        max_features_per_tree: float | str | None = 1.0,
        max_features: float | str | None = "auto",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        categorical_features: Any = "from_dtype",
        offset: Any = None,
        text_features: Any = "auto",
        derived_features: Any = "auto",
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        cv: Any = None,
        n_iter_no_change: int | str = "auto",
        tol: float = 0.0,
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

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
        groups_val: Any = None,
    ) -> Self:
        """Boost trees.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A row for each candidate of each query, in any order. It may be a pandas, polars or
            Arrow table, an array, a list of rows or a sparse matrix, with text and missing values.
        y : array-like of shape (n_samples,)
            The relevance of each row, from 0 for an irrelevant one up to 31.
        sample_weight : array-like of shape (n_samples,), default=None
            A query's weight is the mean of its rows' weights, and small whole numbers count as
            copies of the query. Within a query, each row counts in proportion to its weight.
        groups : array-like of shape (n_samples,)
            The id of each row's query, of any type. It is required.
        X_val : table, default=None
            Rows to score after each round, with the columns of ``X``.
        y_val : array-like, default=None
            Their relevances.
        sample_weight_val : array-like, default=None
            Their weights.
        groups_val : array-like, default=None
            Their query ids, which are required with ``X_val``.

        Returns
        -------
        self
        """
        check_queries_given(groups, "groups")
        held = None
        if has_validation_data(X_val, y_val, sample_weight_val):
            check_queries_given(groups_val, "groups_val")
            held = FitInput(X_val, y_val, sample_weight_val, groups_val)
        elif groups_val is not None:
            raise ValueError("groups_val needs both X_val and y_val.")
        return self._fit(FitInput(X, y, sample_weight, groups), held)

    def predict(self, X: Any) -> Floats:
        """Predict a score for each row. Within a query, a higher score ranks first.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return flatten_single(self._predict_raw(X))

    def staged_predict(self, X: Any) -> Iterator[Floats]:
        """Give the result of :meth:`predict` after each round.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Yields
        ------
        ndarray of shape (n_samples,)
        """
        return map(flatten_single, self._staged_raw(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> float:
        """Compute :func:`~treelearn.metrics.ndcg_score` over the first ``ndcg_at`` ranks.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.
        y : array-like of shape (n_samples,)
            The true relevances.
        sample_weight : array-like of shape (n_samples,), default=None
            A query's weight is the mean of its rows' weights.
        groups : array-like of shape (n_samples,)
            The id of each row's query. It is required.

        Returns
        -------
        float
        """
        return ndcg_score(y, self.predict(X), groups, k=self.ndcg_at, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.positive_only = True
        return tags

    def _read_input(self, given: FitInput, schema: Schema | None) -> TrainingData:
        """Read the rows. A lone query is divided if the fit needs some queries to hold out."""
        data = super()._read_input(given, schema)
        holds_out = self._read_parameters().is_tuned or self.early_stopping is True
        if schema is None and (holds_out or self.cv is not None) and not np.any(data.groups):
            n_parts = np.clip(data.table.n_rows // _MIN_PART_ROWS, 1, _MAX_PARTS)
            places = data.targets[:, 0].argsort(kind="stable").argsort()
            return replace(data, groups=places % n_parts)
        return data

    def _split_validation(
        self, config: BoostingConfig, *arguments: Any
    ) -> tuple[TrainingData, TrainingData | None]:
        """Set the validation rows aside, and then choose the loss on the others."""
        is_fresh = not (self.warm_start and self.__sklearn_is_fitted__())
        if is_fresh or self.loss != "auto":
            self.loss_ = "squared_error" if self.loss == "auto" else self.loss
        data, validation = super()._split_validation(config, *arguments)
        if validation and not validation.targets.any():
            raise ValueError(
                "No validation query has a relevant row, so there is no NDCG to stop on. Raise "
                "validation_fraction, or give X_val, y_val and groups_val."
            )
        is_tuned = config.is_tuned and data.table.n_rows >= Loss.min_tuned_rows
        if is_fresh and is_tuned and self.loss == "auto" and config.effort != "fast":
            self.loss_ = choose_ranking_loss(config, data, self.ndcg_at)
        return data, validation

    def _store_result(self, *arguments: Any) -> None:
        super()._store_result(*arguments)
        self.best_params_["loss"] = self.loss_

    def _make_loss(self, data: TrainingData, config: BoostingConfig) -> Loss:
        return RANKING_LOSSES[self.loss_](data.y, self.ndcg_at)
