"""Test random forests and extra trees."""

import pickle
from contextlib import nullcontext

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import ensemble
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import balanced_accuracy_score, r2_score, roc_auc_score
from tables import raw_table
from thread_use import growing_on_threads

import treelearn
from treelearn import CARTRegressor, RandomForestClassifier, RandomForestRegressor
from treelearn._data.ranks import ranks
from treelearn._model.packing import pack, unpack

NAMES = [
    f"{kind}{task}"
    for kind in ("RandomForest", "ExtraTrees")
    for task in ("Classifier", "Regressor")
]


def make_problem(name, n_rows=1600):
    if "Regressor" in name:
        return make_friedman1(n_rows, noise=1, random_state=0)
    return make_classification(n_rows, 12, n_informative=6, n_classes=3, random_state=0)


@pytest.mark.parametrize("name", NAMES)
def test_it_can_replace_the_scikit_learn_forest(name):
    ours, theirs = (getattr(module, name)(60, random_state=0) for module in (treelearn, ensemble))
    differences = {"n_jobs": -1, "categorical_features": "from_dtype"}
    assert (theirs.get_params() | differences).items() <= ours.get_params().items()
    ours.set_params(categorical_features=None)
    X, y = make_problem(name)
    found, expected = (
        model.fit(X[:800], y[:800]).score(X[800:], y[800:]) for model in (ours, theirs)
    )
    assert found > expected - 0.02
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.02)
    sizes = [sum(tree.get_n_leaves() for tree in model.estimators_) for model in (ours, theirs)]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.05)
    assert len(pickle.dumps(ours)) < len(pickle.dumps(theirs)) / 3


def test_the_forest_is_the_mean_or_the_vote_of_its_trees():
    X, y = raw_table()
    y = np.array(["stays", "leaves"])[y ^ (np.arange(len(y)) % 7 == 0)]
    forest = RandomForestClassifier(9, min_samples_leaf=5, random_state=0).fit(X, y)
    trees = forest.estimators_
    assert_allclose(forest.predict_proba(X), np.mean([t.predict_proba(X) for t in trees], axis=0))
    assert_array_equal(forest.apply(X), np.transpose([tree.apply(X) for tree in trees]))
    paths, starts = forest.decision_path(X)
    assert (paths[:, starts[3] : starts[4]] != trees[3].decision_path(X)).nnz == 0
    votes = np.mean([tree.predict(X) == "stays" for tree in trees], axis=0)
    assert_allclose(forest.set_params(voting="hard").fit(X, y).predict_proba(X)[:, 1], votes)
    assert_array_equal(pickle.loads(pickle.dumps(trees[0])).predict(X), trees[0].predict(X))


def test_the_list_of_trees_builds_only_those_that_are_used(monkeypatch):
    X, y = make_problem("Regressor", 60)
    forest = RandomForestRegressor(8, random_state=0).fit(X, y)
    expected = [tree.predict(X) for tree in forest.estimators_]
    built, wrap = [], CARTRegressor._wrap_tree
    monkeypatch.setattr(CARTRegressor, "_wrap_tree", lambda *a: built.append(1) or wrap(*a))
    trees = forest.estimators_
    assert len(trees) == 8 and trees[-3] is trees[5] and len(built) == 1
    forest.set_params(random_state=1).fit(X, -y)
    for same in (trees, trees[:3] + trees[3:], [] + trees + [], pickle.loads(pickle.dumps(trees))):  # noqa: RUF005
        assert_array_equal([tree.predict(X) for tree in same], expected)
    assert trees.pop(0) not in trees and trees == list(trees)
    with pytest.raises(IndexError):
        trees[7]


def test_without_any_sampling_each_tree_is_cart():
    X, y = make_problem("Regressor", 300)
    forest = RandomForestRegressor(2, bootstrap=False, min_samples_leaf=15, ccp_alpha=0.2)
    tree = CARTRegressor(min_samples_leaf=15, ccp_alpha=0.2)
    assert_allclose(forest.fit(X, y).predict(X), tree.fit(X, y).predict(X))


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_any_backend_gives_the_same_forest(backend):
    X, y = raw_table()
    forest = RandomForestRegressor(30, oob_score=True, n_jobs=1, random_state=0)
    expected = forest.fit(X, y).predict(X), forest.oob_prediction_
    check = growing_on_threads() if backend == "threading" else nullcontext()
    with joblib.parallel_config(backend), check:
        forest.set_params(n_jobs=2).fit(X, y)
    assert_array_equal((forest.predict(X), forest.oob_prediction_), expected)


def test_the_backend_that_is_set_grows_the_trees():
    class Counting(joblib.parallel.ThreadingBackend):
        n_starts = 0

        def start_call(self):
            Counting.n_starts += 1

    with joblib.parallel_config(Counting()):
        RandomForestClassifier(4, n_jobs=2).fit(*raw_table())
    assert Counting.n_starts == 1


def test_warm_start_gives_the_forest_of_one_fit():
    X, y = make_problem("Classifier", 300)
    whole = RandomForestClassifier(40, oob_score=True, random_state=0).fit(X, y)
    parts = RandomForestClassifier(5, warm_start=True, random_state=0).fit(X, y)
    parts.set_params(n_estimators=40, oob_score=True).fit(X, y)
    assert_array_equal(parts.predict_proba(X), whole.predict_proba(X))
    assert_array_equal(parts.oob_decision_function_, whole.oob_decision_function_)
    with pytest.raises(ValueError, match="at least the 40"):
        parts.set_params(n_estimators=3).fit(X, y)


@pytest.mark.parametrize(
    ("max_samples", "weight", "size"),
    [(None, 1, 400), (0.25, 1, 100), (30, 2, 30), (None, 5, 2000), (None, 1e6, 400)],
)
def test_the_size_of_a_bag(max_samples, weight, size):
    forest = RandomForestRegressor(2, max_samples=max_samples).fit(
        *make_problem("Regressor", 400), weight
    )
    assert [tree._model.forest.weight[0] for tree in forest.estimators_] == [size] * 2


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_bag_is_an_ordinary_bootstrap_even_among_equal_rows(is_weighted):
    y, counts = np.array([0.0, 1.0]), [300, 100]
    X, y, weights = (
        (y[:, None] * 0, y, counts) if is_weighted else (np.zeros((400, 1)), y.repeat(counts), None)
    )
    means = RandomForestRegressor(600, random_state=0).fit(X, y, weights)._model.forest.value
    assert means.mean() == pytest.approx(0.25, abs=0.004)
    assert means.std() == pytest.approx(
        np.sqrt(0.25 * 0.75 / (128 if is_weighted else 400)), rel=0.1
    )


def test_out_of_bag_rows_are_unseen():
    X, y = make_problem("Regressor")
    forest = RandomForestRegressor(60, oob_score=True, random_state=0).fit(X[:800], y[:800])
    assert forest.oob_score_ == pytest.approx(r2_score(y[:800], forest.oob_prediction_))
    assert forest.oob_score_ == pytest.approx(forest.score(X[800:], y[800:]), abs=0.03)
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        forest.set_params(n_estimators=1).fit(X, y)
    assert_array_equal(np.isnan(forest.oob_prediction_), forest.predict(X) == y)


def test_out_of_bag_results_keep_the_rows_of_the_input():
    X, y = raw_table()
    labels, weights = np.array(["no", "yes"])[y], np.arange(len(y)) % 4 > 0
    forest = RandomForestClassifier(40, oob_score=balanced_accuracy_score, random_state=0)
    probabilities = forest.fit(X, labels, weights).oob_decision_function_
    assert_array_equal(np.isnan(probabilities[:, 0]), ~weights)
    assert forest.oob_score_ == balanced_accuracy_score(
        y[weights], probabilities[weights].argmax(axis=1)
    )
    assert not hasattr(forest.set_params(oob_score=False).fit(X, y), "oob_score_")


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("cls", [RandomForestClassifier, RandomForestRegressor])
def test_oob_importances_do_not_favour_a_column_of_many_values(form, cls):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(0, 2, 1000), rng.normal(size=1000)]
    y = X[:, 0].astype(int) ^ (rng.random(1000) < 0.2)
    forest = cls(30, oob_importances=True, random_state=0).fit(form(X), y)
    assert forest.feature_importances_.argmax() == 1
    assert forest.oob_importances_[0] > 0.1 > 5 * abs(forest.oob_importances_[1])
    assert (forest.oob_importances_std_ > 0).all()


@pytest.mark.parametrize(
    "option", [{"oob_score": True}, {"max_samples": 5}, {"oob_importances": True}]
)
def test_bootstrap_options_are_refused_without_bootstrap(option):
    with pytest.raises(ValueError, match="only available if bootstrap=True"):
        treelearn.ExtraTreesClassifier(**option).fit(*raw_table())


@pytest.mark.parametrize(
    ("class_weight", "spread"), [("balanced_subsample", 0), ("balanced", 0.04)]
)
def test_balancing_the_table_or_each_bag(class_weight, spread):
    X, y = np.zeros((400, 1)), np.arange(400) < 40
    probabilities = (
        RandomForestClassifier(50, class_weight=class_weight, random_state=0)
        .fit(X, y)
        ._model.forest.value
    )
    assert probabilities[:, 1].mean() == pytest.approx(0.5, abs=0.02)
    assert probabilities[:, 1].std() == pytest.approx(spread, rel=0.3, abs=1e-12)


def test_a_monotonic_forest():
    X, y = make_problem("Regressor", 400)
    forest = RandomForestRegressor(20, monotonic_cst=[0, 0, 1] + [0] * 7).fit(X, y)
    curves = [forest.predict(np.where(np.arange(10) == 2, x, X)) for x in np.linspace(0, 1, 12)]
    assert np.diff(curves, axis=0).min() >= -1e-12 < np.diff(curves, axis=0).max()


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_several_outputs(voting):
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = np.c_[X[:, 0] > 0, np.digitize(X[:, 1], [-0.5, 0.5])]
    forest = RandomForestClassifier(40, voting=voting, oob_score=True, random_state=0).fit(X, y)
    assert_array_equal(forest.predict(X), y)
    assert [probabilities.shape for probabilities in forest.oob_decision_function_] == [
        (400, 2),
        (400, 3),
    ]
    assert 0.9 < forest.oob_score_ < 1


@pytest.mark.parametrize("n_classes", [2, 3])
def test_useless_columns_of_many_categories_do_little_harm(n_classes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=6000), "z": rng.normal(size=6000)})
    y = np.digitize(X["x"] * X["z"] + rng.normal(size=6000) / 2, [0, 1][: n_classes - 1])
    X["shop"], X["item"] = rng.integers(0, 600, (2, 6000))

    def score(model):
        return roc_auc_score(
            y[3000:] == 0, model.fit(X[:3000], y[:3000]).predict_proba(X[3000:])[:, 0]
        )

    ours = RandomForestClassifier(60, categorical_features=["shop", "item"], random_state=0)
    assert score(ours) > score(ensemble.RandomForestClassifier(60, random_state=0)) - 0.01


def test_verbose_shows_the_trees(capsys):
    RandomForestClassifier(3, verbose=1).fit(*raw_table())
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    "cells",
    [
        [3.0],
        [np.nan],
        [-1.0, 200.0],
        [0.0, -0.0],
        [0.5, np.inf],
        [0.1, np.nan, 1e300],
        [2.0**40, 1],
    ],
    ids=str,
)
@pytest.mark.parametrize("shape", [(0,), (1,), (500,), (500, 3)], ids=str)
def test_packing_loses_nothing(cells, shape):
    array = np.random.default_rng(0).choice(np.array(cells), shape)
    found = unpack(pack(array))
    assert (found.shape, found.dtype, found.tobytes()) == (shape, array.dtype, array.tobytes())
    assert len(array) < 500 or len(pickle.dumps(pack(array))) < array.nbytes * 0.6


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float64])
def test_a_few_large_numbers_leave_the_others_in_one_byte(dtype):
    array = np.random.default_rng(0).permutation(np.r_[np.arange(5000) % 257, 2**30]).astype(dtype)
    found = unpack(pack(array))
    assert (found.dtype, found.tolist()) == (array.dtype, array.tolist())
    assert len(pickle.dumps(pack(array))) < 1.2 * len(array)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("max_bins", [None, 200])
def test_copying_subtrees_into_the_cache_changes_nothing(name, max_bins, monkeypatch):
    X, y = make_problem(name, 30_000)
    X[:, 1] = np.round(X[:, 1] * 9)
    X[::9, :2] = np.nan
    options = {"class_weight": "balanced"} if "Classifier" in name else {}
    forest = getattr(treelearn, name)(
        1,
        max_bins=max_bins,
        min_samples_leaf=3,
        categorical_features=[1],
        random_state=0,
        **options,
    )
    plain = vars(forest.fit(X, y)._model.forest)
    monkeypatch.setattr(ranks, "_CACHED_BYTES", 0)
    np.testing.assert_equal(vars(forest.fit(X, y)._model.forest), plain)


@pytest.mark.parametrize("n_columns", [3, 16, 21])
@pytest.mark.parametrize("n_categories", [200, 300, 66_000])
def test_the_subtree_cache_holds_codes_of_every_width(n_categories, n_columns, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 9, (max(n_categories, 1000), n_columns)).astype(float)
    X[:, -1] = rng.permutation(len(X)) % n_categories
    forest = RandomForestClassifier(1, max_features=0.3, min_samples_leaf=20, random_state=0)
    forests, y = [], X[:, :-1].sum(axis=1) % 3 == X[:, -1] * 3 // n_categories
    for cached_bytes in (2**40, 0):
        monkeypatch.setattr(ranks, "_CACHED_BYTES", cached_bytes)
        forests.append(vars(forest.fit(X, y)._model.forest))
    np.testing.assert_equal(*forests)


def test_a_warm_start_on_other_rows_leaks_nothing_out_of_bag():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 6)), rng.integers(0, 2, 400)
    forest = RandomForestClassifier(30, warm_start=True, oob_score=True, random_state=0)
    forest.fit(X[1:], y[1:])
    with pytest.raises(ValueError, match="need new trees"):
        forest.fit(X, y)
    with pytest.warns(UserWarning, match="first 30 trees"):
        assert forest.set_params(n_estimators=60).fit(X, y).oob_score_ < 0.6
    assert len(forest) == len(list(forest)) == 60
    assert forest[-1].get_depth() == forest.estimators_[59].get_depth()


def test_a_warm_start_refuses_other_outputs():
    X = np.random.default_rng(0).normal(size=(40, 3))
    forest = RandomForestRegressor(2, warm_start=True).fit(X, X[:, 0])
    with pytest.raises(ValueError, match="3 outputs, but the model has 1"):
        forest.set_params(n_estimators=3).fit(X, X)
