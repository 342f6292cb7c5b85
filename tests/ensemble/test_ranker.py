"""HistGBDTRanker as a user meets it. Its kernels are tested in ``tests/train/losses``."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import treelearn
from treelearn import HistGBDTRanker, HistGBDTRegressor
from treelearn.metrics import ndcg_score, ndcg_scorer

each_loss = pytest.mark.parametrize("loss", ["squared_error", "lambdamart", "softmax"])


def make_queries(n_queries=60, length=12, seed=0):
    """Return a table in which the first two columns order a query, and the third shifts it."""
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.arange(n_queries * length) // length)
    X = np.c_[rng.normal(size=(len(groups), 2)), rng.normal(size=n_queries)[groups]]
    merit = X @ [1, -0.5, 1] + 0.3 * rng.normal(size=len(X))
    return X, np.digitize(merit, [0, 1, 2]), groups


X, y, groups = make_queries()
X_new, y_new, groups_new = make_queries(seed=1)


class RankerOfOneQuery(HistGBDTRanker):
    """Supplies the query ids that scikit-learn's checks cannot, and grades their amounts."""

    def fit(self, X, y, sample_weight=None):
        if y is None:
            return super().fit(X, y, groups=[0])
        y = np.asarray(y)
        y = np.where(np.isfinite(y), np.abs(y).clip(max=31), y) if y.dtype.kind in "if" else y
        return super().fit(X, y, sample_weight, groups=np.zeros(len(y)))

    def score(self, X, y, sample_weight=None):
        return super().score(X, y, sample_weight, groups=np.zeros(len(y)))

    __metadata_request__fit = __metadata_request__score = {}  # noqa: RUF012


@parametrize_with_checks([RankerOfOneQuery(early_stopping=False)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_has_the_parameters_of_the_regressor():
    ranker, regressor = HistGBDTRanker().get_params(), HistGBDTRegressor().get_params()
    for name in "quantile", "huber_delta", "tweedie_power", "scoring":
        del regressor[name]
    assert ranker == regressor | {"loss": "auto", "ndcg_at": 10}


@each_loss
def test_tuned_model_ranks_new_queries(loss):
    model = HistGBDTRanker(loss=loss, random_state=0).fit(X, y, groups=groups)
    assert model.score(X_new, y_new, groups=groups_new) > 0.94
    # The training rows had out-of-fold linear scores, which differ a little from those of predict.
    assert model.train_score_[-1] == pytest.approx(model.score(X, y, groups=groups), abs=1e-3)
    assert_allclose(list(model.staged_predict(X_new))[-1], model.predict(X_new), atol=1e-9)


def test_lambdamart_is_chosen_only_where_it_is_clearly_better():
    model = HistGBDTRanker(random_state=0, warm_start=True)
    assert sklearn.clone(model).fit(X, y, groups=groups).loss_ == "squared_error"
    # Each query has one relevant row, and the scale of the columns differs between queries.
    rng = np.random.default_rng(0)
    table = rng.normal(size=(100, 30, 3)) + 3 * rng.normal(size=(100, 1, 3))
    merit, ids = table.sum(axis=2), np.arange(3000) // 30
    given = table.reshape(-1, 3), (merit == merit.max(axis=1, keepdims=True)).ravel()
    assert model.fit(*given, groups=ids).loss_ == "lambdamart"
    assert model.best_params_["loss"] == "lambdamart"
    model.set_params(n_estimators=model.n_estimators_ + 1)
    assert model.fit(*given, groups=ids).loss_ == "lambdamart"


@each_loss
def test_order_of_rows_and_type_of_ids_do_not_matter(loss):
    model, order = HistGBDTRanker(10, loss=loss), np.argsort(-y)
    expected = model.fit(X, y, groups=groups).predict(X_new)
    texts, dates = [f"q{each}" for each in groups[order]], groups[order].astype("datetime64[D]")
    for ids in texts, dates, pd.Categorical(texts), pl.Series(texts), groups[order] + 2**62:
        assert_allclose(model.fit(X[order], y[order], groups=ids).predict(X_new), expected, 1e-6)


@each_loss
def test_weight_of_a_query_equals_its_copies(loss):
    counts = groups % 3
    rows = np.r_[np.flatnonzero(counts > 0), np.flatnonzero(counts > 1)]
    ids = groups[rows] + 1000 * (np.arange(len(rows)) >= (counts > 0).sum())
    weighted = HistGBDTRanker(5, loss=loss).fit(X, y, counts, groups=groups)
    repeated = HistGBDTRanker(5, loss=loss).fit(X[rows], y[rows], groups=ids)
    assert_allclose(weighted.predict(X[rows]), repeated.predict(X[rows]), atol=1e-6)
    assert_allclose(weighted.train_score_, repeated.train_score_)


@each_loss
def test_early_stopping_keeps_the_round_of_best_ndcg(loss):
    model = HistGBDTRanker(300, loss=loss, ndcg_at=3)
    model.fit(X, y, groups=groups, X_val=X_new, y_val=y_new, groups_val=groups_new)
    ndcg = [ndcg_score(y_new, each, groups_new, k=3) for each in model.staged_predict(X_new)]
    assert_allclose(model.validation_score_[1 : len(ndcg) + 1], ndcg)
    assert model.n_estimators_ == model.validation_score_.argmax() < 300


@pytest.mark.parametrize("options", [{"early_stopping": True}, {"cv": GroupKFold(3)}])
def test_inner_splits_hold_out_whole_queries(options):
    # Only a model that has seen a query can tell which way the second column orders it.
    rng = np.random.default_rng(0)
    ids, sides = np.arange(2000) // 20, np.arange(2000) % 2
    relevances = sides ^ rng.integers(0, 2, 100)[ids]
    model = HistGBDTRanker(30, validation_fraction=0.3, random_state=0, **options)
    model.fit(np.c_[rng.permutation(100)[ids], sides], relevances, groups=ids)
    assert model.validation_score_.max() < 0.75


@each_loss
def test_warm_start_continues_the_same_model(loss):
    model = HistGBDTRanker(4, loss=loss, subsample=0.5, warm_start=True, random_state=0)
    model.fit(X, y, groups=groups).set_params(n_estimators=9).fit(X, y, groups=groups)
    whole = sklearn.clone(model).fit(X, y, groups=groups)
    assert_allclose(model.predict(X_new), whole.predict(X_new), atol=1e-6)


def test_offset_is_added_to_the_score():
    model = HistGBDTRanker(5, loss="lambdamart", offset=0).fit(X, y, groups=groups)
    assert_allclose(model.predict(X + np.array([2, 0, 0])), model.predict(X) + 2)
    assert model.train_score_[0] == pytest.approx(ndcg_score(y, X[:, 0], groups))


@pytest.mark.parametrize(("n_estimators", "n_rows"), [(3, 100_000), ("auto", 500), ("auto", 15)])
def test_one_query(n_estimators, n_rows):
    X, y, groups = make_queries(1, n_rows)
    table = pd.DataFrame(X).assign(shop=np.array(list("abcdefg"))[np.arange(n_rows) % 7])
    model = HistGBDTRanker(n_estimators, loss="lambdamart")
    table = table.rename(columns=str)
    assert model.fit(table, y, groups=groups).score(table, y, groups=groups) > 0.9


@pytest.mark.parametrize("scoring", [None, ndcg_scorer])
def test_metadata_routing_passes_the_queries_unasked(scoring):
    pipeline, cv = make_pipeline(StandardScaler(), HistGBDTRanker(5)), GroupKFold(2)
    expected = [
        HistGBDTRanker(5).fit(X[a], y[a], groups=groups[a]).score(X[b], y[b], groups=groups[b])
        for a, b in cv.split(X, y, groups)
    ]
    with sklearn.config_context(enable_metadata_routing=True):
        grid = {"histgbdtranker__max_leaf_nodes": [2, 31]}
        search = GridSearchCV(pipeline, grid, scoring=scoring, cv=cv, error_score="raise")
        search.fit(X, y, groups=groups)
        options = {"scoring": scoring, "cv": cv, "params": {"groups": groups}}
        assert_allclose(cross_val_score(HistGBDTRanker(5), X, y, **options), expected)
    assert search.best_score_ == pytest.approx(np.mean(expected), abs=0.005)


def test_stored_and_exported_models_predict_the_same(tmp_path):
    model = HistGBDTRanker(8, loss="lambdamart").fit(X, y, groups=groups)
    expected = model.predict(X_new)
    treelearn.save(model, tmp_path / "ranker")
    for copy in treelearn.load(tmp_path / "ranker"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict(X_new), expected)
    assert treelearn.RowPredictor(model).predict(X_new[0]) == pytest.approx(expected[0])
    shap = treelearn.shap_values(model, X_new)
    assert_allclose(shap.values.sum(axis=1) + shap.base_values, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"groups": None}, "groups is None.*enable_metadata_routing"),
        ({"groups": np.where(groups == 3, None, groups)}, "groups contains NaN or another missing"),
        ({"groups": np.bincount(groups)}, "X has 720 rows, but groups has 60"),
        ({"groups": np.arange(len(y))}, "No query has rows of different relevance"),
        ({"y": y - 1}, "relevances from 0 to 31, but it has -1"),
        ({"y": y * 100}, "relevances from 0 to 31, but it has 300"),
        ({"y": np.where(y, "good", "bad")}, "y must be numbers"),
        ({"X_val": X, "y_val": y}, "groups_val is None"),
        ({"groups_val": groups}, "groups_val needs both X_val and y_val"),
        ({"X_val": X, "y_val": y - 1, "groups_val": groups}, "relevances from 0 to 31"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        HistGBDTRanker().fit(**{"X": X, "y": y, "groups": groups} | change)


def test_stopping_on_queries_without_a_relevant_row_is_refused():
    with pytest.raises(ValueError, match="No validation query has a relevant row"):
        model = HistGBDTRanker(5, early_stopping=True, random_state=0)
        model.fit(X, y * (groups == 0), groups=groups)
