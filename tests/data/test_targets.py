"""Labels, regression targets and weights are read alike from every library, or refused."""

import datetime as dt
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from data.reading import cells_of, few_examples, is_plain
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.class_weight import compute_sample_weight

from treelearn._data.labels import Labels
from treelearn._data.training import read_training_data


def read(y, sample_weight=None, *, X=None, is_classifier=True, **options):
    X = np.arange(len(y)).reshape(-1, 1) if X is None else X
    options.update(categorical_features="from_dtype", is_classifier=is_classifier)
    return read_training_data(X, y, sample_weight, **options)


DAY, NEXT_DAY = dt.date(2020, 1, 1), dt.date(2020, 1, 2)


@pytest.mark.parametrize(
    ("y", "dtype"),
    [
        (np.array([True, False, True]), "?"),
        (np.array([7, 3, 7], "u1"), "u1"),
        (np.array([1, -1, 1], "f4"), "f4"),
        (np.array([2**62 + 1, 2**62, 2**62 + 1]), "i8"),
        (np.array(["bb", "a", "bb"]), "U2"),
        (np.array([b"b", b"a", b"b"]), "S1"),
        (np.array([NEXT_DAY, DAY, NEXT_DAY], "M8[D]"), "M8[D]"),
        ([2, 1, 2], "i8"),
        (["1", 1, "1"], "O"),
        ([2**70 + 1, 2**70, 2**70 + 1], "O"),
        ([NEXT_DAY, DAY, NEXT_DAY], "O"),
        ([Decimal(2), Decimal(1), Decimal(2)], "O"),
        (pd.Series(["b", "a", "b"], index=[2, 1, 0]), "O"),
        (pd.Series([2, 1, 2], dtype="Int16"), "i2"),
        (pd.Series([True, False, True], dtype="boolean"), "?"),
        (pd.Categorical([2, 1, 2], [3, 2, 1]), "i8"),
        (pd.Categorical([1.5, 0.5, 1.5]), "f8"),
        (pl.Series(["b", "a", "b"], dtype=pl.Enum(["c", "b", "a"])), "O"),
        (pl.Series([2, 1, 2], dtype=pl.Int8), "i1"),
        (pl.Series([dt.time(2), dt.time(1), dt.time(2)]), "O"),
        (pa.array([True, False, True]), "?"),
        (pa.chunked_array([["b"], ["a", "b"]]), "O"),
    ],
)
def test_labels_come_back_in_their_type(y, dtype):
    data = read(y)
    assert data.targets.dtype == np.int32
    assert data.targets.tolist() == [[1], [0], [1]]
    state = data.labels.to_state()
    assert is_plain(state)
    for labels in (data.labels, Labels.from_state(state)):
        decoded = labels.decode(data.targets)
        assert decoded.dtype == dtype
        assert decoded.tolist() == np.asarray(y, dtype=object).tolist()
        assert_array_equal(read(y, labels=labels).targets, data.targets)


def test_each_output_has_its_own_classes():
    y = pd.DataFrame({"size": [3, 1, 2], "colour": ["red", "red", "blue"]})
    data = read(y, multi_output=True)
    assert data.labels.n_classes == (3, 2)
    assert data.targets.flags.c_contiguous
    assert data.labels.decode(data.targets).tolist() == y.to_numpy().tolist()


def test_given_labels_are_matched_by_value():
    labels = read([1, 2, 3]).labels
    assert read(np.array([3.0, 2.0]), labels=labels).targets.tolist() == [[2], [1]]
    with pytest.raises(ValueError, match=r"label '2'.*\[1, 2, 3\]"):
        read(["2"], labels=labels)


@pytest.mark.parametrize("is_classifier", [True, False])
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y to be passed"),
        ([1, None], "missing"),
        (np.array([1, np.nan]), "missing"),
        (np.ma.array([1, 2], mask=[0, 1]), "missing"),
        (pd.array([1, None]), "missing"),
        (pd.Categorical([1, None]), "missing"),
        (pl.Series([True, None]), "missing"),
        ([1, np.inf], "infinity"),
        (np.array([1, -np.inf]), "infinity"),
        ([1, 2, 3], "X has 2 rows, but y has 3"),
        (np.ones((2, 2)), "1d array"),
        (np.array([1j, 2]), "Complex data not supported"),
        ([{}, {}], "dict"),
    ],
)
def test_bad_targets_are_refused(y, message, is_classifier):
    with pytest.raises(ValueError, match=message):
        read(y, X=np.eye(2), is_classifier=is_classifier)


def test_target_of_the_other_task_is_refused():
    for y in ([0.5, 1], np.array([0.5, 1])):
        with pytest.raises(ValueError, match=r"continuous.*0\.5"):
            read(y)
    for y in (["1", "2"], [DAY, NEXT_DAY]):
        with pytest.raises(ValueError, match="y must be numbers"):
            read(y, is_classifier=False)


def test_column_vector_warns_unless_outputs_may_be_many():
    with pytest.warns(DataConversionWarning, match="column-vector"):
        assert read([[1], [2]], is_classifier=False).targets.tolist() == [[1], [2]]


@pytest.mark.parametrize("wrap", [list, partial(pd.Series, dtype="Int64"), pl.Series, pa.array])
def test_zero_weight_rows_leave_no_trace(wrap):
    X = [["a", 1], ["b", "junk"], ["c", 2], ["d", {}]]
    data = read(wrap([5, 6, 7, None]), wrap([2, 0, 1, 0]), X=X)
    assert data.schema.n_categories.tolist() == [2, -1]
    assert data.labels.classes[0].tolist() == [5, 7]
    assert data.labels.classes[0].dtype.kind == "i"
    assert data.kept_rows.tolist() == [0, 2]
    assert data.sizes.tolist() == [2, 1]
    assert data.weights is data.sizes


@pytest.mark.parametrize(
    ("weights", "sizes"),
    [
        ([1, 1, 1], None),
        ([0.1, 0.1, 0.1], None),
        (1e-320, None),
        (2, [2, 2, 2]),
        ([0.125, 0, 0.375], [0.5, 1.5]),
        ([0.5, 0, 1.5], [0.5, 1.5]),
    ],
)
def test_small_weights_are_scaled_up_to_mean_one(weights, sizes):
    found = read([0, 1, 0], weights).sizes
    assert (None if found is None else found.round(12).tolist()) == sizes


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "Negative"),
        ([1, np.nan], "NaN"),
        ([1, np.inf], "infinity"),
        ([0, 0], "weight is zero"),
        ([1e308, 1e308], "add up"),
        ([1], "sample_weight has 1"),
        ([[1], [1]], "1D"),
        (["1", "2"], "must be numbers"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        read([0, 1], weights)


@pytest.mark.parametrize("class_weight", ["balanced", [{0: 2, 1: 0.5}, {2: 3}]])
def test_class_weights_have_the_ratios_of_scikit_learns(class_weight):
    y = np.random.default_rng(0).integers(0, 3, (40, 2))
    data = read(y, class_weight=class_weight, multi_output=True)
    assert data.sizes is None
    factor = 1 if class_weight == "balanced" else 2
    assert_allclose(data.weights, factor * compute_sample_weight(class_weight, y))


@few_examples
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 4)), max_size=10))
def test_balanced_weights_equal_copies(rows):
    y, counts = np.array([*rows, (0, 1)]).T
    weighted = read(y, counts, class_weight="balanced")
    copied = read(y.repeat(counts), class_weight="balanced")
    assert_allclose(
        np.bincount(weighted.targets[:, 0], weighted.weights),
        np.bincount(copied.targets[:, 0], copied.weights),
    )


def test_zero_class_weight_drops_rows_and_keeps_the_class():
    data = read(["a", "b", "c", "a"], [0, 2, 3, 4], class_weight={"b": 0, "c": 2})
    assert data.labels.n_classes == (3,)
    assert (data.sizes.tolist(), data.weights.tolist()) == ([3, 4], [6, 4])
    last = data.take(np.array([1]))
    assert (last.kept_rows.tolist(), last.targets.tolist()) == ([3], [[0]])
    assert (cells_of(last.table).tolist(), last.weights.tolist()) == ([[3]], [4])


@pytest.mark.parametrize(
    "class_weight", [{0: -1}, {0: np.nan}, {0: "1"}, {0: 0, 1: 0}, {0: 1, "1": 2}, [{}, {}], [2]]
)
def test_bad_class_weights_are_refused(class_weight):
    with pytest.raises(ValueError, match="class_weight"):
        read([0, 1], class_weight=class_weight)
