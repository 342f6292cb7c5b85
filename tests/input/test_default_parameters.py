"""Estimators at their default parameters learn from awkward input, and predict new rows.

The other files here use quick parameters. The defaults take routes that those skip, such as
holding out rows and tuning the number of rounds.
"""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from estimators import CLASSIFIERS, assert_predicts, each_of, each_regressor, scores
from numpy.testing import assert_allclose, assert_array_equal
from tables import HIGH, N_ROWS, STEP, by_step, one_column

# C5.0 is listed twice, with quick parameters that differ and defaults that do not.
each_classifier = each_of({make.cls: make for make in reversed(CLASSIFIERS)}.values())

TRAINING, LATER = slice(None, -80), slice(-80, None)

#: In each of these, the first four values are in class 0 and the last four are in class 1.
COLUMNS = {
    "seconds": 1.8e9 + np.arange(8),
    "tiny": 1e-50 * np.arange(8),
    "huge": [-np.inf, 1.1e308, 1.2e308, 1.3e308, 1.4e308, 1.5e308, 1.6e308, np.inf],
    "missing number": [-1, 0, 0, 1, *[np.nan] * 4],
    "missing category": [*"aabb", *"cc", None, None],
    "text": ["", "NA", "7", "x;y", " ", "?", "7.0", '"x"'],
}


@each_classifier
@pytest.mark.parametrize("name", COLUMNS)
def test_an_awkward_column_is_found_among_useless_ones(make, name):
    noise = np.random.default_rng(0).choice(np.array([1, 2, 3, None]), N_ROWS)
    X = pd.DataFrame({"noise": pd.array(noise, "Int64"), "x": by_step(COLUMNS[name])})
    model = make.at_defaults(**make.family.learns_absence)
    model.fit(X[TRAINING].assign(empty=np.nan, constant=1), HIGH[TRAINING])
    assert_predicts(model, X[LATER].assign(empty=STEP[LATER], constant=-5), HIGH[LATER])


@each_classifier
def test_sparse_input_text_labels_and_weights_that_sum_to_one(make):
    X, y = one_column(STEP - 3.0), np.array(["none", "all", "half"])[STEP // 3]
    model = make.at_defaults().fit(sp.csr_array(X), y, np.full(N_ROWS, 1 / N_ROWS))
    assert model.classes_.tolist() == ["all", "half", "none"]
    assert_array_equal(model.predict(X), y)
    assert_array_equal(scores(model, sp.csr_matrix(X)), scores(model, X))


@each_regressor
def test_a_small_step_on_a_large_target_with_weightless_outliers(make):
    X, y = one_column(STEP), 1e9 + HIGH
    is_kept = np.arange(N_ROWS) % 4 > 0
    model = make.at_defaults().fit(np.where(is_kept[:, None], X, 3.4), y * is_kept, is_kept)
    assert_allclose(model.predict(X), y, rtol=0, atol=0.15)
    later = one_column(np.arange(0, 8, 0.1))
    removed = make.at_defaults().fit(X[is_kept], y[is_kept])
    assert_array_equal(model.predict(later), removed.predict(later))


@each_classifier
def test_one_class(make):
    X = one_column(STEP)
    assert_array_equal(make.at_defaults().fit(X, [4] * N_ROWS).predict_proba(X), np.ones_like(X))


@each_regressor
def test_a_constant_target(make):
    X = one_column(STEP)
    assert_allclose(make.at_defaults().fit(X, [-0.3] * N_ROWS).predict(X), -0.3, rtol=1e-12)
