"""Pickles name only permanent paths, although each class keeps the module that defines it."""

import copy
import inspect
import io
import pickle

import cloudpickle
import pytest
import sklearn
from estimators import each_estimator
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from tables import raw_table

import treelearn as tl
from treelearn._base import public_class

NEW_ESTIMATOR = ("treelearn", "_new_estimator")
COPIERS = {
    "pickle": lambda value: pickle.loads(pickle.dumps(value)),
    "protocol-0": lambda value: pickle.loads(pickle.dumps(value, 0)),
    "cloudpickle": lambda value: pickle.loads(cloudpickle.dumps(value)),
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
}
each_copier = pytest.mark.parametrize("duplicate", COPIERS.values(), ids=COPIERS)


class OwnTree(tl.CARTClassifier):
    def fit(self, X, y, sample_weight=None):
        self._n_rows = len(y)
        return super().fit(X, y, sample_weight)


def list_named(value, dumps=pickle.dumps):
    """Return the module and name of every global in a value's pickle, apart from NumPy's."""
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    Recorder(io.BytesIO(dumps(value))).load()
    return {(module, name) for module, name in named if module.split(".")[0] != "numpy"}


@pytest.mark.parametrize("name", tl.__all__)
def test_the_source_of_a_public_name_can_be_read(name):
    assert f" {name}(" in inspect.getsource(getattr(tl, name)).replace(":", "(")


@each_estimator
def test_a_pickle_names_only_the_loader(make):
    X, y = raw_table()
    model = make().fit(X, y)
    # Predicting derives layouts, which must stay out of the pickle.
    model.predict(X)
    assert list_named(model) == {NEW_ESTIMATOR}


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps])
def test_nested_estimators_name_no_private_module(dumps):
    with sklearn.config_context(enable_metadata_routing=True):
        encoder = tl.CatEncoder().set_output(transform="pandas").set_fit_request(sample_weight=True)
    booster = tl.AdaBoostClassifier(tl.C45Classifier(max_depth=1), n_estimators=2)
    pipeline = make_pipeline(encoder, booster).fit(*raw_table())
    named = list_named([pipeline, tl.RowPredictor(booster)], dumps)
    own = {each for each in named if each[0].startswith("treelearn")}
    assert own == {NEW_ESTIMATOR, ("treelearn", "_new_row_predictor")}


@each_copier
def test_a_dask_estimator_keeps_its_class(duplicate):
    pytest.importorskip("distributed")
    from treelearn.dask import DaskHistGBDTClassifier

    model = DaskHistGBDTClassifier(2).fit(*raw_table())
    assert type(duplicate(model)) is DaskHistGBDTClassifier
    assert list_named(model) == {("treelearn.dask", "_new_estimator")}
    assert public_class(model) is tl.HistGBDTClassifier
    assert inspect.getsource(DaskHistGBDTClassifier)


@each_copier
def test_a_subclass_keeps_its_class_and_its_attributes(duplicate):
    X, y = raw_table()
    model = OwnTree().fit(X, y)
    restored = duplicate(model)
    assert (type(restored), restored._n_rows) == (OwnTree, len(y))
    assert_array_equal(restored.predict(X), model.predict(X))
    assert list_named(model) == {(__name__, "OwnTree")}


def test_cloudpickle_keeps_a_local_subclass_with_a_public_name():
    class CARTClassifier(tl.CARTClassifier):
        is_local = True

    assert COPIERS["cloudpickle"](CARTClassifier().fit(*raw_table())).is_local


@each_copier
def test_a_copy_keeps_what_was_set_on_the_estimator(duplicate):
    X, y = raw_table()
    with sklearn.config_context(enable_metadata_routing=True):
        encoder = tl.CatEncoder().set_output(transform="pandas").set_fit_request(sample_weight="w")
    encoder.note = "mine"
    restored = duplicate(encoder.fit(X, y))
    assert restored.note == "mine"
    assert restored.get_metadata_routing().fit.requests["sample_weight"] == "w"
    assert hasattr(restored.transform(X), "columns")


@each_copier
def test_a_row_predictor_can_be_copied(duplicate):
    predictor = tl.RowPredictor(tl.CARTClassifier().fit([[0], [1]], ["no", "yes"]))
    assert duplicate(predictor).predict([1]) == "yes"


def test_a_class_or_function_pickled_by_its_public_path_opens():
    for name in tl.__all__:
        assert pickle.loads(f"ctreelearn\n{name}\n.".encode()) is getattr(tl, name)
