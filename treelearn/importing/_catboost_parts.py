"""The parts of a CatBoost model, which `_cbm` and `_catboost_json` both read from a file.

CatBoost numbers its numeric and its categorical features separately. A tree names each test by its
position in one list: the borders of all numeric features, the values of all one-hot features, and
the borders of all CTRs, which are statistics of categories.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treelearn._model.validation import require
from treelearn.importing._values import Floats, Integers, UnsupportedModelError

#: This key marks an empty slot in a table of counts.
EMPTY_KEY = 2**64 - 1
_MAX_OBLIVIOUS_DEPTH = 16


class Feature(NamedTuple):
    """A column of the table. Only a numeric one has borders."""

    column: int
    name: str
    borders: Floats = np.empty(0)
    missing_is_high: bool = False


class Projection(NamedTuple):
    """The features that a CTR combines: categories, tests of borders, and tests of one hash."""

    categories: tuple[int, ...]
    borders: tuple[tuple[int, float], ...]
    one_hots: tuple[tuple[int, int], ...]


class Ctr(NamedTuple):
    """A statistic, ``((sum + prior_sum) / (count + prior_count) + shift) * scale``."""

    projection: Projection
    kind: str
    #: This is the key of its counts in `CatBoostParts.tables`.
    table: Hashable
    target_border: int
    prior_sum: float
    prior_count: float
    shift: float
    scale: float
    borders: Floats


class CountTable(NamedTuple):
    """A row of counts for each key that a projection had in training."""

    keys: NDArray[np.uint64]
    counts: Floats
    denominator: int


class CatBoostTree(NamedTuple):
    """A tree in which a row goes right if the node's test holds. A leaf has the children -1."""

    left: Integers
    right: Integers
    test: Integers
    #: This gives each leaf's position in `values` and `weights`.
    leaf: Integers
    values: Floats
    weights: Floats


@dataclass
class CatBoostParts:
    """A model that predicts ``bias + scale * the sum of the trees``."""

    #: This holds the model's metadata, such as "params", each as a dict or as JSON text.
    info: Mapping[str, Any]
    numeric: Sequence[Feature]
    categorical: Sequence[Feature]
    #: Each entry is a categorical feature, and the hashes against which trees test it.
    one_hots: Sequence[tuple[int, Integers]]
    ctrs: Sequence[Ctr]
    tables: Mapping[Hashable, CountTable]
    trees: Sequence[CatBoostTree]
    scale: float
    bias: Floats
    #: These are the categories of all columns together, if the file lists them.
    names: Sequence[str] = field(default_factory=list)


def refuse_other_features(has_texts: Any, has_embeddings: Any) -> None:
    if has_texts or has_embeddings:
        kind = "text_features" if has_texts else "embedding_features"
        raise UnsupportedModelError(f"it has {kind}")


def expand_oblivious(tests: Integers, values: Floats, weights: Floats) -> CatBoostTree:
    """Return an oblivious tree, in which test i sets bit i of the leaf's number, node by node.

    The last test is at the root, as it is in CatBoost's own pictures and SHAP values.
    """
    depth = len(tests)
    require(depth <= _MAX_OBLIVIOUS_DEPTH and len(values) == 1 << depth, "the sizes of the trees")
    left, right, position, leaf = _lay_out_complete_tree(depth)
    return CatBoostTree(left, right, np.append(tests, [0])[position], leaf, values, weights)


@cache
def _lay_out_complete_tree(depth: int) -> tuple[Integers, Integers, Integers, Integers]:
    """Return each node's children, the position of its test (-1 at a leaf), and its leaf number."""
    nodes, n_inner = np.arange((2 << depth) - 1), (1 << depth) - 1
    left, right = (np.where(nodes < n_inner, 2 * nodes + side, -1) for side in (1, 2))
    levels = np.arange(depth + 1)
    return left, right, (depth - 1 - levels).repeat(1 << levels), (nodes - n_inner).clip(min=0)
