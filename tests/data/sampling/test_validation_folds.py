"""Folds follow the user's splits, look backwards in time, and keep each group on one side."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit

from treelearn._data.sampling.duplicates import DuplicateGroups, find_originals
from treelearn._data.sampling.folds import (
    Fold,
    hold_out,
    make_cross_fitting_folds,
    make_validation_folds,
    read_cv,
    take_sides,
)
from treelearn._data.sampling.splitting import Splits, UserSplits
from treelearn._data.training import read_training_data

N = 120
X = np.random.default_rng(0).normal(size=(N, 4))
ROWS = np.arange(N)


def read(cv=None, groups=None, weights=None, X=X):
    options = {"categorical_features": (), "is_classifier": False, "groups": groups}
    data = read_training_data(X, X[:, 0], weights, **options)
    return read_cv(data, UserSplits(cv, X, X[:, 0], groups), 0)


def list_all_folds(data):
    return make_validation_folds(data, 0) + make_cross_fitting_folds(data, 0)


def test_splits_are_forward_exactly_if_some_order_of_the_rows_makes_them_so():
    rng, n_forward = np.random.default_rng(0), 0
    for _ in range(150):
        sides = rng.integers(0, 3, (3, 5))
        pairs = [(np.flatnonzero(each == 0), np.flatnonzero(each == 1)) for each in sides]
        usable = [pair for pair in pairs if min(map(len, pair))]
        expected = any(
            all(times[training].max() < times[held].min() for training, held in usable)
            for times in np.array(list(permutations(range(5))))
        )
        assert Splits.from_rows(pairs, 5).is_forward == expected
        n_forward += expected
    assert 20 < n_forward < 130


@pytest.mark.parametrize("cv", [None, 2, KFold(3), ShuffleSplit(4, random_state=0), LeaveOneOut()])
def test_ordinary_folds_hold_out_every_row_once_and_are_no_time_series(cv):
    data = read(cv)
    folds = make_cross_fitting_folds(data, 0)
    assert not data.is_time_series and len(folds) <= 5
    assert_array_equal(sum(fold.is_held for fold in folds), 1)


def test_validation_folds_are_the_splits_that_were_given():
    splits = list(ShuffleSplit(4, random_state=0).split(X))
    for fold, split in zip(make_validation_folds(read(iter(splits)), 0), splits, strict=True):
        for found, given in zip(fold.to_rows(), split, strict=True):
            assert_array_equal(found, np.sort(given))
    assert len(make_validation_folds(read(7), 0)) == 7


@pytest.mark.parametrize("groups", [None, ROWS // 7, ROWS % 20])
@pytest.mark.parametrize(
    "cv",
    [TimeSeriesSplit(), TimeSeriesSplit(3, gap=5, max_train_size=20), [(ROWS < 90, ROWS > 99)]],
)
def test_every_fold_of_a_time_series_trains_on_earlier_rows(cv, groups):
    data = read(cv, groups, weights=ROWS % 11 > 0)
    earliest = take_sides(data, make_validation_folds(data, 0)[-1])[0]
    for fold in list_all_folds(data) + list_all_folds(earliest):
        training, held = fold.to_rows()
        assert training.max() < held.min()
    n_held = sum(fold.is_held for fold in make_cross_fitting_folds(data, 0))
    assert n_held.max() == 1 and n_held[0] == 0 and n_held.mean() > 0.85


def test_a_time_series_is_recognised_in_a_shuffled_table_with_shuffled_splits():
    times = np.random.default_rng(0).permutation(N)
    data = read(
        [(times < start, (times >= start) & (times < start + 30)) for start in (60, 90, 30)]
    )
    assert [times[fold.is_held].min() for fold in make_validation_folds(data, 0)] == [90, 60, 30]
    for fold in make_cross_fitting_folds(data, 0):
        assert times[fold.is_training].max() < max(times[fold.is_held].min(), 30)


@pytest.mark.parametrize(
    "cv", [None, 3, GroupKFold(4), KFold(4, shuffle=True, random_state=0), TimeSeriesSplit()]
)
def test_no_fold_divides_a_group(cv):
    groups = np.random.default_rng(0).integers(0, 17, N)
    folds = list_all_folds(read(cv, groups))
    assert len(folds) >= 6
    for fold in folds:
        assert fold.has_both_sides and not set(groups[fold.is_training]) & set(groups[fold.is_held])


def test_splits_that_were_made_by_group_keep_those_groups_together():
    table = np.array([ROWS % 4, ROWS // 6]).T
    data = read_training_data(table, ROWS, None, categorical_features="all", is_classifier=False)
    data = read_cv(data, UserSplits(GroupKFold(3).split(table, groups=ROWS // 6), table, ROWS), 0)
    assert_array_equal(find_originals(data), ROWS // 6 * 6)


def test_blocks_of_a_time_series_keep_the_gap():
    folds = make_cross_fitting_folds(read(TimeSeriesSplit(gap=5)), 0, n_blocks=4)[:20]
    assert [(training[-1], held[0]) for training, held in map(Fold.to_rows, folds)] == [
        (start - 6, start) for start in range(20, N, 5)
    ]


def test_a_holdout_keeps_groups_whole_and_leaves_the_users_codes_in_place():
    training, held = hold_out(read(groups=ROWS // 4), 0.2, 0)
    assert len(set(held.groups)) == 6 and not set(training.groups) & set(held.groups)
    assert read(3, X=X[ROWS // 2]).groups is None


def test_groups_that_have_copies_in_common_are_joined_unless_most_would_be():
    copied = np.r_[X[:-4], X[:4]]
    originals = find_originals(read(groups=ROWS // 4, X=copied))
    assert_array_equal(originals, np.where(ROWS < N - 4, ROWS // 4 * 4, 0))
    chained = read(groups=ROWS // 4, X=X[(ROWS + 1) // 2])
    assert_array_equal(find_originals(chained), ROWS // 4 * 4)


def test_deep_forests_hold_out_groups_even_if_all_have_the_same_rows():
    data = replace(read(groups=ROWS // 4, X=X[ROWS % 4]), targets=X[:, :1])
    copies = DuplicateGroups.of(data, np.arange(4, dtype=np.int32))
    is_held, _ = copies.make_folds(np.arange(len(copies)), 5, 0)
    by_group = is_held[:, copies.group_of].reshape(5, -1, 4)
    assert_array_equal(by_group.any(axis=2), by_group.all(axis=2))


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ([], "gives none"),
        ([(ROWS, ROWS[:9])], "row on both sides"),
        ([(ROWS[:9], [N])], "does not fit"),
        (GroupKFold(), "groups"),
    ],
)
def test_bad_splits_are_refused(cv, message):
    with pytest.raises(ValueError, match=message):
        read(cv)
