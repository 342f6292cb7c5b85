"""Read scikit-learn's histogram boosting, which keeps its trees only under private names.

It encodes the categorical columns as ordinals and moves them to the front, and its trees number
the columns in that order. An unseen category is missing.
"""

from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier

from treelearn._data.encodings import Encoding
from treelearn._data.readers.scalars import is_missing
from treelearn._model.links import IDENTITY, LOG, LOGISTIC, SOFTMAX, Link
from treelearn.importing._builder import ForeignModel, Tree
from treelearn.importing._columns import encode_names
from treelearn.importing._from_sklearn import describe_columns
from treelearn.importing._values import Integers, UnsupportedModelError

HIST_BOOSTERS = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)


def read_hist_booster(fitted: Any) -> ForeignModel:
    """Read a ``HistGradientBoostingClassifier`` or a ``HistGradientBoostingRegressor``."""
    if not isinstance(fitted.loss, str):
        raise UnsupportedModelError("its loss is an object, whose link is unknown")
    columns, encodings, none_codes = np.arange(fitted.n_features_in_), dict[int, Encoding](), {}
    if fitted.is_categorical_ is not None:
        columns = np.argsort(~fitted.is_categorical_, kind="stable")
        encoder = fitted._preprocessor.named_transformers_["encoder"]
        for index, names in zip(columns.tolist(), encoder.categories_, strict=False):
            # None and NaN come last. To the encoder, None is a category like any other.
            known = [name for name in names if not is_missing(name)]
            encodings[index] = encode_names(known)
            if any(name is None for name in names):
                none_codes[index] = len(known)
    if none_codes:
        raise UnsupportedModelError(
            f"column {min(none_codes)} had None as a category, which treelearn cannot tell from "
            "a missing value. Train it with NaN in place of None"
        )
    trees = [
        _read_tree(predictor, columns, output)
        for predictors in fitted._predictors
        for output, predictor in enumerate(predictors)
    ]
    base = np.array(fitted._baseline_prediction, np.float64).ravel()
    link: Link = LOG if fitted.loss in ("gamma", "poisson") else IDENTITY
    classes = []
    if is_classifier(fitted):
        link, classes = LOGISTIC if len(base) == 1 else SOFTMAX, [np.array(fitted.classes_)]
    return ForeignModel(*describe_columns(fitted), trees, base, link, classes, encodings)


def _read_tree(predictor: Any, columns: Integers, output: int) -> Tree:
    nodes = predictor.nodes
    is_leaf = nodes["is_leaf"].astype(bool)
    sets = predictor.raw_left_cat_bitsets.astype("<u4").view(np.uint8)
    return Tree(
        left=np.where(is_leaf, -1, nodes["left"].astype(np.int64)),
        right=np.where(is_leaf, -1, nodes["right"].astype(np.int64)),
        column=columns[nodes["feature_idx"]],
        threshold=nodes["num_threshold"],
        missing_goes_left=nodes["missing_go_to_left"].astype(bool),
        weight=nodes["count"].astype(np.float64),
        value=nodes["value"][:, None],
        leaf_number=np.arange(len(nodes)),
        gain=nodes["gain"],
        categories={
            node: np.flatnonzero(np.unpackbits(sets[nodes["bitset_idx"][node]], bitorder="little"))
            for node in np.flatnonzero(nodes["is_categorical"] & ~is_leaf).tolist()
        },
        output=output,
    )
