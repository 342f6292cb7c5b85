"""Turn a reader's description of a model into a checked treelearn estimator.

Nothing that a reader found is trusted. The nodes are renumbered only once they are known to form
trees, and the finished estimator passes the same checks as one that `load` reads.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import CategoricalEncoding, Encoding
from treelearn._data.labels import Labels
from treelearn._data.limits import MAX_CLASSES, MAX_COLUMNS, check_limit
from treelearn._data.ranks.ranks import starts_of
from treelearn._data.readers.sources import Source
from treelearn._data.schema import Schema
from treelearn._model.features.derived import DerivedColumns
from treelearn._model.forest import Forest, NodeKind
from treelearn._model.links import IDENTITY, Link
from treelearn._model.model import Model
from treelearn._model.validation import require
from treelearn._storage.checks import check_estimator
from treelearn.importing._columns import SKLEARN, translate_codes
from treelearn.importing._estimators import Imported, ImportedClassifier, ImportedRegressor
from treelearn.importing._values import Floats, Integers, UnsupportedModelError

MAX_DEPTH = 10_000


@dataclass
class Tree:
    """A binary tree whose root is node 0. Its other nodes may be in any order, or unreachable."""

    #: These are each node's children, or -1 at a leaf.
    left: Integers
    right: Integers
    column: Integers
    #: A number goes left if it is at most this, as a float64.
    threshold: Floats
    missing_goes_left: NDArray[np.bool_]
    #: An inner node whose weight is NaN takes the sum of its children's.
    weight: Floats
    #: Each leaf has a row of values. The rows of the other nodes are ignored.
    value: Floats
    #: This is the number by which the library knows each leaf.
    leaf_number: Integers
    #: Without gains, a split's gain is taken to be the variance of the values that it explains.
    gain: Floats | None = None
    impurity: Floats | None = None
    #: For each node that tests categories, this lists the library's codes of those on one side.
    categories: Mapping[int, Integers] = field(default_factory=dict)
    listed_go_left: bool = True
    output: int = 0


@dataclass
class ForeignModel:
    """Another library's model, which predicts ``link(base + the sum of the trees' values)``."""

    library: str
    n_columns: int
    names: Sequence[str] | None
    trees: Sequence[Tree]
    base: Floats
    link: Link = IDENTITY
    #: These are the labels of each output. A regressor has none.
    classes: Sequence[NDArray[Any]] = ()
    encodings: Mapping[int, Encoding] = field(default_factory=dict)
    derived: Sequence[DerivedColumns] = ()
    #: Whether the prediction is the mean of the trees, each of which predicts by itself.
    is_average: bool = False


def check_sizes(n_columns: int, n_outputs: int) -> None:
    """Refuse the sizes that a file states, before anything is allocated for them."""
    require(n_columns > 0 and n_outputs > 0, "the numbers of columns and outputs")
    check_limit(n_columns, MAX_COLUMNS, "It", "columns")
    check_limit(n_outputs, MAX_CLASSES, "It", "outputs")


def check_table(table: Source | None, n_columns: int) -> None:
    """Refuse a training table that cannot be the model's."""
    if table is not None and table.shape[1] != n_columns:
        raise UnsupportedModelError(f"it has {n_columns} columns, but X has {table.shape[1]}")


def build_estimator(found: ForeignModel) -> Imported:
    """Return the estimator that predicts as the model does, or raise a ValueError."""
    if not found.trees:
        raise UnsupportedModelError("it has no trees")
    names = None if found.names is None else tuple(found.names)
    positions = None
    # The boosters store pandas' default labels as texts.
    if found.library != SKLEARN and names and names == tuple(map(str, range(found.n_columns))):
        names, positions = None, tuple(range(found.n_columns))
    forest, leaf_numbers = _build_forest(found.trees, found.encodings)
    require(np.isfinite(found.base).all() and np.isfinite(forest.value).all(), "the leaves' values")
    require(np.isfinite(forest.gain), "the gains")
    require(names is None or len(set(names)) == len(names), "the names of the columns")

    estimator = ImportedClassifier() if found.classes else ImportedRegressor()
    estimator._model = Model(
        Schema(found.n_columns, names, dict(found.encodings), positions),
        forest,
        found.base,
        found.link,
        "mean" if found.is_average else "sum",
        derived=tuple(found.derived),
    )
    estimator.library_, estimator._leaf_numbers = found.library, leaf_numbers
    estimator.n_features_in_ = found.n_columns
    if names is not None:
        estimator.feature_names_in_ = np.array(names, dtype=object)
    if found.classes:
        require([len(set(each.tolist())) == len(each) for each in found.classes], "the classes")
        estimator._set_labels(Labels(list(found.classes)))
    check_estimator(estimator)
    return estimator


def _build_forest(
    trees: Sequence[Tree], encodings: Mapping[int, Encoding]
) -> tuple[Forest, NDArray[np.int32]]:
    """Return the trees as a forest, and the library's number for each of its nodes."""
    sizes = np.array([len(tree.left) for tree in trees])
    require(sizes > 0, "the sizes of the trees")
    starts, tree_of = starts_of(sizes), np.arange(len(trees)).repeat(sizes)

    def join(name: str, default: float = np.nan) -> NDArray[Any]:
        arrays = [getattr(tree, name) for tree in trees]
        if arrays[0] is None:
            return np.full(starts[-1], default)
        require(list(map(len, arrays)) == sizes.tolist(), f"the lengths of the trees' {name}")
        return np.concatenate(arrays)

    children = np.column_stack([join("left"), join("right")])
    is_inner = children[:, 0] >= 0
    is_inside = (children > 0) & (children < sizes[tree_of, None])
    require(is_inside[is_inner], "the children")
    children += starts[tree_of, None]
    by_depth = _list_by_depth(starts[:-1], children, is_inner)

    weight, value, gain = join("weight"), join("value"), np.nan_to_num(join("gain"))
    # A custom objective may give XGBoost a negative sum of hessians.
    weight = weight.clip(min=0)
    with np.errstate(all="ignore"):
        for nodes in reversed(by_depth):
            nodes = nodes[is_inner[nodes]]
            sums = weight[children[nodes]].sum(axis=1)
            weight[nodes] = np.where(np.isnan(weight[nodes]), sums, weight[nodes])
            value[nodes], explained = _merge_children(children[nodes], weight, value)
            if trees[0].gain is None:
                gain[nodes] = explained

    # Within each tree the nodes are ordered by depth, which puts siblings side by side.
    order = np.concatenate(by_depth)
    order = order[np.argsort(tree_of[order], kind="stable")]
    n_nodes, position = np.bincount(tree_of[order]), np.full(starts[-1], -1)
    position[order] = np.arange(len(order)) - starts_of(n_nodes)[tree_of[order]]

    column = np.where(is_inner, join("column"), -1)
    require(column[order] < 2**31, "the columns")
    keys = _list_keys(trees, encodings, np.where(position >= 0, column, -1))
    kind = np.where(is_inner, NodeKind.THRESHOLD, NodeKind.LEAF)
    default_child, n_keys = np.zeros((2, starts[-1]), np.int32)
    tested = np.array(list(keys), np.intp)
    kind[tested], n_keys[tested] = NodeKind.CATEGORIES, list(map(len, keys.values()))
    default_child[tested] = np.array([tree.listed_go_left for tree in trees])[tree_of[tested]]
    listed = [keys[node] for node in order[n_keys[order] > 0].tolist()]

    inner = is_inner[order]
    outputs = np.array([tree.output for tree in trees])
    require((outputs >= 0) & (outputs < MAX_CLASSES), "the outputs of the trees")
    forest = Forest(
        n_nodes=n_nodes.astype(np.int64),
        first_output=outputs.astype(np.int32),
        kind=kind[order].astype(np.uint8),
        column=column[order].clip(min=-1).astype(np.int32),
        threshold=np.where(kind == NodeKind.THRESHOLD, join("threshold"), np.nan)[order],
        first_child=(position[children[order, 0] * inner] * inner).astype(np.int32),
        n_children=(2 * inner).astype(np.int32),
        missing_child=(inner & ~join("missing_goes_left")[order]).astype(np.int32),
        default_child=default_child[order],
        n_keys=n_keys[order],
        key=np.concatenate([np.empty(0), *listed]),
        key_child=(1 - default_child[order]).repeat(n_keys[order]),
        weight=weight[order],
        impurity=join("impurity")[order],
        gain=gain[order].clip(0, np.finfo(np.float32).max) * inner,
        value=value[order],
    )
    return forest, join("leaf_number")[order].astype(np.int32)


def _list_keys(
    trees: Sequence[Tree], encodings: Mapping[int, Encoding], column: Integers
) -> dict[int, NDArray[np.integer]]:
    """Return our codes of the categories that each node lists. `column` is -1 where none counts."""
    keys, start = {}, 0
    for tree in trees:
        for node, codes in tree.categories.items():
            if (index := int(column[start + node]) if 0 <= node < len(tree.left) else -1) >= 0:
                if not isinstance(encoding := encodings.get(index), CategoricalEncoding):
                    raise ValueError("it tests the categories of a numeric column")
                keys[start + node] = translate_codes(encoding, codes)
        start += len(tree.left)
    return keys


def _list_by_depth(
    roots: Integers, children: Integers, is_inner: NDArray[np.bool_]
) -> list[Integers]:
    """Return the reachable nodes at each depth, after checking that none has two parents."""
    by_depth, nodes, n_reached = [], roots, 0
    while len(nodes):
        by_depth.append(nodes)
        n_reached += len(nodes)
        require(n_reached <= len(children), "the children")
        if len(by_depth) > MAX_DEPTH + 1:
            raise UnsupportedModelError(f"a tree is deeper than the limit of {MAX_DEPTH:,}")
        nodes = children[nodes[is_inner[nodes]]].ravel()
    require(np.bincount(np.concatenate(by_depth)) <= 1, "the children")
    return by_depth


def _merge_children(children: Integers, weight: Floats, value: Floats) -> tuple[Floats, Floats]:
    """Return the weighted mean of each pair's values, and their weighted squares about it."""
    left, right = children.T
    total = weight[left] + weight[right]
    fraction = np.where(total > 0, weight[right] / total, 0.5)
    step = value[right] - value[left]
    return value[left] + fraction[:, None] * step, weight[left] * fraction * (step**2).sum(axis=1)
