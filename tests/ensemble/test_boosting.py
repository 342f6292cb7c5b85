"""The boosting loop: stages, sampling, early stopping and warm starts."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import get_scorer, log_loss, mean_squared_error
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from treelearn import GBDTClassifier, GBDTRegressor, HistGBDTClassifier, HistGBDTRegressor
from treelearn._data.training import read_training_data
from treelearn.ensemble._boosting import hold_out


@pytest.fixture(
    params=[(HistGBDTRegressor, HistGBDTClassifier), (GBDTRegressor, GBDTClassifier)],
    ids=["hist", "exact"],
)
def family(request):
    return request.param


@pytest.fixture(params=[0, 2, 3], ids=["regression", "binary", "multiclass"])
def case(request, family):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=900), "kind": rng.choice([*"abcdef", None], 900)})
    y = X.x.to_numpy() + (X.kind == "b").to_numpy() + rng.normal(size=900)
    if not request.param:
        return family[0](20, random_state=0), X, y
    labels = np.array(["low", "mid", "top"])[np.digitize(y, [0, 1][: request.param - 1])]
    return family[1](20, random_state=0), X, labels


def staged_losses(model, X, y, weights=None):
    if hasattr(model, "classes_"):
        return [log_loss(y, p, sample_weight=weights) for p in model.staged_predict_proba(X)]
    return [mean_squared_error(y, p, sample_weight=weights) / 2 for p in model.staged_predict(X)]


def test_each_stage_is_the_model_of_that_many_rounds(case):
    model, X, y = case
    model.fit(X, y)
    shorter = clone(model).set_params(n_estimators=7).fit(X, y)
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(model, method):
            stages = list(getattr(model, f"staged_{method}")(X))
            assert len(stages) == model.n_estimators_ == 20
            assert_array_equal(stages[6], getattr(shorter, method)(X))
            assert_array_equal(stages[-1], getattr(model, method)(X))


def test_scores_are_minus_the_losses(case):
    model, X, y = case
    weights = np.random.default_rng(0).random(900)
    if hasattr(model, "categorical_method"):
        model.set_params(categorical_method="partition")
    model.set_params(early_stopping=False, n_iter_no_change=1).fit(
        X[:600],
        y[:600],
        weights[:600],
        X_val=X[600:],
        y_val=y[600:],
        sample_weight_val=weights[600:],
    )
    assert_allclose(-model.train_score_[1:], staged_losses(model, X[:600], y[:600], weights[:600]))
    assert_allclose(
        -model.validation_score_[1:], staged_losses(model, X[600:], y[600:], weights[600:])
    )
    assert len(model.fit(X, y).validation_score_) == 0


@pytest.mark.parametrize("has_own_rows", [False, True])
def test_early_stopping_keeps_the_best_round(case, has_own_rows):
    model, X, y = case
    model.set_params(n_estimators=500, n_iter_no_change=6)
    if has_own_rows:
        model.fit(X[:600], y[:600], X_val=X[600:], y_val=y[600:])
    else:
        model.set_params(early_stopping=True, validation_fraction=0.3).fit(X, y)
    assert 3 < model.n_estimators_ == model.validation_score_.argmax() < 100
    assert len(model.validation_score_) == len(model.train_score_) == model.n_estimators_ + 7
    assert len(list(model.staged_predict(X))) == model.n_estimators_


@pytest.mark.parametrize("early_stopping", [False, True])
def test_warm_start_gives_the_model_of_one_fit(case, early_stopping):
    model, X, y = case
    model.set_params(subsample=0.7, max_features=1, early_stopping=early_stopping)
    whole = clone(model).fit(X, y)
    model.set_params(warm_start=True, n_estimators=5).fit(X, y)
    model.set_params(n_estimators=20).fit(X, y)
    assert_array_equal(model.apply(X), whole.apply(X))
    assert_array_equal(model.train_score_, whole.train_score_)
    assert_array_equal(model.validation_score_, whole.validation_score_)
    with pytest.raises(ValueError, match="n_estimators=1 must be at least"):
        model.set_params(n_estimators=1).fit(X, y)


def test_warm_start_on_other_rows_keeps_the_earlier_trees(case):
    model, X, y = case
    before = model.set_params(warm_start=True).fit(X[:450], y[:450]).predict(X)
    model.set_params(n_estimators=25).fit(X[450:], y[450:], X_val=X[:450], y_val=y[:450])
    assert_array_equal(list(model.staged_predict(X))[19], before)
    assert np.isnan(model.validation_score_[:20]).all()
    with pytest.raises(ValueError, match="feature names"):
        model.fit(X[["kind", "x"]], y)


def test_bad_validation_data_is_named(case):
    model, X, y = case
    with pytest.raises(ValueError, match="both X_val and y_val"):
        model.fit(X, y, X_val=X)
    with pytest.raises(ValueError, match=r"In X_val.*column 'x'"):
        model.fit(X, y, X_val=X.assign(x="text"), y_val=y)
    with pytest.raises(ValueError, match="too few rows"):
        model.set_params(early_stopping=True).fit(X[:1], y[:1])


def test_hold_out_is_stratified_and_keeps_every_class():
    y = np.repeat([0, 1, 2], [900, 100, 1])
    data = read_training_data(
        y[:, None], y, None, categorical_features="from_dtype", is_classifier=True
    )
    training, held = hold_out(data, 0.2, 0)
    assert np.bincount(training.targets[:, 0]).tolist() == [720, 80, 1]
    assert sorted([*training.kept_rows, *held.kept_rows]) == list(range(1001))


def test_verbose_shows_a_bar_with_the_loss(case, capsys):
    model, X, y = case
    model.fit(X, y)
    assert capsys.readouterr().err == ""
    model.set_params(verbose=1).fit(X, y)
    bar = capsys.readouterr().err
    assert "20/20" in bar
    assert f"loss={-model.train_score_[-1]:.3g}" in bar


def test_divergence_is_an_error():
    with pytest.raises(ValueError, match="Lower learning_rate"):
        HistGBDTRegressor(learning_rate=50).fit([[0], [1]], [0, 1])


def test_a_scorer_chooses_the_round(case):
    model, X, y = case
    name = "f1_macro" if y.dtype.kind == "U" else "neg_median_absolute_error"
    weights = np.arange(300) % 3
    model.set_params(n_estimators=200, scoring=name, n_iter_no_change=8)
    model.fit(X[:600], y[:600], X_val=X[600:], y_val=y[600:], sample_weight_val=weights)
    assert model.n_estimators_ == model.validation_score_.argmax() < 150
    expected = get_scorer(name)(model, X[600:], y[600:], sample_weight=weights)
    assert model.validation_score_.max() == pytest.approx(expected)


@pytest.mark.parametrize("wrap", [lambda X: X, pl.from_pandas, lambda X: X.to_numpy().tolist()])
def test_a_scorer_gets_the_held_out_rows_and_a_whole_estimator(case, wrap):
    def scorer(estimator, rows, truth):
        assert len(rows) == len(truth) == 90
        assert_array_equal(estimator.predict(rows)[:5], estimator.predict(rows[:5]))
        return np.nan if estimator.n_estimators_ == 0 else -abs(estimator.n_estimators_ - 4)

    model, X, y = case
    model.set_params(scoring=scorer, early_stopping=True, n_iter_no_change=2).fit(wrap(X), y)
    assert model.n_estimators_ == 4


def test_tol_stops_sooner(case):
    model, X, y = case
    model.set_params(n_estimators=300, early_stopping=True, validation_fraction=0.3)
    assert model.fit(X, y).n_estimators_ > model.set_params(tol=0.1).fit(X, y).n_estimators_


def test_validation_rows_pass_through_a_pipeline(case):
    model, X, y = case
    X = 1000 + X[["x"]].to_numpy()
    expected = clone(model).fit(X[:600], y[:600], X_val=X[600:], y_val=y[600:])
    with config_context(enable_metadata_routing=True):
        steps = [
            ("scale", StandardScaler()),
            ("boost", model.set_fit_request(X_val=True, y_val=True)),
        ]
        Pipeline(steps, transform_input=["X_val"]).fit(
            X[:600], y[:600], X_val=X[600:], y_val=y[600:]
        )
    assert_allclose(model.validation_score_, expected.validation_score_)


@pytest.mark.parametrize("scale", [1e-6, 0.5, 9.9, 1e6])
def test_the_scale_of_class_weights_changes_nothing(scale):
    X = np.random.default_rng(0).normal(size=(200, 2))
    plain, scaled = (
        GBDTClassifier(5, class_weight={0: k, 1: 4 * k}).fit(X, (X[:, 0] > 1) * 1).predict_proba(X)
        for k in (1, scale)
    )
    assert_array_equal(scaled, plain)


def test_a_model_that_has_predicted_can_be_sent_to_a_worker():
    X = np.random.default_rng(0).normal(size=(100, 2))
    estimator = GBDTClassifier(5).fit(X, X[:, 0] > 0)
    expected, table = estimator.decision_function(X), estimator._read_table(X)
    copy = pickle.loads(pickle.dumps(estimator._model))
    assert_array_equal(copy.predict_raw(table, 1)[:, 0], expected)
