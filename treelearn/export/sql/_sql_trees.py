"""Write a tree as nested ``CASE`` expressions, if each row reaches only one of its leaves.

A forest can have millions of nodes, so a node gets no term of its own. Only its condition does, and
equal conditions in any of the trees are the same term. One ``sql`` term holds the text around the
conditions.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from treelearn._data.ranks.ranks import starts_of
from treelearn._model.branches import Branches
from treelearn._model.forest import STAY, Forest, NodeKind
from treelearn._model.terms import Operand, Term, as_term, gather, predicate
from treelearn.export.expression._tree_terms import Columns, in_region

#: Pieces of SQL text and terms, from last to first, so that a parent's choice can be appended.
_Pieces = list[str | Term]
#: A choice is a child's position and the condition for going there.
_Choice = tuple[int, Term]
# This much of an engine's nesting limit is reserved for a node's condition.
_TEST_NESTING = 2


class CaseWriter:
    """A writer of trees that reuses their conditions and keeps within an engine's nesting limit."""

    def __init__(self, columns: Columns, max_nesting: int) -> None:
        self.columns, self.max_depth = columns, max_nesting - _TEST_NESTING
        self._test = cache(self._make_test)
        self._is_missing = cache(lambda index: predicate("missing", columns(index)))

    def write(self, tree: Forest, result_of: Callable[[int], Operand]) -> Term:
        """Return the term that gives `result_of` the node at which a row ends.

        The largest branch of a node continues in the same ``CASE``, so the nesting is logarithmic
        in the number of leaves.
        """
        branches = Branches(tree)
        list_choices = self._prepare_choices(branches)
        # Each inner node gets an expression that lacks its opening CASE, and the depth of that.
        chains: dict[int, tuple[_Pieces, int]] = {}

        def take(node: int, child: int) -> tuple[_Pieces, int]:
            """Return the expression of one branch of a node, and its depth."""
            end = node if child == STAY else branches.first_child[node] + child
            return chains.get(end) or ([as_term(result_of(end))], 0)

        for node in np.flatnonzero(~tree.is_leaf)[::-1].tolist():
            choices, last = list_choices(node)
            pieces, depth = take(node, last)
            if not depth and choices:
                pieces, depth = [" END", *pieces, " ELSE "], 1
            for child, test in reversed(choices):
                inner, inner_depth = take(node, child)
                if inner_depth >= self.max_depth:
                    inner, inner_depth = [_as_sql_term(inner, inner_depth, is_kept=True)], 0
                pieces += inner
                pieces += (" THEN CASE" if inner_depth else " THEN ", test, "\n  WHEN ")
                depth = max(depth, inner_depth + 1)
            chains[node] = pieces, depth
        return _as_sql_term(*take(0, STAY))

    def _prepare_choices(self, branches: Branches) -> Callable[[int], tuple[list[_Choice], int]]:
        """Return a function that gives a node's choices, and the child for all other rows.

        That last child is the one with the most leaves.
        """
        tree, n_leaves = branches.tree, [1] * len(branches.column)
        for node in np.flatnonzero(~tree.is_leaf)[::-1].tolist():
            first = branches.first_child[node]
            n_leaves[node] = sum(n_leaves[first : first + branches.n_children[node]])
        is_threshold = (tree.kind == NodeKind.THRESHOLD) & np.isfinite(tree.threshold)
        is_pair = (tree.n_children == 2) & (tree.missing_child >= 0) & ~tree.can_end
        is_subset = (is_pair & (tree.kind == NodeKind.CATEGORIES)).tolist()
        is_threshold, thresholds = (is_pair & is_threshold).tolist(), tree.threshold.tolist()
        missing, default = tree.missing_child.tolist(), tree.default_child.tolist()
        starts = starts_of(tree.n_keys).tolist()
        keys, key_children = tree.key.tolist(), tree.key_child.tolist()

        def list_choices(node: int) -> tuple[list[_Choice], int]:
            column, first = branches.column[node], branches.first_child[node]
            # Binary nodes skip the regions, which makes export_sql 2.2 times as fast (a random
            # forest of 10 trees, with this branch switched off).
            if is_threshold[node] or is_subset[node]:
                side = int(n_leaves[first + 1] < n_leaves[first])
                op, data = "above" if side else "at_most", thresholds[node]
                if is_subset[node]:
                    op = "outside" if side == default[node] else "among"
                    positions = range(starts[node], starts[node + 1])
                    data = tuple(
                        [keys[at] for at in positions if key_children[at] != default[node]]
                    )
                if data != ():
                    return [(side, self._test(column, op, data, side == missing[node]))], 1 - side
            *regions, (last, _) = sorted(
                branches.of(node),
                key=lambda branch: branch[0] != STAY and n_leaves[first + branch[0]],
            )
            tests = [
                (child, in_region(each, self.columns(column)))
                for child, each in regions
                if child != last
            ]
            return tests, last

        return list_choices

    def _make_test(
        self, index: int, op: str, data: float | tuple[float, ...], has_missing: bool
    ) -> Term:
        """Return the condition on column `index`, which a missing value meets if `has_missing`."""
        if has_missing:
            return gather("any", [self._test(index, op, data, False), self._is_missing(index)])
        operand = list(map(int, data)) if isinstance(data, tuple) else data
        return predicate(op, self.columns(index), operand)


def _as_sql_term(pieces: _Pieces, depth: int, *, is_kept: bool = False) -> Term:
    """Return the pieces as one term. A depth of 0 means that they are a single result."""
    terms = tuple(dict.fromkeys([piece for piece in pieces if isinstance(piece, Term)]))
    if not depth:
        return terms[0]
    return Term("sql", terms, (["CASE", *reversed(pieces)], depth), is_kept=is_kept)
