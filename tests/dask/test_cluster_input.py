"""A cluster reads a table as one machine does, however its rows fall into partitions."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import wait
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

from treelearn import HistGBDTRegressor
from treelearn.dask import (
    DaskHistGBDTClassifier,
    DaskHistGBDTRegressor,
    _categories,
    _numbers,
    _samples,
)

N = 1200
SETTINGS = {
    "n_estimators": 3,
    "learning_rate": 1.0,
    "max_depth": 3,
    "categorical_method": "partition",
}


@pytest.fixture(scope="module", autouse=True)
def client(start_cluster):
    with start_cluster(1) as client:
        yield client


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def lazy(data, n=3):
    return dd.from_pandas(data, npartitions=n)


def join(*parts):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(list(map(dask.delayed, parts)), parts[0][:0], verify_meta=False)


def fit(X, y, weights=None, **settings):
    X = X if dask.is_dask_collection(X) else lazy(X)
    return DaskHistGBDTRegressor(**SETTINGS | settings).fit(X, y, weights).to_local()


def assert_same_model(X, y, weights=None, *, spread=None, **settings):
    local = HistGBDTRegressor(**SETTINGS | settings).fit(X, y, weights)
    model = fit(X if spread is None else spread, y, weights, **settings)
    assert_array_equal(model._model.schema.n_categories, local._model.schema.n_categories)
    assert_allclose(model.predict(X), local.predict(X), atol=1e-4)
    return model


def test_text_is_decided_for_the_whole_column(rng):
    amounts, days, zips = rng.normal(size=N).round(2), rng.integers(0, 200, N), rng.choice(40, N)
    counts = rng.integers(0, 100, N)
    X = pd.DataFrame(
        {
            "amount": np.where(np.arange(N) < 400, "?", amounts.astype(str)),
            "day": np.where(
                np.arange(N) < 800,
                (np.datetime64("2024-01-01") + days.astype("m8[D]")).astype(str),
                None,
            ),
            "zip": (10_000 + 37 * zips).astype(str),
            "count": counts.astype(str),
            "word": np.where(
                np.arange(N) < 400, counts.astype(str), np.char.add("w", counts.astype(str))
            ),
        }
    )
    y = amounts + (days > 90) + rng.normal(size=40)[zips] + counts / 30
    model = assert_same_model(X, y)
    assert model._model.schema.n_categories.tolist()[:4] == [-1, -1, 40, -1]
    assert_array_equal(model.predict(X.assign(word=" " + X.word.str.upper())), model.predict(X))
    constrained = assert_same_model(X, y, monotonic_cst={"zip": 1})
    assert constrained._model.schema.n_categories[2] == -1


def test_a_stray_may_be_in_one_partition_of_numbers(rng):
    y = rng.normal(size=N)
    X = y.astype(object)[:, None]
    X[-1] = "?"
    assert_same_model(X, y, spread=da.from_array(X, 400))


def test_a_misreadable_spelling_is_refused_although_no_partition_has_many():
    X = pd.DataFrame({"price": [f"{1000 + 7 * each:,}" for each in range(40)]})
    with pytest.raises(ValueError, match=r"column 'price'.*misread"):
        fit(lazy(X, 8), np.arange(40))


def test_ordered_categories_keep_their_order(rng):
    names, codes = np.array(list("qwertyuiop")), np.sort(rng.choice(10, N))
    X = pd.DataFrame({"size": pd.Categorical(names[codes], names, ordered=True)})
    y = codes + rng.normal(size=N)
    assert assert_same_model(X, y)._model.schema.n_categories[0] == -1
    texts = pd.DataFrame({"size": np.sort(names)[codes]})
    unknown = lazy(texts).astype(pd.CategoricalDtype(ordered=True))
    assert_same_model(texts.astype(pd.CategoricalDtype(ordered=True)), y, spread=unknown)
    reversed_order = X.assign(size=X["size"].cat.reorder_categories(names[::-1]))
    with pytest.raises(ValueError, match=r"column 'size'.*one order"):
        fit(join(X[:600], reversed_order[600:]), y)


def test_integer_labels_are_checked(rng):
    X = pd.DataFrame(rng.normal(size=(N, 2)), columns=[2020, 2021])
    model = DaskHistGBDTRegressor(1).fit(lazy(X), X[2020])
    with pytest.raises(ValueError, match="same order"):
        model.predict(lazy(X[[2021, 2020]]))


def test_large_integers_stay_distinct(rng):
    # No partition has two values that float64 merges.
    steps = np.arange(N) // 400
    model = assert_same_model(X := pd.DataFrame({"id": 2**62 + steps}), steps)
    assert_allclose(model.predict(X), steps, atol=0.01)


def test_all_categories_are_kept(rng):
    codes = rng.permutation(np.arange(12_000).repeat(2))
    X, y = pd.DataFrame({"name": np.char.add("c", codes.astype(str))}), codes % 2
    model = assert_same_model(X, y, np.full(len(X), 9), min_samples_leaf=1, n_estimators=1)
    assert model._model.schema.n_categories[0] == 12_000


def test_past_the_limit_only_categories_are_refused(rng, monkeypatch):
    monkeypatch.setattr(_categories, "MAX_CATEGORIES", 300)
    monkeypatch.setattr(_categories, "_N_SAMPLED", 200)
    y = rng.normal(size=N)
    X = pd.DataFrame({"amount": y.astype(str), "id": [f"u{at}" for at in range(N)]})
    assert fit(X, y).score(X, y) > 0.95
    with pytest.raises(ValueError, match=r"column 'id'.*more than 300 categories"):
        fit(X.assign(id=[f"u{at % 400}" for at in range(N)]), y)


def test_weights_are_counts_or_relative_for_the_whole_table(rng):
    X = pd.DataFrame({"a": np.arange(N) % 30, "b": np.arange(N) // 30})
    y, small, large = rng.normal(size=N), rng.integers(1, 4, N), rng.integers(50, 90, N)
    settings = {"min_samples_leaf": 150}
    assert_same_model(X, y, large, **settings)
    X["b"] = X["b"] // 2
    for n_small in (400, 800):
        assert_same_model(X, y, np.r_[small[:n_small], large[n_small:]], **settings)


def test_neither_the_scale_of_weights_nor_a_huge_one_spoils_a_sketch(rng, monkeypatch):
    monkeypatch.setattr(_numbers, "_TOTAL_POINTS", 0)
    X = pd.DataFrame({"x": rng.normal(size=9000)})
    y, weights = np.sin(2 * X.x), rng.choice([0.5, 1.5], len(X))
    expected = fit(X, y, weights).predict(X)
    assert_allclose(fit(X, y, 3.7e-30 * weights).predict(X), expected, atol=1e-9)
    weights[0] = 1e18
    assert fit(X, y, weights, n_estimators=6).score(X, y) > 0.95


def test_a_huge_weight_is_never_held_out(rng):
    X, weights = pd.DataFrame({"x": np.arange(N) % 10}), np.r_[1e6, np.ones(N - 1)]
    y = np.r_[50, rng.normal(size=N - 1) + X.x[1:]]
    model = fit(X, y, weights, early_stopping=True, validation_fraction=0.9, random_state=0)
    assert model.predict(X[:1]) == pytest.approx(50, abs=0.1)


def test_a_sentinel_keeps_its_bin_in_a_sketch(rng, monkeypatch):
    monkeypatch.setattr(_numbers, "_TOTAL_POINTS", 0)
    x = np.r_[[-999] * 5, [-998] * 5, [-1] * 5, [5000] * 140, rng.uniform(0, 9000, 40_000)]
    X = pd.DataFrame({"x": rng.permutation(x)})
    effects = {-999: 4, -998: -4, -1: 4, 5000: 1}
    y = X.x.map(effects).fillna(0)
    model = fit(X, y, min_samples_leaf=1, max_depth=6, n_estimators=1)
    found = model.predict(pd.DataFrame({"x": [*effects, 10, 4990, 5010]}))
    assert found == pytest.approx([*effects.values(), 0, 0, 0], abs=0.1)


def test_missing_and_unseen_values_follow_the_majority(rng):
    X = pd.DataFrame({"x": rng.random(N), "town": rng.choice(list("aaaabc"), N)})
    for y in (X.x > 0.8, X.x < 0.2, X.town == "b", X.town != "b"):
        found = fit(X, 1.0 * y).predict(pd.DataFrame({"x": [np.nan], "town": ["new"]}))
        assert found == pytest.approx(y.median(), abs=0.05)


@pytest.mark.parametrize(
    ("noise", "is_large", "is_shuffled"),
    [(0.01, False, True), (0, True, True), (0.01, True, False)],
)
def test_copies_do_not_fool_early_stopping(rng, monkeypatch, noise, is_large, is_shuffled):
    if is_large:
        monkeypatch.setattr(_samples, "MAX_SAMPLE_CELLS", 6000)
    subjects = np.arange(300).repeat(8)
    subjects = rng.permutation(subjects) if is_shuffled else subjects
    X = rng.normal(size=(300, 6))[subjects] + noise * rng.normal(size=(len(subjects), 6))
    y = (rng.random(300) < 0.5)[subjects]
    settings = {"learning_rate": 0.5, "n_iter_no_change": 2, "max_depth": 6, "random_state": 0}
    model = DaskHistGBDTClassifier(12, early_stopping=True, validation_fraction=0.3, **settings)
    model.fit(da.from_array(X, 800), y)
    assert log_loss(y, model.predict_proba(rng.normal(size=X.shape))) < 0.85
    assert model.n_estimators_ < 4


def test_rows_that_are_equal_by_chance_are_held_out_singly(rng, monkeypatch):
    monkeypatch.setattr(_samples, "MAX_SAMPLE_CELLS", 600)
    X = rng.integers(0, 8, (N, 1))
    y = rng.random(N) < 0.1 + 0.8 * (X[:, 0] % 2)
    model = DaskHistGBDTClassifier(3, learning_rate=0.7, early_stopping=True, random_state=0)
    assert model.fit(da.from_array(X, 400), y).validation_score_[-1] > -0.45


def test_a_log_link_predicts_the_total(rng):
    X, weights = pd.DataFrame({"x": rng.normal(size=N)}), rng.random(N)
    y = rng.gamma(0.5, np.exp(X.x))
    model = fit(X, y, weights, loss="gamma", learning_rate=0.3, early_stopping=True)
    assert weights @ model.predict(X) == pytest.approx(weights @ y)


def test_robust_losses_reach_a_far_group(rng):
    def cauchy(y, scores):
        errors = scores - y
        return errors / (1 + errors**2), (1 - errors**2) / (1 + errors**2) ** 2

    X = pd.DataFrame({"x": rng.integers(0, 10, N)})
    y = 1000 * (X.x == 9) + rng.normal(size=N)
    assert assert_same_model(X, y, loss="huber").score(X, y) > 0.99
    y = X.x + rng.normal(size=N)
    assert fit(X, y, loss=cauchy, n_estimators=6).score(X, y) > 0.85


def test_validation_rows_on_another_scale_are_refused(rng):
    raw = pd.DataFrame(rng.normal(500, 100, (N, 3)))
    X, y, model = (raw - 500) / 100, raw[0], DaskHistGBDTRegressor(1)
    model.fit(lazy(X), y, X_val=lazy(X + 1), y_val=y)
    with pytest.raises(ValueError, match=r"In X_val.*another scale"):
        model.fit(lazy(X), y, X_val=lazy(raw), y_val=y)


def test_labels_that_are_nearly_all_distinct_warn():
    X = pd.DataFrame({"x": np.arange(24)})
    with pytest.warns(UserWarning, match="regressor"):
        DaskHistGBDTClassifier(1).fit(lazy(X), X.x)


def persist_and_wait(collection):
    wait(persisted := collection.persist())
    return persisted


@pytest.mark.parametrize("method", ["p2p", "tasks", "disk"])
def test_separate_runs_of_a_shuffle_are_refused(rng, method):
    left = pd.DataFrame({"key": np.arange(90), "x": rng.random(90)})
    right = pd.DataFrame({"key": np.arange(90), "y": left.x})
    frame = lazy(left).merge(lazy(right), on="key", shuffle_method=method, broadcast=False)
    # On Python 3.11, Dask can deadlock if this thread and the scheduler's optimise graphs at once.
    X, y, whole = map(persist_and_wait, (frame[["x"]], frame.y, frame))
    arrays = frame[["x"]].to_dask_array(), frame.y.to_dask_array()
    for pair in ((X, y), (X, np.zeros(90)), arrays):
        with pytest.raises(ValueError, match="same sort, shuffle or merge"):
            fit(*pair)
    model = fit(whole[["x"]].to_dask_array(), whole.y, n_estimators=1)
    assert model.score(left[["x"]].to_numpy(), left.x) > 0.8


def test_a_frame_that_dask_has_sorted_is_not_paired_with_an_unsorted_target(rng):
    X = pd.DataFrame({"x": rng.random(90)}).sample(frac=1, random_state=0)
    for y in (X.x, X.x.to_numpy(), da.from_array(X.x.to_numpy())):
        with pytest.raises(ValueError, match="from_pandas"):
            fit(lazy(X), y)
    for pair in ((dd.from_pandas(X, 3, sort=False), X.x), (lazy(X), lazy(X.x).to_dask_array())):
        assert fit(*pair).score(X, X.x) > 0.8


def test_the_schema_knows_the_missing_values_of_every_partition(rng):
    X = pd.DataFrame(rng.normal(size=(N, 3)), columns=list("abc"))
    X.loc[0, "a"] = X.loc[N - 1, "c"] = np.nan
    model = DaskHistGBDTRegressor(**SETTINGS).fit(lazy(X), lazy(X.b))
    assert model._model.schema.missing_columns.tolist() == [0, 2]
