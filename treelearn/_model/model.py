"""A fitted model: how to read a table, the trees, and how their values become a prediction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from treelearn._data.ranks.ranks import starts_of
from treelearn._data.schema import Schema
from treelearn._data.table import SparseTable, Table
from treelearn._model.features.derived import attribute_to_sources, derive_columns, widen_schema
from treelearn._model.features.lookups import Lookup
from treelearn._model.forest import Forest
from treelearn._model.links import IDENTITY, Link, get_link
from treelearn._model.predict.byte_layout import make_byte_layout
from treelearn._model.predict.bytewise import BytewisePredictor
from treelearn._model.predict.tree_predictor import TreePredictor
from treelearn._model.smoothing import Smoothing, finish_smoothing, prepare_smoothing
from treelearn._model.votes import (
    Votes,
    choose_classes,
    count_votes,
    pick_classes,
    weigh_by_costs,
    weighted_median,
)
from treelearn._runtime.threads import thread_pool_for

# The byte-wise predictor pays for a whole tile of rows, and codes every column that it uses.
_MIN_BYTEWISE_ROWS = 48
_MIN_BYTEWISE_TREES = 4
_MAX_SPARSE_COLUMNS_PER_TREE = 4


@dataclass(frozen=True)
class Model:
    """The prediction is ``link(base + the sum of the trees' values)``.

    Layouts for prediction are derived on first use, and never stored.

    Attributes
    ----------
    combine
        What may take the place of the sum: the "mean" or the "median", or each class's share of
        the votes. Under "majority" a tree votes for its most probable class with its weight, and
        under "vote" for the class that it chooses, with its confidence.
    smoothing
        It changes a tree's probabilities and its confidence, but not the class that it chooses.
    costs
        By true and then by predicted class. A tree chooses the class of least expected cost.
    n_classes
        For "majority", the number of classes of each output.
    tree_weights
        For "majority" and "median", how much each tree counts. None makes them equal.
    derived
        They derive further columns, which the trees number after the table's own.
    """

    schema: Schema
    forest: Forest
    base: NDArray[np.float64]
    link: Link = IDENTITY
    combine: Literal["sum", "mean", "majority", "median", "vote"] = "sum"
    smoothing: Smoothing | None = None
    costs: NDArray[np.float64] | None = None
    n_classes: tuple[int, ...] = ()
    tree_weights: NDArray[np.float64] | None = None
    derived: tuple[Lookup, ...] = ()

    @property
    def trees_per_round(self) -> int:
        return len(self.base) // self.forest.value.shape[1]

    @classmethod
    def committee(cls, members: Sequence[Any]) -> Self:
        """The model in which single trees vote."""
        forest = Forest.concatenate([member.forest for member in members])
        return replace(members[0], forest=forest, combine="vote")

    def with_derived_inputs(self) -> Self:
        """The model for a table that has the derived columns already."""
        return replace(self, schema=widen_schema(self.schema, self.derived), derived=())

    def as_sum(self) -> "Model":
        """Of a model whose trees are added, averaged or counted: one that only adds them."""
        if self.combine == "sum":
            return self
        trees = self._one_hot if self.combine == "majority" else self
        value = trees.forest.value / (self.weigh_trees().sum() or 1)
        return replace(self, forest=replace(trees.forest, value=value), combine="sum")

    def predict_raw(self, table: Table, n_jobs: int | None) -> NDArray[np.float64]:
        """The sums before the link, of shape (rows, outputs)."""
        if self.combine == "majority":
            return self._one_hot.predict_raw(table, n_jobs) / (self.weigh_trees().sum() or 1)
        if self.combine == "median":
            nodes = self.find_leaves(table, n_jobs) + self.forest.roots()[:-1]
            return weighted_median(self.forest.value[nodes, 0], self.weigh_trees())[:, None]
        sums = np.empty((table.n_rows, len(self.base)))
        sums[:] = self.base
        self._add_values(derive_columns(table, self.derived), sums, n_jobs)
        if self.combine == "mean":
            sums /= self.forest.n_trees
        return sums

    def predict_probabilities(self, table: Table) -> NDArray[np.float64]:
        """The class probabilities, from trees whose values are class shares."""
        if self.combine == "vote":
            votes = (member._vote_in_committee(table) for member in self.members)
            return count_votes(votes, table.n_rows, len(self.base))
        if self.smoothing is None:
            return self.predict_raw(table, None)
        sums = self.smoothed.predict_raw(table, None)
        return finish_smoothing(self.forest, self.smoothing, sums)

    def predict_classes(self, table: Table) -> NDArray[np.intp]:
        """Each row's class. A tie goes to the one that smoothing favours, or else to the first."""
        if self.combine == "vote":
            return self.predict_probabilities(table).argmax(axis=1)
        return choose_classes(self.predict_raw(table, None), self.costs, self.favours)[0]

    @property
    def favours(self) -> NDArray[np.float64] | None:
        return self.forest.value[0] if self.smoothing == "prior" else None

    def vote(self, table: Table) -> Votes:
        """As one of a committee: each row's class, and the unsmoothed confidence in it."""
        return choose_classes(self.predict_raw(table, None), self.costs)

    def predict_stages(self, table: Table, n_jobs: int | None) -> Iterator[NDArray[np.float64]]:
        """The sums after each round, whose trees add to every output once."""
        sums, table = np.tile(self.base, (table.n_rows, 1)), derive_columns(table, self.derived)
        for trees in self.forest.split(self.trees_per_round):
            replace(self, forest=trees)._add_values(table, sums, n_jobs)
            yield sums.copy()

    def find_leaves(self, table: Table, n_jobs: int | None) -> NDArray[np.int64]:
        """Each row's leaf in each tree, numbered within the tree."""
        with thread_pool_for(n_jobs, table.n_rows * self.forest.n_trees) as thread_pool:
            return self.tree_predictor.find_leaves(derive_columns(table, self.derived), thread_pool)

    def trace_paths(self, table: Table, n_jobs: int | None) -> csr_matrix:
        """A matrix of rows by nodes, with a 1 wherever the row passes through the node."""
        forest, parents = self.forest, self.forest.parents()
        nodes = (self.find_leaves(table, n_jobs) + forest.roots()[:-1]).ravel()
        starts = starts_of(forest.depths()[nodes] + 1)
        path, at = np.empty(starts[-1], np.int64), starts[1:]
        while len(nodes):
            at = at - 1
            path[at] = nodes
            nodes = parents[nodes]
            nodes, at = nodes[nodes >= 0], at[nodes >= 0]
        return csr_matrix(
            (np.ones_like(path), path, starts[:: forest.n_trees]),
            shape=(table.n_rows, len(parents)),
        )

    def weigh_trees(self) -> NDArray[np.float64]:
        return np.ones(self.forest.n_trees) if self.tree_weights is None else self.tree_weights

    def importances(self) -> NDArray[np.float64]:
        """Each input column's share of the gain. Trees that are not summed count by weight."""
        tree_weights = None if self.combine == "sum" else self.weigh_trees()
        return attribute_to_sources(
            self.forest.gain_fractions(self.n_columns, tree_weights), self.derived
        )

    def to_state(self) -> dict[str, Any]:
        return {
            "type": "trees",
            "schema": self.schema.to_state(),
            "forest": self.forest.to_state(),
            "base": self.base,
            "link": self.link.name,
            "combine": self.combine,
            "smoothing": self.smoothing,
            "costs": self.costs,
            "tree_weights": self.tree_weights,
            "n_classes": list(self.n_classes),
            "lookups": [lookup.to_state() for lookup in self.derived],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        schema, forest = Schema.from_state(state["schema"]), Forest.from_state(state["forest"])
        plain = {
            name: state[name] for name in ("base", "combine", "smoothing", "costs", "tree_weights")
        }
        plain["link"] = get_link(state["link"])
        lookups = tuple(map(Lookup.from_state, state["lookups"]))
        return cls(schema, forest, **plain, n_classes=tuple(state["n_classes"]), derived=lookups)

    @property
    def n_columns(self) -> int:
        """With the derived ones."""
        return widen_schema(self.schema, self.derived).n_columns

    def _vote_in_committee(self, table: Table) -> Votes:
        sums = self.smoothed.predict_raw(table, None)
        labels = choose_classes(sums[:, :-1], self.costs, self.forest.value[0])[0]
        shares = weigh_by_costs(finish_smoothing(self.forest, "prior", sums), self.costs)
        return labels, shares[np.arange(len(labels)), labels]

    def _add_values(self, table: Table, sums: NDArray[np.float64], n_jobs: int | None) -> None:
        if self.forest.n_trees:
            with thread_pool_for(n_jobs, table.n_rows * self.forest.n_trees) as thread_pool:
                self._predictor_for(table).add_values(table, sums, thread_pool)

    def _predictor_for(self, table: Table) -> TreePredictor | BytewisePredictor:
        n_trees = self.forest.n_trees
        if table.n_rows < _MIN_BYTEWISE_ROWS or n_trees < _MIN_BYTEWISE_TREES:
            return self.tree_predictor
        if self._bytewise is None or (
            isinstance(table, SparseTable)
            and len(self._bytewise.columns) > _MAX_SPARSE_COLUMNS_PER_TREE * n_trees
        ):
            return self.tree_predictor
        return self._bytewise

    @cached_property
    def members(self) -> list[Self]:
        return [replace(self, forest=tree, combine="sum") for tree in self.forest.split(1)]

    @cached_property
    def _one_hot(self) -> Self:
        value = np.zeros_like(self.forest.value)
        places = (
            pick_classes(self.forest.value, self.n_classes)
            + starts_of(np.array(self.n_classes))[:-1]
        )
        np.put_along_axis(value, places, self.weigh_trees().repeat(self.forest.n_nodes)[:, None], 1)
        return replace(self, forest=replace(self.forest, value=value), combine="sum")

    @cached_property
    def smoothed(self) -> "Model":
        forest = prepare_smoothing(self.forest, self.smoothing or "prior")
        return Model(self.schema, forest, np.zeros(forest.value.shape[1]))

    @cached_property
    def tree_predictor(self) -> TreePredictor:
        return TreePredictor(self.forest, self.n_columns)

    @cached_property
    def _bytewise(self) -> BytewisePredictor | None:
        lanes = make_byte_layout(self.forest)
        return None if lanes is None else BytewisePredictor(self.forest, lanes)
