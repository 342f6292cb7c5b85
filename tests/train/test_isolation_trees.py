"""Replay each isolation tree on the rows that it drew, and check it against the definition."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import kstest

from treelearn import IsolationForest
from treelearn._model.features.derived import derive_columns
from treelearn._model.forest import NodeKind


def expected_depth(n):
    return 2 * (math.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n if n > 2 else float(n == 2)


def make_table(seed, n_rows=150):
    rng = np.random.default_rng(seed)
    grades = pd.Categorical.from_codes(rng.binomial(5, 0.5, n_rows), list("fedcba"), ordered=True)
    X = pd.DataFrame(
        {
            "smooth": rng.normal(size=n_rows),
            "steps": rng.choice([-np.inf, 0, 1, 2, np.inf], n_rows, p=[0.1, 0.5, 0.2, 0.1, 0.1]),
            "gaps": np.where(rng.random(n_rows) < 0.3, np.nan, 1.0),
            "constant": 3.0,
            "shop": rng.choice([*"abcde", None], n_rows, p=[0.5, 0.2, 0.1, 0.02, 0.01, 0.17]),
            "grade": grades,
        }
    )
    return X.iloc[:, seed % 2 :]


def read_cells(model, X):
    table = derive_columns(model._read_table(X), model._model.derived)
    return np.column_stack([table.column(at) for at in range(table.n_columns)])


def goes_right(tree, node, values):
    if tree.kind[node] == NodeKind.THRESHOLD:
        sides = values > tree.threshold[node]
    else:
        keys = tree.n_keys[:node].sum() + np.arange(tree.n_keys[node])
        child_of = dict(zip(tree.key[keys], tree.key_child[keys], strict=True))
        sides = [child_of.get(value, tree.default_child[node]) for value in values]
    return np.where(np.isnan(values), tree.missing_child[node], sides).astype(bool)


def replay(tree, cells, node=0, depth=0):
    """Yield each node with the cells of its rows, and the depth that counts for them."""
    yield node, cells, depth
    if not tree.is_leaf[node]:
        is_right, first = (
            goes_right(tree, node, cells[:, tree.column[node]]),
            tree.first_child[node],
        )
        yield from replay(tree, cells[~is_right], first, depth + is_right.any())
        yield from replay(tree, cells[is_right], first + 1, depth + 1)


def replay_all(model, X):
    cells = read_cells(model, X)
    for tree, rows in zip(model._model.forest.split(1), model.estimators_samples_, strict=True):
        yield tree, replay(tree, cells[rows])


@pytest.mark.parametrize("seed", range(6))
def test_trees_follow_the_definition(seed):
    X, options = make_table(seed), {"max_features": 3} if seed > 3 else {"bootstrap": seed > 1}
    model = IsolationForest(n_estimators=8, max_samples=60, random_state=seed, **options).fit(X)
    for (tree, nodes), columns in zip(
        replay_all(model, X), model.estimators_features_, strict=True
    ):
        for node, cells, depth in nodes:
            assert tree.weight[node] == len(cells)
            assert tree.value[node, 0] == pytest.approx(depth + expected_depth(len(cells)))
            column = tree.column[node]
            if tree.is_leaf[node]:
                assert depth == 6 or len(pd.DataFrame(cells[:, columns]).drop_duplicates()) < 2
            elif column < X.shape[1]:
                assert column in columns
                assert depth < 6
                left, right = tree.weight[tree.first_child[node] :][:2]
                assert left > 0
                if not right:
                    assert tree.kind[node] == NodeKind.CATEGORIES
                    assert np.unique(cells[:, column], return_counts=True)[1].min() > 1
            else:
                assert node == 0


def test_columns_and_thresholds_are_uniform():
    X = np.c_[np.random.default_rng(0).exponential(size=(40, 3)), np.zeros((40, 9))]
    model, columns, fractions = IsolationForest(n_estimators=60, random_state=0).fit(X), [], []
    for tree, nodes in replay_all(model, X):
        for node, cells, _ in nodes:
            if 0 <= (column := tree.column[node]) < 12:
                columns.append(column)
                values = cells[:, column]
                fractions.append((tree.threshold[node] - values.min()) / np.ptp(values))
    assert_allclose(np.bincount(columns) / len(columns), [1 / 3] * 3, atol=0.05)
    assert kstest(fractions, "uniform").statistic < 0.06


def test_the_trees_test_every_column_about_equally_often():
    X = np.random.default_rng(0).normal(size=(300, 10))
    forest = IsolationForest(random_state=0).fit(X)._model.forest
    # The root's first child is the first split of the table's own columns.
    assert np.ptp(np.bincount(forest.column[forest.roots()[:-1] + 1])) <= 3


def test_ordered_categories_are_split_in_their_order():
    X = make_table(0, 600)[["grade"]]
    model = IsolationForest(n_estimators=20, random_state=0).fit(X)
    in_order = read_cells(model, pd.DataFrame({"grade": list("fedcba")}))[:, 0]
    n_splits = 0
    for tree, nodes in replay_all(model, X):
        for node, cells, _ in nodes:
            if tree.column[node] == 0 and goes_right(tree, node, cells[:, 0]).any():
                n_splits += 1
                assert (np.diff(goes_right(tree, node, in_order).astype(int)) >= 0).all()
    assert n_splits > 50


def test_rarity_falls_with_the_number_of_rows_that_are_as_rare():
    shops = np.repeat(["big", "small", "tiny", "one"], [9879, 110, 9, 1])
    X = pd.DataFrame({"shop": shops, "size": np.r_[[np.nan] * 3, np.ones(9996)], "full": 1.0})
    model = IsolationForest(n_estimators=1).fit(X)
    new = pd.DataFrame({"shop": ["big", "small", "tiny", "one", "new", None, "big", "tiny"]})
    new = new.assign(size=[1] * 6 + [np.nan, 1], full=[1] * 7 + [np.nan])

    def points(n_rows):
        return round(75 * (1 - math.log(n_rows + 1) / math.log(100)))

    expected = [0, 0, points(10), points(1), points(1), 75, points(3), points(10) + 75]
    cells, (rarity,) = read_cells(model, new), model._model.derived
    assert cells[:, 3].tolist() == expected
    assert [rarity.transform_row(row[:3])[0] for row in cells] == expected
