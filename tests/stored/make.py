"""Add stored models of the current format. Those that exist are never replaced."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import treelearn as tl
from treelearn._base import STATE_VERSION

SMALL = {"n_estimators": 2, "max_depth": 3}
RECIPES = {
    "id3": (tl.ID3Classifier(max_depth=2), "class"),
    "c45": (tl.C45Classifier(), "class"),
    "c50": (tl.C50Classifier(n_estimators=2, soft_thresholds=True), "class"),
    "c50-rules": (tl.C50Classifier(rules=True), "class"),
    "cart": (tl.CARTClassifier(), "class"),
    "cart-regressor": (tl.CARTRegressor(max_depth=3), "amount"),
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
}


def make_table(rows):
    """By arithmetic alone, so that no library's random numbers can change it."""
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
    return X.mask(np.add.outer(rows, range(4)) % 17 == 0), targets


def answer(model):
    X = make_table(np.arange(280, 300))[0]
    if not hasattr(model, "predict"):
        found = np.asarray(model.transform(X))
        return {
            "numbers": found[:, [not isinstance(cell, pd.Timestamp) for cell in found[0]]]
            .astype(float)
            .tolist()
        }
    if not hasattr(model, "predict_proba"):
        return {"numbers": model.predict(X).tolist()}
    return {"labels": model.predict(X).tolist(), "numbers": model.predict_proba(X).tolist()}


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"format{STATE_VERSION}")
    folder.mkdir(exist_ok=True)
    X, targets = make_table(np.arange(240))
    for name, (model, target) in RECIPES.items():
        if not (folder / f"{name}.json").exists():
            model.fit(X, targets[target])
            tl.save(model, folder / f"{name}.treelearn")
            (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
            (folder / f"{name}.json").write_text(json.dumps(answer(model)) + "\n")
