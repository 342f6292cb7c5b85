"""Read a table's own columns in SQL, in the same way as ``predict`` does."""

import math
import re

from treelearn._data.decoding import decode_category, decode_threshold
from treelearn._data.encodings import PLAIN, CategoricalEncoding
from treelearn._data.errors import InputError
from treelearn._data.schema import Schema
from treelearn.export.sql._dialects import Dialect

# A column with more categories than this is turned into codes by a join.
_MAX_INLINE_CATEGORIES = 32


class SqlColumn:
    """The SQL for one column of the user's table.

    `read` is the expression that converts the column, `alias` is its name in the query, and
    `categories` has a literal for each category. In the query a column holds its own values, unless
    `is_joined` is true, in which case it holds category codes.
    """

    def __init__(self, schema: Schema, index: int, dialect: Dialect) -> None:
        self.encoding, self.dialect = schema.encodings.get(index, PLAIN), dialect
        self.alias = (
            f"c{index}_" + re.sub(r"\W", "_", schema.column_name(index), flags=re.ASCII)[:30]
        )
        #: Whether the column holds integers that a double would round.
        self.is_exact = bool(self.encoding.pairs.imag.any()) and self.encoding.kind == "number"
        texts = self.encoding.texts if isinstance(self.encoding, CategoricalEncoding) else ()
        n_numbers = (
            len(self.encoding.pairs) if isinstance(self.encoding, CategoricalEncoding) else 0
        )
        try:
            self._check(has_texts=bool(texts))
            self.read = "t." + dialect.identifier(schema.column_name(index))
            if texts:
                self.read = dialect.read_text(self.read)
            elif not self.is_exact:
                self.read = dialect.read_number(self.read, self.encoding.kind)
            self.categories = [
                *map(self._write_number, range(n_numbers)),
                *map(dialect.text, texts),
            ]
        except InputError as error:
            label = schema.column_label(index)
            raise InputError(f"Cannot export column {label}. {error}") from None
        self.is_joined = len(self.categories) > _MAX_INLINE_CATEGORIES

    def _check(self, *, has_texts: bool) -> None:
        """Raise an InputError if SQL cannot tell the column's values apart as the model does."""
        pairs = self.encoding.pairs
        if has_texts and len(pairs):
            raise InputError("It mixes text with other values, which no SQL column does.")
        is_whole = self.is_exact and abs(pairs.real).max() <= 2**64 and not (pairs.real % 1).any()
        if (self.is_exact or (pairs.real[1:] == pairs.real[:-1]).any()) and not is_whole:
            raise InputError("Its values differ by less than a double can tell.")

    def _write_number(self, code: int) -> str:
        assert isinstance(self.encoding, CategoricalEncoding)
        if self.is_exact:
            return str(decode_category(self.encoding, code))
        return self.dialect.threshold(float(self.encoding.pairs[code].real))

    def write_value(self) -> str:
        """Return the value of a column that is not joined. An unseen category becomes NULL."""
        if not self.categories:
            return self.read
        return f"CASE WHEN {self.dialect.is_in(self.read, self.categories)} THEN {self.read} END"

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
