"""Both policies group equal rows alike, but only one of them asks why the rows are equal."""

import numpy as np
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from treelearn._data.sampling.duplicates import DuplicateGroups, find_originals
from treelearn._data.training import read_training_data

COLUMNS = np.arange(3, dtype=np.int32)
X = np.random.default_rng(0).normal(size=(100, 3))
ORIGINALS = np.r_[:100, :50]


def read(X, y):
    return read_training_data(X, y, None, categorical_features=(), is_classifier=False)


def test_both_policies_trace_a_copy_to_its_original():
    data = read(X[ORIGINALS], X[ORIGINALS, 0])
    groups = DuplicateGroups.of(data, COLUMNS)
    assert_array_equal(find_originals(data), ORIGINALS)
    assert_array_equal(groups.first_rows[groups.group_of], ORIGINALS)


def test_rows_that_are_equal_by_chance_are_grouped_but_are_not_copies():
    data = read(X > 0, X[:, 0] > 0)
    assert find_originals(data) is None
    assert len(DuplicateGroups.of(data, COLUMNS)) == 8


def test_a_few_copies_in_a_sparse_table_are_found():
    rows = np.r_[:100, 7, 7, 30]
    assert_array_equal(find_originals(read(csr_array(X[rows]), X[rows, 0])), rows)
