"""Read scikit-learn's trees, forests and ``GradientBoosting``, through their public attributes.

These trees round each number to float32, and send it left if it is at most the threshold.
"""

from typing import Any

import numpy as np
from scipy.special import logit
from sklearn import ensemble, tree
from sklearn.base import is_classifier

from treelearn._model.imported_links import scale_link
from treelearn._model.links import IDENTITY, LOGISTIC, SOFTMAX, Link
from treelearn.importing._builder import ForeignModel, Tree
from treelearn.importing._columns import SKLEARN
from treelearn.importing._values import Floats, UnsupportedModelError, last_at_most

TREES = (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor)
FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
BOOSTERS = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)


def read_forest(fitted: Any) -> ForeignModel:
    """Read a forest or a single tree."""
    # scikit-learn 1.10 added such splits, which would otherwise be read as thresholds.
    if getattr(fitted, "is_categorical_", None) is not None:
        raise UnsupportedModelError("its trees were fitted with categorical_features")
    classes = []
    if is_classifier(fitted):
        classes = list(
            map(np.array, fitted.classes_ if fitted.n_outputs_ > 1 else [fitted.classes_])
        )
    widths = list(map(len, classes)) or [1] * fitted.n_outputs_
    trees = []
    for member in [fitted] if isinstance(fitted, TREES) else fitted.estimators_:
        value = member.tree_.value
        by_output = [value[:, output, :width] for output, width in enumerate(widths)]
        trees.append(_read_tree(member.tree_, np.hstack(by_output)))
    base = np.zeros(sum(widths))
    return ForeignModel(*describe_columns(fitted), trees, base, classes=classes, is_average=True)


def read_booster(fitted: Any) -> ForeignModel:
    """Read a ``GradientBoostingClassifier`` or a ``GradientBoostingRegressor``."""
    if fitted.init not in (None, "zero"):
        raise UnsupportedModelError("it starts from the predictions of another estimator (init)")
    trees = [
        _read_tree(member.tree_, member.tree_.value[:, 0] * fitted.learning_rate, output)
        for members in fitted.estimators_
        for output, member in enumerate(members)
    ]
    link: Link = IDENTITY
    classes, factor = [], 2.0 if fitted.loss == "exponential" else 1.0
    if is_classifier(fitted):
        classes = [np.array(fitted.classes_)]
        link = scale_link(LOGISTIC, factor) if fitted.n_classes_ == 2 else SOFTMAX
    return ForeignModel(
        *describe_columns(fitted), trees, _read_base(fitted) / factor, link, classes
    )


def describe_columns(fitted: Any) -> tuple[str, int, list[str] | None]:
    """Return the first fields of a `ForeignModel`: the library, the width and the names."""
    names = getattr(fitted, "feature_names_in_", None)
    return SKLEARN, int(fitted.n_features_in_), None if names is None else list(map(str, names))


def _read_base(fitted: Any) -> Floats:
    if fitted.init == "zero":
        return np.zeros(fitted.estimators_.shape[1])
    if not is_classifier(fitted):
        return np.array(fitted.init_.constant_, np.float64).ravel()
    priors = fitted.init_.class_prior_.clip(min=np.finfo(np.float64).eps)
    return logit(priors[1:]) if len(priors) == 2 else np.log(priors) - np.log(priors).mean()


def _read_tree(arrays: Any, value: Floats, output: int = 0) -> Tree:
    left, right = arrays.children_left, arrays.children_right
    total_impurity = arrays.impurity * arrays.weighted_n_node_samples
    return Tree(
        left=left,
        right=right,
        column=arrays.feature,
        threshold=last_at_most(arrays.threshold),
        missing_goes_left=arrays.missing_go_to_left.astype(bool),
        weight=arrays.weighted_n_node_samples,
        value=value,
        leaf_number=np.arange(len(left)),
        gain=total_impurity - total_impurity[left] - total_impurity[right],
        impurity=arrays.impurity,
        output=output,
    )
