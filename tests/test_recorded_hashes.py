"""Fresh models, their predictions and their exports are those of release 0.1.0, bit for bit.

The hashes hold for one platform and one version of NumPy, and the tests skip elsewhere.
``python tests/test_recorded_hashes.py`` records them with the treelearn that is imported.
"""

import functools
import hashlib
import json
import platform
import re
import warnings
from pathlib import Path

import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zoo
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold

import treelearn as tl
from treelearn.dask import DaskHistGBDTClassifier, DaskHistGBDTRegressor

RECORD = Path(__file__).with_name("recorded_hashes.json")
PLATFORM = f"{platform.system()} {platform.machine()} NumPy {np.__version__}"


def pseudo_huber(y, scores):
    scale = np.sqrt(1 + (scores - y) ** 2)
    return (scores - y) / scale, 1 / scale**3


Hist, HistR = tl.HistGBDTClassifier, tl.HistGBDTRegressor
SMALL = {"n_estimators": 4, "max_depth": 5}
#: Each recipe is an estimator, a target, and the options of `fit_recipe`.
RECIPES = {
    **{name: (model, target, "") for name, (model, target) in zoo._RECIPES.items()},
    "hist-tuned": (Hist(), "two", "weights"),
    "hist-tuned-copies": (HistR(), "amount", "copies"),
    "hist-tuned-large": (Hist(learning_rate=0.1, max_depth=3), "three", "large"),
    "hist-tuned-validated": (HistR(learning_rate=0.3, subsample=0.7), "amount", "validation"),
    "hist-tuned-quantile": (HistR(loss="quantile", quantile=0.8, learning_rate=0.4), "amount", ""),
    "hist-tuned-warm": (Hist(learning_rate=0.5), "three", "warm"),
    "hist-warm-other-rows": (HistR(6, categorical_method="ordered"), "amount", "warm other"),
    "hist-stopped": (Hist(60, early_stopping=True, learning_rate=0.6), "three", "weights"),
    "hist-scored": (Hist(30, early_stopping=True, scoring="accuracy"), "two", ""),
    "hist-goss": (Hist(9, subsample=0.4, sampling_method="gradient"), "two", "large"),
    "hist-oblivious": (HistR(6, grow_policy="oblivious", loss="tweedie"), "amount", "weights"),
    "hist-huber": (HistR(6, loss="huber", monotonic_cst={"size": 1}), "amount", ""),
    "hist-absolute": (HistR(6, loss="absolute_error", interaction_cst="pairwise"), "amounts", ""),
    "hist-custom": (HistR(6, loss=pseudo_huber), "amount", "warm validation"),
    "hist-custom-tuned": (HistR(loss=pseudo_huber, learning_rate=0.5), "amount", ""),
    "hist-sparse": (Hist(8), "three", "sparse"),
    "gbdt-poisson": (tl.GBDTRegressor(5, loss="poisson", subsample=0.8), "amount", "warm"),
    "gbdt-large": (tl.GBDTClassifier(4, min_split_gain=1.0), "two", "large weights"),
    "rgf-warm": (tl.RGFClassifier(max_total_leaves=20, loss="exponential"), "two", "warm"),
    "cart-cv": (tl.CARTClassifier(ccp_alpha="cv"), "three", "weights"),
    "cart-splitter": (tl.CARTRegressor(ccp_alpha="cv", cv=KFold(3)), "amount", ""),
    "cart-large": (tl.CARTClassifier(criterion="entropy", max_depth=12), "three", "large"),
    "cart-absolute": (tl.CARTRegressor(criterion="absolute_error", max_depth=4), "amount", ""),
    "c45-large": (tl.C45Classifier(pruning="reduced_error"), "two", "large"),
    "c50-winnow": (tl.C50Classifier(winnow=True), "three", "weights"),
    "forest-warm": (tl.RandomForestClassifier(3, oob_score=True), "three", "warm weights"),
    "forest-large": (tl.RandomForestRegressor(2, min_samples_leaf=3), "amount", "large"),
    "forest-sparse": (tl.RandomForestClassifier(3), "two", "sparse"),
    "deep-splitter": (tl.DeepForestRegressor(**SMALL, max_layers=2, cv=KFold(3)), "amount", ""),
    "deep-copies": (tl.DeepForestClassifier(**SMALL, max_layers=2), "two", "copies"),
    "scanner": (tl.MultiGrainedScanner(window_sizes=[3], **SMALL), "two", "sparse"),
    "encoder": (tl.CatEncoder(counts=True, combinations="pairs"), "three", "weights"),
    "encoder-folds": (tl.CatEncoder(scheme="kfold"), "amount", "weights"),
    "encoder-splitter": (tl.CatEncoder(scheme="kfold", cv=KFold(3)), "two", ""),
    "dask": (DaskHistGBDTClassifier(learning_rate=0.9, n_iter_no_change=2), "three", "dask"),
    "dask-quantile": (DaskHistGBDTRegressor(3, loss="quantile", subsample=0.8), "amount", "dask"),
    "dask-custom": (DaskHistGBDTRegressor(3, loss=pseudo_huber), "amount", "dask weights"),
}


def fit_recipe(name):
    """Return the fitted model, new rows for it, and a transformer's training output."""
    model, target, options = RECIPES[name]
    model = clone(model)
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    (X, signal), rows, extra = (
        zoo.make_table(6000 if "large" in options else 900),
        zoo.new_rows(20),
        {},
    )
    y = zoo._targets(signal)[target]
    if "copies" in options:
        X, y = pd.concat([X, X[:300]], ignore_index=True), np.r_[y, y[:300]]
    if "sparse" in options:
        X = np.c_[signal, np.random.default_rng(0).poisson(0.2, (len(y), 7))]
        X = scipy.sparse.csr_array(X.round(1))
        rows = X[:40]
    if "weights" in options:
        extra["sample_weight"] = np.random.default_rng(0).integers(0, 4, len(y)) * 0.7
    if "validation" in options:
        X_val, signal = zoo.make_table(300, 2)
        extra |= {"X_val": X_val, "y_val": zoo._targets(signal)[target]}
    if not hasattr(model, "predict"):
        return model, rows, model.fit_transform(X, y, **extra)
    if "dask" in options:
        with distributed.Client(processes=False, dashboard_address=None):
            return model.fit(dd.from_pandas(X, npartitions=3), y, **extra), rows, None
    model.fit(X, y, **extra)
    if "warm" in options:
        size = "max_total_leaves" if hasattr(model, "max_total_leaves") else "n_estimators"
        n_more = model.n_estimators_ if getattr(model, size) == "auto" else getattr(model, size)
        X, y = (X[:700], y[:700]) if "other" in options else (X, y)
        model.set_params(warm_start=True, **{size: n_more + 5}).fit(X, y, **extra)
    return model, rows, None


def canonical(value):
    """Return text that differs whenever two values do."""
    if isinstance(value, dict):
        return str(sorted((key, canonical(each)) for key, each in value.items()))
    if isinstance(value, list | tuple):
        return str(list(map(canonical, value)))
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return canonical(value.tolist())
        return f"{value.dtype.str}{value.shape}{hashlib.sha1(value.tobytes()).hexdigest()}"
    return getattr(value, "__name__", None) or repr(value)


def predict_by_row(model, rows):
    predictor = tl.RowPredictor(model)
    rows = rows.to_dict("records") if isinstance(rows, pd.DataFrame) else rows.toarray().tolist()
    methods = [predictor.predict] + [predictor.predict_proba] * is_classifier(model)
    return [method(row) for method in methods for row in rows]


def hash_recipe(name):
    model, rows, transformed = fit_recipe(name)
    results = {
        "state": model.__getstate__,
        "fit_transform": lambda: transformed,
        "importances": lambda: getattr(model, "feature_importances_", None),
        "shap": lambda: tl.shap_values(model, rows).values,
        "text": lambda: tl.export_text(model),
        "rules": lambda: tl.export_rules(model),
        "graphviz": lambda: tl.export_graphviz(model),
        "describe": lambda: re.sub(r"<function [^,)\n]*", "", str(tl.describe(model))),
        "row": lambda: predict_by_row(model, rows),
        "sql": lambda: tl.export_sql(model, "t", dialect="duckdb"),
        "sqlite": lambda: tl.export_sql(model, "t", dialect="sqlite"),
        "onnx": lambda: tl.export_onnx(model).SerializeToString(),
    }
    for method in ("predict", "predict_proba", "decision_function", "apply", "transform"):
        if hasattr(model, method):
            results[method] = functools.partial(getattr(model, method), rows)
    hashes = {}
    for key, find in results.items():
        try:
            hashes[key] = hashlib.sha1(canonical(find()).encode()).hexdigest()[:10]
        except ValueError:
            hashes[key] = "refused"
    return hashes


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", RECIPES)
def test_a_fresh_model_has_the_recorded_hashes(name):
    recorded = json.loads(RECORD.read_text())
    if recorded["platform"] != PLATFORM:
        pytest.skip(f"The hashes were recorded on {recorded['platform']}.")
    assert hash_recipe(name) == recorded[name]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    record = {"platform": PLATFORM} | {name: hash_recipe(name) for name in RECIPES}
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in record.items())
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
