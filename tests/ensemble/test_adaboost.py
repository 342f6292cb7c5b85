"""Test AdaBoost against scikit-learn's, and with other learners."""

import pickle
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array, csr_array
from sklearn import ensemble
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from tables import raw_table

from treelearn import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    C45Classifier,
    CARTClassifier,
    CARTRegressor,
)


def make_classes(n_classes):
    """Return training rows, their labels and sample weights, and test rows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 5)).astype(np.float32)
    signal = X[:, 0] + X[:, 1] ** 2 + rng.normal(size=800) / 2
    y = np.digitize(signal, np.quantile(signal, np.linspace(0, 1, n_classes + 1)[1:-1]))
    return X[:500], np.array(list("abcd"))[y[:500]], rng.uniform(1, 3, 500), X[500:]


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("learner", "learning_rate"),
    [
        (None, 1.0),
        (None, 0.3),
        (DecisionTreeClassifier(max_depth=1), 1.0),
        (LogisticRegression(C=1e3), 0.3),
    ],
    ids=str,
)
def test_samme_equals_scikit_learn(n_classes, learning_rate, learner):
    X, y, weights, X_test = make_classes(n_classes)
    ours, theirs = (
        cls(learner, n_estimators=12, learning_rate=learning_rate, random_state=0).fit(
            X, y, weights
        )
        for cls in (AdaBoostClassifier, ensemble.AdaBoostClassifier)
    )
    n_rounds = len(theirs.estimators_)
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_[:n_rounds])
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_[:n_rounds], atol=1e-9)
    assert_array_equal(ours.predict(X_test), theirs.predict(X_test))
    assert_array_equal(ours.estimators_[-1].predict(X_test), theirs.estimators_[-1].predict(X_test))
    for name in ("predict_proba", "decision_function"):
        assert_allclose(getattr(ours, name)(X_test), getattr(theirs, name)(X_test), atol=1e-9)
        stages = (list(getattr(model, f"staged_{name}")(X_test)) for model in (ours, theirs))
        assert_allclose(*stages, atol=1e-9)
    assert_array_equal(list(ours.staged_predict(X_test)), list(theirs.staged_predict(X_test)))
    if not isinstance(learner, LogisticRegression):
        assert_allclose(ours.feature_importances_, theirs.feature_importances_)


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
@pytest.mark.parametrize("learner", [None, LinearRegression()], ids=str)
def test_r2_follows_its_definition_and_scores_as_well_as_scikit_learn(loss, learner):
    X, y = make_friedman1(1200, noise=1, random_state=0)
    ours, theirs = (
        cls(learner, n_estimators=30, loss=loss, learning_rate=0.7, random_state=0).fit(
            X[:600], y[:600]
        )
        for cls in (AdaBoostRegressor, ensemble.AdaBoostRegressor)
    )
    assert ours.score(X[600:], y[600:]) > theirs.score(X[600:], y[600:]) - 0.04

    weights, predictions = (
        np.ones(600),
        np.array([each.predict(X[:600]) for each in ours.estimators_]),
    )
    for found, error, vote_weight in zip(
        predictions, ours.estimator_errors_, ours.estimator_weights_, strict=True
    ):
        errors = np.abs(found - y[:600]) / np.abs(found - y[:600]).max()
        losses = {"linear": errors, "square": errors**2, "exponential": 1 - np.exp(-errors)}[loss]
        assert error == pytest.approx(np.average(losses, weights=weights))
        assert vote_weight == pytest.approx(0.7 * np.log((1 - error) / error))
        weights *= (error / (1 - error)) ** (0.7 * (1 - losses))
    vote_weights, medians = ours.estimator_weights_, ours.predict(X[:600])
    assert (vote_weights @ (predictions <= medians) >= vote_weights.sum() / 2).all()
    assert (vote_weights @ (predictions < medians) < vote_weights.sum() / 2).all()
    stages = list(ours.staged_predict(X[:600]))
    assert_array_equal([stages[0], stages[-1]], [predictions[0], medians])


def test_it_stops_at_a_perfect_learner_and_at_a_useless_one():
    X = np.arange(20)[:, None]
    assert AdaBoostClassifier().fit(X, X[:, 0] > 5).estimator_weights_.tolist() == [1]
    useless = AdaBoostClassifier().fit(X * 0, X[:, 0] % 2)
    assert useless.estimator_weights_.tolist() == [0]
    assert useless.predict(X[:1]).tolist() == [0]


@pytest.mark.parametrize(
    "learner",
    [
        C45Classifier(max_depth=1, pruning=None, collapse=False),
        CARTClassifier(max_depth=1, ccp_alpha=1e-9),
    ],
    ids=str,
)
def test_another_learner_gets_the_raw_table(learner):
    X, y = raw_table()
    model = AdaBoostClassifier(learner, n_estimators=60).fit(X, y, np.arange(len(y)) % 3)
    assert (
        pickle.loads(pickle.dumps(model)).score(X, y) > 0.99 > clone(learner).fit(X, y).score(X, y)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": KNeighborsClassifier()}, "doesn't support sample_weight"),
        ({"estimator": LinearRegression()}, "must be a classifier"),
        ({"estimator": CARTClassifier(max_depth=0)}, "'max_depth'"),
        ({"estimator": LogisticRegression(), "categorical_features": [0]}, "cannot reach"),
    ],
)
def test_an_unsuitable_learner_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        AdaBoostClassifier(**options).fit(*make_classes(2)[:2])


def test_verbose_shows_the_rounds(capsys):
    AdaBoostClassifier(n_estimators=3, verbose=1).fit(*make_classes(2)[:2])
    assert "3/3" in capsys.readouterr().err


def test_staged_scores_end_at_the_score():
    X = np.random.default_rng(0).normal(size=(200, 3))
    for model, y in ((AdaBoostClassifier(), X.sum(1) > 0), (AdaBoostRegressor(), X.sum(1))):
        stages = list(model.set_params(n_estimators=8).fit(X, y).staged_score(X, y))
        assert len(stages) == len(model) == 8
        assert stages[0] < stages[-1] == pytest.approx(model.score(X, y))


def test_a_pruned_learner_warns_of_an_id_column():
    x = np.linspace(0, 1, 300)
    X = np.c_[x.astype(object), [f"row{index}" for index in range(300)]]
    with pytest.warns(UserWarning, match="looks like an identifier"):
        AdaBoostRegressor(CARTRegressor(max_depth=2, ccp_alpha=1e-9), n_estimators=1).fit(X, x)


class Recorder(RegressorMixin, BaseEstimator):
    """A learner that keeps the tables it is given, and predicts the mean."""

    def fit(self, X, y):
        self.tables_, self.mean_ = [X], np.mean(y)
        return self

    def predict(self, X):
        self.tables_.append(X)
        return np.full(np.shape(X)[0], self.mean_)


NUMBERS = {"a": [0.5, 1, 2, np.nan], "b": [1, 2, 3, 4]}
TEXT = {"a": ["1,200", "3,400", "5", "x"], "b": [1, 2, 3, 4]}


@pytest.mark.parametrize(
    ("X", "expected_type"),
    [
        ([[0, 1], [2, 3], [4, 5], [6, 7]], np.ndarray),
        (np.ones((4, 2, 3)), np.ndarray),
        (np.ones((4, 2, 3)).tolist(), np.ndarray),
        (coo_array(np.eye(4, 2)), csr_array),
        (pd.DataFrame(NUMBERS), np.ndarray),
        (pl.DataFrame(NUMBERS), np.ndarray),
        (pa.table(NUMBERS), np.ndarray),
        (pd.DataFrame(TEXT), pd.DataFrame),
        (pl.DataFrame(TEXT), pl.DataFrame),
        (pa.table(TEXT), pa.Table),
    ],
)
def test_a_foreign_learner_gets_an_array_unless_a_frame_has_text(X, expected_type):
    model = AdaBoostRegressor(Recorder(), n_estimators=1, random_state=0).fit(X, [0, 1, 2, 3])
    model = pickle.loads(pickle.dumps(model))
    model.predict(X)
    assert {type(table) for table in model[0].tables_} == {expected_type}
    assert model.n_features_in_ == 2


def test_a_list_with_text_keeps_its_numbers():
    X = [["1,200", 1], ["x", 2.5]]
    assert AdaBoostRegressor(Recorder()).fit(X, [0, 1])[0].tables_[1].tolist() == X


def test_a_learner_that_selects_columns_by_name_gets_the_frame():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["a", "b"])
    learner = make_pipeline(make_column_transformer(("passthrough", ["b"])), LinearRegression())
    model = AdaBoostRegressor(learner, n_estimators=2).fit(X, 2 * X.b)
    assert_allclose(model.predict(X), 2 * X.b)


@pytest.mark.parametrize("labels", [[7, "other"], [1, "1"], [date(2020, 1, 1), date(2021, 1, 1)]])
def test_a_foreign_learner_takes_labels_of_any_type(labels):
    X, y = np.arange(10)[:, None], [labels[0]] * 5 + [labels[1]] * 5
    assert AdaBoostClassifier(DecisionTreeClassifier()).fit(X, y).predict(X).tolist() == y


def test_one_learner_is_built_at_a_time(monkeypatch):
    model, built = AdaBoostClassifier(n_estimators=9).fit(*make_classes(2)[:2]), []
    monkeypatch.setattr(CARTClassifier, "_wrap_tree", lambda *arguments: built.append(arguments))
    model.estimators_[4]
    assert (len(model), len(built)) == (9, 1)


@pytest.mark.parametrize(
    "model",
    [AdaBoostClassifier(), AdaBoostRegressor(), AdaBoostRegressor(LinearRegression())],
    ids=str,
)
@pytest.mark.parametrize("weight", [1e9, 1e30])
def test_one_heavy_row_does_not_drown_the_others(model, weight):
    X = np.random.default_rng(0).normal(size=(1000, 3))
    y = X[:, 0] + X[:, 1] > 0 if is_classifier(model) else X[:, 0] + X[:, 1]
    model = clone(model).set_params(random_state=0)
    expected = model.fit(X[:500], y[:500]).score(X[500:], y[500:])
    model.fit(X[:500], y[:500], np.r_[weight, np.ones(499)])
    assert model.score(X[500:], y[500:]) > expected - 0.04


def test_integer_labels_are_checked_for_a_foreign_learner():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=[1, 2])
    model = AdaBoostClassifier(LogisticRegression(), n_estimators=2).fit(X, X[1] > 0)
    assert model.score(X, X[1] > 0) > 0.9
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(X[[2, 1]])
