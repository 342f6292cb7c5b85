"""Find the trees that repeat a few tests, and the leaf for each pattern of answers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import starts_of
from treelearn._model.forest import Forest

# A pattern is one byte.
_MAX_TESTS = 8


@dataclass(frozen=True, slots=True)
class Patterns:
    is_oblivious: NDArray[np.bool_]
    #: In order: one node for each test of an oblivious tree, and every inner node of another.
    tests: NDArray[np.intp]
    #: Per tree from `start`: the leaf of each pattern, with the first test lowest, or all nodes.
    nodes: NDArray[np.int64]
    start: NDArray[np.int64]


def find_patterns(forest: Forest) -> Patterns:
    """Of binary trees with thresholds and tables of categories."""
    roots, inner = forest.roots(), np.flatnonzero(~forest.is_leaf)
    tree = np.arange(forest.n_trees).repeat(forest.n_nodes)[inner]
    signs = _describe_tests(forest, inner)
    bit, is_first = np.zeros(len(forest.kind), np.int64), np.zeros(len(inner), bool)
    # Each pass takes every tree's first test that is left, with all that equal it.
    left, n_tests = np.arange(len(inner)), np.zeros(forest.n_trees, np.int64)
    for place in range(_MAX_TESTS):
        is_head = np.diff(tree[left], prepend=-1) != 0
        heads = left[is_head]
        is_first[heads], bit[inner[left]] = True, place
        n_tests[tree[heads]] += 1
        left = left[signs[left] != signs[heads][is_head.cumsum() - 1]]
    is_oblivious = n_tests < forest.n_nodes // 2
    is_oblivious[tree[left]] = False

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


def _describe_tests(forest: Forest, nodes: NDArray[np.intp]) -> NDArray[np.complex128]:
    """Equal for equal tests. Tables of several categories are not compared."""
    n_keys, first_key = forest.n_keys[nodes], starts_of(forest.n_keys)[nodes]
    sides = forest.missing_child[nodes] + 2 * forest.default_child[nodes]
    sides += 4 * np.append(forest.key_child, 0)[first_key] * (n_keys == 1)
    category = np.where(n_keys == 1, np.append(forest.key, 0)[first_key], -1 - nodes * (n_keys > 1))
    signs = (forest.column[nodes] * 8.0 + sides).astype(np.complex128)
    signs.imag = np.where(np.isnan(forest.threshold[nodes]), category, forest.threshold[nodes])
    return signs
