"""Divide binary trees into the pieces that the byte-wise predictor evaluates one after another.

The predictor keeps a row's node in a byte. A tree that is small enough for that, or is oblivious,
is one piece. A larger tree's inner nodes are listed in preorder and cut into runs. A piece is one
run with the ancestors of its first node, and holds the values of the leaves directly under the run.
Every other way out of a piece has the value 0, so a row gets its leaf's value exactly once.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import starts_of
from treelearn._model.forest import Forest
from treelearn._model.predict.patterns import Patterns

Integers = NDArray[np.int64]

# A left child has its parent's number, so one byte numbers the nodes under this many tests.
_MAX_TESTS = 255
# A piece repeats up to one test for each depth, so a deeper tree would mostly repeat itself.
_MAX_DEPTH = 128


@dataclass(frozen=True, slots=True)
class Pieces:
    """The pieces of a forest, ordered by output and then by tree.

    Attributes
    ----------
    tree
        This gives the tree of each piece.
    tests, test_start
        These list the nodes of the forest that each piece tests.
    number, right_child
        For each of `tests`, these number the node and its right child within the piece.
    nodes, start
        These list the node whose value each number or pattern of a piece gives, or -1 for none.
    """

    tree: Integers
    tests: Integers
    test_start: Integers
    number: Integers
    right_child: Integers
    nodes: Integers
    start: Integers


def cut_into_pieces(forest: Forest, patterns: Patterns) -> Pieces | None:
    """Return the pieces, or None if a tree that needs to be cut is too deep."""
    roots, trees = forest.roots()[:-1], np.arange(forest.n_trees)
    tree_of = trees.repeat(forest.n_nodes)
    is_cut = (forest.n_nodes // 2 > _MAX_TESTS) & ~patterns.is_oblivious
    left = roots[tree_of] + forest.first_child
    if (by_depth := _list_by_depth(roots[is_cut], left, forest.is_leaf)) is None:
        return None
    run_length = np.full(forest.n_trees, _MAX_TESTS)
    for depth, nodes in enumerate(by_depth):
        run_length[tree_of[nodes]] = _MAX_TESTS - depth
    n_pieces = np.where(is_cut, -(-(forest.n_nodes // 2) // run_length), 1)
    # Sorting the trees by output lets the predictor add several at once, and changes no sum.
    order, first_piece = np.argsort(forest.first_output, kind="stable"), np.empty_like(trees)
    first_piece[order] = starts_of(n_pieces[order])[:-1]

    # These two tables have the columns that `_lay_out_runs` describes.
    whole = patterns.tests[~is_cut[tree_of[patterns.tests]]]
    owner = trees.repeat(np.diff(patterns.start))
    tests = np.array(
        [
            first_piece[tree_of[whole]],
            whole,
            whole - roots[tree_of[whole]],
            forest.first_child[whole],
        ]
    )
    nodes = np.array([first_piece[owner], patterns.nodes])[:, ~is_cut[owner]]
    if by_depth:
        run, position = np.divmod(_number_in_preorder(by_depth, left), run_length[tree_of])
        inner = np.concatenate(by_depth)
        piece_of = first_piece[tree_of] + run
        more = _lay_out_runs(forest, left, inner, piece_of, inner[position[inner] == 0])
        tests, nodes = np.hstack([tests, more[0]]), np.hstack([nodes, more[1]])
    tests, nodes = (each[:, np.argsort(each[0], kind="stable")] for each in (tests, nodes))
    piece, tests, parent, left = tests
    tree = order.repeat(n_pieces[order])
    pieces, is_by_node = np.arange(len(tree) + 1), ~patterns.is_oblivious[tree]
    first = nodes[0].searchsorted(pieces)
    parent, left = (first[piece] + each * is_by_node[piece] for each in (parent, left))
    origin, is_end = _follow_left_children(len(nodes[0]), *np.c_[parent, left][is_by_node[piece]].T)
    # Children come in pairs, so the right ones are at the even positions.
    number = (origin - first[nodes[0]]) // 2
    ends = np.flatnonzero(is_end)[np.argsort(origin[is_end])]
    return Pieces(
        tree,
        tests,
        piece.searchsorted(pieces),
        number[parent],
        number[left + 1],
        nodes[1, ends],
        nodes[0, ends].searchsorted(pieces),
    )


def _follow_left_children(
    n_nodes: int, parents: Integers, left_children: Integers
) -> tuple[Integers, NDArray[np.bool_]]:
    """Return the node from which only left branches lead to each node, and a mask of the leaves."""
    origin, is_leaf = np.arange(n_nodes), np.ones(n_nodes, bool)
    origin[left_children], is_leaf[parents] = parents, False
    # Each pass doubles the number of left branches that are followed upwards.
    while ((further := origin[origin]) != origin).any():
        origin = further
    return origin, is_leaf


def _list_by_depth(
    roots: Integers, left: Integers, is_leaf: NDArray[np.bool_]
) -> list[Integers] | None:
    """Return the inner nodes at each depth below some roots, or None if they go too deep."""
    by_depth, nodes = list[Integers](), roots
    while len(nodes):
        if len(by_depth) == _MAX_DEPTH:
            return None
        by_depth.append(nodes)
        children = np.r_[left[nodes], left[nodes] + 1]
        nodes = children[~is_leaf[children]]
    return by_depth


def _number_in_preorder(by_depth: list[Integers], left: Integers) -> Integers:
    """Return each inner node's position among those of its tree, in preorder."""
    n_below, position = np.zeros((2, len(left)), np.int64)
    for nodes in reversed(by_depth):
        n_below[nodes] = 1 + n_below[left[nodes]] + n_below[left[nodes] + 1]
    for nodes in by_depth:
        position[left[nodes]] = position[nodes] + 1
        position[left[nodes] + 1] = position[nodes] + 1 + n_below[left[nodes]]
    return position


def _lay_out_runs(
    forest: Forest, left: Integers, inner: Integers, piece_of: Integers, firsts: Integers
) -> tuple[Integers, Integers]:
    """Return the tests and the nodes of the pieces whose runs start at `firsts`.

    A test is a column of its piece, its node, and the positions in the piece of that node and of
    its left child. A node is a column of its piece and of the leaf whose value it has.
    """
    # A pair of a piece and a node is one number, and sorting those puts parents before children.
    n_nodes, parents = len(left), forest.parents()
    tested, roots = [piece_of[inner] * n_nodes + inner], []
    pieces, nodes = piece_of[firsts], firsts
    while len(nodes):
        is_root = parents[nodes] < 0
        roots.append(pieces[is_root] * n_nodes + nodes[is_root])
        pieces, nodes = pieces[~is_root], parents[nodes[~is_root]]
        tested.append(pieces * n_nodes + nodes)
    tests = np.sort(np.concatenate(tested))
    test_piece, test_node = np.divmod(tests, n_nodes)
    children = tests - test_node + left[test_node]
    members = np.sort(np.concatenate([*roots, children, children + 1]))
    first = members.searchsorted(test_piece * n_nodes)
    number, first_child = (members.searchsorted(each) - first for each in (tests, children))
    piece, node = np.divmod(members, n_nodes)
    has_value = forest.is_leaf[node] & (piece_of[parents[node]] == piece)
    return (
        np.array([test_piece, test_node, number, first_child]),
        np.array([piece, np.where(has_value, node, -1)]),
    )
