"""Test what must hold for ID3, C4.5 and C5.0 under any options, on small, awkward tables."""

import pickle
import warnings

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from treelearn import C45Classifier, C50Classifier, ID3Classifier

EXTREMES = [-np.inf, -1e308, 0, 5e-324, 1, np.nextafter(1, 2), 1e308, np.inf]


def draw_problem(rng):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    n_rows, n_classes = pick(1, 2, 7, 40, 200, 1200), pick(2, 2, 3, 12)
    columns = [
        pick(
            rng.normal(size=n_rows),
            rng.integers(0, pick(1, 2, 4, 12, 300), n_rows) * 1.0,
            rng.integers(0, 6, n_rows) * (rng.random(n_rows) < 0.3) * 1.0,
            rng.choice(EXTREMES, n_rows),
        )
        for _ in range(pick(1, 3, 6))
    ]
    signal = sum(
        rng.integers(0, 3, 5)[pd.factorize(x, sort=True)[0] // pick(1, 60) % 5] for x in columns[:2]
    )
    y = np.where(rng.random(n_rows) < 0.8, signal, rng.integers(0, 99, n_rows)) % n_classes
    X = np.column_stack(columns)
    X[rng.random(X.shape) < rng.choice([0, 0, 0.02, 0.3, 0.9, 1], X.shape[1])] = np.nan
    weights = pick(None, None, rng.integers(1, 5, n_rows), np.exp(8 * rng.normal(size=n_rows)))
    model = pick(
        ID3Classifier(
            discretization=pick("mdl", "quantile"),
            max_bins=pick(None, 2, 300),
            significance_level=pick(None, 0.2),
        ),
        C45Classifier(
            pruning=pick("error", "error", "reduced_error", None),
            binary_splits=pick(False, True),
            laplace=pick(False, True),
            mdl_correction=pick(False, True),
            missing=pick("distribute", "branch"),
        ),
        *[
            C50Classifier(
                **{option: pick(False, True)},
                n_estimators=pick(1, 4),
                early_stopping=pick(False, True),
                subsets=pick(False, True, True),
                winnow=pick(False, False, True),
                cost_matrix=pick(None, {(a, b): 1 + a for a in set(y) for b in set(y) if a != b}),
                missing=pick("distribute", "branch"),
            )
            for option in ("rules", "soft_thresholds")
        ],
    ).set_params(
        min_samples_leaf=pick(1, 2, 2, 0.1),
        max_depth=pick(None, None, 2),
        class_weight=pick(None, None, "balanced"),
        categorical_features=rng.random(X.shape[1]) < 0.5,
    )
    return model, X, y, weights


def check_problem(seed):
    rng = np.random.default_rng(seed)
    model, X, y, weights = draw_problem(rng)
    later = np.r_[X, rng.permuted(X, axis=0), np.full((1, X.shape[1]), np.nan), X[:1] + 0.5]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*looks like an identifier")
        probabilities = model.fit(X, y, weights).predict_proba(later)
        assert probabilities.min() >= 0
        assert_allclose(probabilities.sum(axis=1), 1)
        assert np.isin(model.predict(later), y).all()
        assert model.feature_importances_.sum() == 0 or np.isclose(
            model.feature_importances_.sum(), 1
        )
        assert_array_equal(
            pickle.loads(pickle.dumps(model)).predict_proba(csr_array(later)), probabilities
        )
        if hasattr(model, "get_depth"):
            assert model.get_depth() <= (model.max_depth or len(X))
        else:
            assert all(rule["conditions"] for rule in model.rules_)
        if weights is None or weights.dtype.kind == "i":
            assert_allclose(
                model.fit(csr_array(X), y, weights).predict_proba(later), probabilities, atol=1e-7
            )


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.integers(0, 2**32))
def test_any_fit_is_a_sound_model(seed):
    check_problem(seed)
