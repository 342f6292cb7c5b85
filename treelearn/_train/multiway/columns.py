"""How the multiway grower tests each column."""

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

# A column with this many categories for each row has a gain that says little.
_MANY_CATEGORIES_PER_ROW = 0.3


class Role(IntEnum):
    IGNORED = 0
    NUMERIC = 1
    NOMINAL = 2
    ORDERED = 3  # categories whose ranks follow their declared order
    BINNED = 4  # numbers whose ranks are bins, each of which is a branch


@dataclass(frozen=True, slots=True)
class Columns:
    ranks: Ranks
    roles: NDArray[np.uint8]
    total_size: float
    #: For each ordered column, the category that has each rank.
    category_orders: Mapping[int, NDArray[np.int32]]
    is_many_valued: NDArray[np.bool_]

    @classmethod
    def of(
        cls, data: TrainingData, *, max_bins: int | None = None, keeps_orders: bool = False
    ) -> Self:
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
        return cls(ranks, roles, data.total_size, orders, np.zeros(len(roles), bool))

    @property
    def max_categories(self) -> int:
        """The most branches that a test can have for known values."""
        return int(self.ranks.n_ranks.max(where=self.roles > Role.NUMERIC, initial=0))

    def without(self, columns: Any) -> Self:
        roles = self.roles.copy()
        roles[columns] = Role.IGNORED
        return replace(self, roles=roles)

    def mark_many_valued(self, n_extra_categories: int = 0) -> Self:
        """Mark the columns that have very many categories for the rows, unless all of them do."""
        is_many_valued = (self.roles == Role.NOMINAL) & (
            self.ranks.n_ranks + n_extra_categories
            > _MANY_CATEGORIES_PER_ROW * self.total_size - 1e-6
        )
        if is_many_valued.sum() == np.count_nonzero(self.roles):
            return self
        return replace(self, is_many_valued=is_many_valued)
