"""The NDCG of a ranking, averaged over queries."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from treelearn._data.groups import read_groups
from treelearn._data.parameters import Integer, OneOf, check_argument
from treelearn._data.targets import open_vectors, read_finite_numbers
from treelearn._data.weights import read_sample_weights
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.losses.base import Floats
from treelearn._train.losses.queries import (
    Queries,
    average_ndcg,
    check_queries_given,
    check_relevances,
)
from treelearn._train.losses.query_derivatives import QueryKernel, evaluate_queries
from treelearn.metrics._scorer import ResponseScorer


def ndcg_score(
    y_true: Any, y_score: Any, groups: Any = None, *, k: int | None = 10, sample_weight: Any = None
) -> float:
    """Compute the normalised discounted cumulative gain (NDCG), averaged over queries.

    The rows of a query are ranked by falling score. The row at rank ``r``, counted from 1, adds
    ``(2**relevance - 1) / log2(r + 1)``, and the sum is divided by that of the best order. Tied
    scores get the mean over all their orders. A query without a relevant row is left out.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The relevance of each row, from 0 for an irrelevant one up to 31.
    y_score : array-like of shape (n_samples,)
        The predicted scores.
    groups : array-like of shape (n_samples,)
        The id of each row's query, of any type. The rows may be in any order.
    k : int or None, default=10
        The number of top ranks that count. None counts all of them.
    sample_weight : array-like of shape (n_samples,), default=None
        A query's weight is the mean of its rows' weights. Rows of weight 0 are left out.

    Returns
    -------
    float
        A number from 0 to 1, which is 1 if every query is in its best order.

    Examples
    --------
    >>> from treelearn.metrics import ndcg_score
    >>> queries = ["tea", "tea", "jam", "jam"]
    >>> round(ndcg_score([1, 0, 2, 0], [0.9, 0.1, 0.3, 0.8], groups=queries), 3)
    0.815
    """
    check_argument("k", k, Integer(1) | OneOf(None), "ndcg_score")
    check_queries_given(groups, "groups")
    relevances = _read_vector(y_true, "y_true")
    n_rows = len(relevances)
    scores = _read_vector(y_score, "y_score", n_rows)
    weights = read_sample_weights(1 if sample_weight is None else sample_weight, n_rows)
    kept = np.flatnonzero(weights)
    relevances, scores, weights = relevances[kept], scores[kept], weights[kept]
    check_relevances(relevances, "y_true")
    queries = Queries.of(read_groups(groups, n_rows, kept), relevances, None)
    if not queries.gains.any():
        raise ValueError("NDCG is not defined, because every relevance in y_true is 0.")
    with ThreadPool(1) as pool:
        ndcg = evaluate_queries(
            QueryKernel.NDCG_ONLY, queries, scores, min(k or n_rows, n_rows), pool
        )
    return average_ndcg(ndcg, queries.average(weights))


def _read_vector(values: Any, name: str, n_rows: int | None = None) -> Floats:
    vectors, _ = open_vectors(values, name, n_rows)
    if len(vectors) > 1 or not len(vectors[0]):
        raise ValueError(
            f"{name} must be one column with a number for each row, but its shape is "
            f"{(len(vectors[0]), len(vectors))}. The queries are given by groups."
        )
    return read_finite_numbers(vectors[0], name)


def _predict_scores(estimator: Any, X: Any) -> Any:
    """Return what ranks the rows. A classifier's labels would tie most of them."""
    if not is_classifier(estimator):
        return estimator.predict(X)
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(X) @ np.asarray(estimator.classes_, np.float64)
    return estimator.decision_function(X) if len(estimator.classes_) == 2 else estimator.predict(X)


#: The scorer of :func:`ndcg_score` at 10 ranks. It asks metadata routing for ``groups``.
#: A classifier ranks the rows by their expected relevance.
ndcg_scorer = ResponseScorer("ndcg_scorer", ndcg_score, _predict_scores)
ndcg_scorer.set_score_request(groups=True)
