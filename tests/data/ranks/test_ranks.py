"""Ranks agree with NumPy's, and bins divide the weight evenly."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from treelearn._data.ranks.ranks import rank_table
from treelearn._data.table import DenseTable
from treelearn._data.training import read_training_data
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.hist.bins import bin_table

NUMERIC = np.array([-1], np.int32)


def rank(values, max_bins=None, weights=None):
    """Return the ranks of one column, and the lowest and the highest value of each rank."""
    table = DenseTable(len(values), 1, values[:, None])
    ranks = rank_table(table, NUMERIC, ThreadPool(1), max_bins, weights)
    codes = ranks.codes[: len(values) * int(ranks.code_width[0])].view(f"u{ranks.code_width[0]}")
    return codes, ranks.lowest[: ranks.n_ranks[0]], ranks.highest[: ranks.n_ranks[0]]


def assert_ranked(values):
    codes, lowest, _ = rank(values)
    distinct, expected = np.unique(values, return_inverse=True)
    assert_array_equal(codes, expected)
    assert_array_equal(lowest, distinct[~np.isnan(distinct)])


@settings(deadline=None, derandomize=True)
@given(st.lists(st.floats(), min_size=1, max_size=80), st.sampled_from([1, 9]))
def test_ranks_of_any_floats(values, repeats):
    assert_ranked(np.tile(values, repeats))


@pytest.mark.parametrize("n_distinct", [255, 256, 8192, 8193, 70_000])
def test_ranks_of_values_that_differ_only_in_their_last_bits(n_distinct):
    steps = np.random.default_rng(0).permutation(80_000) % n_distinct
    assert_ranked(np.r_[1 + steps * 2.0**-52, np.nan])


def test_bins_have_equal_weight_and_weights_count_as_copies():
    rng = np.random.default_rng(0)
    values, weights = rng.lognormal(size=5000), rng.integers(1, 9, 5000)
    codes, lowest, highest = rank(values, 20, weights.astype(float))
    assert_allclose(np.bincount(codes, weights), weights.sum() / 20, rtol=0.01)
    assert ((lowest[codes] <= values) & (values <= highest[codes])).all()
    assert_array_equal(rank(values.repeat(weights), 20)[2], highest)


def test_a_heavy_value_gets_a_bin_of_its_own():
    values = np.r_[np.zeros(5000), np.linspace(-1, 1, 1000)]
    codes, lowest, highest = rank(values, 11)
    assert lowest[codes[0]] == highest[codes[0]] == 0
    assert len(lowest) == 11
    assert np.delete(np.bincount(codes), codes[0]).max() <= 1000 / 9 + 1


@pytest.mark.parametrize("max_bins", [2, 4, 5, 16, 17, 64, 65, 255, 256, 257, 1500])
def test_binned_codes_are_the_ranks_of_the_bins(max_bins):
    values = np.r_[np.random.default_rng(0).normal(size=3000), np.nan, np.inf, -np.inf]
    data = read_training_data(
        values[:, None], np.zeros(3003), None, categorical_features=(), is_classifier=False
    )
    binned = bin_table(data, max_bins, 0, ThreadPool(1))
    codes = binned.codes.view(np.uint8 if max_bins < 256 else np.uint32)[:3003]
    assert binned.scheme.n_bins[0] == max_bins
    assert_array_equal(codes, rank(values, max_bins)[0])
