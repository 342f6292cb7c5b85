"""What differs among SQL engines: literals, tables of constants, and limits."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.errors import InputError, show

_MAX_SQLITE_ROWS = 20_000


class Dialect:
    """The SQL of PostgreSQL. The other dialects override what differs from it."""

    name = "PostgreSQL"
    double, greatest, least = "float8", "GREATEST", "LEAST"
    #: This keeps the engine from copying a step's expressions into every place that uses them.
    optimizer_barrier = " OFFSET 0"
    max_columns, max_nesting, max_terms = 1664, 40, 3_000_000
    #: These are the integers that a literal can hold, or None if it can hold all.
    integers: range | None = None
    #: Whether many trees are written as tables of constants, as `_sql_tables` describes.
    takes_tree_tables = False

    def fold_name(self, name: str) -> Any:
        """Return the form of a name by which the engine tells names apart."""
        return name.encode()[:63]

    def identifier(self, name: str) -> str:
        """Return a quoted name."""
        if not name:
            raise InputError("SQL has no empty name. Rename that column or table.")
        return '"' + _check_text(name).replace('"', '""') + '"'

    def text(self, text: str) -> str:
        """Return a string literal."""
        # The E form means the same under any setting of standard_conforming_strings.
        return "E" + _quote(text.replace("\\", "\\\\")) if "\\" in text else _quote(text)

    def number(self, value: float) -> str:
        """Return a literal of type double."""
        return f"{value!r}::float8" if 0 < value < math.inf else f"'{value!r}'::float8"

    def threshold(self, value: float) -> str:
        """Return a literal that compares with a double exactly as `value` does."""
        return repr(value) if math.isfinite(value) else self.number(value)

    def exact_number(self, value: float) -> str:
        """Return an expression of type double that is `value` to the last bit."""
        return self.number(value)

    def is_in(self, column: str, literals: Sequence[str]) -> str:
        """Return the condition that a column equals one of the literals."""
        return f"{column} IN ({', '.join(literals)})"

    def look_up(self, key: str, results: Mapping[str, str], default: str) -> str:
        """Return the result of the literal that equals a key, or else the default."""
        choices = " ".join(f"WHEN {literal} THEN {result}" for literal, result in results.items())
        return f"CASE {key} {choices} ELSE {default} END"

    def nan_as_null(self, value: str) -> str:
        """Return an expression that turns NaN into NULL."""
        return f"NULLIF({value}, {self.number(math.nan)})"

    def pick(self, values: NDArray[np.floating], position: str, *, is_exact: bool) -> str:
        """Return the element of a constant array at a position, which counts from 0."""
        return f"('{{{write_list(values)}}}'::float8[])[{position} + 1]"

    def values(self, rows: Sequence[str]) -> str:
        """Return a query for some rows of constants, each of which is in parentheses."""
        return f"VALUES {', '.join(rows)}"

    def pairs(self, keys: NDArray[np.integer], results: NDArray[np.integer]) -> str:
        """Return a query whose two columns are the keys and their results."""
        left, right = write_list(keys), write_list(results)
        return f"SELECT * FROM unnest('{{{left}}}'::int8[], '{{{right}}}'::int4[])"


class DuckDB(Dialect):
    """The SQL of DuckDB."""

    name, double, optimizer_barrier = "DuckDB", "DOUBLE", ""
    max_columns, max_terms = 10_000, 1_000_000
    integers: range | None = range(1 - 2**127, 2**127)
    takes_tree_tables = True

    def fold_name(self, name: str) -> Any:
        return name.encode().lower()

    def text(self, text: str) -> str:
        return _quote(text)

    def number(self, value: float) -> str:
        # A literal without an exponent is a DECIMAL, which does not convert to a double exactly.
        text = repr(value)
        return f"'{text}'::DOUBLE" if not math.isfinite(value) else text + "e0" * ("e" not in text)

    threshold = number

    def is_in(self, column: str, literals: Sequence[str]) -> str:
        # DuckDB turns a long IN into a join, and thousands of joins make too deep a plan.
        return f"list_contains([{', '.join(literals)}], {column})"

    def look_up(self, key: str, results: Mapping[str, str], default: str) -> str:
        # DuckDB would copy the key's expression into each WHEN.
        position = f"list_position([{', '.join(results)}], {key})"
        return f"COALESCE([{', '.join(results.values())}][{position}], {default})"

    def pick(self, values: NDArray[np.floating], position: str, *, is_exact: bool) -> str:
        return f"('[{write_list(values)}]'::DOUBLE[])[{position} + 1]"

    def pairs(self, keys: NDArray[np.integer], results: NDArray[np.integer]) -> str:
        left, right = write_list(keys), write_list(results)
        return f"SELECT unnest('[{left}]'::BIGINT[]), unnest('[{right}]'::INTEGER[])"


class SQLite(Dialect):
    """The SQL of SQLite."""

    name, double, greatest, least = "SQLite", "REAL", "max", "min"
    optimizer_barrier = " LIMIT -1 OFFSET 0"
    # Before version 3.46, SQLite's parser has a stack of 100 symbols.
    max_columns, max_nesting = 2000, 12
    integers: range | None = range(-(2**63), 2**63)
    fold_name, text = DuckDB.fold_name, DuckDB.text  # type: ignore[assignment]

    def number(self, value: float) -> str:
        return repr(value) if math.isfinite(value) else "9e999" if value > 0 else "-9e999"

    def threshold(self, value: float) -> str:
        is_repr_exact = (value == 0 or 1e-280 <= abs(value) < math.inf) and _reads_back(value)
        return repr(value) if is_repr_exact else self._exact(value)

    exact_number = threshold

    def _exact(self, value: float) -> str:
        """Return an expression that SQLite evaluates to exactly this double."""
        if 0 < abs(value) < 1e-280:
            # SQLite misreads so small a literal. Dividing by powers of two is exact.
            return f"({self._exact(value * 2.0**200)}{f' / {2**50}' * 4})"
        return f"{value:.18e}" if math.isfinite(value) else self.number(value)

    def nan_as_null(self, value: str) -> str:
        """Return the expression as it is, because SQLite gives NULL in place of NaN."""
        return value

    def pick(self, values: NDArray[np.floating], position: str, *, is_exact: bool) -> str:
        """Return an element of a blob of fixed-width numbers, because SQLite has no arrays."""
        entries = [
            f"{value:.18e}" if is_exact and not _reads_back(value) else self.number(value)
            for value in values.tolist()
        ]
        entries = [entry.removesuffix(".0") for entry in entries]
        width = max(map(len, entries))
        blob = f"CAST('{''.join(entry.ljust(width) for entry in entries)}' AS BLOB)"
        # The database's encoding says how many bytes a character takes.
        size = f"length(CAST('{' ' * width}' AS BLOB))"
        return f"CAST(substr({blob}, {position} * {size} + 1, {size}) AS REAL)"

    def pairs(self, keys: NDArray[np.integer], results: NDArray[np.integer]) -> str:
        return self.values(list(map("({},{})".format, keys.tolist(), results.tolist())))

    def values(self, rows: Sequence[str]) -> str:
        # The planner counts a list's rows in 16 bits, and builds no index once that overflows.
        starts = range(0, len(rows), _MAX_SQLITE_ROWS)
        lists = (",".join(rows[start : start + _MAX_SQLITE_ROWS]) for start in starts)
        return " UNION ALL ".join(map("SELECT * FROM (VALUES {})".format, lists))


DIALECTS = {"sqlite": SQLite(), "duckdb": DuckDB(), "postgresql": Dialect()}


def _check_text(text: str) -> str:
    if "\0" in text or text.encode(errors="replace").decode() != text:
        raise InputError(f"SQL cannot hold the text {show(text)}: it has a NUL or is not Unicode.")
    return text


def _quote(text: str) -> str:
    return "'" + _check_text(text).replace("'", "''") + "'"


def write_list(values: NDArray[Any]) -> str:
    """Return numbers in their shortest exact spellings, with commas between them."""
    return ",".join(repr(value).removesuffix(".0") for value in values.tolist())


@lru_cache(maxsize=1 << 16)
def _reads_back(value: float) -> bool:
    """Return whether SQLite is sure to read the shortest literal of this double exactly.

    SQLite rounds a literal twice, which goes wrong near the middle between two doubles.
    """
    return abs(Fraction(repr(value)) - Fraction(value)) < 0.24 * math.ulp(value)
