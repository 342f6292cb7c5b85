"""Write many binary trees for DuckDB as tables of constants, and not as expressions.

DuckDB is slow to plan thousands of ``CASE`` expressions, but it reads a long list of numbers
quickly. So the query first computes a list of *bits* for each row, with the result of each distinct
test. It then holds a list with the row's current node in each tree, and moves all of those down one
level at a time.

A node is held as its *entry*, an integer whose low bits are the position of its test's bit, and
whose high bits are the position of its first child. A leaf names itself, and a bit that is always
0, so a row stays there. Positions count from 1, as DuckDB's do.
"""

from base64 import b64encode
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import starts_of
from treelearn._data.schema import Schema
from treelearn._model.forest import Forest, NodeKind
from treelearn._model.terms import InputTerm, Term
from treelearn.export.expression._tree_terms import Columns, is_ranked
from treelearn.export.sql._dialects import write_list

# Trees with fewer nodes than this are planned quickly as expressions.
_MIN_NODES = 1500
# Every distinct test is computed for every row, and each level nests the query more deeply.
_TEST_BITS, _MAX_DEPTH = 16, 100
_TEST_MASK = (1 << _TEST_BITS) - 1
_MAX_PLANNED_VALUES, _MAX_VALUES = 500_000, 20_000_000
_FROM_BASE64 = (
    "list_transform(string_split({}, ','), "
    "lambda i: CAST(CAST(from_base64(NULLIF(i, '') || '=') AS BIT) AS DOUBLE))"
)


@dataclass(frozen=True, slots=True)
class _Tests:
    """Some tests of one column, which differ only in their constants."""

    column: int
    is_categorical: bool
    #: This is the child of a missing number, or of a category whose code is not listed.
    default_child: int
    #: Each test has a threshold, or a list of codes.
    constants: str

    def write_bits(self, value: str) -> str:
        """Return the list of the child that each test chooses, given the column or its code."""
        if self.is_categorical:
            tests = f"'{self.constants}'::INTEGER[][]"
            bit = "NOT " * self.default_child + f"list_contains(i, {value})"
        else:
            tests = f"'{self.constants}'::DOUBLE[]"
            bit = f"COALESCE({value} > i, {bool(self.default_child)})"
        return f"list_transform({tests}, lambda i: CAST({bit} AS UTINYINT))"


@dataclass(frozen=True, slots=True)
class TreeTables:
    """The tables of a forest, and the SQL that reads them."""

    forest: Forest
    tests: list[_Tests]
    entries: NDArray[np.int64]

    @classmethod
    def of(cls, forest: Forest, schema: Schema) -> Self | None:
        """Return the tables of a forest, or None if it is better written as expressions."""
        is_pair = (forest.n_children == 2) & (forest.missing_child >= 0) & ~forest.can_end
        is_binary_test = is_pair & np.isin(forest.kind, (NodeKind.THRESHOLD, NodeKind.CATEGORIES))
        is_large = len(forest.kind) >= _MIN_NODES and forest.value.size <= _MAX_VALUES
        # A threshold on ranks becomes an integer that a list of doubles would round.
        ranked = [at for at, each in schema.encodings.items() if is_ranked(each)]
        is_binary_test &= ~np.isin(forest.column, ranked)
        if not (is_large and (is_binary_test | forest.is_leaf).all()):
            return None
        tests, bits = _list_tests(forest)
        if bits.max() > _TEST_MASK or forest.depths().max() > _MAX_DEPTH:
            return None
        first_child = forest.roots()[:-1].repeat(forest.n_nodes) + forest.first_child
        following = np.where(forest.is_leaf, np.arange(len(bits)), first_child) + 1
        return cls(forest, tests, following << _TEST_BITS | bits)

    def sum_terms(self, columns: Columns, n_outputs: int) -> list[list[Term]]:
        """Return the terms that add up to each output."""
        operands = []
        for each in self.tests:
            column = columns(each.column)
            if each.is_categorical:
                assert isinstance(column, InputTerm)
                column = column.code
            operands.append(column)
        trees = Term("trees", tuple(operands), self)
        outputs = np.unique(self.forest.first_output)[:, None] + range(self.forest.value.shape[1])
        sums: list[list[Term]] = [[] for _ in range(n_outputs)]
        for at, output in enumerate(outputs.ravel().tolist()):
            sums[output].append(Term("item", (trees,), at))
        return sums

    def write_bits(self, operands: list[str]) -> str:
        """Return the list of a row's bits, given the arguments of the ``trees`` term."""
        lists = map(_Tests.write_bits, self.tests, operands)
        return "flatten([[0::UTINYINT],\n  " + ",\n  ".join(lists) + "])"

    @property
    def is_long(self) -> bool:
        """Whether the lists should be decoded while the query runs, and not while it is planned.

        Together with base64, that plans 3.5 million values in 0.5 s instead of 2.5 s. It takes a
        join, after which the rows must be sorted.
        """
        return self.forest.value.size > _MAX_PLANNED_VALUES

    def write_lists(self) -> list[tuple[str, str]]:
        """Return the literal of each list, and a template for the SQL that decodes it.

        Each list has an element for each node. The first has the entries, and each other has one
        of the values of the leaves.
        """
        is_leaf, lists = self.forest.is_leaf, [(f"'[{write_list(self.entries)}]'", "{}::BIGINT[]")]
        for values in np.asarray(self.forest.value).T:
            if self.is_long:
                lists.append((f"'{_write_base64(values, is_leaf)}'", _FROM_BASE64))
            else:
                lists.append((f"'[{write_list(np.where(is_leaf, values, 0))}]'", "{}::DOUBLE[]"))
        return lists

    def write_leaves(self, entries: str, bits: str) -> list[str]:
        """Return a list of a row's leaves, for each group of trees that add to the same outputs.

        A tree joins the list when only as many levels are left as it has.
        """
        forest, roots = self.forest, self.forest.roots()[:-1]
        depths, lists = np.maximum.reduceat(forest.depths(), roots).clip(min=1), []
        step = f"lambda i: {entries}[(i >> {_TEST_BITS}) + {bits}[i & {_TEST_MASK}]]"
        for output in np.unique(forest.first_output):
            is_own, nodes = forest.first_output == output, ""
            for depth in range(depths[is_own].max(), 0, -1):
                if len(joining := roots[is_own & (depths == depth)]):
                    new = f"'[{write_list(self.entries[joining])}]'::BIGINT[]"
                    nodes = f"{nodes} || {new}" if nodes else new
                nodes = f"list_transform({nodes},\n  {step})"
            lists.append(f"list_transform({nodes}, lambda i: i >> {_TEST_BITS})")
        return lists


def _write_base64(values: NDArray[np.float64], is_needed: NDArray[np.bool_]) -> str:
    """Return each needed double in 11 characters of base64, with commas between all of them.

    That is half as long as their decimal digits.
    """
    # With a ninth byte of 0, each double becomes 12 characters, of which the last is not needed.
    padded = np.zeros((len(values), 9), np.uint8)
    padded[:, :8] = values.astype(">f8").view(np.uint8).reshape(-1, 8)
    characters = np.frombuffer(b64encode(padded.tobytes()), np.uint8).reshape(-1, 12).copy()
    characters[:, -1] = ord(",")
    return characters[is_needed[:, None] | (np.arange(12) == 11)][:-1].tobytes().decode()


def _list_tests(forest: Forest) -> tuple[list[_Tests], NDArray[np.int64]]:
    """Return the distinct tests, and the position of each node's bit. The first bit is 0."""
    is_categorical = forest.kind == NodeKind.CATEGORIES
    default = np.where(is_categorical, forest.default_child, forest.missing_child)
    groups, starts = 4 * forest.column + 2 * is_categorical + default, starts_of(forest.n_keys)

    def list_codes(node: int) -> str:
        """Return the codes that do not go to the default child. The code 0 is a missing value."""
        own = slice(starts[node], starts[node + 1])
        codes = forest.key[own][forest.key_child[own] != default[node]] + 1
        missing = [0] if forest.missing_child[node] != default[node] else []
        return str([*missing, *map(int, codes)])

    tests, bits, n_bits = [], np.ones(len(groups), np.int64), 1
    is_inner = ~forest.is_leaf
    for group in np.unique(groups[is_inner]).tolist():
        nodes = np.flatnonzero((groups == group) & is_inner)
        has_codes = bool(is_categorical[nodes[0]])
        constants = list(map(list_codes, nodes.tolist())) if has_codes else forest.threshold[nodes]
        distinct, positions = np.unique(np.array(constants, object), return_inverse=True)
        bits[nodes], n_bits = n_bits + 1 + positions, n_bits + len(distinct)
        listed = ",".join(map(str, distinct))
        tests.append(_Tests(group // 4, has_codes, group % 2, f"[{listed}]"))
    return tests, bits
