"""Run exported graphs in onnxruntime, and compare the results with those of predict."""

import pickle
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pytest
import spellings
import zoo
from engines import run_graph
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.base import is_classifier

import treelearn as tl


def check(model, X, *, by_hand=False):
    outputs = run_graph(tl.export_onnx(model), X if by_hand else tl.onnx_inputs(model, X))
    found = np.column_stack([each for name, each in outputs.items() if "prediction" in name])
    expected = model.predict(X).reshape(len(X), -1)
    if is_classifier(model):
        assert found.tolist() == expected.tolist()
        found = np.hstack([each for name, each in outputs.items() if "probabilities" in name])
        expected = zoo.exported_probabilities(model, X)
    assert_allclose(found, expected, rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize("n_rows", [1, 300])
@zoo.each_model(zoo.FLAT)
def test_every_model(model, n_rows):
    check(model, zoo.new_rows(model=model)[-n_rows:], by_hand=n_rows > 1)


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize("name", spellings.COLUMNS)
def test_text_and_categories_follow_the_input_rules(name, by_hand):
    model, X = spellings.fit(name)
    check(model, X, by_hand=by_hand)


@pytest.mark.parametrize("name", ["names", "float64"])
def test_categories_of_format_1_match_only_exactly(name):
    check(*spellings.fit_as_format_1(name), by_hand=True)


@pytest.mark.parametrize(
    ("name", "text"),
    [("numbers", "1,200"), ("dates", "2024-03-01 10:00+01"), ("instants", "2024-03-01 10:00")],
)
def test_the_graph_refuses_text_that_it_could_misread(name, text):
    with pytest.raises(Exception, match="column x has a spelling"):
        run_graph(tl.export_onnx(spellings.fit(name)[0]), {"x": np.array([text])})


def test_an_empty_text_that_training_did_not_see_stays_missing():
    model = tl.CARTClassifier().fit(pd.DataFrame({"x": [" ", "a", None] * 3}), [0, 1, 2] * 3)
    outputs = run_graph(tl.export_onnx(model), {"x": np.array(["  ", "A", ""])})
    assert outputs["prediction"].tolist() == [0, 1, 2]


def test_inputs_are_made_from_any_table():
    X = pd.DataFrame({"a": ["", "(Missing)", None, "b"], "t": pd.date_range("2024", periods=4)})
    model = tl.CARTClassifier().fit(X.assign(t=X.t[0]), range(4))
    check(model, X)
    check(model, pl.from_pandas(X))
    with pytest.raises(ValueError, match="feature names should match"):
        tl.onnx_inputs(model, X[["t", "a"]])
    rows = [[0, 5], [2, 0], [0, 0]]
    model = tl.CARTClassifier(categorical_features=[1]).fit(rows, range(3))
    assert run_graph(tl.export_onnx(model), tl.onnx_inputs(model, csr_array(rows)))[
        "prediction"
    ].tolist() == [0, 1, 2]
    X = pd.DataFrame([["a", 1], ["a", 2], ["b", 1]], columns=[2021, 2020])
    check(tl.CARTClassifier().fit(X, range(3)), X)


@pytest.mark.parametrize("name", ["forest", "gbdt"])
def test_a_graph_takes_no_rows(name):
    feed = tl.onnx_inputs(zoo.fitted(name), zoo.new_rows())
    outputs = run_graph(tl.export_onnx(zoo.fitted(name)), {k: v[:0] for k, v in feed.items()})
    assert outputs["prediction"].shape == (0,)


SMALL_STACK = """
import pickle, sys, threading, onnxruntime
def run():
    for graph, feed, expected in pickle.load(sys.stdin.buffer):
        found = onnxruntime.InferenceSession(graph).run(["prediction"], feed)[0]
        print(found.tolist() == expected)
threading.stack_size(1 << 19)
threading.Thread(target=run).start()
"""


def test_many_categories_and_deep_trees_need_little_stack():
    pytest.importorskip("onnxruntime")
    names = pd.DataFrame({"c": [f"k{at}" for at in range(5000)] * 3})
    y = np.tile(np.random.default_rng(0).integers(0, 2, 5000), 3)
    steps = np.arange(3000.0)[:, None]
    deep = tl.CARTClassifier().fit(steps, steps[:, 0] % 2)
    assert deep.get_depth() > 2000
    models = [(deep, steps[::37])] + [
        (cls(max_depth=1).fit(names, y), names[:5000])
        for cls in (tl.CARTClassifier, tl.ID3Classifier, tl.C45Classifier)
    ]
    jobs = [
        (
            tl.export_onnx(model).SerializeToString(),
            tl.onnx_inputs(model, X),
            list(model.predict(X)),
        )
        for model, X in models
    ]
    command = [sys.executable, "-c", SMALL_STACK]
    printed = subprocess.check_output(command, input=pickle.dumps(jobs))
    assert printed.split() == [b"True"] * len(jobs)


def test_no_operator_is_deprecated():
    models = zoo.fitted("hist"), zoo.fitted("forest"), spellings.fit("dates")[0]
    for node in (node for model in models for node in tl.export_onnx(model).graph.node):
        assert not onnx.defs.get_schema(node.op_type, node.domain).deprecated


@pytest.mark.parametrize("labels", [[1, 2**63 + 3], [-1, 2**63 + 3], [1, 2**70 + 1]])
def test_huge_labels_keep_every_digit(labels):
    model = tl.CARTClassifier().fit([[0], [1]], np.array(labels, object))
    outputs = run_graph(tl.export_onnx(model), np.array([[0], [1]]))
    assert list(map(int, outputs["prediction"])) == labels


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
