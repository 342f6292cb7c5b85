"""Find the oblivious trees of a forest, and list their leaves by pattern.

An oblivious tree uses one test for all the nodes at a depth. Here any tree counts as oblivious if
it has at most eight distinct tests and repeats one of them. A row's *pattern* has a bit for each of
those tests, which is set if the test sends the row right. The pattern decides the leaf, so the
byte-wise predictor and the SQL export evaluate each distinct test only once.

The predictor also takes patterns of two bytes, if a tree has about as many leaves as patterns.

With 200 boosted oblivious trees of depth 6 on 10 columns, the byte-wise predictor handles 20,000
rows 2.2 times as fast as with patterns switched off (`max_tests` = 0).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import starts_of
from treelearn._model.forest import Forest

#: The pattern of so many tests fits in one byte.
TESTS_PER_BYTE = 8


@dataclass(frozen=True, slots=True)
class Patterns:
    """Which trees are oblivious, and the tests and leaves by which each tree is evaluated."""

    is_oblivious: NDArray[np.bool_]
    #: This lists, in order, one node for each distinct test of an oblivious tree, and every inner
    #: node of any other tree.
    tests: NDArray[np.intp]
    #: From its `start`, an oblivious tree lists the leaf of each pattern, whose lowest bit is the
    #: first test. Any other tree lists all its nodes.
    nodes: NDArray[np.int64]
    start: NDArray[np.int64]


def find_patterns(forest: Forest, max_tests: int = TESTS_PER_BYTE) -> Patterns:
    """Find the patterns of a forest whose splits are all two-way, by threshold or categories."""
    roots, inner = forest.roots(), np.flatnonzero(~forest.is_leaf)
    tree = np.arange(forest.n_trees).repeat(forest.n_nodes)[inner]
    signatures = _make_signatures(forest, inner)
    bit, is_first = np.zeros(len(forest.kind), np.int64), np.zeros(len(inner), bool)
    # Each pass gives the next bit to every tree's first remaining test, and to all that equal it.
    remaining, n_tests = np.arange(len(inner)), np.zeros(forest.n_trees, np.int64)
    max_tests = min(max_tests, max(TESTS_PER_BYTE, int(forest.n_nodes.max()).bit_length()))
    for position in range(max_tests):
        is_head = np.diff(tree[remaining], prepend=-1) != 0
        heads = remaining[is_head]
        is_first[heads], bit[inner[remaining]] = True, position
        n_tests[tree[heads]] += 1
        remaining = remaining[signatures[remaining] != signatures[heads][is_head.cumsum() - 1]]
    is_oblivious = n_tests < forest.n_nodes // 2
    is_oblivious &= (n_tests <= TESTS_PER_BYTE) | (1 << n_tests <= 2 * forest.n_nodes)
    is_oblivious[tree[remaining]] = False

    # Every pattern of an oblivious tree is followed from the root to its leaf.
    sizes = np.where(is_oblivious, 1 << n_tests, forest.n_nodes)
    start, root = starts_of(sizes), roots[:-1].repeat(sizes)
    pattern = np.arange(start[-1]) - start[:-1].repeat(sizes)
    nodes, moving = root + pattern, np.flatnonzero(is_oblivious.repeat(sizes))
    nodes[moving] = root[moving]
    while len(moving):
        at = nodes[moving]
        nodes[moving] = root[moving] + forest.first_child[at] + (pattern[moving] >> bit[at] & 1)
        moving = moving[forest.first_child[nodes[moving]] > 0]
    return Patterns(is_oblivious, inner[is_first | ~is_oblivious[tree]], nodes, start)


def _make_signatures(forest: Forest, nodes: NDArray[np.intp]) -> NDArray[np.complex128]:
    """Return a number for each node, such that equal numbers mean equal tests.

    A test that lists several categories gets a number of its own, and so matches no other.
    """
    n_keys, first_key = forest.n_keys[nodes], starts_of(forest.n_keys)[nodes]
    sides = forest.missing_child[nodes] + 2 * forest.default_child[nodes]
    sides += 4 * np.append(forest.key_child, [0])[first_key] * (n_keys == 1)
    stand_in = np.where(n_keys > 1, -2 - nodes, -1)
    category = np.where(n_keys == 1, np.append(forest.key, 0)[first_key], stand_in)
    signatures = (forest.column[nodes] * 8.0 + sides).astype(np.complex128)
    signatures.imag = np.where(np.isnan(forest.threshold[nodes]), category, forest.threshold[nodes])
    return signatures
