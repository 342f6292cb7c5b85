"""The boosting classifiers take a matrix of 0 and 1, with a column for each label."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_multilabel_classification
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import cross_val_score

import treelearn as tl

X, Y = make_multilabel_classification(300, 6, n_classes=3, random_state=0)
each_classifier = pytest.mark.parametrize("cls", [tl.GBDTClassifier, tl.HistGBDTClassifier])


@each_classifier
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 1, 1: 3}])
def test_each_label_is_learned_as_it_would_be_alone(cls, class_weight):
    model, weights = cls(8, max_depth=3, class_weight=class_weight), np.arange(len(Y)) % 3 + 1
    alone = [model.fit(X, y, weights).predict_proba(X)[:, 1] for y in Y.T]
    assert_allclose(model.fit(X, Y, weights).predict_proba(X), np.transpose(alone), atol=1e-5)
    assert_array_equal(model.classes_, [0, 1, 2])
    assert_array_equal(model.predict(X), model.decision_function(X) > 0)
    assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))
    assert_allclose(list(model.staged_predict_proba(X))[-1], model.predict_proba(X))


def test_each_label_may_have_class_weights_of_its_own():
    model = tl.GBDTClassifier(5, class_weight=[{1: 1}, {1: 9}, {1: 1}]).fit(X, Y)
    rises = model.predict_proba(X) - tl.GBDTClassifier(5).fit(X, Y).predict_proba(X)
    assert rises[:, 1].mean() > 0.1
    assert_allclose(rises[:, [0, 2]], 0, atol=1e-12)
    with pytest.raises(ValueError, match="each of the 2 labels"):
        model.fit(X, Y[:, :2])


@pytest.mark.parametrize("dtype", [bool, np.uint8, float])
def test_predictions_have_the_type_of_y(dtype):
    expected = tl.HistGBDTClassifier(5).fit(X, Y).predict(X)
    y = Y.astype(dtype)
    for given in (y, pd.DataFrame(y), scipy.sparse.csr_array(y)):
        found = tl.HistGBDTClassifier(5).fit(X, given).predict(X)
        assert_array_equal(found, expected.astype(dtype), strict=True)


@each_classifier
def test_a_constant_label_keeps_its_column(cls):
    y = np.c_[Y, np.zeros(len(Y), int), np.ones(len(Y), int)]
    model = cls(5).fit(X, y, X_val=X[:50], y_val=1 - y[:50])
    assert_array_equal(model.predict(X)[:, 3:], y[:, 3:])
    assert ((model.predict_proba(X) > 0) & (model.predict_proba(X) < 1)).all()


def test_a_tuned_model_learns_from_categories():
    codes = np.arange(len(Y)) % 12
    table, y = pd.DataFrame({"x": X[:, 0], "kind": codes.astype(str)}), np.c_[Y[:, 0], codes % 2]
    model = tl.HistGBDTClassifier(random_state=0).fit(table.astype({"kind": "category"}), y)
    assert roc_auc_score(y[:, 1], model.predict_proba(table)[:, 1]) > 0.999


def test_labels_are_learned_from_text(tmp_path):
    words = np.random.default_rng(0).choice(list("abcdefghij"), (150, 5))
    table, y = [[" ".join(row)] for row in words], np.c_[*((words == w).any(axis=1) for w in "abc")]
    model = tl.HistGBDTClassifier(20, derived_features=["text"]).fit(table, y)
    tl.save(model, tmp_path / "model")
    assert tl.load(tmp_path / "model").score(table, y) > 0.95


def test_scorers_and_warm_starts():
    model = tl.HistGBDTClassifier(10, scoring="f1_micro")
    for scoring in ("roc_auc", "average_precision", "f1_macro"):
        assert cross_val_score(model, X, Y, cv=2, scoring=scoring, error_score="raise").min() > 0.5
    model.fit(X[:200], Y[:200], X_val=X[200:], y_val=Y[200:])
    best = f1_score(Y[200:], model.predict(X[200:]), average="micro")
    assert_allclose(model.validation_score_[model.n_estimators_], best)
    warm = tl.GBDTClassifier(3, warm_start=True).fit(X, Y).set_params(n_estimators=6).fit(X, Y)
    assert_allclose(warm.predict_proba(X), tl.GBDTClassifier(6).fit(X, Y).predict_proba(X))
    with pytest.raises(ValueError, match="2 outputs"):
        warm.fit(X, Y[:, :2])


@pytest.mark.parametrize("y", [Y * 2, Y - 1, Y / 2, np.where(Y, "yes", "no")])
def test_other_classes_in_several_columns_are_refused(y):
    with pytest.raises(ValueError, match=r"only 0 and 1|continuous"):
        tl.HistGBDTClassifier().fit(X, y)


@pytest.mark.parametrize("cls", [tl.HistGBDTClassifier, tl.GBDTRegressor])
def test_validation_targets_must_have_their_columns_in_order(cls):
    y = pd.DataFrame(Y, columns=["a", "b", "c"])
    cls(2).fit(X, y, X_val=X, y_val=y)
    with pytest.raises(ValueError, match="y_val must have its columns in the order"):
        cls(2).fit(X, y, X_val=X, y_val=y[["b", "a", "c"]])
