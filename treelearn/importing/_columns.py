"""The categorical columns of imported models, and each library's rules for reading a table.

XGBoost and LightGBM test integer codes. If the model names its codes, the column's encoding holds
the names, and its ``declared_order`` lists our code for each of the library's. If it does not, the
categories are the library's codes themselves.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import PLAIN, CategoricalEncoding, Encoding, OrdinalEncoding
from treelearn._data.errors import InputError
from treelearn._data.readers.columns import CodedColumn, Column, Numbers, object_array
from treelearn._data.readers.scalars import infer_cell_types
from treelearn._data.readers.sources import ColumnSource, MatrixSource, Source
from treelearn._data.schema import Schema
from treelearn._data.table import SparseTable, Table
from treelearn._model.validation import require
from treelearn.importing._values import Integers, UnsupportedModelError, to_float32

XGBOOST, LIGHTGBM, CATBOOST, SKLEARN = "XGBoost", "LightGBM", "CatBoost", "scikit-learn"


def encode_names(names: Sequence[Any]) -> CategoricalEncoding:
    """Return the encoding of a column whose categories have these names, in the order of codes."""
    codes = np.arange(len(names), dtype=np.int32)
    column = CodedColumn(codes, object_array(names), is_declared=True, is_ordered=True)
    encoding = CategoricalEncoding.learn(infer_cell_types(column))
    if len(encoding) != len(names):
        raise UnsupportedModelError("some categories of one column are equal or missing")
    order = encoding.encode(infer_cell_types(column))
    return match_exactly(replace(encoding, declared_order=order))


def match_exactly(encoding: CategoricalEncoding) -> CategoricalEncoding:
    """Return the encoding that does not take one text or number for another.

    No library ignores the case of a text, or matches a fraction with its float32. Loose matching
    is kept for whole numbers, where all that it does is to read the texts that spell them.
    """
    values = encoding.pairs.real
    is_whole = not encoding.texts and bool((np.floor(values) == values).all())
    return replace(encoding, matches_loosely=is_whole)


def encode_codes(codes: Sequence[Integers]) -> CategoricalEncoding:
    """Return the encoding of a column whose categories are the codes in these lists."""
    # An encoding without categories would read every cell as missing.
    distinct = np.unique(np.concatenate([[0], *codes]))
    require((distinct >= 0) & (distinct < 2**31), "the codes of the categories")
    return CategoricalEncoding("number", None, distinct.astype(np.complex128))


def translate_codes(encoding: CategoricalEncoding, codes: Integers) -> NDArray[np.integer]:
    """Return our sorted codes for some of the library's, leaving out those that have no name."""
    if (order := encoding.declared_order) is None:
        return np.unique(encoding.pairs.real.searchsorted(codes))
    return np.unique(order[codes[(codes >= 0) & (codes < len(order))]])


def list_declared(source: Source | None, index: int) -> list[Any] | None:
    """Return the categories that a column's type declares, or None if it declares none."""
    column = source.column(index) if isinstance(source, ColumnSource) else None
    if isinstance(column, CodedColumn) and column.is_declared:
        return column.dictionary.tolist()
    return None


def read_as_library(library: str, schema: Schema, source: Source) -> Table:
    """Encode an opened table, which has the right columns, as the model's library would read it."""
    if library not in (XGBOOST, LIGHTGBM):
        return schema.encode(source)
    is_frame = isinstance(source, ColumnSource)
    # An array of numbers holds the codes of categories, even if they have names.
    holds_codes = not is_frame and source.labels is None
    if library == LIGHTGBM and isinstance(source, MatrixSource) and holds_codes:
        is_integer = source.matrix.dtype.kind in "iu"
        source = replace(source, matrix=to_float32(source.matrix)) if is_integer else source
    encoded = {}
    for index in range(schema.n_columns) if is_frame else schema.encodings:
        with schema.naming_column(index):
            encoding = schema.encodings.get(index, PLAIN)
            encoded[index] = _read_column(library, encoding, source.column(index), holds_codes)
    table = source.assemble(encoded)
    if library == XGBOOST and isinstance(table, SparseTable) and holds_codes:
        return replace(table, fill=np.full(table.n_columns, np.nan))
    return table


def _read_column(
    library: str, encoding: Encoding, column: Column, holds_codes: bool
) -> NDArray[Any]:
    declared_codes = (
        column.codes if isinstance(column, CodedColumn) and column.is_declared else None
    )
    has_no_names = isinstance(encoding, CategoricalEncoding) and encoding.declared_order is None
    # Only XGBoost, before version 3.1, reads a categorical type without storing its names.
    if declared_codes is not None and (encoding is PLAIN or (has_no_names and library == LIGHTGBM)):
        raise InputError(
            "It has a categorical type, but the model reads it as numbers. If it had that type in "
            "training, import the model with the training table: import_model(model, X=X_train)."
        )
    if isinstance(encoding, CategoricalEncoding):
        if declared_codes is not None and has_no_names:
            return encoding.encode(Numbers(np.where(declared_codes < 0, np.nan, declared_codes)))
        if holds_codes or has_no_names:
            return _read_codes(library, encoding, PLAIN.encode(infer_cell_types(column)))
    is_position = holds_codes and isinstance(encoding, OrdinalEncoding)
    return (PLAIN if is_position else encoding).encode(infer_cell_types(column))


def _read_codes(
    library: str, encoding: CategoricalEncoding, values: NDArray[np.floating]
) -> NDArray[np.int32]:
    """Return our codes for numbers that are the library's."""
    # Both libraries drop a fraction, but only XGBoost tests the sign first.
    values = np.floor(to_float32(values)) if library == XGBOOST else np.trunc(values)
    if (order := encoding.declared_order) is None:
        return encoding.encode(Numbers(values))
    positions = np.where((values >= 0) & (values < len(order)), values, -1).astype(np.intp)
    codes = np.append(order, [encoding.unseen_code])[positions]
    return np.where(np.isnan(values), -1, codes).astype(np.int32)
