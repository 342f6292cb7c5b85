"""Properties that every scheme of splitting rows must have."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import KFold

from treelearn._data.sampling.splitting import (
    BernoulliHoldout,
    Folds,
    Holdout,
    UserSplits,
    split_rows,
)

N = 600
CLASSES = np.repeat([0, 1, 2], [400, 190, 10])
RANDOM_SCHEMES = [Holdout(0.2), BernoulliHoldout(0.2), Folds(5)]


@pytest.mark.parametrize("strata", [None, CLASSES], ids=["plain", "stratified"])
@pytest.mark.parametrize("scheme", RANDOM_SCHEMES, ids=str)
def test_each_row_is_on_one_side(scheme, strata):
    for train, test in split_rows(N, scheme, 0, strata=strata):
        assert_array_equal(np.sort(np.r_[train, test]), np.arange(N))
        assert 90 < len(test) < 150


@pytest.mark.parametrize("strata", [None, CLASSES], ids=["plain", "stratified"])
@pytest.mark.parametrize("scheme", [*RANDOM_SCHEMES, UserSplits(KFold(9), CLASSES, None)])
def test_no_group_is_on_both_sides(scheme, strata):
    groups = np.random.default_rng(0).integers(0, 150, N) * 7
    for train, test in split_rows(N, scheme, 1, strata=strata, groups=groups):
        assert len(train) > len(test) > 50
        assert not np.isin(groups[train], groups[test]).any()


@pytest.mark.parametrize("scheme", [Holdout(0.2), Folds(5)], ids=str)
def test_every_class_gives_its_fraction(scheme):
    for _, test in split_rows(N, scheme, 2, strata=CLASSES):
        assert np.bincount(CLASSES[test]).tolist() == [80, 38, 2]


def test_folds_hold_out_every_row_once():
    held = np.concatenate([test for _, test in split_rows(N, Folds(7), 3)])
    assert_array_equal(np.sort(held), np.arange(N))


def test_a_user_may_give_masks():
    is_late = np.arange(4) >= 3
    ((train, test),) = split_rows(4, UserSplits([(~is_late, is_late)], None, None))
    assert (train.tolist(), test.tolist()) == ([0, 1, 2], [3])


@pytest.mark.parametrize(("cv", "message"), [([([0], [9])], "does not fit"), ([1, 2], "pairs")])
def test_splits_that_cannot_be_followed_are_refused(cv, message):
    with pytest.raises(ValueError, match=message):
        list(split_rows(4, UserSplits(cv, None, None)))
