"""Read an XGBoost model, whose JSON and UBJSON files hold the same document.

XGBoost rounds each number to float32, and sends it left if it is below the threshold. A test of
categories lists those that go right, and sends all others left.
"""

import json
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import logit

from treelearn._data.encodings import Encoding
from treelearn._data.readers.sources import Source
from treelearn._model.features.missing_range import MissingRange
from treelearn._model.imported_links import HINGE, SIGMOID
from treelearn._model.links import IDENTITY, LOG, SOFTMAX, Link
from treelearn._model.validation import require
from treelearn.importing._builder import ForeignModel, Tree, check_sizes, check_table
from treelearn.importing._columns import XGBOOST, encode_codes, encode_names, list_declared
from treelearn.importing._objectives import find_task
from treelearn.importing._ubjson import decode_ubjson
from treelearn.importing._values import (
    Floats,
    UnsupportedModelError,
    as_floats,
    as_integers,
    last_at_most,
    last_below,
    to_float32,
)

_CLASSIFIERS = {
    "binary:logistic": SIGMOID,
    "binary:hinge": HINGE,
    "multi:softmax": SOFTMAX,
    "multi:softprob": SOFTMAX,
}
_LINKS: dict[str, Link] = {
    **_CLASSIFIERS,
    "reg:logistic": SIGMOID,
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie"], LOG),
    **dict.fromkeys(["survival:aft", "survival:cox"], LOG),
    **dict.fromkeys(["binary:logitraw", "rank:map", "rank:ndcg", "rank:pairwise"], IDENTITY),
    **dict.fromkeys(["reg:linear", "reg:squarederror", "reg:squaredlogerror"], IDENTITY),
    **dict.fromkeys(["reg:absoluteerror", "reg:pseudohubererror", "reg:quantileerror"], IDENTITY),
}


def read_fitted(fitted: Any, table: Source | None) -> ForeignModel:
    """Read a ``Booster``, or one of the scikit-learn wrappers."""
    wrapper = fitted if hasattr(fitted, "get_booster") else None
    booster = fitted if wrapper is None else wrapper.get_booster()
    document = decode_ubjson(bytes(booster.save_raw("ubj")))
    if wrapper is None:
        # A Booster predicts with all of its rounds, even after early stopping.
        document["learner"]["attributes"] = {}
    return read_document(document, table, wrapper)


def read_document(document: Any, table: Source | None, wrapper: Any = None) -> ForeignModel:
    """Read a decoded file. If a wrapper saved it, it predicts as that wrapper does."""
    learner = document["learner"]
    sizes, booster = learner["learner_model_param"], learner["gradient_booster"]
    if booster["name"] not in ("gbtree", "dart"):
        raise UnsupportedModelError(f"its booster is {booster['name']!r}, which has no trees")
    if (objective := learner["objective"]["name"]) not in _LINKS:
        raise UnsupportedModelError(f"the objective {objective!r} is unknown")
    n_columns = int(sizes["num_feature"])
    n_outputs = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)))
    check_sizes(n_columns, n_outputs)
    check_table(table, n_columns)

    holder = booster.get("gbtree", booster)
    model, attributes = holder["model"], learner.get("attributes", {})
    stored, outputs = model["trees"], as_integers(model["tree_info"]).tolist()
    weights = next(
        (each["weight_drop"] for each in (booster, holder, model) if "weight_drop" in each),
        np.ones(len(stored)),
    )
    parts = zip(stored, outputs, to_float32(as_floats(weights)).tolist(), strict=True)
    trees = [_read_tree(*each) for each in parts]
    if "best_iteration" in attributes and (wrapper is not None or "scikit_learn" in attributes):
        trees = trees[: _count_trees(model, int(attributes["best_iteration"]) + 1, n_outputs)]

    classifies = objective in _CLASSIFIERS
    if _LINKS[objective] is SIGMOID and "scikit_learn" in attributes:
        saved_by = json.loads(attributes["scikit_learn"]).get("_estimator_type")
        classifies = classifies if saved_by is None else saved_by == "classifier"
    link, classes = find_task(objective, _LINKS[objective], classifies, n_outputs, wrapper)
    encodings = _read_encodings(learner, model, trees, table)
    return ForeignModel(
        XGBOOST,
        n_columns,
        learner.get("feature_names") or None,
        trees,
        _read_base(sizes["base_score"], _LINKS[objective], n_outputs),
        link,
        classes,
        encodings,
        _mask_missing(getattr(wrapper, "missing", None), trees, n_columns),
    )


def _count_trees(model: Any, n_rounds: int, n_outputs: int) -> int:
    """Return the number of trees in the first rounds."""
    require(n_rounds > 0, "the best iteration")
    if "iteration_indptr" in model:
        return max(int(model["iteration_indptr"][n_rounds]), 0)
    return n_rounds * n_outputs * max(int(model["gbtree_model_param"]["num_parallel_tree"]), 0)


def _read_base(text: str, link: Link, n_outputs: int) -> Floats:
    """Return the starting raw scores. The file has them on the scale of the prediction."""
    base = to_float32([float(each) for each in text.strip("[]").split(",")]).astype(np.float64)
    with np.errstate(all="ignore"):
        base = logit(base) if link is SIGMOID else np.log(base) if link is LOG else base
    return np.broadcast_to(base, n_outputs).copy()


def _read_tree(stored: Any, output: int, weight: float) -> Tree:
    left, right = as_integers(stored["left_children"]), as_integers(stored["right_children"])
    conditions = to_float32(as_floats(stored["split_conditions"]))
    value = conditions[:, None]
    if (width := int(stored["tree_param"].get("size_leaf_vector", 1))) > 1:
        if "leaf_weights" not in stored or "sum_hessian" not in stored:
            raise UnsupportedModelError(
                "it has multi_output_tree leaves in an older form, which lacks the nodes' weights"
            )
        vectors = to_float32(as_floats(stored["leaf_weights"])).reshape(-1, width)
        require(len(left) <= 2 * len(vectors), "the leaves' values")
        value = vectors[np.where(left < 0, right, 0)]

    codes, categories = as_integers(stored.get("categories", [])), {}
    nodes, starts, sizes = (
        as_integers(stored.get(f"categories_{key}", [])).tolist()
        for key in ("nodes", "segments", "sizes")
    )
    require(min(sizes, default=0) >= 0 and sum(sizes) <= len(codes), "the tests of categories")
    for node, start, size in zip(nodes, starts, sizes, strict=True):
        categories[node] = codes[start : start + size]

    # Nothing is below minus infinity. With its children swapped, such a test sends all left.
    is_swapped = (conditions == -np.inf) & (left >= 0)
    return Tree(
        left=np.where(is_swapped, right, left),
        right=np.where(is_swapped, left, right),
        column=as_integers(stored["split_indices"]),
        threshold=np.where(is_swapped, np.inf, last_below(conditions)),
        missing_goes_left=as_integers(stored["default_left"]).astype(bool) ^ is_swapped,
        weight=as_floats(stored["sum_hessian"]),
        value=value.astype(np.float64) * weight,
        leaf_number=np.arange(len(left)),
        gain=as_floats(stored["loss_changes"]),
        categories=categories,
        listed_go_left=False,
        output=output,
    )


def _read_encodings(
    learner: Any, model: Any, trees: list[Tree], table: Source | None
) -> dict[int, Encoding]:
    """Return the encoding of each categorical column."""
    tested = defaultdict(list)
    for tree in trees:
        for node, codes in tree.categories.items():
            if tree.left[node] >= 0:
                tested[int(tree.column[node])].append(codes)
    declared = [at for at, kind in enumerate(learner.get("feature_types", ())) if kind == "c"]
    stored, encodings = model.get("cats", {}).get("enc"), dict[int, Encoding]()
    for index in sorted({*declared, *tested}):
        require(0 <= index < int(learner["learner_model_param"]["num_feature"]), "the columns")
        names = _read_names(stored[index]) if stored else []
        if not names and (given := list_declared(table, index)) is not None:
            names = given
        if names is None:
            raise UnsupportedModelError(
                f"XGBoost does not store the categories of column {index} whole, since they are "
                "not ASCII. Pass the training table as X, with its categorical types"
            )
        encoding = encode_names(names) if names else encode_codes(tested[index])
        encodings[index] = replace(encoding, codes_unseen=True)
    return encodings


def _read_names(stored: Any) -> list[Any] | None:
    """Return the names of a column's categories, or None if XGBoost has cut them short."""
    values = as_integers(stored["values"])
    if "offsets" not in stored:
        return values.tolist()
    if ((values < 0) | (values > 127)).any():
        return None
    text, offsets = values.astype(np.uint8).tobytes().decode(), as_integers(stored["offsets"])
    require(np.diff(offsets, prepend=0) >= 0, "the names of the categories")
    return [text[start:stop] for start, stop in pairwise(offsets.tolist())]


def _mask_missing(missing: float | None, trees: list[Tree], n_columns: int) -> list[MissingRange]:
    """Make the trees test derived columns, in which the wrapper's `missing` number is missing."""
    if missing is None or np.isnan(missing):
        return []
    if any(tree.categories for tree in trees):
        raise UnsupportedModelError(f"it has both categories and missing={missing}")
    marker = to_float32([missing])
    above, at_most = float(last_below(marker)[0]), float(last_at_most(marker)[0])
    tested = np.unique(np.concatenate([tree.column[tree.left >= 0] for tree in trees]))
    for tree in trees:
        tree.column = n_columns + tested.searchsorted(tree.column)
    return [MissingRange(column, above, at_most) for column in tested.tolist()]
