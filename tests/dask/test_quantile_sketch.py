"""The sketch of a column agrees with a slow and obvious one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from treelearn._data.readers.columns import Numbers
from treelearn.dask._numbers import NumberSummary

N_POINTS, N_END_VALUES = 201, 32


def sketch_slowly(values, weights):
    is_known = ~np.isnan(values)
    values, indices = np.unique(values[is_known], return_inverse=True)
    weights = np.bincount(indices, weights[is_known]).astype(float)
    if len(values) <= N_POINTS:
        return values, weights
    is_light = np.zeros(len(values), bool)
    is_light[N_END_VALUES:-N_END_VALUES] = True
    while True:
        spacing = weights[is_light].sum() / (N_POINTS - (~is_light).sum())
        if weights[is_light].max() <= 2 * spacing:
            break
        is_light &= weights <= 2 * spacing
    n_reached = np.floor(weights[is_light].cumsum() / spacing + 0.5)
    weights[is_light] = np.diff(n_reached, prepend=0) * spacing
    return values[weights > 0], weights[weights > 0]


def assert_same(summary, expected):
    assert_array_equal(summary.values, expected[0])
    assert_allclose(summary.weights, expected[1])


@pytest.mark.parametrize("n_rows", [1, 150, 5000])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_sketches_and_their_merge(n_rows, is_weighted):
    rng, parts = np.random.default_rng(n_rows), []
    for _ in range(2):
        values = rng.normal(size=n_rows).round(3)
        values[rng.random(n_rows) < 0.2], values[0] = 0, np.nan
        weights = rng.lognormal(0, 3, n_rows) if is_weighted else None
        parts.append(NumberSummary.of(Numbers(values, "number"), weights, N_POINTS))
        assert_same(parts[-1], sketch_slowly(values, weights if is_weighted else np.ones(n_rows)))
        assert parts[-1].has_missing
    first, second = parts
    both = np.r_[first.values, second.values], np.r_[first.weights, second.weights]
    assert_same(first.merge(second), sketch_slowly(*both))
