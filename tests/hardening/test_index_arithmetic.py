"""Counts stay within 32 bits up to the stated limits, and offsets may pass 32 bits.

No test can afford a table at the limits. These tests give the arithmetic its largest sizes
directly, or spread a small table over a sparse file, whose untouched pages cost nothing.
"""

import sys

import numpy as np
import pytest
import scipy.sparse as sp
from estimators import assert_predicts, each_estimator, scores
from numpy.testing import assert_array_equal
from tables import noisy_matrix

from treelearn import CARTClassifier
from treelearn._data import limits
from treelearn._data.ranks.ranks import starts_of
from treelearn._data.table import DenseTable
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.hist.binning import code_columns
from treelearn._train.hist.bins import find_code_starts, lay_out_bins

INT32_MAX = 2**31 - 1


@pytest.fixture
def huge_buffer(tmp_path):
    """Return more than 2**32 bytes, which take up space only where they are written."""
    if sys.platform == "win32":
        pytest.skip("needs sparse files")
    path = tmp_path / "buffer"
    buffer = np.memmap(path, np.uint8, "w+", shape=2**33)
    path.unlink()
    return np.asarray(buffer)


def numeric_bins(*n_bins):
    """Lay out the bins of numeric columns that have so many bins each."""
    n_categories = np.full(len(n_bins), -1, np.int32)
    return lay_out_bins(n_categories, np.array(n_bins, np.int32), np.empty(0), 1)


@pytest.mark.parametrize("name", [name for name in vars(limits) if name.startswith("MAX_")])
def test_each_limit_fits_an_int32_with_one_to_spare(name):
    # The spare number stands for a missing value, or for the end of a range.
    assert getattr(limits, name) + 1 <= INT32_MAX


def test_the_largest_shape_is_accepted():
    limits.check_shape((limits.MAX_ROWS, limits.MAX_COLUMNS))
    for shape in ((limits.MAX_ROWS + 1, 1), (1, limits.MAX_COLUMNS + 1)):
        with pytest.raises(ValueError, match="but the limit is"):
            limits.check_shape(shape)


def test_32_bit_lengths_add_up_in_64_bits():
    starts = starts_of(np.full(3, limits.MAX_ROWS, np.int32))
    assert starts.tolist() == [n * limits.MAX_ROWS for n in range(4)]


def test_the_offsets_of_binned_columns_at_the_row_limit():
    # A row takes one byte in a column of few bins, and four bytes in a column of many.
    starts = find_code_starts(numeric_bins(10, 1000, 10), limits.MAX_ROWS)
    assert starts.tolist() == [n * limits.MAX_ROWS for n in (0, 1, 5, 6)]


def test_a_bin_count_that_wraps_to_a_small_number_is_refused():
    # With a bin for missing values in each column, the total is 4 modulo 2**32.
    with pytest.raises(ValueError, match=f"{2**32 + 4:,} bins"):
        numeric_bins(*[2**30] * 4)


def test_binned_columns_may_start_past_32_bits(huge_buffer):
    X = np.random.default_rng(0).integers(0, 4, (100, 3)).astype(float)
    scheme = numeric_bins(4, 4, 4)
    scheme.edges.reshape(3, 5)[:, :3] = [0.5, 1.5, 2.5]
    starts = np.array([0, 2**31 + 200, 2**32 + 400, 2**32 + 500])
    code_columns(scheme, DenseTable(100, 3, X), huge_buffer, starts, ThreadPool(1))
    assert_array_equal([huge_buffer[start : start + 100] for start in starts[:3]], X.T)


@each_estimator
@pytest.mark.parametrize("strides", [(2**27, 8), (8, 2**31)], ids=["rows", "columns"])
def test_cells_may_lie_more_than_32_bits_apart(make, strides, huge_buffer):
    X, y = noisy_matrix(64)
    # The columns that decide the target go last, where the offsets are largest.
    X = X[:, ::-1]
    spread = np.ndarray(X.shape, float, huge_buffer, strides=strides)
    spread[:] = X
    expected = scores(make().fit(X, y), X)
    assert np.ptp(expected, axis=0).all()
    assert_array_equal(scores(make().fit(spread, y), spread), expected)


@each_estimator
def test_a_sparse_table_may_have_more_than_32_bits_of_cells(make):
    size = 2**16 + 1000
    y = np.arange(size) % 2
    rows = np.flatnonzero(y)
    X = sp.csr_array((np.ones(len(rows)), (rows, np.full_like(rows, size - 1))), (size, size))
    assert_predicts(make.where_known(n_estimators=2, random_state=0).fit(X, y), X[-99:], y[-99:])


def test_the_last_of_the_most_classes_can_be_predicted():
    last = limits.MAX_CLASSES - 1
    y = np.r_[np.arange(last), last, last]
    model = CARTClassifier().fit((y == last)[:, None], y)
    assert len(model.classes_) == limits.MAX_CLASSES
    assert model.predict([[False], [True]]).tolist() == [0, last]
