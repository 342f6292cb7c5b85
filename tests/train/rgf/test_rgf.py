"""Compare regularized greedy forests with rgf_python, and their penalties with the definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from tables import raw_table

from treelearn import RGFClassifier, RGFRegressor
from treelearn._train.rgf import presorting
from treelearn._train.rgf.trees import GrowingTree, Penalty

ALGORITHMS = {"l2": "RGF", "min_penalty": "RGF_Opt", "sum_to_zero": "RGF_Sib"}
LOSSES = {"log_loss": "Log", "exponential": "Expo", "squared_error": "LS"}
each_penalty = pytest.mark.parametrize("penalty", ALGORITHMS)


def make_table(n_rows=900):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 5))
    return X, X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + rng.normal(size=n_rows) / 2


@pytest.fixture
def peer():
    return pytest.importorskip("rgf.sklearn")


@each_penalty
def test_a_regressor_predicts_as_the_peer(peer, penalty):
    X, y = make_table()
    weights = np.random.default_rng(0).uniform(1, 2, 700)
    # The peer starts from the unweighted mean, so make the two means equal.
    spread = weights - weights.mean()
    y[:700] -= spread * (spread @ y[:700]) / (spread @ spread)
    ours = RGFRegressor(
        155,
        penalty=penalty,
        l2_regularization=0.05,
        search_l2_regularization=0.01,
        depth_penalty=1.3,
        min_samples_leaf=1,
        correction_interval=40,
        n_sweeps=3,
        learning_rate=0.7,
    )
    theirs = peer.RGFRegressor(
        max_leaf=155,
        algorithm=ALGORITHMS[penalty],
        l2=0.05,
        sl2=0.01,
        reg_depth=1.3,
        min_samples_leaf=1,
        opt_interval=40,
        test_interval=40,
        n_iter=3,
        learning_rate=0.7,
    )
    found, expected = (m.fit(X[:700], y[:700], weights).predict(X[:700]) for m in (ours, theirs))
    assert_allclose(found, expected, atol=1e-5)


@each_penalty
@pytest.mark.parametrize("loss", LOSSES)
def test_a_classifier_predicts_as_the_peer(peer, penalty, loss):
    X, y = make_table()
    n_trees = 1 if penalty == "l2" else 2
    ours = RGFClassifier(130, penalty=penalty, loss=loss, n_searched_trees=n_trees)
    theirs = peer.RGFClassifier(
        max_leaf=130, algorithm=ALGORITHMS[penalty], loss=LOSSES[loss], n_tree_search=n_trees
    )
    found, expected = (m.fit(X[:700], y[:700] > 0).predict_proba(X) for m in (ours, theirs))
    assert_allclose(found, expected, atol=1e-6)


def test_the_defaults_are_the_peers_on_three_classes(peer):
    X, y = make_table(400)
    y = np.digitize(y, [-0.5, 0.5])
    found, expected = (
        model.fit(X[:300], y[:300]).predict_proba(X)
        for model in (RGFClassifier(), peer.RGFClassifier(n_jobs=1))
    )
    assert_allclose(found, expected, atol=1e-6)


@each_penalty
def test_the_penalty_is_its_definition(penalty):
    tree, splits = GrowingTree(Penalty(penalty, 1.5), 0), [0, 2, 3, 1]
    for node in splits:
        tree._add_children(node)
    values, factors = np.random.default_rng(0).normal(size=9), 1.5 ** np.array(tree.depths)

    def node_penalty(inner):
        values[splits] = inner
        return factors @ (values - np.r_[0, values[splits].repeat(2)]) ** 2 / 2

    if penalty == "l2":
        expected = factors[tree.leaves] @ values[tree.leaves] ** 2 / 2
    elif penalty == "min_penalty":
        expected = minimize(node_penalty, np.zeros(4)).fun
    else:
        for order, node in reversed(list(enumerate(splits))):
            values[node] = values[2 * order + 1 : 2 * order + 3].mean()
        expected = node_penalty(values[splits])
    matrix = np.diag(tree.matrix) if penalty == "l2" else tree.matrix
    assert values[tree.leaves] @ matrix @ values[tree.leaves] / 2 == pytest.approx(expected)


@each_penalty
def test_a_warm_start_keeps_the_splits_and_lowers_the_error(penalty):
    X, y = make_table()
    model = RGFRegressor(40, penalty=penalty, warm_start=True).fit(X, y)
    leaves, score = model.apply(X), model.score(X, y)
    model.set_params(max_total_leaves=120).fit(X, y)
    assert_array_equal(model.apply(X)[:, : leaves.shape[1]], leaves)
    assert model.n_leaves_ in (120, 121)
    whole = RGFRegressor(120, penalty=penalty).fit(X, y)
    assert score + 0.05 < model.score(X, y) == pytest.approx(whole.score(X, y), abs=0.03)
    with pytest.raises(ValueError, match="max_total_leaves=10 must be at least the 120"):
        model.set_params(max_total_leaves=10).fit(X, y)


@each_penalty
@pytest.mark.parametrize("is_weighted", [False, True])
def test_presorted_columns_give_the_trees_of_histograms(penalty, is_weighted, monkeypatch):
    (X, y), rng = make_table(), np.random.default_rng(1)
    X[:, 1], X[:, 3] = X[:, 1].clip(min=0.3).round(1), np.where(y > 1, np.nan, 2)
    X[:, 4] = np.select([y < -1, y > 0.5, y > 0], [-np.inf, np.inf, np.nan], X[:, 4].round())
    X = np.c_[np.where(rng.random(X.shape) < 0.1, np.nan, X), X[:, 2], np.ones(900)]
    y, weights = y + rng.normal(size=900), rng.exponential(size=900) if is_weighted else None
    model = RGFRegressor(250, penalty=penalty, l2_regularization=0.01, min_samples_leaf=3)
    states = []
    for limit in (0, 1000):
        monkeypatch.setattr(presorting, "_MAX_ENTRIES_PER_BIN", limit)
        states.append(vars(model.fit(X, y, weights)._model.forest))
    for name in ("column", "threshold", "missing_child", "gain", "value"):
        assert_array_equal(states[0][name], states[1][name])
    assert np.isin([0, 1, 2, 3, 4, 5], states[0]["column"]).all()


def test_a_tree_of_more_than_256_nodes_is_corrected():
    X = np.arange(400.0)[:, None]
    y = 1e-3 * 1.02 ** X[:, 0] * (-1) ** X[:, 0]
    model = RGFRegressor(300, l2_regularization=0, min_samples_leaf=1).fit(X, y)
    assert model._model.forest.n_nodes.max() > 256
    assert model.score(X, y) > 0.999


def test_threads_change_no_bit():
    X, y = make_table(20_000)
    alone, threaded = (RGFRegressor(30, n_jobs=n).fit(X, y).predict(X) for n in (1, 3))
    assert_array_equal(alone, threaded)


def test_too_few_rows_for_a_split_still_learn_the_likelier_class():
    model = RGFClassifier().fit(np.arange(8)[:, None], [*"aabbbbbb"])
    assert (model.n_leaves_, model.predict([[0]])) == (1, "b")


def test_progress(capsys):
    RGFClassifier(20, verbose=1).fit(*raw_table())
    assert "20/20" in (bar := capsys.readouterr().err)
    assert "loss=" in bar
