"""Read the parts of a CatBoost model from the document that ``format="json"`` writes."""

from typing import Any

import numpy as np

from treelearn._model.validation import require
from treelearn.importing._catboost_parts import (
    EMPTY_KEY,
    CatBoostParts,
    CatBoostTree,
    CountTable,
    Ctr,
    Feature,
    Projection,
    expand_oblivious,
    refuse_other_features,
)
from treelearn.importing._values import UnsupportedModelError, as_floats, as_integers


def read_catboost_json(document: Any) -> CatBoostParts:
    features = document["features_info"]
    refuse_other_features(features.get("text_features"), features.get("embedding_features"))
    numeric, categorical = (
        features.get(f"{kind}_features", []) for kind in ("float", "categorical")
    )
    if features.get("ctrs"):
        _check_binnings(document.get("model_info", {}).get("params", {}))
    scale, bias = document.get("scale_and_bias", (1, 0))
    if "oblivious_trees" in document:
        trees = list(map(_read_oblivious_tree, document["oblivious_trees"]))
    else:
        trees = list(map(_read_nested_tree, document["trees"]))
    return CatBoostParts(
        document.get("model_info", {}),
        list(map(_read_feature, numeric)),
        list(map(_read_feature, categorical)),
        [(at, as_integers(each.get("values", []))) for at, each in enumerate(categorical)],
        list(map(_read_ctr, features.get("ctrs", []))),
        {name: _read_table(table) for name, table in document.get("ctr_data", {}).items()},
        trees,
        float(scale),
        as_floats(bias if isinstance(bias, list) else [bias]),
        [each["value"] for each in features.get("cat_features_hash") or []],
    )


def _check_binnings(params: Any) -> None:
    """Refuse CTRs that differ in how they bin the target, since JSON stores their counts as one."""
    options = params.get("cat_feature_params", {})
    lists = [options.get("simple_ctrs", []), options.get("combinations_ctrs", [])]
    for ctrs in [*lists, *options.get("per_feature_ctrs", {}).values()]:
        binnings = {(each["ctr_type"], str(each.get("target_binarization"))) for each in ctrs}
        if len(binnings) > len(dict(binnings)):
            raise UnsupportedModelError(
                "its JSON mixes up category statistics that bin the target differently. Save it "
                "in the format cbm"
            )


def _read_feature(stored: Any) -> Feature:
    return Feature(
        int(stored["flat_feature_index"]),
        stored.get("feature_id", ""),
        as_floats(stored.get("borders") or []),
        stored.get("nan_value_treatment") == "AsTrue",
    )


def _read_ctr(stored: Any) -> Ctr:
    categories, borders, one_hots = [], [], []
    for part in stored["elements"]:
        if part["combination_element"] == "cat_feature_value":
            categories.append(int(part["cat_feature_index"]))
        elif part["combination_element"] == "float_feature":
            borders.append((int(part["float_feature_index"]), float(part["border"])))
        else:
            one_hots.append((int(part["cat_feature_index"]), int(part["value"])))
    return Ctr(
        Projection(tuple(categories), tuple(borders), tuple(one_hots)),
        stored["ctr_type"],
        stored["identifier"],
        int(stored["target_border_idx"]),
        float(stored["prior_numerator"]),
        float(stored["prior_denomerator"]),
        float(stored["shift"]),
        float(stored["scale"]),
        as_floats(stored["borders"]),
    )


def _read_table(stored: Any) -> CountTable:
    """Read a flat list in which each key, as a text, is followed by its counts."""
    items, stride = list(stored["hash_map"]), int(stored["hash_stride"])
    require(1 < stride <= max(len(items), 2**16), "a table of counts")
    keys = np.array(list(map(int, items[::stride])), np.uint64)
    del items[::stride]
    counts = as_floats(items).reshape(len(keys), stride - 1)
    is_used = keys != EMPTY_KEY
    return CountTable(keys[is_used], counts[is_used], int(stored["counter_denominator"]))


def _read_oblivious_tree(stored: Any) -> CatBoostTree:
    tests = as_integers([split["split_index"] for split in stored["splits"] or []])
    values = as_floats(stored["leaf_values"]).reshape(1 << min(len(tests), 32), -1)
    return expand_oblivious(tests, values, as_floats(stored.get("leaf_weights") or []))


def _read_nested_tree(root: Any) -> CatBoostTree:
    """Read a tree of nested nodes, numbering its leaves from left to right."""
    children, tests, numbers, leaves = list[list[int]](), [], [], list[Any]()
    pending = [(root, [0], 0)]
    while pending:
        node, siblings, side = pending.pop()
        siblings[side] = len(children)
        children.append([-1, -1])
        numbers.append(0 if "split" in node else len(leaves))
        tests.append(node["split"]["split_index"] if "split" in node else 0)
        if "split" in node:
            pending += [(node["right"], children[-1], 1), (node["left"], children[-1], 0)]
        else:
            leaves.append(node)
    values = [each["value"] for each in leaves]
    left, right = np.array(children).T
    return CatBoostTree(
        left,
        right,
        as_integers(tests),
        np.array(numbers),
        np.stack([as_floats(each if isinstance(each, list) else [each]) for each in values]),
        as_floats([each["weight"] for each in leaves if "weight" in each]),
    )
