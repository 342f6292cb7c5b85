"""Every instruction set gives the same bits. The cases reach each kernel in the headers."""

import os
import subprocess
import sys

import pytest

from treelearn._runtime.thread_pool import simd_level

FIT_ALL = """
import hashlib, pickle
import numpy as np
from treelearn import *
from treelearn._runtime.thread_pool import simd_level

rng = np.random.default_rng(0)
X = np.c_[rng.normal(size=(3000, 9)), rng.integers(0, 40, 3000)]
X[:2000, 8] = 0
y, weights = np.abs(X[:, 0] + X[:, 9] % 3 + rng.normal(size=3000)), rng.uniform(1, 2, 3000)
X[rng.random(X.shape) < 0.05] = np.nan
cases = [(HistGBDTRegressor(9), y), (HistGBDTClassifier(9), y > 1), (HistGBDTClassifier(9), y // 1)]
cases += [(CARTRegressor(criterion=name), y) for name in ("squared_error", "poisson")]
cases += [(CARTClassifier(criterion=name), y // 1) for name in ("gini", "entropy")]
losses = ["absolute_error", "huber", "quantile", "poisson", "tweedie"]
cases += [(GBDTRegressor(3, loss=name), y) for name in losses]
cases += [(RGFClassifier(30, loss="exponential"), y > 1)]
cases += [(HistGBDTRegressor(30, grow_policy="oblivious"), y)]
# Only a tuned fit tries vector leaves.
cases += [(HistGBDTClassifier(learning_rate=1.0), y.clip(max=3) // 1)]
cases += [(RandomForestRegressor(3), y), (ExtraTreesClassifier(3), y > 1)]
cases += [(RandomForestClassifier(3), y > 1)]
cases += [(C50Classifier(rules=True), y > 1)]
optimal = [OptimalTreeClassifier(max_depth=2, min_weight_fraction_leaf=f) for f in (0, 0.1)]
cases += [(model, y // 1) for model in optimal]
print(simd_level())
for model, target in cases:
    model.set_params(**{"random_state": 0} if hasattr(model, "random_state") else {})
    model.set_params(categorical_features=[9]).fit(X, target, weights)
    print(hashlib.sha256(pickle.dumps((model, model.predict(X)))).hexdigest())
for model in cases[0][0], cases[3][0]:
    for background, interactions in (None, False), (None, True), (X[:99], False), (X[:70], True):
        result = shap_values(model, X[-40:], background=background, interactions=interactions)
        print(hashlib.sha256(result.values.tobytes()).hexdigest())
"""


def fit_all_with_cap(instruction_set):
    """Fit every case in a new process, and return the instruction set used and the hashes."""
    environment = {**os.environ, "TREELEARN_SIMD": instruction_set}
    return subprocess.check_output([sys.executable, "-c", FIT_ALL], env=environment, text=True)


@pytest.mark.skipif(simd_level() == "baseline", reason="there is no vector code to compare")
def test_models_and_predictions_are_identical():
    instruction_set, *expected = fit_all_with_cap("baseline").split()
    assert instruction_set == "baseline"
    for cap in {"avx2", simd_level()}:
        assert fit_all_with_cap(cap).split() == [cap, *expected]
