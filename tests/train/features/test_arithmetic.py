"""The screening of arithmetic columns, and their values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from treelearn import HistGBDTRegressor
from treelearn._data.table import DenseTable
from treelearn._model.features.arithmetic import Arithmetic
from treelearn._train.features.derived_features import DerivedFeatures


def derive(X, y, **parameters):
    model = HistGBDTRegressor(1, derived_features=["arithmetic"], random_state=0, **parameters)
    derived, names = model.fit(X, y)._model.derived, list(X)
    return [each.column_name(0, [names[at] for at in each.sources]) for each in derived]


def make_table(seed=0, n_rows=1500):
    X = pd.DataFrame(np.random.default_rng(seed).lognormal(size=(n_rows, 5)), columns=list("abcde"))
    return X.assign(b=3 * X["b"], e=X["e"] - 1)


@pytest.mark.parametrize(
    ("formula", "names"),
    [("a / b", ["a / b"]), ("c * e", ["c * e", "e * c"]), ("c - d", ["c - d", "d - c"])],
)
def test_the_formula_behind_the_target_comes_first(formula, names):
    X = make_table()
    X = X.assign(c=np.log(X["c"]), d=np.log(X["d"]))
    assert derive(X, np.sin(6 * X.eval(formula).rank(pct=True) * np.pi / 2))[0] in names


def test_noise_gives_few_columns():
    rng = np.random.default_rng(1)
    assert sum(len(derive(make_table(seed), rng.normal(size=1500))) for seed in range(5)) <= 3


def test_dates_are_only_subtracted_from_each_other():
    X, start = make_table(), pd.Timestamp("2020-01-01")
    ordered = start + pd.to_timedelta(X.pop("c").rank(), unit="D")
    X = X.assign(ordered=ordered, shipped=ordered + pd.to_timedelta(X.pop("d"), unit="D"))
    names = derive(X, (X["shipped"] - X["ordered"]).dt.days > 1)
    assert [name for name in names if "ed" in name] == ["shipped - ordered"]


def test_a_constrained_column_is_no_operand():
    X = make_table()
    names = derive(X, np.log(X["a"] * X["c"] * X["d"]) > 0, monotonic_cst={"a": 1})
    assert names
    assert not any("a" in name for name in names)


@pytest.mark.parametrize(("operator", "factor"), [("+", -2.5), ("*", 1.0), ("/", 1.0)])
def test_values_against_an_oracle(operator, factor):
    def expect(*operands):
        a, b = (np.nan if abs(x) > 1e100 else 0.0 if abs(x) <= 1e-100 else x for x in operands)
        return {"+": a + factor * b, "*": a * b, "/": a / b if b else np.nan}[operator]

    cells = [0.0, -3.0, 0.1, 1e100, -1e101, 1e-99, 1e-101, np.inf, np.nan]
    rows = np.array([(a, b) for a in cells for b in cells])
    column, expected = Arithmetic((0, 1), operator, factor), [expect(*row) for row in rows.tolist()]
    assert_array_equal(column.transform(DenseTable(len(rows), 2, rows))[0], expected)
    assert_array_equal([column.transform_row(row)[0] for row in rows], expected)


def test_blocks_of_rows_give_the_same_columns():
    table = DenseTable(40_001, 3, np.random.default_rng(0).normal(size=(40_001, 3)))
    definitions = [Arithmetic((0, 1), "/"), Arithmetic((2, 1), "+", -2.0)]
    found = DerivedFeatures.apply_in_blocks(definitions, table, 3)
    np.testing.assert_array_equal(found.columns, DerivedFeatures.apply(definitions, table).columns)
