"""Every function that reads or ships a model takes a fitted search in place of its best model."""

import inspect

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import treelearn as tl

X = pd.DataFrame({"size": np.arange(40.0), "age": np.arange(40.0) % 7})
y = np.where((X["size"] > 20) ^ (X.age > 3), "yes", "no")
GRID = {"max_depth": [1, 2]}


def list_texts(axes):
    texts = [each.get_text() for each in axes.figure.findobj(plt.Text)]
    plt.close(axes.figure)
    return texts


def save(model, folder):
    tl.save(model, folder / "model")
    return (folder / "model").read_bytes()


#: Each call is given the model and a folder, and returns something that can be compared.
CALLS = {
    "describe": lambda model, _: str(tl.describe(model, X, y)),
    "export_graphviz": lambda model, _: tl.export_graphviz(model),
    "export_onnx": lambda model, _: tl.export_onnx(model),
    "export_rules": lambda model, _: tl.export_rules(model),
    "export_sql": lambda model, _: tl.export_sql(model),
    "export_text": lambda model, _: tl.export_text(model),
    "onnx_inputs": lambda model, _: tl.onnx_inputs(model, X),
    "plot_dependence": lambda model, _: list_texts(tl.plot_dependence(model, X, "age")),
    "plot_importances": lambda model, _: list_texts(tl.plot_importances(model)),
    "plot_tree": lambda model, _: list_texts(tl.plot_tree(model)),
    "save": save,
    "shap_values": lambda model, _: tl.shap_values(model, X).values,
    "to_sklearn": lambda model, _: tl.to_sklearn(model).predict_proba(X),
    "FrozenPipeline": lambda model, _: tl.FrozenPipeline(model).predict(X),
    "RowPredictor": lambda model, _: tl.RowPredictor(model).predict_proba(X.iloc[9].to_dict()),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.fixture(scope="module")
def search():
    return GridSearchCV(tl.CARTClassifier(), GRID, cv=2).fit(X, y)


def test_every_function_of_a_model_is_listed():
    public = {name: getattr(tl, name) for name in tl.__all__}
    first = {
        name: next(iter(inspect.signature(each).parameters), None) for name, each in public.items()
    }
    assert {name for name in public if first[name] == "model"} <= CALLS.keys()


@each_call
def test_a_search_stands_for_its_best_estimator(call, search, tmp_path):
    np.testing.assert_equal(call(search, tmp_path), call(search.best_estimator_, tmp_path))


@each_call
def test_a_search_without_a_model_is_refused(call, tmp_path):
    with pytest.raises(NotFittedError, match="GridSearchCV is not fitted"):
        call(GridSearchCV(tl.CARTClassifier(), GRID), tmp_path)
    with pytest.raises(ValueError, match="refit=False"):
        call(GridSearchCV(tl.CARTClassifier(), GRID, refit=False), tmp_path)


def test_other_searches_and_wrappers_that_change_nothing(search):
    for other in (
        RandomizedSearchCV(tl.CARTClassifier(), GRID, n_iter=1, cv=2).fit(X, y),
        HalvingGridSearchCV(tl.CARTClassifier(), GRID, cv=2).fit(X, y),
    ):
        assert tl.export_text(other) == tl.export_text(other.best_estimator_)
    assert tl.export_text(make_pipeline(FrozenEstimator(search))) == tl.export_text(search)


def test_reading_a_pipeline_says_what_to_pass():
    pipeline = make_pipeline(StandardScaler(), tl.CARTClassifier())
    search = GridSearchCV(pipeline, {"cartclassifier__max_depth": [1]}, cv=2).fit(X, y)
    with pytest.raises(ValueError, match=r"model\.best_estimator_\[-1\]"):
        tl.export_text(search)
