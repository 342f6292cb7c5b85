"""The linear score, and the ridge solver behind it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge

from treelearn._data.training import read_training_data
from treelearn._train.features.linear_score import learn_linear_score
from treelearn._train.features.ridge import RidgeSolver
from treelearn._train.losses.registry import LossParams, make_loss


def read(X, y, is_classifier, sample_weight=None):
    data = read_training_data(
        X, y, sample_weight, categorical_features="from_dtype", is_classifier=is_classifier
    )
    return data, make_loss(data.y, LossParams("log_loss" if is_classifier else "squared_error"))


def learn(data, loss):
    features = learn_linear_score(data, range(data.table.n_columns), loss, 0)
    return features.definitions[0], np.array(features.columns)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_solver_agrees_with_scikit_learn_at_its_penalty(n_classes):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(400, 6)), rng.integers(1, 4, 400)
    y = X @ rng.normal(size=6) + 2 * rng.logistic(size=400)
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    data, loss = read(X, y, bool(n_classes), weights)
    solver = RidgeSolver(data, loss, X.T, np.zeros(6, int))
    found, penalty, is_training = solver.fit(), solver.penalties[0], np.arange(400) < 300
    weights, units = weights / weights.mean(), loss.gradient_units[:, None]
    peer = LogisticRegression(C=1 / penalty, tol=1e-8) if n_classes else Ridge(penalty)
    assert_allclose(found * units, np.atleast_2d(peer.fit(X, y, weights).coef_), atol=0.02)
    peer.fit(X[:300], y[:300], weights[:300])
    assert_allclose(solver.refit(found, is_training) * units, np.atleast_2d(peer.coef_), atol=0.02)


def test_a_rare_class_with_long_tails_converges():
    """Full Newton steps cycle here, and then the folds disagree with the final model."""
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(size=(4000, 2)), rng.random((4000, 3)) < 0.03]
    y = rng.random(4000) < expit(2.5 * np.log(X[:, 0]) + 5 * X[:, 2] - 4.5)
    data, loss = read(X, y, True)
    score, out_of_fold = learn(data, loss)
    assert np.corrcoef(score.transform(data.table)[0], out_of_fold[0])[0, 1] > 0.98


@pytest.mark.parametrize("is_classifier", [False, True])
def test_no_row_sees_its_own_target(is_classifier):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 60)), rng.integers(0, 2, 300)
    data, loss = read(X, y, is_classifier)
    score, out_of_fold = learn(data, loss)
    assert np.corrcoef(score.transform(data.table)[0], y)[0, 1] > 0.3
    assert np.corrcoef(out_of_fold[0], y)[0, 1] < 0.12


def test_the_rows_of_a_group_do_not_see_each_other():
    rng = np.random.default_rng(0)
    groups = np.arange(100).repeat(5)
    X, y = rng.normal(size=(100, 90))[groups] + rng.normal(size=(500, 90)), rng.normal(size=100)
    data, loss = read(X, y[groups], False)
    assert np.corrcoef(learn(data, loss)[1][0], y[groups])[0, 1] > 0.5
    assert np.corrcoef(learn(replace(data, groups=groups), loss)[1][0], y[groups])[0, 1] < 0.2


def test_squares_categories_and_missing_values_are_learned_in_any_units():
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 1000))
    shop, is_missing = rng.choice(list("uvw"), 1000), rng.random(1000) < 0.1
    X = pd.DataFrame({"a": 1e50 * a, "b": np.where(is_missing, np.nan, 1e-50 * b), "shop": shop})
    y = a * a + np.where(is_missing, 3, b) + 2 * (shop == "v")
    data, loss = read(X.assign(noise=noise), y, False)
    score, _ = learn(data, loss)
    (values,) = score.transform(data.table)
    assert np.corrcoef(values, y)[0, 1] > 0.99
    assert score.deviations[0, 3] < 0.02 * score.deviations[0, :3].min()
    rows = np.column_stack([data.table.column(at) for at in range(4)])
    assert_array_equal([score.transform_row(row)[0] for row in rows], values)
