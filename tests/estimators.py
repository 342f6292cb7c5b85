"""The estimators that the shared suites run on. A new one joins with a line in FAMILIES."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

import treelearn


@dataclass(frozen=True)
class Family:
    """The classifier and the regressor of one algorithm, and what the tests must know of them."""

    classifier: type | None
    regressor: type | None
    #: With these parameters, a few hundred rows are learned in milliseconds.
    quick: dict = field(default_factory=dict)
    #: This is true if the family overfits an id column, and so warns about one.
    memorises_ids: bool = False
    #: With these parameters, it learns from the fact that a value is missing.
    learns_absence: dict = field(default_factory=dict)
    #: With these parameters, it keeps every split that it finds.
    unpruned: dict = field(default_factory=dict)
    #: This is true if the regressor predicts one of the targets, their median, and not their mean.
    predicts_median: bool = False


FEW_ROUNDS = {"n_estimators": 12, "learning_rate": 0.5, "n_jobs": 1}

FEW_TREES = {"n_estimators": 10, "n_jobs": 1}
FEW_LAYERS = {"n_estimators": 6, "max_layers": 2, "n_jobs": 1}
FEW_LEAVES = {"max_total_leaves": 40, "l2_regularization": 1e-3, "min_samples_leaf": 1, "n_jobs": 1}
LITTLE_WORK = {"max_work": 0.05, "n_jobs": 1}
BRANCH = {"missing": "branch"}
UNPRUNED_C45 = {"pruning": None, "collapse": False, "mdl_correction": False}
UNPRUNED_C50 = {"confidence": 1, "global_pruning": False}

FAMILIES = [
    Family(
        treelearn.ID3Classifier, None, memorises_ids=True, unpruned={"discretization": "quantile"}
    ),
    Family(treelearn.C45Classifier, None, learns_absence=BRANCH, unpruned=UNPRUNED_C45),
    Family(treelearn.C50Classifier, None, learns_absence=BRANCH, unpruned=UNPRUNED_C50),
    Family(
        treelearn.C50Classifier,
        None,
        {"rules": True, "n_estimators": 3},
        learns_absence=BRANCH,
        unpruned=UNPRUNED_C50,
    ),
    Family(treelearn.CARTClassifier, treelearn.CARTRegressor, memorises_ids=True),
    Family(treelearn.OptimalTreeClassifier, None, LITTLE_WORK, memorises_ids=True),
    Family(treelearn.RandomForestClassifier, treelearn.RandomForestRegressor, FEW_TREES),
    Family(treelearn.ExtraTreesClassifier, treelearn.ExtraTreesRegressor, FEW_TREES),
    Family(
        None,
        treelearn.QuantileForestRegressor,
        FEW_TREES | {"min_samples_split": 2},
        predicts_median=True,
    ),
    Family(treelearn.AdaBoostClassifier, treelearn.AdaBoostRegressor, FEW_TREES),
    Family(treelearn.DeepForestClassifier, treelearn.DeepForestRegressor, FEW_LAYERS),
    Family(treelearn.HistGBDTClassifier, treelearn.HistGBDTRegressor, FEW_ROUNDS),
    Family(
        treelearn.GBDTClassifier,
        treelearn.GBDTRegressor,
        FEW_ROUNDS,
        unpruned={"min_child_weight": 0},
    ),
    Family(treelearn.RGFClassifier, treelearn.RGFRegressor, FEW_LEAVES),
]


@dataclass(frozen=True)
class Maker:
    """A factory of quick, seeded estimators of one class."""

    cls: type
    family: Family

    def __call__(self, **parameters):
        estimator = self.where_known(random_state=0)
        return estimator.set_params(**{locate(estimator, n): v for n, v in parameters.items()})

    def __str__(self):
        return self.cls.__name__ + "-rules" * ("rules" in self.family.quick)

    def at_defaults(self, **parameters):
        """Return a seeded estimator without the quick parameters."""
        seed = {"random_state": 0} if "random_state" in self.cls().get_params() else {}
        return self.cls(**seed, **parameters)

    def learning_absence(self):
        """Return an estimator that can learn from the fact that a value is missing."""
        return self(**self.family.learns_absence)

    def where_known(self, **parameters):
        """Return a quick estimator, and set those of the parameters that it has."""
        estimator = self.cls(**self.family.quick)
        if "estimator" in estimator.get_params():
            tree = treelearn.CARTClassifier if is_classifier(estimator) else treelearn.CARTRegressor
            estimator.set_params(estimator=tree(max_depth=6))
        located = {locate(estimator, name): value for name, value in parameters.items()}
        known = located.keys() & estimator.get_params().keys()
        return estimator.set_params(**{name: located[name] for name in known})


def locate(estimator, name):
    """Return a parameter's full name. AdaBoost keeps its trees' parameters in `estimator`."""
    is_inner = name not in estimator.get_params() and f"estimator__{name}" in estimator.get_params()
    return f"estimator__{name}" if is_inner else name


CLASSIFIERS = [Maker(family.classifier, family) for family in FAMILIES if family.classifier]
REGRESSORS = [Maker(family.regressor, family) for family in FAMILIES if family.regressor]
ESTIMATORS = CLASSIFIERS + REGRESSORS


def skip_without(make, name):
    """Skip a test of a parameter that the estimator does not have."""
    if locate(make(), name) not in make().get_params():
        pytest.skip(f"has no {name}")


def each_of(makers):
    return pytest.mark.parametrize("make", makers, ids=str)


each_classifier = each_of(CLASSIFIERS)
each_regressor = each_of(REGRESSORS)
each_estimator = each_of(ESTIMATORS)


def scores(model, X):
    """Return the probabilities of a classifier, or the predictions of a regressor."""
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def assert_predicts(model, X, y):
    """Check predictions against whole numbers, to which those of a regressor must round."""
    assert_array_equal(np.round(model.predict(X)), y)


def assert_central(make, predictions):
    """Check the predictions for targets that are 0 and 1 equally often. Either is a median."""
    if make.family.predicts_median:
        assert np.isin(predictions, [0, 1]).all()
        assert_all_alike(predictions)
    else:
        assert_allclose(predictions, 0.5, atol=0.02)


def assert_all_alike(predictions):
    assert np.isfinite(predictions).all()
    assert_array_equal(predictions, np.broadcast_to(predictions[0], predictions.shape))
