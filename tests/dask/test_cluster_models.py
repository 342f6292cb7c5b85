"""A fit on a cluster gives the model that one machine gives.

With few distinct values the two choose the same bins, and so they grow the same trees.
"""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import wait
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, mean_pinball_loss

import treelearn
from treelearn import HistGBDTClassifier, HistGBDTRegressor
from treelearn.dask import DaskHistGBDTClassifier, DaskHistGBDTRegressor
from treelearn.dask._coordinator import Coordinator

pytestmark = pytest.mark.usefixtures("client")
N = 3000


def make_table(n_rows=N, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "x": rng.normal(size=n_rows).round(1),
            "z": np.where(rng.random(n_rows) < 0.2, np.nan, rng.integers(0, 50, n_rows)),
            "town": rng.choice(np.array(["Oslo", "Lima", "Pune", "Åre", "Rome", None]), n_rows),
            "shop": rng.integers(0, 300, n_rows).astype(str),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, n_rows), "D"),
            "flag": rng.random(n_rows) < 0.5,
        }
    )
    y = X.x * (1 + X.flag) + X.z.isna() + (X.town == "Oslo") + (X.day.dt.month == 2)
    return X, y + rng.normal(size=n_rows) / 2


def lazy(data, n=4):
    return dd.from_pandas(data, npartitions=n)


def smooth_loss(y, scores):
    return np.tanh(scores - y), np.ones_like(scores)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_leaf_nodes": 63, "min_samples_leaf": 5, "l2_regularization": 1, "max_features": 0.5},
        {"grow_policy": "oblivious", "max_depth": 4},
        {"grow_policy": "depthwise", "max_leaf_nodes": 12},
        {"max_leaf_nodes": 63, "min_samples_leaf": 5, "l2_regularization": 1},
        {"max_leaf_nodes": 2},
        {"max_leaf_nodes": None, "max_depth": 3, "l1_regularization": 2, "min_split_gain": 1},
        {"monotonic_cst": {"x": 1}, "interaction_cst": [["x", "flag"], ["z", "town"]]},
        {"loss": "poisson", "max_features_per_tree": 0.7},
        {"max_bins": 1000, "categorical_features": ["z"]},
    ],
    ids=str,
)
def test_regression_equals_that_of_one_machine(settings):
    X, y = make_table()
    settings = {"n_estimators": 6, "random_state": 1, "categorical_method": "partition", **settings}
    local = HistGBDTRegressor(**settings).fit(X, y.abs())
    model = DaskHistGBDTRegressor(**settings).fit(lazy(X), lazy(y.abs()))
    assert_allclose(model.predict(lazy(X)).compute(), local.predict(X), rtol=1e-5)
    assert_allclose(model.train_score_, local.train_score_, rtol=1e-5)
    assert_allclose(model.feature_importances_, local.feature_importances_, atol=1e-5)
    assert_allclose(model.score(lazy(X), lazy(y)), local.score(X, y), rtol=1e-4)


@pytest.mark.parametrize("n_leaves", [3, 6, 11, 14])
def test_tied_gains_are_taken_in_the_order_of_one_machine(n_leaves):
    X = np.tile(np.indices((2,) * 4).reshape(4, -1).T, (32, 1))
    y = X @ [8.0, 4, 2, 1]
    settings = {"n_estimators": 1, "max_leaf_nodes": n_leaves, "l2_regularization": 0}
    model = DaskHistGBDTRegressor(**settings).fit(da.from_array(X, (128, 4)), y)
    assert_array_equal(model.apply(X), HistGBDTRegressor(**settings).fit(X, y).apply(X))


def test_a_tree_takes_one_round_trip_for_each_depth(monkeypatch):
    steps, run_step = [], Coordinator.run_step
    monkeypatch.setattr(
        Coordinator, "run_step", lambda *given: steps.append(given[1]) or run_step(*given)
    )
    X, y = make_table()
    model = DaskHistGBDTRegressor(5, learning_rate=0.001, max_depth=5, max_leaf_nodes=100)
    model.fit(lazy(X), lazy(y))
    # The deepest nodes need no histogram, and each update starts the next tree.
    assert steps == ["count", "update", "start_tree", *(["partition_sets"] * 4 + ["update"]) * 5]


def test_automatic_sampling_means_all_rows_or_else_uniform_draws():
    X, y = make_table()

    def predict(**settings):
        model = DaskHistGBDTRegressor(3, preset="usual", random_state=0, **settings)
        return model.fit(lazy(X), lazy(y)).predict(X)

    assert_array_equal(predict(), predict(subsample=1.0))
    assert_array_equal(predict(subsample=0.5), predict(subsample=0.5, sampling_method="uniform"))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("scale", [1, 0.001])
def test_classes_weights_and_validation_equal_those_of_one_machine(n_classes, scale):
    (X, y), (X_val, y_val) = make_table(), make_table(500, 1)
    y, y_val = (np.digitize(each, [0, 2][: n_classes - 1]).astype(str) for each in (y, y_val))
    weights = np.random.default_rng(0).choice([0, 1, 3], N) * scale
    settings = {"n_estimators": 5, "categorical_method": "partition", "class_weight": {"0": 2}}
    if scale != 1:
        settings |= {"min_samples_leaf": 1, "class_weight": "balanced"}
    local = HistGBDTClassifier(max_depth=3, **settings)
    local.fit(X, y, weights, X_val=X_val, y_val=y_val)
    model = DaskHistGBDTClassifier(max_depth=3, **settings)
    model.fit(lazy(X), y, da.from_array(weights, 700), X_val=lazy(X_val, 2), y_val=y_val)
    assert_allclose(model.predict_proba(lazy(X)).compute(), local.predict_proba(X), atol=1e-6)
    assert_array_equal(model.predict(lazy(X)).compute(), local.predict(X))
    # One machine balances the validation rows by their own classes.
    assert_allclose(model.validation_score_, local.validation_score_, 1e-6 if scale == 1 else 0.01)
    assert_allclose(model._model.forest.weight, local._model.forest.weight, rtol=1e-6)
    assert model.score(lazy(X), y, weights) == pytest.approx(local.score(X, y, weights))


def test_arrays_in_blocks_with_several_outputs():
    X = np.random.default_rng(0).integers(0, 40, (N, 40)).astype(np.float32)
    Y = np.c_[X[:, 0] * X[:, 35], 1e6 + X[:, 1]]
    blocks = da.from_array(X, (800, 7))
    model = DaskHistGBDTRegressor(4).fit(blocks, da.from_array(Y, (1100, 1)))
    predicted = model.predict(blocks)
    assert predicted.shape == Y.shape and predicted.chunks[0] == blocks.chunks[0]
    assert_allclose(predicted.compute(), HistGBDTRegressor(4).fit(X, Y).predict(X), rtol=1e-6)
    assert_array_equal(model.apply(blocks).compute(), model.to_local().apply(X))


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "quantile", "quantile": 0.8},
        {"loss": "absolute_error"},
        {"loss": "huber"},
        {"loss": smooth_loss},
        {"subsample": 0.5},
        {"subsample": 0.5, "sampling_method": "gradient"},
    ],
    ids=range(6),
)
def test_other_losses_and_sampling_do_as_well_as_on_one_machine(settings):
    (X, y), (X_new, y_new) = make_table(8000), make_table(8000, 1)
    settings = {"learning_rate": 0.4, "max_depth": 4, "categorical_method": "partition", **settings}
    local = HistGBDTRegressor(10, random_state=0, **settings).fit(X, y)
    model = DaskHistGBDTRegressor(10, random_state=0, **settings).fit(lazy(X), lazy(y))
    alpha = settings.get("quantile", 0.5)
    losses = [mean_pinball_loss(y_new, each.predict(X_new), alpha=alpha) for each in (model, local)]
    assert losses[0] == pytest.approx(losses[1], rel=0.03)
    assert model._model.forest.weight[0] == pytest.approx(8000)


def test_sketched_bins_lose_next_to_nothing():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(320_000, 3))
    X[:, 2] = np.arange(len(X)) % 100_000 == 7
    y = rng.random(len(X)) < 1 / (1 + np.exp(2 * np.sin(3 * X[:, 0]) * np.log(X[:, 1])))
    X, X_new, y, y_new = X[:280_000], X[280_000:], y[:280_000], y[280_000:]
    chunks = ((270_000, 10_000), 3)
    model = DaskHistGBDTClassifier(10, learning_rate=0.3).fit(da.from_array(X, chunks), y)
    local = HistGBDTClassifier(10, learning_rate=0.3).fit(X, y)
    losses = [log_loss(y_new, each.predict_proba(X_new)) for each in (model, local)]
    assert losses[0] == pytest.approx(losses[1], rel=0.003)


def test_the_defaults_stop_early_and_the_local_copy_is_ordinary(tmp_path):
    (X, y), (X_new, y_new) = make_table(), make_table(1000, 1)
    model = DaskHistGBDTRegressor(random_state=0, n_iter_no_change=5).fit(lazy(X), lazy(y))
    assert 10 < model.n_estimators_ < 300 and model.score(X_new, y_new) > 0.85
    local = model.to_local()
    assert type(local) is HistGBDTRegressor and b"dask" not in pickle.dumps(local)
    assert b"treelearn.dask._" not in pickle.dumps(model)
    treelearn.save(model, tmp_path / "model")
    for other in (treelearn.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(other.predict(X_new), local.predict(X_new))
    explanation = treelearn.shap_values(local, X_new[:5])
    assert_allclose(
        explanation.values.sum(axis=1) + explanation.base_values, local.predict(X_new[:5])
    )
    assert "flag" in treelearn.export_sql(local)


def test_odd_partitions():
    X, y = make_table(600)
    y = pd.Series(np.where(y > 1, "high", "low"))
    y[-40:], X.loc[560:, "town"], X.loc[:199, ["z", "town"]] = "rare", "Bonn", None
    cuts = [slice(0), slice(200), slice(0), slice(200, 560), slice(560, None)]
    parts = [dd.from_map(lambda cut, of=of: of.iloc[cut], cuts, meta=of[:0]) for of in (X, y)]
    settings = {"n_estimators": 4, "categorical_method": "partition"}
    local = HistGBDTClassifier(**settings).fit(X, y)
    for table, labels in (parts, (parts[0], lazy(y, 3)), (lazy(X, 1), parts[1])):
        model = DaskHistGBDTClassifier(**settings).fit(table, labels)
        assert_allclose(model.predict_proba(table).compute(), local.predict_proba(X), atol=1e-6)
    scored = parts[0].assign(guess=model.predict(parts[0])).compute()
    assert scored.guess.tolist() == local.predict(X).tolist()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"categorical_method": "ordered"}, "categorical_method"),
        ({"scoring": "r2"}, "scoring"),
        ({"warm_start": True}, "warm_start"),
        ({"max_leaf_nodes": None}, "max_depth at most"),
        ({"loss": "poisson"}, "at least 0"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    X, y = make_table(200)
    with pytest.raises(ValueError, match=message):
        DaskHistGBDTRegressor(2, **settings).fit(lazy(X), lazy(y))


def test_tables_that_could_be_misread_are_refused():
    X, y = make_table(200)
    model = DaskHistGBDTRegressor(2)
    with pytest.raises(ValueError, match="X has 200 rows, but y has 150"):
        model.fit(lazy(X), lazy(y[:150], 3))
    with pytest.raises(ValueError, match="A partition of X has 50 rows"):
        model.fit(lazy(X), lazy(y[:160]))
    mixed = da.from_array(np.array([[1.5]] * 100 + [["a"], ["b"]] * 50, object), 100)
    with pytest.raises(ValueError, match=r"column 0 of X\. It mixes numbers"):
        model.fit(mixed, y)
    with pytest.raises(ValueError, match="same order"):
        model.fit(lazy(X), y).predict(lazy(X.iloc[:, ::-1]))


def test_rows_whose_order_is_in_doubt_are_refused():
    X, y = make_table(400)
    frame = lazy(X[["x"]].assign(y=y, key=X.index % 7)).set_index("key")
    model, kept = DaskHistGBDTRegressor(2), frame[["x"]].persist()
    # Under Python 3.11, Dask can deadlock if it plans a sort while it schedules another.
    wait(kept)
    for table, target in (
        (frame[["x"]], frame.y.compute()),
        (kept, frame.y),
        (kept, frame.y.persist()),
        (lazy(X, 1), dd.from_pandas(y[::-1], npartitions=1, sort=False)),
    ):
        with pytest.raises(ValueError, match="from one data frame"):
            model.fit(table, target)
    for whole in (frame, frame.persist()):
        assert model.fit(whole[["x"]], whole.y).train_score_[-1] > model.train_score_[0] * 0.9


def test_predictions_keep_the_partitions_of_files(tmp_path):
    X, y = make_table(400)
    model = DaskHistGBDTRegressor(2).fit(X, y)
    for n_files in (1, 8):
        lazy(X.assign(y=y), n_files).to_parquet(tmp_path / str(n_files))
        found = model.predict(dd.read_parquet(tmp_path / str(n_files)).drop(columns="y"))
        assert found.numblocks == (n_files,)
        assert_array_equal(found.compute(), model.predict(X))


def test_score_refuses_missing_targets_and_negative_weights():
    X, y = make_table(200)
    model = DaskHistGBDTRegressor(2).fit(X, y)
    with pytest.raises(ValueError, match="missing"):
        model.score(lazy(X), lazy(y.mask(y > 1)))
    with pytest.raises(ValueError, match="at least 0"):
        model.score(lazy(X), lazy(y), lazy(y))
