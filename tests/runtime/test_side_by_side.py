"""Iterators that advance on threads give the items that they would give alone."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from treelearn import HistGBDTRegressor
from treelearn._runtime import side_by_side
from treelearn._runtime.side_by_side import SideBySide
from treelearn._train.boosting.probing import Prober


@pytest.mark.parametrize("n_threads", [1, 3])
def test_items_keep_their_order(n_threads):
    group = SideBySide(n_threads, 4)
    readers = [group.add(iter(range(n))) for n in (0, 3, 4, 11)]
    assert [list(each) for each in readers[::-1]] == [list(range(n)) for n in (11, 4, 3, 0)]


def test_iterators_run_at_once_and_only_a_batch_ahead(monkeypatch):
    monkeypatch.setattr(side_by_side, "_MAX_BATCH_SECONDS", np.inf)
    barrier, counts = threading.Barrier(2), [0, 0]

    def count(at):
        barrier.wait(60)
        while True:
            counts[at] += 1
            yield

    group = SideBySide(2, 5)
    first, second = group.add(count(0)), group.add(count(1))
    next(first), next(second)
    second.close()
    for _ in range(5):
        next(first)
    assert counts == [10, 5]


def test_a_slow_batch_is_cut_short(monkeypatch):
    monkeypatch.setattr(side_by_side, "_MAX_BATCH_SECONDS", -1)
    items = iter(range(6))
    reader = SideBySide(2, 5).add(items)
    assert (next(reader), next(items)) == (0, 1)
    assert list(reader) == [2, 3, 4, 5]


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        next(SideBySide(2, 5).add(1 / n for n in [1, 0]))


def test_a_tuned_average_is_the_same_side_by_side(monkeypatch):
    rng, n_at_once = np.random.default_rng(0), set()
    X = rng.normal(size=(600, 5))
    y = X.sum(axis=1) + 2 * np.sign(X[:, 0] * X[:, 1]) + rng.normal(size=600)
    advance = SideBySide._advance_all

    def record(group, wanted):
        n_at_once.add(len(group._ready))
        return advance(group, wanted)

    monkeypatch.setattr(SideBySide, "_advance_all", record)
    monkeypatch.setattr(Prober, "choose_weights", lambda *_: [0.7, 0.3])
    one, three = (HistGBDTRegressor(n_jobs=n, random_state=0).fit(X, y) for n in (1, 3))
    assert_array_equal(one.predict(X), three.predict(X))
    # Two candidates have five folds each, and both become members.
    assert n_at_once >= {10, 2}
