"""A model's columns and trees as terms."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from treelearn._data.schema import Schema
from treelearn._model.branches import Branches, Region
from treelearn._model.features.lookups import Lookup, Part
from treelearn._model.forest import ALL_CHILDREN, STAY, Forest
from treelearn._model.terms import Operand, Term, apply, as_term, ask, case, gather, total

#: Gives the term of each column, derived ones included.
Columns = Callable[[int], Term]
# Twice a soft threshold's width must be finite.
_MAX_WIDTH = 1e307


def list_columns(schema: Schema, lookups: Sequence[Lookup]) -> Columns:
    own = cache(lambda index: Term("input", data=index))
    category_code = cache(lambda index: Term("code", (own(index),)))

    def code_of(part: Part) -> Term:
        if part.edges is None:
            return category_code(part.column)
        column = own(part.column)
        ranges = (
            (ask("at_most", column, edge), at) for at, edge in enumerate(part.edges.tolist(), 1)
        )
        return case([(ask("missing", column), 0), *ranges], part.n_codes - 1)

    derived: list[Term] = []
    for lookup in lookups:
        parts, keys = lookup.categories.parts, lookup.categories.keys
        table = np.array(lookup.tables, np.float64)
        position = code_of(parts[0])
        if keys is not None:
            # Statistics are rounded, so most combinations share theirs with others.
            table, entries = np.unique(table, axis=1, return_inverse=True)
            entries = entries.ravel()
            key = Term("key", tuple(map(code_of, parts)), [part.n_codes for part in parts])
            position = Term("find", (key,), (keys, entries[:-1], int(entries[-1])))
        derived += [Term("pick", (position,), values, is_kept=True) for values in table]
    return lambda index: (
        own(index) if index < schema.n_columns else derived[index - schema.n_columns]
    )


def holds(region: Region, column: Term) -> Term:
    if not region.has_values:
        return ask("missing", column)
    tests = []
    if region.categories is not None:
        tests.append(
            ask("outside" if region.is_inverse else "among", column, sorted(region.categories))
        )
    if region.above is not None:
        tests.append(ask("above", column, region.above))
    if region.at_most < math.inf or not tests:
        tests.append(ask("at_most", column, region.at_most))
    return gather("any", [gather("all", tests), *[ask("missing", column)] * region.has_missing])


def mix_leaves(tree: Forest, columns: Columns) -> list[Term]:
    """For each value, its mean over the leaves that share a row."""
    branches, shares = Branches(tree), tree.branch_fractions().tolist()
    results: list[Sequence[Operand]] = tree.value.tolist()
    for node in np.flatnonzero(~tree.is_leaf)[::-1].tolist():
        gates = _list_gates(branches, node, columns(branches.column[node]), shares)
        results[node] = [
            _mix([(gate, results[target][at]) for target, gate in gates.items()])
            for at in range(tree.value.shape[1])
        ]
    return list(map(as_term, results[0]))


def _mix(parts: list[tuple[Term, Operand]]) -> Operand:
    products = [gate * result for gate, result in parts if result != 0]
    return total(products) if products else 0.0


def _list_gates(
    branches: Branches, node: int, column: Term, shares: list[float]
) -> dict[int, Term]:
    """The fraction of a row that goes to each child, or that stays at the node."""
    choices: dict[int, list[tuple[Term, Operand]]] = {}
    first, ways = branches.first_child[node], branches.of(node)
    if soft := branches.soft_range(node):
        lower, centre, upper = soft
        is_within = holds(Region(False, lower, upper), column)
        # An engine works this out for every row, and PostgreSQL raises an error on overflow.
        high = case(
            [
                (ask("at_most", column, lower), 0.0),
                (apply("at_least", column, upper), 1.0),
                (ask("at_most", column, centre), _find_high_share(column, centre, lower)),
            ],
            _find_high_share(column, centre, upper),
        )
        choices = {
            first: [(is_within, apply("subtract", 1.0, high))],
            first + 1: [(is_within, high)],
        }
    for to, region in ways:
        fractions = {node if to == STAY else first + to: 1.0}
        if to == ALL_CHILDREN:
            fractions = {child: shares[child] for child in branches.children(node) if shares[child]}
        condition = holds(region, column)
        for target, fraction in fractions.items():
            choices.setdefault(target, []).append((condition, fraction))
    return {target: case(each, 0.0, is_cheap=True) for target, each in choices.items()}


def _find_high_share(column: Term, centre: float, end: float) -> Operand:
    """For a value between a soft threshold's centre and one of its ends."""
    if not math.isfinite(centre) or math.isinf(end) or end == centre:
        return 0.5
    if abs(end - centre) > _MAX_WIDTH:
        # Beside such a width 1 is nothing, and it keeps a tiny value from underflowing.
        column, centre, end = (column + 1.0) * 0.25, centre / 4, end / 4
    width = abs(end - centre)
    # The sum is 0 or not far below the width, so the quotient cannot underflow either.
    return (column - centre + width) / width * 0.5
