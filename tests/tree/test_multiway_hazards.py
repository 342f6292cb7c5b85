"""Test ID3, C4.5 and C5.0 on huge weights, useless categories and first missing values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from treelearn import C45Classifier, C50Classifier, ID3Classifier

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(3000, 3)), columns=list("abc"))
Y = (X["a"] + X["b"] + RNG.normal(size=3000) / 2).to_numpy() > 0
PRUNED = [
    C45Classifier(),
    C50Classifier(),
    C50Classifier(rules=True),
    C50Classifier(n_estimators=4),
]


def score(model, table, y=Y, weights=None):
    return model.fit(table[:1000], y[:1000], weights).score(table[1000:], y[1000:])


@pytest.mark.parametrize("ordinary", [1, 0.3])
@pytest.mark.parametrize(
    "model", [*PRUNED, ID3Classifier(), C45Classifier(class_weight="balanced")], ids=repr
)
def test_a_huge_weight_does_not_drown_the_other_rows(model, ordinary):
    plain = score(model, X)
    assert score(model, X, weights=np.r_[1e9, np.full(999, ordinary)]) > plain - 0.025
    assert model.predict(X[:1]) == Y[0]


@pytest.mark.parametrize("count", [1e5, 1e9])
def test_the_commonest_group_keeps_its_proportions(count):
    cells = np.arange(40)[:, None] // 2
    counts = np.r_[count, 20, np.tile([10, 30], 19)]
    tree = C45Classifier().fit(cells, np.arange(40) % 2, counts)
    assert_allclose(tree.predict_proba([[0], [5]])[:, 1], [20 / (count + 20), 0.75], rtol=1e-4)


@pytest.mark.parametrize("weights", [None, RNG.integers(1, 4, 1000), RNG.lognormal(size=1000)])
@pytest.mark.parametrize("n_categories", [40, 700])
@pytest.mark.parametrize("model", PRUNED, ids=repr)
def test_a_useless_column_of_many_categories_costs_little(model, n_categories, weights):
    junk = np.random.default_rng(1).integers(0, n_categories, 3000)
    plain = score(model, X, weights=weights)
    assert score(model, X.assign(shop=pd.Categorical(junk)), weights=weights) > plain - 0.01


@pytest.mark.parametrize("model", PRUNED[:2], ids=repr)
def test_many_categories_that_matter_in_one_branch_are_used_there(model):
    shop = np.random.default_rng(1).integers(0, 40, 3000)
    y = np.where(X["a"] > -0.7, True, shop % 2 == 0) ^ (np.arange(3000) % 10 == 0)
    assert score(model, X.assign(shop=pd.Categorical(shop)), y) > 0.87


@pytest.mark.parametrize(
    "model",
    [ID3Classifier()]
    + [
        cls(missing=missing, **options)
        for missing in ("distribute", "branch")
        for cls, options in [
            (C45Classifier, {}),
            (C50Classifier, {}),
            (C50Classifier, {"rules": True}),
        ]
    ],
    ids=repr,
)
def test_an_unseen_category_and_a_first_missing_value_follow_the_majority(model):
    shops = pd.DataFrame({"shop": list("aabbbbbbcd") * 20})
    model.fit(shops, shops["shop"] == "b")
    unseen, missing = model.predict_proba(pd.DataFrame({"shop": ["new", None]}))
    assert_array_equal(unseen, missing)
    assert missing.argmax() == 1
