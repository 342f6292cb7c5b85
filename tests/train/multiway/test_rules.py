"""Test the records and the votes of rule sets, and the kernels that find them."""

import datetime as dt
import operator

import numpy as np
import pandas as pd
import pytest
from classic_tables import CATEGORICAL, PLAYS, WEATHER, draw_mixed
from numpy.testing import assert_allclose, assert_array_equal
from plain_c45 import weighted_entropy
from scipy.sparse import csr_array
from scipy.special import gammaln

from treelearn import C50Classifier
from treelearn._train.multiway.covering import RuleSimplifier, RuleVoting

OPERATORS = {
    "<=": operator.le,
    ">": operator.gt,
    "in": lambda column, categories: column.isin(categories),
    "is missing": lambda column, _: column.isna(),
    "is not missing": lambda column, _: column.notna(),
}


def covers(rule, X):
    met = [OPERATORS[test](X[name], value) for name, test, value in rule["conditions"]]
    return np.all(met, axis=0)


@pytest.mark.parametrize("costs", [None, {(0, 1): 4}])
@pytest.mark.parametrize("missing", ["distribute", "branch"])
def test_the_records_are_the_model(missing, costs):
    X, y = draw_mixed(0, 1000, 0.1)
    y[np.isnan(X[:, 0])] = 2
    X = pd.DataFrame(X)
    model = C50Classifier(rules=True, missing=missing, categorical_features=CATEGORICAL)
    model.set_params(cost_matrix=costs).fit(X, y)
    votes = np.zeros((len(y), 3))
    for rule in model.rules_:
        rows = covers(rule, X)
        n_right = (y[rows] == rule["class"]).sum()
        assert (rule["coverage"], rule["errors"]) == (rows.sum(), rows.sum() - n_right)
        assert rule["confidence"] == pytest.approx((n_right + 1) / (rows.sum() + 2))
        assert rule["lift"] == pytest.approx(rule["confidence"] / np.mean(y == rule["class"]))
        assert costs or rule["vote"] == pytest.approx(rule["confidence"], abs=5.1e-4)
        votes[rows, rule["class"]] += rule["vote"]
    votes[:, model.default_class_] += 1e-9
    assert_array_equal(model.predict(X), votes.argmax(axis=1))
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))
    tests = {test for rule in model.rules_ for _, test, _ in rule["conditions"]}
    assert ("is missing" in tests) == (missing == "branch")
    assert len(model.rules_) > 10


@pytest.mark.parametrize(
    "cells",
    [
        [-2.5, 0.1, 0.7, 9.0],
        [2**62, 2**62 + 1, 2**62 + 2, 2**62 + 3],
        [False, False, True, True],
        [dt.date(1960, 1, day) for day in (1, 2, 3, 4)],
        [dt.datetime(2024, 5, 1, 12, 0, 0, micro) for micro in (1, 2, 3, 4)],
        [dt.datetime(2024, 5, 1, hour, tzinfo=dt.UTC) for hour in (1, 2, 3, 4)],
        [dt.timedelta(hours=hours) for hours in (-2, -1, 1, 2)],
        [dt.time(hour, 30) for hour in (1, 2, 3, 4)],
    ],
    ids=lambda cells: repr(cells[1]),
)
def test_conditions_use_the_values_of_the_table(cells):
    X, y = pd.DataFrame({"x": cells * 10}), [0, 0, 1, 1] * 10
    (condition,) = C50Classifier(rules=True).fit(X, y).rules_[0]["conditions"]
    assert condition == ("x", "<=", cells[1])
    assert type(condition[2]) is type(cells[1])
    as_categories = C50Classifier(rules=True, categorical_features="all").fit(X, y)
    assert as_categories.rules_[0]["conditions"] == [("x", "in", sorted(set(cells[:2])))]


def test_a_rule_set_has_no_tree_and_a_tree_no_rules():
    rules, tree = (C50Classifier(rules=r).fit(WEATHER, PLAYS) for r in (True, False))
    for name in ("apply", "decision_path", "get_depth", "get_n_leaves"):
        assert hasattr(tree, name)
        assert not hasattr(rules, name)
    assert not hasattr(tree, "rules_")
    assert not hasattr(tree, "default_class_")


def test_each_trial_has_its_rules_and_its_default():
    model = C50Classifier(rules=True, n_estimators=4).fit(*draw_mixed(0, 500))
    assert {rule["trial"] for rule in model.rules_} == {0, 1, 2, 3}
    assert model.default_class_.shape == (4,)


def plainly_simplify(holds, bits, is_right, weights):
    def weigh(rows):
        return np.array([weights[rows & is_right].sum(), weights[rows & ~is_right].sum()])

    def confidence(conditions):
        right, wrong = weigh(holds[conditions].all(axis=0))
        return (right + 1) / (right + wrong + 2)

    kept = list(range(len(holds)))
    while True:
        rows = holds[kept].all(axis=0)
        information = (
            weighted_entropy(weigh(rows | ~rows))
            - weighted_entropy(weigh(rows))
            - weighted_entropy(weigh(~rows))
        )
        pays = 0.23 * (bits[kept].sum() - gammaln(len(kept) + 1) / np.log(2)) <= information
        shorter = max(([c for c in kept if c != gone] for gone in kept[::-1]), key=confidence)
        if len(kept) == 1 or (pays and confidence(shorter) < confidence(kept)):
            return (kept, np.flatnonzero(rows)) if pays else None
        kept = shorter


@pytest.mark.parametrize("seed", range(30))
def test_conditions_are_dropped_as_a_plain_loop_drops_them(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_conditions = rng.choice([40, 64, 1024, 1500]), rng.integers(1, 8)
    holds, bits = rng.random((n_conditions, n_rows)) < 0.7, rng.uniform(1, 20, n_conditions)
    classes = (holds[:3].all(axis=0) ^ (rng.random(n_rows) < 0.25)).astype(np.int32)
    weights = rng.uniform(0.5, 2, n_rows)
    simplifier = RuleSimplifier(classes, weights, np.bincount(classes, weights), None, n_conditions)
    for depth in range(n_conditions):
        simplifier.set_condition(depth, holds[depth], bits[depth])
    found = simplifier.simplify(n_conditions, 1)
    found = found and (found[0], simplifier.list_rows())
    np.testing.assert_equal(found, plainly_simplify(holds, bits, classes == 1, weights))


@pytest.mark.parametrize("seed", range(6))
def test_voting_tracks_the_change_in_errors_from_every_rule(seed):
    rng = np.random.default_rng(seed)
    coverage, is_chosen = rng.random((12, 200)) < 0.25, rng.random(12) < 0.5
    labels, classes = (rng.integers(0, 4, n, np.int32) for n in coverage.shape)
    votes, weights = rng.integers(1, 4, 12, np.int32), rng.random(200)
    costs = (1 - np.eye(4)) * (rng.uniform(1, 5, (4, 4)) if seed % 2 else 1)

    def count_errors(chosen):
        sums = (coverage.T * votes * chosen) @ np.eye(4)[labels]
        return weights @ np.where(sums.any(axis=1), costs[classes, sums.argmax(axis=1)], 1)

    given = costs if seed % 2 else None
    voting = RuleVoting(csr_array(coverage), labels, votes, is_chosen, classes, weights, given)
    for rule in rng.integers(0, 12, 10):
        voting.toggle(rule)
        assert voting.errors == pytest.approx(count_errors(is_chosen))
        after = [count_errors(is_chosen ^ flip) for flip in np.eye(12, dtype=bool)]
        assert_allclose(voting.errors + voting.changes, after)
