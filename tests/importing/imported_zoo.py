"""One small model of each library, with every kind of column that its import can give."""

import functools

import pytest
from foreign_models import CATEGORICAL, as_words, make_table, make_target
from sklearn import ensemble

from treelearn import import_model

X = make_table()[0]
_NEW = make_table(60, 1)[0].astype({"shop": object, "side": object, "floor": float})
_NEW.loc[::7, "shop"], _NEW.loc[::5, "side"], _NEW.loc[::9, "floor"] = "SHOP 3", None, 7
_NEW.loc[::8, "price"] = None


def _fit_xgboost(kind, table, target, **options):
    cls = getattr(pytest.importorskip("xgboost"), "XGB" + kind)
    model = cls(n_estimators=4, max_depth=3, n_jobs=1, enable_categorical=True, **options)
    return model.fit(table, make_target(target))


def _fit_lightgbm(kind, target, **options):
    cls = getattr(pytest.importorskip("lightgbm"), "LGBM" + kind)
    model = cls(n_estimators=4, num_leaves=8, min_data_per_group=5, n_jobs=1, verbose=-1, **options)
    return model.fit(X, make_target(target))


def _fit_catboost(kind, target, n_trees, **options):
    cls = getattr(pytest.importorskip("catboost"), "CatBoost" + kind)
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    model = cls(n_trees, depth=4, cat_features=CATEGORICAL, **quiet, **options)
    return model.fit(as_words(X), make_target(target))


_RECIPES = {
    "xgboost": lambda: _fit_xgboost("Classifier", X, "three"),
    "xgboost-labels": lambda: _fit_xgboost("Classifier", X, "flags"),
    "xgboost-hinge": lambda: _fit_xgboost("Classifier", X, "two", objective="binary:hinge"),
    "xgboost-missing": lambda: _fit_xgboost(
        "Regressor", X.drop(columns=CATEGORICAL), "fraction", missing=0, objective="reg:logistic"
    ),
    "lightgbm": lambda: _fit_lightgbm("Classifier", "words", sigmoid=0.5),
    "lightgbm-ova": lambda: _fit_lightgbm("Classifier", "three", objective="multiclassova"),
    "lightgbm-zeros": lambda: _fit_lightgbm(
        "Regressor", "signed", zero_as_missing=True, reg_sqrt=True
    ),
    # CatBoost combines categories only in a model of 200 trees or more, which is then cut short.
    "catboost": lambda: _shrink(_fit_catboost("Classifier", "words", 200, learning_rate=0.3)),
    "catboost-nested": lambda: _fit_catboost(
        "Regressor", "amount", 3, grow_policy="Lossguide", loss_function="RMSEWithUncertainty"
    ),
    "forest": lambda: ensemble.RandomForestClassifier(3, max_depth=4, random_state=0).fit(
        X.drop(columns=CATEGORICAL), make_target("words")
    ),
    "histogram": lambda: ensemble.HistGradientBoostingRegressor(loss="gamma", max_iter=3).fit(
        X, make_target("amount")
    ),
}
#: These models can be exported. The other one lacks the names of its categories.
NAMED = list(_RECIPES)
NAMES = [*NAMED, "catboost-hashed"]


def _shrink(model):
    model.shrink(25)
    return model


@functools.cache
def original(name):
    return _RECIPES[name]()


@functools.cache
def imported(name):
    table = as_words(X) if name in ("catboost", "catboost-nested") else None
    return import_model(original(name.removesuffix("-hashed")), X=table)


def new_rows(model):
    """Return rows with missing cells and unseen categories."""
    return _NEW[model.feature_names_in_]
