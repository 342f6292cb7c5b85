"""The quantile forest against Meinshausen's definition and its peer, and its calibration."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import d2_pinball_score, mean_absolute_error
from thread_use import must_use_threads

import treelearn as tl
from treelearn import QuantileForestRegressor
from treelearn._model import leaf_arrays
from treelearn._runtime.seeds import derive_seed
from treelearn._train.bagging import leaf_contents

QUANTILES = [0.9, 0, 0.05, 0.5, 0.5, 0.333, 1]


def make_forest(n_estimators=12, **parameters):
    return QuantileForestRegressor(n_estimators, **{"random_state": 0, "n_jobs": 1} | parameters)


def make_rows(n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n_rows, 4))
    return X, 10 * X[:, 0] + (0.2 + X[:, 1]) * rng.normal(size=n_rows)


def find_quantiles_slowly(shares_leaf, y, weights):
    """Return `QUANTILES` of the mean over the trees, given a mask of trees by training rows."""
    if not len(shares_leaf):
        return np.full(len(QUANTILES), np.nan)
    in_leaves = shares_leaf * weights
    probabilities = (in_leaves / in_leaves.sum(axis=1, keepdims=True)).mean(axis=0)
    values = np.unique(y[probabilities > 0])
    reached = np.array([probabilities[y <= value].sum() for value in values])
    return [values[reached >= quantile - 1e-11][0] for quantile in QUANTILES]


def measure_coverage(y, bounds):
    return np.mean((bounds[:, 0] <= y) & (y <= bounds[:, 1]))


@pytest.mark.parametrize("has_ties", [False, True])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("max_depth", [1, None])
def test_quantiles_follow_the_definition(max_depth, is_weighted, has_ties, monkeypatch):
    monkeypatch.setattr(leaf_arrays, "_LEAVES_PER_BLOCK", 200)
    monkeypatch.setattr(leaf_contents, "_PAIRS_PER_GROUP", 1)
    (X, y), new_rows = make_rows(), make_rows(40, 1)[0]
    y = np.maximum(y.round(), 3) if has_ties else y
    weights = np.arange(len(y)) % 4 if is_weighted else np.ones(len(y))
    forest = make_forest(calibrate=False, max_depth=max_depth).fit(X, y, weights)
    leaves = forest.apply(X)
    expected = [
        find_quantiles_slowly((leaves == at).T, y, weights) for at in forest.apply(new_rows)
    ]
    assert_array_equal(forest.predict(new_rows, QUANTILES), expected)


@pytest.mark.parametrize("max_depth", [1, None])
def test_out_of_bag_quantiles_follow_the_definition(max_depth):
    X, y = make_rows(150)
    forest = make_forest(5, calibrate=False, max_depth=max_depth).fit(X, y)
    context = forest._make_context(forest._read_input(X, y, None, None))
    is_out = np.array([context.draw(derive_seed(0, tree)) == 0 for tree in range(5)])
    leaves, expected = forest.apply(X), []
    for row in range(len(y)):
        shares_leaf = (leaves == leaves[row]).T[is_out[:, row]]
        expected.append(find_quantiles_slowly(shares_leaf, y, np.arange(len(y)) != row))
    assert np.isnan(expected).any()
    assert_array_equal(forest.predict_oob(QUANTILES), expected)


def test_it_equals_the_peer_where_the_trees_are_the_same():
    peer = pytest.importorskip("quantile_forest").RandomForestQuantileRegressor
    X, y = make_rows()
    X = X.round(3)
    common = {"bootstrap": False, "max_features": None, "min_samples_leaf": 20}
    theirs = peer(2, max_samples_leaf=None, **common).fit(X, y)
    quantiles = [0.013, 0.31, 0.77, 0.993]
    found = make_forest(2, **common).fit(X, y).predict(X, quantiles)
    # The peer places a quantile between two targets as NumPy does. Ours must be one of the two.
    lower, higher = (theirs.predict(X, quantiles, interpolation=at) for at in ("lower", "higher"))
    assert (np.isclose(found, lower) | np.isclose(found, higher)).all()


@pytest.mark.parametrize("min_samples_leaf", [1, 100])
def test_calibrated_intervals_cover_new_and_out_of_bag_rows(min_samples_leaf):
    (X, y), (new_rows, new_y) = make_rows(3000), make_rows(4000, 1)
    forest = make_forest(40, min_samples_leaf=min_samples_leaf, max_features=1).fit(X, y)
    assert abs(measure_coverage(new_y, forest.predict(new_rows, [0.1, 0.9])) - 0.8) < 0.025
    assert abs(measure_coverage(y, forest.predict_oob([0.1, 0.9])) - 0.8) < 0.01
    forest.set_params(calibrate=False)
    assert measure_coverage(new_y, forest.predict(new_rows, [0.1, 0.9])) > 0.85


def test_copies_of_rows_do_not_narrow_the_intervals():
    (X, y), (new_rows, new_y) = make_rows(1000), make_rows(2000, 1)
    forest = make_forest(40).fit(np.tile(X, (2, 1)), np.tile(y, 2))
    assert measure_coverage(new_y, forest.predict(new_rows, [0.05, 0.95])) > 0.87


def test_common_rows_of_a_coarse_table_are_out_of_bag_too():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 3, (2000, 1)), rng.choice(4, 2000, p=[0.02, 0.38, 0.3, 0.3])
    assert (make_forest().fit(X, y).predict_oob([0.1, 0.55, 0.9]) == [1, 2, 3]).all()


def test_quantiles_never_cross_and_keep_their_shape():
    X, y = make_rows()
    forest = make_forest(quantile=[0.9, 0.1]).fit(X, y)
    assert (np.diff(forest.predict(X, np.linspace(0, 1, 200))) >= 0).all()
    assert_array_equal(forest.predict(X, 0.1), forest.predict(X)[:, 1])
    assert forest.predict(X, [0.1]).shape == forest.predict_oob([0.1]).shape == (len(X), 1)
    assert 0.5 < forest.score(X, y) < 1


@pytest.mark.parametrize("bad", [-0.1, [0.5, 95], [], "mean", [[0.5]], np.nan, True])
def test_bad_quantiles_are_refused(bad):
    X, y = make_rows(30)
    with pytest.raises(ValueError, match="quantiles must be a number from 0 to 1"):
        make_forest().fit(X, y).predict(X, bad)
    with pytest.raises(ValueError, match="'quantile' parameter"):
        make_forest(quantile=bad).fit(X, y)


def test_out_of_bag_scores():
    X, y = make_rows()
    weights = np.arange(len(y)) > 9
    forest = make_forest(30, oob_score=True).fit(X, y, weights)
    assert_array_equal(np.isnan(forest.oob_prediction_), ~weights)
    assert forest.oob_score_ == d2_pinball_score(y[10:], forest.predict_oob()[10:])
    forest.set_params(oob_score=mean_absolute_error).fit(X, y)
    assert forest.oob_score_ == mean_absolute_error(y, forest.predict_oob())
    forest.set_params(oob_score=True, quantile=[0.1, 0.9]).fit(X, y)
    assert forest.oob_prediction_.shape == (len(y), 2)
    assert forest.oob_score_ < forest.score(X, y)
    with pytest.raises(ValueError, match="bootstrap=True"):
        make_forest(bootstrap=False).fit(X, y).predict_oob()


def test_threads_and_the_order_of_the_rows_change_nothing():
    X, y = make_rows()
    expected = make_forest().fit(X, y.round()).predict(X, QUANTILES)
    with must_use_threads(2):
        found = make_forest(n_jobs=2).fit(X[::-1], y[::-1].round()).predict(X, QUANTILES)
    assert_array_equal(found, expected)


def test_a_warm_start_equals_one_fit():
    X, y = make_rows()
    warm = make_forest(5, warm_start=True).fit(X, y).set_params(n_estimators=12).fit(X, y)
    cold = make_forest().fit(X, y)
    assert_array_equal(warm.predict(X, QUANTILES), cold.predict(X, QUANTILES))
    assert_array_equal(warm.predict_oob(QUANTILES), cold.predict_oob(QUANTILES))


def test_a_warm_start_on_other_rows_keeps_the_earlier_targets(tmp_path):
    (X, y), (later_rows, later_y) = make_rows(), make_rows(200, 1)
    forest = make_forest(10, warm_start=True, calibrate=False)
    medians = forest.fit(X, y).predict(X)
    forest.set_params(n_estimators=40).fit(later_rows, later_y - 100)
    tl.save(forest, tmp_path / "model")
    assert_array_equal(tl.load(tmp_path / "model").predict(X, 7 / 8), medians)
    assert_allclose(forest.predict_oob(), later_y - 100, atol=5)


def test_it_comes_back_whole(tmp_path):
    X, y = make_rows()
    forest = make_forest().fit(X, y)
    tl.save(forest, tmp_path / "model")
    for copy in (tl.load(tmp_path / "model"), pickle.loads(pickle.dumps(forest))):
        assert_array_equal(copy.predict(X, QUANTILES), forest.predict(X, QUANTILES))
        assert_array_equal(copy.predict_oob(), forest.predict_oob())


@pytest.mark.parametrize(
    ("name", "forge"),
    [
        ("rows", lambda rows: rows + 1),
        ("rows", lambda rows: rows - 1),
        ("rows", lambda rows: rows[::-1].copy()),
        ("n_entries", lambda counts: np.roll(counts, 1)),
        ("n_entries", lambda counts: 2 * counts),
        ("left_out", lambda fractions: fractions[1:]),
        ("targets", np.negative),
        ("weights", np.negative),
        ("copies", lambda copies: copies[1:]),
        ("row_of_input", lambda rows: rows + 1),
    ],
)
def test_forged_leaves_are_refused(name, forge, tmp_path):
    forest = make_forest(2).fit(*make_rows(50))
    leaves = forest._model.leaves
    forged = replace(leaves, **{name: forge(getattr(leaves, name))})
    forest._model = replace(forest._model, leaves=forged)
    tl.save(forest, tmp_path / "model")
    with pytest.raises(ValueError, match="there is a fault in"):
        tl.load(tmp_path / "model")


def test_no_export_gives_a_mean_for_a_quantile():
    X, y = make_rows()
    X = pd.DataFrame({"size": X[:, 0], "town": np.where(X[:, 1] < 0.5, "Oslo", None)})
    forest = make_forest(quantile=[0.1, 0.9]).fit(X, y)
    row = {"size": X["size"][0], "town": X["town"][0]}
    assert_array_equal(tl.RowPredictor(forest).predict(row), forest.predict(X)[0])
    assert "Values are means" in tl.export_text(forest)
    assert "12 trees" in str(tl.describe(forest))
    for export in (tl.export_sql, tl.export_onnx, lambda model: tl.shap_values(model, X)):
        with pytest.raises(TypeError, match="not a sum of trees"):
            export(forest)


@pytest.mark.parametrize("n_copies", [1, 5], ids=["heavy", "repeated"])
def test_heavy_and_repeated_rows_are_calibrated(n_copies):
    (X, y), (new_rows, new_y) = make_rows(1500), make_rows(3000, seed=1)
    weights = np.random.default_rng(0).lognormal(size=len(y)) if n_copies == 1 else None
    forest = make_forest(60).fit(np.tile(X, (n_copies, 1)), np.tile(y, n_copies), weights)
    assert abs(measure_coverage(new_y, forest.predict(new_rows, [0.05, 0.95])) - 0.9) < 0.025


def test_one_quantile_scores_as_a_list_of_one():
    X, y = make_rows()
    forest = make_forest(quantile=0.9).fit(X, y)
    assert forest.score(X, y) == forest.set_params(quantile=[0.9]).score(X, y)
