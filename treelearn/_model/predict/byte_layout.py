"""Lay out small binary trees for the byte-wise predictor.

The predictor codes each tested column of the table as one or more *byte columns*, which hold one
byte for each row. There are two kinds:

- A threshold column covers up to 254 of a numeric column's thresholds. A row's byte is the number
  of those thresholds that are below its value, or 255 if the value is missing.
- A category column covers up to eight tests of a categorical column. Each bit of a row's byte is
  set if one of those tests sends the row right.

Every test then has the same form: a row goes right if ``(byte & mask) + shift > cut``.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import starts_of
from treelearn._model.forest import Forest, NodeKind
from treelearn._model.predict.patterns import find_patterns

# A leaf's number must fit in a byte, which allows this many nodes.
_MAX_NODES = 511
# Every test is applied to every row, so the trees that are not oblivious must be small on average.
_MAX_MEAN_NODES = 255
# Counts run from 0 to 254, which leaves 255 for missing.
_THRESHOLDS_PER_BYTE = 254
_CATEGORY_TESTS_PER_BYTE = 8
_MAX_CATEGORY_BYTES = 1 << 26

# This must match TlByteTest in bytewise.h.
_TEST = np.dtype(
    [("byte_column", np.int32)]
    + [(name, np.uint8) for name in ("node", "right_child", "shift", "mask", "cut")],
    align=True,
)


@dataclass(frozen=True, slots=True)
class ByteLayout:
    """The arrays that `BytewisePredictor` reads. Threshold columns precede category columns.

    Attributes
    ----------
    columns, slot
        `columns` lists the table's tested columns, and byte column i codes ``columns[slot[i]]``.
    edges, n_edges
        These give the sorted thresholds of each threshold column, and how many it has.
    category_bytes, category_start
        These give each category column's map from categories to bytes. A map has a byte for
        missing, one for each category up to the last that a test lists, and one for all others.
    tests, test_start
        These give each tree's tests in order of node. An oblivious tree has only its distinct ones.
    is_oblivious
        This marks the trees that are evaluated by pattern (see `patterns.py`).
    values, value_start
        These give each tree's values by the number of the leaf, or by pattern if it is oblivious.
        Vectors are padded to a multiple of four elements.
    """

    columns: NDArray[np.int32]
    slot: NDArray[np.int32]
    edges: NDArray[np.float64]
    n_edges: NDArray[np.int32]
    category_bytes: NDArray[np.uint8]
    category_start: NDArray[np.int64]
    tests: NDArray[np.void]
    test_start: NDArray[np.int64]
    is_oblivious: NDArray[np.bool_]
    values: NDArray[np.float64]
    value_start: NDArray[np.int64]


def make_byte_layout(forest: Forest) -> ByteLayout | None:
    """Return the layout, or None if the byte-wise predictor cannot handle these trees."""
    inner = np.flatnonzero(~forest.is_leaf)
    n_values, n_nodes = forest.value.shape[1], forest.n_nodes.max()
    if not len(inner) or n_nodes > _MAX_NODES or not _is_binary(forest, inner):
        return None
    patterns = find_patterns(forest)
    is_too_large = (forest.n_nodes[~patterns.is_oblivious] - _MAX_MEAN_NODES).sum() > 0
    if is_too_large or (n_values > 1 and forest.first_output.any()):
        return None
    roots = forest.roots()
    numbers, right_children = _number_nodes(forest, inner)
    inner, tests = patterns.tests, np.zeros(len(patterns.tests), _TEST)
    tests["node"], tests["right_child"] = numbers[inner], numbers[right_children[inner]]

    is_numeric = forest.kind[inner] == NodeKind.THRESHOLD
    numeric_tests, category_tests = tests[is_numeric], tests[~is_numeric]
    numeric_columns, edges, n_edges = _code_thresholds(forest, inner[is_numeric], numeric_tests)
    category_columns, category_start = _code_categories(forest, inner[~is_numeric], category_tests)
    if category_start[-1] > _MAX_CATEGORY_BYTES:
        return None
    category_bytes = _fill_category_bytes(
        forest, inner[~is_numeric], category_tests, category_start
    )
    category_tests["byte_column"] += len(n_edges)
    tests[is_numeric], tests[~is_numeric] = numeric_tests, category_tests

    columns, slot = np.unique(np.r_[numeric_columns, category_columns], return_inverse=True)
    test_start = np.searchsorted(inner, roots).astype(np.int64)
    values = np.zeros((len(patterns.nodes), 1 if n_values == 1 else -(-n_values // 4) * 4))
    ends = patterns.nodes.copy()
    leaves = np.flatnonzero(forest.is_leaf & ~patterns.is_oblivious.repeat(forest.n_nodes))
    ends[patterns.start[:-1].repeat(forest.n_nodes)[leaves] + numbers[leaves]] = leaves
    values[:, :n_values] = forest.value[ends]
    return ByteLayout(
        columns,
        slot.astype(np.int32),
        edges,
        n_edges,
        category_bytes,
        category_start,
        tests,
        test_start,
        patterns.is_oblivious,
        values,
        patterns.start,
    )


def _is_binary(forest: Forest, inner: NDArray[np.intp]) -> bool:
    """Return whether every split is two-way, by threshold or categories, and divides no row."""
    return bool(
        (forest.n_children[inner] == 2).all()
        and (forest.kind <= NodeKind.CATEGORIES).all()
        and (forest.missing_child >= 0).all()
        and (forest.default_child >= 0).all()
    )


def _number_nodes(
    forest: Forest, inner: NDArray[np.intp]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return each node's number within its tree, and the index of each inner node's right child.

    A left child has its parent's number, so a tree needs only as many numbers as it has leaves.
    """
    roots, nodes = forest.roots()[:-1].repeat(forest.n_nodes), np.arange(len(forest.kind))
    left_children, origins = roots + forest.first_child, nodes.copy()
    origins[left_children[inner]] = inner
    # Each pass doubles the number of left branches that are followed upwards.
    while ((further := origins[origins]) != origins).any():
        origins = further
    # Children come in pairs, so the right ones are at the even positions.
    return (origins - roots) // 2, left_children + 1


def _assign_byte_columns(
    columns: NDArray[np.int32], capacity: int
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int32]]:
    """Divide each column's thresholds or tests among byte columns that hold `capacity` of them.

    `columns` gives each item's column, and must be sorted. The result is each item's byte column,
    each item's position within that, and the column of the table that each byte column codes.
    """
    position = (np.arange(len(columns)) - np.searchsorted(columns, columns)) % capacity
    return np.cumsum(position == 0) - 1, position, columns[position == 0]


def _code_thresholds(
    forest: Forest, nodes: NDArray[np.intp], tests: NDArray[np.void]
) -> tuple[NDArray[np.int32], NDArray[np.float64], NDArray[np.int32]]:
    """Fill in `tests`, and return the threshold columns' sources, thresholds and their counts."""
    values, value_of_node = np.unique(forest.threshold[nodes], return_inverse=True)
    pairs, pair_of_node = np.unique(
        forest.column[nodes].astype(np.int64) << 32 | value_of_node, return_inverse=True
    )
    columns = (pairs >> 32).astype(np.int32)
    byte_column, position, sources = _assign_byte_columns(columns, _THRESHOLDS_PER_BYTE)
    # A missing value is the byte 255, which is right of every cut. To send it left, the test adds
    # 1 to the byte and to the cut, so that 255 wraps round to 0.
    tests["shift"] = forest.missing_child[nodes] == 0
    tests["byte_column"], tests["mask"] = byte_column[pair_of_node], 0xFF
    tests["cut"] = position[pair_of_node] + tests["shift"]
    return sources, values[pairs & 0xFFFFFFFF], np.bincount(byte_column).astype(np.int32)


def _code_categories(
    forest: Forest, nodes: NDArray[np.intp], tests: NDArray[np.void]
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Fill in `tests`, and return the category columns' sources and the starts of their maps."""
    order = np.argsort(forest.column[nodes], kind="stable")
    byte_column, position, sources = _assign_byte_columns(
        forest.column[nodes[order]], _CATEGORY_TESTS_PER_BYTE
    )
    tests["byte_column"][order], tests["mask"][order] = byte_column, 1 << position
    # All the maps of one column have the same length, so a row's position is found only once.
    last_category = np.full(forest.column.max() + 1, -1)
    np.maximum.at(last_category, forest.column.repeat(forest.n_keys), forest.key.astype(np.int64))
    return sources, starts_of(last_category[sources] + 3)


def _fill_category_bytes(
    forest: Forest, nodes: NDArray[np.intp], tests: NDArray[np.void], start: NDArray[np.int64]
) -> NDArray[np.uint8]:
    """Return the maps from categories to bytes, one after another."""
    byte_column, bit, default = tests["byte_column"], tests["mask"], forest.default_child[nodes]
    unlisted = np.bincount(byte_column, bit * default).astype(np.uint8)
    category_bytes = unlisted.repeat(np.diff(start))
    # The first byte of each map says where its tests send a missing value.
    category_bytes[start[:-1]] = np.bincount(byte_column, bit * forest.missing_child[nodes])
    test_of_key = np.arange(len(nodes)).repeat(forest.n_keys[nodes])
    is_listed = np.isin(np.arange(len(forest.kind)), nodes).repeat(forest.n_keys)
    flips = bit[test_of_key] * (forest.key_child[is_listed] != default[test_of_key])
    positions = start[byte_column[test_of_key]] + 1 + forest.key[is_listed].astype(np.int64)
    np.bitwise_xor.at(category_bytes, positions, flips)
    return category_bytes
