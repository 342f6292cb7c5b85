"""Add the stored models and results that the current format lacks. No file is ever replaced.

``format<N>/`` has each recipe's model as a pickle and as a saved file, and its predictions as JSON.
Its subfolders hold the following:

- ``warm/`` has the results of a warm start, for each model that allows one.
- ``known/`` has the vectors of training rows, for each model that recognises those by fingerprint.
- ``imported/`` has the models of other libraries that ``foreign_recipes.py`` describes.
- ``pipelines/`` has scikit-learn's pipelines and wrappers, as pickles, files and predictions.
- ``wrapped/`` has pickles of a `RowPredictor` and of a Dask estimator.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from foreign_learner import NearestMean
from foreign_recipes import add_imported
from pipeline_recipes import PIPELINES

import treelearn as tl
from treelearn._base import STATE_VERSION

SMALL = {"n_estimators": 2, "max_depth": 3}
TUNED = {"learning_rate": 0.7, "max_depth": 3, "categorical_method": "ordered", "random_state": 0}
RECIPES = {
    "id3": (tl.ID3Classifier(max_depth=2), "class"),
    "c45": (tl.C45Classifier(), "class"),
    "c50": (tl.C50Classifier(n_estimators=2, soft_thresholds=True), "class"),
    "c50-gains": (tl.C50Classifier(n_estimators=3, early_stopping=False), "class"),
    "c50-rules": (tl.C50Classifier(rules=True), "class"),
    "cart": (tl.CARTClassifier(), "class"),
    "cart-regressor": (tl.CARTRegressor(max_depth=3), "amount"),
    "optimal": (tl.OptimalTreeClassifier(max_depth=2), "class"),
    "forest": (tl.RandomForestClassifier(18), "class"),
    "extra-trees": (tl.ExtraTreesRegressor(**SMALL), "amount"),
    "adaboost": (tl.AdaBoostClassifier(n_estimators=3), "class"),
    "adaboost-regressor": (tl.AdaBoostRegressor(n_estimators=3), "amount"),
    "gbdt": (tl.GBDTRegressor(loss="poisson", **SMALL), "amount"),
    "hist": (tl.HistGBDTClassifier(learning_rate=1.0, max_depth=3), "class"),
    "rgf": (tl.RGFClassifier(max_total_leaves=8), "class"),
    "deep-forest": (tl.DeepForestClassifier(max_layers=2, **SMALL), "class"),
    "scanner": (tl.MultiGrainedScanner(window_sizes=[3], **SMALL), "class"),
    "encoder": (tl.CatEncoder(counts=True, combinations=[["shop", "joined"]]), "class"),
    "gbdt-subsampled": (tl.GBDTClassifier(subsample=0.5, max_features=0.5, **SMALL), "class"),
    "hist-ordered": (tl.HistGBDTRegressor(categorical_method="ordered", **SMALL), "amount"),
    "forest-out-of-bag": (tl.RandomForestRegressor(20, max_depth=2, oob_score=True), "amount"),
    "adaboost-c45": (tl.AdaBoostClassifier(tl.C45Classifier(max_depth=2), n_estimators=3), "class"),
    "adaboost-foreign": (tl.AdaBoostClassifier(NearestMean(), n_estimators=3), "class"),
    "deep-forest-layers": (
        tl.DeepForestRegressor(n_estimators=4, max_depth=3, max_layers=2, random_state=1),
        "amount",
    ),
    "text": (tl.CARTRegressor(max_depth=6, monotonic_cst={"grade": 1}), "amount"),
    "tuple-labels": (tl.CARTRegressor(max_depth=3), "amount"),
    "hist-average": (tl.HistGBDTRegressor(text_features=["review"], **TUNED), "sales"),
    "hist-offset": (tl.HistGBDTRegressor(loss="poisson", offset="size", **SMALL), "amount"),
    "hist-quantiles": (
        tl.HistGBDTRegressor(loss="quantile", quantile=[0.9, 0.1, 0.5], **SMALL),
        "amount",
    ),
    "hist-labels": (tl.HistGBDTClassifier(**SMALL), "labels"),
    "ranker": (tl.HistGBDTRanker(**SMALL), "grade"),
    "survival-cox": (tl.HistGBDTSurvival(**SMALL), "outcome"),
    "survival-aft": (tl.HistGBDTSurvival(loss="aft", **SMALL), "outcome"),
    "survival-forest": (tl.RandomSurvivalForest(**SMALL), "outcome"),
    "isolation": (tl.IsolationForest(n_estimators=4, max_samples=32, contamination=0.3), "amount"),
    "quantile-forest": (tl.QuantileForestRegressor(quantile=[0.1, 0.5], **SMALL), "amount"),
    "forest-samples": (tl.RandomForestClassifier(class_weight="balanced", **SMALL), "class"),
}
#: `save` refuses these models, so they are stored only as pickles.
PICKLE_ONLY = {"adaboost-foreign"}
WARM_STARTED = [name for name, (model, _) in RECIPES.items() if hasattr(model, "warm_start")]
WITH_KNOWN_ROWS = ["deep-forest", "deep-forest-layers", "scanner"]
N_TRAINING_ROWS = 240
#: The means of recurring days are derived only from two years of dates.
N_DAYS = 840


def make_table(rows):
    """Return a table and its targets, made by arithmetic so that no random generator matters."""
    X = pd.DataFrame(
        {
            "size": rows * 37 % 101 / 10,
            "shop": [f"shop {each}" for each in rows * 5 % 7 + (rows > 290)],
            "day": pd.Categorical(rows // 3 % 5),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rows * 11 % 31, unit="D"),
        }
    )
    amount = X["size"].to_numpy() + 5 * ((rows * 5 % 7 + rows // 3 % 5) % 2) + rows * 11 % 31 / 9
    targets = {"amount": amount, "class": np.array(["a", "b", "c"])[np.digitize(amount, [7, 11])]}
    targets["labels"], targets["grade"] = np.c_[amount > 9, rows % 7 > 3], amount // 5
    targets["is_large"] = amount > 9
    targets["outcome"] = pd.DataFrame({"event": rows % 4 > 0, "time": (20 - amount).round()})
    return X.mask(np.add.outer(rows, range(4)) % 17 == 0), targets


def make_sales(rows):
    """Return a table and a target that call for every kind of derived column."""
    X, targets = make_table(rows)
    price, is_stale = rows * 53 % 97 / 10, rows * rows % 11 < 4
    sent = pd.Timestamp("2020-01-01 09:00", tz="UTC") + pd.to_timedelta(rows, unit="D")
    X = X.assign(price=price, sent=sent.tz_convert("Europe/Oslo"))
    X["review"] = [
        f"item {row % 13} was {'stale' if is_stale[at] else 'fine'} on visit {row % 19}"
        for at, row in enumerate(rows)
    ]
    sales = targets["amount"] + 4 * is_stale + 4 * (sent.day_of_week.to_numpy() > 4)
    return X, {"sales": sales + (price - 5) * (X["size"].fillna(5).to_numpy() - 5) / 2}


def fit_recipe(model, name):
    """Fit a model on the training rows of a recipe. A ranker gets queries of eight rows."""
    is_sales = name == "hist-average"
    X, targets = (
        make_sales(np.arange(N_DAYS)) if is_sales else make_table(np.arange(N_TRAINING_ROWS))
    )
    queries = {"groups": np.arange(len(X)) // 8} if name == "ranker" else {}
    return model.fit(respell(X, name), targets[RECIPES[name][1]], **queries)


def respell(X, name, *, is_new=False):
    """Return the table in the form that a recipe takes. New rows also differ in case and spaces."""
    if name == "tuple-labels":
        return X.set_axis([("column", at) for at in range(X.shape[1])], axis=1)
    if name == "hist-offset":
        return X.assign(size=X["size"] / 10).fillna({} if is_new else {"size": 0})
    if name != "text":
        return X
    return X.assign(
        size=X["size"].map("{:.1f}".format).replace("nan", "?"),
        shop=" " + X["shop"].str.upper() if is_new else X["shop"],
        joined=X["joined"].dt.strftime("%Y-%m-%d"),
        grade=pd.cut(X["size"], [-1, 2, 5, 8, 11], labels=["low", "fair", "good", "top"]),
    ).iloc[:, ::-1]


def predict_new_rows(model, name=None):
    """Return the predictions for rows that the model has not seen, in a form that JSON takes."""
    X = respell(make_table(np.arange(280, 300))[0], name, is_new=True)
    if name == "hist-average":
        X = make_sales(np.arange(N_DAYS, N_DAYS + 20))[0]
    if hasattr(model, "predict_survival"):
        survival = model.predict_survival(X, [5, 10, 15])
        return {"numbers": model.predict(X).tolist(), "survival": survival.tolist()}
    if hasattr(model, "score_samples"):
        return {"labels": model.predict(X).tolist(), "numbers": model.score_samples(X).tolist()}
    if not hasattr(model, "predict"):
        found = np.asarray(model.transform(X))
        return {
            "numbers": found[:, [not isinstance(cell, pd.Timestamp) for cell in found[0]]]
            .astype(float)
            .tolist()
        }
    if not hasattr(model, "predict_proba"):
        return {"numbers": model.predict(X).tolist()}
    probabilities = np.asarray(model.predict_proba(X))
    return {"labels": model.predict(X).tolist(), "numbers": probabilities.tolist()}


def warm_start(model, name):
    """Grow a stored model further on its training table, and return its new results."""
    if hasattr(model, "max_total_leaves"):
        model.set_params(max_total_leaves=model.max_total_leaves + 8)
    else:
        model.set_params(n_estimators=getattr(model, "n_estimators_", model.n_estimators) + 4)
    fit_recipe(model.set_params(warm_start=True), name)
    scores = [each for each in ("train_score_", "oob_score_") if hasattr(model, each)]
    return predict_new_rows(model, name) | {
        each: np.ravel(getattr(model, each)).tolist() for each in scores
    }


def transform_known_rows(model):
    return {"numbers": model.transform(make_table(np.arange(8))[0]).tolist()}


def add(path, contents):
    """Write bytes, or anything else as JSON, unless the file exists."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        is_bytes = isinstance(contents, bytes)
        path.write_bytes(contents if is_bytes else json.dumps(contents).encode() + b"\n")


def main():
    from treelearn.dask import DaskHistGBDTRegressor

    def unpickle(name):
        return pickle.loads((folder / f"{name}.pickle").read_bytes())

    folder = Path(__file__).with_name(f"format{STATE_VERSION}")
    X, targets = make_table(np.arange(N_TRAINING_ROWS))
    for name, (model, _) in RECIPES.items():
        if not (folder / f"{name}.json").exists():
            add(folder / f"{name}.pickle", pickle.dumps(fit_recipe(model, name)))
            if name not in PICKLE_ONLY:
                tl.save(model, folder / f"{name}.treelearn")
            add(folder / f"{name}.json", predict_new_rows(model, name))
    for name in WARM_STARTED:
        add(folder / "warm" / f"{name}.json", warm_start(unpickle(name), name))
    for name in WITH_KNOWN_ROWS:
        add(folder / "known" / f"{name}.json", transform_known_rows(unpickle(name)))
    add_imported(folder / "imported", add, X, targets, make_table(np.arange(280, 300))[0])
    for name, (model, target) in PIPELINES.items():
        if not (path := folder / "pipelines" / f"{name}.json").exists():
            add(path, predict_new_rows(model.fit(X, targets[target])))
            add(path.with_suffix(".pickle"), pickle.dumps(tl.FrozenPipeline(model)))
            tl.save(model, path.with_suffix(".treelearn"))
    add(folder / "wrapped/row-predictor.pickle", pickle.dumps(tl.RowPredictor(unpickle("cart"))))
    booster = DaskHistGBDTRegressor(**SMALL, random_state=0).fit(X, targets["amount"])
    add(folder / "wrapped/dask.pickle", pickle.dumps(booster))
    add(folder / "wrapped/dask.json", predict_new_rows(booster))


if __name__ == "__main__":
    main()
