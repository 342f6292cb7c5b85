"""Neither the shape of the cluster nor the loss of a worker changes the model."""

import gc
import os
import time
from functools import partial

import dask.array as da
import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV

from treelearn import CARTClassifier, DeepForestClassifier, RandomForestClassifier
from treelearn.dask import DaskHistGBDTRegressor, _actor, _coordinator

X = np.random.default_rng(0).normal(size=(6000, 5))
Y = X[:, 0] * X[:, 1] + X[:, 2]
WEIGHTS = np.random.default_rng(1).random(len(X))


def fit(**settings):
    model = DaskHistGBDTRegressor(6, subsample=0.8, early_stopping=True, random_state=0, **settings)
    model.fit(da.from_array(X, (1000, 5)), Y, WEIGHTS)
    return np.r_[model.predict(X), model.validation_score_]


def before_round_trip(monkeypatch, number, action):
    """Run an action before the round trip with this number. Return a list of the round trips."""
    run_step, round_trips = _coordinator.Coordinator.run_step, []

    def run_after_action(coordinator, *arguments):
        round_trips.append(arguments)
        if len(round_trips) == number:
            action(coordinator)
        return run_step(coordinator, *arguments)

    monkeypatch.setattr(_coordinator.Coordinator, "run_step", run_after_action)
    return round_trips


def die_once(marker, *arguments):
    if not os.path.exists(marker):
        marker.touch()
        os._exit(1)
    return arguments[0]


def assert_clean(client):
    """Wait until no worker holds any data or any actor."""

    def count_held(dask_worker):
        gc.collect()
        return len(dask_worker.data) + len(dask_worker.state.actors) + len(_actor._actors)

    for _ in range(100):
        if not any(held := list(client.run(count_held).values())):
            return
        time.sleep(0.1)
    raise AssertionError(held)


def fit_and_inspect(client, **settings):
    """Return the result of `fit`, and each actor's thread count and whether it uses files."""
    found = []

    def inspect_actors():
        return [
            (len(actor.scratches), all(own[0].pager.pages for own in actor.partitions.values()))
            for actor in _actor._actors.values()
        ]

    assert_clean(client)
    with pytest.MonkeyPatch.context() as patch:
        before_round_trip(patch, 2, lambda _: found.extend(client.run(inspect_actors).values()))
        result = fit(**settings)
    return result, [actor for actors in found for actor in actors]


def test_workers_threads_and_paging_change_nothing(client, monkeypatch):
    expected, actors = fit_and_inspect(client, n_jobs=2)
    assert actors == [(2, False)] * 2
    one_worker = dict([min(client.nthreads().items())])
    monkeypatch.setattr(client, "nthreads", lambda: one_worker)
    found, actors = fit_and_inspect(client, n_jobs=1)
    assert actors == [(1, False)]
    assert_array_equal(found, expected)
    monkeypatch.undo()

    def set_memory_fraction(fraction):
        _actor._MEMORY_FRACTION = fraction

    client.run(set_memory_fraction, 0)
    try:
        found, actors = fit_and_inspect(client, n_jobs=2)
    finally:
        client.run(set_memory_fraction, _actor._MEMORY_FRACTION)
    assert actors == [(2, True)] * 2
    assert_array_equal(found, expected)
    assert_clean(client)


def test_a_worker_killed_between_steps_changes_nothing(client, monkeypatch):
    expected, before = fit(), set(client.nthreads())
    pids = client.run(os.getpid)
    round_trips = before_round_trip(
        monkeypatch, 25, lambda coordinator: os.kill(pids[coordinator.handles[0].address], 9)
    )
    assert_array_equal(fit(), expected)
    assert len(round_trips) > 25 and set(client.nthreads()) != before
    assert_clean(client)


def test_a_worker_that_dies_inside_a_step_changes_nothing(client, tmp_path):
    def loss(marker, y, scores):
        if marker and len(y) != 2050 and scores.std() > 0.2:
            die_once(marker, None)
        return scores - y, 1

    assert_array_equal(fit(loss=partial(loss, tmp_path / "died")), fit(loss=partial(loss, None)))
    assert (tmp_path / "died").exists()


def test_a_worker_that_dies_while_loading_changes_nothing(client, tmp_path):
    def read(block):
        return die_once(tmp_path / "died", block) if _actor._actors else block

    table = da.from_array(X, (1000, 5))
    expected = DaskHistGBDTRegressor(2).fit(table, Y).predict(X)
    assert_clean(client)
    model = DaskHistGBDTRegressor(2).fit(table.map_blocks(read, meta=X[:0]), Y)
    assert_array_equal(model.predict(X), expected)
    assert (tmp_path / "died").exists()


def test_nothing_is_left_after_an_interrupt_or_an_error(client, monkeypatch):
    def interrupt(coordinator):
        raise KeyboardInterrupt

    def loss(y, scores):
        if scores.std() > 0.2:
            raise OSError("my own")
        return scores - y, 1

    with pytest.raises(OSError, match="my own") as error:
        fit(loss=loss)
    with pytest.raises(ValueError, match="X_val") as unread:
        DaskHistGBDTRegressor(2).fit(da.from_array(X, 999), Y, X_val=X[:9, :2], y_val=Y[:9])
    before_round_trip(monkeypatch, 10, interrupt)
    with pytest.raises(KeyboardInterrupt) as interrupted:
        fit()
    assert_clean(client)
    # The tracebacks are kept until here, as a notebook keeps them, with the frames of each fit.
    del error, unread, interrupted


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(30, oob_score=True, random_state=0),
        DeepForestClassifier(n_estimators=4, max_layers=2, random_state=0),
        GridSearchCV(CARTClassifier(random_state=0), {"max_depth": [2, 6]}, cv=2, n_jobs=-1),
    ],
    ids=["forest", "cascade", "search"],
)
def test_joblib_gives_the_same_model(client, model):
    with joblib.parallel_config(backend="threading"):
        expected = model.fit(X[:1500], Y[:1500] > 0).predict_proba(X)
    with joblib.parallel_config(backend="dask"):
        assert_array_equal(model.fit(X[:1500], Y[:1500] > 0).predict_proba(X), expected)


def test_a_forest_sends_its_table_once(client, monkeypatch):
    sent, scatter = [], client.scatter
    monkeypatch.setattr(
        client, "scatter", lambda each, **how: sent.append(1) or scatter(each, **how)
    )
    with joblib.parallel_config(backend="dask"):
        RandomForestClassifier(20).fit(X, Y > 0)
    assert len(sent) == 1
