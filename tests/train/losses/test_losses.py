"""Each loss: its derivatives, what it predicts, and its domain."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, huber, logsumexp, softmax
from sklearn import metrics
from sklearn.base import clone

from treelearn import GBDTRegressor, HistGBDTClassifier, HistGBDTRegressor
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.losses.derivatives import Kernel, differentiate
from treelearn._train.quantiles import weighted_quantile

each_booster = pytest.mark.parametrize("cls", [HistGBDTRegressor, GBDTRegressor])
LOSSES = ["squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"]

#: Kernel, parameter, formula, and the factor on the true hessian (None where 1 stands for it).
KERNELS = [
    ("squared_error", 0, lambda s, y: (s[0] - y) ** 2 / 2, 1),
    ("absolute_error", 0.5, lambda s, y: abs(s[0] - y), None),
    ("quantile", 0.8, lambda s, y: np.maximum(0.8 * (y - s[0]), 0.2 * (s[0] - y)), None),
    ("huber", 1.5, lambda s, y: huber(1.5, s[0] - y), None),
    ("tweedie", 1, lambda s, y: np.exp(s[0]) - y * s[0], np.exp(0.7)),
    ("tweedie", 1.3, lambda s, y: np.exp(0.7 * s[0]) / 0.7 + y * np.exp(-0.3 * s[0]) / 0.3, 1),
    ("tweedie", 2, lambda s, y: s[0] + y * np.exp(-s[0]), 1),
    ("exponential", 0, lambda s, y: np.exp((1 - 2 * y) * s[0]), 1),
    ("logistic", 0, lambda s, y: np.logaddexp(0, s[0]) - y * s[0], 1),
    ("softmax", 1.25, lambda s, y: logsumexp(s, axis=0) - s[y, np.arange(len(y))], 1.25),
]


@pytest.mark.parametrize(("kernel", "parameter", "formula", "factor"), KERNELS)
def test_derivatives_against_finite_differences(kernel, parameter, formula, factor):
    rng, n_outputs = np.random.default_rng(0), 5 if kernel == "softmax" else 1
    scores, weights = rng.normal(0, 3, (n_outputs, 2500)).round(1) + 0.05, rng.random(2500)
    y = rng.integers(0, max(n_outputs, 2), 2500, np.int32)
    if kernel in ("logistic", "softmax"):
        scores[0, :2] = -900, 900
    elif kernel != "exponential":
        y = 2.0 * y + 1
    gradients, hessians = np.empty((2, *scores.shape), np.float32)
    total = differentiate(
        Kernel[kernel.upper()], parameter, scores, y, weights, 1, gradients, hessians, ThreadPool(1)
    )
    assert total == pytest.approx(weights @ formula(scores, y), rel=1e-9)
    for output, step in enumerate(1e-2 * np.eye(n_outputs)[:, :, None]):
        below, at, above = (formula(scores + sign * step, y) for sign in (-1, 0, 1))
        curvature = factor * (above - 2 * at + below) / 1e-4 if factor else 1
        assert_allclose(gradients[output], (above - below) / 2e-2, rtol=1e-4, atol=1e-4)
        assert_allclose(hessians[output], curvature, rtol=1e-4, atol=1e-5)


@settings(deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.integers(1, 60), st.floats(0.001, 0.999))
def test_a_weighted_quantile_is_that_of_the_repeats(seed, n, quantile):
    rng = np.random.default_rng(seed)
    values, counts = rng.integers(0, 20, n) / 3, rng.integers(1, 4, n)
    expected = np.quantile(values.repeat(counts), quantile)
    assert weighted_quantile(values, counts, quantile) == pytest.approx(expected)


def make_amounts(n_rows=2000):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (n_rows, 2))
    return X, rng.gamma(2, 1 + X[:, 0] + 2 * X[:, 1])


@each_booster
@pytest.mark.parametrize(
    ("options", "statistic", "measure"),
    [
        ({"loss": "absolute_error"}, np.median, metrics.mean_absolute_error),
        (
            {"loss": "quantile", "quantile": 0.9},
            lambda y: np.quantile(y, 0.9),
            lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.9),
        ),
        ({"loss": "huber", "huber_delta": 1e3}, np.mean, lambda y, p: huber(1e3, y - p).mean()),
        ({"loss": "poisson"}, np.mean, lambda y, p: metrics.mean_poisson_deviance(y, p) / 2),
        ({"loss": "gamma"}, np.mean, lambda y, p: metrics.mean_gamma_deviance(y, p) / 2),
        (
            {"loss": "tweedie", "tweedie_power": 1.2},
            np.mean,
            lambda y, p: metrics.mean_tweedie_deviance(y, p, power=1.2) / 2,
        ),
    ],
)
def test_a_loss_learns_its_statistic_and_reports_its_mean(cls, options, statistic, measure):
    X, y = make_amounts()
    model = cls(60, learning_rate=0.5, **options).fit(X, y)
    for cell in ([0, 0], [1, 2], [2, 1]):
        expected = statistic(y[(cell == X).all(axis=1)])
        assert model.predict([cell])[0] == pytest.approx(expected, rel=0.03)
    assert -model.train_score_[-1] == pytest.approx(measure(y, model.predict(X)))
    assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "quantile"])
@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e-9), (0, 1e200)])
def test_robust_losses_ignore_units_and_outliers(loss, offset, unit):
    X, y = make_amounts()
    plain = HistGBDTRegressor(100, loss=loss).fit(X, y).predict(X)
    y[np.argsort(y - plain)[-10:]] = 1e6
    found = HistGBDTRegressor(100, loss=loss).fit(X, offset + unit * y).predict(X)
    assert_allclose((found - offset) / unit, plain, rtol=0.02)


@each_booster
@pytest.mark.parametrize("loss", LOSSES)
def test_outputs_are_learned_as_if_alone_and_weights_are_copies(cls, loss):
    X, y = make_amounts(300)
    Y, model = np.c_[y, 1e4 * y[::-1]], cls(5, loss=loss, min_samples_leaf=5)
    counts = np.arange(300) % 3 + 1
    found = clone(model).fit(X, Y, counts).predict(X)
    for output in range(2):
        alone = model.fit(X.repeat(counts, axis=0), Y[:, output].repeat(counts))
        assert_allclose(found[:, output], alone.predict(X), rtol=1e-6)


@pytest.mark.parametrize(
    ("loss", "bad", "message"),
    [
        ("poisson", -1, "'poisson' needs a y of at least 0, but 1 of 50 rows .* -1"),
        ("tweedie", -0.5, "'tweedie' needs a y of at least 0"),
        ("gamma", 0, "'gamma' needs a y above 0"),
        ("poisson", 1e200, "of at most 1e"),
    ],
)
def test_a_target_outside_the_domain_is_refused(loss, bad, message):
    X, y = make_amounts(50)
    model, spoilt = HistGBDTRegressor(loss=loss), np.r_[bad, y[1:]]
    with pytest.raises(ValueError, match=message):
        model.fit(X, spoilt)
    with pytest.raises(ValueError, match=f"In X_val.*{message}"):
        model.fit(X, y, X_val=X, y_val=spoilt)
    with pytest.raises(ValueError, match="above 0"):
        model.fit(X, 0 * y)


def test_a_warm_start_refuses_another_task():
    X, y = make_amounts(50)
    model = HistGBDTRegressor(2, warm_start=True).fit(X, y).set_params(n_estimators=3)
    with pytest.raises(ValueError, match="2 outputs, but the model has 1"):
        model.fit(X, np.c_[y, y])
    with pytest.raises(ValueError, match="loss cannot change"):
        model.set_params(loss="gamma").fit(X, y)


def own_softmax(y, scores):
    shares = softmax(scores, axis=1)
    return shares - np.eye(3)[y], 1.5 * shares * (1 - shares)


@pytest.mark.parametrize(
    ("n_classes", "function"),
    [
        (0, lambda y, scores: (scores - y, 1)),
        (2, lambda y, scores: (expit(scores) - y, expit(scores) * expit(-scores))),
        (3, own_softmax),
    ],
)
def test_a_function_gives_the_model_of_the_named_loss(n_classes, function):
    X, y = make_amounts()
    y = np.array([*"abc"])[np.digitize(y, [9, 15][: n_classes - 1])] if n_classes else 1e50 * y
    cls, weights = HistGBDTClassifier if n_classes else HistGBDTRegressor, X[:, 0] + 1
    own, named = cls(8, loss=function).fit(X, y, weights), cls(8).fit(X, y, weights)
    method = "predict_proba" if n_classes else "predict"
    assert_allclose(getattr(own, method)(X), getattr(named, method)(X), rtol=1e-6)
    assert_allclose(own.train_score_, named.train_score_ - named.train_score_[0], rtol=1e-3)


def test_a_function_may_have_its_own_link():
    def poisson(y, scores):
        return np.exp(scores) - y, np.exp(scores)

    X, y = make_amounts()
    model = HistGBDTRegressor(100, loss=poisson).fit(X, 1e4 * y)
    assert np.exp(model.predict(X)).mean() == pytest.approx(1e4 * y.mean(), rel=1e-3)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y, scores: scores - y, r"must return \(gradients, hessians\)"),
        (lambda y, scores: ((scores - y)[1:], 1), r"gradients of shape \(49,\)"),
        (lambda y, scores: (scores - y, y * np.nan), "hessian that is NaN"),
        (lambda y, scores: (y * np.inf, 1), "gradient that is NaN, infinite"),
    ],
)
def test_a_faulty_function_is_named(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        HistGBDTRegressor(loss=function).fit(*make_amounts(50))
