"""The losses of a ranker. They differ in their derivatives, and their value is minus the NDCG."""

import copy
import math

import numpy as np

from treelearn._data.training import Targets
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.losses.base import MAX_LOG_STEP, Floats, Loss, ScoredRows
from treelearn._train.losses.queries import Queries, average_ndcg, check_relevances
from treelearn._train.losses.query_derivatives import QueryKernel, evaluate_queries


class RankingLoss(Loss):
    """A loss on the order of the rows within each query. The queries are the targets' groups."""

    kernel: QueryKernel
    max_step = MAX_LOG_STEP
    has_queries = True
    #: Whether the value of the loss is minus the NDCG. If not, a subclass computes the value.
    measures_ndcg = True

    def __init__(self, y: Targets, cutoff: int) -> None:
        """The NDCG counts the first `cutoff` ranks."""
        super().__init__(y)
        self.cutoff = cutoff
        self.hessian_unit = self._find_mean_hessian(y)

    def check_targets(self, y: Targets) -> None:
        assert y.groups is not None
        relevances = y.values[:, 0]
        check_relevances(relevances, "y")
        one_of_query = np.empty(y.groups.max() + 1)
        one_of_query[y.groups] = relevances
        if (relevances == one_of_query[y.groups]).all():
            raise ValueError(
                "No query has rows of different relevance, so there is no order to learn or to "
                f"score. There are n_samples={len(relevances)} rows in "
                f"{len(np.unique(y.groups))} queries. groups must give each row its query's id."
            )

    def initial_scores(self, y: Targets) -> Floats:
        return np.zeros(1)

    def differentiate(self, y: Targets, rows: ScoredRows) -> float:
        if rows.loss_state is None:
            rows.loss_state = _arrange_queries(y, rows)
        queries, query_weights, total_weight = rows.loss_state
        derivatives = rows.gradients[0], rows.hessians[0]
        n_ranks = self.cutoff if self.measures_ndcg else 0
        ndcg = evaluate_queries(
            self.kernel, queries, rows.scores[0], n_ranks, rows.thread_pool, *derivatives
        )
        return -total_weight * average_ndcg(ndcg, query_weights)

    def _find_mean_hessian(self, y: Targets) -> float:
        """Return the mean hessian of the rows while all their scores are equal."""
        assert y.groups is not None
        queries = Queries.of(y.groups, y.values[:, 0], y.weights)
        gradients, hessians = np.empty((2, len(y.values)), np.float32)
        scores = np.zeros(len(y.values))
        with ThreadPool(1) as pool:
            evaluate_queries(self.kernel, queries, scores, self.cutoff, pool, gradients, hessians)
        weights = None if y.weights is None else y.weights[queries.rows]
        return float(np.average(hessians[queries.rows].astype(np.float64), weights=weights))


class LambdaMart(RankingLoss):
    """A logistic loss on pairs of rows, weighted by what their swap would do to the NDCG."""

    kernel = QueryKernel.LAMBDAMART


class QuerySoftmax(RankingLoss):
    """The cross-entropy from a query's fractions of its total gain to the softmax of its scores."""

    kernel = QueryKernel.SOFTMAX


class QuerySquaredError(RankingLoss):
    """The squared error of the relevances, less most of the part that a query's rows share."""

    kernel = QueryKernel.SQUARED_ERROR
    max_step = math.inf

    def initial_scores(self, y: Targets) -> Floats:
        left = y.values if y.offsets is None else y.values - y.offsets
        return np.average(left, axis=0, weights=y.weights)

    def differentiate(self, y: Targets, rows: ScoredRows) -> float:
        minus_ndcg = super().differentiate(y, rows)
        if self.measures_ndcg:
            return minus_ndcg
        # The loss is quadratic in the errors, so it is half their product with the gradients.
        losses = (rows.scores[0] - rows.targets[0]) * rows.gradients[0]
        return float((losses if y.weights is None else losses * y.weights).sum()) / 2

    def for_tuning(self, y: Targets) -> tuple[Loss, Targets]:
        """Compare settings by the loss itself, which is far less noisy than the NDCG."""
        loss = copy.copy(self)
        loss.measures_ndcg = False
        return loss, y


RANKING_LOSSES: dict[str, type[RankingLoss]] = {
    "lambdamart": LambdaMart,
    "softmax": QuerySoftmax,
    "squared_error": QuerySquaredError,
}


def _arrange_queries(y: Targets, rows: ScoredRows) -> tuple[Queries, Floats, float]:
    """Return the queries, their weights in the NDCG, and the total weight of the scored rows."""
    groups = y.groups
    assert groups is not None
    if rows.is_training is not None and y.weights is not None:
        # If a fold divides a query, each part is a query, so no held-out row affects a gradient.
        training, unused, held_out = parts = range(3)
        part = np.select([rows.is_training, y.weights > 0], [training, held_out], unused)
        groups = len(parts) * groups + part
    queries = Queries.of(groups, y.values[:, 0], rows.data.weights)
    total_weight = len(groups) if y.weights is None else float(y.weights.sum())
    return queries, queries.average(y.weights), total_weight
