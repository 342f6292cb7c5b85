"""A few rows of enormous weight are fitted, and so are all the others."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from treelearn import (
    HistGBDTRegressor,
    RGFClassifier,
    RGFRegressor,
)

LEARNERS = {
    "rgf": partial(RGFRegressor, 200),
    "rgf-classes": partial(RGFClassifier, 200),
}


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("heavy", [[1e18], [1e9, 1e15, 1e9]], ids=["one", "three"])
def test_the_other_rows_are_learned(name, heavy):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3))
    y = X[:, 0] - np.abs(X[:, 1]) + 1 + rng.normal(0, 0.1, 1500)
    y = y > 0 if "classes" in name else y
    model = LEARNERS[name]().fit(X[:500], y[:500], np.r_[heavy, np.ones(500 - len(heavy))])
    assert model.score(X[500:], y[500:]) > 0.9
    assert_allclose(model.predict(X[: len(heavy)]), y[: len(heavy)], atol=0.1)


def test_a_small_table_keeps_its_small_leaves():
    x = np.arange(30.0)[:, None]
    model = HistGBDTRegressor().fit(x, x[:, 0], np.r_[1e9, np.ones(29)])
    assert model.score(x, x[:, 0]) > 0.99
