"""Lay out binary trees for the byte-wise predictor.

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
from treelearn._model.predict.patterns import TESTS_PER_BYTE, find_patterns
from treelearn._model.predict.pieces import cut_into_pieces
from treelearn._runtime.thread_pool import simd_level

# Every test is applied to every row, so the trees must have few on average. The wider the vector
# instructions are, the more tests cost no more than following each row's path.
_MAX_MEAN_TESTS = {"avx512": 512, "avx2": 256}.get(simd_level(), 128)
# Every piece of a tree adds a whole vector of values, so trees of long vectors are not cut.
_MAX_CUT_VALUES = 8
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
    float32_trees, float32_start
        These give each threshold column's search tree (see `byte_codes.h`). The start is -1 for a
        column whose thresholds float32 cannot tell apart.
    category_bytes, category_start
        These give each category column's map from categories to bytes. A map has a byte for
        missing, one for each category up to the last that a test lists, and one for all others.
    tree
        This gives the tree of each piece (see `pieces.py`). Most trees are one piece.
    tests, test_start
        These give each piece's tests in order of node. An oblivious one has only its distinct ones.
    is_oblivious
        This marks the pieces that are evaluated by pattern (see `patterns.py`).
    values, value_start
        These give each piece's values by the number of the leaf, or by pattern if it is oblivious.
        Vectors are padded to a multiple of four elements.
    """

    columns: NDArray[np.int32]
    slot: NDArray[np.int32]
    edges: NDArray[np.float64]
    n_edges: NDArray[np.int32]
    float32_trees: NDArray[np.float32]
    float32_start: NDArray[np.int64]
    category_bytes: NDArray[np.uint8]
    category_start: NDArray[np.int64]
    tree: NDArray[np.int64]
    tests: NDArray[np.void]
    test_start: NDArray[np.int64]
    is_oblivious: NDArray[np.bool_]
    values: NDArray[np.float64]
    value_start: NDArray[np.int64]


def make_byte_layout(forest: Forest) -> ByteLayout | None:
    """Return the layout, or None if the byte-wise predictor cannot handle these trees."""
    inner = np.flatnonzero(~forest.is_leaf)
    n_values = forest.value.shape[1]
    # Finding patterns takes long in large trees, which may be oblivious only if they are complete.
    are_complete = not (forest.n_nodes & (forest.n_nodes + 1)).any()
    is_too_large = len(inner) > _MAX_MEAN_TESTS * forest.n_trees and not are_complete
    if not len(inner) or is_too_large or not _is_binary(forest, inner):
        return None
    if n_values > 1 and forest.first_output.any():
        return None
    patterns = find_patterns(forest, 2 * TESTS_PER_BYTE)
    if len(patterns.tests) > _MAX_MEAN_TESTS * forest.n_trees:
        return None
    pieces = cut_into_pieces(forest, patterns)
    if pieces is None or (len(pieces.tree) > forest.n_trees and n_values > _MAX_CUT_VALUES):
        return None
    inner, tests = patterns.tests, np.zeros(len(patterns.tests), _TEST)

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
    tests = tests[inner.searchsorted(pieces.tests)]
    tests["node"], tests["right_child"] = pieces.number, pieces.right_child
    values = np.zeros((len(pieces.nodes), 1 if n_values == 1 else -(-n_values // 4) * 4))
    values[:, :n_values] = forest.value[pieces.nodes.clip(min=0)]
    values[pieces.nodes < 0] = 0
    return ByteLayout(
        columns,
        slot.astype(np.int32),
        edges,
        n_edges,
        *_build_float32_trees(edges, n_edges),
        category_bytes,
        category_start,
        pieces.tree,
        tests,
        pieces.test_start,
        patterns.is_oblivious[pieces.tree],
        values,
        pieces.start,
    )


def _is_binary(forest: Forest, inner: NDArray[np.intp]) -> bool:
    """Return whether every split is two-way, by threshold or categories, and divides no row."""
    return bool(
        (forest.n_children[inner] == 2).all()
        and (forest.kind <= NodeKind.CATEGORIES).all()
        and (forest.missing_child >= 0).all()
        and (forest.default_child >= 0).all()
    )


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


def _build_float32_trees(
    edges: NDArray[np.float64], n_edges: NDArray[np.int32]
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Return the search trees of the threshold columns, and where each starts."""
    with np.errstate(over="ignore"):
        rounded = edges.astype(np.float32)
    owner = np.arange(len(n_edges)).repeat(n_edges)
    sizes = 1 << np.frexp(n_edges)[1].astype(np.int64)
    start, rank = starts_of(sizes), np.arange(1, len(edges) + 1) - starts_of(n_edges)[owner]
    # The kernel loads sixteen numbers from any depth. A rank's lowest set bit gives its depth.
    trees = np.full(start[-1] + 16, np.inf, np.float32)
    trees[start[owner] + (sizes[owner] + rank) // (2 * (rank & -rank))] = rounded
    # A process may be set to round subnormal numbers to 0, which would change their order.
    is_unsafe = (rounded != 0) & (np.abs(rounded) < np.finfo(np.float32).tiny)
    is_unsafe[1:] |= (rounded[1:] == rounded[:-1]) & (rank[1:] > 1)
    start[owner[is_unsafe]] = -1
    return trees, start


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
