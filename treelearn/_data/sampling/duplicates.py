"""Rows that no tree can tell apart, and folds that keep them together.

Holding out one such row without the others would leak its target: they either repeat it, or show
what it is not.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.sampling.fingerprints import fingerprint_cells
from treelearn._data.sampling.splitting import Folds, UserSplits, split_rows
from treelearn._data.table import Table
from treelearn._data.training import TrainingData

#: For each fold and group, whether the fold's trees score it, and whether they may train on it.
GroupFolds = tuple[NDArray[np.bool_], NDArray[np.bool_]]


@dataclass(frozen=True, slots=True)
class KnownRows:
    """The distinct rows of a training table, by sorted fingerprints of some columns."""

    columns: NDArray[np.int32]
    fingerprints: NDArray[np.uint64]

    def find(self, table: Table) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The rows of a table that are known, and the group of each."""
        prints = fingerprint_cells(table, self.columns)
        groups = np.searchsorted(self.fingerprints, prints)
        rows = np.flatnonzero(self.fingerprints.take(groups, mode="clip") == prints)
        return rows, groups[rows]

    def to_state(self) -> dict[str, Any]:
        return {"columns": self.columns, "prints": self.fingerprints}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(state["columns"], state["prints"])


@dataclass(frozen=True, slots=True)
class DuplicateGroups:
    """Groups of rows, numbered in an order that the order of the rows does not affect."""

    known: KnownRows
    group_of: NDArray[np.intp]
    #: One row of each group.
    examples: NDArray[np.intp]
    #: What folds are balanced by: each group's lowest class, or 0.
    strata: NDArray[np.int32]

    @classmethod
    def of(cls, data: TrainingData, columns: NDArray[np.int32]) -> Self:
        prints, examples, group_of = np.unique(
            fingerprint_cells(data.table, columns), return_index=True, return_inverse=True
        )
        strata = np.zeros(len(prints), np.int32)
        if data.labels is not None:
            strata = data.targets[examples, 0]
            np.minimum.at(strata, group_of, data.targets[:, 0])
        return cls(KnownRows(columns, prints), group_of, examples, strata)

    def __len__(self) -> int:
        return len(self.examples)

    def holding(self, rows: NDArray[Any]) -> NDArray[np.bool_]:
        """The groups that have any of some rows, which are given as indices or as a mask."""
        has_any = np.zeros(len(self), bool)
        has_any[self.group_of[rows]] = True
        return has_any

    def make_folds(self, groups: NDArray[np.intp], n_folds: int, seed: int) -> GroupFolds:
        """Stratified folds of some groups. Each trains on all that it does not hold out."""
        is_held = np.zeros((min(n_folds, len(groups)), len(self)), bool)
        splits = split_rows(len(groups), Folds(len(is_held)), seed, strata=self.strata[groups])
        for fold, (_, held) in enumerate(splits):
            is_held[fold, groups[held]] = True
        return is_held, ~is_held

    def read_folds(self, cv: Any, X: Any, y: Any, data: TrainingData) -> GroupFolds:
        """A user's folds. A group is held out whole, by the first split that holds any of it."""
        splits = split_rows(data.n_input_rows, UserSplits(cv, X, y))
        folds, is_waiting = [], np.ones(len(self), bool)
        for train, test in splits:
            is_held = self.holding(data.positions_of(test)) & is_waiting
            may_train = self.holding(data.positions_of(train)) & ~is_held
            if is_held.any() and may_train.any():
                folds.append((is_held, may_train))
                is_waiting &= ~is_held
        if n_missed := np.count_nonzero(is_waiting[self.group_of]):
            raise ValueError(
                "cv must hold out every row in a split that leaves other rows to train on, but it "
                f"misses {n_missed:,} of the {data.table.n_rows:,}."
            )
        is_held, may_train = np.array(folds).swapaxes(0, 1)
        return is_held, may_train
