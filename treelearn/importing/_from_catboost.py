"""Read a CatBoost model, given its parts.

CatBoost rounds each number to float32, and sends it right if it is above the border. It knows a
category only by its hash, and tests either one hash or a statistic of the category (a CTR).
"""

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import Encoding, NumericEncoding
from treelearn._data.readers.sources import Source, SparseSource
from treelearn._data.schema import Schema
from treelearn._model.features.derived import DerivedColumns
from treelearn._model.features.hashed_lookups import HashedLookup
from treelearn._model.imported_links import MEAN_AND_VARIANCE, SIGMOID
from treelearn._model.links import IDENTITY, LOG, LOGISTIC, MULTI_LABEL, SOFTMAX, Link
from treelearn._model.validation import require
from treelearn.importing._builder import ForeignModel, Tree, check_sizes, check_table
from treelearn.importing._catboost_parts import CatBoostParts, CatBoostTree
from treelearn.importing._catboost_statistics import (
    NamedCategories,
    UnnamedError,
    build_hashed_lookups,
    build_one_hot,
)
from treelearn.importing._cbm import read_cbm
from treelearn.importing._columns import CATBOOST
from treelearn.importing._values import (
    Floats,
    Integers,
    UnsupportedModelError,
    last_at_most,
    to_float32,
)

_CLASSIFIERS: dict[str, Link] = {
    **dict.fromkeys(["CrossEntropy", "Focal", "Logloss"], LOGISTIC),
    **dict.fromkeys(["MultiCrossEntropy", "MultiLogloss"], MULTI_LABEL),
    "MultiClass": SOFTMAX,
    "MultiClassOneVsAll": SIGMOID,
}
#: Under any other loss, a regressor or a ranker predicts its raw score.
_REGRESSORS: dict[str, Link] = {
    "Poisson": LOG,
    "Tweedie": LOG,
    "RMSEWithUncertainty": MEAN_AND_VARIANCE,
}
_LACKING = (
    "it knows categories, or combinations of them, that X lacks. Pass the whole training table as "
    "X, or leave X out"
)
_LABEL_TYPES = {"Boolean": bool, "Float": np.float64, "Integer": np.int64, "String": object}


@dataclass
class _Tests:
    """The model's list of tests, which its trees refer to by position."""

    column: Integers
    threshold: Floats
    missing_goes_left: NDArray[np.bool_]
    #: For each test of named categories, this has the codes that go right.
    categories: Mapping[int, Integers]


def read_fitted(fitted: Any, table: Source | None) -> ForeignModel:
    """Read a ``CatBoost`` object or one of its subclasses."""
    if not fitted.is_fitted():
        raise UnsupportedModelError("it is not fitted")
    with tempfile.TemporaryDirectory() as folder:
        fitted.save_model(str(path := Path(folder, "model.cbm")))
        parts = read_cbm(path.read_bytes())
    return read_parts(parts, table, is_classifier=hasattr(fitted, "predict_proba"))


def read_parts(
    parts: CatBoostParts, table: Source | None, *, is_classifier: bool = False
) -> ForeignModel:
    """Read the parts of a model. `is_classifier` says that a custom loss gives log odds."""
    if not parts.trees:
        raise UnsupportedModelError("it has no trees")
    features = sorted([*parts.numeric, *parts.categorical], key=lambda feature: feature.column)
    n_columns, n_outputs = features[-1].column + 1, parts.trees[0].values.shape[1]
    check_sizes(n_columns, n_outputs)
    check_table(table, n_columns)
    columns, names = [each.column for each in features], [each.name for each in features]
    require(columns[0] >= 0 and len(set(columns)) == len(columns), "the columns")
    has_names = len(names) == n_columns and all(names)

    link, classes = _find_task(parts.info, n_outputs, is_classifier)
    encodings, derived, tests = _read_tests(parts, n_columns, names if has_names else None, table)
    return ForeignModel(
        CATBOOST,
        n_columns,
        names if has_names else None,
        [_read_tree(tree, tests, parts.scale) for tree in parts.trees],
        np.broadcast_to(parts.bias, n_outputs).astype(np.float64),
        link,
        classes,
        encodings,
        derived,
    )


def _find_task(
    info: Mapping[str, Any], n_outputs: int, is_classifier: bool
) -> tuple[Link, list[NDArray[Any]]]:
    """Return the model's link and the classes of each output, of which a regressor has none."""

    def read(key: str) -> Any:
        return json.loads(found) if isinstance(found := info.get(key, {}), str) else found

    loss = (read("loss_function") or read("params").get("loss_function", {})).get("type")
    labels = read("class_params") or read("multiclass_params")
    if loss not in _CLASSIFIERS and not is_classifier and not labels.get("class_names"):
        link = _REGRESSORS.get(loss, IDENTITY)
        require(link is not MEAN_AND_VARIANCE or n_outputs == 2, "the number of outputs")
        return link, []
    link = _CLASSIFIERS.get(loss, LOGISTIC if n_outputs == 1 else SOFTMAX)
    if float(info.get("binclass_probability_threshold", 0.5)) != 0.5:
        raise UnsupportedModelError(
            "it has a probability threshold. Call set_probability_threshold(None), and wrap the "
            "imported model in a FixedThresholdClassifier"
        )
    if link is MULTI_LABEL:
        return link if n_outputs > 1 else LOGISTIC, [np.arange(2)] * n_outputs
    classes, positions = np.arange(max(n_outputs, 2)), labels.get("class_to_label", [])
    if labels.get("classes_count", 0) > len(classes):
        raise UnsupportedModelError("some of its classes_count classes had no training rows")
    if names := labels.get("class_names"):
        dtype = _LABEL_TYPES[labels.get("class_label_type", "String")]
        require(dtype is not object or {type(name) for name in names} == {str}, "the classes")
        if len(names) != len(classes):
            raise UnsupportedModelError(f"it has {len(names)} classes, but scores {len(classes)}")
        if dtype is bool:
            names = [str(name).lower() == "true" for name in names]
        classes = np.array(names, dtype)
    return link, [classes[list(map(int, positions))] if names and positions else classes]


def _read_tests(
    parts: CatBoostParts, n_columns: int, names: Sequence[str] | None, table: Source | None
) -> tuple[dict[int, Encoding], Sequence[DerivedColumns], _Tests]:
    """Return the columns' encodings, the derived columns, and the tests of both."""
    lookups, ctr_positions = build_hashed_lookups(parts)
    require([at >= 0 for at, _ in parts.one_hots], "the one-hot features")
    flags = [
        build_one_hot(parts.categorical[at].column, hashed)
        for at, hashes in parts.one_hots
        for hashed in hashes.tolist()
    ]
    used = {column for each in lookups + flags for column in each.sources}
    encodings: dict[int, Encoding] = {
        each.column: NumericEncoding("hash" if each.column in used else "empty")
        for each in parts.categorical
    }
    schema = Schema(n_columns, None if names is None else tuple(names), dict(encodings))
    for each in lookups + flags:
        each.check(schema)

    # The tests come in runs, each of which is on one column.
    first_flag = n_columns + len(parts.ctrs)
    runs = [(each.column, each.borders, not each.missing_is_high) for each in parts.numeric]
    runs += [(first_flag + at, np.array([0.5]), True) for at in range(len(flags))]
    ctr_columns = (n_columns + ctr_positions).tolist()
    runs += [(at, ctr.borders, True) for at, ctr in zip(ctr_columns, parts.ctrs, strict=True)]
    columns, borders, missing_goes_left = zip(*runs, (0, np.zeros(1), True), strict=True)
    sizes = list(map(len, borders))
    column, thresholds = np.repeat(columns, sizes), to_float32(np.concatenate(borders))
    tests = _Tests(
        column,
        np.where(column < n_columns, last_at_most(thresholds), thresholds),
        np.repeat(missing_goes_left, sizes),
        {},
    )
    try:
        named = _find_names(parts, schema, table, lookups + flags)
        derived, positions = named.restate(lookups), np.flatnonzero(column >= first_flag)
        codes = [named.find_codes(each.parts[0].column, each.parts[0].operand) for each in flags]
    except UnnamedError as error:
        if table is not None:
            raise UnsupportedModelError(str(error) or _LACKING) from None
        return encodings, lookups + flags, tests
    tests.column[positions] = [each.sources[0] for each in flags]
    tests.categories = dict(zip(positions.tolist(), codes, strict=True))
    return encodings | named.encodings, derived, tests


def _find_names(
    parts: CatBoostParts, schema: Schema, table: Source | None, lookups: list[HashedLookup]
) -> NamedCategories:
    if isinstance(table, SparseSource) and lookups:
        raise UnsupportedModelError("X must be dense to give the names of its categories")
    if table is not None:
        return NamedCategories.from_table(table, schema)
    if not parts.names:
        raise UnnamedError
    return NamedCategories.from_texts(parts.names, schema, lookups)


def _read_tree(tree: CatBoostTree, tests: _Tests, scale: float) -> Tree:
    is_inner = tree.left >= 0
    # The list of tests ends with a spare one, so that a model without any can be indexed too.
    require(~is_inner | ((tree.test >= 0) & (tree.test < len(tests.column) - 1)), "the tests")
    require((tree.leaf >= 0).all() and len(tree.left) <= 4 * len(tree.values), "the leaves")
    test = np.where(is_inner, tree.test, -1)
    weights = tree.weights if len(tree.weights) else np.ones(len(tree.values))
    listed = enumerate(test.tolist()) if tests.categories else ()
    return Tree(
        left=tree.left,
        right=tree.right,
        column=tests.column[test],
        threshold=tests.threshold[test],
        missing_goes_left=tests.missing_goes_left[test],
        weight=np.where(is_inner, np.nan, weights[tree.leaf]),
        value=tree.values[tree.leaf] * scale,
        leaf_number=tree.leaf,
        categories={node: tests.categories[at] for node, at in listed if at in tests.categories},
        listed_go_left=False,
    )
