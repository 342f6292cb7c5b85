"""The scores that scikit-learn calibrates from version 1.10 on, whichever version is installed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

from treelearn import CARTClassifier, load, save
from treelearn._model.pipelines import conversion


@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
def test_calibration_reads_a_function_of_the_probabilities(method, monkeypatch, tmp_path):
    if method == "temperature":
        pytest.importorskip("sklearn", "1.8")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = X[:, 0] + rng.normal(size=400) / 2 > 0
    tree = CARTClassifier(max_depth=3).fit(X[:200], y[:200])
    model = CalibratedClassifierCV(FrozenEstimator(tree), method=method).fit(X[200:], y[200:])
    monkeypatch.setattr(conversion, "_CALIBRATES_PROBABILITIES", True)
    save(model, tmp_path / "model")

    [calibrator], found = model.calibrated_classifiers_[0].calibrators, load(tmp_path / "model")
    clipped = tree.predict_proba(X).clip(2.0**-52, 1 - 2.0**-52)
    assert clipped.min() == 2.0**-52
    if method == "sigmoid":
        expected = expit(-calibrator.a_ * logit(clipped[:, 1]) - calibrator.b_)
    elif method == "isotonic":
        expected = calibrator.predict(tree.predict_proba(X)[:, 1])
    else:
        expected = softmax(calibrator.beta_ * np.log(clipped), axis=1)[:, 1]
    assert_allclose(found.predict_proba(X)[:, 1], expected, atol=1e-12)
