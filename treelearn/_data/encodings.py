"""What a schema remembers of one column, and how it turns the cells into numbers or codes."""

import string
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.category_hashes import hash_cells
from treelearn._data.errors import InputError, show
from treelearn._data.limits import MAX_CATEGORIES, check_limit
from treelearn._data.readers.ambiguous import ambiguity_error, find_ambiguous
from treelearn._data.readers.columns import LARGEST_FLOAT32_INTEGER, Kind, Numbers, object_array
from treelearn._data.readers.scalars import KIND_DESCRIPTIONS, DictionaryValues
from treelearn._data.readers.text import list_strays, parse_commonest_kind, parse_texts

# A column whose cells have been examined by `infer_cell_types`.
TypedColumn = Numbers | DictionaryValues
#: This many distinct texts that cannot be read are a pattern, rather than a few bad cells.
MANY_STRAYS = 10
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def fold_text(text: str) -> str:
    """Return a text without its outer spaces (U+0020), and with A to Z in lower case."""
    return (text.lower() if text.isascii() else text.translate(_ASCII_LOWER)).strip(" ")


def _no_pairs() -> NDArray[np.complex128]:
    return np.empty(0, dtype=np.complex128)


@dataclass(frozen=True, eq=False)
class NumericEncoding:
    """The encoding of a column that is split by thresholds: numbers, booleans or times.

    A cell is normally encoded as its value. If float64 would merge some of the training values,
    ``pairs`` lists them all in order (in the form of ``Numbers.pairs``), and a cell is encoded as
    its position in that list. Under the kind "hash", a cell is a category, and is encoded as its
    hash.

    Text is read by `readers.text.parse_texts`, as a plain number or as ISO 8601, according to
    ``kind``. An empty text, "nan" and "NaT" are missing. Any other text is a stray. Strays are
    refused, unless the column ``is_from_text``, which means that it held text at fit. Then they are
    missing, unless they could be misread, as "1,200" could, or the whole column is now words.
    """

    kind: Kind = "number"
    time_zone: str | None = None
    pairs: NDArray[np.complex128] = field(default_factory=_no_pairs)
    is_from_text: bool = False

    @classmethod
    def learn(cls, column: Numbers) -> "NumericEncoding":
        """Return the encoding of a training column, which is `PLAIN` for ordinary numbers."""
        if column.is_empty():
            return cls("empty")
        if _float64_merges_values(column):
            return cls(column.kind, column.time_zone, _distinct_pairs(column))
        return PLAIN if column.kind == "number" else cls(column.kind, column.time_zone)

    def encode(self, cells: TypedColumn, *, parses_text: bool = True) -> NDArray[np.floating]:
        """Return a float for each row, with NaN for missing."""
        if self.kind == "empty" or cells.is_empty():
            return np.full(_n_rows(cells), np.nan, dtype=np.float32)
        if self.kind == "hash":
            return hash_cells(cells)
        _check_comparable(cells, self.kind)
        if isinstance(cells, DictionaryValues):
            if cells.texts and not parses_text:
                raise _text_error(self.kind, cells.texts)
            cells = cells.as_numbers(self._parse(cells) if cells.texts else None)
        return self._nearest_positions(cells) if len(self.pairs) else cells.values

    def _parse(self, cells: DictionaryValues) -> Numbers:
        """Return the value of each distinct text, after checking the strays among them."""
        parsed = parse_texts(cells.texts, self.kind, self.time_zone)
        if not (strays := list_strays(cells.texts, parsed)):
            return parsed
        has_values = not (parsed.is_empty() and cells.numbers.is_empty())
        if ambiguous := find_ambiguous(strays):
            raise ambiguity_error(ambiguous[0], can_be_categorical=False)
        if not self.is_from_text or (len(strays) >= MANY_STRAYS and not has_values):
            raise _text_error(self.kind, strays)
        return parsed

    def _nearest_positions(self, column: Numbers) -> NDArray[np.float64]:
        """Return, for each row, the position in ``pairs`` of the nearest training value."""
        known, pairs = self.pairs, column.pairs()
        above = np.searchsorted(known, pairs).clip(max=len(known) - 1)
        below = (above - 1).clip(min=0)
        with np.errstate(invalid="ignore", over="ignore"):
            up, down = known[above] - pairs, pairs - known[below]
            is_nearer_below = down.real + down.imag <= up.real + up.imag
        # A new value goes with its nearer neighbour, as it would under a midpoint threshold.
        nearest = np.where(is_nearer_below & (known[above] != pairs), below, above)
        nearest[pairs.real == -np.inf] = 0
        return np.where(np.isnan(column.values), np.nan, nearest)

    def to_state(self) -> dict[str, Any]:
        return {"type": "ordered", **_number_state(self), "is_from_text": self.is_from_text}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(*_number_fields(state), state.get("is_from_text", False))


# The encoding of ordinary numbers. A schema does not list the columns that have it.
PLAIN = NumericEncoding()


@dataclass(frozen=True, eq=False)
class CategoricalEncoding:
    """The categories of one column. Codes run through the numbers and then through the texts.

    ``pairs`` holds the categories that are numbers or times, and ``texts`` the others. Both are
    sorted. If the column had an ordered categorical type, ``declared_order`` lists the codes in
    that type's order.

    A cell has the code of the category that equals it. If there is none, the cell is missing,
    unless the encoding ``matches_loosely``, as all do but those of format 1. The cell then takes
    the first of these that fits exactly one category:

    - A text matches a text that has the same `fold_text`.
    - A text that spells a number or a date matches that value in ``pairs``.
    - A number with a fraction matches one that rounds to the same float32, if either is a float32.
    - A number or a date matches the text that spells it, if ``pairs`` is empty and most texts are
      such spellings.

    If the encoding `codes_unseen`, a cell that matches nothing is not missing, but has the further
    code `unseen_code`. An empty text that is no category is still missing.
    """

    kind: Kind
    time_zone: str | None
    pairs: NDArray[np.complex128]
    texts: tuple[str, ...] = ()
    declared_order: NDArray[np.int32] | None = None
    matches_loosely: bool = True
    #: Whether `ordering.choose_encoding` may replace this encoding. This is not stored.
    is_undecided: bool = False
    codes_unseen: bool = False
    #: Whether matching loosely includes the rule for float32. This is not stored.
    matches_float32: bool = True

    def __len__(self) -> int:
        return len(self.pairs) + len(self.texts)

    @property
    def unseen_code(self) -> int:
        """Return the code of a category that training did not see, which is -1 if it is missing."""
        return len(self) if self.codes_unseen and len(self) else -1

    @property
    def n_codes(self) -> int:
        """Return the number of codes that a cell can have if it is not missing."""
        return max(len(self), self.unseen_code + 1)

    def make_placeholder(self, word: str) -> str:
        """Return a text such as "(unseen)" that matches no category."""
        text = f"({word})"
        while text in self.folded_codes:
            text += "!"
        return text

    @classmethod
    def learn(cls, cells: TypedColumn) -> Self:
        """Collect the categories that occur in a training column."""
        column = cells if isinstance(cells, Numbers) else cells.numbers
        texts = () if isinstance(cells, Numbers) else tuple(sorted(set(cells.texts)))
        pairs = _distinct_pairs(column)
        check_limit(len(pairs) + len(texts), MAX_CATEGORIES, "It", "categories")
        categories = cls(column.kind if len(pairs) else "empty", column.time_zone, pairs, texts)
        if isinstance(cells, Numbers) or not cells.column.is_ordered:
            return categories
        codes = np.concatenate(categories._match_dictionary(cells))
        codes = codes[np.argsort(np.concatenate([cells.text_positions, cells.number_positions]))]
        order = np.array(list(dict.fromkeys(codes.tolist())), dtype=np.int32)
        return replace(categories, declared_order=order)

    @property
    def numbers(self) -> Numbers:
        """Return the categories that are numbers or times, as a column."""
        return Numbers(self.pairs.real, self.kind, self.pairs.imag, self.time_zone)

    @cached_property
    def folded_codes(self) -> dict[str, int]:
        """Map the `fold_text` of each text to its code, or to -1 if several texts have it."""
        codes: dict[str, int] = {}
        for code, folded in enumerate(map(fold_text, self.texts), len(self.pairs)):
            codes[folded] = -1 if folded in codes else code
        return codes

    @cached_property
    def _spelled_numbers(self) -> Numbers | None:
        """Return what each text spells, if the categories are texts and most spell a value."""
        if len(self.pairs) or not self.matches_loosely:
            return None
        parsed = parse_commonest_kind(self.texts)
        return parsed if parsed is not None and np.isnan(parsed.values).mean() < 0.5 else None

    @cached_property
    def _text_codes(self) -> dict[str, int]:
        return dict(zip(self.texts, range(len(self.pairs), len(self)), strict=True))

    def encode(self, cells: TypedColumn) -> NDArray[np.int32]:
        """Return the code of each row, with -1 for a missing cell."""
        if len(self) == 0 or cells.is_empty():
            return np.full(_n_rows(cells), -1, dtype=np.int32)
        if not (cells if isinstance(cells, Numbers) else cells.numbers).is_empty():
            _check_comparable(cells, (self._spelled_numbers or self).kind)
        if isinstance(cells, Numbers):
            return self._code_numbers(cells)
        return cells.recode_rows(*self._match_dictionary(cells))

    def _match_dictionary(
        self, values: DictionaryValues
    ) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Return the codes of a dictionary's texts, and those of its numbers."""
        codes = map(self._text_codes.get, values.texts, repeat(-1))
        text_codes = np.fromiter(codes, np.int32, len(values.texts))
        if len(unseen := np.flatnonzero(text_codes < 0)):
            text_codes[unseen] = self._match_unseen([values.texts[at] for at in unseen.tolist()])
        return text_codes, self._code_numbers(values.numbers)

    def _match_unseen(self, texts: list[str]) -> NDArray[np.int32]:
        """Return the codes of texts that equal no category. Refuse words if fit had no text."""
        unmatched = np.full(len(texts), self.unseen_code, np.int32)
        unmatched[object_array(texts) == ""] = -1
        if not self.matches_loosely:
            if not self.texts:
                raise _text_error(self.kind, texts)
            return unmatched
        codes = np.full(len(texts), -1, np.int32)
        if len(self.pairs):
            parsed = parse_texts(texts, self.kind, self.time_zone)
            if not self.texts and (strays := list_strays(texts, parsed)):
                raise _text_error(self.kind, strays)
            if not self.texts:
                return self._code_numbers(parsed)
            codes = self._match_numbers(parsed)
        folded = map(self.folded_codes.get, map(fold_text, texts), codes.tolist())
        codes = np.fromiter(folded, np.int32, len(texts))
        return np.where(codes < 0, unmatched, codes)

    def _code_numbers(self, column: Numbers) -> NDArray[np.int32]:
        codes = self._match_numbers(column)
        if self.codes_unseen:
            codes[(codes < 0) & ~np.isnan(column.values)] = self.unseen_code
        return codes

    def _match_numbers(self, column: Numbers) -> NDArray[np.int32]:
        """Return the code of the category that each number matches, or else -1."""
        if column.is_empty():
            return np.full(len(column.values), -1, dtype=np.int32)
        if self._spelled_numbers is not None:
            return _find_only(self._spelled_numbers.pairs(), column.pairs())
        known: NDArray[Any]
        keys: NDArray[Any]
        if column.residuals is None and not self.pairs.imag.any():
            known, keys = self.pairs.real, column.values
        else:
            known, keys = self.pairs, column.pairs()
        codes = np.searchsorted(known, keys).astype(np.int32)
        unseen = np.flatnonzero(known.take(codes, mode="clip") != keys)
        codes[unseen] = -1
        if len(unseen) and self.matches_loosely and self.matches_float32 and self.kind == "number":
            codes[unseen] = _match_float32(self.pairs.real, column.values[unseen])
        return codes

    def to_state(self) -> dict[str, Any]:
        return {
            "type": "levels",
            **_number_state(self),
            "texts": list(self.texts),
            "declared_order": self.declared_order,
            "matches_loosely": self.matches_loosely,
            **({"codes_unseen": True} if self.codes_unseen else {}),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        texts, order = tuple(state["texts"]), state["declared_order"]
        flags = {name: state.get(name, False) for name in ("matches_loosely", "codes_unseen")}
        return cls(*_number_fields(state), texts, order, **flags)


@dataclass(frozen=True, eq=False)
class OrdinalEncoding:
    """The encoding of ordered categories that are split by thresholds, as numbers are.

    A cell is matched to a category as ``categories`` matches it, and is encoded as that category's
    position in ``categories.declared_order``. A category that training did not see is missing.
    """

    categories: CategoricalEncoding

    @property
    def kind(self) -> Kind:
        """Return the kind of the encoded values, which are positions."""
        return "number"

    @property
    def order(self) -> NDArray[np.int32]:
        """Return the code of the category at each position."""
        assert self.categories.declared_order is not None
        return self.categories.declared_order

    @cached_property
    def positions(self) -> NDArray[np.floating]:
        """Return the position of each code, followed by NaN for the code -1."""
        dtype = np.float32 if len(self.order) <= LARGEST_FLOAT32_INTEGER else np.float64
        return np.append(self.order.argsort(), np.nan).astype(dtype)

    def encode(self, cells: TypedColumn) -> NDArray[np.floating]:
        """Return a position for each row, with NaN for missing."""
        return self.positions[self.categories.encode(cells)]

    def to_state(self) -> dict[str, Any]:
        return self.categories.to_state() | {"type": "ordinal"}


Encoding = NumericEncoding | CategoricalEncoding | OrdinalEncoding


def learn_encoding(
    cells: TypedColumn, *, is_categorical: bool
) -> NumericEncoding | CategoricalEncoding:
    """Learn a column's encoding, which is categorical if it has text or declared categories.

    Plain text and ordered categories `is_undecided`, unless the user said `is_categorical`.
    """
    if isinstance(cells, Numbers):
        return CategoricalEncoding.learn(cells) if is_categorical else NumericEncoding.learn(cells)
    categories = CategoricalEncoding.learn(cells)
    is_nominal = is_categorical or (cells.column.is_declared and not cells.column.is_ordered)
    return replace(categories, is_undecided=len(categories) > 0 and not is_nominal)


def read_free_text(cells: TypedColumn) -> NDArray[np.object_]:
    """Return the text of each row, which is empty for a missing cell. Refuse numbers and times."""
    _check_comparable(cells, "empty")
    if isinstance(cells, Numbers):
        return np.full(len(cells.values), "", object)
    return object_array([*cells.texts, ""])[cells.recode_rows(np.arange(len(cells.texts)), -1)]


def encoding_from_state(state: dict[str, Any]) -> Encoding:
    if state["type"] == "ordered":
        return NumericEncoding.from_state(state)
    categories = CategoricalEncoding.from_state(state)
    return OrdinalEncoding(categories) if state["type"] == "ordinal" else categories


def _number_state(encoding: NumericEncoding | CategoricalEncoding) -> dict[str, Any]:
    return {
        "kind": encoding.kind,
        "time_zone": encoding.time_zone,
        "values": encoding.pairs.real.copy(),
        "residuals": encoding.pairs.imag.copy(),
    }


def _number_fields(state: dict[str, Any]) -> tuple[Kind, str | None, NDArray[np.complex128]]:
    pairs = Numbers(state["values"], residuals=state["residuals"]).pairs()
    return state["kind"], state["time_zone"], pairs


def _n_rows(cells: TypedColumn) -> int:
    return len(cells.values if isinstance(cells, Numbers) else cells.column.codes)


def _float64_merges_values(column: Numbers) -> bool:
    """Return whether two different values of the column round to the same float."""
    if column.residuals is None:
        return False
    order = np.argsort(column.values)
    values, residuals = column.values[order], column.residuals[order]
    return bool(((values[1:] == values[:-1]) & (residuals[1:] != residuals[:-1])).any())


def _distinct_pairs(column: Numbers) -> NDArray[np.complex128]:
    """Return the sorted, distinct (value, residual) pairs of the cells that are not missing."""
    if len(column.values) == 0:
        return _no_pairs()
    keys: NDArray[Any] = column.values if column.residuals is None else column.pairs()
    # Adding 0 turns -0.0 into 0.0, so that the order of rows cannot decide which is kept.
    return np.unique(keys[~np.isnan(column.values)]).astype(np.complex128) + 0


def _find_only(known: NDArray[Any], keys: NDArray[Any]) -> NDArray[np.int32]:
    """Return the position in `known` of each key, or -1 unless exactly one element equals it."""
    order = np.argsort(known)
    start, stop = (np.searchsorted(known[order], keys, side) for side in ("left", "right"))
    is_found = (stop - start == 1) & ~np.isnan(keys)
    return np.where(is_found, order.take(start, mode="clip"), -1).astype(np.int32)


def _match_float32(known: NDArray[np.float64], values: NDArray[np.floating]) -> NDArray[np.int32]:
    """Return the position of the one known number that differs from each value only in precision.

    Whole numbers are never matched in this way, because large ids would merge.
    """
    with np.errstate(over="ignore"):
        narrow_known, narrow = known.astype(np.float32), values.astype(np.float32)
    found = _find_only(narrow_known, narrow)
    is_either_narrow = (narrow == values) | (narrow_known == known)[found]
    return np.where(is_either_narrow & (narrow != np.floor(narrow)), found, np.int32(-1))


def _check_comparable(cells: TypedColumn, kind: Kind) -> None:
    """Refuse numbers or times of a kind that the column did not have at fit."""
    column = cells if isinstance(cells, Numbers) else cells.numbers
    if not column.is_empty() and KIND_DESCRIPTIONS[column.kind] != KIND_DESCRIPTIONS.get(kind):
        raise _kind_error(kind, f"{KIND_DESCRIPTIONS[column.kind]}, such as {_example(cells)}")


def _text_error(kind: Kind, texts: list[str]) -> InputError:
    """Return the error for text in a column of numbers or times. It quotes a word if it can."""
    strays = list_strays(texts, parse_texts(texts, "number", None))
    return _kind_error(kind, f"text, such as {show((strays or texts)[0])}")


def _kind_error(kind: Kind, found: str) -> InputError:
    return InputError(
        f"It held {KIND_DESCRIPTIONS.get(kind, 'text')} at fit, but now holds {found}. "
        "Give it the type that it had at fit."
    )


def _example(cells: TypedColumn) -> str:
    """Return one of the column's numbers or times, formatted for an error message."""
    if isinstance(cells, DictionaryValues):
        return show(cells.column.dictionary[cells.number_positions[0]])
    value = float(cells.values[~np.isnan(cells.values)][0])
    if cells.kind in ("date", "datetime", "instant"):
        return str(np.datetime64(int(value), "s"))
    if cells.kind in ("duration", "time"):
        return f"{value:g} seconds"
    return str(bool(value)) if cells.kind == "boolean" else f"{value:.15g}"
