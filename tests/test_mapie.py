"""MAPIE's conformal predictors work around every estimator, on a table with text and dates."""

import numpy as np
import pandas as pd
import pytest
from estimators import each_classifier, each_regressor

import treelearn as tl

regression = pytest.importorskip("mapie.regression")
classification = pytest.importorskip("mapie.classification")
# MAPIE tries a model on an array, about which scikit-learn's estimators warn too.
pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "size": RNG.normal(size=240),
        "town": RNG.choice(["Oslo", "Lima", "Pune"], 240),
        "sold": pd.to_datetime(RNG.integers(0, 900, 240), unit="D"),
    }
)
Y = X["size"] + (X.town == "Lima") + RNG.normal(size=240) / 2
LABELS = np.array(["low", "middle", "high"])[np.digitize(Y, [0, 1])]


def assert_covers(intervals):
    assert ((intervals[:, 0, 0] <= Y[160:]) & (Y[160:] <= intervals[:, 1, 0])).mean() > 0.7


@each_regressor
def test_regressors(make):
    split = regression.SplitConformalRegressor(make(), prefit=False).fit(X[:80], Y[:80])
    assert_covers(split.conformalize(X[80:160], Y[80:160]).predict_interval(X[160:])[1])
    cross = regression.CrossConformalRegressor(make(), cv=2, random_state=0)
    assert_covers(cross.fit_conformalize(X[:160], Y[:160]).predict_interval(X[160:])[1])


def test_the_jackknife_after_bootstrap():
    wrapper = regression.JackknifeAfterBootstrapRegressor(tl.CARTRegressor(), random_state=0)
    assert_covers(wrapper.fit_conformalize(X[:160], Y[:160]).predict_interval(X[160:])[1])


@each_classifier
def test_classifiers(make):
    split = classification.SplitConformalClassifier(make().fit(X[:80], LABELS[:80]))
    split.conformalize(X[80:160], LABELS[80:160])
    cross = classification.CrossConformalClassifier(make(), cv=2, random_state=0)
    cross.fit_conformalize(X[:160], LABELS[:160])
    codes = np.unique(LABELS[160:], return_inverse=True)[1]
    for wrapper in (split, cross):
        assert wrapper.predict_set(X[160:])[1][np.arange(80), codes].mean() > 0.7


def test_conformalized_quantile_regression():
    models = [
        tl.HistGBDTRegressor(10, loss="quantile", quantile=quantile).fit(X[:80], Y[:80])
        for quantile in (0.05, 0.95, 0.5)
    ]
    wrapper = regression.ConformalizedQuantileRegressor(models, prefit=True)
    assert_covers(wrapper.conformalize(X[80:160], Y[80:160]).predict_interval(X[160:])[1])


def test_only_one_row_of_float_zeros_stands_for_missing_values():
    model = tl.CARTRegressor().fit(X, Y)
    assert model.predict(np.zeros((1, 3))) == model.predict(np.full((1, 3), np.nan))
    zeros = np.zeros((1, 3))
    for mistake in (zeros + 1, zeros.repeat(2, 0), pd.DataFrame(zeros, columns=X.columns)):
        with pytest.raises(ValueError, match="held text at fit"):
            model.predict(mistake)
    with pytest.raises(ValueError, match="2 features"):
        model.predict(np.zeros((1, 2)))
    codes = tl.CARTRegressor(categorical_features="all").fit([["0"], ["1"], [None]], [5, 6, 7])
    assert codes.predict(np.zeros((1, 1))) == 5
