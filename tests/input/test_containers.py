"""Every kind of container gives the same model, and no container is changed."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from estimators import assert_predicts, each_estimator, scores
from numpy.testing import assert_array_equal
from tables import HIGH, LIBRARIES, N_ROWS, ODD, STEP, noisy_matrix

pytestmark = each_estimator

DTYPES = ["i1", "u2", "i4", "i8", "u8", "f2", "f4", ">f8", "longdouble", "object"]


def named(X):
    return {f"c{index}": column for index, column in enumerate(X.T)}


FORMS = {
    **{dtype: lambda X, dtype=dtype: X.astype(dtype) for dtype in DTYPES},
    "lists": np.ndarray.tolist,
    "tuples": lambda X: tuple(map(tuple, X)),
    "list of arrays": list,
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "unnamed frame": pd.DataFrame,
    "pandas": lambda X: pd.DataFrame(named(X)),
    "mixed pandas": lambda X: pd.DataFrame(named(X)).astype({"c0": "Int8", "c1": object}),
    "polars": lambda X: pl.DataFrame(named(X)),
    "arrow": lambda X: pa.table(named(X)),
    "record batch": lambda X: pa.record_batch(named(X)),
}


@pytest.mark.parametrize("form", FORMS)
def test_same_values_give_the_same_model(make, form):
    X, y = noisy_matrix()
    held = FORMS[form](X)
    assert_array_equal(scores(make().fit(held, y), held), scores(make().fit(X, y), X))


@pytest.mark.parametrize("dtype", [bool, "U", "S"])
def test_boolean_and_text_arrays(make, dtype):
    X = ODD[:, None].astype(dtype)
    assert_predicts(make().fit(X, ODD), X, ODD)


def test_numbers_beside_text_in_an_object_array_are_ordered(make):
    X = np.array([["same", step] for step in STEP], dtype=object)
    later = np.array([["same", -2.5], ["same", 99]], dtype=object)
    assert_predicts(make().fit(X, HIGH), later, [0, 1])


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("form", [sp.csr_matrix, sp.csc_matrix, sp.csr_array, sp.csc_array])
def test_an_absent_sparse_entry_is_zero(make, form, index_type):
    X, y = noisy_matrix()
    X -= 2
    X[::9, 1] = np.nan
    sparse = form(X)
    sparse.indices = sparse.indices.astype(index_type)
    sparse.indptr = sparse.indptr.astype(index_type)
    dense_model = make().fit(X, y)
    assert_array_equal(scores(dense_model, sparse), scores(dense_model, X))
    assert_array_equal(scores(make().fit(sparse, y), X), scores(dense_model, X))


def test_sparse_input_is_not_made_dense(make):
    n_rows, n_columns = 6_000, 160_000
    rows = np.arange(n_rows)
    y = rows % 2
    X = sp.coo_array((np.ones(n_rows), (rows, np.where(y, 0, rows + 1))), (n_rows, n_columns))
    tracemalloc.start()
    try:
        assert_predicts(make().fit(X, y), X, y)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < n_rows * n_columns / 8


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_read_only_maps(make, dtype, tmp_path):
    X, y = noisy_matrix()
    arrays = [array.astype(dtype) for array in (X, y, 1 + ODD)]
    for position, array in enumerate(arrays):
        np.save(tmp_path / f"{position}.npy", array)
    maps = [np.load(tmp_path / f"{position}.npy", mmap_mode="r") for position in range(3)]
    assert_array_equal(scores(make().fit(*maps), maps[0]), scores(make().fit(*arrays), X))


@pytest.mark.parametrize("weights", [np.full(N_ROWS, 0.25), 1.0 + ODD, STEP / 16])
@pytest.mark.parametrize("categorical", ["from_dtype", "all"])
def test_arrays_are_not_changed(make, weights, categorical):
    X, y = noisy_matrix()
    X[::5, 0] = np.nan
    originals = X, y + 3.0, weights
    given = [array.copy() for array in originals]
    make(categorical_features=categorical).fit(*given).predict(given[0])
    np.testing.assert_equal(given, list(originals))
    assert all(array.flags.writeable for array in given)


def test_float32_arrays_in_fortran_order_are_not_changed(make):
    # The kernels can read this layout in place, with no copy to protect it.
    originals = [*noisy_matrix(), 1 + ODD]
    given = [np.array(array, "f4", order="F") for array in originals]
    make().fit(*given).predict(given[0])
    np.testing.assert_equal(given, originals)
    assert all(array.flags.writeable for array in given)


def test_a_frame_is_not_changed(make):
    X = pd.DataFrame({"n": STEP / 2, "c": pd.Categorical(STEP, range(9, -1, -1)), "b": ODD > 0})
    before = X.copy(deep=True)
    make().fit(X, HIGH, sample_weight=STEP).predict(X)
    pd.testing.assert_frame_equal(X, before)


@pytest.mark.parametrize("library", LIBRARIES)
def test_any_distinct_strings_are_column_names(make, library):
    names = ["", " ", "a b", "a_b", "A b", "^.*$", "*", "[x<1]", '{"k":\n1}', "höhe 高", "0"]
    X = LIBRARIES[library]({name: STEP if name == "a_b" else STEP * 0 for name in names})
    model = make().fit(X, HIGH)
    assert model.feature_names_in_.tolist() == names
    assert_predicts(model, X, HIGH)


@pytest.mark.parametrize("frame", [*LIBRARIES.values(), pa.record_batch])
@pytest.mark.parametrize(
    ("names", "message"),
    [("a", "now missing:\n- b"), ("abc", "unseen at fit time:\n- c"), ("ba", "same order")],
)
def test_other_columns_at_predict_raise(make, frame, names, message):
    model = make().fit(frame({"a": STEP, "b": ODD}), HIGH)
    with pytest.raises(ValueError, match=message):
        model.predict(frame(dict.fromkeys(names, STEP)))


@pytest.mark.parametrize("library", LIBRARIES)
def test_an_array_after_a_table_goes_by_position(make, library):
    columns = {"word": [f"w{odd}" for odd in ODD], "step": STEP.tolist()}
    X = LIBRARIES[library](columns)
    model = make().fit(X, HIGH & ODD)
    array = np.array(list(columns.values()), dtype=object).T
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_array_equal(scores(model, array), scores(model, X))


def test_an_array_of_another_width_raises(make):
    X, y = noisy_matrix()
    with pytest.raises(ValueError, match=r"X has 3 features, but \w+ is expecting 4"):
        make().fit(X, y).predict(X[:, :3])
