"""The gradients of a fold's held-out rows reach neither its splits nor its leaves."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from treelearn import HistGBDTClassifier, HistGBDTRegressor
from treelearn._train.boosting import probing
from treelearn._train.boosting.row_sampling import RowSampler


@pytest.mark.parametrize("estimator", [HistGBDTRegressor, HistGBDTClassifier])
@pytest.mark.parametrize(("fraction", "refits_leaves"), [(1, False), (0.5, False), (0.5, True)])
def test_other_held_out_targets_give_the_same_scores(
    estimator, fraction, refits_leaves, monkeypatch
):
    X = np.random.default_rng(0).normal(size=(300, 3))
    y = np.digitize(X.sum(axis=1), [-1, 1])
    boost_fold, results = probing.boost_fold, []

    def boost_twice(plan, rows, seed):
        plan = replace(plan, n_rounds=4, sampler=RowSampler(fraction, False, refits_leaves))
        other, values = rows.branch(), rows.y.values.copy()
        values[~rows.is_training] = values[~rows.is_training][::-1]
        other.y, other.targets = replace(rows.y, values=values), values.T.copy()
        for each in (other, rows.branch()):
            list(boost_fold(plan, each, seed))
            results.append(each)
        raise InterruptedError

    monkeypatch.setattr(probing, "boost_fold", boost_twice)
    with pytest.raises(InterruptedError):
        estimator(derived_features=None, n_jobs=1, random_state=0).fit(X, y)
    assert (results[0].gradients != results[1].gradients).any()
    assert_array_equal(results[0].scores, results[1].scores)
