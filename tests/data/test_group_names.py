"""Only the columns that name the groups are ignored."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from treelearn._data.group_names import find_group_names
from treelearn._data.ordering import finalize_encodings
from treelearn._data.training import read_training_data

RNG = np.random.default_rng(0)
GROUPS = np.arange(80).repeat(6)
Y = RNG.normal(size=80)[GROUPS] + RNG.normal(size=480) / 4


def read(X, y=Y, groups=GROUPS):
    options = {"categorical_features": (), "is_classifier": False, "groups": groups}
    return finalize_encodings(read_training_data(X, y, None, **options))


COLUMNS = {
    "text": (True, [f"p{each}" for each in GROUPS]),
    "digits": (True, (GROUPS * 1000 + 7).astype(str)),
    "integer": (True, GROUPS**2),
    "another numbering": (True, RNG.permutation(80)[GROUPS]),
    "visit": (True, [f"v{each // 2}" for each in range(480)]),
    "region": (False, np.array(list("abcdefghij"))[GROUPS % 10]),
    "sex": (False, GROUPS % 2),
    "income": (False, RNG.choice(10**5, 80, replace=False)[GROUPS]),
    "height": (False, RNG.normal(size=80)[GROUPS]),
    "birthday": (False, np.datetime64("2000-01-01") + GROUPS.astype("m8[D]")),
    "mostly missing": (False, [f"p{each}" if each < 9 else None for each in GROUPS]),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_is_a_name_only_if_it_tells_nothing_about_a_new_group(name):
    is_name, column = COLUMNS[name]
    assert find_group_names(read(pd.DataFrame({name: column})), ()) == [0] * is_name


def test_numbers_are_kept_if_the_target_follows_them_or_they_are_constrained():
    X = np.c_[Y, GROUPS]
    assert find_group_names(read(X), ()) == find_group_names(read(csr_array(X)), ()) == [1]
    assert find_group_names(read(X, Y + GROUPS / 10), ()) == []
    assert find_group_names(read(X), [1]) == []


def test_the_effects_of_groups_are_not_taken_for_a_zigzag_in_an_ordered_column():
    groups = np.arange(40).repeat(30)
    years = groups % 20
    y = years / 20 + np.random.default_rng(0).normal(size=40)[groups]
    X = years.astype(str)[:, None]
    assert read(X, y, None).schema.n_categories[0] == 20
    assert read(X, y, groups).schema.n_categories[0] == -1
