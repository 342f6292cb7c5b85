"""Operators that read text as ``predict`` does: as categories, numbers, dates or times of day.

The functions here mirror `treelearn._data.readers.text`, whose patterns they use.
"""

import re
from functools import reduce

import numpy as np

from treelearn._data.encodings import CategoricalEncoding, NumericEncoding
from treelearn._data.errors import InputError, show
from treelearn._data.readers.ambiguous import AMBIGUOUS
from treelearn._data.readers.text import NUMBER, TIME
from treelearn.export.onnx._operators import Operators

_UNSEEN = -2
# This is the reader's pattern of dates, without the lookahead that RE2 lacks.
_DATE = re.compile(
    r" *(?:(?:1[89]|2[01])\d\d-(?:0[1-9]|1[0-2])|\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])"
    r"(?:[T ](?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d{1,9})?)?"
    r" ?(?:Z|[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?)?)?) *",
    re.IGNORECASE,
)
# The calendar repeats every 400 years. Counting from 1 March of the year -400 keeps the number of
# months positive, and puts each leap day at the end of a year.
_MONTHS_BEFORE_YEAR_0, _DAYS_BEFORE_1970 = 4798, 865_565


class TextReader:
    """A reader of one string input. Its methods take and return the names of tensors."""

    def __init__(self, graph: Operators, name: str) -> None:
        self.graph, self.add, self.name = graph, graph.add, name

    def match_categories(self, categories: CategoricalEncoding) -> str:
        """Return each row's code as an integer, which is negative for a missing value."""
        # An empty text is how a feed says "missing", so it matches no category but itself.
        codes = {"": -1, categories.make_placeholder("missing"): -1}
        codes |= {text: code for code, text in enumerate(categories.texts)}
        if not categories.matches_loosely:
            return self._look_up(self.name, codes, categories.unseen_code)
        exact = self._look_up(self.name, codes, _UNSEEN)
        is_unseen = self.add("Equal", exact, self.graph.integers(_UNSEEN))
        rows = self.add("Reshape", self.add("NonZero", is_unseen), self.graph.integers([-1]))
        folded = self._fold(self.add("Gather", self.name, rows))
        unseen = categories.unseen_code
        codes = {text: unseen if at < 0 else at for text, at in categories.folded_codes.items()}
        return self.add("ScatterElements", exact, rows, self._look_up(folded, codes, unseen))

    def parse(self, encoding: NumericEncoding) -> str:
        """Return the number that each row spells, or its seconds. A stray is NaN."""
        pattern, stand_in = {"number": (NUMBER, "0"), "time": (TIME, "00:00")}.get(
            encoding.kind, (_DATE, "1970-01")
        )
        is_read = self._matches(self.name, pattern)
        is_refused = self.add("And", self.add("Not", is_read), self._matches(self.name, AMBIGUOUS))
        text = self._fold(self.add("Where", is_read, self.name, self._text(stand_in)))
        if pattern is NUMBER:
            value = self.graph.as_doubles(text)
        elif pattern is TIME:
            value = self._count_seconds(text, self.graph.integers(0))
        else:
            value, is_unclear = self._parse_date(text, encoding)
            is_refused = self.add("Or", is_refused, self.add("And", is_read, is_unclear))
        value = self.add("Where", is_read, value, self.graph.constant(np.nan))
        reason = f"column {self.name} has a spelling or a time zone that could be misread"
        return self.graph.check(value, is_refused, reason)

    def _parse_date(self, text: str, encoding: NumericEncoding) -> tuple[str, str]:
        """Return each date's seconds, and whether its time zone does not suit the column."""
        year, month, rest, west = self._split(text, "-", 4)
        rest, east = self._split(rest, "+", 2)
        day, clock = self._split(self._split(rest, "z", 2)[0], "t", 2)
        day, clock, _ = self._split(self._join(day, self._text(" "), clock), "", 3)
        months = self._sum((year, 12), (month, 1), start=_MONTHS_BEFORE_YEAR_0 - 1)
        day = self.add("Max", self._integer(day), self.graph.integers(1))
        days = self.add("Add", self._count_days(months), day)
        is_date = self.add("LessOrEqual", days, self._count_days(self._apply("Add", months, 1)))
        midnight = self._apply("Mul", self._apply("Sub", days, _DAYS_BEFORE_1970 + 1), 86_400)
        offset = self.add("Sub", self._parse_offset(east), self._parse_offset(west))
        seconds = self._count_seconds(clock, self.add("Sub", midnight, offset))
        if encoding.kind != "instant":
            is_unclear = self.add("Not", self._apply("Equal", offset, 0))
        elif encoding.time_zone != "UTC":
            is_unclear = self.add("Not", self._matches(text, re.compile(".*:.*[z+-].*")))
        else:
            is_unclear = self.graph.constant(False, bool)
        return self.add("Where", is_date, seconds, self.graph.constant(np.nan)), is_unclear

    def _count_days(self, months: str) -> str:
        """Return the days in so many months, counted from 1 March of the year -400."""
        years, months = self._apply("Div", months, 12), self._apply("Mod", months, 12)
        in_year = self._apply("Div", self._apply("Add", self._apply("Mul", months, 153), 2), 5)
        leap_days = (self._apply("Div", years, each) for each in (4, -100, 400))
        parts = [self._apply("Mul", years, 365), *leap_days, in_year]
        return reduce(lambda left, right: self.add("Add", left, right), parts)

    def _parse_offset(self, text: str) -> str:
        """Return the seconds of an offset that is empty, or like "01", "0130" or "01:30"."""
        digits = self._join(*self._split(text, ":", 2))
        is_short = self._matches(digits, re.compile(".."))
        number = self._integer(self._join(digits, self._text_if(is_short, "00")))
        hours, minutes = self._apply("Div", number, 100), self._apply("Mod", number, 100)
        return self._apply("Mul", self.add("Add", self._apply("Mul", hours, 60), minutes), 60)

    def _count_seconds(self, clock: str, start: str) -> str:
        """Return the integer `start` plus the seconds of a time of day, which may be empty."""
        hour, minute, second = self._split(clock, ":", 3)
        second, fraction = self._split(second, ".", 2)
        whole = self.add("Add", start, self._sum((hour, 3600), (minute, 60), (second, 1)))
        fraction = self._join(self._text("0."), fraction, self._text("0"))
        return self.add("Add", self.graph.as_doubles(whole), self.graph.as_doubles(fraction))

    def _fold(self, text: str) -> str:
        """Return the result of `fold_text`."""
        # StringNormalizer refuses an empty vector. In the locale C, it changes only A to Z.
        padded = self.add("Concat", text, self._text(["a"]), axis=0)
        lower = self.add("StringNormalizer", padded, case_change_action="LOWER", locale="C")
        trimmed = self._split(lower, "", 1)[0]
        return self.add("Slice", trimmed, self.graph.integers([0]), self.graph.integers([-1]))

    def _split(self, text: str, delimiter: str, n_pieces: int) -> list[str]:
        """Split into so many pieces, the last of which may be empty. "" splits at spaces."""
        pieces = self.add("StringSplit", text, delimiter=delimiter, maxsplit=n_pieces - 1)
        shape = self.add("Concat", self.add("Shape", text), self.graph.integers([n_pieces]), axis=0)
        padded = self.add("Concat", pieces, self.add("Expand", self._text(""), shape), axis=1)
        return [
            self.add("Gather", padded, self.graph.integers(at), axis=1) for at in range(n_pieces)
        ]

    def _look_up(self, text: str, codes: dict[str, int], default: int) -> str:
        keys = np.array(list(map(_encode_text, codes)), object)
        return self.graph.look_up(text, keys, list(codes.values()), default)

    def _matches(self, text: str, pattern: re.Pattern[str]) -> str:
        flags = "(?i)" * bool(pattern.flags & re.IGNORECASE)
        return self.add("RegexFullMatch", text, pattern=flags + pattern.pattern)

    def _sum(self, *products: tuple[str, int], start: int = 0) -> str:
        """Return `start` plus the sum of some texts of digits, each multiplied by a factor."""
        terms = (self._apply("Mul", self._integer(digits), factor) for digits, factor in products)
        first = self.graph.integers(start)
        return reduce(lambda left, right: self.add("Add", left, right), terms, first)

    def _integer(self, digits: str) -> str:
        """Return the integer that some digits spell, which is 0 for an empty text."""
        return self.graph.as_integers(self._join(self._text("0"), digits))

    def _apply(self, operator: str, tensor: str, integer: int) -> str:
        return self.add(operator, tensor, self.graph.integers(integer))

    def _join(self, *texts: str) -> str:
        return reduce(lambda left, right: self.add("StringConcat", left, right), texts)

    def _text_if(self, condition: str, text: str) -> str:
        return self.graph.pick(np.array(["", text], object), condition)

    def _text(self, text: str | list[str]) -> str:
        return self.graph.constant(text, object)


def _encode_text(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise InputError(f"ONNX cannot hold the text {show(text)}, which is not Unicode.") from None
