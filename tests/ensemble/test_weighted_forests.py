"""Test what sample weights and class weights do to forests and deep forests."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import log_loss, recall_score

from treelearn import (
    C45Classifier,
    DeepForestClassifier,
    DeepForestRegressor,
    ExtraTreesClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)

RNG = np.random.default_rng(0)
X, X_NEW = RNG.normal(size=(1000, 4)), RNG.normal(size=(3000, 4))
Y, Y_NEW = (rows[:, 0] + rows[:, 1] + RNG.normal(size=len(rows)) for rows in (X, X_NEW))
SMALL_CASCADE = {"n_estimators": 15, "max_layers": 1, "random_state": 0}


@pytest.mark.parametrize(
    "model", [RandomForestRegressor(10, random_state=0), DeepForestRegressor(**SMALL_CASCADE)]
)
def test_equal_counts_draw_the_rows_that_no_weights_do(model):
    # Bins may differ, since a far value that is counted eight times looks like a sentinel.
    model.set_params(max_bins=None)
    plain = model.fit(X, Y).predict(X_NEW)
    assert_array_equal(model.fit(X, Y, 8).predict(X_NEW), plain)


@pytest.mark.parametrize("ordinary", [1, 0.3])
@pytest.mark.filterwarnings("ignore:.*every tree drew 1 of")
def test_a_huge_weight_does_not_drown_the_other_rows(ordinary):
    weights = np.r_[1e9, np.full(999, ordinary)]
    forest = RandomForestRegressor(40, oob_score=True, min_samples_leaf=0.005, random_state=0)
    cascade = DeepForestRegressor(**SMALL_CASCADE)
    for model in (forest, cascade):
        plain = model.fit(X, Y).score(X_NEW, Y_NEW)
        assert model.fit(X, Y, weights).score(X_NEW, Y_NEW) > plain - 0.02
        assert model.predict(X[:1]) == pytest.approx(Y[0], abs=1e-4)
    assert forest.oob_score_ == pytest.approx(forest.score(X_NEW, Y_NEW), abs=0.06)
    assert cascade.validation_score_[0] == pytest.approx(plain, abs=0.08)


def test_a_group_by_gives_the_probabilities_and_the_score_of_its_rows():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(0, 3, (8000, 3)), columns=list("abc"))
    y = rng.random(8000) < np.where(rows.sum(axis=1) % 2, 0.9, 0.1)
    counts = rows.assign(y=y).value_counts().reset_index()
    forest = RandomForestClassifier(oob_score=True, random_state=0)
    for model in (forest, DeepForestClassifier(**SMALL_CASCADE)):
        model.fit(counts[list("abc")], counts["y"], counts["count"])
        assert log_loss(y, model.predict_proba(rows)) < 0.35
    assert forest.oob_score_ == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(
    ("model", "class_weight"),
    [
        (RandomForestClassifier(50, random_state=0), "balanced"),
        (RandomForestClassifier(50, random_state=0), "balanced_subsample"),
        (RandomForestClassifier(50, random_state=0), {True: 20}),
        (ExtraTreesClassifier(50, random_state=0), "balanced"),
        (DeepForestClassifier(**SMALL_CASCADE), "balanced"),
    ],
)
def test_class_weights_raise_the_recall_of_a_rare_class(model, class_weight):
    plain, weighted = (
        recall_score(
            Y_NEW > 2.5, model.set_params(class_weight=each).fit(X, Y > 2.5).predict(X_NEW)
        )
        for each in (None, class_weight)
    )
    assert weighted > plain + 0.06


def test_a_rare_class_keeps_its_out_of_bag_results():
    forest = RandomForestClassifier(150, class_weight="balanced", oob_score=True, random_state=0)
    assert np.isfinite(forest.fit(X, Y > 3).oob_decision_function_).all()


@pytest.mark.parametrize("cls", [RandomForestClassifier, ExtraTreesClassifier])
def test_the_scale_of_class_weights_changes_nothing(cls):
    light, heavy = (
        cls(5, class_weight={False: scale, True: 7 * scale}, random_state=0).fit(X, Y > 2)
        for scale in (1e-200, 3e200)
    )
    assert_array_equal(light.predict_proba(X_NEW), heavy.predict_proba(X_NEW))


@pytest.mark.filterwarnings("ignore:.*(distinct|regressor)")
@pytest.mark.parametrize(
    "model", [RandomForestClassifier(), DeepForestClassifier(), C45Classifier()], ids=repr
)
def test_prices_as_classes_are_refused_before_they_fill_the_memory(model):
    with pytest.raises(ValueError, match=r"20,000 distinct labels.*use a regressor"):
        model.fit(np.zeros((20_000, 1)), np.arange(20_000))
