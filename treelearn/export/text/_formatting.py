"""Tests and values in the table's own words."""

import datetime as dt
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treelearn._data.decoding import decode_category, decode_threshold
from treelearn._data.encodings import PLAIN, CategoricalEncoding, Ordered
from treelearn._data.schema import Schema
from treelearn._model.branches import Region
from treelearn._model.features.derived import DerivedColumns, list_derived
from treelearn._model.features.lookups import Categories, Part

#: The columns of the table that a test is about.
Subject = tuple[int, ...]
_CONFUSING = re.compile(r"^\s|\s$|^$|^missing$|[,{}|]| (or|and) ")
_DIGITS, _MAX_WHOLE_DIGITS = 6, 12


def say(value: Any, digits: int = _DIGITS) -> str:
    """Text is quoted where it could be taken for a part of the sentence around it."""
    if value is None:
        return "missing"
    if isinstance(value, str):
        return repr(value) if _CONFUSING.search(value) or not value.isprintable() else value
    if isinstance(value, float):
        n_whole = len(f"{abs(value):.0f}") + 1 if abs(value) < 1e15 else 0
        return f"{value + 0.0:.{max(digits, n_whole)}g}"
    if isinstance(value, dt.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, dt.timedelta):
        return _say_duration(value)
    return say(str(value)) if not str(value).isprintable() else str(value)


def _say_duration(span: dt.timedelta) -> str:
    """Python would write minus an hour as "-1 day, 23:00:00"."""
    size = abs(span)
    plain = dt.timedelta(size.days, size.seconds, size.microseconds)
    nanoseconds = getattr(size, "nanoseconds", 0)
    ending = f"{'' if size.microseconds else '.000000'}{nanoseconds:03}" if nanoseconds else ""
    return f"{'-' * (span.days < 0)}{plain}{ending}"


def _say_threshold(value: Any, digits: int) -> str:
    """A short decimal, as lies between two of the table's, is not rounded."""
    if isinstance(value, float) and say(value, _MAX_WHOLE_DIGITS) == say(value, 15):
        digits = max(digits, _MAX_WHOLE_DIGITS)
    return say(value, digits)


def count(amount: float, thing: str, things: str | None = None) -> str:
    number = f"{amount:,.0f}" if amount >= 100 or amount % 1 == 0 else f"{amount:.3g}"
    return f"{number} {thing if number == '1' else things or thing + 's'}"


@dataclass(frozen=True, slots=True)
class _Codes:
    """The categories of a column, or the known combinations of several."""

    size: int
    categories: Categories | None = None


class Vocabulary:
    """A test of a statistic is put as the categories, or the combinations, that pass it."""

    def __init__(
        self,
        schema: Schema,
        derived: Sequence[DerivedColumns],
        max_levels: int | None,
        extra_names: Sequence[str] = (),
    ) -> None:
        self.schema, self.max_levels, self.extra_names = schema, max_levels, extra_names
        #: Both are keyed by a derived column's index among all columns.
        self.derived = dict(enumerate(list_derived(derived), schema.n_columns))
        self.by_category = {
            column: found
            for column, (each, index) in self.derived.items()
            if (found := each.values_by_category(index))
        }
        self.codes: dict[Subject, _Codes] = {}
        self.digits: dict[int, int] = {}
        #: The columns of times whose thresholds need nanoseconds to differ.
        self.fine: set[int] = set()
        self.parts = [part for each, _ in self.by_category.values() for part in each.parts]

    def tell_apart(self, columns: Iterable[int], thresholds: Iterable[float]) -> None:
        """Show each column's thresholds with enough digits to differ."""
        found = defaultdict(set)
        for column, threshold in zip(columns, thresholds, strict=True):
            if math.isfinite(threshold):
                found[column].add(threshold)
        for part in self.parts:
            if part.edges is not None:
                found[part.column].update(part.edges.tolist())
        for column, values in found.items():
            if not isinstance(encoding := self.schema.encodings.get(column, PLAIN), Ordered):
                continue
            ends = {decode_threshold(encoding, value) for value in values}
            if len(ends) < len(values):
                self.fine.add(column)
            enough = (
                n
                for n in range(_DIGITS, 18)
                if len({_say_threshold(end, n) for end in ends}) == len(ends)
            )
            self.digits[column] = next(enough, 17)

    def translate(self, column: int, region: Region) -> tuple[Subject, Region]:
        if column not in self.by_category:
            if isinstance(encoding := self.schema.encodings.get(column), CategoricalEncoding):
                self.codes[column,] = _Codes(len(encoding))
            return (column,), region
        categories, values = self.by_category[column]
        values = values.astype(np.float64)
        passes = (values <= region.at_most) & (region.above is None or values > region.above)
        # One column's codes start with missing. Combinations end with the unknown one.
        is_single, subject = categories.keys is None, tuple(categories.columns)
        known, rest = (passes[1:-1], passes[0]) if is_single else (passes[:-1], passes[-1])
        self.codes[subject] = _Codes(len(known), None if is_single else categories)
        is_inverse = 2 * known.sum() > len(known)
        passing = frozenset(np.flatnonzero(known != is_inverse).tolist())
        return subject, Region(bool(rest), categories=passing, is_inverse=bool(is_inverse))

    def is_empty(self, subject: Subject, region: Region) -> bool:
        return not (region.has_missing or self._has_values(subject, region))

    def name(self, subject: Subject) -> str:
        names = [self._name(column, say) for column in subject]
        return f"({', '.join(names)})" if names[1:] else names[0]

    def phrase(self, subject: Subject, region: Region) -> str:
        name = self.name(subject)
        if len(subject) > 1:
            return f"{name} {self._phrase_categories(subject, region, negates=region.has_missing)}"
        if not self._has_values(subject, region):
            return f"{name} is missing" if region.has_missing else f"{name} has no such value"
        n_listed = len(region.categories or ())
        if region.categories is None:
            text = self._phrase_range(subject[0], name, region)
        elif self._count(subject, region) == self.codes[subject].size > 1 or (
            region.is_inverse and not n_listed
        ):
            text = None
        else:
            n_in = self._count(subject, region)
            negates = n_in > max(self.codes[subject].size - n_in, 3)
            text = f"{name} {self._phrase_categories(subject, region, negates=negates)}"
        if text is None:
            return f"{name} is anything" if region.has_missing else f"{name} is not missing"
        return text + " or missing" * region.has_missing

    def record(self, subject: Subject, region: Region) -> dict[str, Any]:
        """Exact, whatever `max_levels` is."""
        names = tuple(map(self._name, subject))
        found: dict[str, Any] = {"column": names if names[1:] else names[0]}
        found |= {"above": None, "at_most": None, "levels": None, "missing": region.has_missing}
        if region.categories is not None or not region.has_values:
            codes = self._list(subject, region) if region.has_values else []
            return found | {"levels": [self._category(subject, code) for code in codes]}
        return found | dict(zip(("above", "at_most"), self._ends(subject[0], region), strict=True))

    def _name(self, column: int, quote: Callable[[str], str] | None = None) -> str:
        if column in self.derived:
            derived, index = self.derived[column]
            return derived.column_name(index, [self._name(at, quote) for at in derived.sources])
        extra = column - self.schema.n_columns
        name = self.schema.column_name(column) if extra < 0 else self.extra_names[extra]
        return quote(name) if quote else name

    def _has_values(self, subject: Subject, region: Region) -> bool:
        return region.has_values if region.categories is None else self._count(subject, region) > 0

    def _count(self, subject: Subject, region: Region) -> int:
        n_listed = len(region.categories or ())
        return self.codes[subject].size - n_listed if region.is_inverse else n_listed

    def _list(self, subject: Subject, region: Region) -> list[int]:
        codes = np.fromiter(region.categories or (), np.intp)
        codes = (
            np.delete(np.arange(self.codes[subject].size), codes)
            if region.is_inverse
            else np.sort(codes)
        )
        order = getattr(self.schema.encodings.get(subject[0]), "declared_order", None)
        if order is not None and len(subject) == 1:
            codes = order[np.isin(order, codes)]
        return codes.tolist()

    def _phrase_categories(self, subject: Subject, region: Region, *, negates: bool) -> str:
        codes = self._list(subject, replace(region, is_inverse=region.is_inverse != negates))
        categories = [self._category(subject, code) for code in codes[: self.max_levels]]
        words = [
            f"({', '.join(map(self._say_category, subject, each))})"
            if len(subject) > 1
            else self._say_category(subject[0], each)
            for each in categories
        ]
        if len(codes) == 1:
            return f"{'!=' if negates else '='} {words[0]}"
        words += [f"... {len(codes) - len(words):,} more"] * (len(codes) > len(words))
        return f"{'not in' if negates else 'in'} {{{', '.join(words)}}}"

    def _category(self, subject: Subject, code: int) -> Any:
        if (categories := self.codes[subject].categories) is None or categories.keys is None:
            return decode_category(self.schema.encodings[subject[0]], code)  # type: ignore[arg-type]
        key, cells = int(categories.keys[code]), []
        for part in reversed(categories.parts):
            key, digit = divmod(key, part.n_codes)
            cells.append(self._cell(part, digit - 1) if digit else None)
        return tuple(reversed(cells))

    def _cell(self, part: Part, place: int) -> Any:
        """A category, or a range as the pair (above, at most)."""
        if part.edges is None:
            return decode_category(self.schema.encodings[part.column], place)  # type: ignore[arg-type]
        ends = [None, *part.edges.tolist(), math.inf]
        return self._ends(part.column, Region(False, ends[place], ends[place + 1]))  # type: ignore[arg-type]

    def _ends(self, column: int, region: Region) -> tuple[Any, Any]:
        encoding = self.schema.encodings.get(column, PLAIN)
        assert isinstance(encoding, Ordered)
        low, high = region.above, None if region.at_most == math.inf else region.at_most
        return tuple(
            None if end is None else decode_threshold(encoding, end, is_fine=column in self.fine)
            for end in (low, high)
        )  # type: ignore[return-value]

    def _phrase_range(self, column: int, name: str, region: Region) -> str | None:
        low, high = self._ends(column, region)
        if isinstance(low, bool) or isinstance(high, bool):
            values = [
                each
                for each in (0, 1)
                if (region.above or 0) - (region.above is None) < each <= region.at_most
            ]
            return (
                f"{name} = {bool(values[0])}"
                if len(values) == 1
                else None
                if values
                else f"{name} is neither"
            )
        low_text, high_text = (self._say_end(column, end) for end in (low, high))
        if low is None:
            return None if high is None else f"{name} <= {high_text}"
        return f"{name} > {low_text}" if high is None else f"{low_text} < {name} <= {high_text}"

    def _say_end(self, column: int, end: Any) -> str:
        return _say_threshold(end, self.digits.get(column, _DIGITS))

    def _say_category(self, column: int, category: Any) -> str:
        if not isinstance(category, tuple):
            is_long = isinstance(category, float) and float(say(category, 15)) != category
            return repr(category) if is_long else say(category, 15)
        ends = zip((">", "<="), category, strict=True)
        words = [f"{sign} {self._say_end(column, end)}" for sign, end in ends if end is not None]
        return " and ".join(words) or "any"
