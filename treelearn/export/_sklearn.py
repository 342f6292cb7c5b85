"""Copy a tree, a forest or an AdaBoost into an estimator of scikit-learn's own class.

scikit-learn has no public way to build a tree, so this module uses its private ``Tree``, and fills
it as unpickling does.
"""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier

from treelearn._base import public_class
from treelearn._data.errors import InputError
from treelearn._model.fitted import Fitted
from treelearn._model.model import Model
from treelearn._model.tree_arrays import TreeArrays, explain_inexpressible
from treelearn._settings import read_directions

_TREES = "CARTClassifier", "CARTRegressor"
_ENSEMBLES = [
    family + task
    for family in ("RandomForest", "ExtraTrees", "AdaBoost")
    for task in ("Classifier", "Regressor")
]
# These fields of scikit-learn's node record have other names in ``tree_``.
_ARRAY_OF_FIELD = {"left_child": "children_left", "right_child": "children_right"}
# From version 1.10 on, scikit-learn's trees can split on categories, and its nodes have these too.
_CATEGORY_FIELDS = {"left_cat_bitset", "split_kind"}
_SPLIT_LEAF, _SPLIT_NUMERIC = -1, 0


def to_sklearn(model: Any) -> Any:
    """Convert a tree or a forest into a fitted estimator of scikit-learn's own class.

    Tools that know only scikit-learn's classes take the result. Among them are
    ``sklearn.tree.plot_tree``, ``shap.TreeExplainer``, dtreeviz and skl2onnx. On float32 input it
    reaches the same leaves as the model, and makes the same predictions. It reads its input as
    scikit-learn does, so every column must hold numbers, and an AdaBoost refuses missing values.

    Parameters
    ----------
    model : estimator
        A fitted CART, random forest, extra trees or AdaBoost of plain CARTs, or a search that chose
        one of those.

    Returns
    -------
    estimator
        A ``DecisionTree*``, ``ExtraTree*``, ``RandomForest*``, ``ExtraTrees*`` or ``AdaBoost*``
        that shares nothing with the model. It has those parameters that scikit-learn knows, and no
        out-of-bag results. Under ``voting="hard"``, the value of each node is its vote.

    Raises
    ------
    ValueError
        If the model splits categories or dates, or if it separates two training values that are
        equal in float32. The message names the column.

    Examples
    --------
    >>> from sklearn.tree import export_text
    >>> from treelearn import CARTClassifier, to_sklearn
    >>> converted = to_sklearn(CARTClassifier().fit([[12], [25]], ["stay", "go"]))
    >>> print(export_text(converted, feature_names=["degrees"]), end="")
    |--- degrees <= 18.50
    |   |--- class: stay
    |--- degrees >  18.50
    |   |--- class: go
    """
    fitted = Fitted.of(model)
    name = public_class(fitted.estimator).__name__
    _check_convertible(fitted, name)
    if name in _TREES:
        return _convert_tree(fitted.estimator, fitted.estimator.tree_)
    return _convert_ensemble(fitted, getattr(ensemble, name))


def _check_convertible(fitted: Fitted, name: str) -> None:
    refusal = f"to_sklearn cannot convert this {fitted.name}"
    alternatives = "treelearn's own plot_tree, shap_values and export_onnx need no conversion."
    if name not in (*_TREES, *_ENSEMBLES):
        raise InputError(
            f"{refusal}. It converts CART, random forests, extra trees and AdaBoost. For other "
            f"models, {alternatives}"
        )
    fitted.check_flat("to_sklearn")
    if cause := explain_inexpressible(fitted.model):
        raise InputError(
            f"{refusal}, because {cause}. scikit-learn's trees only compare a number with a "
            f"threshold, so fit the model on numbers. Otherwise, {alternatives}"
        )
    forest = fitted.model.forest
    if forest.needs_float64 is not None and forest.needs_float64.any():
        node = forest.needs_float64.argmax()
        raise InputError(
            f"{refusal}, because it splits column {fitted.schema.column_label(forest.column[node])}"
            f" at {float(forest.threshold[node])!r}, between two values that are equal in float32. "
            "scikit-learn casts its input to float32, so fit the model on X.astype('float32'). If "
            "the column's values are large and close together, subtract a constant from them first."
        )
    if not fitted.model.weigh_trees().any():
        raise InputError(f"{refusal}, because its only learner was no better than chance.")


def _convert_ensemble(fitted: Fitted, cls: Any) -> Any:
    source, model = fitted.estimator, fitted.model
    converted = _make_unfitted(source, cls, model)
    _copy_attributes(source, converted)
    is_boosted, learners = hasattr(source, "estimator_weights_"), []
    converted.estimator_ = _make_unfitted_tree(source.estimator_, model)
    for member in source.estimators_:
        arrays = member.tree_
        if model.combine == "majority" and not is_boosted:
            votes = arrays.model.forest.one_hot(model.n_classes, np.ones(1))
            arrays = replace(arrays, model=replace(arrays.model, forest=votes))
        learners.append(learner := _convert_tree(member, arrays))
        # An ensemble gives its trees arrays without names, and a forest gives them class codes.
        vars(learner).pop("feature_names_in_", None)
        if fitted.labels and not is_boosted:
            codes = [np.arange(count, dtype=np.float64) for count in arrays.n_classes]
            learner.classes_ = codes if len(codes) > 1 else codes[0]
    # A callback may have stopped a forest early, and AdaBoost may have stopped by itself.
    converted.estimators_, converted.n_estimators = learners, len(learners)
    if is_boosted:
        converted.estimator = clone(converted.estimator_)
        converted.estimator_weights_ = source.estimator_weights_
        converted.estimator_errors_ = source.estimator_errors_.copy()
    else:
        converted.n_outputs_ = source.n_outputs_
    return converted


def _convert_tree(source: Any, arrays: TreeArrays) -> Any:
    converted = _make_unfitted_tree(source, arrays.model)
    _copy_attributes(source, converted)
    converted.n_outputs_, converted.max_features_ = arrays.n_outputs, source.max_features_
    converted.tree_ = _build_tree(arrays)
    return converted


def _build_tree(arrays: TreeArrays) -> Any:
    # If a release of scikit-learn moves these, only this function fails, and not all of treelearn.
    from sklearn.tree._tree import NODE_DTYPE, Tree

    nodes = np.zeros(arrays.node_count, NODE_DTYPE)
    for field in set(NODE_DTYPE.names) - _CATEGORY_FIELDS:
        nodes[field] = getattr(arrays, _ARRAY_OF_FIELD.get(field, field))
    arguments = [arrays.n_features, arrays.n_classes.copy(), arrays.n_outputs]
    if "split_kind" in NODE_DTYPE.names:
        nodes["split_kind"] = np.where(arrays.children_left < 0, _SPLIT_LEAF, _SPLIT_NUMERIC)
        # This is each column's number of categories, which is -1 for a numeric column.
        arguments.append(np.full(arrays.n_features, -1, np.intp))
    built = Tree(*arguments)
    sizes = {"max_depth": arrays.max_depth, "node_count": arrays.node_count}
    built.__setstate__({**sizes, "nodes": nodes, "values": arrays.value})
    return built


def _make_unfitted_tree(source: Any, model: Model) -> Any:
    family = "ExtraTree" if source.splitter == "random" else "DecisionTree"
    cls = getattr(tree, family + ("Classifier" if is_classifier(source) else "Regressor"))
    return _make_unfitted(source, cls, model)


def _make_unfitted(source: Any, cls: Any, model: Model) -> Any:
    """Return an estimator of `cls` with the parameters that it shares with the source."""
    ours, theirs = clone(source).get_params(deep=False), inspect.signature(cls).parameters
    shared = {name: ours[name] for name in ours.keys() & theirs.keys()}
    # The converted estimator reads every column as numbers.
    shared.pop("categorical_features", None)
    if shared.get("criterion") == "friedman_mse":
        shared["criterion"] = "squared_error"
    if hasattr(source, "ccp_alpha_"):
        shared["ccp_alpha"] = float(source.ccp_alpha_)
    if shared.get("monotonic_cst") is not None:
        directions = read_directions(shared["monotonic_cst"], model.schema)
        shared["monotonic_cst"] = None if directions is None else directions.tolist()
    return cls(**shared)


def _copy_attributes(source: Any, converted: Any) -> None:
    """Copy what an estimator has learned of its columns and classes."""
    for name in ("n_features_in_", "feature_names_in_", "classes_", "n_classes_"):
        if hasattr(source, name):
            setattr(converted, name, clone(getattr(source, name), safe=False))
    if hasattr(converted, "categorical_features"):
        converted.is_categorical_ = None
