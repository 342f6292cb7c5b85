"""Losses of several labels or quantiles, and losses with offsets, against finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from treelearn._data.training import read_training_data
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.losses.base import ScoredRows, absorb_offsets
from treelearn._train.losses.registry import LossParams, make_loss

RNG = np.random.default_rng(0)
AMOUNTS, LABELS = RNG.gamma(2, size=12), RNG.integers(0, 2, (12, 3))
CASES = {
    "labels": (LossParams("log_loss"), LABELS),
    "weighted labels": (LossParams("log_loss", class_weight="balanced"), LABELS),
    "two classes": (LossParams("log_loss"), LABELS[:, 0]),
    "quantiles": (LossParams("quantile", quantile=[0.9, 0.2]), AMOUNTS),
    "squared error": (LossParams("squared_error"), AMOUNTS),
    "poisson": (LossParams("poisson"), AMOUNTS),
    "tweedie": (LossParams("tweedie"), AMOUNTS),
    "gamma": (LossParams("gamma"), AMOUNTS),
}
each_case = pytest.mark.parametrize("name", CASES)


def make_problem(name):
    """Return weighted rows with offsets, their loss, and some raw scores."""
    (params, y), rng = CASES[name], np.random.default_rng(1)
    options = {"categorical_features": (), "is_classifier": y.dtype.kind == "i"}
    data = read_training_data(np.eye(12), y, rng.integers(1, 4, 12), multi_output=True, **options)
    data = replace(data, offsets=rng.normal(size=(12, 1)))
    loss = make_loss(data.y, params)
    return data, loss, rng.normal(size=(12, loss.n_scores))


def evaluate(data, loss, scores):
    """Return the mean loss, and its gradient with respect to each score."""
    rows = ScoredRows(data, loss, scores, ThreadPool(1))
    value, fractions = rows.update(), data.weights / data.weights.sum() / loss.n_scores
    return value, rows.gradients.T * loss.gradient_units * fractions[:, None]


@each_case
def test_gradients_are_the_slopes_of_the_loss(name):
    data, loss, scores = make_problem(name)
    steps = 1e-6 * np.eye(scores.size).reshape(-1, *scores.shape)
    above, below = (
        np.array([evaluate(data, loss, scores + sign * step)[0] for step in steps])
        for sign in (1, -1)
    )
    assert_allclose(evaluate(data, loss, scores)[1].ravel(), (above - below) / 2e-6, atol=1e-6)


@each_case
def test_absorbing_the_offsets_changes_neither_the_loss_nor_its_gradients(name):
    data, loss, scores = make_problem(name)
    absorbed = evaluate(absorb_offsets(data, loss), loss, scores)
    for found, expected in zip(absorbed, evaluate(data, loss, scores), strict=True):
        assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"quantiles"}))
def test_no_constant_is_better_than_the_start(name):
    data, loss, _ = make_problem(name)
    assert_allclose(evaluate(data, loss, np.tile(loss.base, (12, 1)))[1].sum(axis=0), 0, atol=1e-6)
