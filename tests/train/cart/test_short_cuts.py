"""The sieve and the search of few rows find what a full sort finds."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from treelearn import CARTClassifier, CARTRegressor


def draw(seed, cls):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(2, (3000, 4)) + 50
    signal = np.sin(X[:, 0]) + (X[:, 1] > 58) * 3 + (X[:, 2] < 40) * 9
    y = seed % 2 * signal + rng.standard_t(2, len(X))
    weights = rng.choice([0.5, 1, 30], len(X)) if seed % 3 else None
    return X, y > 1 if cls is CARTClassifier else y + 1e6, weights


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("least", [1, 40])
@pytest.mark.parametrize("cls", [CARTClassifier, CARTRegressor])
def test_the_same_tree_as_without_them(cls, least, seed):
    X, y, weights = draw(seed, cls)
    X[:: 7 if seed > 3 else len(X), 3] = np.nan
    # A sparse table is never kept sorted, so its large nodes are sifted. A direction, even of a
    # constant column, switches both short cuts off.
    quick = cls(min_samples_leaf=least).fit(sp.csr_array(X), y, weights)._model.forest
    plain = cls(min_samples_leaf=least, monotonic_cst=[0, 0, 0, 0, 1])
    plain = plain.fit(np.c_[X, np.zeros(len(X))], y, weights)._model.forest
    assert len(plain.kind) > 50
    for field in ("column", "threshold", "missing_child"):
        assert_array_equal(getattr(quick, field), getattr(plain, field))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("cls", [CARTClassifier, CARTRegressor])
def test_no_column_is_skipped_that_would_win(cls, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, rng.choice([2, 3, 30], 60), (300, 60)).astype(float)
    X[:, ::7][rng.random((300, 9)) < 0.2] = np.nan
    y = rng.integers(0, 2, 300) if cls is CARTClassifier else rng.normal(size=300)
    weights = rng.uniform(1, 9, 300) if seed % 2 else None
    quick = cls().fit(X, y, weights)._model.forest
    plain = cls(monotonic_cst=[0] * 60 + [1]).fit(np.c_[X, np.zeros(300)], y, weights)._model.forest
    for field in ("column", "threshold", "missing_child"):
        assert_array_equal(getattr(quick, field), getattr(plain, field))
