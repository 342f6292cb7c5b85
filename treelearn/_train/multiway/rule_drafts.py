"""Draft a rule from the path to each node of a tree, and simplify it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, gammaln

from treelearn._data.ranks.ranks import starts_of
from treelearn._model.forest import Forest, NodeKind
from treelearn._model.rules import Condition
from treelearn._model.votes import choose_classes
from treelearn._train.multiway.columns import Role
from treelearn._train.multiway.covering import Simplifier
from treelearn._train.multiway.fitting import Job

# A rule must cover about a row, and do about as well as a guess of its class.
_LEAST_COVERAGE = 0.99
_LEAST_LIFT = 0.95


@dataclass(frozen=True, slots=True)
class Draft:
    conditions: tuple[Condition, ...]
    label: int
    rows: NDArray[np.int32]
    #: The weights covered, with errors at their cost.
    right: float
    wrong: float
    bits: float

    @property
    def vote(self) -> int:
        """The confidence in thousandths."""
        return int(1000 * (self.right + 1) / (self.right + self.wrong + 2) + 0.5 + 1e-9)


class Drafter:
    def __init__(self, job: Job, tree: Forest) -> None:
        self.job, self.tree, self.first_key = job, tree, starts_of(tree.n_keys)
        self.values = {
            c: job.data.table.column(c) for c in set(tree.column[~tree.is_leaf].tolist())
        }
        self.category_bits: dict[int, float] = {}
        self.column_bits = math.log2(int(np.count_nonzero(job.columns.roles)) or 1)

    def draft_all(self) -> list[Draft]:
        """The distinct rules that pay for their description, children's before parents'."""
        job, tree = self.job, self.tree
        class_weights = np.bincount(job.classes, job.weights, job.settings.n_classes)
        simplifier = Simplifier(
            job.classes, job.weights, class_weights, job.settings.error_costs, tree.depths().max()
        )
        labels = choose_classes(job.as_model(tree).forest.value, job.settings.costs)[0].tolist()
        priors = (class_weights / class_weights.sum()).clip(min=1e-300)
        drafts: dict[tuple[int, frozenset[Condition]], Draft] = {}
        for node, path, is_descending in self._walk():
            if is_descending:
                holds = path[-1].holds(self.values[path[-1].column])
                simplifier.set_condition(len(path) - 1, holds, self._count_bits(path[-1]))
            elif found := simplifier.simplify(len(path), labels[node]):
                depths, bits, right, wrong = found
                conditions, label = tuple(path[depth] for depth in depths), labels[node]
                lift = (right + 1) / (right + wrong + 2) / priors[label]
                key = label, frozenset(conditions)
                if right + wrong > _LEAST_COVERAGE and lift >= _LEAST_LIFT and key not in drafts:
                    # Conditions may come in any order, but their number must be told.
                    bits -= math.lgamma(len(conditions)) / math.log(2)
                    drafts[key] = Draft(
                        conditions, label, simplifier.list_rows(), right, wrong, bits
                    )
        return list(drafts.values())

    def trim(self, draft: Draft) -> tuple[Condition, ...]:
        """Its conditions, without the categories that none of its rows has."""
        return tuple(
            Condition.on_categories(each.column, np.unique(self.values[each.column][draft.rows]))
            if each.operator == "in" and self.job.columns.roles[each.column] != Role.ORDERED
            else each
            for each in draft.conditions
        )

    def _walk(self) -> Iterator[tuple[int, list[Condition], bool]]:
        """Each node that is not too light, with its path: on the way down, and on the way up."""
        path: list[Condition] = []
        waiting = [(0, self._branches(0, path))]
        while waiting:
            if (branch := next(waiting[-1][1], None)) is not None:
                path.append(branch[1])
                yield branch[0], path, True
                waiting.append((branch[0], self._branches(branch[0], path)))
                continue
            node = waiting.pop()[0]
            if path:
                yield node, path, False
                path.pop()

    def _branches(self, node: int, path: list[Condition]) -> Iterator[tuple[int, Condition]]:
        tree = self.tree
        column, threshold = int(tree.column[node]), float(tree.threshold[node])
        first, n_children = int(tree.first_child[node]), int(tree.n_children[node])
        keys = slice(self.first_key[node], self.first_key[node + 1])
        for child in range(n_children):
            if tree.weight[first + child] < 1 - 1e-6:
                continue
            if child == tree.missing_child[node]:
                condition = Condition(column, "is missing")
            elif n_children == 2 and tree.missing_child[node] >= 0 and not tree.n_keys[node]:
                condition = Condition(column, "is not missing")
            elif tree.kind[node] == NodeKind.THRESHOLD:
                condition = Condition(column, ">" if child else "<=", threshold)
            elif child != tree.default_child[node]:
                condition = Condition.on_categories(
                    column, tree.key[keys][tree.key_child[keys] == child]
                )
            else:
                others = tree.key[keys][tree.key_child[keys] != child]
                condition = Condition.on_categories(
                    column, self._categories_but(column, others, path)
                )
            yield first + child, condition

    def _categories_but(
        self, column: int, others: NDArray[np.float64], path: list[Condition]
    ) -> NDArray[np.intp]:
        """A column's categories without some, and without those that subsets on the path rule out."""
        categories = np.arange(self.job.columns.ranks.n_ranks[column])
        if self.job.columns.roles[column] != Role.ORDERED:
            for earlier in path:
                if earlier.column == column and earlier.operator == "in":
                    categories = np.array(earlier.categories)
        return np.setdiff1d(categories, others)

    def _count_bits(self, condition: Condition) -> float:
        """The length of a condition's description."""
        column, n_categories = condition.column, len(condition.categories)
        n_ranks, role = int(self.job.columns.ranks.n_ranks[column]), self.job.columns.roles[column]
        if condition.operator in ("is missing", "is not missing"):
            bits = 1.0
        elif role == Role.NUMERIC:
            bits = 1 + math.log2(n_ranks - 1) / 2 if n_ranks > 2 else 0
        elif role == Role.ORDERED:
            bits = 1 + math.log2(n_ranks) / 2
        elif n_categories == 1:
            bits = self._find_category_bits(column)
        else:
            n_categories = min(n_categories, n_ranks - 1)
            ways = (
                gammaln(n_ranks + 1)
                - gammaln(n_categories + 1)
                - gammaln(n_ranks - n_categories + 1)
            )
            bits = ways / math.log(2)
        return self.column_bits + bits

    def _find_category_bits(self, column: int) -> float:
        if column not in self.category_bits:
            codes = np.nan_to_num(self.values[column] + 1).astype(np.intp)
            sizes = np.bincount(codes, self.job.data.sizes)
            self.category_bits[column] = entr(sizes[1:] / sizes.sum()).sum() / math.log(2)
        return self.category_bits[column]
