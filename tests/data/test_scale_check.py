"""Validation rows that missed a scaler are refused, and those that only drifted are not."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import preprocessing

from treelearn import GBDTRegressor

Z = np.random.default_rng(0).normal(size=(600, 4))


def fit(X, X_val):
    y, y_val = np.arange(X.shape[0]), np.arange(X_val.shape[0])
    return GBDTRegressor(1).fit(X, y, X_val=X_val, y_val=y_val)


@pytest.mark.parametrize(
    ("raw", "transformer"),
    [
        (50 + Z, preprocessing.StandardScaler()),
        (30 * Z, preprocessing.RobustScaler()),
        (0.5 + Z / 100, preprocessing.StandardScaler()),
        (10 * Z, preprocessing.MinMaxScaler()),
        (np.exp(5 + Z), preprocessing.FunctionTransformer(np.log)),
        (csr_array(100 * Z * (Z > 0.5)), preprocessing.MaxAbsScaler()),
    ],
)
def test_rows_that_missed_a_transformer_are_refused(raw, transformer):
    X = transformer.fit_transform(raw[:500])
    with pytest.raises(ValueError, match=r"In X_val.*another scale.*transform_input"):
        fit(X, raw[500:])
    assert len(fit(X, transformer.transform(raw[500:])).validation_score_) == 2


@pytest.mark.parametrize("n_later", [1, 15, 300])
@pytest.mark.parametrize(
    "X",
    [
        Z.cumsum(axis=0),
        Z / 10 + np.arange(600)[:, None],
        np.exp(Z / 9 + np.arange(600)[:, None] / 400),
    ],
    ids=["random walks", "trends", "growth"],
)
def test_later_rows_that_drifted_are_accepted(X, n_later):
    assert len(fit(X[:-n_later], X[-n_later:]).validation_score_) == 2


def test_columns_that_go_on_growing_are_accepted():
    X = np.exp(np.arange(600)[:, None] / 50 + Z / 100)
    assert len(fit(X[:500], X[500:]).validation_score_) == 2
