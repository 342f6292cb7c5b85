"""The survival forest's splits and curves, against their definitions and scikit-survival."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from survival_checks import as_records, make_censored, parametrize_with_survival_checks
from thread_use import must_use_threads

import treelearn as tl
from treelearn import RandomSurvivalForest
from treelearn._model import leaf_arrays
from treelearn._runtime.seeds import derive_seed
from treelearn._train.bagging import leaf_contents
from treelearn.metrics import concordance_index

TIMES = np.array([1.5, 0, 0.3, 0.3, 0.71, 99])


def make_forest(n_estimators=10, **parameters):
    return RandomSurvivalForest(n_estimators, **{"random_state": 0, "n_jobs": 1} | parameters)


def make_tied(n_rows=300, seed=0):
    X, y, _ = make_censored(n_rows, seed)
    return X, as_records(y["status"], y["days"].round(1))


def find_hazards(y, weights):
    """Return the distinct times of the events of positive weight, and the hazard at each."""
    events, times = y["status"] * weights, y["days"]
    steps = np.unique(times[events > 0])
    return steps, np.array([events[times == t].sum() / weights[times >= t].sum() for t in steps])


def draw_bags(forest, X, y, weights):
    context = forest._make_context(forest._read_input(X, y, weights, None))
    return [context.draw(derive_seed(0, tree)) for tree in range(forest.n_estimators)]


@parametrize_with_survival_checks(RandomSurvivalForest(8, min_samples_leaf=3))
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("seed", range(3))
def test_every_split_has_the_highest_log_rank_statistic(seed):
    X, y = make_tied(120, seed)
    weights = np.random.default_rng(seed).integers(1, 4, len(y)).astype(float)
    forest = make_forest(1, bootstrap=False, max_features=None, min_samples_leaf=8)
    tree = forest.fit(X, y, weights)._model.forest
    paths = forest.decision_path(X)[0].toarray() > 0
    assert (~tree.is_leaf).sum() > 10
    for node in np.flatnonzero(~tree.is_leaf):
        rows, outcomes, sizes = (each[paths[:, node]] for each in (X, y, weights))
        steps, hazards = find_hazards(outcomes, sizes)
        # Each candidate is a mask of its left child, and the one that was chosen comes first.
        chosen = paths[paths[:, node], tree.first_child[node]]
        lefts = np.vstack([chosen, *(column <= column[:, None] for column in rows.T)]) * sizes
        lefts = lefts[(lefts.sum(1) >= 8) & (lefts.sum(1) <= sizes.sum() - 8)]
        expected_events = lefts @ (outcomes["days"][:, None] >= steps) @ hazards
        statistics = (lefts @ outcomes["status"] - expected_events) ** 2
        statistics *= 1 / lefts.sum(1) + 1 / (sizes.sum() - lefts.sum(1))
        assert_allclose([statistics[0], tree.gain[node]], statistics.max(), 1e-5, 1e-12)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_curves_and_risks_follow_the_definition(is_weighted, monkeypatch):
    monkeypatch.setattr(leaf_arrays, "_LEAVES_PER_BLOCK", 70)
    monkeypatch.setattr(leaf_contents, "_PAIRS_PER_GROUP", 1)
    X, y = make_tied()
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y)) if is_weighted else None
    forest = make_forest(min_samples_leaf=5).fit(X, y, weights)
    bags, leaves = draw_bags(forest, X, y, weights), forest.apply(X)
    survival, hazard = np.zeros((20, len(TIMES))), np.zeros((20, len(forest.unique_times_)))
    for row, tree in np.ndindex(20, 10):
        steps, hazards = find_hazards(y, bags[tree] * (leaves[:, tree] == leaves[row, tree]))
        survival[row] += [np.prod(1 - hazards[steps <= t]) / 10 for t in TIMES]
        hazard[row] += [hazards[steps <= t].sum() / 10 for t in forest.unique_times_]
    assert_allclose(forest.predict_survival(X[:20], TIMES), survival, atol=1e-12)
    assert_allclose(forest.predict_cumulative_hazard_function(X[:20], return_array=True), hazard)
    is_event_time = np.isin(forest.unique_times_, y["days"][y["status"]])
    assert_allclose(forest.predict(X[:20]), hazard[:, is_event_time].sum(axis=1))


def test_it_equals_the_peer_where_the_trees_are_the_same():
    peer = pytest.importorskip("sksurv.ensemble").RandomSurvivalForest
    X, y = make_tied()
    X = (X[:, :2] > 0).astype(float)
    ours, theirs = (cls(1, bootstrap=False).fit(X, y) for cls in (RandomSurvivalForest, peer))
    assert_allclose(ours.predict(X), theirs.predict(X))
    for name in ("predict_survival_function", "predict_cumulative_hazard_function"):
        found, expected = (getattr(each, name)(X, return_array=True) for each in (ours, theirs))
        assert_allclose(found, expected, atol=1e-12)


def test_it_learns_the_risk_and_scores_it_out_of_bag():
    (X, y, _), (new_rows, new_y, risks) = make_censored(1000), make_censored(1000, 1)
    forest = make_forest(30, oob_score=True).fit(X, y)
    assert forest.score(new_rows, new_y) > concordance_index(new_y, risks) - 0.025
    assert forest.oob_score_ == concordance_index(y, forest.oob_prediction_)
    assert abs(forest.oob_score_ - forest.score(new_rows, new_y)) < 0.03
    assert forest.feature_importances_.argsort()[::-1][:2].tolist() == [0, 1]
    custom = make_forest(30, oob_score=concordance_index).fit(X, y)
    assert custom.oob_score_ == forest.oob_score_


def test_it_reads_categories_and_missing_values():
    rng = np.random.default_rng(0)
    town = rng.choice(["Oslo", "Lima", "Pune", None], 400)
    times = pd.Series(town).map({"Oslo": 1, "Lima": 30, "Pune": 10}).fillna(20) + rng.random(400)
    X, y = pd.DataFrame({"town": town}), pd.DataFrame({"event": rng.random(400) < 0.8, "t": times})
    risks = make_forest().fit(X, y).predict(pd.DataFrame({"town": ["Oslo", "Pune", None, "Lima"]}))
    assert (np.diff(risks) < 0).all()


def test_trees_without_an_event_predict_survival():
    X, y = np.arange(40.0)[:, None], as_records(np.arange(40) == 7, np.arange(40.0))
    curves = [
        make_forest(1, random_state=seed).fit(X, y).predict_survival(X, 99) for seed in range(8)
    ]
    assert {bool((each == 1).all()) for each in curves} == {False, True}


def test_threads_containers_and_the_order_of_the_rows_change_nothing():
    X, y = make_tied()
    expected = make_forest().fit(X, y).predict_survival(X, TIMES)
    with must_use_threads(2):
        found = make_forest(n_jobs=2).fit(X[::-1], y[::-1]).predict_survival(X, TIMES)
    assert_array_equal(found, expected)
    assert_array_equal(make_forest().fit(sp.csr_array(X), y).predict_survival(X, TIMES), expected)


def test_a_warm_start_adds_trees_on_any_rows():
    (X, y), (later_rows, later_y, _) = make_tied(), make_censored(200, 1)
    forest = make_forest(4, warm_start=True).fit(X, y).set_params(n_estimators=10).fit(X, y)
    earlier = forest.predict_survival(X, TIMES)
    assert_array_equal(earlier, make_forest().fit(X, y).predict_survival(X, TIMES))
    later_y["days"] += 100
    forest.set_params(n_estimators=20).fit(later_rows, later_y)
    assert_allclose(forest.predict_survival(X, TIMES), (earlier + 1) / 2)
    assert_array_equal(forest.unique_times_, np.union1d(y["days"], later_y["days"]))


def test_it_comes_back_whole(tmp_path):
    X, y = make_tied()
    forest = make_forest().fit(X, y)
    tl.save(forest, tmp_path / "model")
    for copy in (tl.load(tmp_path / "model"), pickle.loads(pickle.dumps(forest))):
        assert_array_equal(copy.predict_survival(X), forest.predict_survival(X))
        assert_array_equal(copy.predict(X), forest.predict(X))


@pytest.mark.parametrize(
    ("name", "forge"),
    [
        ("ranks", lambda ranks: ranks + 1),
        ("n_entries", lambda counts: 2 * counts),
        ("hazards", np.negative),
        ("times", np.negative),
    ],
)
def test_forged_leaves_are_refused(name, forge, tmp_path):
    forest = make_forest().fit(*make_tied(50))
    leaves = forest._model.leaves
    forged = replace(leaves, **{name: forge(getattr(leaves, name))})
    forest._model = replace(forest._model, leaves=forged)
    tl.save(forest, tmp_path / "model")
    with pytest.raises(ValueError, match="there is a fault in"):
        tl.load(tmp_path / "model")


def test_the_exports_give_the_risk():
    X, y = make_tied()
    X = pd.DataFrame(X, columns=list("abcd"))
    forest = make_forest(3).fit(X, y)
    risks, explained = forest.predict(X), tl.shap_values(forest, X)
    assert_allclose(explained.base_values + explained.values.sum(axis=1), risks)
    assert_allclose(tl.RowPredictor(forest).predict(X.iloc[0].to_dict()), risks[0])
    assert_allclose(np.mean([tree.predict(X) for tree in forest], axis=0), risks)
    assert "Values are risks" in tl.export_text(forest)
    assert "3 trees" in str(tl.describe(forest))
