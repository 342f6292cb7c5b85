"""Models that a release stored must open, predict and warm-start the same in every later one."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from make import (
    PICKLE_ONLY,
    RECIPES,
    WARM_STARTED,
    WITH_KNOWN_ROWS,
    make_table,
    predict_new_rows,
    transform_known_rows,
    warm_start,
)
from numpy.testing import assert_allclose

import treelearn
from treelearn._base import STATE_VERSION

HERE = Path(__file__).parent
FORMAT_1 = HERE / "format1"


def open_model(path):
    return pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else treelearn.load(path)


def each_stored(subfolder):
    """Run a test on both files of each model that has results in a subfolder of a format."""
    cases = [
        pytest.param(path, results, id=f"{folder.name}-{path.name}")
        for folder in sorted(HERE.glob("format*"))
        for results in sorted((folder / subfolder).glob("*.json"))
        for path in (folder / f"{results.stem}.pickle", folder / f"{results.stem}.treelearn")
        if path.suffix == ".pickle" or path.stem not in PICKLE_ONLY
    ]
    return pytest.mark.parametrize(("path", "results"), cases)


def assert_recorded(found, results, rtol=1e-12):
    expected = json.loads(results.read_text())
    assert found.keys() == expected.keys()
    assert found.get("labels") == expected.get("labels")
    for key in expected.keys() - {"labels"}:
        assert_allclose(found[key], expected[key], rtol=rtol)


def assert_warm_start_recorded(model, results):
    # Training rounds a little differently from one platform to another.
    assert_recorded(warm_start(model, results.stem), results, rtol=1e-6)


@each_stored(".")
def test_a_stored_model_predicts_as_it_did(path, results):
    model = open_model(path)
    assert_recorded(predict_new_rows(model, results.stem), results)
    assert type(model).__name__ in str(treelearn.describe(model))


@each_stored("warm")
def test_a_stored_model_warm_starts_as_it_did(path, results):
    assert_warm_start_recorded(open_model(path), results)


@each_stored("known")
def test_a_stored_model_recognises_its_training_rows(path, results):
    assert_recorded(transform_known_rows(open_model(path)), results)


@pytest.mark.filterwarnings("ignore:.*out of bag", "ignore:.*OOB", "ignore:.*Out-of-bag")
@pytest.mark.parametrize(
    ("name", "key", "wrong_value"),
    [
        ("gbdt-subsampled", "_seed", 0),
        ("forest", "_seed", 0),
        ("hist-ordered", "_seed", 0),
        ("hist", "_mix", None),
        ("hist-ordered", "_n_lookups", 0),
        ("forest-out-of-bag", "_bags", ("", 0)),
        ("rgf", "_n_wanted", 1000),
        ("gbdt", "_categorical", "all"),
    ],
)
def test_the_recorded_warm_starts_depend_on_each_private_key(name, key, wrong_value):
    model = open_model(FORMAT_1 / f"{name}.pickle")
    state = model.__getstate__()
    del state["attributes"][key]
    for replacement in ({}, {key: wrong_value}):
        damaged = object.__new__(type(model))
        damaged.__setstate__(state | {"attributes": state["attributes"] | replacement})
        with pytest.raises((AssertionError, AttributeError, ValueError)):
            assert_warm_start_recorded(damaged, FORMAT_1 / "warm" / f"{name}.json")


def test_a_stored_average_has_every_kind_of_derived_column():
    model = open_model(HERE / "format2/hist-average.treelearn")
    assert len(model.best_params_["preset"]) > 1
    kinds = {"lookup", "calendar", "day_means", "words", "arithmetic", "linear"}
    assert {each.kind for each in model._model.derived} == kinds


def test_a_stored_row_predictor_predicts_as_its_model_did():
    predictor = open_model(FORMAT_1 / "wrapped/row-predictor.pickle")
    rows = make_table(np.arange(280, 300))[0].to_dict("records")
    found = {"labels": list(map(predictor.predict, rows))}
    found["numbers"] = list(map(predictor.predict_proba, rows))
    assert_recorded(found, FORMAT_1 / "cart.json")


def test_a_stored_dask_estimator_predicts_as_it_did():
    pytest.importorskip("distributed")
    model = open_model(FORMAT_1 / "wrapped/dask.pickle")
    assert type(model).__name__ == "DaskHistGBDTRegressor"
    assert_recorded(predict_new_rows(model), FORMAT_1 / "wrapped/dask.json")


@pytest.mark.parametrize(
    ("subfolder", "names"),
    [(".", RECIPES), ("warm", WARM_STARTED), ("known", WITH_KNOWN_ROWS)],
    ids=["predictions", "warm", "known"],
)
def test_the_current_format_has_results_for_every_recipe(subfolder, names):
    folder = HERE / f"format{STATE_VERSION}" / subfolder
    assert {path.stem for path in folder.glob("*.json")} == set(names)
