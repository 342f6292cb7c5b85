"""Split free text into words in SQL, by the rule of `treelearn._model.features.words`.

The words of a text are held as one string, with one space between them and one at each end. A
text then has a phrase if that string contains it between two spaces.
"""

import json
from collections.abc import Sequence
from string import ascii_lowercase, digits
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.schema import Schema
from treelearn._model.features.words import LETTERS, SPACES
from treelearn.export.expression._characters import escape_class, list_ranges
from treelearn.export.sql._cells import CELLS, Cells
from treelearn.export.sql._dialects import Dialect

# Given three consecutive words, these are the phrases that start with the first.
_PHRASES = "w1", "w1 || ' ' || w2", "w1 || ' ' || w2 || ' ' || w3"


class WordReader:
    """The SQL for words in PostgreSQL. The other engines override what differs from it."""

    _escape, _find = r"\u{:04x}", "strpos"

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect

    def read(self, schema: Schema, index: int) -> str:
        """Return a cell of the table with A to Z in lower case, or an empty text if it is NULL."""
        column = "t." + self.dialect.identifier(schema.printed_name(index))
        label = schema.column_label(index)
        cells = CELLS[self.dialect.name](self.dialect, column, label, skips_strays=False)
        text = cells.read_text(())
        return (
            f"CASE WHEN {column} IS NULL THEN '' WHEN {self._can_split(cells)} "
            f"THEN {cells.fold(text)} ELSE {cells.refuse(text, 'TEXT')} END"
        )

    def _can_split(self, cells: Cells) -> str:
        # In any other encoding, a regular expression does not see code points.
        return f"{cells.is_text()} AND current_setting('server_encoding') = 'UTF8'"

    def split(self, text: str) -> str:
        """Return the words of the result of `read`."""
        letters, spaces = (escape_class(each, self._escape) for each in (LETTERS, SPACES))
        literal = self.dialect.text
        single, padded = literal(f"([^{letters}{spaces}])"), literal(r" \1 ")
        apart = f"regexp_replace({text}, {single}, {padded}, 'g')"
        return f"regexp_replace(' ' || {apart} || ' ', {literal(f'[{spaces}]+')}, ' ', 'g')"

    def write(self, op: str, operand: str, data: Any) -> str:
        """Return a ``has_phrase`` or ``count_words`` term, or an ``item`` of `sum_phrases`."""
        if op == "has_phrase":
            return f"{self._find}({operand}, {self.dialect.text(f' {data} ')}) > 0"
        count = f"length({operand}) - length(replace({operand}, ' ', '')) - 1"
        number = self._take(operand, data) if op == "item" else count
        return f"CAST(COALESCE({number}, 0) AS {self.dialect.double})"

    def _take(self, array: str, position: int) -> str:
        return f"{array}[{position + 1}]"

    def sum_phrases(
        self, words: str, phrases: Sequence[str], weights: NDArray[np.floating], table: str
    ) -> tuple[str, str]:
        """Return the definition of a table of weights, and the array of their sums for a text."""
        # A search in a JSON object is quick whatever plan is chosen, which a join would not be.
        entries = dict(zip(phrases, weights.astype(int).tolist(), strict=True))
        literal = self.dialect.text(json.dumps(entries, ensure_ascii=False))
        sums = (f"sum(CAST(v -> {at} AS INTEGER))" for at in range(weights.shape[1]))
        found = f"SELECT (SELECT j FROM {table}) -> phrase AS v FROM ({self._list(words)}) AS p"
        return (
            f"{table}(j) AS (SELECT CAST({literal} AS jsonb))",
            f"(SELECT ARRAY[{', '.join(sums)}] FROM ({found} OFFSET 0) AS found)",
        )

    def _list(self, words: str) -> str:
        """Return a query for the distinct phrases of a text."""
        array = f"string_to_array(trim({words}, ' '), ' ')"
        triples = ", ".join(f"unnest(({array})[{at}:]) AS w{at}" for at in (1, 2, 3))
        phrases = f"unnest(ARRAY[{', '.join(_PHRASES)}])"
        return f"SELECT DISTINCT {phrases} AS phrase FROM (SELECT {triples}) AS triples"


class DuckDBWordReader(WordReader):
    """The SQL for words in DuckDB."""

    _escape = r"\x{{{:x}}}"

    def _can_split(self, cells: Cells) -> str:
        return cells.is_text()

    def sum_phrases(
        self, words: str, phrases: Sequence[str], weights: NDArray[np.floating], table: str
    ) -> tuple[str, str]:
        # No phrase has a line break.
        lists = [f"string_split({self.dialect.text(chr(10).join(phrases))}, chr(10))"]
        lists += [f"'{column}'::INTEGER[]" for column in weights.T.astype(int).tolist()]
        columns = ", ".join(map("unnest({})".format, lists))
        return self._join(words, table, f"SELECT {columns}", weights.shape[1], "[{}]")

    def _join(self, words: str, table: str, rows: str, n_sums: int, array: str) -> tuple[str, str]:
        """Return the result of `sum_phrases`, given a query for the phrases and their weights."""
        names = [f"v{at}" for at in range(n_sums)]
        sums = array.format(", ".join(f"sum({table}.{name})" for name in names))
        source = f"({self._list(words)}) AS p CROSS JOIN {table} WHERE {table}.k = p.phrase"
        return (
            f"{table}(k, {', '.join(names)}) AS MATERIALIZED ({rows})",
            f"(SELECT {sums} FROM {source})",
        )


class SQLiteWordReader(DuckDBWordReader):
    """The SQL for words in SQLite, which has neither regular expressions nor arrays."""

    _find = "instr"

    def _can_split(self, cells: Cells) -> str:
        # The functions for text stop at a NUL.
        return f"{cells.is_text()} AND NOT instr({cells.as_text()}, char(0))"

    def split(self, text: str) -> str:
        """Return a recursive query, each step of which takes plain text and one more character."""
        tail = f"ltrim(rest, ' {ascii_lowercase}{digits}')"
        plain, character = (
            f"substr(rest, 1, length(rest) - length({tail}))",
            f"substr({tail}, 1, 1)",
        )
        is_letter, is_space = (
            " OR ".join(f"point BETWEEN {first} AND {last}" for first, last in list_ranges(each))
            for each in (LETTERS, SPACES)
        )
        spaced = (
            f"(SELECT CASE WHEN {is_letter} THEN c WHEN {is_space} THEN ' ' ELSE ' ' || c || ' ' "
            f"END FROM (SELECT c, unicode(c) AS point FROM (SELECT {character} AS c)))"
        )
        step = f"SELECT done || {plain} || {spaced}, substr({tail}, 2) FROM walk WHERE rest <> ''"
        # These replacements turn each run of spaces into one. No control character is left by now.
        single = "replace(replace(replace(done, ' ', char(1, 2)), char(2, 1), ''), char(1, 2), ' ')"
        return (
            f"(WITH RECURSIVE walk(done, rest) AS (SELECT ' ', {text} || ' ' UNION ALL {step}) "
            f"SELECT {single} FROM walk WHERE rest = '')"
        )

    def _take(self, array: str, position: int) -> str:
        return f"json_extract({array}, '$[{position}]')"

    def sum_phrases(
        self, words: str, phrases: Sequence[str], weights: NDArray[np.floating], table: str
    ) -> tuple[str, str]:
        rows = (
            f"({self.dialect.text(phrase)},{','.join(map(str, row))})"
            for phrase, row in zip(phrases, weights.astype(int).tolist(), strict=True)
        )
        values = self.dialect.values(list(rows))
        return self._join(words, table, values, weights.shape[1], "json_array({})")

    def _list(self, words: str) -> str:
        array = f"""'[' || replace(json_quote(trim({words})), ' ', '","') || ']'"""
        triples = (
            "SELECT value AS w1, lead(value) OVER later AS w2, lead(value, 2) OVER later AS w3 "
            f"FROM json_each({array}) WINDOW later AS (ORDER BY key)"
        )
        choices = " ".join(map("WHEN {} THEN {}".format, (1, 2, 3), _PHRASES))
        return (
            f"SELECT DISTINCT CASE column1 {choices} END AS phrase "
            f"FROM ({triples}), (VALUES (1), (2), (3))"
        )


WORD_READERS = {"PostgreSQL": WordReader, "DuckDB": DuckDBWordReader, "SQLite": SQLiteWordReader}
