"""Decide what gets a SHAP value, and pass each value on to the table's own columns.

A *feature* is a player of the Shapley game. Most are one of the table's own columns, together with
all that is derived from that column alone. A column that is derived from several either depends on
the features of its sources, or is a feature of its own whose value is divided among them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.table import Table
from treelearn._model.features.derived import DerivedColumns, Floats, list_derived
from treelearn._model.features.linear_score import LinearScore
from treelearn._model.model import Model

# A linear score whose squared distance is below this fraction of its parts' counts as unmoved.
_DAMPING = 0.1


@dataclass(frozen=True)
class Features:
    """The features of a model that tests at least one column."""

    model: Model
    #: These are the tested columns, own or derived, in ascending order.
    columns: NDArray[np.int32]
    #: For each of `columns`, the features that it depends on.
    of_column: list[tuple[int, ...]]
    #: For each feature, the own columns that it stands for, and the derived column whose
    #: `row_fractions` divide its value among them, or else -1.
    keys: list[tuple[tuple[int, ...], int]]

    @classmethod
    def find(cls, model: Model, table: Table, max_sources: int = 1) -> Self:
        """Return the features, if a column depends on those of up to `max_sources` sources."""
        columns = np.unique(model.forest.column[~model.forest.is_leaf])
        has_fractions = [False] * model.schema.n_columns
        for each in model.derived:
            has_fractions += [each.row_fractions(table) is not None] * each.n_columns
        feature_of: dict[tuple[tuple[int, ...], int], int] = {}
        of_column = []
        for column, group in zip(columns.tolist(), list_groups(model, columns), strict=True):
            keys = [(group, column if has_fractions[column] else -1)]
            if len(group) <= max_sources:
                keys = [((source,), -1) for source in group]
            of_column.append(tuple(feature_of.setdefault(key, len(feature_of)) for key in keys))
        return cls(model, columns, of_column, list(feature_of))

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def first_of_column(self) -> NDArray[np.intp]:
        """The first feature of each tested column, for the kernels that know only one."""
        return np.array([features[0] for features in self.of_column])

    def to_columns(self, results: Floats, table: Table, background: Table | None) -> Floats:
        """Return a kernel's results for the table's own columns, on one axis or on two.

        With interactions, each of a pair's two entries gets half of its index, and the diagonal
        gets the rest of each SHAP value.
        """
        fractions = self._list_fractions(table, background)
        if results.ndim == 3:
            return self._divide(results, fractions)
        diagonal = np.arange(len(self))
        shap_values = results[:, diagonal, diagonal]
        halves = results + results.swapaxes(1, 2)
        halves *= 0.5
        halves[:, diagonal, diagonal] = 0
        halves[:, diagonal, diagonal] = shap_values - halves.sum(axis=1)
        return self._divide(self._divide(halves, fractions).swapaxes(1, 2), fractions)

    def _divide(self, by_feature: Floats, fractions: dict[int, Floats]) -> Floats:
        """Replace the second axis, which is of features, with one of the table's own columns."""
        values = np.zeros((len(by_feature), self.model.schema.n_columns, *by_feature.shape[2:]))
        for feature, (group, column) in enumerate(self.keys):
            for at, source in enumerate(group):
                fraction = 1 / len(group) if column < 0 else fractions[column][:, at]
                values[:, source] += (by_feature[:, feature].T * fraction).T
        return values

    def _list_fractions(self, table: Table, background: Table | None) -> dict[int, Floats]:
        """Return the fractions of each derived column whose sources do not get equal parts."""
        wanted, start = {column for _, column in self.keys}, self.model.schema.n_columns
        fractions: dict[int, Floats] = {}
        for each in self.model.derived:
            if not wanted.isdisjoint(range(start, start + each.n_columns)):
                fractions.update(enumerate(_find_fractions(each, table, background) or (), start))
            start += each.n_columns
        return fractions


def list_groups(model: Model, columns: NDArray[np.integer]) -> list[tuple[int, ...]]:
    """Return, for each of these columns, the table's own columns that it stands for."""
    n_own, derived = model.schema.n_columns, list_derived(model.derived)
    return [
        (at,) if at < n_own else tuple(derived[at - n_own][0].sources) for at in columns.tolist()
    ]


def _find_fractions(
    derived: DerivedColumns, table: Table, background: Table | None
) -> Iterator[Floats] | None:
    """Return `row_fractions`, but measure a linear score from the background if there is one.

    Where the sources' distances from the background cancel, their mean squares decide. A source
    that is the same in the row and in every background row thus gets nothing.
    """
    if background is None or not isinstance(derived, LinearScore):
        return derived.row_fractions(table)
    moments = [(each.mean(axis=1), each.var(axis=1)) for each in derived.contributions(background)]
    means, variances = np.transpose(moments, (1, 2, 0))[:, :, None]
    distances = np.stack(list(derived.contributions(table)), axis=2) - means
    parts = distances * distances.sum(axis=2, keepdims=True) + _DAMPING * (distances**2 + variances)
    totals = parts.sum(axis=2, keepdims=True)
    equal = np.full_like(parts, 1 / len(derived.sources))
    return iter(np.divide(parts, totals, out=equal, where=totals > 0))
