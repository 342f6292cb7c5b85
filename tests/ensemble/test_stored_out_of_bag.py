"""A forest's out-of-bag probabilities, which a property reads, survive ``save`` and ``load``."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import treelearn as tl


@pytest.mark.parametrize("outputs", [0, [0, 1]])
def test_saved_out_of_bag_probabilities(outputs, tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 2))
    forest = tl.RandomForestClassifier(30, oob_score=True, random_state=0, n_jobs=1)
    tl.save(forest.fit(X, X[:, outputs] > 0), tmp_path / "forest")
    found = tl.load(tmp_path / "forest").oob_decision_function_
    assert found.shape == forest.oob_decision_function_.shape
    assert_array_equal(found, forest.oob_decision_function_)
