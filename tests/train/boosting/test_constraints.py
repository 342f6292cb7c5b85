"""Directions and groups of columns hold in every tree."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from treelearn import GBDTClassifier, GBDTRegressor, HistGBDTClassifier, HistGBDTRegressor

FAMILIES = [(HistGBDTRegressor, HistGBDTClassifier), (GBDTRegressor, GBDTClassifier)]
LOSSES = ["squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"]
each_family = pytest.mark.parametrize("family", FAMILIES, ids=["hist", "exact"])
each_loss = pytest.mark.parametrize("loss", [*LOSSES, "log_loss", lambda y, s: (s - y, 1)])
seeded = settings(max_examples=6, deadline=None, derandomize=True)


def fit_at_random(family, loss, seed, **constraints):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(600, 5)) * (rng.random((600, 5)) < 0.8)
    y = np.exp(np.sin(3 * X).sum(axis=1) * np.sign(X[:, 4]) / 2 + rng.normal(size=600) / 3)
    X[:, 4] = rng.integers(0, 7, 600)
    X[rng.random(X.shape) < 0.15] = np.nan
    model = family[loss == "log_loss"](
        8,
        loss=loss,
        learning_rate=0.7,
        min_samples_leaf=3,
        l1_regularization=rng.choice([0, 0.3]),
        min_split_gain=rng.choice([0, 0.2]),
        subsample=rng.choice([1, 0.6]),
        sampling_method=rng.choice(["uniform", "gradient"]),
        max_features=rng.choice([1.0, 0.5]),
        categorical_features=[4],
        random_state=0,
        **constraints,
    )
    weights = rng.lognormal(size=600) if seed % 2 else None
    table = csr_array(X) if seed % 3 == 0 else X
    return model.fit(table, y > 1 if loss == "log_loss" else y, weights), X


def list_paths(model):
    forest = model._model.forest
    own = [1 << column for column in range(model.n_features_in_)]
    for lookup in model._model.derived:
        own += [sum(1 << column for column in lookup.categories.columns)] * lookup.n_columns
    bits = forest.fold_ancestors(np.array(own)[forest.column], np.bitwise_or, 0)
    return [{column for column in range(8) if each >> column & 1} for each in set(bits.tolist())]


@each_family
@each_loss
@seeded
@given(st.integers(0, 2**32 - 1))
def test_directions_hold(family, loss, seed):
    model, X = fit_at_random(family, loss, seed, monotonic_cst=[1, -1, 0, 0, 0])
    grid = np.r_[-np.inf, np.linspace(-4, 4, 60), 1e6, np.inf]
    for column, direction in ((0, 1), (1, -1)):
        rows = X[:40].repeat(len(grid), axis=0)
        rows[:, column] = np.tile(grid, 40)
        found = getattr(model, "decision_function", model.predict)(rows).reshape(40, -1)
        assert (direction * np.diff(found) >= 0).all()


@each_family
@each_loss
@seeded
@given(st.integers(0, 2**32 - 1))
def test_groups_hold(family, loss, seed):
    paths = list_paths(fit_at_random(family, loss, seed, interaction_cst=[[0, 1], {1, 4}])[0])
    assert all(path <= {0, 1} or path <= {1, 4} or path <= {2, 3} for path in paths)
    assert max(map(len, paths)) == 2


@each_family
@pytest.mark.parametrize(("name", "most"), [("no_interactions", 1), ("pairwise", 2)])
def test_named_limits_on_interactions(family, name, most):
    model, _ = fit_at_random(family, "squared_error", 1, interaction_cst=name)
    assert max(map(len, list_paths(model))) == most


@each_family
def test_a_direction_costs_nothing_where_it_is_true(family):
    x = np.repeat([1, 2, 3, np.nan], 50)
    y = np.repeat([0, 1, 2, -5], 50)
    model = family[0](monotonic_cst={"dose": 1}, learning_rate=0.5, random_state=0)
    X = pd.DataFrame({"dose": x})
    assert np.abs(model.fit(X, y).predict(X) - y).max() < 1e-3


def test_groups_by_name_are_groups_by_position():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=[*"abc"])
    named, placed = (
        HistGBDTRegressor(5, interaction_cst=groups).fit(X, X.prod(axis=1)).predict(X)
        for groups in ([["a", "c"]], [(0, 2), [1]])
    )
    assert (named == placed).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"interaction_cst": [["a", "z"]]}, "'z', which is not a column"),
        ({"interaction_cst": [[0, 2]]}, "position from 0 to 1"),
        ({"interaction_cst": ["a", "b"]}, "list of groups"),
        ({"monotonic_cst": {"b": 1}}, "'b', which is categorical"),
        ({"monotonic_cst": [1, 0]}, "two classes, but y has 3"),
    ],
)
def test_bad_constraints_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        HistGBDTClassifier(**options).fit(pd.DataFrame({"a": [1, 2, 3], "b": [*"xyz"]}), [0, 1, 2])


@each_family
def test_each_tree_draws_its_own_columns(family):
    X = np.random.default_rng(0).normal(size=(300, 8))
    model = family[0](20, max_features_per_tree=0.25, random_state=0).fit(X, X.sum(axis=1))
    used = {frozenset(tree.column[~tree.is_leaf]) for tree in model._model.forest.split(1)}
    assert {len(columns) for columns in used} == {2}
    assert len(used) > 8
