"""Every estimator is a scikit-learn estimator, and takes raw tables through its tools."""

import numpy as np
import polars as pl
import pytest
import sklearn
from estimators import ESTIMATORS, each_classifier, each_estimator, locate, scores, skip_without
from numpy.testing import assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)
from tables import raw_table

import treelearn

each_library = pytest.mark.parametrize("wrap", [lambda X: X, pl.from_pandas], ids=["pd", "pl"])


CLASSES = list(dict.fromkeys(make.cls for make in ESTIMATORS))


@parametrize_with_checks([cls() for cls in CLASSES])
def test_estimator_checks(estimator, check):
    check(estimator)


@each_estimator
def test_column_names_are_consistent(make):
    check_dataframe_column_names_consistency(make.cls.__name__, make())


def test_every_public_predictor_is_registered():
    public = {getattr(treelearn, name) for name in treelearn.__all__}
    # These cannot be fitted.
    public -= {treelearn.RowPredictor, treelearn.ImportedClassifier, treelearn.ImportedRegressor}
    public.remove(treelearn.FrozenPipeline)
    # These need queries or censored times, so tests/ensemble runs the estimator checks on them.
    public -= {treelearn.HistGBDTRanker, treelearn.HistGBDTSurvival, treelearn.RandomSurvivalForest}
    # This one takes no target, and has its own tests there too.
    public.remove(treelearn.IsolationForest)
    assert {cls for cls in public if hasattr(cls, "predict")} == {make.cls for make in ESTIMATORS}


@each_estimator
def test_pipeline(make):
    X, y = raw_table()
    kept = ["town", "joined", "visits"]
    select = make_column_transformer(("passthrough", kept)).set_output(transform="pandas")
    pipeline = make_pipeline(select, make()).fit(X, y)
    assert_array_equal(scores(pipeline, X), scores(make().fit(X[kept], y), X[kept]))


@each_estimator
@each_library
def test_grid_search_in_two_processes(make, wrap):
    skip_without(make, "min_samples_leaf")
    X, y = raw_table()
    name = locate(make(), "min_samples_leaf")
    grid = {name: [150, 2]}
    search = GridSearchCV(make(), grid, cv=3, n_jobs=2, error_score="raise").fit(wrap(X), y)
    assert search.best_params_ == {name: 2}
    assert search.best_score_ > 0.9


@each_classifier
@each_library
def test_calibration(make, wrap):
    X, y = raw_table()
    labels = np.array(["stays", "leaves"])[y]
    calibrated = CalibratedClassifierCV(make(), cv=3).fit(wrap(X), labels)
    assert calibrated.score(wrap(X), labels) > 0.95


@each_estimator
@each_library
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_permutation_importance(make, wrap):
    if wrap is pl.from_pandas and sklearn.__version__.startswith("1.6."):
        pytest.skip("this scikit-learn turns a polars frame into numbers")
    X, y = raw_table()
    model = make().fit(wrap(X), y)
    result = permutation_importance(model, wrap(X), y, n_repeats=2, random_state=0)
    assert X.columns[result.importances_mean > 0.05].tolist() == ["town", "joined"]
