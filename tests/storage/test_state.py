"""A fitted estimator can be stored and copied, and is replaced whole or not at all."""

import copy
import pickle

import joblib
import numpy as np
import pytest
from estimators import each_classifier, each_estimator, scores
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from tables import noisy_matrix, raw_table

from treelearn import _base
from treelearn._model.cascade import Cascade
from treelearn._model.model import Model

each_copy = pytest.mark.parametrize(
    "duplicate",
    [lambda model: pickle.loads(pickle.dumps(model)), copy.deepcopy],
    ids=["pickle", "deepcopy"],
)


def state_of(estimator):
    """Return the state, with that of each nested estimator in its place."""
    state = estimator.__getstate__()
    for name, value in state["attributes"].items():
        if isinstance(value, _base.TreeEstimator):
            state["attributes"][name] = state_of(value)
    return state


@each_estimator
@each_copy
def test_a_copy_is_the_same_model(make, duplicate):
    X, y = raw_table()
    model = make().fit(X, y)
    expected = scores(model, X)
    restored = duplicate(model)
    assert vars(restored).keys() == vars(model).keys()
    np.testing.assert_equal(state_of(restored), state_of(model))
    assert_array_equal(restored.feature_importances_, model.feature_importances_)
    model.fit(*noisy_matrix())
    assert_array_equal(scores(restored, X), expected)


@each_estimator
@each_copy
def test_a_copy_of_an_unfitted_estimator_is_unfitted(make, duplicate):
    estimator = make(categorical_features=[0])
    restored = duplicate(estimator)
    assert repr(restored.get_params()) == repr(estimator.get_params())
    with pytest.raises(NotFittedError):
        restored.predict([[0]])


@each_classifier
@each_copy
def test_labels_of_several_types_survive(make, duplicate):
    X, y = raw_table()
    labels = [[7, "seven"][code] for code in y]
    assert duplicate(make().fit(X, labels)).predict(X).tolist() == labels


@each_estimator
def test_a_model_predicts_from_read_only_maps(make, tmp_path):
    X, y = raw_table()
    model = make().fit(X, y)
    joblib.dump(model, tmp_path / "model")
    assert_array_equal(scores(joblib.load(tmp_path / "model", mmap_mode="r"), X), scores(model, X))


@each_estimator
def test_a_newer_format_is_refused(make, monkeypatch):
    newer = _base.STATE_VERSION + 1
    with monkeypatch.context() as patch:
        patch.setattr(_base, "STATE_VERSION", newer)
        stored = pickle.dumps(make().fit(*raw_table()))
    with pytest.raises(ValueError, match=f"format {newer}.*Upgrade treelearn"):
        pickle.loads(stored)


@pytest.fixture(params=["cell", "target", "parameter", "memory"])
def fail_to_fit(request):
    """Return a function that makes a fit fail, by one of several causes."""

    def no_memory(*args, **kwargs):
        raise MemoryError

    def fail(model):
        X = [[1], [{} if request.param == "cell" else 2]]
        y = [5, None if request.param == "target" else 6]
        error = MemoryError if request.param == "memory" else ValueError
        with pytest.MonkeyPatch.context() as patch:
            if request.param == "parameter":
                patch.setattr(model, "categorical_features", 3)
            # The model is built late in a fit, after the new columns and classes have been read.
            for kind in (Model, Cascade):
                patch.setattr(kind, "__init__", no_memory)
            with pytest.raises(error):
                model.fit(X, y)

    return fail


@each_estimator
def test_a_failed_refit_leaves_the_old_model(make, fail_to_fit):
    X, y = raw_table()
    model = make().fit(X, y)
    state, expected = copy.deepcopy(state_of(model)), model.predict(X)
    fail_to_fit(model)
    np.testing.assert_equal(state_of(model), state)
    assert_array_equal(model.predict(X), expected)


@each_estimator
def test_a_failed_first_fit_leaves_nothing(make, fail_to_fit):
    model = make()
    fail_to_fit(model)
    assert state_of(model) == state_of(make())
