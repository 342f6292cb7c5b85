"""Sparse input is read as its dense form would be, and is never changed."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from data.reading import cells_of, few_examples, learn
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

SPARSE_FORMS = [sp.csr_array, sp.csc_matrix, sp.coo_array, sp.lil_array, sp.dok_array, sp.bsr_array]


@few_examples
@given(
    arrays(np.int64, (2, 6, 3), elements=st.sampled_from([0, 0, 1, -2, 2**60, 2**60 + 1])),
    st.sampled_from([np.int64, np.float32, bool]),
    st.sampled_from(SPARSE_FORMS),
    st.sampled_from(["from_dtype", "all", [1]]),
)
def test_sparse_reads_as_dense(tables, dtype, form, choice):
    fitted, later = tables.astype(dtype)
    weights = [1, 0, 1, 1, 2, 1]
    dense, sparse = learn(fitted, weights, choice), learn(form(fitted), weights, choice)
    np.testing.assert_equal(sparse.schema.to_state(), dense.schema.to_state())
    assert_array_equal(cells_of(sparse.table), cells_of(dense.table))
    expected = cells_of(dense.schema.read(later))
    assert_array_equal(cells_of(dense.schema.read(form(later))), expected)


def test_sparse_duplicates_are_summed_in_a_copy():
    X = sp.csr_matrix(([1.0, 2.0, 4.0], [1, 0, 1], [0, 3]), shape=(1, 2))
    X.has_canonical_format = True
    matrix = learn(X).table.matrix
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([0, 1], [2, 5])
    assert (X.indices.tolist(), X.data.tolist()) == ([1, 0, 1], [1, 2, 4])


def test_recoding_leaves_sparse_input_alone():
    X = sp.csc_array([[5.0], [0.0], [np.nan]])
    assert_array_equal(cells_of(learn(X, None, "all").table)[:, 0], [1, 0, np.nan])
    assert_array_equal(X.data, [5, np.nan])


@pytest.mark.parametrize(
    ("form", "part", "values"),
    [
        (sp.csr_array, "indices", [0, 2]),
        (sp.csc_array, "indices", [-1, 1]),
        (sp.csr_array, "indptr", [0, 2, 0]),
        (sp.csr_array, "indptr", [0, 1, 9]),
        (sp.coo_array, "row", [0, 7]),
    ],
)
def test_broken_sparse_indices_are_refused(form, part, values):
    X = form(np.eye(2))
    getattr(X, part)[:] = values
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        learn(X)


def test_wide_sparse_input_is_shared_and_leaves_no_records():
    X = sp.csr_array(([1.0], [999_999], [0, 1, 1]), shape=(2, 1_000_000))
    data = learn(X)
    assert np.shares_memory(data.table.matrix.data, X.data)
    assert data.schema.to_state()["columns"] == []


def test_sparse_pandas_frame_stays_sparse():
    X = pd.DataFrame({name: pd.arrays.SparseArray([0.0, 2.0], fill_value=0) for name in "ab"})
    data = learn(X)
    assert data.table.matrix.nnz == 2
    assert data.schema.names == ("a", "b")
