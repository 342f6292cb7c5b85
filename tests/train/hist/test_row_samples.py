"""Compare trees that were grown from a sample of the rows with what the predictor makes of them."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from treelearn import HistGBDTRegressor
from treelearn._data.training import read_training_data
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.boosting.config import BoostingConfig
from treelearn._train.boosting.growers import GrowerFactory
from treelearn._train.boosting.planning import make_empty_model
from treelearn._train.boosting.row_sampling import RowSampler
from treelearn._train.losses.base import ScoredRows
from treelearn._train.losses.regression import SquaredError

N_ROWS = 40_003
# These reach both ways of routing: small trees are tested bytewise, and large ones partitioned.
TREES = [
    {"max_leaf_nodes": 40},
    {"max_leaf_nodes": 40, "max_bins": 600},
    {"max_leaf_nodes": 300, "min_samples_leaf": 2},
    {"grow_policy": "oblivious", "max_depth": 8, "min_samples_leaf": 30},
    {"grow_policy": "oblivious", "max_depth": 9},
]


def grow_from_sample(sampler, tree, *, is_weighted, is_sparse=False, n_threads=1):
    """Grow one tree while a fifth of the rows are held out, and return all that went with it."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, 5))
    X[:, 4] = rng.integers(0, 9, N_ROWS)
    y = np.sin(2 * X[:, :4]).sum(axis=1) + X[:, 4] % 3 + rng.normal(size=N_ROWS)
    X[(rng.random(X.shape) < 0.1) & (y > 0)[:, None] & [True, False, False, True, True]] = np.nan
    weights = rng.integers(1, 4, N_ROWS).astype(float) if is_weighted else None
    X = csr_array(X) if is_sparse else X
    data = read_training_data(X, y, weights, categorical_features=[4], is_classifier=False)
    params = HistGBDTRegressor(1, categorical_method="partition", **tree).get_params()
    config, loss = BoostingConfig.from_params(params, 0, ""), SquaredError(data.y)
    thread_pool = ThreadPool(n_threads)
    factory = GrowerFactory(config, data, loss, thread_pool)
    [grower] = next(factory.make_preset(None, 1.0, config.bin_limit))
    rows = ScoredRows.from_base(data, loss, thread_pool)
    rows.is_training = rng.random(N_ROWS) < 0.8
    rows.update()
    sample = sampler.draw(rows, 1)
    model = replace(make_empty_model(data, loss), forest=grower.grow(rows, sample, 1))
    return rows, sample, model, y - loss.base


@pytest.mark.parametrize("tree", TREES, ids=str)
@pytest.mark.parametrize(
    ("by_gradient", "refits_leaves", "is_weighted", "is_sparse"),
    [
        (False, False, False, False),
        (True, False, False, True),
        (True, False, True, False),
        (True, True, False, False),
        (True, True, True, True),
    ],
)
def test_every_row_reaches_its_leaf(tree, by_gradient, refits_leaves, is_weighted, is_sparse):
    sampler = RowSampler(0.2, by_gradient, refits_leaves)
    rows, sample, model, residuals = grow_from_sample(
        sampler, tree, is_weighted=is_weighted, is_sparse=is_sparse
    )
    predicted = model.predict_raw(rows.data.table, 1)[:, 0]
    assert_array_equal(rows.scores[0], predicted)

    _, first, leaf = np.unique(predicted, return_index=True, return_inverse=True)
    weights, is_leaf = rows.data.sizes_or_ones(), model.forest.n_children == 0
    by_value = np.argsort(model.forest.value[is_leaf, 0])
    assert len(first) >= 40
    assert_array_equal(model.forest.weight[is_leaf][by_value], np.bincount(leaf, weights))

    assert sample.is_left_out[~rows.is_training].all()
    if refits_leaves:
        weights = weights * rows.is_training
    else:
        weights = weights * (1 - sample.is_left_out) / (sample.probabilities if by_gradient else 1)
    expected = np.bincount(leaf, weights * residuals) / np.bincount(leaf, weights)
    assert_allclose(predicted[first] - model.base, expected, atol=1e-5)


@pytest.mark.parametrize("tree", TREES[::2], ids=str)
def test_threads_change_no_score(tree):
    sampler = RowSampler(0.3, by_gradient=True, refits_leaves=True)
    one, three = (grow_from_sample(sampler, tree, is_weighted=True, n_threads=n) for n in (1, 3))
    assert_array_equal(one[0].scores, three[0].scores)


def make_rows(gradients, weights=None):
    return SimpleNamespace(
        scores=gradients,
        gradients=gradients,
        hessians=np.ones_like(gradients),
        data=SimpleNamespace(weights=weights),
        loss=SimpleNamespace(has_queries=False),
        is_training=None,
        thread_pool=ThreadPool(1),
    )


@pytest.mark.parametrize("by_gradient", [False, True])
def test_samples_have_their_share_and_no_bias(by_gradient):
    gradients = np.random.default_rng(0).lognormal(0, 2, (2, 20_000)).astype(np.float32)
    sums, shares = [], []
    for seed in range(40):
        sample = RowSampler(0.2, by_gradient).draw(make_rows(gradients), seed)
        scaled = gradients[0] / (sample.probabilities if by_gradient else 0.2)
        shares.append(1 - sample.is_left_out.mean())
        sums.append(scaled[sample.is_left_out == 0].sum() / gradients[0].sum())
    assert np.mean(shares) == pytest.approx(0.2, rel=0.05)
    assert np.mean(sums) == pytest.approx(1, rel=0.03)
    assert (np.std(sums) < 0.02) == by_gradient


def test_probabilities_follow_the_formula():
    rng = np.random.default_rng(0)
    gradients, weights = rng.normal(size=(2, 4000)).astype(np.float32), rng.lognormal(0, 1, 4000)
    found = RowSampler(0.3, True).draw(make_rows(gradients, weights), 0).probabilities
    steps = np.abs(gradients).mean(axis=1, keepdims=True) / 2
    importances = weights * np.sqrt((gradients**2 + steps**2).sum(axis=0))
    factor = np.median((found / importances)[found < 1])
    assert_allclose(found, np.clip(factor * importances, 0.003, 1), rtol=1e-5)
    assert found.mean() == pytest.approx(0.3, rel=1e-3)


def test_draws_are_independent_between_rows_and_rounds():
    rows = make_rows(np.ones((1, 50_000), np.float32))
    draws = np.array([RowSampler(0.5, False).draw(rows, seed).is_left_out for seed in range(20)])
    shifted = [np.roll(draws[0], step) for step in (1, 2, 3, 64, 4096)]
    correlations = np.corrcoef([*draws, *shifted])
    assert np.abs(correlations - np.eye(25)).max() < 0.02
