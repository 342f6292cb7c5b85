"""Both policies group equal rows alike, but only one of them asks why the rows are equal."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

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


@pytest.mark.parametrize(
    ("X", "y", "n_groups"),
    [(X[ORIGINALS], np.arange(150), 100), (X > 0, X[:, 0] > 0, 8)],
    ids=["targets differ", "equal by chance"],
)
def test_equal_rows_are_grouped_even_if_they_are_not_copies(X, y, n_groups):
    data = read(X, y)
    assert find_originals(data) is None
    assert len(DuplicateGroups.of(data, COLUMNS)) == n_groups
