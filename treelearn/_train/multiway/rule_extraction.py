"""Extract a candidate rule from the path to each node of a tree, and simplify it.

This is the first half of C5.0's rule search. ``rule_search`` then chooses among the candidates.
"""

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
from treelearn._train.multiway.covering import RuleSimplifier
from treelearn._train.multiway.fitting import TreeInputs

# A rule must cover about one row's weight.
_MIN_COVERAGE = 0.99
# A rule's lift, which is its confidence divided by its class's prior, must reach this.
_MIN_LIFT = 0.95


@dataclass(frozen=True, slots=True)
class CandidateRule:
    """A simplified rule, with the training rows that it covers."""

    conditions: tuple[Condition, ...]
    label: int
    rows: NDArray[np.int32]
    #: These are the covered weights of the rule's class and of the others. Errors count at their
    #: cost.
    right: float
    wrong: float
    #: This is the length of the rule's description.
    bits: float

    @property
    def vote(self) -> int:
        """Return the rule's confidence in thousandths."""
        return int(1000 * (self.right + 1) / (self.right + self.wrong + 2) + 0.5 + 1e-9)


class RuleExtractor:
    """The source of candidate rules from one pruned tree, whose values are class counts."""

    def __init__(self, inputs: TreeInputs, tree: Forest) -> None:
        self.inputs, self.tree, self.first_key = inputs, tree, starts_of(tree.n_keys)
        self.values = {
            c: inputs.data.table.column(c) for c in set(tree.column[~tree.is_leaf].tolist())
        }
        self.category_bits: dict[int, float] = {}
        self.column_bits = math.log2(int(np.count_nonzero(inputs.columns.roles)) or 1)

    def extract_all(self) -> list[CandidateRule]:
        """Return the distinct rules that are worth their description, children before parents."""
        inputs, tree, settings = self.inputs, self.tree, self.inputs.settings
        class_weights = np.bincount(inputs.classes, inputs.weights, settings.n_classes)
        simplifier = RuleSimplifier(
            inputs.classes, inputs.weights, class_weights, settings.error_costs, tree.depths().max()
        )
        labels = choose_classes(inputs.as_model(tree).forest.value, settings.costs)[0].tolist()
        priors = (class_weights / class_weights.sum()).clip(min=1e-300)
        candidates: dict[tuple[int, frozenset[Condition]], CandidateRule] = {}
        for node, path, is_descending in self._walk():
            if is_descending:
                holds = path[-1].holds(self.values[path[-1].column])
                simplifier.set_condition(len(path) - 1, holds, self._count_bits(path[-1]))
            elif found := simplifier.simplify(len(path), labels[node]):
                depths, bits, right, wrong = found
                conditions, label = tuple(path[depth] for depth in depths), labels[node]
                lift = (right + 1) / (right + wrong + 2) / priors[label]
                key = label, frozenset(conditions)
                if right + wrong > _MIN_COVERAGE and lift >= _MIN_LIFT and key not in candidates:
                    # The order of k conditions carries no information, which saves log2(k!) bits,
                    # but stating their number costs log2(k).
                    bits -= math.lgamma(len(conditions)) / math.log(2)
                    candidates[key] = CandidateRule(
                        conditions, label, simplifier.list_rows(), right, wrong, bits
                    )
        return list(candidates.values())

    def narrow_conditions(self, candidate: CandidateRule) -> tuple[Condition, ...]:
        """Return a rule's conditions without the nominal categories that none of its rows has."""
        return tuple(
            Condition.on_categories(
                each.column, np.unique(self.values[each.column][candidate.rows])
            )
            if each.operator == "in" and self.inputs.columns.roles[each.column] != Role.ORDERED
            else each
            for each in candidate.conditions
        )

    def _walk(self) -> Iterator[tuple[int, list[Condition], bool]]:
        """Yield each node below the root with its path, on the way down and on the way up.

        The flag is true on the way down. The path is one list, which changes as the walk goes on.
        """
        path: list[Condition] = []
        stack = [(0, self._branches(0, path))]
        while stack:
            if (branch := next(stack[-1][1], None)) is not None:
                path.append(branch[1])
                yield branch[0], path, True
                stack.append((branch[0], self._branches(branch[0], path)))
                continue
            node = stack.pop()[0]
            if path:
                yield node, path, False
                path.pop()

    def _branches(self, node: int, path: list[Condition]) -> Iterator[tuple[int, Condition]]:
        """Yield each child of a node that has a weight of at least 1, with its rule condition."""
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
                    column, self._remaining_categories(column, others, path)
                )
            yield first + child, condition

    def _remaining_categories(
        self, column: int, others: NDArray[np.float64], path: list[Condition]
    ) -> NDArray[np.intp]:
        """Return a column's categories, less `others` and any that subsets on the path exclude."""
        categories = np.arange(self.inputs.columns.ranks.n_ranks[column])
        if self.inputs.columns.roles[column] != Role.ORDERED:
            for earlier in path:
                if earlier.column == column and earlier.operator == "in":
                    categories = np.array(earlier.categories)
        return np.setdiff1d(categories, others)

    def _count_bits(self, condition: Condition) -> float:
        """Return the length of a condition's description."""
        column, n_categories = condition.column, len(condition.categories)
        n_ranks, role = (
            int(self.inputs.columns.ranks.n_ranks[column]),
            self.inputs.columns.roles[column],
        )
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
        """Return the bits needed to name one category, which is the entropy of its column."""
        if column not in self.category_bits:
            codes = np.nan_to_num(self.values[column] + 1).astype(np.intp)
            sizes = np.bincount(codes, self.inputs.data.sizes)
            self.category_bits[column] = entr(sizes[1:] / sizes.sum()).sum() / math.log(2)
        return self.category_bits[column]
