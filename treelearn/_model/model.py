"""A fitted model: how to read a table, the trees, and how their values become a prediction."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from treelearn._data.ranks.ranks import starts_of
from treelearn._data.schema import Schema
from treelearn._data.table import SparseTable, Table
from treelearn._model.features.derived import (
    DerivedColumns,
    attribute_to_sources,
    derive_columns,
    derived_from_state,
    derived_to_state,
    widen_schema,
)
from treelearn._model.forest import Forest
from treelearn._model.links import IDENTITY, Link, get_link
from treelearn._model.offset import Offset
from treelearn._model.predict.byte_layout import make_byte_layout
from treelearn._model.predict.bytewise import BytewisePredictor
from treelearn._model.predict.tree_predictor import TreePredictor
from treelearn._model.smoothing import Smoothing, finish_smoothing, prepare_smoothing
from treelearn._model.votes import (
    Votes,
    choose_classes,
    count_votes,
    weigh_by_costs,
    weighted_median,
)
from treelearn._runtime.threads import thread_pool_for

# The byte-wise predictor always processes a whole tile of rows, and first converts every column
# that it uses to bytes. These limits keep it from inputs on which that would not pay off.
_MIN_BYTEWISE_ROWS = 48
_MIN_BYTEWISE_TREES = 4
_MAX_SPARSE_COLUMNS_PER_TREE = 4
# Laying out trees of more nodes than this takes long, so it waits for a table of this many rows.
_LARGE_TREE_NODES, _MIN_ROWS_FOR_LARGE_TREES = 511, 4096


@dataclass(frozen=True)
class Model:
    """A forest, with all that is needed to predict ``link(base + the sum of the trees' values)``.

    The layouts that make prediction fast are built on first use, and are never stored.

    Attributes
    ----------
    base
        The raw score of each output before any tree is added.
    combine
        How the trees are combined. "sum", "mean" and "median" apply to their values. "majority"
        and "vote" give each class's fraction of the votes. Under "majority" a tree votes for its
        most probable class with its weight. Under "vote" the trees form a C5.0 committee, in which
        each votes for the class that it chooses with its confidence.
    smoothing
        How a leaf's class fractions are smoothed. This changes a tree's probabilities and its
        confidence, but not the class that it chooses.
    costs
        The cost of each error, indexed by true and then by predicted class. With costs, a tree
        chooses the class of least expected cost.
    n_classes
        The number of classes of each output, for "majority".
    tree_weights
        How much each tree counts, for "majority" and "median". None makes them equal.
    derived
        These compute further columns, which the trees number after the table's own.
    offset
        A column of the table that is added to every raw score, under "sum".
    gain_details
        C4.5 and C5.0 have a row here for each split, from which its gain ratio is shown. The row
        holds the weight of the rows whose value is known, and their fall in total entropy. Both are
        NaN if the split distributes no row. The third number is what penalties took off that fall.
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
    derived: tuple[DerivedColumns, ...] = ()
    offset: Offset | None = None
    gain_details: NDArray[np.float64] | None = None

    @property
    def trees_per_round(self) -> int:
        """The number of consecutive trees that together add to every output once."""
        return len(self.base) // self.forest.value.shape[1]

    @classmethod
    def committee(cls, trees: Sequence[Any]) -> Self:
        """Return the model in which these single-tree models vote with their confidence."""
        forest = Forest.concatenate([tree.forest for tree in trees])
        gain_details = np.concatenate([tree.gain_details for tree in trees])
        return replace(trees[0], forest=forest, combine="vote", gain_details=gain_details)

    def with_derived_inputs(self) -> Self:
        """Return the model for training rows, which bring their derived columns and offsets."""
        schema = widen_schema(self.schema, self.derived)
        return replace(self, schema=schema, derived=(), offset=None)

    def as_sum(self) -> "Model":
        """Return an equivalent model that adds its trees.

        `combine` must not be "median" or "vote".
        """
        if self.combine == "sum":
            return self
        trees = self._one_hot if self.combine == "majority" else self
        value = trees.forest.value / (self.weigh_trees().sum() or 1)
        return replace(self, forest=replace(trees.forest, value=value), combine="sum")

    def predict_raw(self, table: Table, n_jobs: int | None) -> NDArray[np.float64]:
        """Return the raw scores, before the link, with the shape (n_rows, n_outputs)."""
        if self.combine == "majority":
            return self._one_hot.predict_raw(table, n_jobs) / (self.weigh_trees().sum() or 1)
        if self.combine == "median":
            nodes = self.find_leaves(table, n_jobs) + self.forest.roots()[:-1]
            return weighted_median(self.forest.value[nodes, 0], self.weigh_trees())[:, None]
        sums = self._start_scores(table)
        self._add_values(derive_columns(table, self.derived), sums, n_jobs)
        if self.combine == "mean":
            sums /= self.forest.n_trees
        return sums

    def predict_probabilities(self, table: Table) -> NDArray[np.float64]:
        """Return the class probabilities of a model whose node values are class fractions."""
        if self.combine == "vote":
            votes = (tree._vote_in_committee(table) for tree in self.single_trees)
            return count_votes(votes, table.n_rows, len(self.base))
        if self.smoothing is None:
            return self.predict_raw(table, None)
        sums = self.smoothed.predict_raw(table, None)
        return finish_smoothing(self.forest, self.smoothing, sums)

    def predict_classes(self, table: Table) -> NDArray[np.intp]:
        """Return each row's class. A tie goes to the highest of `tie_priors`, then to the first."""
        if self.combine == "vote":
            return self.predict_probabilities(table).argmax(axis=1)
        return choose_classes(self.predict_raw(table, None), self.costs, self.tie_priors)[0]

    @property
    def tie_priors(self) -> NDArray[np.float64] | None:
        """The class priors that break ties, if the model smooths towards them."""
        return self.forest.value[0] if self.smoothing == "prior" else None

    def vote(self, table: Table) -> Votes:
        """Return each row's class and the unsmoothed confidence in it."""
        return choose_classes(self.predict_raw(table, None), self.costs)

    def predict_stages(self, table: Table, n_jobs: int | None) -> Iterator[NDArray[np.float64]]:
        """Yield the raw scores after each boosting round."""
        sums, table = self._start_scores(table), derive_columns(table, self.derived)
        for trees in self.forest.split(self.trees_per_round):
            replace(self, forest=trees)._add_values(table, sums, n_jobs)
            yield sums.copy()

    def find_leaves(self, table: Table, n_jobs: int | None) -> NDArray[np.int64]:
        """Return each row's leaf in each tree, numbered within the tree."""
        with thread_pool_for(n_jobs, table.n_rows * self.forest.n_trees) as thread_pool:
            return self.tree_predictor.find_leaves(derive_columns(table, self.derived), thread_pool)

    def trace_paths(self, table: Table, n_jobs: int | None) -> csr_matrix:
        """Return a matrix of rows by nodes, with a 1 wherever the row passes through the node."""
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

    def prepare(self) -> None:
        """Build the layout that predicts many rows now, and not when it is first needed."""
        _ = self._bytewise or self.tree_predictor

    def weigh_trees(self) -> NDArray[np.float64]:
        """Return the weight of each tree."""
        return np.ones(self.forest.n_trees) if self.tree_weights is None else self.tree_weights

    def importances(self) -> NDArray[np.float64]:
        """Return each input column's fraction of the gain.

        Trees that are not summed count by their weights, not by their total gains.
        """
        tree_weights = None if self.combine == "sum" else self.weigh_trees()
        return attribute_to_sources(
            self.forest.gain_fractions(self.n_columns, tree_weights), self.derived
        )

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached predictors, which cannot be pickled, when a worker sends a model."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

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
            "lookups": list(map(derived_to_state, self.derived)),
            **({"offset": asdict(self.offset)} if self.offset else {}),
            **({} if self.gain_details is None else {"gain_details": self.gain_details}),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        schema, forest = Schema.from_state(state["schema"]), Forest.from_state(state["forest"])
        plain = {
            name: state[name] for name in ("base", "combine", "smoothing", "costs", "tree_weights")
        }
        plain["link"] = get_link(state["link"])
        plain["offset"] = Offset(**state["offset"]) if "offset" in state else None
        plain["gain_details"] = state.get("gain_details")
        derived = tuple(map(derived_from_state, state["lookups"]))
        return cls(schema, forest, **plain, n_classes=tuple(state["n_classes"]), derived=derived)

    @property
    def n_columns(self) -> int:
        """The number of columns that the trees may test, including the derived ones."""
        return widen_schema(self.schema, self.derived).n_columns

    def _start_scores(self, table: Table) -> NDArray[np.float64]:
        """Return the raw scores before any tree is added."""
        sums = np.empty((table.n_rows, len(self.base)))
        sums[:] = self.base + self.offset.read(table) if self.offset else self.base
        return sums

    def _vote_in_committee(self, table: Table) -> Votes:
        """Return each row's class and the smoothed confidence in it."""
        sums = self.smoothed.predict_raw(table, None)
        labels = choose_classes(sums[:, :-1], self.costs, self.forest.value[0])[0]
        probabilities = weigh_by_costs(finish_smoothing(self.forest, "prior", sums), self.costs)
        return labels, probabilities[np.arange(len(labels)), labels]

    def _add_values(self, table: Table, sums: NDArray[np.float64], n_jobs: int | None) -> None:
        if self.forest.n_trees:
            with thread_pool_for(n_jobs, table.n_rows * self.forest.n_trees) as thread_pool:
                self._predictor_for(table).add_values(table, sums, thread_pool)

    def _predictor_for(self, table: Table) -> TreePredictor | BytewisePredictor:
        """Return the faster predictor for this table. Both give the same result."""
        n_trees = self.forest.n_trees
        if table.n_rows < _MIN_BYTEWISE_ROWS or n_trees < _MIN_BYTEWISE_TREES:
            return self.tree_predictor
        is_large = len(self.forest.kind) > _LARGE_TREE_NODES * n_trees
        if is_large and table.n_rows < _MIN_ROWS_FOR_LARGE_TREES:
            return self.tree_predictor
        if self._bytewise is None or (
            isinstance(table, SparseTable)
            and len(self._bytewise.columns) > _MAX_SPARSE_COLUMNS_PER_TREE * n_trees
        ):
            return self.tree_predictor
        return self._bytewise

    @cached_property
    def single_trees(self) -> list[Self]:
        """A model for each tree by itself."""
        return [replace(self, forest=tree, combine="sum") for tree in self.forest.split(1)]

    @cached_property
    def _one_hot(self) -> Self:
        """The summed model in which each node gives its tree's weight to its likeliest class."""
        forest = self.forest.one_hot(self.n_classes, self.weigh_trees())
        return replace(self, forest=forest, combine="sum")

    @cached_property
    def smoothed(self) -> "Model":
        """The model whose raw scores `finish_smoothing` turns into smoothed probabilities."""
        forest = prepare_smoothing(self.forest, self.smoothing or "prior")
        return Model(self.schema, forest, np.zeros(forest.value.shape[1]), derived=self.derived)

    @cached_property
    def tree_predictor(self) -> TreePredictor:
        return TreePredictor(self.forest, self.n_columns)

    @cached_property
    def _bytewise(self) -> BytewisePredictor | None:
        """The byte-wise predictor, or None if the trees do not fit its layout."""
        layout = make_byte_layout(self.forest)
        return None if layout is None else BytewisePredictor(self.forest, layout)
