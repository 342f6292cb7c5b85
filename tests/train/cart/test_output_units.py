"""Trees and forests learn every output, whatever its units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score

from treelearn import CARTRegressor, ExtraTreesRegressor, RandomForestRegressor

RNG = np.random.default_rng(0)
X, X_NEW = RNG.normal(size=(2, 800, 3))
Y = np.c_[X[:, 0], RNG.normal(size=800), np.full(800, 7.0)]


@pytest.mark.parametrize(
    "model",
    [
        CARTRegressor(max_depth=4),
        CARTRegressor(ccp_alpha="cv"),
        RandomForestRegressor(10, min_samples_leaf=10),
        ExtraTreesRegressor(10, min_samples_leaf=10),
    ],
    ids=str,
)
def test_a_small_output_is_learned_beside_a_large_noisy_one(model):
    found = model.set_params(random_state=0).fit(X, Y * [1e-3, 1e6, 1]).predict(X_NEW)
    assert r2_score(X_NEW[:, 0] * 1e-3, found[:, 0]) > 0.85
    assert_allclose(found[:, 2], 7)


def test_the_leaves_hold_means_in_each_output_s_own_units():
    targets = Y * [1e-3, 1e6, 1]
    model = CARTRegressor(max_depth=2).fit(X, targets)
    in_leaf = model.apply(X) == model.apply(X[:1])
    assert_allclose(model.predict(X[:1])[0], targets[in_leaf].mean(axis=0))
