"""The NDCG by query agrees with scikit-learn's NDCG of single queries."""

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics

from treelearn import HistGBDTClassifier, HistGBDTRanker, HistGBDTRegressor
from treelearn.metrics import ndcg_score, ndcg_scorer


@pytest.mark.parametrize("k", [1, 3, 10, None])
@pytest.mark.parametrize("n_decimals", [0, 9])
def test_ndcg_matches_scikit_learn(k, n_decimals):
    rng = np.random.default_rng(0)
    groups, scores = rng.integers(0, 12, 900) ** 2 // 30, rng.normal(size=900).round(n_decimals)
    y, weights = rng.integers(0, 5, 900) * (groups > 0), rng.uniform(1, 2, 900) * (1 + groups)
    queries = [groups == group for group in np.unique(groups)[1:]]
    each = [sklearn.metrics.ndcg_score([2 ** y[own] - 1], [scores[own]], k=k) for own in queries]
    ids = pd.Series(groups).map("query {}".format)
    assert ndcg_score(y, scores + 1e6, ids, k=k) == pytest.approx(np.mean(each))
    weighted = np.average(each, weights=[weights[own].mean() for own in queries])
    assert ndcg_score(y, scores, ids, k=k, sample_weight=weights) == pytest.approx(weighted)


def test_rows_of_zero_weight_and_queries_of_one_row():
    assert ndcg_score([0, 1, 0, 2], [3, 2, 1, 0], [1, 1, 1, 2], sample_weight=[0, 1, 1, 1]) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"groups": None}, "query id of each row"),
        ({"groups": ["a", None]}, "groups contains NaN or another missing"),
        ({"groups": [1]}, "groups has 1"),
        ({"y_true": [0, 0]}, "every relevance in y_true is 0"),
        ({"y_true": [-1, 1]}, "from 0 to 31, but it has -1"),
        ({"y_true": [[0, 1], [1, 0]]}, "one column"),
        ({"y_true": []}, "one column"),
        ({"y_score": [np.nan, 1]}, "y_score contains NaN"),
        ({"k": 0}, "'k' parameter"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        ndcg_score(**{"y_true": [0, 1], "y_score": [1, 2], "groups": [1, 1]} | change)


def make_queries():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    return X, np.digitize(X[:, 0] + rng.normal(size=400), [0, 1]), np.arange(400) // 10


@pytest.mark.parametrize("container", [list, pd.Series, pd.MultiIndex.from_tuples])
def test_query_ids_may_be_tuples(container):
    X, y, groups = make_queries()
    ids = container([(f"shop {each % 3}", each // 3) for each in groups.tolist()])
    assert ndcg_score(y, X[:, 0], ids) == pytest.approx(ndcg_score(y, X[:, 0], groups))
    assert HistGBDTRanker(3).fit(X, y, groups=ids).score(X, y, groups=ids) > 0.7


def test_the_scorer_ranks_by_a_classifiers_expected_relevance():
    X, y, groups = make_queries()
    model = HistGBDTClassifier(5).fit(X, y)
    with sklearn.config_context(enable_metadata_routing=True):
        score = ndcg_scorer(model, X, y, groups=groups)
    assert score == ndcg_score(y, model.predict_proba(X) @ [0, 1, 2], groups)


def test_early_stopping_gives_the_scorer_its_groups():
    X, y, groups = make_queries()
    model = HistGBDTRegressor(5, early_stopping=True, scoring=ndcg_scorer, random_state=0)
    scores = model.fit(X, y, y + 1, groups=groups).validation_score_
    assert scores[0] < scores.max() <= 1
