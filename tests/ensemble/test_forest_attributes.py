"""The attributes that forests have for the sake of programs written for scikit-learn."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import treelearn as tl

X = np.random.default_rng(0).normal(size=(200, 3))
Y = X[:, 0] + X[:, 1] ** 2


def test_the_samples_give_the_trees_and_the_out_of_bag_predictions(tmp_path):
    forest = tl.RandomForestRegressor(20, max_samples=0.5, oob_score=True, random_state=0).fit(X, Y)
    tl.save(forest, tmp_path / "forest")
    samples = tl.load(tmp_path / "forest").estimators_samples_
    assert {(rows.dtype.name, len(rows)) for rows in samples} == {("int32", 100)}
    assert_allclose(
        [tree.tree_.value[0, 0, 0] for tree in forest], [Y[at].mean() for at in samples]
    )
    is_left_out = [np.bincount(rows, minlength=200) == 0 for rows in samples]
    expected = np.average([tree.predict(X) for tree in forest], axis=0, weights=is_left_out)
    assert_allclose(forest.oob_prediction_, expected)


def test_without_a_bootstrap_a_tree_has_every_row_of_positive_weight():
    forest = tl.ExtraTreesRegressor(2).fit(X, Y, np.arange(200) % 2)
    assert_array_equal(forest.estimators_samples_, [np.arange(1, 200, 2)] * 2)


@pytest.mark.parametrize("cls", [tl.RandomForestRegressor, tl.ExtraTreesRegressor])
def test_the_samples_after_a_warm_start(cls):
    forest = cls(2, warm_start=True, random_state=0).fit(X, Y)
    forest = pickle.loads(pickle.dumps(forest)).set_params(n_estimators=4).fit(X, Y)
    expected = cls(4, random_state=0).fit(X, Y).estimators_samples_
    assert_array_equal(forest.estimators_samples_, expected)
    for n_estimators in (5, 6):
        forest.set_params(n_estimators=n_estimators).fit(X[:150], Y[:150])
        with pytest.raises(AttributeError, match="first 4 trees are not known"):
            forest.estimators_samples_  # noqa: B018
    assert len(forest.set_params(warm_start=False).fit(X, Y).estimators_samples_) == 6


def test_the_template_of_the_trees():
    forest = tl.ExtraTreesClassifier(2, max_depth=3)
    assert not hasattr(forest, "estimator_") and not hasattr(forest, "estimators_samples_")
    template = forest.fit(X, Y > 1).estimator_
    assert (type(template), template.splitter, template.max_depth) == (
        tl.CARTClassifier,
        "random",
        3,
    )
    assert not hasattr(template, "tree_")


def test_out_of_bag_probabilities_of_several_outputs_can_be_read_in_both_ways():
    forest = tl.RandomForestClassifier(30, oob_score=True, random_state=0)
    found = forest.fit(X, X > 0).oob_decision_function_
    assert found.shape == (200, 2, 3) and [each.shape for each in found] == [(200, 2)] * 3
    assert_array_equal(found[:, 1, 2], found[2][:, 1])
    assert type(pickle.loads(pickle.dumps(found))) is list
    assert not hasattr(forest.set_params(oob_score=False).fit(X, X > 0), "oob_decision_function_")


def test_adaboost_gives_a_foreign_learner_the_sparse_format_that_it_was_given():
    class Recording(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            self.format_ = X.format
            return super().fit(X, y, sample_weight)

    for name in ("csc", "csr"):
        model = tl.AdaBoostClassifier(Recording(), n_estimators=1)
        assert model.fit(sparse.coo_matrix(X).asformat(name), Y > 1)[0].format_ == name
