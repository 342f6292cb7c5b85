"""The pipelines that `make` stores. Together they have every type of step and of wrapper."""

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import treelearn as tl


def after_steps(model):
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["size"]),
        (OneHotEncoder(handle_unknown="ignore"), ["shop"]),
        (tl.CatEncoder(random_state=0), ["day"]),
    )
    return make_pipeline(steps, model)


def calibrate(method, **parameters):
    return CalibratedClassifierCV(tl.CARTClassifier(max_depth=3), method=method, cv=2, **parameters)


#: Each recipe is a model and the name of its target.
PIPELINES = {
    "isotonic": (after_steps(calibrate("isotonic")), "class"),
    "temperature": (calibrate("temperature", ensemble=False), "class"),
    # This must be stored under scikit-learn 1.10 or later, which calibrates probabilities.
    "rescored": (calibrate("sigmoid", ensemble=False), "class"),
    "threshold": (
        FixedThresholdClassifier(calibrate("sigmoid", ensemble=False), threshold=0.3),
        "is_large",
    ),
    "log": (
        TransformedTargetRegressor(
            after_steps(tl.CARTRegressor(max_depth=3)), func=np.log1p, inverse_func=np.expm1
        ),
        "amount",
    ),
}
