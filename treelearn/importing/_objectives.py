"""Decide whether a booster is a classifier, and find the link and the classes that go with that."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from treelearn._model.imported_links import SIGMOID, scale_link
from treelearn._model.links import LOGISTIC, MULTI_LABEL, Link
from treelearn.importing._values import UnsupportedModelError


def find_task(
    objective: str, link: Link, classifies: bool, n_scores: int, wrapper: Any, factor: float = 1.0
) -> tuple[Link, list[NDArray[Any]]]:
    """Return a model's link and the classes of each output, of which a regressor has none.

    `link` and `classifies` are what the objective implies. The link is `SIGMOID` for log odds,
    and is applied to `factor` times the scores. A scikit-learn `wrapper` has the last word on
    whether log odds give classes, and holds the labels.
    """
    if wrapper is not None and link is SIGMOID:
        classifies = is_classifier(wrapper)
    if wrapper is not None and is_classifier(wrapper) and not classifies:
        raise UnsupportedModelError(
            f"the objective {objective!r} gives this classifier no probabilities. Import its "
            "booster to get the raw scores"
        )
    if not classifies:
        return scale_link(link, factor), []
    if link is SIGMOID and n_scores == 1:
        link = LOGISTIC
    elif link is SIGMOID and objective != "multiclassova":
        return MULTI_LABEL, [np.arange(2)] * n_scores
    classes = np.arange(max(n_scores, 2))
    if len(labels := getattr(wrapper, "classes_", ())) == len(classes):
        classes = np.array(labels)
    elif len(labels):
        raise UnsupportedModelError(f"it has {len(labels)} class(es), but scores {len(classes)}")
    return scale_link(link, factor), [classes]
