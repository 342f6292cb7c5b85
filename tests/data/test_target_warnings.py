"""Targets that are valid, but probably not what the user meant."""

import numpy as np
import pandas as pd
import pytest

from treelearn import CARTClassifier, CARTRegressor

pytestmark = pytest.mark.filterwarnings("error")
X = pd.DataFrame({"x": np.arange(60.0)})


@pytest.mark.parametrize("name", ["y", "sample_weight"])
def test_an_index_in_another_order_warns(name):
    with pytest.warns(UserWarning, match=f"X and {name} have the same index labels"):
        CARTRegressor().fit(X, **{"y": X.x, name: X.x[::-1] + 1})


def test_an_unrelated_index_is_paired_by_position():
    y = X.x.set_axis(X.index + 100)
    assert CARTRegressor().fit(X, y).score(X, y) == 1


def test_labels_that_are_mostly_distinct_suggest_the_regressor():
    with pytest.warns(UserWarning, match="60 distinct labels in 60 rows.*regressor"):
        CARTClassifier().fit(X, np.arange(60) * 1000)
    assert len(CARTClassifier().fit(X, np.arange(60) // 2).classes_) == 30


def test_an_index_of_several_levels_is_paired_by_position():
    table = X.set_axis(pd.MultiIndex.from_product([range(6), range(10)]))
    assert CARTRegressor().fit(table, X.x).score(table, X.x) == 1
