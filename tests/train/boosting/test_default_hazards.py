"""Tables on which tuning or target statistics could fool themselves."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, mean_pinball_loss, r2_score

from treelearn import CatEncoder, HistGBDTClassifier, HistGBDTRegressor


def useless_categories(rng, n_rows, *counts):
    return pd.DataFrame({f"c{n}": rng.integers(0, n, n_rows).astype(str) for n in counts})


def test_copies_do_not_show_each_other_their_labels():
    rng = np.random.default_rng(0)
    X = useless_categories(rng, 3000, 300, 100).assign(x=rng.normal(size=3000))
    y = rng.random(3000) < 1 / (1 + np.exp(2 - 2 * X.x.to_numpy()))
    rows = np.r_[:1000, np.flatnonzero(y[:1000])]
    model = HistGBDTClassifier(random_state=0).fit(X.iloc[rows], y[rows])
    assert log_loss(y[1000:], model.predict_proba(X[1000:])) < 0.48


def test_rows_that_are_equal_by_chance_still_teach_a_pair():
    rng = np.random.default_rng(0)
    X, truth = useless_categories(rng, 9000, 35, 36), rng.integers(0, 2, (35, 36))
    y = truth[X.c35.astype(int), X.c36.astype(int)]
    model = HistGBDTClassifier(30, random_state=0).fit(X[:8000], y[:8000])
    assert model.score(X[8000:], y[8000:]) > 0.95


def test_counts_do_not_show_a_weight_that_follows_the_label():
    rng = np.random.default_rng(0)
    X, y = useless_categories(rng, 4000, 600, 50), rng.random(4000) < 0.1
    weights = np.where(y, 9.0, 1.0)
    model = HistGBDTClassifier(random_state=0).fit(X[:2000], y[:2000], weights[:2000])
    assert log_loss(y[2000:], model.predict_proba(X[2000:]), sample_weight=weights[2000:]) < 0.75


def test_one_wild_target_does_not_stop_the_learning():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    y = 3 * X[:, 0] + X[:, 1] * X[:, 2]
    model = HistGBDTRegressor(random_state=0).fit(X[:2000], np.r_[3000, y[1:2000]])
    errors = np.abs(model.predict(X[2000:]) - y[2000:])
    assert np.median(errors) < 0.3 * np.median(np.abs(y))


def test_a_far_quantile_is_no_worse_for_tuning():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 4))
    y = 3 * X[:, 0] + rng.normal(size=12_000) * np.exp(X[:, 1] / 2)
    losses = []
    for n_rounds in ("auto", 100):
        model = HistGBDTRegressor(n_rounds, loss="quantile", quantile=0.99, random_state=0)
        predicted = model.fit(X[:3000], y[:3000]).predict(X[3000:])
        losses.append(mean_pinball_loss(y[3000:], predicted, alpha=0.99))
    assert losses[0] < 1.05 * losses[1]


def test_a_larger_max_depth_gives_larger_trees():
    X = np.random.default_rng(0).normal(size=(300, 3))
    model = HistGBDTRegressor(max_depth=8, random_state=0).fit(X, X[:, 0])
    assert {tree["max_depth"] for tree in model.settings_["trees"]} == {8}
    assert r2_score(X[:, 0], model.predict(X)) > 0.9


def test_encoder_blanks_a_column_that_was_empty():
    encoder = CatEncoder().fit(pd.DataFrame({"a": ["x", "y"], "note": [None, None]}), [0, 1])
    assert np.isnan(encoder.transform(pd.DataFrame({"a": ["x"], "note": ["late"]}))[0, 1])


def test_encoder_takes_a_prior_for_each_of_two_classes():
    assert CatEncoder(prior=[0.3, 0.7]).fit([["a"], ["b"]], [0, 1]).prior_.tolist() == [0.7]


@pytest.mark.parametrize("cv", [[], [1, 2]])
def test_encoder_refuses_a_cv_without_splits(cv):
    with pytest.raises(ValueError, match="cv"):
        CatEncoder(scheme="kfold", cv=cv).fit_transform([["a"], ["b"]], [0, 1])
