"""Read the cells of a database column, of any type, as ``predict`` reads what a driver returns.

A query cannot know the types of its table, so each expression here is written for all of them. It
raises an error for a cell that it could misread.
"""

from collections.abc import Sequence
from string import ascii_lowercase, ascii_uppercase

from treelearn._data.errors import InputError
from treelearn._data.readers.columns import Kind
from treelearn._data.readers.text import NUMBER
from treelearn.export.sql._dialects import Dialect

#: This pattern for `Cells.fits` has the form of an ISO 8601 date, but allows any month and day.
DATE_PATTERN = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"
# A text with letters is a value if it has a currency, a year or a time of day.
_SIGNS_OF_VALUES = "*[$]*", "*[ /.-][12][0-9][0-9][0-9]*", "*[0-9]:[0-9]*"


class Cells:
    """The cells of one column in PostgreSQL. The other engines override what differs from it.

    `column` is the column's SQL, and `label` names it in an error. If `skips_strays` is set, text
    that is no number or date is missing.
    """

    #: Whether the engine has types for dates and times, so that they need not be stored as text.
    has_times = True

    def __init__(self, dialect: Dialect, column: str, label: str, *, skips_strays: bool) -> None:
        self.dialect, self.column, self.skips_strays = dialect, column, skips_strays
        self.message = dialect.text(
            f"treelearn cannot read column {label}, which needs the type that it had at fit. Got: "
        )

    def refuse(self, text: str, sql_type: str) -> str:
        """Return an expression of a type that raises an error about a text that is not NULL."""
        # The planner evaluates constants even in branches that no row takes, but never concat.
        return f"CAST(CAST(concat({self.message}) || {text} AS INTEGER) AS {sql_type})"

    def fold(self, text: str) -> str:
        """Return the result of `fold_text`."""
        return f"lower(trim({text}))"

    def fits(self, text: str, pattern: str) -> str:
        """Return whether a text fits a pattern of characters, [classes] and ``*`` for anything."""
        return self._matches(text, pattern.replace("*", ".*"))

    def _matches(self, text: str, expression: str) -> str:
        return f"{text} ~ {self.dialect.text(f'^({expression})$')}"

    @property
    def _type(self) -> str:
        # COALESCE turns a domain into the type on which it is based.
        return f"pg_typeof(COALESCE({self.column}, NULL))"

    def _has_type(self, *types: str) -> str:
        names = ", ".join(f"'{name}'::regtype" for name in types)
        return f"{self._type} IN ({names})"

    def is_text(self) -> str:
        """Return whether a cell is of a type whose values have only one spelling, as text has."""
        # The three categories of types are strings, enums and network addresses.
        others = "'bytea', 'uuid', 'char', 'macaddr', 'macaddr8'"
        oid = f"{self._type}::oid"
        return (
            f"({self._has_type('text', 'varchar')} OR {oid} IN (SELECT oid FROM pg_catalog.pg_type "
            f"WHERE typcategory IN ('S', 'E', 'I') OR typname IN ({others})))"
        )

    def as_text(self) -> str:
        """Return a cell cast to text, with a binary collation in place of the column's own."""
        return f'(CAST({self.column} AS TEXT) COLLATE "C")'

    def read_text(self, categories: Sequence[str]) -> str:
        """Return a cell as text in the form of the categories, with bytes decoded as UTF-8."""
        text = f"CAST({self.column} AS TEXT)"
        # The cast to text escapes bytes. Casting that text back is valid for a column of any type.
        decoded = f"convert_from(CAST({text} AS bytea), 'UTF8')"
        # A cast drops the padding of char(n) and adds a netmask to an address, unlike a driver.
        types = ["bpchar"] * any(each.endswith(" ") for each in categories)
        types += ["inet"] * (not any(each.endswith(("/32", "/128")) for each in categories))
        printed = f"CASE WHEN {self.column} IS NOT NULL THEN concat({self.column}) END"
        results = {"bytea": decoded} | dict.fromkeys(types, printed)
        results = {f"'{name}'::regtype": result for name, result in results.items()}
        return f'({self.dialect.look_up(self._type, results, text)} COLLATE "C")'

    def may_be_rounded(self) -> str | None:
        """Return whether the engine may have dropped digits of a number when it stored it."""
        return None

    def read_number(self, kind: Kind, *, was_float32: bool) -> str:
        """Return a number or a boolean as a double, with NULL for missing."""
        number = self.dialect.nan_as_null(self._cast_number(kind, was_float32=was_float32))
        return self._parse_if_text(number, self.dialect.double)

    def _cast_number(self, kind: Kind, *, was_float32: bool) -> str:
        text = f"CAST({self.column} AS TEXT)"
        printed, cast = f"CAST({text} AS float8)", f"CAST({self.column} AS float8)"
        # A boolean or bytes can be cast to a double only by way of text.
        if kind == "boolean" or self.skips_strays:
            return f"CASE {text} WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE {printed} END"
        if was_float32:
            return cast
        # A driver reads the real 0.1 as the double 0.1, but a cast gives 0.10000000149.
        return f"CASE WHEN {self._has_type('real')} THEN {printed} ELSE {cast} END"

    def read_exact(self) -> str:
        """Return a number with all of its digits. A float has lost some, and is refused."""
        return self._parse_if_text(f"NULLIF({self._cast_exact('numeric')}, 'NaN')", "numeric")

    def _cast_exact(self, sql_type: str) -> str:
        refused = self.refuse(self.as_text(), sql_type)
        is_float = self._has_type("FLOAT4", "FLOAT8")
        return f"CASE WHEN {is_float} THEN {refused} ELSE CAST({self.column} AS {sql_type}) END"

    def _parse_if_text(self, number: str, sql_type: str) -> str:
        """Return `number`, or what a text spells if the column may have strays."""
        if not self.skips_strays:
            return number
        # SQLAlchemy would take a colon before a letter for a parameter.
        text, pattern = self.fold(self.read_text(())), NUMBER.pattern.replace("(?:", "(")
        return (
            f"CASE WHEN NOT {self.is_text()} THEN {number} "
            f"WHEN {self._matches(text, pattern)} THEN CAST({text} AS {sql_type}) "
            f"ELSE {self.read_stray(text, sql_type)} END"
        )

    def read_stray(self, text: str, sql_type: str) -> str:
        """Return NULL or an error for a folded text that spells no number or date.

        A text such as "1,200", "$5" or "3 May 2021" is always an error, since it is a value.
        """
        is_refused = f"{text} NOT IN ('', 'nan', 'nat')"
        if self.skips_strays:
            patterns = DATE_PATTERN, "*[1-9]*", "*[a-z<>]*", *_SIGNS_OF_VALUES
            is_date, has_digit, has_word, *has_signs = (self.fits(text, each) for each in patterns)
            is_value = " OR ".join([f"NOT {has_word}", *has_signs])
            is_refused = f"{has_digit} AND NOT {is_date} AND ({is_value})"
        return f"CASE WHEN {is_refused} THEN {self.refuse(text, sql_type)} END"

    def read_native_time(self, kind: Kind) -> tuple[str, str]:
        """Return whether a cell has the engine's own form for a kind of time, and its seconds."""
        types = {"instant": ["timestamptz"], "time": ["time"], "duration": ["interval"]}.get(
            kind, ["timestamp", "date"]
        )
        value = f"CAST({self.column} AS {types[0]})"
        exact = f"EXTRACT(EPOCH FROM {value})"
        seconds = f"CAST({exact} AS float8)"
        if kind in ("time", "duration"):
            # Adding the fraction as a double rounds as `read_times` does.
            seconds = f"CAST(trunc({exact}) AS float8) + CAST({exact} - trunc({exact}) AS float8)"
        if kind == "duration":
            # A year has 365 days for a driver, but 365.25 here.
            refused = self.refuse(self.as_text(), "float8")
            seconds = f"CASE WHEN EXTRACT(YEAR FROM {value}) = 0 THEN {seconds} ELSE {refused} END"
        return self._has_type(*types), seconds

    def read_date(self, text: str) -> str:
        """Return the seconds of a text like "2024-02-30", or NULL if there is no such day."""
        first = f"CAST(substr({text}, 1, 8) || '01' AS DATE)"
        day = f"CAST(substr({text}, 9, 2) AS INTEGER)"
        return (
            f"CASE WHEN EXTRACT(DAY FROM {first} + ({day} - 1)) = {day} "
            f"THEN CAST({first} - DATE '1970-01-01' + {day} - 1 AS BIGINT) * 86400 END"
        )


class DuckDBCells(Cells):
    """The cells of one column in DuckDB, which resolves a test of the type before it runs."""

    def refuse(self, text: str, sql_type: str) -> str:
        return f"CAST(error({self.message} || {text}) AS {sql_type})"

    def fold(self, text: str) -> str:
        # The function lower would also change letters beyond ASCII.
        return f"translate(trim({text}, ' '), '{ascii_uppercase}', '{ascii_lowercase}')"

    def _matches(self, text: str, expression: str) -> str:
        return f"regexp_full_match({text}, {self.dialect.text(expression)}, 's')"

    def _has_type(self, *types: str) -> str:
        names = ", ".join(f"typeof(NULL::{name})" for name in types)
        return f"typeof({self.column}) IN ({names})"

    def is_text(self) -> str:
        return f"({self._has_type('TEXT', 'BLOB', 'UUID')} OR typeof({self.column}) LIKE 'ENUM%)')"

    def as_text(self) -> str:
        return f"(CAST({self.column} AS TEXT) COLLATE C)"

    def read_text(self, categories: Sequence[str]) -> str:
        text = f"CAST({self.column} AS TEXT)"
        decoded = f"decode(CAST({text} AS BLOB))"
        return f"(CASE WHEN {self._has_type('BLOB')} THEN {decoded} ELSE {text} END COLLATE C)"

    def _cast_number(self, kind: Kind, *, was_float32: bool) -> str:
        # The cast of a decimal with many digits does not always give the nearest double.
        is_wide = f"typeof({self.column}) LIKE 'DECIMAL(__,%'"
        printed = f"CAST(CAST({self.column} AS TEXT) AS DOUBLE)"
        return f"CASE WHEN {is_wide} THEN {printed} ELSE CAST({self.column} AS DOUBLE) END"

    def read_exact(self) -> str:
        return self._parse_if_text(self._cast_exact("DECIMAL(38, 9)"), "DECIMAL(38, 9)")

    def read_native_time(self, kind: Kind) -> tuple[str, str]:
        types = {"instant": ["TIMESTAMPTZ"], "time": ["TIME"], "duration": ["INTERVAL"]}.get(
            kind, ["TIMESTAMP", "DATE", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"]
        )
        micros = f"epoch_us(CAST({self.column} AS {types[0]}))"
        nanos = f"epoch_ns(CAST({self.column} AS TIMESTAMP_NS))"
        is_native, has_nanos = self._has_type(*types), self._has_type("TIMESTAMP_NS")
        if kind == "instant":
            # Older versions lack this type, so it cannot be named in a cast. The cast above gives
            # the session's wall clock, which differs from UTC by whole seconds.
            has_nanos = f"typeof({self.column}) = 'TIMESTAMPTZ_NS'"
            is_native = f"({is_native} OR {has_nanos})"
            nanos = f"({nanos} - CAST(({nanos} // 1000 - {micros}) / 1e6 AS BIGINT) * 1000000000)"
        seconds = f"{micros} // 1000000 + {micros} % 1000000 / 1e6"
        if kind not in ("time", "duration"):
            precise = f"{nanos} // 1000000000 + {nanos} % 1000000000 / 1e9"
            seconds = f"CASE WHEN {has_nanos} THEN {precise} ELSE {seconds} END"
        # An infinite date has no ticks, but its text is also that of an infinite double.
        return is_native, f"COALESCE({seconds}, CAST({self.as_text()} AS DOUBLE))"


class SQLiteCells(Cells):
    """The cells of one column in SQLite, each of which has a type of its own."""

    has_times = False

    def refuse(self, text: str, sql_type: str) -> str:
        # Only a trigger can raise an error of its own, but this one quotes the bad path.
        return f"json_extract('0', {self.message} || {text})"

    def fits(self, text: str, pattern: str) -> str:
        return f"{text} GLOB {self.dialect.text(pattern)}"

    def is_text(self) -> str:
        # All numbers sort before all text.
        return f"({self.column} >= '')"

    def as_text(self) -> str:
        return f"(CAST({self.column} AS TEXT) COLLATE BINARY)"

    def read_text(self, categories: Sequence[str]) -> str:
        return self.as_text()

    def may_be_rounded(self) -> str | None:
        # In older versions of SQLite, a column of type TEXT keeps only 15 digits of a number.
        return f"({self.is_text()} AND length({self.column}) > 14)"

    def read_number(self, kind: Kind, *, was_float32: bool) -> str:
        cast = f"CAST({self.column} AS REAL)"
        if not self.skips_strays:
            return self._read_checked(cast, cast)
        # The cast may round twice. Dividing up to 15 digits by a power of ten rounds only once.
        text = f"trim({self.column})"
        power = f"CAST('1e' || (length({text}) - instr({text}, '.')) AS REAL)"
        is_short = f"length({text}) <= 16 AND {text} LIKE '%.%' AND {text} NOT LIKE '%e%'"
        parsed = f"CASE WHEN {is_short} THEN replace({text}, '.', '') / {power} ELSE {cast} END"
        return self._read_checked(cast, parsed)

    def read_exact(self) -> str:
        return self._read_checked(self.column, f"CAST({self.column} AS NUMERIC)")

    def _read_checked(self, number: str, parsed: str) -> str:
        """Return `number` for a number, and `parsed` for a text that is one from start to end.

        A bare cast would make any other text 0, or read only its first digits.
        """
        column, text = self.column, self.fold(self.column)
        # The comparison converts its text if that is a number, with any white space around it.
        is_number = f"{self.as_text()} = CAST({column} AS NUMERIC) AND {text} NOT GLOB '*[^!-~]*'"
        # In recent versions of SQLite, both tests stop at a NUL.
        is_number += f" AND NOT instr({column}, char(0))"
        return (
            f"CASE WHEN {column} < '' THEN {number} WHEN {column} IS NULL THEN NULL "
            f"WHEN {is_number} THEN {parsed} "
            f"WHEN ltrim({text}, '+-') IN ('inf', 'infinity') "
            f"THEN CAST(rtrim({text}, 'infty') || '9e999' AS REAL) "
            f"ELSE {self.read_stray(text, 'REAL')} END"
        )

    def read_native_time(self, kind: Kind) -> tuple[str, str]:
        """Return whether a text has a spelling that SQLite's own functions read, which is quick."""
        if kind == "duration":
            raise InputError("SQLite has no type for durations. Fit on their seconds.")
        text = f"('1970-01-01 ' || {self.column})" if kind == "time" else self.column
        head, tail = f"substr({text}, 1, 19)", f"substr({text}, 20)"
        zone = f"ltrim({tail}, '.0123456789')"
        has_zone = f"{zone} IN ('', 'Z')"
        if kind == "instant":
            has_zone = f"({zone} GLOB '[+-]??:??' OR {zone} = 'Z')"
        # Without a modifier, a day such as 30 February would be returned as it is.
        is_day = f"date({head}, '+0 days') = substr({text}, 1, 10)"
        is_native = f"{is_day} AND {has_zone} AND {tail} NOT GLOB '[0-9]*'"
        # SQLite also takes a date that ends in a separator.
        is_native += f" AND {text} NOT GLOB '*[ T]'"
        # strftime rounds to milliseconds, so the fraction of a second is read separately.
        seconds = f"strftime('%s', {head} || {zone}) + CAST('0' || {tail} AS REAL)"
        # SQLite's functions stop at a NUL, and would read a date from the text before it.
        has_nul = f"instr({self.column}, char(0))"
        refused = self.refuse(f"json_quote({self.as_text()})", "REAL")
        return (
            f"({has_nul} OR {is_native})",
            f"CASE WHEN {has_nul} THEN {refused} ELSE {seconds} END",
        )

    def read_date(self, text: str) -> str:
        date = f"substr({text}, 1, 10)"
        return f"CASE WHEN date({date}, '+0 days') = {date} THEN strftime('%s', {date}) END"


CELLS = {"PostgreSQL": Cells, "DuckDB": DuckDBCells, "SQLite": SQLiteCells}
