"""A forest of many classes must behave as it would with dense values, in far less memory."""

import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treelearn as tl
from treelearn._model.sparse_values import SparseValues
from treelearn._train.cart import settings


def make_table(n_rows=400, n_classes=20):
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    return (rng.normal(size=(n_classes, 4))[y] + rng.normal(size=(n_rows, 4))).round(), y


def fit_dense(monkeypatch, forest, *data):
    with monkeypatch.context() as patch:
        patch.setattr(settings, "MIN_SPARSE_CLASSES", np.inf)
        return forest.fit(*data)


@pytest.mark.parametrize("cls", [tl.RandomForestClassifier, tl.ExtraTreesClassifier])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_leaf_nodes": 150},
        {"min_samples_leaf": 2, "class_weight": {0: 0.3, 1: 7}},
        {"max_depth": 3},
        {"ccp_alpha": 0.002},
        {"voting": "hard", "criterion": "entropy"},
    ],
)
def test_sparse_values_equal_dense_ones(monkeypatch, cls, options):
    X, y = make_table()
    sparse = cls(5, random_state=0, **options).fit(X, y)
    dense = fit_dense(monkeypatch, cls(5, random_state=0, **options), X, y)
    assert isinstance(sparse._model.forest.value, SparseValues)
    assert_allclose(sparse._model.forest.value, dense._model.forest.value, atol=1e-14)
    assert_array_equal(sparse.predict_proba(X), dense.predict_proba(X))
    assert_array_equal(sparse.predict_proba(X[:3]), dense.predict_proba(X[:3]))


def test_several_outputs(monkeypatch):
    X, y = make_table()
    y = np.c_[y, y % 3]
    sparse = tl.RandomForestClassifier(3, random_state=0).fit(X, y)
    dense = fit_dense(monkeypatch, tl.RandomForestClassifier(3, random_state=0), X, y)
    assert_array_equal(sparse._model.forest.value, dense._model.forest.value)
    assert_array_equal(sparse.predict(X), dense.predict(X))


def test_reads_like_an_array():
    value = tl.RandomForestClassifier(2, random_state=0).fit(*make_table())._model.forest.value
    dense, nodes = np.asarray(value), np.array([[5, 0], [7, 7]])
    for index in 3, -1, slice(2, 9), slice(0), nodes, dense[:, 0] > 0, (4, 2), (nodes, 1):
        assert_array_equal(value[index], dense[index], strict=True)
    assert_array_equal(1 - value / 2, 1 - dense / 2)
    assert (value.shape, value.size, value.tolist()) == (dense.shape, dense.size, dense.tolist())


def test_readers_of_the_model(monkeypatch, tmp_path):
    X, y = make_table(120)
    options = {"n_estimators": 25, "random_state": 0, "oob_score": True}
    sparse = tl.RandomForestClassifier(**options).fit(X, y)
    dense = fit_dense(monkeypatch, tl.RandomForestClassifier(**options), X, y)
    tl.save(sparse, tmp_path / "forest")
    for read in (
        lambda forest: forest.oob_decision_function_,
        lambda forest: pickle.loads(pickle.dumps(forest)).predict_proba(X),
        lambda forest: pickle.loads(pickle.dumps(forest.estimators_[3])).predict_proba(X),
        lambda forest: tl.export_text(forest.estimators_[1]),
        lambda forest: tl.shap_values(forest, X[:2]).values,
        lambda forest: tl.RowPredictor(forest).predict_proba(X[0].tolist()),
    ):
        assert_array_equal(read(tl.load(tmp_path / "forest")), read(dense))


def test_warm_start_from_dense_values(monkeypatch):
    X, y = make_table()
    forest = tl.RandomForestClassifier(2, random_state=0, warm_start=True)
    fit_dense(monkeypatch, forest, X, y).set_params(n_estimators=4).fit(X, y)
    whole = tl.RandomForestClassifier(4, random_state=0).fit(X, y)
    assert_array_equal(forest.predict_proba(X), whole.predict_proba(X))


def test_memory_does_not_grow_with_the_classes():
    X, y = make_table(2000, 500)
    tracemalloc.start()
    forest = tl.RandomForestClassifier(10, random_state=0, n_jobs=1).fit(X, y)
    forest.predict_proba(X[:50])
    n_stored_bytes = len(pickle.dumps(forest))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    n_dense_bytes = 8 * forest._model.forest.value.size
    assert peak < n_dense_bytes / 8
    assert n_stored_bytes < n_dense_bytes / 50


@pytest.mark.parametrize(
    ("name", "element"),
    [("start", -1), ("start", 2**63 - 1), ("n_entries", 10**6), ("classes", 20), ("total", 0)],
)
def test_load_refuses_damaged_values(tmp_path, name, element):
    forest = tl.RandomForestClassifier(1, random_state=0).fit(*make_table())
    value = forest._model.forest.value
    array = vars(value)[name].copy()
    array[-1] = element
    damaged = replace(forest._model.forest, value=replace(value, **{name: array}))
    forest._model = replace(forest._model, forest=damaged)
    tl.save(forest, tmp_path / "forest")
    with pytest.raises(ValueError, match="the classes of the leaves"):
        tl.load(tmp_path / "forest")
