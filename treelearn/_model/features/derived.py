"""Columns that a model derives from the table's own columns and appends to the table.

The trees number the derived columns after the table's own, and test them like any numeric column.
Prediction, the exports, SHAP and storage know a derived column only through `DerivedColumns`, so a
new kind needs only a subclass and a call of `register_derived_columns`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from treelearn._data.schema import Schema
from treelearn._data.table import DenseTable, Table
from treelearn._model.terms import InputTerm, Term

if TYPE_CHECKING:
    from treelearn._model.features.lookups import Categories

Floats = NDArray[np.float64]
Columns = Sequence[NDArray[np.floating]]

#: The kind of a stored entry that names none.
DEFAULT_KIND = "lookup"


class DerivedColumns(ABC):
    """One or more numeric columns that are computed together from the table's own columns.

    A new kind must define `kind`, `sources`, `transform`, `terms`, `to_state` and `from_state`.
    Everything else has a default.
    """

    #: The name under which a model stores this kind.
    kind: ClassVar[str]
    #: The heading under which ``describe`` lists the columns of this kind.
    heading: ClassVar[str] = "derived columns"
    #: Whether a value can be missing. If so, the exports make `terms` treat NaN as NumPy does.
    can_be_missing: ClassVar[bool] = True
    #: The distinct columns of the table that are read. Importances and SHAP values go to them.
    sources: tuple[int, ...]
    #: The number of columns that are derived.
    n_columns: int = 1

    @abstractmethod
    def transform(self, table: Table) -> Columns:
        """Return the derived columns of a table, with NaN for missing."""

    @abstractmethod
    def terms(self, inputs: Sequence[InputTerm]) -> list[Term]:
        """Return the result of `transform` for one row, given the term of each of `sources`.

        As in NumPy, arithmetic on a missing value gives a missing value, and a comparison with
        one is false. SQL engines disagree on division by zero and on overflow, so rule those out
        with `case`, and they may divide integers as integers, so write constants as floats. A
        categorical input can only be tested, or read through its `code`.
        """

    @abstractmethod
    def to_state(self) -> dict[str, Any]:
        """Return the plain values and arrays to store. The key "kind" is reserved."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Rebuild the object from the result of `to_state`."""

    def check(self, schema: Schema) -> None:  # noqa: B027
        """Raise a ValueError if the object, which came from a file, is unsound for this schema.

        The loader has already checked `sources` and `n_columns`.
        """

    def transform_row(self, row: Floats) -> Floats:
        """Return the result of `transform` for one row of the table's own columns."""
        return np.concatenate(self.transform(DenseTable(1, len(row), row[None])))

    @classmethod
    def transform_each(cls, items: Sequence[Self], table: Table) -> Iterator[Columns]:
        """Yield the columns of each of several objects. A kind may share work among them here."""
        for item in items:
            columns = np.asarray(item.transform(table), np.float64)
            # The compiled predictors trust the shape of the table.
            if columns.shape != (item.n_columns, table.n_rows):
                raise ValueError(
                    f"{cls.__name__}.transform must return {item.n_columns} column(s) of "
                    f"{table.n_rows} values. Got the shape {columns.shape} instead."
                )
            yield list(columns)

    def column_name(self, index: int, source_names: Sequence[str]) -> str:
        """Return the name that text and pictures show for the derived column `index`."""
        return f"{self.kind}({', '.join(source_names)})" + f"[{index}]" * (self.n_columns > 1)

    def source_fractions(self, index: int) -> Floats:
        """Return the fraction of column `index`'s importance that goes to each of `sources`."""
        return np.full(len(self.sources), 1 / len(self.sources))

    def row_fractions(self, table: Table) -> Iterator[Floats] | None:
        """Yield, for each column, the fraction of each row's SHAP value that goes to each source.

        The default, None, means equal fractions.
        """
        return None

    def values_by_category(self, index: int) -> "tuple[Categories, NDArray[np.floating]] | None":
        """Return the categories and the value of each code, if they determine column `index`.

        Text then shows a test of that column as the categories that pass it, not as a threshold.
        """
        return None


_KINDS: dict[str, type[DerivedColumns]] = {}
_DerivedT = TypeVar("_DerivedT", bound=DerivedColumns)


def register_derived_columns(cls: type[_DerivedT]) -> type[_DerivedT]:
    """Make a class known by its `kind`, so that a stored model that uses it can be loaded."""
    _KINDS[cls.kind] = cls
    return cls


def derived_to_state(derived: DerivedColumns) -> dict[str, Any]:
    """Return the stored entry of an object: its own state and, unless it is a lookup, its kind."""
    state = derived.to_state()
    return state if derived.kind == DEFAULT_KIND else {**state, "kind": derived.kind}


def derived_from_state(state: dict[str, Any]) -> DerivedColumns:
    """Rebuild an object from its stored entry, or raise a ValueError if its kind is unknown."""
    if (kind := state.get("kind", DEFAULT_KIND)) not in _KINDS:
        raise ValueError(
            f"The kind of derived column {kind!r} is unknown. The known ones are {sorted(_KINDS)}."
        )
    return _KINDS[kind].from_state({key: state[key] for key in state if key != "kind"})


def derive_columns(table: Table, derived: Sequence[DerivedColumns]) -> Table:
    """Return the table with the derived columns after its own."""
    if not derived:
        return table
    by_class = {
        cls: cls.transform_each([each for each in derived if type(each) is cls], table)
        for cls in {type(each) for each in derived}
    }
    return table.append([column for each in derived for column in next(by_class[type(each)])])


def widen_schema(schema: Schema, derived: Sequence[DerivedColumns]) -> Schema:
    """Return the schema of the table that `derive_columns` returns."""
    n_columns = schema.n_columns + sum(each.n_columns for each in derived)
    return Schema(n_columns, None, schema.encodings) if derived else schema


def list_derived(derived: Sequence[DerivedColumns]) -> list[tuple[DerivedColumns, int]]:
    """Return, for each derived column, the object that computes it and its index there."""
    return [(each, index) for each in derived for index in range(each.n_columns)]


def list_sources(schema: Schema, derived: Sequence[DerivedColumns]) -> NDArray[np.int32]:
    """Return, for each column of the widened table, the own column that it stands for.

    An own column stands for itself. A derived column stands for its first categorical source, or
    for its first source if none is categorical.
    """
    sources = [np.arange(schema.n_columns)]
    for each in derived:
        categorical = (column for column in each.sources if schema.n_categories[column] >= 0)
        sources.append(np.full(each.n_columns, next(categorical, each.sources[0])))
    return np.concatenate(sources).astype(np.int32)


def attribute_to_sources(amounts: Floats, derived: Sequence[DerivedColumns]) -> Floats:
    """Return an amount for each own column, dividing those of derived columns among their sources.

    `amounts` has an entry for each column of the widened table.
    """
    columns = list_derived(derived)
    own = amounts[: len(amounts) - len(columns)].copy()
    for (each, index), amount in zip(columns, amounts[len(own) :], strict=True):
        own[list(each.sources)] += amount * each.source_fractions(index)
    return own
