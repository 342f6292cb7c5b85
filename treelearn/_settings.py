"""Parameters that several estimators have: their constraints, and their meaning for a table."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.column_labels import column_locator
from treelearn._data.directions import list_directions
from treelearn._data.errors import InputError, show
from treelearn._data.parameters import ARRAY_LIKE, Fraction, Instance, Integer, OneOf
from treelearn._data.schema import Schema
from treelearn._data.training import TrainingData

MAX_DEPTH = OneOf(None) | Integer(1)
MAX_LEAF_NODES = OneOf(None) | Integer(2)
MAX_FEATURES = OneOf(None, "sqrt", "log2") | Integer(1) | Fraction()
MIN_SAMPLES_SPLIT = Integer(2) | Fraction()
MIN_SAMPLES_LEAF = Integer(1) | Fraction(open_high=True)
MONOTONIC_CST = OneOf(None) | ARRAY_LIKE | Instance(Mapping, "a dict by column")
INTERACTION_CST = OneOf(None, "pairwise", "no_interactions") | ARRAY_LIKE


def count_features(max_features: Any, n_columns: int) -> int:
    """Return the number of columns that ``max_features`` stands for."""
    if max_features is None:
        return n_columns
    if isinstance(max_features, str):
        return max(1, int(math.sqrt(n_columns) if max_features == "sqrt" else math.log2(n_columns)))
    if isinstance(max_features, int | np.integer):
        return min(int(max_features), n_columns)
    return max(1, int(max_features * n_columns))


def resolve_min_samples(min_samples: Any, data: TrainingData, *, unlimited: int) -> float:
    """Return a count or a fraction of the rows as a sum of sizes, or 0 if it limits nothing.

    Sizes are sample weights without class weights. `unlimited` is the largest count that sets no
    limit: 1 for ``min_samples_leaf``, and 2 for ``min_samples_split``.
    """
    if not isinstance(min_samples, int | np.integer):
        min_samples = math.ceil(min_samples * data.total_size)
    return float(min_samples) if min_samples > unlimited else 0.0


def read_directions(monotonic_cst: Any, schema: Schema) -> NDArray[np.int8] | None:
    """Return each column's monotonic direction (-1, 0 or 1), or None if all are 0."""
    if monotonic_cst is None:
        return None
    directions = list_directions(monotonic_cst, schema)
    if len(unordered := np.flatnonzero(directions * (schema.n_categories >= 0))):
        raise InputError(
            f"monotonic_cst gives a direction to column {schema.column_label(unordered[0])}, "
            "which is categorical and so has no order. Make it an ordered category, and leave it "
            "out of categorical_features."
        )
    return directions if directions.any() else None


def read_interactions(interaction_cst: Any, schema: Schema) -> list[frozenset[int]] | int | None:
    """Return the groups of columns that may interact, or the most columns allowed on a path.

    The columns that no group lists form one more group. None means that there is no constraint.
    """
    if interaction_cst is None or isinstance(interaction_cst, str):
        return {None: None, "no_interactions": 1, "pairwise": 2}[interaction_cst]
    groups = list(map(frozenset, read_groups("interaction_cst", interaction_cst, schema)))
    return [*groups, frozenset(range(schema.n_columns)).difference(*groups)]


def read_groups(parameter: str, groups: Any, schema: Schema) -> list[tuple[int, ...]]:
    """Return groups of columns, given by name or position, as tuples of distinct positions."""
    if any(isinstance(group, str) or not isinstance(group, Iterable) for group in groups):
        raise InputError(
            f"{parameter} must be a list of groups of columns, such as [[0, 1], [2, 3]]. "
            f"Got {show(groups)} instead."
        )
    locate = column_locator(parameter, schema.labels, schema.n_columns)
    return [tuple(dict.fromkeys(map(locate, group))) for group in groups]
