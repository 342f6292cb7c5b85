"""Write conditions and values with the names, categories and units of the user's table."""

import datetime as dt
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treelearn._data.decoding import decode_category, decode_threshold
from treelearn._data.encodings import PLAIN, CategoricalEncoding, NumericEncoding, OrdinalEncoding
from treelearn._data.schema import Schema
from treelearn._model.branches import Region
from treelearn._model.features.derived import DerivedColumns, list_derived
from treelearn._model.features.lookups import Categories, Part
from treelearn.export.text._derived import format_in_words, is_duration

#: The columns that a condition is about: one column, or those of a lookup's combination.
ColumnGroup = tuple[int, ...]
# Text that matches this could be mistaken for a part of the condition around it.
_NEEDS_QUOTES = re.compile(r"^\s|\s$|^$|^missing$|[,{}|]| (or|and) ")
_DIGITS, _MAX_WHOLE_DIGITS = 6, 12


def format_value(value: Any, digits: int = _DIGITS) -> str:
    """Return a value as text. A string is quoted if it could be mistaken for the text around it."""
    if value is None:
        return "missing"
    if isinstance(value, str):
        return repr(value) if _NEEDS_QUOTES.search(value) or not value.isprintable() else value
    if isinstance(value, float):
        n_whole = len(f"{abs(value):.0f}") + 1 if abs(value) < 1e15 else 0
        return f"{value + 0.0:.{max(digits, n_whole)}g}"
    if isinstance(value, dt.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, dt.timedelta):
        return _format_duration(value)
    return format_value(str(value)) if not str(value).isprintable() else str(value)


def _format_duration(span: dt.timedelta) -> str:
    """Return a duration with one sign. Python writes minus an hour as "-1 day, 23:00:00"."""
    size = abs(span)
    plain = dt.timedelta(size.days, size.seconds, size.microseconds)
    nanoseconds = getattr(size, "nanoseconds", 0)
    ending = f"{'' if size.microseconds else '.000000'}{nanoseconds:03}" if nanoseconds else ""
    return f"{'-' * (span.days < 0)}{plain}{ending}"


def _format_threshold(value: Any, digits: int) -> str:
    """Return a threshold as text, without rounding it if it is a short decimal.

    The midpoint between two short decimals of the table is such a threshold.
    """
    if isinstance(value, float) and format_value(value, _MAX_WHOLE_DIGITS) == format_value(
        value, 15
    ):
        digits = max(digits, _MAX_WHOLE_DIGITS)
    return format_value(value, digits)


def format_decimal(number: float, decimals: int) -> str:
    """Return a number with a fixed number of decimal places, and never as minus zero."""
    return f"{number:z.{decimals}{'f' if abs(number) < 1e15 else 'e'}}"


def format_amount(amount: float) -> str:
    """Return a count or a weight, such as "3.23" or "2,500"."""
    return f"{amount:,.0f}" if amount >= 100 or amount % 1 == 0 else f"{amount:.3g}"


def _is_just_above(text: str, threshold: Any) -> bool:
    """Return whether a threshold is printed as the first float32 that lies above it.

    An imported test of float32, such as ``x < 3``, is stored as the last float64 that passes it.
    """
    if not isinstance(threshold, float) or not abs(threshold) < 1e38:
        return False
    last, first = np.float32(threshold), np.float32(math.nextafter(threshold, math.inf))
    return bool(last < first == np.float32(text) and float(text) > threshold)


def format_count(amount: float, singular: str, plural: str | None = None) -> str:
    """Return an amount with its noun, such as "1 row" or "2,500 rows"."""
    number = format_amount(amount)
    return f"{number} {singular if number == '1' else plural or singular + 's'}"


@dataclass(frozen=True, slots=True)
class _CategorySet:
    """The categories of a column, or the known combinations of several columns."""

    size: int
    #: The lookup's categories for a combination, or None for a single column.
    categories: Categories | None = None


def _list_positions(encoding: OrdinalEncoding, region: Region) -> range:
    """Return the positions of the ordered categories that lie in a range."""
    bounds = [-1 if region.above is None else region.above, region.at_most]
    above, at_most = np.floor(bounds).clip(-1, len(encoding.order) - 1).astype(int).tolist()
    return range(above + 1, at_most + 1)


class ConditionFormatter:
    """A writer of conditions, each of which is a group of columns and a region of their values.

    A test of a lookup's statistic is shown as the categories, or the combinations, that pass it.
    `max_levels` is the most categories that one condition lists. `extra_names` names the columns
    that a deep forest's layer gets from the layer before it. With `decimals`, thresholds are
    rounded to so many places.
    """

    def __init__(
        self,
        schema: Schema,
        derived: Sequence[DerivedColumns],
        max_levels: int | None,
        extra_names: Sequence[str] = (),
        decimals: int | None = None,
    ) -> None:
        self.decimals = decimals
        self.schema, self.max_levels, self.extra_names = schema, max_levels, extra_names
        #: This and `by_category` are keyed by a derived column's index among all columns.
        self.derived = dict(enumerate(list_derived(derived), schema.n_columns))
        self.by_category = {
            column: found
            for column, (each, index) in self.derived.items()
            if (found := each.values_by_category(index))
        }
        #: A derived column is plain numbers unless it is listed here.
        self.encodings = dict(schema.encodings) | {
            column: NumericEncoding("duration")
            for column, (each, _) in self.derived.items()
            if is_duration(each, schema)
        }
        self.category_sets: dict[ColumnGroup, _CategorySet] = {}
        #: The number of significant digits for each column's thresholds.
        self.digits: dict[int, int] = {}
        #: These columns of times have thresholds that differ only in their nanoseconds.
        self.needs_nanoseconds: set[int] = set()
        self.parts = [part for each, _ in self.by_category.values() for part in each.parts]

    def choose_precision(self, columns: Iterable[int], thresholds: Iterable[float]) -> None:
        """Choose for each column enough digits that its thresholds all print differently."""
        found = defaultdict(set)
        for column, threshold in zip(columns, thresholds, strict=True):
            if math.isfinite(threshold):
                found[column].add(threshold)
        for part in self.parts:
            if part.edges is not None:
                found[part.column].update(part.edges.tolist())
        for column, values in found.items():
            if not isinstance(encoding := self.encodings.get(column, PLAIN), NumericEncoding):
                continue
            bounds = {decode_threshold(encoding, value) for value in values}
            if len(bounds) < len(values):
                self.needs_nanoseconds.add(column)
            enough = (
                n
                for n in range(_DIGITS, 18)
                if len({_format_threshold(bound, n) for bound in bounds}) == len(bounds)
            )
            self.digits[column] = next(enough, 17)

    def translate(self, column: int, region: Region) -> tuple[ColumnGroup, Region]:
        """Return a region of a tested column as the condition that the user should see.

        Every condition must come from here, because this also records the group's categories.
        """
        if column not in self.by_category:
            if column in self.derived and not self.derived[column][0].can_be_missing:
                region = replace(region, has_missing=False)
            if isinstance(encoding := self.schema.encodings.get(column), CategoricalEncoding):
                self.category_sets[column,] = _CategorySet(encoding.n_codes)
            return (column,), region
        categories, values = self.by_category[column]
        values = values.astype(np.float64)
        passes = (values <= region.at_most) & (region.above is None or values > region.above)
        # A single column's first code means missing. A combination's last code means unknown.
        is_single, group = categories.keys is None, tuple(categories.columns)
        known, passes_missing = (
            (passes[1:-1], passes[0]) if is_single else (passes[:-1], passes[-1])
        )
        self.category_sets[group] = _CategorySet(len(known), None if is_single else categories)
        is_inverse = 2 * known.sum() > len(known)
        passing = frozenset(np.flatnonzero(known != is_inverse).tolist())
        return group, Region(bool(passes_missing), categories=passing, is_inverse=bool(is_inverse))

    def is_empty(self, group: ColumnGroup, region: Region) -> bool:
        """Return whether no value, missing or not, meets the condition."""
        return not (region.has_missing or self._has_values(group, region))

    def name(self, group: ColumnGroup) -> str:
        """Return the name of a column, or the names of several in parentheses."""
        names = [self._name(column, format_value) for column in group]
        return f"({', '.join(names)})" if names[1:] else names[0]

    def format_condition(self, group: ColumnGroup, region: Region) -> str:
        """Return a condition as text, such as "2 < size <= 5 or missing"."""
        name = self.name(group)
        if len(group) > 1:
            return f"{name} {self._format_categories(group, region, negates=region.has_missing)}"
        if not self._has_values(group, region):
            return f"{name} is missing" if region.has_missing else f"{name} has no such value"
        n_listed = len(region.categories or ())
        if region.categories is None and (plain := self._format_derived(group[0], region)):
            text: str | None = plain
        elif region.categories is None:
            text = self._format_range(group[0], name, region)
        elif self._count(group, region) == self.category_sets[group].size > 1 or (
            region.is_inverse and not n_listed
        ):
            text = None
        else:
            n_in = self._count(group, region)
            negates = n_in > max(self.category_sets[group].size - n_in, 3)
            text = f"{name} {self._format_categories(group, region, negates=negates)}"
        if text is None:
            return f"{name} is anything" if region.has_missing else f"{name} is not missing"
        if self.is_complete(group[0]):
            # A test of the means by day brings this ending itself.
            return text.removesuffix(" or missing")
        return text + " or missing" * region.has_missing

    def is_complete(self, column: int) -> bool:
        """Return whether neither a column nor its sources had a missing value in training."""
        sources = self.derived[column][0].sources if column in self.derived else ()
        return all(map(self.schema.is_complete, (column, *sources)))

    def record(self, group: ColumnGroup, region: Region) -> dict[str, Any]:
        """Return a condition as a dict, with all of its categories whatever `max_levels` is."""
        names = tuple(map(self._name, group))
        found: dict[str, Any] = {"column": names if names[1:] else names[0]}
        found |= {"above": None, "at_most": None, "levels": None, "missing": region.has_missing}
        if region.categories is not None or not region.has_values:
            codes = self._list_codes(group, region) if region.has_values else []
            return found | {"levels": [self._decode_category(group, code) for code in codes]}
        if isinstance(encoding := self.schema.encodings.get(group[0]), OrdinalEncoding):
            positions = _list_positions(encoding, region)
            return found | {"levels": [decode_threshold(encoding, at) for at in positions]}
        return found | dict(
            zip(("above", "at_most"), self._decode_bounds(group[0], region), strict=True)
        )

    def _name(self, column: int, quote: Callable[[str], str] | None = None) -> str:
        """Return a column's name, with `quote` applied to each of the user's names in it."""
        if column in self.derived:
            derived, index = self.derived[column]
            return derived.column_name(index, [self._name(at, quote) for at in derived.sources])
        extra = column - self.schema.n_columns
        name = self.schema.printed_name(column) if extra < 0 else self.extra_names[extra]
        return quote(name) if quote else name

    def _format_derived(self, column: int, region: Region) -> str | None:
        """Return a range of a derived column in plain words, if its kind has any."""
        if column not in self.derived:
            return None
        derived, index = self.derived[column]
        name = self._name(derived.sources[0], format_value)
        return format_in_words(derived, index, name, region, self.max_levels)

    def _has_values(self, group: ColumnGroup, region: Region) -> bool:
        return region.has_values if region.categories is None else self._count(group, region) > 0

    def _count(self, group: ColumnGroup, region: Region) -> int:
        """Return the number of categories that meet the condition."""
        n_listed = len(region.categories or ())
        return self.category_sets[group].size - n_listed if region.is_inverse else n_listed

    def _list_codes(self, group: ColumnGroup, region: Region) -> list[int]:
        """Return the codes of the categories that meet the condition, in their declared order."""
        codes = np.fromiter(region.categories or (), np.intp)
        codes = (
            np.delete(np.arange(self.category_sets[group].size), codes)
            if region.is_inverse
            else np.sort(codes)
        )
        order = getattr(self.schema.encodings.get(group[0]), "declared_order", None)
        if order is not None and len(group) == 1:
            codes = np.r_[order[np.isin(order, codes)], codes[codes == len(order)]]
        return codes.tolist()

    def _format_categories(self, group: ColumnGroup, region: Region, *, negates: bool) -> str:
        """Return "= a" or "in {a, b}". With `negates`, list the other categories, as "not in"."""
        codes = self._list_codes(group, replace(region, is_inverse=region.is_inverse != negates))
        categories = [self._decode_category(group, code) for code in codes[: self.max_levels]]
        texts = [
            f"({', '.join(map(self._format_category, group, each))})"
            if len(group) > 1
            else self._format_category(group[0], each)
            for each in categories
        ]
        if len(codes) == 1:
            return f"{'!=' if negates else '='} {texts[0]}"
        texts += [f"... {len(codes) - len(texts):,} more"] * (len(codes) > len(texts))
        return f"{'not in' if negates else 'in'} {{{', '.join(texts)}}}"

    def _decode_category(self, group: ColumnGroup, code: int) -> Any:
        """Return the category of a code. A combination is a tuple, with None for missing."""
        if (categories := self.category_sets[group].categories) is None or categories.keys is None:
            return decode_category(self.schema.encodings[group[0]], code)  # type: ignore[arg-type]
        key, values = int(categories.keys[code]), []
        for part in reversed(categories.parts):
            key, digit = divmod(key, part.n_codes)
            values.append(self._decode_part(part, digit - 1) if digit else None)
        return tuple(reversed(values))

    def _decode_part(self, part: Part, position: int) -> Any:
        """Return a part's category, or its range as the pair (above, at most)."""
        if part.edges is None:
            return decode_category(self.schema.encodings[part.column], position)  # type: ignore[arg-type]
        low, high = [None, *part.edges.tolist(), math.inf][position : position + 2]
        return self._decode_bounds(part.column, Region(False, low, high))  # type: ignore[arg-type]

    def _decode_bounds(self, column: int, region: Region) -> tuple[Any, Any]:
        """Return a range's lower and upper bound in the column's own type, or None if unbounded."""
        encoding = self.encodings.get(column, PLAIN)
        assert not isinstance(encoding, CategoricalEncoding)
        low, high = region.above, None if region.at_most == math.inf else region.at_most
        return tuple(
            None
            if bound is None
            else decode_threshold(encoding, bound, in_nanoseconds=column in self.needs_nanoseconds)
            for bound in (low, high)
        )  # type: ignore[return-value]

    def _format_range(self, column: int, name: str, region: Region) -> str | None:
        """Return a range as a condition, or None if every value is in it."""
        low, high = self._decode_bounds(column, region)
        if isinstance(encoding := self.schema.encodings.get(column), OrdinalEncoding):
            if len(positions := _list_positions(encoding, region)) == 1:
                category = decode_threshold(encoding, positions[0])
                return f"{name} = {self._format_category(column, category)}"
        elif isinstance(low, bool) or isinstance(high, bool):
            values = [
                each
                for each in (0, 1)
                if (region.above or 0) - (region.above is None) < each <= region.at_most
            ]
            if len(values) == 1:
                return f"{name} = {bool(values[0])}"
            return None if values else f"{name} is neither"
        low_text, high_text = (self._format_bound(column, bound) for bound in (low, high))
        low_equal = "=" * _is_just_above(low_text, low)
        upper = f"<{'=' * (not _is_just_above(high_text, high))} {high_text}"
        if low is None:
            return None if high is None else f"{name} {upper}"
        if high is None:
            return f"{name} >{low_equal} {low_text}"
        return f"{low_text} <{low_equal} {name} {upper}"

    def _format_bound(self, column: int, bound: Any) -> str:
        if self.decimals is not None and isinstance(bound, float):
            return format_decimal(bound, self.decimals)
        return _format_threshold(bound, self.digits.get(column, _DIGITS))

    def _format_category(self, column: int, category: Any) -> str:
        """Return a category, or the range of a combination's numeric part, as text."""
        if not isinstance(category, tuple):
            is_long = isinstance(category, float) and float(format_value(category, 15)) != category
            return repr(category) if is_long else format_value(category, 15)
        bounds = zip((">", "<="), category, strict=True)
        texts = [
            f"{sign} {self._format_bound(column, bound)}"
            for sign, bound in bounds
            if bound is not None
        ]
        return " and ".join(texts) or "any"
