"""The ranking kernels agree with slow formulas, with finite differences and with LightGBM."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from treelearn._data.training import read_training_data
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.boosting.row_sampling import RowSampler
from treelearn._train.losses.base import ScoredRows
from treelearn._train.losses.ranking import RANKING_LOSSES

each_loss = pytest.mark.parametrize("name", RANKING_LOSSES)


def make_queries(lengths=(1, 2, 7, 45, 5)):
    """Return relevances, query ids, scores and weights, in a random order of the rows."""
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(len(lengths)), lengths))
    y = rng.integers(0, 4, len(groups)) * (groups != len(lengths) - 1)
    return y, groups, rng.normal(size=len(y)), rng.uniform(0.5, 2, len(y))


def differentiate(name, y, groups, scores, weights=None, n_threads=1, is_training=None):
    options = {"categorical_features": (), "is_classifier": False, "groups": groups}
    data = read_training_data(np.zeros((len(y), 1)), y, weights, **options)
    with ThreadPool(n_threads) as pool:
        rows = ScoredRows(data, RANKING_LOSSES[name](data.y, 10), scores[:, None], pool)
        if is_training is not None:
            rows.y, rows.is_training = replace(rows.y, weights=1.0 - is_training), is_training
        rows.update()
    return rows


def pairwise_loss(y, at, weights):
    """Return LambdaMART's loss as a function of the scores, with the pairs' weights fixed `at`."""
    ranks, gains = (-at).argsort().argsort(), 2.0**y - 1
    ideal = (np.sort(gains)[::-1] / np.log2(np.arange(len(y)) + 2))[:30].sum()
    factors = np.zeros((len(y), len(y)))
    for i, j in np.argwhere(y[:, None] > y):
        if min(ranks[i], ranks[j]) < 30:
            change = (gains[i] - gains[j]) * abs(1 / np.log2(ranks[[i, j]] + 2) @ [1, -1]) / ideal
            factors[i, j] = weights[i] * weights[j] * change / (0.01 + abs(at[i] - at[j]))
    total = 2 * (factors / (1 + np.exp(at[:, None] - at))).sum()
    factors *= total and np.log2(1 + total) / total
    return lambda scores: (factors * np.logaddexp(0, scores - scores[:, None])).sum()


def softmax_loss(y, at, weights):
    if not np.ptp(y):
        return lambda scores: 0.0
    targets = weights * (2.0**y - 1) / (weights @ (2.0**y - 1))
    return lambda scores: np.log(weights @ np.exp(scores)) - targets @ scores


def squared_loss(y, at, weights):
    return lambda s: (weights @ (s - y) ** 2 - 0.8 * (weights @ (s - y)) ** 2 / len(y)) / 2


SLOW_LOSSES = {"lambdamart": pairwise_loss, "softmax": softmax_loss, "squared_error": squared_loss}


@each_loss
@pytest.mark.parametrize("is_weighted", [False, True])
def test_derivatives_match_finite_differences(name, is_weighted):
    y, groups, scores, weights = make_queries()
    weights = weights if is_weighted else np.ones(len(y))
    rows, step = differentiate(name, y, groups, scores, weights), 1e-3
    for own in groups == np.unique(groups)[:, None]:
        at, relative = scores[own], weights[own] / weights[own].mean()
        loss = SLOW_LOSSES[name](y[own], at, relative)
        up, down = (np.array([loss(at + d) for d in s * np.eye(len(at))]) for s in (step, -step))
        assert_allclose(rows.gradients[0, own] * relative, (up - down) / (2 * step), atol=1e-6)
        hessians, curvatures = (
            rows.hessians[0, own] * relative,
            (up + down - 2 * loss(at)) / step**2,
        )
        if name == "squared_error":
            assert (hessians >= curvatures).all()
        else:
            assert_allclose(hessians, curvatures, atol=1e-6)


def test_squared_error_is_tuned_by_its_own_value():
    y, groups, scores, _ = make_queries()
    rows = differentiate("squared_error", y, groups, scores)
    rows.loss, rows.thread_pool = rows.loss.for_tuning(rows.y)[0], ThreadPool(1)
    each = groups == np.unique(groups)[:, None]
    total = sum(squared_loss(y[own], None, np.ones(own.sum()))(scores[own]) for own in each)
    assert rows.update() == pytest.approx(total / len(y))


def test_lambdamart_takes_the_steps_of_lightgbm():
    lightgbm = pytest.importorskip("lightgbm")
    y, groups, scores, _ = make_queries((20, 45, 70, 5))
    order = np.argsort(groups)
    y, groups, scores = y[order], groups[order], scores[order]
    X = np.arange(len(y))[:, None] % 6
    peer = lightgbm.LGBMRanker(n_estimators=1, learning_rate=1, min_child_samples=1, verbose=-1)
    peer.fit(X, y, group=np.bincount(groups), init_score=scores)
    rows = differentiate("lambdamart", y, groups, scores)
    sums = [np.bincount(X[:, 0], each[0]) for each in (rows.gradients, rows.hessians)]
    assert_allclose(peer.predict(X[:6]), -sums[0] / sums[1], atol=1e-3)


@each_loss
def test_neither_threads_nor_the_order_of_tied_rows_matter(name):
    y, groups, scores, weights = make_queries([3, 40, 300] * 30)
    columns = y, groups, scores.round(), weights.round()
    order = np.random.default_rng(1).permutation(len(y))
    first = differentiate(name, *columns)
    second = differentiate(name, *(each[order] for each in columns), n_threads=3)
    assert_allclose(first.gradients[:, order], second.gradients, rtol=1e-6, atol=1e-12)
    assert_allclose(first.hessians[:, order], second.hessians, rtol=1e-6)
    assert_array_equal(differentiate(name, *columns, n_threads=3).gradients, first.gradients)


@each_loss
def test_held_out_rows_of_a_query_do_not_reach_its_training_rows(name):
    y, groups, scores, _ = make_queries()
    is_training = np.arange(len(y)) % 3 > 0
    gradients = [
        differentiate(name, each, groups, scores, is_training=is_training).gradients[0, is_training]
        for each in (y, np.where(is_training, y, 3 - y))
    ]
    assert_array_equal(*gradients)


@each_loss
def test_extreme_scores_have_finite_derivatives(name):
    y, groups, scores, _ = make_queries()
    rows = differentiate(name, y * 10, groups, scores * 1e6)
    assert np.isfinite([rows.gradients, rows.hessians]).all() and (rows.hessians >= 0).all()


@pytest.mark.parametrize("by_gradient", [False, True])
def test_samples_draw_whole_queries(by_gradient):
    y, groups, scores, _ = make_queries([10] * 400)
    rows = differentiate("lambdamart", y, groups, scores)
    n_left_out = np.bincount(groups, RowSampler(0.3, by_gradient).draw(rows, 0).is_left_out)
    assert set(n_left_out) == {0, 10}
    assert n_left_out.mean() == pytest.approx(7, abs=0.7)
    rows = differentiate("lambdamart", y, np.zeros(len(y)), scores)
    assert not RowSampler(0.01, by_gradient).draw(rows, 0).is_left_out.any()
