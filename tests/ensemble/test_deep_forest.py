"""Test the deep forests: their vectors, when they stop adding layers, and their parameters."""

from contextlib import nullcontext

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_friedman1
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from tables import raw_table
from thread_use import growing_on_threads

from treelearn import DeepForestClassifier, DeepForestRegressor, RandomForestRegressor

each_cv = pytest.mark.parametrize("cv", [None, 3, KFold(4)], ids=["oob", "3", "splitter"])


def classifier(**parameters):
    return DeepForestClassifier(**{"n_estimators": 20, "random_state": 0, **parameters})


def noise(n_rows=600):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_rows, 4)), rng.integers(0, 2, n_rows)


def mean_vector(model, X):
    """Average the class probabilities that `transform` gives for the last layer's forests."""
    return model.transform(X).reshape(len(X), -1, len(model.classes_)).mean(axis=1)


@each_cv
@pytest.mark.parametrize("weight", [1, 4, 1000])
def test_vectors_do_not_leak_random_labels(cv, weight):
    X, y = noise()
    model = classifier(cv=cv, max_layers=1).fit(X, y, sample_weight=weight)
    assert model.score(X, y) > 0.99
    assert abs(roc_auc_score(y, mean_vector(model, X)[:, 1]) - 0.5) < 0.08
    assert_allclose(model.transform(X).reshape(-1, 2).sum(axis=1), 1, atol=1e-6)


@pytest.mark.parametrize("cv", [None, 3])
def test_a_heavy_row_is_scored_by_trees_without_it(cv):
    X = np.linspace(0, 1, 200)[:, None]
    y = (X[:, 0] > 0.5).astype(int)
    y[20], weights = 1, np.where(np.arange(200) == 20, 500, 1)
    model = classifier(cv=cv, max_layers=1).fit(X, y, weights)
    assert model.predict(X[[20]]) == 1
    assert_array_equal(mean_vector(model, X[[20]]), [[1, 0]])


@each_cv
def test_equal_rows_with_unequal_labels_are_held_out_together(cv):
    X, y = noise(200)
    X, y = np.vstack([X, X]), np.r_[y, 1 - y]
    model = classifier(cv=cv, max_layers=3).fit(X, y)
    assert roc_auc_score(y, mean_vector(model, X)[:, 1]) == pytest.approx(0.5)
    assert model.validation_score_.max() <= 1e-9


def test_no_layer_learns_to_invert_the_vectors():
    X = np.random.default_rng(0).integers(0, 2, (1000, 5))
    y = X.sum(axis=1) % 2
    assert classifier().fit(X, y).score(X + 1e-9, y) == 1


def test_given_folds_keep_groups_apart():
    X, y = noise(100)
    groups = np.arange(100).repeat(5)
    X, y = X[groups] + np.random.default_rng(1).normal(0, 1e-6, (500, 4)), y[groups]
    folds = list(GroupKFold(3).split(X, groups=groups))
    assert classifier(max_layers=1, cv=3).fit(X, y).validation_score_[0] < 0.1
    assert classifier(max_layers=1, cv=folds).fit(X, y).validation_score_[0] < 0.1


def test_folds_that_miss_a_row_are_refused():
    with pytest.raises(ValueError, match=r"cv must hold out every row.*misses 150 of the 600"):
        classifier(cv=TimeSeriesSplit(3)).fit(*noise())


@each_cv
def test_the_score_is_that_of_the_vectors(cv):
    X, y = load_digits(return_X_y=True)
    model = classifier(cv=cv, n_estimators=5, max_layers=3).fit(X[:400], y[:400])
    skill = r2_score(
        np.eye(10)[y[:400]], mean_vector(model, X[:400]), multioutput="variance_weighted"
    )
    assert skill == pytest.approx(model.validation_score_[model.n_layers_ - 1])
    assert_allclose(mean_vector(model, X[400:]), model.predict_proba(X[400:]), atol=1e-6)
    assert_allclose(model.transform(X[395:405]), model.transform(X)[395:405])


@pytest.mark.parametrize("patience", [1, 3])
def test_it_is_cut_back_to_the_best_layer(patience):
    X, y = make_friedman1(400, random_state=0)
    make = lambda **more: DeepForestRegressor(20, random_state=0, **more)  # noqa: E731
    model = make(n_iter_no_change=patience, tol=0).fit(X[:300], y[:300])
    assert model.n_layers_ == model.validation_score_.argmax() + 1 > 1
    assert len(model.validation_score_) == model.n_layers_ + patience
    short = make(max_layers=model.n_layers_, n_iter_no_change=9, tol=0).fit(X[:300], y[:300])
    assert_array_equal(short.predict(X), model.predict(X))
    assert make(tol=1).fit(X, y).n_layers_ == 1


def test_layers_beat_one_forest():
    X, y = make_friedman1(1500, random_state=0)
    forest = RandomForestRegressor(120, max_features="sqrt", random_state=0).fit(X[:500], y[:500])
    cascade = DeepForestRegressor(30, random_state=0).fit(X[:500], y[:500])
    assert cascade.score(X[500:], y[500:]) > forest.score(X[500:], y[500:]) + 0.03
    assert set(np.argsort(cascade.feature_importances_)[5:]) == set(range(5))
    assert cascade.feature_importances_.sum() == pytest.approx(1)


def test_the_forests_of_a_layer():
    X, y = raw_table()
    model = classifier(n_random_forests=1, n_completely_random_forests=2, max_depth=2).fit(X, y)
    forests = [each.forest for each in model._model.layers[0].forests]
    assert [forest.n_trees for forest in forests] == [20] * 3
    assert max(forest.depths().max() for forest in forests) == 2
    gains = [forest.gain.sum() for forest in forests]
    assert gains[0] > 1.5 * max(gains[1:])
    with pytest.raises(ValueError, match="cannot both be 0"):
        classifier(n_random_forests=0, n_completely_random_forests=0).fit(X, y)


def test_leaves_that_are_not_pure():
    X, y = np.repeat([[0], [1]], 400, axis=0), np.r_[np.arange(400) % 4 == 0, np.arange(400) % 2]
    for options in ({}, {"max_leaf_nodes": 2}):
        probabilities = classifier(**options).fit(X, y).predict_proba([[0], [1]])
        assert_allclose(probabilities[:, 1], [0.25, 0.5], atol=0.02)


def test_it_feeds_another_model_under_named_columns():
    X, y = raw_table()
    cascade = classifier(n_random_forests=1, n_completely_random_forests=1)
    pipeline = make_pipeline(cascade, LogisticRegression()).set_output(transform="pandas")
    labels = pd.Series(y).map({0: "no", 1: "yes"})
    assert pipeline.fit(X[::2], labels[::2]).score(X[1::2], labels[1::2]) > 0.9
    names = ["forest0_no", "forest0_yes", "forest1_no", "forest1_yes"]
    assert pipeline[-1].feature_names_in_.tolist() == names


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_workers_change_nothing(backend):
    X, y = noise()
    expected = classifier(n_estimators=6, max_layers=2, n_jobs=1).fit(X, y)
    check = growing_on_threads() if backend == "threading" else nullcontext()
    with joblib.parallel_config(backend), check:
        found = classifier(n_estimators=6, max_layers=2, n_jobs=2).fit(X, y)
    assert_array_equal(found.validation_score_, expected.validation_score_)
    assert_array_equal(found.transform(X + 1), expected.transform(X + 1))


def test_progress(capsys):
    classifier(max_layers=1).fit(*noise(50))
    assert capsys.readouterr().err == ""
    classifier(max_layers=1, verbose=1).fit(*noise(50))
    assert "layer=1, score=" in capsys.readouterr().err
