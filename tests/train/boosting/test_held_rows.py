"""The targets of a fold's held-out rows do not reach its trees."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from treelearn import HistGBDTClassifier, HistGBDTRegressor
from treelearn._train.boosting import probing


@pytest.mark.parametrize(
    "model",
    [
        HistGBDTRegressor(),
        HistGBDTRegressor(subsample=0.5, sampling_method="uniform"),
        HistGBDTRegressor(subsample=0.5, sampling_method="uniform", loss="absolute_error"),
        HistGBDTClassifier(subsample=0.5, sampling_method="uniform"),
    ],
)
def test_other_held_out_targets_give_the_same_scores(model, monkeypatch):
    rng, results = np.random.default_rng(0), []
    X = rng.normal(size=(300, 3))
    y = np.digitize(X.sum(axis=1), [-1, 1])
    boost_fold = probing.boost_fold

    def boost_twice(plan, rows, seed):
        other, values = rows.branch(), rows.y.values.copy()
        values[~rows.is_training] = values[~rows.is_training][::-1]
        other.y = replace(rows.y, values=values)
        for each in (other, rows.branch()):
            rounds = boost_fold(plan, each, seed)
            for _ in range(4):
                next(rounds)
            results.append(each.scores.copy())
        raise InterruptedError

    monkeypatch.setattr(probing, "boost_fold", boost_twice)
    with pytest.raises(InterruptedError):
        model.set_params(derived_features=None, n_jobs=1, random_state=0).fit(X, y)
    assert np.ptp(results[0], axis=1).all()
    assert_array_equal(*results)
