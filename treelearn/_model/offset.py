"""The column of a table that a booster adds to its raw scores."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import PLAIN, NumericEncoding
from treelearn._data.schema import Schema
from treelearn._data.table import Table
from treelearn._model.terms import Term, case, predicate
from treelearn._model.validation import is_integer_in, require

# An infinite offset counts as this, so that the difference of two scores is always a number.
_MAX_OFFSET = 1e300


@dataclass(frozen=True, slots=True)
class Offset:
    """A column whose value is added to each of a row's raw scores. No tree tests it."""

    column: int
    #: This is the mean over the training rows. It takes the place of a missing value.
    mean: float

    def read(self, table: Table) -> NDArray[np.float64]:
        """Return the amount to add for each row, with the shape (n_rows, 1)."""
        values = table.column(self.column)[:, None]
        return np.where(np.isnan(values), self.mean, values.clip(-_MAX_OFFSET, _MAX_OFFSET))

    def read_row(self, row: NDArray[np.float64]) -> float:
        """Return the result of `read` for one encoded row."""
        value = float(row[self.column])
        return self.mean if math.isnan(value) else max(-_MAX_OFFSET, min(value, _MAX_OFFSET))

    def term(self, column: Term) -> Term:
        """Return the result of `read` for one row, given the term of the column."""
        choices = [
            (predicate("missing", column), self.mean),
            (predicate("at_most", column, -_MAX_OFFSET), -_MAX_OFFSET),
            (predicate("above", column, _MAX_OFFSET), _MAX_OFFSET),
        ]
        return case(choices, column)

    def check(self, schema: Schema) -> None:
        """Raise a ValueError if the object, which came from a file, is unsound for this schema."""
        require(is_integer_in(self.column, 0, schema.n_columns), "the offset")
        require(isinstance(self.mean, float) and math.isfinite(self.mean), "the offset")
        encoding = schema.encodings.get(self.column, PLAIN)
        require(isinstance(encoding, NumericEncoding) and not len(encoding.pairs), "the offset")
