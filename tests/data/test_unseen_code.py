"""An unseen category can have a code of its own, which every export must tell from missing."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from engines import run_graph, run_query

import treelearn
from treelearn import CARTRegressor, RowPredictor, export_onnx, export_sql, export_text

MISSING, UNSEEN = -5.0, 7.0
CASES = {
    "texts": (
        ["a", "b", "B"],
        [" A", "b ", "c", "", " ", None],
        [0, *[UNSEEN] * 2, MISSING, UNSEEN, MISSING],
    ),
    "many texts": (
        [f"t{at:02}" for at in range(40)],
        ["t00", "x", "", None],
        [0, UNSEEN, MISSING, MISSING],
    ),
    "numbers": ([0.0, 0.1, 2.0], [0.0, 1.0, 0.3, np.nan], [0, UNSEEN, UNSEEN, MISSING]),
    "many numbers": (list(np.arange(40.0)), [0.0, 40.0, np.nan], [0, UNSEEN, MISSING]),
}


def fit_with_unseen_code(known):
    """Fit a tree on one more category, which sorts last, and then make that the unseen code."""
    is_text = isinstance(known[0], str)
    X = pd.DataFrame({"x": [*known, "~" if is_text else 99.0, None]})
    y = [0.0] * len(known) + [UNSEEN, MISSING]
    tree = CARTRegressor(categorical_features="all").fit(X, y)
    schema = tree._model.schema
    encoding = schema.encodings[0]
    fewer = {"texts": encoding.texts[:-1], "pairs": encoding.pairs[:-1]}
    encodings = {0: replace(encoding, **fewer, codes_unseen=True)}
    tree._model = replace(tree._model, schema=replace(schema, encodings=encodings))
    return tree


@pytest.fixture(params=CASES)
def case(request):
    known, cells, expected = CASES[request.param]
    return fit_with_unseen_code(known), pd.DataFrame({"x": cells}), expected


def test_predictions_tell_unseen_from_missing(case, tmp_path):
    tree, X, expected = case
    treelearn.save(tree, tmp_path / "tree")
    assert treelearn.load(tmp_path / "tree").predict(X).tolist() == expected
    assert list(map(RowPredictor(tree).predict, X.to_dict("records"))) == expected
    assert "(unseen)" in export_text(tree)


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgresql"])
def test_sql_tells_unseen_from_missing(case, dialect):
    tree, X, expected = case
    query = export_sql(tree, table="t", dialect=dialect)
    assert run_query(dialect, query, X)["prediction"].tolist() == expected


def test_onnx_tells_unseen_from_missing(case):
    tree, X, expected = case
    for feed in (X, treelearn.onnx_inputs(tree, X)):
        assert run_graph(export_onnx(tree), feed)["prediction"].tolist() == expected


def test_text_that_spells_no_number_is_missing():
    X = pd.DataFrame({"x": ["2", "3", "nan", ""]})
    assert fit_with_unseen_code([1.0, 2.0]).predict(X).tolist() == [0, UNSEEN, MISSING, MISSING]
