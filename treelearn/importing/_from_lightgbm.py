"""Read a LightGBM model from its text form.

The text has a header and a block for each tree, all in lines of ``key=value``. A tree's inner nodes
and its leaves are numbered apart, and the child -1 - i is leaf i. A number goes left if it is at
most the threshold, and a category if the test lists it.
"""

import json
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.readers.sources import Source
from treelearn._model.features.missing_range import MissingRange
from treelearn._model.imported_links import SIGMOID, SIGNED_SQUARE, SOFTPLUS
from treelearn._model.links import IDENTITY, LOG, SOFTMAX, Link
from treelearn._model.validation import require
from treelearn.importing._builder import ForeignModel, Tree, check_sizes, check_table
from treelearn.importing._columns import LIGHTGBM
from treelearn.importing._lightgbm_columns import list_categorical, read_encodings
from treelearn.importing._objectives import find_task
from treelearn.importing._values import Floats, Integers, UnsupportedModelError

_CLASSIFIERS = {"binary": SIGMOID, "multiclass": SOFTMAX, "multiclassova": SIGMOID}
_LINKS: dict[str, Link] = {
    **_CLASSIFIERS,
    "cross_entropy": SIGMOID,
    "cross_entropy_lambda": SOFTPLUS,
    **dict.fromkeys(["gamma", "poisson", "tweedie"], LOG),
    **dict.fromkeys(["fair", "huber", "mape", "quantile", "regression", "regression_l1"], IDENTITY),
    **dict.fromkeys(["custom", "lambdarank", "rank_xendcg"], IDENTITY),
}
# LightGBM reads every number in (_BELOW_ZERO, _ZERO] as 0.
_ZERO = float(np.float32(1e-35))
_BELOW_ZERO = math.nextafter(-_ZERO, -math.inf)
# These are the bits of a node's decision type.
_IS_CATEGORICAL, _DEFAULT_IS_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8


def read_fitted(fitted: Any, table: Source | None) -> ForeignModel:
    """Read a ``Booster``, or one of the scikit-learn wrappers, up to its best iteration."""
    wrapper = None if hasattr(fitted, "model_to_string") else fitted
    booster = fitted if wrapper is None else wrapper.booster_
    return read_text(booster.model_to_string(), table, wrapper)


def read_text(text: str, table: Source | None, wrapper: Any = None) -> ForeignModel:
    """Read the text of a model's file."""
    body, _, footer = text.replace("\r\n", "\n").partition("\nend of trees")
    # Only the Python package adds the last line, which has the names of the categories.
    _, has_lists, last_line = footer.rpartition("\npandas_categorical:")
    if not has_lists and not footer.rstrip().endswith("\nend of parameters"):
        raise ValueError("it is truncated")
    header, *blocks = map(_read_lines, body.split("\nTree="))
    n_columns, n_outputs = int(header["max_feature_idx"]) + 1, int(header["num_tree_per_iteration"])
    check_sizes(n_columns, n_outputs)
    check_table(table, n_columns)
    names, summaries = header["feature_names"].split(" "), header["feature_infos"].split(" ")
    require(len(names) == len(summaries) == n_columns, "the names of the columns")
    n_listed = len(header["tree_sizes"].split()) if "tree_sizes" in header else len(blocks)
    require(len(blocks) == n_listed and n_listed % n_outputs == 0, "the number of trees")

    objective, *words = header.get("objective", "custom").split()
    if objective not in _LINKS:
        raise UnsupportedModelError(f"the objective {objective!r} is unknown")
    options = dict(word.partition(":")[::2] for word in words)
    link = _LINKS[objective]
    link, classes = find_task(
        objective,
        SIGNED_SQUARE if "sqrt" in options and link is IDENTITY else link,
        objective in _CLASSIFIERS,
        n_outputs,
        wrapper,
        float(options.get("sigmoid", 1)),
    )

    masked: dict[int, int] = {}
    trees = [_read_tree(block, n_columns, masked) for block in blocks]
    for index, tree in enumerate(trees):
        tree.output = index % n_outputs
        if "average_output" in header:
            tree.value /= len(trees) // n_outputs
    lists = (json.loads(last_line) if has_lists else None) or []
    return ForeignModel(
        LIGHTGBM,
        n_columns,
        _restore_names(names, table),
        trees,
        np.zeros(n_outputs),
        link,
        classes,
        read_encodings(summaries, lists, list_categorical(footer), trees, table),
        [MissingRange(column, _BELOW_ZERO, _ZERO) for column in masked],
    )


def _read_lines(block: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in block.split("\n"))


def _restore_names(names: list[str], table: Source | None) -> list[str] | None:
    """Return the names of the columns, with their spaces if the table shows where those were."""
    if names == [f"Column_{index}" for index in range(len(names))]:
        return None
    labels = list(map(str, table.labels or ())) if table else []
    return labels if [label.replace(" ", "_") for label in labels] == names else names


def _read_tree(block: dict[str, str], n_columns: int, masked: dict[int, int]) -> Tree:
    """Return a tree whose leaves follow its inner nodes.

    A node that takes 0 as missing tests a derived column. `masked` collects those, by their source.
    """
    if block.get("is_linear", "0") != "0":
        raise UnsupportedModelError("its leaves hold linear models (linear_tree=True)")

    def floats(key: str) -> Floats:
        return np.array(list(map(float, block.get(key, "").split())), np.float64)

    def integers(key: str) -> Integers:
        return np.array(list(map(int, block.get(key, "").split())), np.int64)

    values, decision = floats("leaf_value"), integers("decision_type")
    n_leaves, n_inner = len(values), len(decision)
    require(int(block["num_leaves"]) == n_leaves == n_inner + 1, "the sizes of the trees")

    def pad(of_inner_nodes: NDArray[Any], filler: Any = 0) -> NDArray[Any]:
        return np.append(of_inner_nodes, np.full(n_leaves, filler, of_inner_nodes.dtype))

    def children(key: str) -> Integers:
        found = integers(key)
        require((found < n_inner) & (found >= -n_leaves), "the children")
        return pad(np.where(found < 0, n_inner + ~found, found), -1)

    column, threshold = integers("split_feature"), floats("threshold")
    require((column >= 0) & (column < n_columns), "the columns")
    is_categorical = decision & _IS_CATEGORICAL > 0
    categories = _read_categories(
        np.flatnonzero(is_categorical),
        threshold,
        integers("cat_boundaries"),
        integers("cat_threshold"),
    )
    zero_goes_left = threshold >= 0
    has_default = decision & (_ZERO_IS_MISSING | _NAN_IS_MISSING) > 0
    missing_goes_left = np.where(has_default, decision & _DEFAULT_IS_LEFT > 0, zero_goes_left)
    moves_zero = (decision & _ZERO_IS_MISSING > 0) & (missing_goes_left != zero_goes_left)
    for node in np.flatnonzero(moves_zero & ~is_categorical).tolist():
        column[node] = masked.setdefault(int(column[node]), n_columns + len(masked))
    near_zero = np.where(zero_goes_left, _ZERO, _BELOW_ZERO)
    counts = floats("leaf_count") if n_inner or block.get("leaf_count") else np.ones(1)
    return Tree(
        left=children("left_child"),
        right=children("right_child"),
        column=pad(column),
        threshold=pad(np.where(np.abs(threshold) <= _ZERO, near_zero, threshold)),
        missing_goes_left=pad(missing_goes_left & ~is_categorical),
        weight=np.append(floats("internal_count"), counts),
        value=np.append(np.zeros(n_inner), values)[:, None],
        leaf_number=np.arange(-n_inner, n_leaves),
        gain=pad(floats("split_gain")),
        categories=categories,
    )


def _read_categories(
    nodes: Integers, threshold: Floats, starts: Integers, words: Integers
) -> dict[int, Integers]:
    """Return the codes that each node lists. Its threshold is the index of a set of bits."""
    indices = list(map(int, threshold[nodes].tolist()))
    require(sorted(indices) == list(range(len(starts) - 1)), "the tests of categories")
    require(np.diff(starts, prepend=0, append=len(words)) >= 0, "the tests of categories")
    bits = np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little").reshape(-1, 32)
    return {
        node: np.flatnonzero(bits[starts[index] : starts[index + 1]])
        for node, index in zip(nodes.tolist(), indices, strict=True)
    }
