"""Models of other libraries, which ``make.py`` imports and stores in the subfolder ``imported/``.

Each is there as a pickle, as a saved file, and as the file that its own library wrote. The recorded
predictions are the original's.
"""

import pickle

import treelearn as tl

NAMES = ["xgboost", "lightgbm", "catboost", "catboost-hashed"]
SHOPS = [f"shop {at}" for at in range(7)]


def respell(X, name):
    """Return the table in the form that a library takes."""
    X = X.drop(columns="joined")
    if name.startswith("catboost"):
        return X.astype({"day": float}).fillna({"shop": "none", "day": -1}).astype({"day": int})
    if name == "xgboost":
        # XGBoost refuses an unseen category, and one that is a float.
        X = X.assign(shop=X["shop"].where(X["shop"].isin(SHOPS)), day=X["day"].astype(float))
    return X.astype({"shop": "category"})


def fit_original(name, X, targets):
    import catboost
    import lightgbm
    import xgboost

    is_high = (targets["amount"] > 9).astype(int)
    if name == "xgboost":
        return xgboost.XGBClassifier(n_estimators=2, enable_categorical=True).fit(X, is_high)
    if name == "lightgbm":
        options = {"sigmoid": 0.5, "zero_as_missing": True, "min_data_per_group": 5, "verbose": -1}
        table = X.assign(size=X["size"].mask(X["size"] > 8, 0))
        return lightgbm.LGBMClassifier(n_estimators=3, **options).fit(table, is_high)
    quiet = {"verbose": 0, "allow_writing_files": False}
    model = catboost.CatBoostClassifier(200, 0.3, 4, cat_features=["shop", "day"], **quiet)
    model.fit(X, targets["class"]).shrink(10)
    return model


def add_imported(folder, add, X, targets, new_rows):
    """Write the files that `folder` lacks, through the function `add`."""
    for name in NAMES:
        if not (folder / f"{name}.json").exists():
            folder.mkdir(exist_ok=True)
            table = respell(X, name)
            original = fit_original(name, table, targets)
            getattr(original, "booster_", original).save_model(folder / f"{name}.model")
            model = tl.import_model(original, X=table if name == "catboost" else None)
            tl.save(model, folder / f"{name}.treelearn")
            add(folder / f"{name}.pickle", pickle.dumps(model))
            add(folder / f"{name}.json", original.predict_proba(respell(new_rows, name)).tolist())
