"""Send rows down trees of any shape with a ``Loop`` of tensor operators, without recursion.

Each row is in one *state* of each tree, and each step of the loop moves all of them at once. A
state compares one column with a threshold, and has a next state for either result. A hash table
holds the exceptions, which are missing values and listed categories, so a step takes the same time
for any number of categories.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import starts_of
from treelearn._model.forest import STAY, Forest, NodeKind
from treelearn.export.onnx._operators import Operators


@dataclass(frozen=True, slots=True)
class _States:
    """The states of a forest: its nodes, then those at which a row stays, then further cuts."""

    #: This is the node to which each state belongs.
    node: NDArray[np.int64]
    threshold: NDArray[np.float64]
    #: Each state has a row with the next state for a low value, and that for a high one.
    following: NDArray[np.int64]
    #: An exception has a state, a category plus 1 or else 0 for missing, and a next state.
    exceptions: NDArray[np.int64]


def _list_states(forest: Forest) -> _States:
    n_nodes, is_inner = len(forest.kind), ~forest.is_leaf
    nodes, inner = np.arange(n_nodes), np.flatnonzero(is_inner)
    first_child = forest.roots()[:-1].repeat(forest.n_nodes) + forest.first_child
    stays = np.flatnonzero(is_inner & forest.can_end)

    def state_of(node: NDArray[np.int64], child: NDArray[np.int32]) -> NDArray[np.int64]:
        return np.where(
            child == STAY, n_nodes + stays.searchsorted(node), first_child[node] + child
        )

    owner = nodes.repeat(forest.n_keys)
    rank = np.arange(len(owner)) - starts_of(forest.n_keys)[owner]
    is_cut, key_state = forest.kind[owner] == NodeKind.CUTS, state_of(owner, forest.key_child)
    is_further_cut = is_cut & (rank > 0)
    node = np.r_[nodes, stays, owner[is_further_cut]]
    # A state that ends a row leads to itself.
    threshold, following = np.full(len(node), np.inf), np.arange(len(node))[:, None].repeat(2, 1)
    following[inner] = state_of(inner, forest.default_child[inner])[:, None]

    pairs = np.flatnonzero(forest.kind == NodeKind.THRESHOLD)
    threshold[pairs] = forest.threshold[pairs]
    following[pairs] = first_child[pairs, None] + np.arange(2)

    # The cuts of a node form a chain, whose last state leads on to the default child.
    cuts = np.where(rank > 0, n_nodes + len(stays) + is_further_cut.cumsum() - 1, owner)[is_cut]
    is_last = (rank == forest.n_keys[owner] - 1)[is_cut]
    beyond = np.where(is_last, following[owner[is_cut], 1], np.roll(cuts, -1))
    threshold[cuts], following[cuts] = forest.key[is_cut], np.c_[key_state[is_cut], beyond]

    missing = [inner, np.zeros_like(inner), state_of(inner, forest.missing_child[inner])]
    listed = [owner[~is_cut], forest.key[~is_cut].astype(np.int64) + 1, key_state[~is_cut]]
    return _States(node, threshold, following, np.hstack([missing, listed]))


def descend_in_loop(
    graph: Operators, forest: Forest, columns: NDArray[np.intp], matrix: str
) -> str:
    """Return the node at which each row ends in each tree.

    `columns` gives the position in `matrix` of each node's column.
    """
    states, add = _list_states(forest), graph.add
    n_states, n_columns = len(states.node), int(columns.max()) + 1
    state, code, following = states.exceptions
    shift = following - states.following[state, 0]
    # The first key matches nothing, and keeps the table from being empty.
    keys, shifts = np.r_[-1, (code * n_states + state)[shift != 0]], np.r_[0, shift[shift != 0]]

    def flatten(tensor: str) -> str:
        return add("Reshape", tensor, graph.integers([-1]))

    def take(array: NDArray[np.generic], positions: str) -> str:
        return add("GatherElements", graph.constant(array, array.dtype), positions)

    # The code of a number is 1, for which no state has an exception.
    is_categorical = np.isin(np.arange(n_columns), columns[forest.kind == NodeKind.CATEGORIES])
    codes = add("Where", graph.constant(is_categorical, bool), matrix, graph.constant(0))
    codes = add("Where", add("IsNaN", matrix), graph.constant(-1), codes)
    codes = graph.as_integers(add("Add", codes, graph.constant(1)))
    cells, cell_keys = flatten(matrix), flatten(add("Mul", codes, graph.integers(n_states)))
    shape = add("Concat", add("Shape", matrix, end=1), graph.integers([forest.n_trees]), axis=0)
    row_starts = add("Range", graph.integers(0), add("Size", matrix), graph.integers(n_columns))
    row_starts = flatten(add("Expand", add("Unsqueeze", row_starts, graph.integers([1])), shape))

    def step(current: str) -> str:
        cell = add("Add", row_starts, take(columns[states.node], current))
        value = add("GatherElements", cells, cell)
        is_high = graph.as_integers(add("Greater", value, take(states.threshold, current)))
        usual = take(states.following.ravel(), add("Add", add("Add", current, current), is_high))
        key = add("Add", add("GatherElements", cell_keys, cell), current)
        return add("Add", usual, graph.look_up(key, keys, shifts, 0))

    steps_at_node = np.where(forest.kind == NodeKind.CUTS, forest.n_keys.clip(min=1), 1)
    n_steps = (forest.fold_ancestors(steps_at_node, np.add, 0)).max()
    roots = flatten(add("Expand", graph.integers(forest.roots()[:-1]), shape))
    ends = take(states.node, graph.repeat(step, roots, int(n_steps)))
    return add("Reshape", ends, shape, allowzero=1)
