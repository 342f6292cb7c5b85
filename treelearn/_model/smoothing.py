"""Smooth a tree's class probabilities, so that a leaf with few rows is less certain."""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from treelearn._model.forest import Forest

#: "laplace" adds a row of each class to every leaf. "prior" adds one row in all, with the root's
#: class probabilities, after the leaves that a row reaches have been mixed.
Smoothing = Literal["laplace", "prior"]


def prepare_smoothing(tree: Forest, smoothing: Smoothing) -> Forest:
    """Return a tree whose predictions `finish_smoothing` turns into smoothed probabilities.

    For "prior", each node's weight becomes an extra value, so that it is mixed as the others are.
    """
    weight = tree.weight[tree.effective_nodes()][:, None]
    if smoothing == "prior":
        return replace(tree, value=np.hstack([tree.value, weight]))
    return replace(tree, value=(tree.value * weight + 1) / (weight + tree.value.shape[1]))


def finish_smoothing(
    tree: Forest, smoothing: Smoothing, sums: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return smoothed probabilities, from the original tree and the prepared one's output."""
    if smoothing == "laplace":
        return sums
    probabilities, weight = sums[:, :-1], sums[:, -1:]
    return (probabilities * weight + tree.value[0]) / (weight + 1)
