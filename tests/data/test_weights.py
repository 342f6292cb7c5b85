"""Test the rule that turns sample weights into sizes."""

from functools import reduce
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from treelearn._data.training import read_training_data
from treelearn._data.weights import WeightSummary

RNG = np.random.default_rng(0)
NUMBERS = RNG.normal(size=(200, 2))
GRID = np.array(list(product(range(50), range(2), range(2))), float)
WHOLE = RNG.integers(10, 500, 200).astype(float)


def read_sizes(weights, X=NUMBERS, y=NUMBERS[:, 0]):
    return read_training_data(X, y, weights, categorical_features=(), is_classifier=False).sizes


@pytest.mark.parametrize("scale", [1e-200, 1e-3, 7, 1000, 1e200])
def test_the_scale_of_relative_weights_changes_nothing(scale):
    assert_array_equal(read_sizes(WHOLE * scale), read_sizes(WHOLE))
    assert_allclose(read_sizes(WHOLE * scale), WHOLE / WHOLE.mean(), rtol=1e-10)
    assert read_sizes(np.full(200, 10.1 * scale)) is None


@pytest.mark.parametrize(
    ("pair", "are_counts"), [((9, 9), True), ((1, 18), True), ((2, 18), False)]
)
def test_whole_numbers_with_a_median_under_ten_are_counts(pair, are_counts):
    weights = np.tile(pair, 100)
    assert_allclose(read_sizes(weights), weights if are_counts else weights / 10)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize(
    ("X", "y", "are_counts"),
    [
        pytest.param(GRID[:, :2], GRID[:, 2], True, id="the target is a key"),
        pytest.param(GRID, NUMBERS[:, 0], True, id="the target is a mean"),
        pytest.param(GRID[:, :2], GRID[:, 1], False, id="rows repeat"),
        pytest.param(GRID[:, :2], NUMBERS[:, 0], False, id="only the targets differ"),
        pytest.param(NUMBERS[:, :1], GRID[:, 2], False, id="a column has many values"),
        pytest.param(NUMBERS.round(1), NUMBERS[:, 0], False, id="numbers are rounded"),
    ],
)
def test_large_whole_numbers_are_counts_in_a_group_by(form, X, y, are_counts):
    assert_allclose(read_sizes(WHOLE, form(X), y), WHOLE if are_counts else WHOLE / WHOLE.mean())


@pytest.mark.parametrize("n_huge", [1, 5])
def test_huge_weights_leave_the_other_sizes_alone(n_huge):
    sizes = read_sizes(np.where(np.arange(200) < n_huge, 1e9, 0.25))
    assert_array_equal(sizes, np.where(np.arange(200) < n_huge, 4e9, 1))


def test_sizes_are_finite_and_positive_whatever_the_ratio():
    sizes = read_sizes(np.r_[1e300, 1e-320, np.full(198, 1e-100)])
    assert np.isfinite(sizes**2).all() and (sizes**2 > 0).all()


def test_merged_summaries_decide_as_one_summary_does():
    weights = np.r_[1e12, np.ceil(np.random.default_rng(0).lognormal(2, 2, 999))]
    whole = WeightSummary.of(weights)
    merged = reduce(WeightSummary.merge, map(WeightSummary.of, np.split(weights, [1, 30, 600])))
    assert merged.unit == pytest.approx(whole.unit) and merged.unit < 100
    assert merged.are_counts(lambda: False) == (np.median(weights) < 10)
