"""Make plain gradient boosters with equal settings in treelearn, LightGBM and XGBoost."""

from typing import Any

import lightgbm
import xgboost

import treelearn


def ours(is_classification: bool, n_threads: int) -> Any:
    make = treelearn.HistGBDTClassifier if is_classification else treelearn.HistGBDTRegressor
    return make(
        n_estimators=100,
        learning_rate=0.1,
        max_leaf_nodes=63,
        max_depth=None,
        grow_policy="leafwise",
        max_bins=255,
        subsample=1.0,
        max_features=1.0,
        early_stopping=False,
        categorical_method="partition",
        min_samples_leaf=20,
        min_child_weight=1e-3,
        l2_regularization=0,
        n_jobs=n_threads,
    )


def in_lightgbm(is_classification: bool, n_threads: int) -> Any:
    make = lightgbm.LGBMClassifier if is_classification else lightgbm.LGBMRegressor
    return make(
        n_estimators=100,
        learning_rate=0.1,
        num_leaves=63,
        max_bin=255,
        min_child_samples=20,
        min_child_weight=1e-3,
        reg_lambda=0,
        n_jobs=n_threads,
        verbose=-1,
    )


def in_xgboost(is_classification: bool, n_threads: int) -> Any:
    """Return the closest match in XGBoost, which has no minimum number of rows in a leaf."""
    make = xgboost.XGBClassifier if is_classification else xgboost.XGBRegressor
    return make(
        tree_method="hist",
        n_estimators=100,
        learning_rate=0.1,
        grow_policy="lossguide",
        max_leaves=63,
        max_depth=0,
        max_bin=255,
        min_child_weight=1e-3,
        reg_lambda=0,
        enable_categorical=True,
        n_jobs=n_threads,
    )


BOOSTERS = {"treelearn": ours, "LightGBM": in_lightgbm, "XGBoost": in_xgboost}
