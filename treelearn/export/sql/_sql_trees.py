"""A tree that shares no row as nested ``CASE`` expressions.

A forest has millions of nodes, so a node gets no term of its own: only its test does, which nodes
of all trees share. A ``words`` term holds the SQL around the tests.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from treelearn._data.ranks.ranks import starts_of
from treelearn._model.branches import Branches
from treelearn._model.forest import STAY, Forest, NodeKind
from treelearn._model.terms import Operand, Term, as_term, gather, predicate
from treelearn.export.expression._tree_terms import Columns, holds

#: SQL and terms from last to first, so that a parent can put its choice in front.
_Words = list[str | Term]
#: A branch, and the test for it.
_Choice = tuple[int, Term]
# A test takes up the rest of an engine's nesting.
_TEST_NESTING = 2


class LeafChooser:
    def __init__(self, columns: Columns, max_nesting: int) -> None:
        self.columns, self.max_depth = columns, max_nesting - _TEST_NESTING
        self._test = cache(self._make_test)
        self._is_missing = cache(lambda index: predicate("missing", columns(index)))

    def choose(self, tree: Forest, result_of: Callable[[int], Operand]) -> Term:
        """The result of the node at which a row ends.

        The largest branch of a node goes on in the same ``CASE``, so nesting is logarithmic.
        """
        branches = Branches(tree)
        list_choices = self._prepare_choices(branches)
        # By node: an expression that lacks its opening CASE, and how deeply it nests.
        chains: dict[int, tuple[_Words, int]] = {}

        def take(node: int, to: int) -> tuple[_Words, int]:
            end = node if to == STAY else branches.first_child[node] + to
            return chains.get(end) or ([as_term(result_of(end))], 0)

        for node in np.flatnonzero(~tree.is_leaf)[::-1].tolist():
            choices, last = list_choices(node)
            words, depth = take(node, last)
            if not depth and choices:
                words, depth = [" END", *words, " ELSE "], 1
            for to, test in reversed(choices):
                inner, inner_depth = take(node, to)
                if inner_depth >= self.max_depth:
                    inner, inner_depth = [_seal(inner, inner_depth, is_kept=True)], 0
                words += inner
                words += (" THEN CASE" if inner_depth else " THEN ", test, "\n  WHEN ")
                depth = max(depth, inner_depth + 1)
            chains[node] = words, depth
        return _seal(*take(0, STAY))

    def _prepare_choices(self, branches: Branches) -> Callable[[int], tuple[list[_Choice], int]]:
        """From a node to its tested branches, and the largest one, which takes the other rows."""
        tree, sizes = branches.tree, [1] * len(branches.column)
        for node in np.flatnonzero(~tree.is_leaf)[::-1].tolist():
            first = branches.first_child[node]
            sizes[node] = sum(sizes[first : first + branches.n_children[node]])
        is_cut = (tree.kind == NodeKind.THRESHOLD) & np.isfinite(tree.threshold)
        is_pair = (tree.n_children == 2) & (tree.missing_child >= 0) & ~tree.can_end
        is_subset = (is_pair & (tree.kind == NodeKind.CATEGORIES)).tolist()
        is_cut, thresholds = (is_pair & is_cut).tolist(), tree.threshold.tolist()
        missing, default = tree.missing_child.tolist(), tree.default_child.tolist()
        starts = starts_of(tree.n_keys).tolist()
        keys, key_children = tree.key.tolist(), tree.key_child.tolist()

        def list_choices(node: int) -> tuple[list[_Choice], int]:
            column, first = branches.column[node], branches.first_child[node]
            if is_cut[node] or is_subset[node]:  # Regions would take most of the time.
                side = int(sizes[first + 1] < sizes[first])
                op, data = "above" if side else "at_most", thresholds[node]
                if is_subset[node]:
                    op = "outside" if side == default[node] else "among"
                    places = range(starts[node], starts[node + 1])
                    data = tuple([keys[at] for at in places if key_children[at] != default[node]])
                if data != ():
                    return [(side, self._test(column, op, data, side == missing[node]))], 1 - side
            *ways, (last, _) = sorted(
                branches.of(node), key=lambda way: way[0] != STAY and sizes[first + way[0]]
            )
            tests = [(to, holds(each, self.columns(column))) for to, each in ways if to != last]
            return tests, last

        return list_choices

    def _make_test(
        self, index: int, op: str, data: float | tuple[float, ...], has_missing: bool
    ) -> Term:
        if has_missing:
            return gather("any", [self._test(index, op, data, False), self._is_missing(index)])
        operand = list(map(int, data)) if isinstance(data, tuple) else data
        return predicate(op, self.columns(index), operand)


def _seal(words: _Words, depth: int, *, is_kept: bool = False) -> Term:
    terms = tuple(dict.fromkeys([word for word in words if isinstance(word, Term)]))
    if not depth:
        return terms[0]
    return Term("sql", terms, (["CASE", *reversed(words)], depth), is_kept=is_kept)
