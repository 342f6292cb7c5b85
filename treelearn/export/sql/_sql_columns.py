"""Read a table's own columns in SQL, in the same way as ``predict`` does."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treelearn._data.decoding import decode_category, decode_threshold
from treelearn._data.encodings import (
    PLAIN,
    CategoricalEncoding,
    NumericEncoding,
    OrdinalEncoding,
    fold_text,
)
from treelearn._data.errors import InputError
from treelearn._data.readers.text import NUMBER
from treelearn._data.schema import Schema
from treelearn.export.expression._categories import list_number_codes
from treelearn.export.sql._cells import CELLS
from treelearn.export.sql._dates import Stage, read_time
from treelearn.export.sql._dialects import Dialect

# A column with more categories than this is turned into codes by a join.
_MAX_INLINE_CATEGORIES = 32
_PLAIN_INTEGER = re.compile("0|-?[1-9][0-9]*")


class _Matching(NamedTuple):
    """The SQL by which a cell is matched to a category."""

    #: This is the cell as it is, and `key` is the form in which it is looked up.
    value: str
    key: str
    #: This maps the literal of each known key to a code.
    codes: dict[str, int]
    #: A cell that meets this condition and matches no category is an error.
    is_doubtful: str | None


class SqlColumn:
    """The SQL for one column of the user's table.

    The `stages` compute it, and `alias` is its name in the query. A categorical column is read as a
    `key`, which is then looked up in `results`, with `default` for any other key. If `is_joined` is
    true, the lookup is left to a join, and gives a code. Otherwise it gives one of the literals in
    `categories`, which are codes too if unseen categories have one. Ordered categories give their
    positions in both cases.
    """

    def __init__(
        self, schema: Schema, index: int, dialect: Dialect, thresholds: Sequence[float]
    ) -> None:
        encoding, name = schema.encodings.get(index, PLAIN), schema.printed_name(index)
        self.encoding = encoding.categories if isinstance(encoding, OrdinalEncoding) else encoding
        self.positions = encoding.positions if isinstance(encoding, OrdinalEncoding) else None
        self.dialect, label = dialect, schema.column_label(index)
        self.alias = f"c{index}_" + re.sub(r"\W", "_", name, flags=re.ASCII)[:30]
        #: Whether the column holds integers that a double would round.
        self.is_exact = bool(self.encoding.pairs.imag.any()) and self.encoding.kind == "number"
        self.stages: list[Stage] = []
        self.is_joined, self.key, self.default = False, f"key_{self.alias}", "NULL"
        self.categories: list[str] = []
        self.results: dict[str, str] = {}
        skips_strays = isinstance(encoding, NumericEncoding) and encoding.is_from_text
        try:
            self._check()
            column = "t." + dialect.identifier(name)
            self.cells = CELLS[dialect.name](dialect, column, label, skips_strays=skips_strays)
            if isinstance(self.encoding, CategoricalEncoding):
                self._read_categories(self.encoding)
            else:
                value = self._read_value(thresholds)
                self.stages.append({self.alias: value})
        except InputError as error:
            raise InputError(f"Cannot export column {label}. {error}") from None

    def _check(self) -> None:
        """Raise an InputError if SQL cannot tell the column's values apart as the model does."""
        pairs = self.encoding.pairs
        if isinstance(self.encoding, CategoricalEncoding) and self.encoding.texts and len(pairs):
            raise InputError("It mixes text with other values, which no SQL column does.")
        is_whole = self.is_exact and abs(pairs.real).max() <= 2**64 and not (pairs.real % 1).any()
        if (self.is_exact or (pairs.real[1:] == pairs.real[:-1]).any()) and not is_whole:
            raise InputError("Its values differ by less than a double can tell.")
        ends = [int(end.real) + int(end.imag) for end in pairs[[0, -1]]] if is_whole else []
        if self.dialect.integers and any(end not in self.dialect.integers for end in ends):
            raise InputError(f"It has integers that are too large for {self.dialect.name}.")

    def _read_value(self, constants: Sequence[float]) -> str:
        """Return a cell's number or seconds, given the constants with which it is compared."""
        kind = self.encoding.kind
        if self.is_exact:
            return self.cells.read_exact()
        if kind in ("number", "boolean", "empty"):
            return self.cells.read_number(kind, was_float32=_come_from_float32(constants))
        self.stages, seconds = read_time(self.cells, kind, self.encoding.time_zone, self.alias)
        return seconds

    def _read_categories(self, categories: CategoricalEncoding) -> None:
        """Add the stage that matches a cell to its category, or prepares it for the join."""
        self.is_joined = len(categories) > _MAX_INLINE_CATEGORIES
        matching = (self._read_texts if categories.texts else self._read_numbers)(categories)
        codes_unseen = categories.unseen_code >= 0
        holds_values = self.positions is None and not self.is_joined and not codes_unseen
        results: Sequence[object] = self.categories if holds_values else range(len(categories))
        if self.positions is not None:
            results = self.positions[:-1].astype(np.int64).tolist()
        self.results = {literal: str(results[code]) for literal, code in matching.codes.items()}
        stage, doubtful = Stage(), f"doubtful_{self.alias}"
        if matching.is_doubtful:
            text = f"CASE WHEN {matching.is_doubtful} THEN {self.cells.as_text()} END"
            stage = {doubtful: text}
            sql_type = "TEXT" if holds_values and categories.texts else "INTEGER"
            self.default = self.cells.refuse(doubtful if self.is_joined else text, sql_type)
        if codes_unseen:
            self.categories = list(map(str, range(categories.n_codes)))
            is_present = matching.value + (" <> ''" if categories.texts else " IS NOT NULL")
            unseen = f"CASE WHEN {is_present} THEN {categories.unseen_code} END"
            if self.is_joined:
                stage[f"unseen_{self.alias}"], unseen = unseen, f"unseen_{self.alias}"
            self.default = f"COALESCE({self.default}, {unseen})"
        if self.is_joined:
            self.stages.append(stage | {self.key: matching.key})
            return
        found = self.dialect.look_up(matching.key, self.results, self.default)
        if holds_values:
            # Nearly all cells equal a category, and need no key.
            is_known = self.dialect.is_in(matching.value, self.categories)
            has_aliases = matching.key != matching.value or len(self.results) > len(categories)
            other = found if has_aliases else self.default
            found = f"CASE WHEN {is_known} THEN {matching.value} ELSE {other} END"
        self.stages.append({self.alias: found})

    def _read_texts(self, categories: CategoricalEncoding) -> _Matching:
        texts, literal = categories.texts, self.dialect.text
        self.categories = list(map(literal, texts))
        value = key = self.cells.read_text(texts)
        keys = list(texts)
        if categories.matches_loosely:
            # Texts that fold alike match only exactly. No folded text starts with a capital.
            key, keys = self.cells.fold(value), list(map(fold_text, texts))
            if alike := [at for at, each in enumerate(keys) if categories.folded_codes[each] < 0]:
                listed = ", ".join(self.categories[at] for at in alike)
                key = f"CASE WHEN {value} IN ({listed}) THEN 'X' || {value} ELSE {key} END"
                for at in alike:
                    keys[at] = "X" + texts[at]
        # A number or a date that matches nothing may be a known category in another spelling.
        is_doubtful = f"NOT {self.cells.is_text()}"
        numbers = list(filter(NUMBER.fullmatch, texts))
        if numbers and all(map(_PLAIN_INTEGER.fullmatch, numbers)):
            is_doubtful += f" AND ltrim({self.cells.as_text()}, '-0123456789') <> ''"
        return _Matching(
            value, key, {literal(each): code for code, each in enumerate(keys)}, is_doubtful
        )

    def _read_numbers(self, categories: CategoricalEncoding) -> _Matching:
        known, literal = categories.pairs.real.tolist(), self.dialect.threshold
        value = key = self._read_value(known)
        if self.is_exact:
            self.categories = [str(decode_category(categories, at)) for at in range(len(known))]
            return _Matching(
                value, key, {each: code for code, each in enumerate(self.categories)}, None
            )
        self.categories, is_doubtful = list(map(literal, known)), None
        codes, float32_codes = list_number_codes(categories)
        if categories.kind == "number" and any(float(f"{each:.15g}") != each for each in known):
            is_doubtful = self.cells.may_be_rounded()
        if float32_codes:
            # This is Veltkamp's way to round a double to 24 bits. SQLite has no float32.
            scaled, listed = f"{value} * {2**29 + 1}", ", ".join(map(literal, float32_codes))
            rounded = f"({scaled} - ({scaled} - {value}))"
            key = (
                f"CASE WHEN abs({value}) >= {2**24} THEN {value} "
                f"WHEN {rounded} IN ({listed}) THEN {rounded} ELSE {value} END"
            )
        return _Matching(
            value, key, {literal(each): code for each, code in codes.items()}, is_doubtful
        )

    def write_code(self) -> str:
        """Return the category's code plus 1, or 0 if it is missing."""
        if self.is_joined:
            return f"COALESCE({self.alias} + 1, 0)"
        choices = " ".join(
            f"WHEN {category} THEN {code}" for code, category in enumerate(self.categories, 1)
        )
        return f"CASE {self.alias} {choices} ELSE 0 END"

    def write_categories(self, codes: list[int]) -> list[str]:
        """Return the literals that stand for these categories in the query."""
        return (
            list(map(str, codes)) if self.is_joined else [self.categories[code] for code in codes]
        )

    def write_threshold(self, threshold: float) -> str:
        """Return the literal for a threshold, which the model may hold as a rank."""
        n_values = len(self.encoding.pairs)
        if isinstance(self.encoding, CategoricalEncoding) or not n_values or math.isinf(threshold):
            return self.dialect.threshold(threshold)
        if not 0 <= threshold < n_values - 1:
            return self.dialect.threshold(math.inf if threshold > 0 else -math.inf)
        # The threshold is a rank. A value that training did not see goes with its nearer neighbour.
        ends = (decode_threshold(self.encoding, threshold + step) for step in (0, 1))
        return str(sum(map(int, ends)) // 2)


def _come_from_float32(constants: Sequence[float]) -> bool:
    """Return whether thresholds or categories show that a column was float32 at fit.

    One does if it is short in binary, as a float32 or the midpoint of two is, but long in decimal.
    """
    return any(
        (math.frexp(each)[0] * 2**28).is_integer() and float(f"{each:.9g}") != each
        for each in constants
    )
