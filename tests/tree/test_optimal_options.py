"""The budget, the threads and the other options of OptimalTreeClassifier."""

import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris
from tables import raw_table

from treelearn import CARTClassifier, OptimalTreeClassifier, export_text
from treelearn._train.optimal import fitting, search, solver


def hard_table(n_rows=400, n_values=1000):
    """Return a noisy table whose signal a greedy tree misses."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, n_values, (n_rows, 6)) / n_values - 0.4
    return X, (X[:, :3].prod(axis=1) > 0) ^ (rng.random(n_rows) < 0.2)


@pytest.mark.parametrize("depth", [3, 5])
@pytest.mark.parametrize("make_table", [hard_table, raw_table])
def test_more_work_only_improves_on_cart(make_table, depth):
    X, y = make_table()
    rng = np.random.default_rng(1)
    y, weights = np.asarray(y, int) ^ (rng.random(len(y)) < 0.1), rng.uniform(1, 2, len(y))
    scores = [CARTClassifier(max_depth=depth).fit(X, y, weights).score(X, y, weights)]
    for max_work in (0, 0.0005, 0.002, 0.005, 0.02):
        model = OptimalTreeClassifier(max_depth=depth, max_work=max_work).fit(X, y, weights)
        scores.append(model.score(X, y, weights))
        assert model.get_depth() <= depth
    assert scores[1] == pytest.approx(scores[0])
    assert (np.diff(scores) > -1e-12).all()
    assert scores[-1] > scores[0]


def test_only_a_finished_search_is_called_optimal():
    X, y = hard_table()
    assert not OptimalTreeClassifier(max_work=0.003).fit(X, y).is_optimal_
    assert OptimalTreeClassifier(max_work=None).fit(X, y).is_optimal_ is True


def test_a_tree_with_only_unavoidable_errors_needs_no_search():
    X, y = hard_table(100)
    X, y = np.r_[X, X[:10]], np.r_[y, ~y[:10]]
    model = OptimalTreeClassifier(max_depth=20, max_work=0).fit(X, y)
    assert model.is_optimal_
    assert (model.predict(X) != y).sum() == 10


@pytest.mark.parametrize(
    ("depth", "n_values", "max_work"), [(2, 1000, 1), (3, 1000, 1), (3, 1000, 0.006), (5, 3, 0.03)]
)
def test_threads_change_neither_the_tree_nor_the_work(depth, n_values, max_work, monkeypatch):
    threads, work = set(), []

    class RecordingSolver:
        def __init__(self, space, shallower):
            self.inner = solver.Solver(space, shallower and shallower.inner)
            self.solve_alone = self.inner.solve_alone

        def solve_batch(self, *arguments):
            threads.add(threading.get_ident())
            return self.inner.solve_batch(*arguments)

    def spend(budget, amount, original=search.Budget.spend):
        original(budget, amount)
        work[-1].append(amount)

    monkeypatch.setattr(search, "Solver", RecordingSolver)
    monkeypatch.setattr(search, "Rounds", lambda first, *rest: solver.Rounds(first.inner, *rest))
    monkeypatch.setattr(search.Budget, "spend", spend)
    monkeypatch.setattr(search, "_MIN_THREADED_WORK", 0)
    X, y = hard_table(3000 if depth == 2 else 400, n_values)
    results = []
    for n_jobs in (1, 2, 5):
        work.append([])
        model = OptimalTreeClassifier(max_depth=depth, max_work=max_work, n_jobs=n_jobs).fit(X, y)
        results.append((export_text(model), model.is_optimal_, work[-1]))
        assert (len(threads) > 1) == (n_jobs > 1)
    assert results[0] == results[1] == results[2]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_ctrl_c_stops_an_endless_search_and_its_threads(n_jobs):
    X, y = hard_table(3000)
    before, previous = threading.enumerate(), signal.getsignal(signal.SIGALRM)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            OptimalTreeClassifier(max_depth=6, max_work=None, n_jobs=n_jobs).fit(X, y)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    # A thread that was interrupted while it started ends by itself.
    for thread in set(threading.enumerate()) - set(before):
        thread.join(60)
        assert not thread.is_alive()


def test_class_weights_are_weights_of_rows():
    X, y = hard_table(200)
    by_class = OptimalTreeClassifier(class_weight={False: 1, True: 4}).fit(X, y)
    by_row = OptimalTreeClassifier().fit(X, y, np.where(y, 4, 1))
    assert_array_equal(by_class.predict_proba(X), by_row.predict_proba(X))
    assert by_class.predict(X).sum() > OptimalTreeClassifier().fit(X, y).predict(X).sum()


def test_a_class_of_no_weight_is_never_predicted():
    X, y = load_iris(return_X_y=True)
    model = OptimalTreeClassifier(class_weight={0: 1, 1: 0, 2: 1}).fit(X, y)
    assert model.get_n_leaves() == 2
    assert_array_equal(model.predict_proba(X).max(axis=0), [1, 0, 1])


@pytest.mark.parametrize(("cost", "n_leaves"), [(0.02, 3), (0.3, 2), (1 / 3, 1), (1, 1)])
def test_a_split_must_save_more_than_the_complexity_cost(cost, n_leaves):
    X, y = load_iris(return_X_y=True)
    assert OptimalTreeClassifier(complexity_cost=cost).fit(X, y).get_n_leaves() == n_leaves


def test_a_leaf_may_have_exactly_the_minimum_weight():
    X = np.arange(150.0)[:, None]
    for fraction, n_leaves, n_errors in [(0.1, 2, 0), (0.101, 2, 1), (0.2, 1, 15)]:
        model = OptimalTreeClassifier(min_weight_fraction_leaf=fraction).fit(X, X[:, 0] < 15)
        assert model.get_n_leaves() == n_leaves
        assert (model.predict(X) != (X[:, 0] < 15)).sum() == n_errors


@pytest.mark.parametrize("n_rare", [701, 1234, 2999])
def test_rounding_does_not_forbid_a_leaf_of_exactly_the_minimum_weight(n_rare):
    """Each of four cells has a quarter of the weight, and a third column misleads CART."""
    X = np.repeat([[0, 0], [1, 1], [0, 1], [1, 0]], [n_rare, n_rare, 4000, 4000], axis=0)
    y = X[:, 0] != X[:, 1]
    X = np.c_[X, y + np.random.default_rng(0).normal(size=len(y))]
    model = OptimalTreeClassifier(
        max_depth=2, class_weight="balanced", min_weight_fraction_leaf=0.25
    )
    assert model.fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_min_samples_leaf_is_a_count_or_a_fraction(class_weight):
    X = np.arange(150.0)[:, None]
    for minimum, sizes in [(15, [15, 135]), (16, [16, 134]), (0.12, [18, 132]), (10**30, [150])]:
        model = OptimalTreeClassifier(min_samples_leaf=minimum, class_weight=class_weight)
        leaves = model.fit(X, X[:, 0] < 15).apply(X)
        assert np.unique(leaves, return_counts=True)[1].tolist() == sizes


def test_a_small_minimum_for_leaves_needs_little_more_work():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4))
    y = (X[:, 0] * X[:, 1] > 1) ^ (rng.random(1500) < 0.03)
    assert OptimalTreeClassifier(min_samples_leaf=5, max_work=0.1).fit(X, y).is_optimal_


def test_the_impurity_of_a_node_is_called_gini():
    model = OptimalTreeClassifier(max_depth=2).fit(*load_iris(return_X_y=True))
    assert "gini" in export_text(model, impurity=True).lower()


def test_thresholds_lie_midway_between_the_values_of_their_node():
    X = [[0, 0], [0, 10], [1, 2], [1, 4]]
    model = OptimalTreeClassifier(max_depth=2).fit(X, [0, 1, 2, 3], [1, 1, 1, 2])
    forest = model._model.forest
    assert sorted(forest.threshold[~forest.is_leaf]) in ([0.5, 3, 5], [0.5, 0.5, 3], [1, 3, 7])
    assert model.predict([[np.nan, np.nan]]) == 3


def test_verbose_shows_the_cost_of_the_final_tree(capsys):
    X, y = hard_table()
    OptimalTreeClassifier().fit(X, y)
    assert capsys.readouterr().err == ""
    model = OptimalTreeClassifier(verbose=1).fit(X, y)
    assert f"cost={1 - model.score(X, y):.5f}]" in capsys.readouterr().err.split("\r")[-1]


def test_a_table_too_large_to_search_gets_the_greedy_tree(monkeypatch):
    monkeypatch.setattr(fitting, "_MAX_ENTRIES", 1000)
    X, y = hard_table()
    with pytest.warns(UserWarning, match="too many to search") as caught:
        model = OptimalTreeClassifier().fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]
    assert not model.is_optimal_
    assert model.score(X, y) == CARTClassifier(max_depth=3).fit(X, y).score(X, y)


@pytest.mark.parametrize(
    ("name", "value"),
    [("max_depth", None), ("max_depth", 21), ("complexity_cost", 1.5), ("max_work", -1)],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        OptimalTreeClassifier(**{name: value}).fit([[0], [1]], [0, 1])
