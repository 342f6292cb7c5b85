"""Rank the columns of a table, and decide what kind of split each one allows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import CategoricalEncoding
from treelearn._data.ranks.ranks import Ranks, find_varying, rank_table
from treelearn._data.table import DenseTable
from treelearn._data.training import TrainingData
from treelearn._runtime.thread_pool import ThreadPool

# A column with this many categories per training row has a high gain by chance alone.
_MANY_CATEGORIES_PER_ROW = 0.3


class Role(IntEnum):
    """The way in which a column may be split. ``tree.pxd`` repeats these values."""

    # The column is never split on.
    IGNORED = 0
    # The column is cut in two at a threshold.
    NUMERIC = 1
    # The column holds unordered categories.
    NOMINAL = 2
    # The column holds categories whose ranks follow their declared order, and is cut in two.
    ORDERED = 3
    # The column holds numbers whose ranks are bins, and each bin is a branch.
    BINNED = 4


@dataclass(frozen=True, slots=True)
class Columns:
    """The ranks of a training table, with the role of each column."""

    ranks: Ranks
    roles: NDArray[np.uint8]
    #: This is the sum of the sizes, which are the sample weights without class weights.
    total_size: float
    #: For each ordered column, this gives the category that has each rank.
    category_orders: Mapping[int, NDArray[np.int32]]
    #: C4.5 leaves the marked columns out of the mean gain at a node.
    is_many_valued: NDArray[np.bool_]
    #: A split on a marked column must gain more than chance would. See ``chance.py``.
    is_doubtful: NDArray[np.bool_]
    #: Each row is this many independent observations. Only ``chance.py`` sets and needs it.
    n_observations: NDArray[np.float64] | None = None

    @classmethod
    def of(
        cls, data: TrainingData, *, max_bins: int | None = None, keeps_orders: bool = False
    ) -> Self:
        """Rank the training table, and ignore its constant columns.

        With `keeps_orders`, a column of three or more ordered categories is ranked in its declared
        order. Otherwise it is nominal.
        """
        table, n_categories = data.table, data.schema.n_categories
        orders = {
            index: encoding.declared_order
            for index, encoding in data.schema.encodings.items()
            if keeps_orders
            and isinstance(encoding, CategoricalEncoding)
            and encoding.declared_order is not None
            and len(encoding) > 2
        }
        if orders and isinstance(table, DenseTable):
            recoded = {
                index: np.append(order.argsort(), -1).astype(np.int32)[table.columns[index]]
                for index, order in orders.items()
            }
            table = replace(table, columns={**table.columns, **recoded})
        ranks = rank_table(table, n_categories, ThreadPool(1), max_bins, data.sizes)
        roles = np.where(n_categories < 0, Role.NUMERIC, Role.NOMINAL).astype(np.uint8)
        roles[list(orders)] = Role.ORDERED
        roles *= find_varying(ranks, data.table)
        return cls(ranks, roles, data.total_size, orders, *np.zeros((2, len(roles)), bool))

    @property
    def max_categories(self) -> int:
        """Return the most categories or bins of any column that is in use."""
        return int(self.ranks.n_ranks.max(where=self.roles > Role.NUMERIC, initial=0))

    def without(self, columns: Any) -> Self:
        """Return a copy that ignores some columns, given as positions or as a mask."""
        roles = self.roles.copy()
        roles[columns] = Role.IGNORED
        return replace(self, roles=roles)

    def mark_many_valued(self, n_extra_categories: int = 0) -> Self:
        """Mark the columns that have very many categories per row, unless all columns do."""
        is_many_valued = (self.roles == Role.NOMINAL) & (
            self.ranks.n_ranks + n_extra_categories
            > _MANY_CATEGORIES_PER_ROW * self.total_size - 1e-6
        )
        if is_many_valued.sum() == np.count_nonzero(self.roles):
            return self
        return replace(self, is_many_valued=is_many_valued)
