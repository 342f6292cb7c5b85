"""These properties hold for any table and options. input/test_invariances.py has small tables."""

import pickle
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from engines import run_query
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from mixed_tables import MAKERS, answer, draw_estimator, draw_problem
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from thread_use import must_use_threads
from threadpoolctl import threadpool_limits

import treelearn as tl

pytestmark = pytest.mark.filterwarnings("ignore:.*memorise")

# A smaller seed does not give a simpler table, so hypothesis has nothing to shrink.
SEEDED = {"derandomize": True, "database": None, "deadline": None, "phases": [Phase.generate]}
generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def each_with(attribute):
    names = [name for name, make in MAKERS.items() if hasattr(make(), attribute)]
    return pytest.mark.parametrize("name", names)


def fit_random(rng, name):
    model = draw_estimator(rng, name)
    training, later = draw_problem(rng, model, rng.integers(5, 400))
    return model.fit(*training), training, later


@each_with("fit")
def test_the_number_of_threads_changes_nothing(name):
    rng = np.random.default_rng(list(name.encode()))
    model = draw_estimator(rng, name)
    # With this many rows, both the kernels and BLAS divide a sum among their threads.
    training, _ = draw_problem(rng, model, 12_000)
    found = []
    for n_threads in (1, 3):
        if has_threads := hasattr(model, "n_jobs"):
            model.set_params(n_jobs=n_threads)
        check = must_use_threads(n_threads) if has_threads else nullcontext()
        with check, threadpool_limits(n_threads, user_api="blas"):
            found.append(answer(model.fit(*training), training[0]))
    assert_array_equal(*found)


@each_with("fit")
@settings(max_examples=3, **SEEDED)
@given(generators)
def test_the_library_and_the_order_of_categories_change_nothing(name, rng):
    model, (X, y, weights), later = fit_random(rng, name)

    def as_categories(table):
        texts = [column for column in table if column.startswith(("word", "shop"))]
        categories = {
            each: rng.permutation([*table[each].dropna().unique(), "spare"]) for each in texts
        }
        return table.astype({each: pd.CategoricalDtype(categories[each]) for each in texts})

    for convert in (as_categories, pl.from_pandas, pa.table):
        other = clone(model).fit(convert(X), y, weights)
        assert_array_equal(answer(other, later), answer(model, later))


@each_with("predict_proba")
@settings(max_examples=4, **SEEDED)
@given(generators)
def test_probabilities_sum_to_one(name, rng):
    model, _, later = fit_random(rng, name)
    probabilities = model.predict_proba(later)
    assert probabilities.shape == (len(later), len(model.classes_))
    assert probabilities.min() >= 0
    assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-12)


@each_with("fit")
@settings(max_examples=3, **SEEDED)
@given(rng=generators)
def test_a_stored_model_predicts_the_same(name, tmp_path_factory, rng):
    model, _, later = fit_random(rng, name)
    path = tmp_path_factory.mktemp("stored") / "model.treelearn"
    tl.save(model, path)
    for other in (tl.load(path), pickle.loads(pickle.dumps(model))):
        assert_array_equal(answer(other, later), answer(model, later), strict=True)


@pytest.mark.parametrize(
    "name", [name for name in MAKERS if not name.startswith(("Deep", "Cat", "Multi", "Quantile"))]
)
@settings(max_examples=3, **SEEDED)
@given(generators)
def test_a_query_predicts_the_same(name, rng):
    model, _, later = fit_random(rng, name)
    query = tl.export_sql(model, "t", "sqlite", probabilities=is_classifier(model))
    found = run_query("sqlite", query, later)
    assert_allclose(found.prediction, model.predict(later), rtol=1e-9, atol=1e-12)
    if is_classifier(model):
        probabilities = found.filter(regex="^probability")
        assert_allclose(probabilities, model.predict_proba(later), rtol=1e-9, atol=1e-12)


def test_a_query_with_a_threshold_just_below_zero():
    X = pd.DataFrame({"x": [-5e-324, 0.0]})
    model = tl.CARTRegressor().fit(X, [0, 1])
    assert run_query("sqlite", tl.export_sql(model, "t", "sqlite"), X).prediction.tolist() == [0, 1]
