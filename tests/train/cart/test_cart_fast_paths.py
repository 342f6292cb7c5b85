"""The bounded search and the small node search find the splits that a full sort finds."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from treelearn import CARTClassifier, CARTRegressor


def make_data(seed, cls):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(2, (3000, 4)) + 50
    signal = np.sin(X[:, 0]) + (X[:, 1] > 58) * 3 + (X[:, 2] < 40) * 9
    y = seed % 2 * signal + rng.standard_t(2, len(X))
    weights = rng.choice([0.5, 1, 30], len(X)) if seed % 3 else None
    return X, y > 1 if cls is CARTClassifier else y + 1e6, weights


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("min_leaf", [1, 40])
@pytest.mark.parametrize("cls", [CARTClassifier, CARTRegressor])
def test_the_fast_paths_do_not_change_the_tree(cls, min_leaf, seed):
    X, y, weights = make_data(seed, cls)
    X[:: 7 if seed > 3 else len(X), 3] = np.nan
    # A sparse table is never presorted, so its large nodes use the bounded search. A monotonic
    # constraint, even on a constant column, switches both fast paths off.
    fast = cls(min_samples_leaf=min_leaf).fit(sp.csr_array(X), y, weights)._model.forest
    general = cls(min_samples_leaf=min_leaf, monotonic_cst=[0, 0, 0, 0, 1])
    general = general.fit(np.c_[X, np.zeros(len(X))], y, weights)._model.forest
    assert len(general.kind) > 50
    for field in ("column", "threshold", "missing_child"):
        assert_array_equal(getattr(fast, field), getattr(general, field))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("cls", [CARTClassifier, CARTRegressor])
def test_the_early_exit_skips_no_column_that_would_win(cls, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, rng.choice([2, 3, 30], 60), (300, 60)).astype(float)
    X[:, ::7][rng.random((300, 9)) < 0.2] = np.nan
    y = rng.integers(0, 2, 300) if cls is CARTClassifier else rng.normal(size=300)
    weights = rng.uniform(1, 9, 300) if seed % 2 else None
    fast = cls().fit(X, y, weights)._model.forest
    general = (
        cls(monotonic_cst=[0] * 60 + [1]).fit(np.c_[X, np.zeros(300)], y, weights)._model.forest
    )
    for field in ("column", "threshold", "missing_child"):
        assert_array_equal(getattr(fast, field), getattr(general, field))
