"""A column of many categories is used for its signal, and not for its noise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone, is_classifier

from treelearn import AdaBoostClassifier, AdaBoostRegressor, CARTClassifier, CARTRegressor

pytestmark = pytest.mark.filterwarnings("ignore:.*looks like an identifier")

N_TRAINING, N_ROWS = 1000, 3000
LIMITED = [
    AdaBoostClassifier(),
    AdaBoostRegressor(random_state=0),
    AdaBoostRegressor(CARTRegressor(max_depth=3, ccp_alpha=1e-6), n_estimators=15, random_state=0),
    CARTClassifier(ccp_alpha="cv", cv=3, random_state=0),
    CARTClassifier(criterion="entropy", max_leaf_nodes=20),
    CARTClassifier(min_samples_leaf=5, class_weight="balanced"),
    CARTRegressor(ccp_alpha=0.01),
    CARTRegressor(criterion="absolute_error", max_depth=5),
    CARTRegressor(criterion="poisson", min_samples_leaf=10),
]


def score(model, X, signal, n_classes=2):
    """Return the held-out score for a positive target, or for classes cut from it."""
    y = signal - signal.min()
    if is_classifier(model):
        y = pd.qcut(signal, n_classes, labels=False)
    return clone(model).fit(X[:N_TRAINING], y[:N_TRAINING]).score(X[N_TRAINING:], y[N_TRAINING:])


@pytest.mark.parametrize("model", LIMITED, ids=str)
@pytest.mark.parametrize("n_categories", [60, 450])
@pytest.mark.parametrize("is_discrete", [False, True])
def test_columns_of_noise_cost_little(model, n_categories, is_discrete):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(N_ROWS, 2)), columns=["a", "b"])
    X = (X > 0) * 2.0 if is_discrete else X
    signal = (X.a + X.b).to_numpy() + rng.normal(size=N_ROWS)
    noise = {name: pd.Categorical(rng.integers(0, n_categories, N_ROWS)) for name in "cd"}
    assert score(model, X.assign(**noise), signal) > score(model, X, signal) - 0.03


@pytest.mark.parametrize("model", LIMITED, ids=str)
def test_frequent_categories_are_found_among_rare_ones(model):
    rng = np.random.default_rng(1)
    codes = np.where(
        rng.random(N_ROWS) < 0.4, rng.integers(0, 4, N_ROWS), rng.integers(4, 500, N_ROWS)
    )
    effect, X = (codes < 4) * (codes % 2 * 4 - 2), pd.DataFrame({"x": rng.normal(size=N_ROWS)})
    signal = effect + X.x.to_numpy() + rng.normal(size=N_ROWS)
    known = score(model, X.assign(c=effect), signal)
    assert score(model, X.assign(c=pd.Categorical(codes)), signal) > known - 0.05


@pytest.mark.parametrize("n_classes", [2, 25])
def test_categories_of_two_rows_can_decide_the_class(n_classes):
    codes = np.arange(1000) % 500
    X = np.c_[np.random.default_rng(0).normal(size=1000), codes]
    tree = CARTClassifier(max_leaf_nodes=n_classes, categorical_features=[1])
    assert tree.fit(X, codes % n_classes).score(X, codes % n_classes) == 1


def make_table(seed, n_rows=400):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=(n_rows, 2)), rng.integers(0, [15, 90], (n_rows, 2))]
    X[:, 2:][rng.random((n_rows, 2)) < 0.1] = np.nan
    signal = X[:, 0] + np.nan_to_num(X[:, 2] % 3 + X[:, 3] % 2) + rng.normal(size=n_rows)
    return X, signal, rng.integers(1, 4, n_rows)


@pytest.mark.parametrize("options", [{}, {"min_samples_leaf": 4}, {"max_features": 2}], ids=str)
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_counts_equal_copies_and_sparse_equals_dense(options, n_classes):
    X, y, counts = make_table(n_classes)
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    cls, later = CARTClassifier if n_classes else CARTRegressor, make_table(9)[0]
    tree = cls(categorical_features=[2, 3], random_state=0, **options)
    expected = tree.fit(X, y, counts).predict(later)
    assert tree.feature_importances_[2:].all()
    assert_allclose(tree.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(later), expected)
    assert_allclose(tree.fit(csr_array(X), y, counts).predict(later), expected)


def test_a_tree_without_limits_still_fits_every_row():
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(200) % 50, np.arange(200) // 50]
    y = rng.normal(size=200)
    assert_array_equal(CARTRegressor(categorical_features=[0]).fit(X, y).predict(X), y)


def test_the_pruning_path_holds_the_training_impurities():
    X, y, _ = make_table(0)
    tree = CARTRegressor(categorical_features=[2, 3])
    path = tree.cost_complexity_pruning_path(X, y)
    for alpha, impurity in zip(path.ccp_alphas[1::40], path.impurities[1::40], strict=True):
        prediction = tree.set_params(ccp_alpha=alpha).fit(X, y).predict(X)
        assert np.mean((prediction - y) ** 2) == pytest.approx(impurity)
