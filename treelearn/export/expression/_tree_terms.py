"""Build the terms of a model's columns, and of trees that divide a row among their leaves."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from treelearn._data.encodings import PLAIN, Encoding, NumericEncoding
from treelearn._data.errors import InputError
from treelearn._data.schema import Schema
from treelearn._model.branches import Branches, Region
from treelearn._model.features.derived import DerivedColumns
from treelearn._model.forest import ALL_CHILDREN, STAY, Forest, NodeKind
from treelearn._model.terms import (
    MISSING,
    InputTerm,
    Operand,
    Term,
    apply,
    as_term,
    case,
    gather,
    predicate,
    sort_topologically,
    total,
)

#: A function that returns the term of a column, which may be a derived one, given its index.
Columns = Callable[[int], Term]
# Twice a soft threshold's width must be finite.
_MAX_WIDTH = 1e307
# A split on categories with more leaves than this reads them from a table, without a test for each.
_MAX_TESTED_LEAVES = 32
# These operations allow for a column that is held as categories or ranks.
_READS_CODES = ("missing", "at_most", "above", "among", "outside", "code")


def list_columns(
    schema: Schema, derived: Sequence[DerivedColumns], given: Sequence[InputTerm] | None = None
) -> Columns:
    """Return the function from a column's index to its term.

    The model's own columns are those of the table, unless their terms are `given` by a pipeline.
    Terms are built on demand, so a derived column that no tree tests is never a reason to refuse.
    """
    own = cache(lambda index: InputTerm("input", data=index) if given is None else given[index])
    owners = [(at, index) for at, each in enumerate(derived) for index in range(each.n_columns)]

    @cache
    def derive(at: int) -> list[Term]:
        inputs = {own(column): column for column in derived[at].sources}
        outputs = derived[at].terms([own(column) for column in derived[at].sources])
        _check_inputs(outputs, inputs, schema)
        return _make_exact(outputs, own, can_be_missing=derived[at].can_be_missing)

    def find(column: int) -> Term:
        if column < schema.n_columns:
            return own(column)
        at, index = owners[column - schema.n_columns]
        return derive(at)[index]

    return find


def is_ranked(encoding: Encoding) -> bool:
    """Return whether ``predict`` holds a column of numbers or times as ranks."""
    return isinstance(encoding, NumericEncoding) and len(encoding.pairs) > 0


def _check_inputs(outputs: Sequence[Term], inputs: Mapping[Any, int], schema: Schema) -> None:
    """Refuse arithmetic on a column that ``predict`` holds as codes but SQL holds as values."""
    terms = sort_topologically(outputs)
    operands = [arg for term in terms if term.op not in _READS_CODES for arg in term.args]
    for index in [inputs[term] for term in (*outputs, *operands) if term in inputs]:
        if schema.n_categories[index] >= 0 or is_ranked(schema.encodings.get(index, PLAIN)):
            raise InputError(
                f"Cannot export arithmetic on column {schema.column_label(index)}, which the "
                "model reads as categories or ranks."
            )


def _make_exact(outputs: Sequence[Term], own: Columns, *, can_be_missing: bool) -> list[Term]:
    """Return copies of a derived column's terms, which every engine computes just as NumPy does.

    A threshold may lie between two neighbouring doubles, so even the last bit must agree.
    """
    copies: dict[Term, Term] = {}
    finite = set[Term]()
    for term in sort_topologically(outputs):
        if isinstance(term, InputTerm) or term.op == "code":
            copies[term] = term
            continue
        if term.op == "floor" or finite.issuperset(term.args):
            finite.add(term)
        copy = replace(term, args=tuple(copies[arg] for arg in term.args), is_exact=True)
        if term.op == "words":
            copy.data = own(term.data).data
        copies[term] = _propagate_missing(copy, term in finite) if can_be_missing else copy
    # A copy of a term that is also an argument of another output would be computed twice.
    for term in outputs:
        copies[term].is_kept = term.op != "input"
    return [copies[term] for term in outputs]


def _propagate_missing(term: Term, is_finite: bool) -> Term:
    """Return a term in which every engine treats a missing argument as NumPy treats NaN.

    Some engines skip a missing argument of a maximum or a minimum, and SQL's ``exp`` is written
    with a maximum. Some tell NULL from the NaN that arithmetic on infinities can give.
    """
    if term.op in ("greatest", "least", "exp"):
        is_missing = gather("any", [predicate("missing", arg) for arg in term.args])
        return case([(is_missing, MISSING)], term)
    if term.op in ("add", "subtract", "multiply", "divide") and not is_finite:
        return Term("nan_as_missing", (term,), is_kept=True)
    return term


def in_region(region: Region, column: Term) -> Term:
    """Return the condition that a column's value is in a region."""
    if not region.has_values:
        return predicate("missing", column)
    tests = []
    if region.categories is not None:
        tests.append(
            predicate(
                "outside" if region.is_inverse else "among", column, sorted(region.categories)
            )
        )
    if region.above is not None:
        tests.append(predicate("above", column, region.above))
    if region.at_most < math.inf or not tests:
        tests.append(predicate("at_most", column, region.at_most))
    return gather(
        "any", [gather("all", tests), *[predicate("missing", column)] * region.has_missing]
    )


def mix_leaves(tree: Forest, columns: Columns) -> list[Term]:
    """Return each of a tree's values, averaged over the leaves among which a row is divided."""
    branches, branch_fractions = Branches(tree), tree.branch_fractions().tolist()
    results: list[Sequence[Operand]] = tree.value.tolist()
    for node in np.flatnonzero(~tree.is_leaf)[::-1].tolist():
        column, children = columns(branches.column[node]), branches.children(node)
        routed = _route_row(branches, node, column, branch_fractions)
        leaves = [child for child in children if not branches.n_children[child]]
        of_leaves: list[Operand] = [0.0] * tree.value.shape[1]
        if len(leaves) > _MAX_TESTED_LEAVES and tree.kind[node] == NodeKind.CATEGORIES:
            of_leaves = _pick_leaves(branches, node, column, branch_fractions)
            routed = {target: routed[target] for target in sorted(routed.keys() - leaves)}
        results[node] = [
            _weighted_sum([(each, results[target][at]) for target, each in routed.items()], start)
            for at, start in enumerate(of_leaves)
        ]
    return list(map(as_term, results[0]))


def _weighted_sum(pairs: list[tuple[Term, Operand]], start: Operand) -> Operand:
    products = [fraction * result for fraction, result in pairs if result != 0]
    return total([start, *products]) if products else start


def _pick_leaves(
    branches: Branches, node: int, column: Term, branch_fractions: list[float]
) -> list[Operand]:
    """Return what the leaves under a split on categories add to each value, read from a table."""
    assert isinstance(column, InputTerm)
    tree, regions = branches.tree, branches.of(node)
    children = slice(branches.first_child[node], branches.children(node).stop)
    values = tree.value[children] * (tree.kind[children] == NodeKind.LEAF)[:, None]
    value_of = dict(enumerate(values)) | {
        ALL_CHILDREN: branch_fractions[children] @ values,
        STAY: np.zeros(values.shape[1]),
    }
    listed = {
        category + 1: child
        for child, region in regions
        if not region.is_inverse
        for category in region.categories or ()
    } | {0: int(tree.missing_child[node])}
    # The last entry is for all higher codes.
    last, default = max(listed) + 1, int(tree.default_child[node])
    table = np.array([value_of[listed.get(code, default)] for code in range(last + 1)])
    position = gather("least", [column.code, last])
    return [Term("pick", (position,), each) for each in table.T]


def _route_row(
    branches: Branches, node: int, column: Term, branch_fractions: list[float]
) -> dict[int, Term]:
    """Return the fraction of a row that goes to each child, or that stays at the node."""
    choices: dict[int, list[tuple[Term, Operand]]] = {}
    first, regions = branches.first_child[node], branches.of(node)
    if soft := branches.soft_range(node):
        lower, centre, upper = soft
        is_within = in_region(Region(False, lower, upper), column)
        # An engine computes this for every row, and PostgreSQL raises an error on overflow, so
        # values outside the soft range are kept from the arithmetic.
        high = case(
            [
                (predicate("at_most", column, lower), 0.0),
                (apply("at_least", column, upper), 1.0),
                (predicate("at_most", column, centre), _find_high_fraction(column, centre, lower)),
            ],
            _find_high_fraction(column, centre, upper),
        )
        choices = {
            first: [(is_within, apply("subtract", 1.0, high))],
            first + 1: [(is_within, high)],
        }
    for position, region in regions:
        fractions = {node if position == STAY else first + position: 1.0}
        if position == ALL_CHILDREN:
            fractions = {
                child: branch_fractions[child]
                for child in branches.children(node)
                if branch_fractions[child]
            }
        condition = in_region(region, column)
        for target, fraction in fractions.items():
            choices.setdefault(target, []).append((condition, fraction))
    return {target: case(each, 0.0, is_cheap=True) for target, each in choices.items()}


def _find_high_fraction(column: Term, centre: float, end: float) -> Operand:
    """Return the fraction that goes to a soft threshold's second child.

    The value must lie between the threshold's `centre` and the given `end` of its range.
    """
    if not math.isfinite(centre) or math.isinf(end) or end == centre:
        return 0.5
    if abs(end - centre) > _MAX_WIDTH:
        # Adding 1 is negligible beside such a width, and keeps a tiny value from underflowing.
        column, centre, end = (column + 1.0) * 0.25, centre / 4, end / 4
    width = abs(end - centre)
    # The sum is 0 or not far below the width, so the quotient cannot underflow either.
    return (column - centre + width) / width * 0.5
