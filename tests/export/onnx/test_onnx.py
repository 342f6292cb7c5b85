"""Run exported graphs in onnxruntime, and compare the results with those of predict."""

import sys

import numpy as np
import pandas as pd
import pytest
import zoo
from engines import run_graph
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

import treelearn as tl


def check(model, X):
    outputs = run_graph(tl.export_onnx(model), X)
    found = np.column_stack([each for name, each in outputs.items() if "prediction" in name])
    expected = model.predict(X).reshape(len(X), -1)
    if is_classifier(model):
        assert found.tolist() == expected.tolist()
        found = np.hstack([each for name, each in outputs.items() if "probabilities" in name])
        expected = zoo.probabilities(model, X)
    assert_allclose(found, expected, rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize("n_rows", [1, 300])
@zoo.each_model(zoo.FLAT)
def test_every_model(model, n_rows):
    check(model, zoo.new_rows()[-n_rows:])


def test_a_matrix_is_one_input_and_keeps_every_digit():
    x = np.r_[0.1 + np.arange(8) * np.spacing(0.1), -np.inf, 1e-50, 1e308, np.inf, np.nan]
    X = np.c_[x, np.arange(13) % 3 * -1.0]
    check(tl.GBDTRegressor(70, categorical_features=[1]).fit(X, np.arange(13)), X)
    check(tl.CARTRegressor().fit(X, np.arange(13)), X)


def test_columns_may_have_the_names_of_outputs():
    X = pd.DataFrame({"prediction": [0.0, 1], "_1": ["a", "b"], "_c0": [1.0, 0]})
    check(tl.RandomForestClassifier(9, random_state=0).fit(X, [True, False]), X)


@pytest.mark.parametrize(
    ("cells", "message"), [([2**62, 2**62 + 1], "float64 merges"), ([1, "a"], "mixes text")]
)
def test_what_would_be_approximate_is_refused(cells, message):
    model = tl.CARTClassifier(categorical_features="all").fit(pd.DataFrame({"id": cells}), [0, 1])
    with pytest.raises(ValueError, match=f"column 'id'.*{message}"):
        tl.export_onnx(model)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"\[onnx\]"):
        tl.export_onnx(zoo.fitted("cart"))
