"""Check every index and size of a model that came from a file, before a kernel sees it.

The kernels do not check bounds, so a damaged file must be refused here with a ValueError.
"""

import math
from numbers import Real
from typing import Any, get_args

import numpy as np

from treelearn._base import TreeEstimator
from treelearn._data.column_labels import as_plain_labels
from treelearn._data.encodings import CategoricalEncoding, OrdinalEncoding
from treelearn._data.limits import MAX_COLUMNS, MAX_PATCH_CELLS
from treelearn._data.patches import PatchExtractor
from treelearn._data.readers.columns import Kind
from treelearn._data.sampling.duplicates import KnownRows
from treelearn._data.schema import Schema
from treelearn._model.cascade import Cascade
from treelearn._model.compact_forest import CompactForest
from treelearn._model.features.derived import DerivedColumns
from treelearn._model.features.lookups import LookupModel
from treelearn._model.forest import ALL_CHILDREN, STAY, Forest, NodeKind
from treelearn._model.isolation import IsolationLink
from treelearn._model.leaf_arrays import ModelWithLeafArrays
from treelearn._model.links import MULTI_LABEL, SortingLink
from treelearn._model.model import Model
from treelearn._model.quantile_forest import QuantileModel
from treelearn._model.rules import RuleModel
from treelearn._model.scans import Scans
from treelearn._model.sparse_values import SparseValues
from treelearn._model.survival_forest import SurvivalForestModel
from treelearn._model.validation import count_categories, is_array, is_integer_in, require

# The arrays of a real model unpack to far less than this multiple of its file's size.
_MAX_EXPANSION = 256
# These arrays of a forest have one element for each node. They are listed by dtype.
_NODE_ARRAYS = {
    "u1": ["kind"],
    "i4": ["column", "first_child", "n_children", "missing_child", "default_child", "n_keys"],
    "f8": ["threshold", "weight", "impurity", "gain"],
}
# These estimators, and no others, have a model with arrays in its leaves.
_MODELS_WITH_LEAF_ARRAYS = {
    "QuantileForestRegressor": QuantileModel,
    "RandomSurvivalForest": SurvivalForestModel,
}


def check_packing(state: Any, n_file_bytes: int) -> None:
    """Refuse packed arrays that would unpack to a size out of all proportion to the file."""

    def count_bytes(value: Any) -> int:
        if isinstance(value, list):
            return sum(map(count_bytes, value))
        if not isinstance(value, dict):
            return 0
        if value.get("form") == "repeated":
            require(is_integer_in(value["count"], 0, 2**62), "a packed array")
            return int(value["count"]) * max(value["item"].nbytes, 1)
        if value.get("form") == "table":
            return value["codes"].size * value["items"][:1].nbytes
        if value.get("form") in ("narrow", "bytes"):
            require(value["dtype"] in ("int32", "int64", "float64"), "a packed array")
        # A forest's values take room for every node, however small their packed form is.
        width = _count_values(value["value"]) if isinstance(value.get("value"), list) else 0
        return 8 * width * len(value["kind"] if width else ()) + sum(
            map(count_bytes, value.values())
        )

    require(
        count_bytes(state) <= _MAX_EXPANSION * n_file_bytes + (1 << 28), "the sizes of its arrays"
    )


def _count_values(packed: list[Any]) -> int:
    """Return the number of values of each node, given a forest's packed values."""
    first = packed[0]
    first = first["item" if "item" in first else "items"] if isinstance(first, dict) else first
    return math.prod(first.shape[1:])


def check_estimator(estimator: Any) -> None:
    """Check the model of a loaded estimator, if it is fitted."""
    model, labels = vars(estimator).get("_model"), vars(estimator).get("_labels")
    if model is None:
        return
    found = type(model) if isinstance(model, ModelWithLeafArrays) else None
    require(found is _MODELS_WITH_LEAF_ARRAYS.get(type(estimator).__name__), "the type of model")
    if found is SurvivalForestModel:
        require(is_array(vars(estimator).get("unique_times_"), "f8", None), "the training times")
    if type(estimator).__name__.startswith("Imported"):
        _check_imported(vars(estimator), model)
    is_isolating = isinstance(getattr(model, "link", None), IsolationLink)
    require(is_isolating == (type(estimator).__name__ == "IsolationForest"), "the link")
    if is_isolating:
        require(isinstance(vars(estimator).get("offset_"), Real), "the offset")
    _check_schema(model.schema)
    if labels is not None:
        require(
            [each.ndim == 1 and len(each) > 0 for each in labels.classes] or False, "its labels"
        )
    n_classes = labels.n_classes if labels else ()
    if isinstance(model, Model):
        learners = getattr(estimator, "_learners", [])
        _check_trees(model, n_classes, has_learners=bool(learners))
        if learners:
            _check_learners(learners, model, n_classes)
        if isinstance(model, ModelWithLeafArrays):
            model.check_leaves()
    elif isinstance(model, RuleModel):
        _check_rules(model, sum(n_classes))
    elif isinstance(model, LookupModel):
        _check_encoder(model)
    elif isinstance(model, Cascade):
        _check_cascade(model)
    else:
        _check_scans(model)


def _check_imported(attributes: dict[str, Any], model: Any) -> None:
    require(isinstance(model, Model) and model.combine in ("sum", "mean"), "the type of model")
    require(isinstance(attributes.get("library_"), str), "the name of the library")
    n_nodes = len(model.forest.kind)
    require(is_array(attributes.get("_leaf_numbers"), "i4", n_nodes), "the numbers of the leaves")


def _check_schema(schema: Schema) -> None:
    require(is_integer_in(schema.n_columns, 1, MAX_COLUMNS + 1), "the number of columns")
    if schema.names is not None:
        is_text = all(isinstance(name, str) for name in schema.names)
        require(is_text and len(schema.names) == schema.n_columns, "the names of the columns")
    if (labels := schema.other_labels) is not None:
        is_plain = labels == as_plain_labels(labels)
        require(is_plain and len(labels) == schema.n_columns, "the labels of the columns")
    if (missing := schema.missing_columns) is not None:
        require(is_array(missing, "i4", None), "the columns with missing values")
    for index in schema.text_columns:
        is_sound = is_integer_in(index, 0, schema.n_columns) and index in schema.encodings
        require(is_sound and schema.encodings[index].kind == "empty", "the columns of text")
    for index, encoding in schema.encodings.items():
        if isinstance(encoding, OrdinalEncoding):
            encoding = encoding.categories
            require(encoding.declared_order is not None and len(encoding) > 0, "a column's order")
            require(encoding.codes_unseen is False, "a column's type")
        is_sound = is_integer_in(index, 0, schema.n_columns) and encoding.kind in get_args(Kind)
        require(is_sound and encoding.pairs.ndim == 1, "a column's type")
        is_categorical = isinstance(encoding, CategoricalEncoding)
        flag = getattr(encoding, "matches_loosely" if is_categorical else "is_from_text")
        require(isinstance(flag, bool) and isinstance(schema.parses_text, bool), "a column's type")
        if isinstance(encoding, CategoricalEncoding):
            require([isinstance(text, str) for text in encoding.texts], "a column's categories")
            require(isinstance(encoding.codes_unseen, bool), "a column's type")
            if (order := encoding.declared_order) is not None:
                require(is_array(order, "i4", len(encoding)), "a column's order")
                require(np.sort(order) == np.arange(len(encoding)), "a column's order")


def _check_arrays(forest: Forest) -> None:
    """Check the dtypes and the lengths of a forest's arrays."""
    n_nodes = len(forest.kind)
    for dtype, names in _NODE_ARRAYS.items():
        for name in names:
            require(is_array(getattr(forest, name), dtype, n_nodes), f"the trees' {name}")
    if isinstance(value := forest.value, SparseValues):
        value.check(n_nodes)
    else:
        require(is_array(value, "f8", n_nodes, None) and value.shape[1], "their values")
    if forest.n_rows is not None or forest.needs_float64 is not None:
        require(is_array(forest.n_rows, "i4", n_nodes), "the trees' n_rows")
        require(is_array(forest.needs_float64, "?", n_nodes), "the trees' needs_float64")
    require(is_array(forest.n_nodes, "i8", None), "the sizes of the trees")
    require((forest.n_nodes > 0) & (forest.n_nodes <= n_nodes), "the sizes of the trees")
    require(forest.n_nodes.sum() == n_nodes, "the sizes of the trees")
    require(is_array(forest.first_output, "i4", forest.n_trees), "the outputs of the trees")
    require(forest.n_keys >= 0, "the tables of the nodes")
    n_keys = int(forest.n_keys.sum(dtype=np.int64))
    has_keys = is_array(forest.key, "f8", n_keys) and is_array(forest.key_child, "i4", n_keys)
    require(has_keys, "the tables of the nodes")
    require(np.isfinite(forest.weight) & (forest.weight >= 0), "the weights of the nodes")


def _check_structure(forest: Forest) -> None:
    """Check that the nodes form trees, and that every branch leads to a child of its node."""
    is_leaf, n_children = forest.is_leaf, forest.n_children.astype(np.int64)
    require(forest.kind <= max(NodeKind), "the kinds of the nodes")
    for name in ("first_child", "n_children", "n_keys"):
        require(getattr(forest, name)[is_leaf] == 0, "the leaves")
    require(forest.column[is_leaf] == -1, "the leaves")
    position = np.arange(len(is_leaf)) - forest.roots()[:-1].repeat(forest.n_nodes)
    is_inside = forest.first_child + n_children <= forest.n_nodes.repeat(forest.n_nodes)
    has_threshold = (forest.kind == NodeKind.THRESHOLD) | (forest.kind == NodeKind.SOFT)
    require(
        is_leaf | (is_inside & (forest.first_child > position) & (n_children > has_threshold)),
        "the children",
    )
    require(n_children.sum() == len(is_leaf) - forest.n_trees, "the children")
    require((forest.parents() < 0) == (position == 0), "the children")
    for child in (forest.missing_child, forest.default_child):
        require(
            np.where(is_leaf, child == 0, (child >= STAY) & (child < n_children)), "the branches"
        )
    children = forest.key_child
    is_known = (children >= STAY) & (children < n_children.repeat(forest.n_keys))
    require(is_known & (children != ALL_CHILDREN), "the branches")


def _check_forest(forest: Forest, schema: Schema, n_columns: int, n_outputs: int) -> None:
    """Check a forest, and that its tests and outputs suit a table and a model of these sizes."""
    _check_arrays(forest)
    _check_structure(forest)
    require(forest.first_output >= 0, "the outputs of the trees")
    require(forest.first_output <= n_outputs - forest.value.shape[1], "the outputs of the trees")
    kind, n_categories = forest.kind, count_categories(schema, forest.column)
    require(forest.is_leaf | ((forest.column >= 0) & (forest.column < n_columns)), "the columns")
    require((kind == NodeKind.CATEGORIES) == (n_categories >= 0), "the types of the tests")
    is_threshold, is_soft = kind == NodeKind.THRESHOLD, kind == NodeKind.SOFT
    require(~np.isnan(forest.threshold[is_threshold | is_soft]), "the thresholds")
    require(np.r_[forest.n_keys[is_threshold] == 0, forest.n_keys[is_soft] == 2], "the thresholds")
    owner, keys = np.arange(len(kind)).repeat(forest.n_keys), forest.key
    rises = (keys[1:] > keys[:-1]) | ((keys[1:] == keys[:-1]) & (n_categories[owner[1:]] < 0))
    require(np.r_[~np.isnan(keys), rises | (np.diff(owner) > 0)], "the tables of the nodes")
    is_category = (keys == np.floor(keys)) & (keys >= 0) & (keys < n_categories[owner])
    require(is_category | (n_categories[owner] < 0), "the categories of the tests")


def _check_trees(model: Model, n_classes: tuple[int, ...], *, has_learners: bool) -> None:
    """Check a `Model`. With `has_learners`, other estimators take the place of its trees."""
    require(is_array(model.base, "f8", None), "the starting scores")
    for derived in model.derived:
        _check_derived(derived, model.schema)
    n_outputs, n_trees = len(model.base), len(model.forest.n_nodes)
    _check_forest(model.forest, model.schema, model.n_columns, n_outputs)
    require((n_trees > 0) != has_learners, "the number of trees")
    require(
        model.combine in ("sum", "mean", "majority", "median", "vote"), "the rule for the trees"
    )
    require(model.smoothing in (None, "laplace", "prior"), "the smoothing")
    if model.combine != "sum" or model.smoothing:
        require(model.forest.value.shape[1] == n_outputs, "the outputs of the trees")
    require(model.n_classes in ((), n_classes), "the number of classes")
    if n_classes and not has_learners:
        require(n_outputs == sum(map(model.link.count_scores, n_classes)), "the number of classes")
    if model.link is MULTI_LABEL:
        require(len(n_classes) > 1 and set(n_classes) == {2}, "the number of classes")
    if isinstance(model.link, SortingLink):
        require(len(model.link.ranks) == n_outputs and not n_classes, "the order of the quantiles")
    if model.offset:
        require(model.combine == "sum", "the offset")
        model.offset.check(model.schema)
    require(model.costs is None or is_array(model.costs, "f8", n_outputs, n_outputs), "the costs")
    if model.gain_details is not None:
        n_splits = int(np.count_nonzero(model.forest.kind))
        require(is_array(model.gain_details, "f8", n_splits, 3), "the details of the gains")
    if model.tree_weights is not None:
        require(is_array(model.tree_weights, "f8", n_trees or None), "the weights of the trees")


def _check_learners(learners: Any, model: Model, n_classes: tuple[int, ...]) -> None:
    """Check that an AdaBoost's learners suit it. Each was checked by itself when it was read."""
    require(isinstance(learners, list), "the learners")
    require([isinstance(each, TreeEstimator) for each in learners], "the learners")
    require(model.combine == ("majority" if n_classes else "median"), "the rule for the learners")
    require(model.n_classes == n_classes and len(n_classes) <= 1, "the number of classes")
    require(is_array(model.tree_weights, "f8", len(learners)), "the weights of the learners")


def _check_derived(derived: DerivedColumns, schema: Schema) -> None:
    """Check what every kind of derived column has in common, and then let the kind check itself."""
    sources = derived.sources
    is_known = [is_integer_in(column, 0, schema.n_columns) for column in sources]
    require(is_known or False, "the sources of a derived column")
    require(len(set(sources)) == len(sources), "the sources of a derived column")
    require(is_integer_in(derived.n_columns, 1, MAX_COLUMNS + 1), "the number of derived columns")
    derived.check(schema)


def _check_encoder(model: LookupModel) -> None:
    """Check an encoder, whose first lookups must be those of its categorical columns in order."""
    for lookup in model.lookups:
        _check_derived(lookup, model.schema)
    singles = sorted(
        [at] for at, each in model.schema.encodings.items() if isinstance(each, CategoricalEncoding)
    )
    require([each.categories.columns for each in model.lookups[: len(singles)]] == singles, "it")


def _check_rules(model: RuleModel, n_classes: int) -> None:
    require(len(model.rule_sets) > 0, "the number of rule sets")
    for rule_set in model.rule_sets:
        for fractions in (rule_set.priors, rule_set.default):
            require(is_array(fractions, "f8", n_classes), "the fractions of the classes")
        for rule in rule_set.rules:
            require(is_integer_in(rule.label, 0, n_classes) and len(rule.conditions) > 0, "a rule")
            numbers = rule.coverage, rule.errors, rule.vote, *(c.threshold for c in rule.conditions)
            require(
                [isinstance(each, int | float) and not math.isnan(each) for each in numbers],
                "a rule",
            )
            for each in rule.conditions:
                require(is_integer_in(each.column, 0, model.schema.n_columns), "a rule's column")
                n_categories = int(count_categories(model.schema, each.column))
                if each.operator == "in":
                    require(
                        [is_integer_in(at, 0, n_categories) for at in each.categories] or False,
                        "a rule",
                    )
                elif each.operator not in ("is missing", "is not missing"):
                    require(each.operator in ("<=", ">") and n_categories < 0, "a rule's test")


def _check_compact_forest(compact: CompactForest, schema: Schema, n_columns: int) -> None:
    forest = compact.forest
    _check_forest(forest, schema, n_columns, forest.value.shape[1])
    require(forest.n_trees > 0 and (forest.kind <= NodeKind.CATEGORIES).all(), "a forest")
    require(np.r_[forest.missing_child, forest.default_child, forest.key_child] >= 0, "a forest")
    require(forest.is_leaf | (forest.n_children == 2), "a forest")
    if compact.probabilities is not None:
        require(
            is_array(compact.probabilities, "f8", None, None), "the probabilities of the leaves"
        )
        require(
            0 < compact.n_values < 2**31 and forest.value.shape[1] == 1,
            "the probabilities of the leaves",
        )
        entries = forest.value[forest.is_leaf, 0]
        require(
            (entries >= 0) & (entries < compact.n_values + len(compact.probabilities)), "the leaves"
        )


def _check_known_rows(known: KnownRows, schema: Schema) -> None:
    require(
        is_array(known.fingerprints, "u8", None) and len(known.fingerprints) > 0, "the known rows"
    )
    require(is_array(known.columns, "i4", None), "the known rows")
    require((known.columns >= 0) & (known.columns < schema.n_columns), "the known rows")
    require(np.diff(known.columns) > 0, "the known rows")


def _check_cascade(model: Cascade) -> None:
    _check_known_rows(model.known, model.schema)
    require(len(model.layers) > 0 and 0 < model.step < math.inf, "the layers")
    require(is_array(model.gain_fractions, "f8", model.schema.n_columns), "the importances")
    n_passed = 0
    for layer in model.layers:
        for compact in layer.forests:
            _check_compact_forest(compact, model.schema, model.schema.n_columns + n_passed)
        require(len({compact.n_values for compact in layer.forests}) == 1, "a layer")
        n_passed = sum(compact.n_values for compact in layer.forests)
        require(
            is_array(layer.held_out, "f4 f8", len(model.known.fingerprints), n_passed), "a layer"
        )


def _check_scans(model: Scans) -> None:
    _check_known_rows(model.known, model.schema)
    require(len(model.scans) > 0 and is_integer_in(model.pool_size, 1, 2**31), "the windows")
    require(is_array(model.is_held, "?", None, len(model.known.fingerprints)), "the folds")
    for scan in model.scans:
        window = scan.window
        lengths = (*window.shape, *window.size, window.n_channels, window.stride)
        require([is_integer_in(length, 1, 2**31) for length in lengths], "a window")
        require(len(window.grid) in (1, 2) and min(window.grid) > 0, "a window")
        require(math.prod(window.shape) * window.n_channels == model.schema.n_columns, "a window")
        require(window.n_places * window.n_slots <= MAX_PATCH_CELLS, "a window")
        patches = PatchExtractor(model.schema, window).patch_schema
        for compact in scan.forests:
            _check_compact_forest(compact, patches, patches.n_columns)
        sizes = {(compact.n_values, compact.forest.n_trees) for compact in scan.forests}
        require(len(sizes) == 1 and sizes.pop()[1] % len(model.is_held) == 0, "a window's forests")
