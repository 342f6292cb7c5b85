"""Compare the measures with their definitions, and with the gains in fitted trees."""

import functools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from classic_tables import CATEGORICAL, draw_mixed
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.stats import entropy as nats
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import mutual_info_score

from treelearn import CARTClassifier, ID3Classifier
from treelearn.measures import (
    entropy,
    gain_ratio,
    gini,
    gini_index,
    information_gain,
    rank_features,
    split_information,
)


def plain_decrease(impurity, branches, y, weights):
    """Return the decrease in impurity. Rows whose branch is NaN count only in the total weight."""

    def total(rows):
        counts = np.bincount(y[rows], weights[rows], 1)
        return counts.sum() * impurity(counts / counts.sum()) if rows.any() else 0

    after = sum(total(branches == branch) for branch in np.unique(branches))
    return (total(~np.isnan(branches)) - after) / weights.sum()


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.integers(0, 10**6), st.booleans(), st.sampled_from(["distribute", "branch"]))
def test_each_measure_is_its_definition(seed, categorical, missing):
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(1, 60)
    x = rng.choice([np.nan, *range(rng.integers(0, 30))], n_rows)
    y, weights = rng.integers(0, rng.integers(1, 9), n_rows), rng.uniform(0.1, 3, n_rows)
    splits = [x] if categorical else [x > t for t in [*np.unique(x[x == x]), np.inf]]
    splits = [np.where(np.isnan(x), np.nan if missing == "distribute" else -1, t) for t in splits]
    options = {"sample_weight": weights, "categorical": categorical, "missing": missing}

    gain = max(plain_decrease(functools.partial(nats, base=2), t, y, weights) for t in splits)
    assert information_gain(x, y, **options) == pytest.approx(gain, abs=1e-9)
    decrease = max(plain_decrease(lambda p: 1 - p @ p, t, y, weights) for t in splits)
    before = gini(y, sample_weight=weights)
    assert gini_index(x, y, **options) == pytest.approx(before - decrease, abs=1e-9)
    split = split_information(x, y, sample_weight=weights, categorical=categorical)
    assert gain_ratio(x, y, **options) * split == pytest.approx(gain, abs=1e-9)
    if categorical:
        assert split == pytest.approx(entropy(x.astype(str), sample_weight=weights), abs=1e-9)


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array])
def test_the_gain_of_categories_is_the_mutual_information(wrap):
    X, y = draw_mixed(0)
    words = [f"category {code}" for code in X[:, 5]]
    expected = mutual_info_score(words, y) / np.log(2)
    assert information_gain(wrap(words), wrap(y.tolist())) == pytest.approx(expected)


def test_a_cut_that_gains_nothing_still_has_split_information():
    assert split_information([True, True, False, False], [0, 1, 0, 1]) == pytest.approx(1)


def test_the_growers_gain_what_is_measured():
    X, y = draw_mixed(0)
    stumps = [
        (ID3Classifier(categorical_features="all"), X[:, 3:], "information_gain", "all"),
        (CARTClassifier(criterion="entropy"), X[:, :3], "information_gain", []),
        (CARTClassifier(), X[:, :3], "gini_index", []),
    ]
    for model, table, measure, categorical in stumps:
        tree = model.set_params(max_depth=1).fit(table, y)._model.forest
        scores = rank_features(table, y, measure, categorical_features=categorical)
        assert tree.column[0] == scores.argmax()
        assert tree.gain[0] / len(y) == pytest.approx(scores.max())


@pytest.mark.parametrize("form", [np.array, csr_array, pd.DataFrame])
def test_a_table_scores_as_its_columns_do(form):
    X, y = draw_mixed(0, missing=0.1)
    expected = [gain_ratio(x, y, categorical=at in CATEGORICAL) for at, x in enumerate(X.T)]
    found = rank_features(form(X), y, "gain_ratio", categorical_features=CATEGORICAL)
    assert_allclose(found, expected)


@pytest.mark.parametrize("measure", ["information_gain", "gain_ratio", "gini_index"])
def test_select_k_best_keeps_the_useful_column(measure):
    X = np.random.default_rng(0).normal(size=(300, 5))
    selector = SelectKBest(functools.partial(rank_features, measure=measure), k=1)
    assert selector.fit(X, X[:, 3] > 0).get_support(indices=True).tolist() == [3]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: entropy([]), "no rows"),
        (lambda: entropy(["a", None]), "y contains NaN"),
        (lambda: information_gain([1, 2], [0, 1, 1]), "2 rows, but y has 3"),
        (lambda: information_gain(np.eye(2), [0, 1]), "x must be one column"),
        (lambda: gain_ratio([1, 2], [0, 1], missing="drop"), "'missing'.*'branch'"),
        (lambda: rank_features([[1]], [0], "gini"), "'measure'.*'gini_index'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
