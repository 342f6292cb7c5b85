"""What a schema remembers of one column, and how it turns the cells into numbers or codes."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.errors import InputError, show
from treelearn._data.limits import MAX_CATEGORIES, check_limit
from treelearn._data.readers.columns import Kind, Numbers
from treelearn._data.readers.scalars import KIND_DESCRIPTIONS, DictionaryValues

# A column whose cells have been examined by `infer_cell_types`.
TypedColumn = Numbers | DictionaryValues


def _no_pairs() -> NDArray[np.complex128]:
    return np.empty(0, dtype=np.complex128)


@dataclass(frozen=True, eq=False)
class OrderedEncoding:
    """The encoding of a column that is split by thresholds: numbers, booleans or times.

    A cell is normally encoded as its value. If float64 would merge some of the training values,
    ``pairs`` lists them all in order (in the form of ``Numbers.pairs``), and a cell is encoded as
    its position in that list.
    """

    kind: Kind = "number"
    time_zone: str | None = None
    pairs: NDArray[np.complex128] = field(default_factory=_no_pairs)

    @classmethod
    def learn(cls, column: Numbers) -> "OrderedEncoding":
        """Return the encoding of a training column, which is `PLAIN` for ordinary numbers."""
        if column.is_empty():
            return cls("empty")
        if _float64_merges_values(column):
            return cls(column.kind, column.time_zone, _distinct_pairs(column))
        return PLAIN if column.kind == "number" else cls(column.kind, column.time_zone)

    def encode(self, cells: TypedColumn) -> NDArray[np.floating]:
        """Return a float for each row, with NaN for missing."""
        if self.kind == "empty" or cells.is_empty():
            return np.full(_n_rows(cells), np.nan, dtype=np.float32)
        _check_comparable(cells, self.kind, has_text=False)
        column = cells if isinstance(cells, Numbers) else cells.as_numbers()
        return self._nearest_positions(column) if len(self.pairs) else column.values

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
        return {"type": "ordered", **_number_state(self)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(*_number_fields(state))


# The encoding of ordinary numbers. A schema does not list the columns that have it.
PLAIN = OrderedEncoding()


@dataclass(frozen=True, eq=False)
class CategoricalEncoding:
    """The categories of one column. Codes run through the numbers and then through the texts.

    ``pairs`` holds the categories that are numbers or times, and ``texts`` the others. Both are
    sorted. If the column had an ordered categorical type, ``declared_order`` lists the codes in
    that type's order.
    """

    kind: Kind
    time_zone: str | None
    pairs: NDArray[np.complex128]
    texts: tuple[str, ...] = ()
    declared_order: NDArray[np.int32] | None = None

    def __len__(self) -> int:
        return len(self.pairs) + len(self.texts)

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
        return cls(categories.kind, categories.time_zone, pairs, texts, order)

    @cached_property
    def _text_codes(self) -> dict[str, int]:
        return dict(zip(self.texts, range(len(self.pairs), len(self)), strict=True))

    def encode(self, cells: TypedColumn) -> NDArray[np.int32]:
        """Return the code of each row, with -1 for a missing cell or an unseen category."""
        if len(self) == 0 or cells.is_empty():
            return np.full(_n_rows(cells), -1, dtype=np.int32)
        _check_comparable(cells, self.kind, has_text=bool(self.texts))
        if isinstance(cells, Numbers):
            return self._match_numbers(cells)
        return cells.recode_rows(*self._match_dictionary(cells))

    def _match_dictionary(
        self, values: DictionaryValues
    ) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Return the codes of a dictionary's texts, and those of its numbers."""
        codes = map(self._text_codes.get, values.texts, repeat(-1))
        text_codes = np.fromiter(codes, np.int32, len(values.texts))
        return text_codes, self._match_numbers(values.numbers)

    def _match_numbers(self, column: Numbers) -> NDArray[np.int32]:
        if len(column.values) == 0:
            return np.empty(0, dtype=np.int32)
        known: NDArray[Any]
        keys: NDArray[Any]
        if column.residuals is None and not self.pairs.imag.any():
            known, keys = self.pairs.real, column.values
        else:
            known, keys = self.pairs, column.pairs()
        codes = np.searchsorted(known, keys).astype(np.int32)
        codes[known.take(codes, mode="clip") != keys] = -1
        return codes

    def to_state(self) -> dict[str, Any]:
        return {
            "type": "levels",
            **_number_state(self),
            "texts": list(self.texts),
            "declared_order": self.declared_order,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(*_number_fields(state), tuple(state["texts"]), state["declared_order"])


Encoding = OrderedEncoding | CategoricalEncoding


def learn_encoding(cells: TypedColumn, *, is_categorical: bool) -> Encoding:
    """Choose and learn a column's encoding. Text and declared categories are always categorical."""
    if isinstance(cells, Numbers):
        return CategoricalEncoding.learn(cells) if is_categorical else OrderedEncoding.learn(cells)
    if not (is_categorical or cells.column.is_declared or cells.numbers.is_empty()):
        raise InputError(
            f"It mixes {KIND_DESCRIPTIONS[cells.numbers.kind]}, such as {_example(cells)}, with "
            f"text, such as {show(cells.texts[0])}. Convert it to one type, or list it in "
            "categorical_features to make each value a category."
        )
    return CategoricalEncoding.learn(cells)


def encoding_from_state(state: dict[str, Any]) -> Encoding:
    return (
        CategoricalEncoding.from_state(state)
        if state["type"] == "levels"
        else OrderedEncoding.from_state(state)
    )


def _number_state(encoding: Encoding) -> dict[str, Any]:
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


def _check_comparable(cells: TypedColumn, kind: Kind, *, has_text: bool) -> None:
    """Refuse cells of a type that the column did not have at fit, since they would be misread."""
    column = cells if isinstance(cells, Numbers) else cells.numbers
    if isinstance(cells, DictionaryValues) and cells.texts and not has_text:
        found = f"text, such as {show(_least_like_a_number(cells.texts))}"
    elif column.is_empty() or KIND_DESCRIPTIONS[column.kind] == KIND_DESCRIPTIONS.get(kind):
        return
    else:
        found = f"{KIND_DESCRIPTIONS[column.kind]}, such as {_example(cells)}"
    raise InputError(
        f"It held {KIND_DESCRIPTIONS.get(kind, 'text')} at fit, but now holds {found}. "
        "Give it the type that it had at fit."
    )


def _least_like_a_number(texts: list[str]) -> str:
    """Return the first text that is not a number, or else the first text.

    One stray word makes a CSV reader take a whole column as text, so a message should quote it.
    """
    for text in texts:
        try:
            float(text)
        except ValueError:
            return text
    return texts[0]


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
