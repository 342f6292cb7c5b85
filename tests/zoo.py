"""One fitted model of every kind, on a table with every kind of column."""

import functools

import numpy as np
import pandas as pd
import pytest
from survival_checks import as_records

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


def widen_table(X, signal, seed=0):
    """Add columns that, with the table's own, call for every kind of derived column."""
    rng, n_rows = np.random.default_rng(seed + 1), len(X)
    hours = 24 * rng.permutation(n_rows) * (1 + seed) + rng.integers(0, 24, n_rows)
    words = [*ODD_TEXTS, "stale", "Fresh", "not good", *(f"word{at}" for at in range(9 + seed))]
    added = pd.DataFrame(
        {
            "sent": pd.Timestamp("2001-01-01") + pd.to_timedelta(hours, unit="h"),
            "price": rng.normal(size=n_rows).round(2),
            "review": [" ".join(rng.choice(words, 5)) for _ in range(n_rows)],
        }
    )
    signal = signal + 2 * (added.sent.dt.day_of_week > 4) + 2 * added.review.str.contains("stale")
    signal = signal + 2 * added.price * X["size"].fillna(0)
    added = added.mask(rng.random(added.shape) < 0.06)
    return pd.concat([added, X], axis=1), signal.to_numpy(float)


def make_targets(signal):
    return {
        "two": np.array(["it's low", "高"])[(signal > 2.5).astype(int)],
        "three": np.digitize(signal, [1.5, 3]) * 10,
        "amount": np.exp(signal / 3),
        "amounts": np.c_[signal, signal**2],
        "flags": np.c_[signal > 2, signal % 1 > 0.5],
        "grades": np.digitize(signal, [1.5, 3]),
        "outcomes": as_records(signal % 1 > 0.3, np.exp(-signal / 3).round(2)),
    }


COSTS = [[0, 1, 4], [1, 0, 1], [3, 1, 0]]
KINDS = ["statistics", "combinations", "calendar", "text", "arithmetic", "linear"]
_MEMBER = {"weight": 1, "n_estimators": 1, "learning_rate_factor": 1}
#: With these parameters, HistGBDT averages two members on the result of `widen_table`.
AVERAGE = {
    "n_estimators": 21,
    "learning_rate": 0.5,
    "max_depth": 5,
    "preset": [
        _MEMBER | {"preset": "forest", "derived_features": KINDS, "weight": 3, "n_estimators": 2},
        _MEMBER | {"preset": "usual", "derived_features": []},
    ],
    "derived_features": KINDS,
    "text_features": ["review"],
    "categorical_method": "ordered",
}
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
    "optimal": (tl.OptimalTreeClassifier(max_work=0.05), "three"),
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
    "hist": (tl.HistGBDTClassifier(learning_rate=0.5, categorical_method="ordered"), "two"),
    "hist-vectors": (tl.HistGBDTClassifier(learning_rate=0.5), "three"),
    "hist-amounts": (tl.HistGBDTRegressor(8), "amounts"),
    "hist-derived": (tl.HistGBDTRegressor(**AVERAGE), "grades"),
    "hist-derived-three": (tl.HistGBDTClassifier(**AVERAGE), "three"),
    "hist-offset": (tl.HistGBDTRegressor(4, loss="gamma", offset="size"), "amount"),
    "hist-quantiles": (tl.HistGBDTRegressor(3, loss="quantile", quantile=[0.6, 0.4]), "amount"),
    "hist-labels": (tl.HistGBDTClassifier(3), "flags"),
    "ranker": (tl.HistGBDTRanker(4), "grades"),
    "cox": (tl.HistGBDTSurvival(4), "outcomes"),
    "aft": (tl.HistGBDTSurvival(4, loss="aft"), "outcomes"),
    "survival-forest": (tl.RandomSurvivalForest(3, max_depth=4), "outcomes"),
    "quantile-forest": (tl.QuantileForestRegressor(4, max_depth=4), "amount"),
    "isolation": (tl.IsolationForest(n_estimators=12, contamination=0.3), "amount"),
    "deep": (tl.DeepForestClassifier(n_estimators=4, max_layers=2), "three"),
}
NAMES = list(_RECIPES)
#: These models predict with one layer of trees, and so can be exported.
FLAT = [name for name in NAMES if name not in ("deep", "quantile-forest")]
#: These models add up the values of their trees.
SUMS = [name for name in FLAT if not name.startswith(("rules", "c50-trials", "ada-amount"))]
#: These models consist of trees, and not of rules.
TREES = [name for name in NAMES if not name.startswith("rules")]


@functools.cache
def fitted(name):
    (X, signal), (model, target) = make_table(), _RECIPES[name]
    seed = {"random_state": 0} if "random_state" in model.get_params() else {}
    if name.startswith("hist-derived"):
        X, signal = widen_table(X, signal)
    if name == "hist-offset":
        # An offset may be missing only at prediction.
        X = X.fillna({"size": 0})
    return fit(model.set_params(**seed), X, make_targets(signal)[target])


def fit(model, X, y):
    """Fit a model. A ranker gets queries of ten rows."""
    is_ranker = isinstance(model, tl.HistGBDTRanker)
    return model.fit(X, y, groups=np.arange(len(X)) // 10) if is_ranker else model.fit(X, y)


def each_model(names):
    return pytest.mark.parametrize("model", names, indirect=True)


def new_rows(n_rows=150, model=None):
    """Return so many training rows, followed by as many rows that training did not see.

    They have the columns of `widen_table` if `model` was fitted on those.
    """
    tables = [make_table(), make_table(n_rows, 1)]
    if model is not None and "review" in model.feature_names_in_:
        tables = [widen_table(*table, seed) for seed, table in enumerate(tables)]
    return pd.concat([X[:n_rows].astype({"day": float}) for X, _ in tables], ignore_index=True)


def probabilities(model, X):
    found = model.predict_proba(X)
    return np.hstack(found) if isinstance(found, list) else found


def exported_probabilities(model, X):
    """Return `probabilities` as SQL and ONNX give them, where each label has two classes."""
    found = model.predict_proba(X)
    if isinstance(found, list) or model.predict(X[:1]).ndim == 1:
        return probabilities(model, X)
    return np.dstack([1 - found, found]).reshape(len(X), -1)
