"""What cannot be read is refused, with a message that says where and why."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from estimators import each_classifier, each_estimator, skip_without
from tables import HIGH, LIBRARIES, STEP, one_column

from treelearn._data import encodings, limits

X = one_column(STEP)


@each_estimator
@pytest.mark.parametrize("library", LIBRARIES)
def test_text_where_fit_had_numbers(make, library):
    model = make().fit(LIBRARIES[library]({"age": STEP, "price": STEP}), HIGH)
    with pytest.raises(ValueError, match=r"column 'price'.*'unknown'"):
        model.predict(LIBRARIES[library]({"age": [1, 2], "price": ["3", "unknown"]}))


@each_estimator
@pytest.mark.parametrize(
    ("vector", "shown"),
    [
        (pd.Series([[1, 2], [1, 2]]), r"\[1, 2\]"),
        (pd.Series([1.5, {"k": 3}]), "{'k': 3}"),
        (pd.Series([2 + 3j, 1]), r"2\+3j"),
        (pl.Series([[1, 2], [3]]), r"\[1, 2\]"),
        (pl.Series([{"k": 3}, {"k": 4}]), "{'k': 3}"),
        (pa.array([[1, 2], None]), r"\[1, 2\]"),
    ],
)
def test_nested_and_complex_cells(make, vector, shown):
    with pytest.raises(ValueError, match=f"column 'x'.*{shown}"):
        make().fit(one_column(vector), [0, 1])
    model = make().fit(one_column(pd.Series(STEP)), HIGH)
    with pytest.raises(ValueError, match=f"column 'x'.*{shown}"):
        model.predict(one_column(vector))


@each_estimator
@pytest.mark.parametrize(
    "empty", [X[:0], sp.csr_array((0, 1)), *(frame({"x": []}) for frame in LIBRARIES.values())]
)
def test_no_rows(make, empty):
    with pytest.raises(ValueError, match="no rows"):
        make().fit(empty, [])
    with pytest.raises(ValueError, match="no rows"):
        make().fit(X, HIGH).predict(empty)


@each_estimator
def test_lengths_that_differ(make):
    with pytest.raises(ValueError, match="X has 10 rows, but y has 9"):
        make().fit(X[:10], HIGH[:9])


@each_estimator
def test_every_parameter_is_checked_at_fit(make):
    for name in make().get_params():
        estimator = make(**{name: "nonsense"})
        message = f"'{name.split('__')[-1]}'.* must be .+'nonsense'"
        # Any text could be the name of an offset column.
        message = "offset names 'nonsense'" if name == "offset" else message
        with pytest.raises((ValueError, TypeError), match=message):
            estimator.fit(X, HIGH)


@each_estimator
def test_a_number_out_of_range_is_told_the_range(make):
    skip_without(make, "min_samples_leaf")
    with pytest.raises(ValueError, match=r"'min_samples_leaf'.*at least 1.*Got -3"):
        make(min_samples_leaf=-3).fit(X, HIGH)


@each_estimator
@pytest.mark.parametrize(
    ("shape", "things"),
    [((limits.MAX_ROWS + 1, 1), "rows"), ((2**32 + 2, 1), "rows"), ((2, 2**32 + 1), "columns")],
)
def test_too_many_rows_or_columns(make, shape, things):
    # Neither table takes any memory, unless it is copied.
    for huge in (np.broadcast_to(np.float32(0), shape), sp.coo_array(shape)):
        message = f"{max(shape):,} {things}, but the limit is"
        with pytest.raises(ValueError, match=message):
            make().fit(huge, np.broadcast_to(0, shape[0]))
        with pytest.raises(ValueError, match=message):
            make().fit(X, HIGH).predict(huge)


@each_estimator
def test_too_many_categories(make, monkeypatch):
    monkeypatch.setattr(encodings, "MAX_CATEGORIES", 7)
    with pytest.raises(ValueError, match=r"column 'x'.*8 categories, but the limit is 7"):
        make().fit(one_column(pd.Categorical(STEP)), HIGH)


@each_classifier
def test_too_many_classes(make):
    y = np.arange(limits.MAX_CLASSES + 1)
    with pytest.raises(ValueError, match=f"{len(y):,} classes, but the limit is"):
        make().fit(one_column(y), y)
