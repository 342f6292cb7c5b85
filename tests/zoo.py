"""One fitted model of every kind, on a table with every kind of column."""

import functools

import numpy as np
import pandas as pd
import pytest

import treelearn as tl

ODD_TEXTS = [
    "it's",
    'a "b"',
    "c\\d\\",
    "--;",
    "<script>&amp;",
    "$x$",
    "two\nlines",
    "北京",
    "",
    " ",
]
ODD_NAME = 'we\'ird "名" \\ --; <script> $x$\nname'


def make_table(n_rows=900, seed=0):
    """Return a table and a signal. Any seed but 0 adds categories that training did not see."""
    rng = np.random.default_rng(seed)
    shop, odd, day = (rng.integers(0, n + bool(seed), n_rows) for n in (40, len(ODD_TEXTS), 6))
    days, size = rng.integers(0, 400, n_rows), rng.normal(size=n_rows).round(2)
    X = pd.DataFrame(
        {
            "size": size,
            "shop": [f"shop {each}" for each in shop],
            ODD_NAME: np.array([*ODD_TEXTS, "new"])[odd],
            "day": pd.Categorical(day * 10),
            "joined": pd.Timestamp("1969-10-01") + pd.to_timedelta(days * 86_400_250, unit="ms"),
            "member": pd.array(rng.random(n_rows) < 0.5, "boolean"),
            "visits": pd.array(rng.integers(0, 5, n_rows), "Int64"),
            "empty": np.nan,
        }
    )
    signal = size + np.sin(shop) + odd % 2 + (days > 200) + X.member + 2 * ((day + X.visits) % 2)
    signal = 2 * (odd % 3 == 1) - 0.7 + signal.to_numpy(float) + rng.normal(0, 0.3, n_rows)
    return X.mask(rng.random(X.shape) < 0.06), signal


def _targets(signal):
    return {
        "two": np.array(["it's low", "高"])[(signal > 2.5).astype(int)],
        "three": np.digitize(signal, [1.5, 3]) * 10,
        "amount": np.exp(signal / 3),
        "amounts": np.c_[signal, signal**2],
        "flags": np.c_[signal > 2, signal % 1 > 0.5],
    }


COSTS = [[0, 1, 4], [1, 0, 1], [3, 1, 0]]
_RECIPES = {
    "id3": (tl.ID3Classifier(), "three"),
    "id3-binned": (tl.ID3Classifier(discretization="quantile", max_depth=4), "two"),
    "c45": (tl.C45Classifier(pruning=None, min_samples_leaf=8), "three"),
    "c45-branch": (tl.C45Classifier(missing="branch"), "two"),
    "c45-laplace": (tl.C45Classifier(laplace=True), "two"),
    "c50": (tl.C50Classifier(), "two"),
    "c50-soft": (tl.C50Classifier(soft_thresholds=True), "three"),
    "c50-costs": (tl.C50Classifier(cost_matrix=COSTS), "three"),
    "c50-trials": (
        tl.C50Classifier(n_estimators=3, cost_matrix=COSTS, early_stopping=False),
        "three",
    ),
    "rules": (tl.C50Classifier(rules=True, missing="branch"), "three"),
    "rules-trials": (tl.C50Classifier(rules=True, n_estimators=3, early_stopping=False), "two"),
    "cart": (tl.CARTClassifier(), "three"),
    "cart-leaf": (tl.CARTClassifier(min_samples_split=10_000), "two"),
    "cart-amount": (tl.CARTRegressor(), "amount"),
    "cart-flags": (tl.CARTClassifier(max_depth=4), "flags"),
    "forest": (tl.RandomForestClassifier(6), "two"),
    "forest-hard": (tl.RandomForestClassifier(6, voting="hard", min_samples_leaf=5), "three"),
    "extra-amounts": (tl.ExtraTreesRegressor(3, max_depth=6), "amounts"),
    "ada": (tl.AdaBoostClassifier(n_estimators=12), "three"),
    "ada-two": (tl.AdaBoostClassifier(n_estimators=12), "two"),
    "ada-amount": (tl.AdaBoostRegressor(n_estimators=8), "amount"),
    "gbdt": (tl.GBDTClassifier(5), "three"),
    "gbdt-gamma": (tl.GBDTRegressor(5, loss="gamma"), "amount"),
    "rgf": (tl.RGFClassifier(max_total_leaves=40), "three"),
    "rgf-amount": (tl.RGFRegressor(max_total_leaves=40), "amount"),
    "hist": (tl.HistGBDTClassifier(learning_rate=0.5), "two"),
    "hist-vectors": (tl.HistGBDTClassifier(learning_rate=0.5), "three"),
    "hist-amounts": (tl.HistGBDTRegressor(8), "amounts"),
    "deep": (tl.DeepForestClassifier(n_estimators=4, max_layers=2), "three"),
}
NAMES = list(_RECIPES)
#: These models have one layer of trees.
FLAT = [name for name in NAMES if name != "deep"]
#: These models add up the values of their trees.
SUMS = [name for name in FLAT if not name.startswith(("rules", "c50-trials", "ada-amount"))]
#: These models consist of trees, and not of rules.
TREES = [name for name in NAMES if not name.startswith("rules")]


@functools.cache
def fitted(name):
    (X, signal), (model, target) = make_table(), _RECIPES[name]
    seed = {"random_state": 0} if "random_state" in model.get_params() else {}
    return model.set_params(**seed).fit(X, _targets(signal)[target])


def each_model(names):
    return pytest.mark.parametrize("model", names, indirect=True)


def new_rows(n_rows=150):
    """Return so many training rows, followed by as many rows that training did not see."""
    return pd.concat(
        [
            make_table()[0][:n_rows].astype({"day": float}),
            make_table(n_rows, 1)[0].astype({"day": float}),
        ],
        ignore_index=True,
    )


def probabilities(model, X):
    found = model.predict_proba(X)
    return np.hstack(found) if isinstance(found, list) else found
