"""Different ways of writing down the same data give the same model."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from estimators import each_estimator, scores
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from tables import LIBRARIES

pytestmark = each_estimator

seeded = settings(max_examples=10, derandomize=True, database=None, deadline=None)
# Cells come from a seed, because hypothesis's own lists are mostly too plain to split.
generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
row_counts = st.integers(2, 30)

# Sums taken in another order round differently. Another split would differ by far more.
ROUNDING = 1e-7

WORDS = ["", "a", "b", "B", "é"]
CELLS = {
    "real": [None, -np.inf, -1.5, 0.0, 1e-30, 0.1, 2.0, 1e300],
    "count": [None, -2, 0, 1, 2, 3],
    "flag": [None, False, True],
    "word": [None, *WORDS],
}


def draw_columns(rng, n_rows):
    return {name: rng.choice(np.array(cells), n_rows).tolist() for name, cells in CELLS.items()}


def draw_problem(rng, n_rows):
    """Return a training frame, its target, and later rows that show where the splits lie."""
    X, later = (pd.DataFrame(draw_columns(rng, size)) for size in (n_rows, 60))
    return X, rng.integers(0, 3, n_rows), later


def fit(make, X, y, sample_weight=None):
    return make.where_known(min_samples_leaf=2, random_state=0).fit(X, y, sample_weight)


@seeded
@given(generators, row_counts)
def test_the_table_library_changes_nothing(make, rng, n_rows):
    columns, later = draw_columns(rng, n_rows), draw_columns(rng, 60)
    y = rng.integers(0, 3, n_rows)
    rows, later_rows = (list(zip(*table.values(), strict=True)) for table in (columns, later))
    expected = scores(fit(make, rows, y), later_rows)
    for fitted_as in LIBRARIES.values():
        model = fit(make, fitted_as(columns), y)
        for given_as in LIBRARIES.values():
            assert_array_equal(scores(model, given_as(later)), expected)


@seeded
@given(generators, row_counts, st.permutations(WORDS), st.permutations([*WORDS, "spare"]))
def test_the_order_of_categories_changes_nothing(make, rng, n_rows, order, later_order):
    X, y, later = draw_problem(rng, n_rows)
    model = fit(make, X.astype({"word": pd.CategoricalDtype(order)}), y)
    found = scores(model, later.astype({"word": pd.CategoricalDtype(later_order)}))
    assert_array_equal(found, scores(fit(make, X, y), later))


@seeded
@given(generators, row_counts)
def test_the_order_of_rows_changes_nothing(make, rng, n_rows):
    X, y, later = draw_problem(rng, n_rows)
    order = rng.permutation(n_rows)
    found = scores(fit(make, X.iloc[order], y[order]), later)
    assert_allclose(found, scores(fit(make, X, y), later), atol=ROUNDING)


@seeded
@given(generators, row_counts)
def test_weights_equal_repeats(make, rng, n_rows):
    X, y, later = draw_problem(rng, n_rows)
    counts = np.append(rng.integers(0, 5, n_rows - 1), 1)
    rows = np.arange(n_rows).repeat(counts)
    found = scores(fit(make, X, y, counts), later)
    assert_allclose(found, scores(fit(make, X.iloc[rows], y[rows]), later), atol=ROUNDING)


@seeded
@given(generators, st.integers(2, 200), st.sampled_from([sp.csr_array, sp.csc_array, sp.coo_array]))
def test_sparse_equals_dense(make, rng, n_rows, form):
    cells = [-np.inf, -2, -0.5, 1, 3, np.nan] + [0] * rng.integers(1, 40)
    X, later = rng.choice(cells, (2, n_rows, 5))
    y = rng.integers(0, 3, n_rows)
    found = scores(fit(make, form(X), y), form(later))
    assert_allclose(found, scores(fit(make, X, y), later), atol=ROUNDING)
