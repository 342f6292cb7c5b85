"""Lay out small binary trees for the byte-wise predictor.

A lane holds one byte per row. In a threshold lane that is the number of the lane's thresholds
below the row's value. In a category lane it is eight nodes' decisions for the row's category.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import starts_of
from treelearn._model.forest import Forest, NodeKind
from treelearn._model.predict.patterns import find_patterns

_MAX_NODES = 255
# Counts run from 0 to 254, which leaves 255 for missing.
_THRESHOLDS_PER_LANE = 254
_NODES_PER_CATEGORY_LANE = 8
_MAX_LOOKUP_BYTES = 1 << 26

# As TlByteTest in bytewise.h.
_TEST = np.dtype(
    [("lane", np.int32)] + [(name, np.uint8) for name in ("node", "child", "shift", "mask", "cut")],
    align=True,
)


@dataclass(frozen=True, slots=True)
class ByteLayout:
    """Threshold lanes first, then category lanes.

    Attributes
    ----------
    columns, slot
        The columns that are read, and the position among them of each lane's.
    edges, n_edges
        Per threshold lane: its sorted thresholds, and their number.
    lookup, lookup_start
        Per category lane: a byte for missing, one for each category up to the last that is listed, and
        one for all the others.
    tests, test_start
        Per tree: its inner nodes, in order, or an oblivious tree's distinct tests.
    values, value_start
        Per tree: the values by node, or by pattern of answers. Vectors are padded to fours.
    """

    columns: NDArray[np.int32]
    slot: NDArray[np.int32]
    edges: NDArray[np.float64]
    n_edges: NDArray[np.int32]
    lookup: NDArray[np.uint8]
    lookup_start: NDArray[np.int64]
    tests: NDArray[np.void]
    test_start: NDArray[np.int64]
    is_oblivious: NDArray[np.bool_]
    values: NDArray[np.float64]
    value_start: NDArray[np.int64]


def make_byte_layout(forest: Forest) -> ByteLayout | None:
    """The layout, or None if these trees do not fit one."""
    inner = np.flatnonzero(~forest.is_leaf)
    n_values, n_nodes = forest.value.shape[1], forest.n_nodes.max()
    if not len(inner) or n_nodes > 2 * _MAX_NODES + 1 or not _is_binary(forest, inner):
        return None
    patterns = find_patterns(forest)
    is_too_large = (forest.n_nodes[~patterns.is_oblivious] > _MAX_NODES).any()
    if is_too_large or (n_values > 1 and forest.first_output.any()):
        return None
    roots, inner = forest.roots(), patterns.tests
    tests = np.zeros(len(inner), _TEST)
    tests["node"] = inner - roots[np.searchsorted(roots, inner, side="right") - 1]
    tests["child"] = forest.first_child[inner]

    is_numeric = forest.kind[inner] == NodeKind.THRESHOLD
    numeric_tests, category_tests = tests[is_numeric], tests[~is_numeric]
    numeric_columns, edges, n_edges = _place_thresholds(forest, inner[is_numeric], numeric_tests)
    category_columns, lookup_start = _place_categories(forest, inner[~is_numeric], category_tests)
    if lookup_start[-1] > _MAX_LOOKUP_BYTES:
        return None
    lookup = _fill_lookups(forest, inner[~is_numeric], category_tests, lookup_start)
    category_tests["lane"] += len(n_edges)
    tests[is_numeric], tests[~is_numeric] = numeric_tests, category_tests

    columns, slot = np.unique(np.r_[numeric_columns, category_columns], return_inverse=True)
    test_start = np.searchsorted(inner, roots).astype(np.int64)
    values = np.zeros((len(patterns.nodes), 1 if n_values == 1 else -(-n_values // 4) * 4))
    values[:, :n_values] = forest.value[patterns.nodes]
    return ByteLayout(
        columns,
        slot.astype(np.int32),
        edges,
        n_edges,
        lookup,
        lookup_start,
        tests,
        test_start,
        patterns.is_oblivious,
        values,
        patterns.start,
    )


def _is_binary(forest: Forest, inner: NDArray[np.intp]) -> bool:
    return bool(
        (forest.n_children[inner] == 2).all()
        and (forest.kind <= NodeKind.CATEGORIES).all()
        and (forest.missing_child >= 0).all()
        and (forest.default_child >= 0).all()
    )


def _deal(
    columns: NDArray[np.int32], per_lane: int
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int32]]:
    """Deal items, sorted by column, into lanes: their lanes and places, and each lane's column."""
    place = (np.arange(len(columns)) - np.searchsorted(columns, columns)) % per_lane
    return np.cumsum(place == 0) - 1, place, columns[place == 0]


def _place_thresholds(
    forest: Forest, nodes: NDArray[np.intp], tests: NDArray[np.void]
) -> tuple[NDArray[np.int32], NDArray[np.float64], NDArray[np.int32]]:
    values, value_of_node = np.unique(forest.threshold[nodes], return_inverse=True)
    pairs, pair_of_node = np.unique(
        forest.column[nodes].astype(np.int64) << 32 | value_of_node, return_inverse=True
    )
    lane, place, lane_columns = _deal((pairs >> 32).astype(np.int32), _THRESHOLDS_PER_LANE)
    # Adding 1 wraps missing, 255, round to 0, which is left of every cut.
    tests["shift"] = forest.missing_child[nodes] == 0
    tests["lane"], tests["mask"] = lane[pair_of_node], 0xFF
    tests["cut"] = place[pair_of_node] + tests["shift"]
    return lane_columns, values[pairs & 0xFFFFFFFF], np.bincount(lane).astype(np.int32)


def _place_categories(
    forest: Forest, nodes: NDArray[np.intp], tests: NDArray[np.void]
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    order = np.argsort(forest.column[nodes], kind="stable")
    lane, place, lane_columns = _deal(forest.column[nodes[order]], _NODES_PER_CATEGORY_LANE)
    tests["lane"][order], tests["mask"][order] = lane, 1 << place
    # The lanes of a column have one length, so that a row's position is found once for all.
    last_category = np.full(forest.column.max() + 1, -1)
    np.maximum.at(last_category, forest.column.repeat(forest.n_keys), forest.key.astype(np.int64))
    return lane_columns, starts_of(last_category[lane_columns] + 3)


def _fill_lookups(
    forest: Forest, nodes: NDArray[np.intp], tests: NDArray[np.void], start: NDArray[np.int64]
) -> NDArray[np.uint8]:
    lane, bit, default = tests["lane"], tests["mask"], forest.default_child[nodes]
    unlisted = np.bincount(lane, bit * default).astype(np.uint8)
    lookup = unlisted.repeat(np.diff(start))
    lookup[start[:-1]] = np.bincount(lane, bit * forest.missing_child[nodes])
    owner = np.arange(len(nodes)).repeat(forest.n_keys[nodes])
    is_own = np.isin(np.arange(len(forest.kind)), nodes).repeat(forest.n_keys)
    flips = bit[owner] * (forest.key_child[is_own] != default[owner])
    np.bitwise_xor.at(lookup, start[lane[owner]] + 1 + forest.key[is_own].astype(np.int64), flips)
    return lookup
