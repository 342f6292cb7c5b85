"""What differs among SQL engines: literals, conversions, tables of constants, and limits."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.errors import InputError, show
from treelearn._data.readers.columns import Kind


class Dialect:
    """PostgreSQL's, which the others amend."""

    name = "PostgreSQL"
    double, greatest, least = "float8", "GREATEST", "LEAST"
    #: Keeps the engine from copying a step's expressions into every place that uses them.
    fence = " OFFSET 0"
    max_columns, max_nesting, max_terms = 1664, 40, 3_000_000

    def fold(self, name: str) -> Any:
        """What the engine tells names apart by."""
        return name.encode()[:63]

    def identifier(self, name: str) -> str:
        if not name:
            raise InputError("SQL has no empty name. Rename that column or table.")
        return '"' + _check_text(name).replace('"', '""') + '"'

    def text(self, text: str) -> str:
        # The E form means the same under any setting of standard_conforming_strings.
        return "E" + _quote(text.replace("\\", "\\\\")) if "\\" in text else _quote(text)

    def number(self, value: float) -> str:
        return f"{value!r}::float8" if 0 < value < math.inf else f"'{value!r}'::float8"

    def threshold(self, value: float) -> str:
        return repr(value) if math.isfinite(value) else self.number(value)

    def member(self, column: str, literals: Sequence[str]) -> str:
        return f"{column} IN ({', '.join(literals)})"

    def read_text(self, column: str) -> str:
        """Bytes are UTF-8, and the column's collation must not make two categories equal."""
        text = f"CAST({column} AS TEXT)"
        # The cast escapes bytes. The way back through it is valid for a column of any type.
        decoded = f"convert_from(CAST({text} AS bytea), 'UTF8')"
        is_bytes = f"pg_typeof({column}) = 'bytea'::regtype"
        return f'(CASE WHEN {is_bytes} THEN {decoded} ELSE {text} END COLLATE "C")'

    def read_number(self, column: str, kind: Kind) -> str:
        """A double, with NULL for missing. Times are in seconds."""
        if kind == "boolean":
            column = f"CAST({column} AS INTEGER)"
        elif kind != "number":
            column = f"EXTRACT(EPOCH FROM {column})"
        return self.nan_as_null(f"CAST({column} AS {self.double})")

    def nan_as_null(self, value: str) -> str:
        """Return an expression that turns NaN into NULL."""
        return f"NULLIF({value}, {self.number(math.nan)})"

    def pick(self, values: NDArray[np.floating], position: str) -> str:
        return f"('{{{_list(values)}}}'::float8[])[{position} + 1]"

    def pairs(self, keys: NDArray[np.integer], results: NDArray[np.integer]) -> str:
        """A query of two columns."""
        return f"SELECT * FROM unnest('{{{_list(keys)}}}'::int8[], '{{{_list(results)}}}'::int4[])"


class DuckDB(Dialect):
    name, double, fence = "DuckDB", "DOUBLE", ""
    max_columns, max_terms = 10_000, 1_000_000

    def fold(self, name: str) -> Any:
        return name.encode().lower()

    def text(self, text: str) -> str:
        return _quote(text)

    def number(self, value: float) -> str:
        # Without an exponent it would be a decimal, which does not convert exactly.
        text = repr(value)
        return f"'{text}'::DOUBLE" if not math.isfinite(value) else text + "e0" * ("e" not in text)

    threshold = number

    def member(self, column: str, literals: Sequence[str]) -> str:
        # A long IN becomes a join, and thousands of those are too deep a plan.
        return f"list_contains([{', '.join(literals)}], {column})"

    def read_text(self, column: str) -> str:
        text = f"CAST({column} AS TEXT)"
        decoded = f"decode(CAST({text} AS BLOB))"
        return f"(CASE WHEN typeof({column}) = 'BLOB' THEN {decoded} ELSE {text} END COLLATE C)"

    def read_number(self, column: str, kind: Kind) -> str:
        is_time = kind not in ("number", "boolean")
        return super().read_number(f"epoch_us({column}) / 1e6" if is_time else column, "number")

    def pick(self, values: NDArray[np.floating], position: str) -> str:
        return f"('[{_list(values)}]'::DOUBLE[])[{position} + 1]"

    def pairs(self, keys: NDArray[np.integer], results: NDArray[np.integer]) -> str:
        return (
            f"SELECT unnest('[{_list(keys)}]'::BIGINT[]), unnest('[{_list(results)}]'::INTEGER[])"
        )


class SQLite(Dialect):
    name, double, greatest, least = "SQLite", "REAL", "max", "min"
    fence = " LIMIT -1 OFFSET 0"
    # Before version 3.46, its parser has a stack of 100 symbols.
    max_columns, max_nesting = 2000, 12
    fold, text = DuckDB.fold, DuckDB.text  # type: ignore[assignment]

    def number(self, value: float) -> str:
        return repr(value) if math.isfinite(value) else "9e999" if value > 0 else "-9e999"

    def threshold(self, value: float) -> str:
        is_plain = (value == 0 or 1e-280 <= abs(value) < math.inf) and _reads_back(value)
        return repr(value) if is_plain else self._exact(value)

    def _exact(self, value: float) -> str:
        if 0 < abs(value) < 1e-280:
            # SQLite misreads so small a literal. Dividing by powers of two is exact.
            return f"({self._exact(value * 2.0**200)}{f' / {2**50}' * 4})"
        return f"{value:.18e}" if math.isfinite(value) else self.number(value)

    def read_text(self, column: str) -> str:
        return f"(CAST({column} AS TEXT) COLLATE BINARY)"

    def read_number(self, column: str, kind: Kind) -> str:
        # An empty cell of an imported CSV file is '', which a cast would make 0.
        if kind in ("number", "boolean"):
            return f"CAST(NULLIF({column}, '') AS REAL)"
        if kind == "duration":
            raise InputError("SQLite has no type for durations. Fit on their seconds.")
        # strftime rounds to milliseconds, so the fraction is read apart.
        x = f"('1970-01-01 ' || {column})" if kind == "time" else column
        whole = f"strftime('%s', substr({x}, 1, 19) || ltrim(substr({x}, 20), '.0123456789'))"
        return f"({whole} + CAST('0' || substr({x}, 20) AS REAL))"

    def nan_as_null(self, value: str) -> str:
        """Return the expression as it is, because SQLite gives NULL in place of NaN."""
        return value

    def pick(self, values: NDArray[np.floating], position: str) -> str:
        """It has no arrays, but finds a place in a blob at once."""
        cells = [self.number(value).removesuffix(".0") for value in values.tolist()]
        width = max(map(len, cells))
        blob = f"CAST('{''.join(cell.ljust(width) for cell in cells)}' AS BLOB)"
        # The database's encoding says how many bytes a character takes.
        size = f"length(CAST('{' ' * width}' AS BLOB))"
        return f"CAST(substr({blob}, {position} * {size} + 1, {size}) AS REAL)"

    def pairs(self, keys: NDArray[np.integer], results: NDArray[np.integer]) -> str:
        return "VALUES " + ",".join(map("({},{})".format, keys.tolist(), results.tolist()))


DIALECTS = {"sqlite": SQLite(), "duckdb": DuckDB(), "postgresql": Dialect()}


def _check_text(text: str) -> str:
    if "\0" in text or text.encode(errors="replace").decode() != text:
        raise InputError(f"SQL cannot hold the text {show(text)}: it has a NUL or is not Unicode.")
    return text


def _quote(text: str) -> str:
    return "'" + _check_text(text).replace("'", "''") + "'"


def _list(values: NDArray[Any]) -> str:
    return ",".join(repr(value).removesuffix(".0") for value in values.tolist())


@lru_cache(maxsize=1 << 16)
def _reads_back(value: float) -> bool:
    """SQLite rounds a literal twice, which goes wrong near the middle between two doubles."""
    return abs(Fraction(repr(value)) - Fraction(value)) < 0.24 * math.ulp(value)
