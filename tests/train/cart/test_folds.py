"""Neither copies nor weights mislead the cross-validation that chooses the pruning."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

from treelearn import CARTClassifier, CARTRegressor


@pytest.mark.parametrize("jitter", [0, 0.02])
def test_copies_do_not_switch_pruning_off(jitter):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 6))
    y = 2.0 * (X[:, 0] > 0) + rng.normal(size=200)
    X = X.repeat(5, axis=0) + rng.normal(0, jitter, (1000, 6))
    tree = CARTRegressor(ccp_alpha="cv_1se", random_state=0).fit(X, y.repeat(5))
    assert tree.get_n_leaves() == 2


@pytest.mark.parametrize("cv", [5, KFold(5)], ids=str)
@pytest.mark.parametrize("row", range(3))
def test_one_heavy_row_does_not_choose_the_pruning(cv, row):
    X, noise = np.hsplit(np.random.default_rng(0).normal(size=(1400, 3)), [2])
    y = 2 * X[:, 0] + X[:, 1] + noise[:, 0] / 2
    tree = CARTRegressor(ccp_alpha="cv_1se", cv=cv, random_state=0)
    expected = tree.fit(X[:400], y[:400]).score(X[400:], y[400:])
    tree.fit(X[:400], y[:400], np.where(np.arange(400) == row, 1e9, 1))
    assert tree.score(X[400:], y[400:]) > expected - 0.05


def test_a_group_by_is_pruned_like_its_rows():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(0, 3, (4000, 3)), columns=list("abc"))
    y = rng.random(4000) < np.where((rows.a == 0) | (rows.b == 1), 0.4, 0.6)
    counts = rows.assign(y=y).value_counts().reset_index()
    tree = CARTClassifier(ccp_alpha="cv", random_state=0)
    expected = tree.fit(rows, y).cv_results_["mean_loss"].min()
    found = tree.fit(counts[list("abc")], counts.y, counts["count"]).cv_results_["mean_loss"].min()
    assert found == pytest.approx(expected, abs=0.01)
