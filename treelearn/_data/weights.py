"""Read sample weights and class weights.

*Sizes* are the sample weights without the class weights. They are what ``min_samples_leaf`` counts.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.errors import InputError, show
from treelearn._data.labels import Labels, as_keys
from treelearn._data.parameters import Real
from treelearn._data.table import Table
from treelearn._data.targets import open_vectors, read_finite_numbers

Weights = NDArray[np.float64]

_CLASS_WEIGHT = Real(0.0)


def read_sample_weights(sample_weight: Any, n_rows: int) -> Weights:
    """Return one finite, non-negative weight for each row. A scalar applies to every row."""
    if isinstance(sample_weight, int | float | np.number):
        sample_weight = np.full(n_rows, sample_weight)
    vectors, n_dimensions = open_vectors(sample_weight, "sample_weight", n_rows)
    if n_dimensions != 1:
        raise ValueError("sample_weight must be a 1D array or a scalar, but it has 2 dimensions.")
    weights = read_finite_numbers(vectors[0], "sample_weight")
    if weights.min() < 0:
        raise ValueError(
            f"Negative values are not allowed in sample_weight, but row {weights.argmin()} "
            f"has {weights.min():g}."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero. At least one must be positive.")
    check_total(weights)
    return weights


def check_total(weights: Weights) -> None:
    """Refuse weights whose sum overflows."""
    with np.errstate(over="ignore"):
        if not np.isfinite(weights.sum()):
            raise ValueError("The weights add up to more than float64 holds. Scale them down.")


def as_sizes(weights: Weights | None, table: Table, targets: NDArray[Any]) -> Weights | None:
    """Return positive weights scaled up to a mean of at least 1, or None if all are then 1."""
    if weights is None:
        return None
    if weights.mean() < 1:
        # Dividing by the largest first makes equal weights exactly 1.
        weights = weights / weights.max()
        weights /= weights.mean()
    return None if (weights == 1).all() else weights


def class_factors(
    class_weight: Any, labels: Labels, codes: NDArray[np.int32], weights: Weights | None
) -> Weights:
    """Return each row's class weight. With several outputs, it is the product over them."""
    n_outputs = len(labels.classes)
    if not isinstance(class_weight, str):
        class_weight = [class_weight] if isinstance(class_weight, Mapping) else class_weight
        if len(class_weight) != n_outputs:
            raise InputError(
                "For multi-output, class_weight should be a list of dicts, one for each output, "
                f"or 'balanced'. Got {len(class_weight)} for {n_outputs} outputs."
            )
    factors = np.ones(len(codes))
    for output, classes in enumerate(labels.classes):
        if isinstance(class_weight, str):
            by_class = balancing_factors(np.bincount(codes[:, output], weights, len(classes)))
        else:
            by_class = _weights_from_dict(class_weight[output], classes)
        factors *= by_class[codes[:, output]]
    if not factors.any():
        raise ValueError("class_weight is zero for every row. At least one must be positive.")
    return factors


def balancing_factors(totals: NDArray[Any]) -> Weights:
    """Return the factors that equalise the classes' total weights and preserve their sum.

    A class that has no weight gets a factor of 0.
    """
    total_per_class = totals.sum() / np.count_nonzero(totals)
    return np.divide(total_per_class, totals, out=np.zeros(len(totals)), where=totals > 0)


def _weights_from_dict(weight_of: Any, classes: NDArray[Any]) -> Weights:
    """Return the weight of each class, which is 1 if the dict does not list it."""
    if not isinstance(weight_of, Mapping) or not all(
        map(_CLASS_WEIGHT.accepts, weight_of.values())
    ):
        raise InputError(
            f"The 'class_weight' parameter must map each class to {_CLASS_WEIGHT}. "
            f"Got {show(weight_of)} instead."
        )
    labels = as_keys(classes)
    unweighted = [label for label in labels if label not in weight_of]
    # An unknown key may be a class that this fold lacks. If a class is also left without a weight,
    # the key is taken for a typo.
    if unweighted and len(labels) - len(unweighted) < len(weight_of):
        raise ValueError(
            f"The classes, {show(unweighted)}, are not in class_weight, which has "
            f"{show(list(weight_of))}."
        )
    return np.array([weight_of.get(label, 1.0) for label in labels], dtype=np.float64)
