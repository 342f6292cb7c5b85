"""Tables on which other libraries' models are trained, and comparisons with those models."""

import functools

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

CATEGORICAL = ["shop", "side", "floor"]
SHOPS = [f"shop {at}" for at in (3, 1, 4, 15, 9, 2, 6, 5)]


@functools.cache
def make_table(n_rows=500, seed=0):
    """Return a table of numbers and categories with missing cells, and a signal."""
    rng = np.random.default_rng(seed)
    size, price, visits = rng.normal(size=n_rows), rng.random(n_rows), rng.integers(0, 5, n_rows)
    shop, side, floor = (rng.integers(0, n, n_rows) for n in (8, 2, 5))
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.1, np.nan, size),
            "shop": pd.Categorical.from_codes(np.where(rng.random(n_rows) < 0.1, -1, shop), SHOPS),
            "visits": visits,
            "side": pd.Categorical.from_codes(side, ["right", "it's left"]),
            "price": price.round(1),
            "floor": pd.Categorical.from_codes(floor, [30, 10, 20, -5, 0]),
        }
    )
    signal = size + 2 * ((shop + floor) % 2) + side * (shop % 3) + (visits == 0) + X.shop.isna()
    return X, (signal + 2 * (price > 0.5) * (shop < 3) + 2 * X["size"].isna()).to_numpy()


def as_codes(X):
    codes = {name: X[name].cat.codes.where(X[name].notna()) for name in CATEGORICAL}
    return X.assign(**codes).to_numpy(np.float64)


def as_words(X):
    """Return the table with a word in place of each missing category, which CatBoost needs."""
    return X.astype({"shop": object, "side": object, "floor": int}).fillna({"shop": "none"})


def make_target(kind):
    signal = make_table()[1]
    return {
        "two": (signal > 2).astype(int),
        "words": np.where(signal > 2, "it's high", "低"),
        "three": np.digitize(signal, [1.5, 3]),
        "amount": np.exp(signal / 3),
        "signed": signal - 2,
        "fraction": 1 / (1 + np.exp(2 - signal)),
        "amounts": np.c_[signal, signal**2],
        "flags": np.c_[signal > 2, signal % 1 > 0.5].astype(int),
    }[kind]


def near_thresholds(model, X, seed=0):
    """Return an array in which many numbers lie on a threshold of the model, or just beside one."""
    rng, forest, X = np.random.default_rng(seed), model._model.forest, X.copy()
    for column in range(X.shape[1]):
        edges = forest.threshold[(forest.column == column) & np.isfinite(forest.threshold)]
        edges = edges[np.abs(edges) < 1e38]
        narrow = edges.astype(np.float32)
        steps = [np.nextafter(each, side) for each in (edges, narrow) for side in (-np.inf, np.inf)]
        if len(edges):
            rows = rng.random(len(X)) < 0.5
            X[rows, column] = rng.choice(np.concatenate([edges, narrow, *steps]), rows.sum())
    return X


def assert_same(model, original, X, leaves=None, tolerance=1e-12):
    """Compare an imported model with the original, and with the leaves that the original finds."""
    if leaves is not None:
        assert_array_equal(model.apply(X), np.reshape(leaves, (X.shape[0], -1)))
    assert hasattr(model, "predict_proba") == hasattr(original, "predict_proba")
    if not hasattr(original, "predict_proba"):
        assert_allclose(model.predict(X), original.predict(X), tolerance, tolerance)
        return
    assert_allclose(model.predict_proba(X), original.predict_proba(X), tolerance, tolerance)
    expected = np.asarray(original.predict(X))
    assert_array_equal(model.predict(X), expected[:, 0] if expected.shape[1:] == (1,) else expected)
