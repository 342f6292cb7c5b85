"""Targets and loss functions on which a plain Newton step stalls, diverges or misses the total."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.metrics import r2_score

from treelearn import GBDTRegressor, HistGBDTRegressor

each_booster = pytest.mark.parametrize("cls", [HistGBDTRegressor, GBDTRegressor])
X, X_NEW = np.random.default_rng(0).normal(size=(2, 800, 3))
NOISE = np.random.default_rng(1).normal(0, 0.2, 800)


@each_booster
@pytest.mark.parametrize("distance", [-1e3, 1e7])
def test_huber_reaches_a_far_group(cls, distance):
    model = cls(loss="huber", random_state=0).fit(X, X[:, 0] + distance * (X[:, 1] > 1.5) + NOISE)
    assert np.median(model.predict(X_NEW[X_NEW[:, 1] > 1.6])) == pytest.approx(distance, rel=0.05)
    near = X_NEW[X_NEW[:, 1] < 1.4]
    assert np.median(np.abs(model.predict(near) - near[:, 0])) < 0.25


@each_booster
def test_huber_ignores_scattered_outliers(cls):
    y = X[:, 0] + NOISE + 1e4 * (np.arange(800) % 10 == 0)
    errors = cls(loss="huber", random_state=0).fit(X, y).predict(X_NEW) - X_NEW[:, 0]
    assert np.median(np.abs(errors)) < 0.5
    assert np.abs(errors).max() < 20


@each_booster
@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_under_a_log_link_predictions_add_up_to_the_targets(cls, loss):
    rng, weights = np.random.default_rng(2), np.arange(800) % 3 + 1
    Y = np.exp(X[:, :2]) * rng.gamma(0.5, 2, (800, 2)) * [1, 1000]
    model = cls(20, loss=loss, warm_start=True, random_state=0).fit(X, Y, weights)
    assert_allclose(weights @ model.predict(X), weights @ Y)
    at_once = cls(30, loss=loss, random_state=0).fit(X, Y, weights)
    model.set_params(n_estimators=30).fit(X, Y, weights)
    assert_array_equal(model.predict(X), at_once.predict(X))


@pytest.mark.parametrize(
    "loss", ["squared_error", "absolute_error", "huber", lambda y, s: (s - y, 1)]
)
@pytest.mark.parametrize("options", [{}, {"n_estimators": 300, "early_stopping": True}])
def test_a_small_output_is_learned_beside_a_large_noisy_one(loss, options):
    Y = np.c_[np.sin(2 * X[:, 0]) + NOISE / 4, 1e7 * NOISE[::-1]]
    model = HistGBDTRegressor(loss=loss, random_state=0, **options).fit(X, Y)
    assert r2_score(np.sin(2 * X_NEW[:, 0]), model.predict(X_NEW)[:, 0]) > 0.85


def log_cosh(y, scores):
    slopes = np.tanh(scores - y)
    return slopes, 1 - slopes**2


def cauchy(y, scores):
    squares = (scores - y) ** 2
    return (scores - y) / (1 + squares), (1 - squares) / (1 + squares) ** 2


def huber(y, scores):
    return np.clip(scores - y, -1, 1), np.abs(scores - y) < 1


@each_booster
@pytest.mark.parametrize(
    ("function", "scale"), [(log_cosh, 10), (log_cosh, 1e5), (huber, 1000), (cauchy, 3)]
)
def test_a_function_whose_hessian_fades_is_minimised(cls, function, scale):
    model = cls(loss=function, random_state=0).fit(X, scale * (X[:, 0] + NOISE + 50))
    assert r2_score(scale * (X_NEW[:, 0] + 50), model.predict(X_NEW)) > 0.9


def test_a_function_on_a_log_scale_is_tuned_from_its_own_start():
    y = np.random.default_rng(3).poisson(200 * np.exp(X[:, 0] / 2))
    model = HistGBDTRegressor(loss=lambda y, s: (np.exp(s) - y, np.exp(s)), random_state=0)
    assert r2_score(np.log(200) + X_NEW[:, 0] / 2, model.fit(X, y).predict(X_NEW)) > 0.95


@each_booster
def test_a_function_that_no_constant_changes_does_not_drift(cls):
    def listwise(y, scores):
        expected = softmax(scores) * y.sum()
        return expected - y, expected

    found = cls(30, loss=listwise).fit(X, np.exp(X[:, 0] + NOISE)).predict(X_NEW)
    assert np.corrcoef(X_NEW[:, 0], found)[0, 1] > 0.9
    assert np.abs(found).max() < 10


@pytest.mark.parametrize("model", [HistGBDTRegressor(random_state=0), GBDTRegressor(5)], ids=str)
def test_a_warm_start_without_new_rounds_refuses_other_rows(model):
    before = model.set_params(warm_start=True).fit(X, X[:, 0]).predict(X)
    assert_array_equal(model.fit(X, X[:, 0]).predict(X), before)
    with pytest.raises(ValueError, match="would add no round"):
        model.fit(X, X[:, 1])


def test_a_warm_start_on_some_rows_keeps_the_scale_of_the_others():
    is_high = X[:, 0] > 0
    model = GBDTRegressor(60, loss="poisson", learning_rate=0.3, warm_start=True)
    model.fit(X, np.where(is_high, 50, 2)).set_params(n_estimators=61)
    model.fit(X[~is_high], np.full((~is_high).sum(), 2))
    assert model.predict(X[is_high]).mean() == pytest.approx(50, rel=0.05)
