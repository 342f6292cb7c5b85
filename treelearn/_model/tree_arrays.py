"""One tree in the arrays and conventions of scikit-learn's ``tree_``."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from treelearn._data.encodings import NumericEncoding
from treelearn._data.readers.scalars import KIND_DESCRIPTIONS
from treelearn._model.forest import NodeKind
from treelearn._model.model import Model
from treelearn._model.votes import split_outputs

# At a leaf, scikit-learn has the first for each child, and the second for the column and threshold.
_LEAF, _UNDEFINED = -1, -2
_SPLITS = {
    NodeKind.CATEGORIES: "by its categories",
    NodeKind.CUTS: "at a list of thresholds",
    NodeKind.SOFT: "at a soft threshold",
}


def explain_inexpressible(model: Any) -> str | None:
    """Return a clause that says why scikit-learn's arrays cannot hold these trees, if they cannot.

    Those arrays have one kind of split, which compares a column's own number with a threshold.
    """
    if not isinstance(model, Model):
        return "it is a set of rules"
    forest, schema = model.forest, model.schema
    if (forest.column >= schema.n_columns).any():
        return "it splits a derived column"
    for kind, manner in _SPLITS.items():
        if len(columns := forest.column[forest.kind == kind]):
            return f"it splits column {schema.column_label(columns[0])} {manner}"
    for column in np.intersect1d(forest.column, list(schema.encodings)).astype(int).tolist():
        encoding, label = schema.encodings[column], schema.column_label(column)
        if not isinstance(encoding, NumericEncoding):
            return f"it splits column {label} by the order of its categories"
        if encoding.kind not in ("number", "boolean"):
            return f"it splits column {label}, which holds {KIND_DESCRIPTIONS[encoding.kind]}"
        if len(encoding.pairs):
            return f"it splits column {label}, whose numbers have more digits than float64 holds"
    if len(columns := forest.column[forest.missing_child < 0]):
        label = schema.column_label(columns[0])
        return f"it sends a row with a missing value in column {label} to several children"
    return None


def _read_only(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    copy = np.array(array, dtype, order="C")
    copy.flags.writeable = False
    return copy


@dataclass(frozen=True, eq=False, repr=False)
class TreeArrays:
    """A read-only binary tree with the attributes and methods of scikit-learn's ``tree_``.

    Each array has an element for each node, and is computed on first use. The nodes are numbered as
    the estimator's ``apply`` numbers them.
    """

    #: This has one tree, for which `explain_inexpressible` returns None.
    model: Model
    #: This is the number of classes of each output, and is empty for a regressor.
    class_counts: tuple[int, ...]

    def __repr__(self) -> str:
        return f"<tree of {self.node_count} nodes and depth {self.max_depth}>"

    def __reduce__(self) -> Any:
        """Leave out the computed arrays, which would be writeable when they are unpickled."""
        return type(self), (self.model, self.class_counts)

    @property
    def node_count(self) -> int:
        return len(self.model.forest.kind)

    capacity = node_count

    @property
    def n_features(self) -> int:
        return self.model.schema.n_columns

    @property
    def n_outputs(self) -> int:
        return len(self.class_counts) or self.model.forest.value.shape[1]

    @property
    def max_n_classes(self) -> int:
        return max(self.class_counts, default=1)

    @cached_property
    def n_classes(self) -> NDArray[np.intp]:
        """The number of classes of each output, which is 1 in a regressor."""
        return _read_only(np.array(self.class_counts or [1] * self.n_outputs), np.intp)

    @cached_property
    def n_leaves(self) -> int:
        return int(self.model.forest.is_leaf.sum())

    @cached_property
    def max_depth(self) -> int:
        return int(self.model.forest.depths().max())

    @cached_property
    def children_left(self) -> NDArray[np.intp]:
        return self._fill_leaves(self.model.forest.first_child, _LEAF, np.intp)

    @cached_property
    def children_right(self) -> NDArray[np.intp]:
        return self._fill_leaves(self.model.forest.first_child + 1, _LEAF, np.intp)

    @cached_property
    def feature(self) -> NDArray[np.intp]:
        return self._fill_leaves(self.model.forest.column, _UNDEFINED, np.intp)

    @cached_property
    def threshold(self) -> NDArray[np.float64]:
        return self._fill_leaves(self.model.forest.threshold, _UNDEFINED, np.float64)

    @cached_property
    def missing_go_to_left(self) -> NDArray[np.uint8]:
        return self._fill_leaves(self.model.forest.missing_child == 0, 0, np.uint8)

    @cached_property
    def impurity(self) -> NDArray[np.float64]:
        return _read_only(self.model.forest.impurity, np.float64)

    @cached_property
    def weighted_n_node_samples(self) -> NDArray[np.float64]:
        return _read_only(self.model.forest.weight, np.float64)

    @cached_property
    def n_node_samples(self) -> NDArray[np.intp]:
        """The number of training rows, or else the rounded weight if the tree has no record."""
        forest = self.model.forest
        in_leaves = forest.n_rows
        if in_leaves is None:
            in_leaves = forest.weight.round().clip(1, 2**31 - 1) * forest.is_leaf
        return _read_only(forest.sum_subtrees(in_leaves), np.intp)

    @cached_property
    def value(self) -> NDArray[np.float64]:
        """Class fractions or predicted numbers, with the shape (nodes, outputs, classes or 1)."""
        padded = np.zeros((self.node_count, self.n_outputs, self.max_n_classes))
        blocks = split_outputs(self.model.forest.value[:], self.n_classes.tolist())
        for output, block in enumerate(blocks):
            padded[:, output, : block.shape[1]] = block
        padded.flags.writeable = False
        return padded

    def apply(self, X: Any) -> NDArray[np.int64]:
        """Return the leaf that each row reaches."""
        return self.model.find_leaves(self.model.schema.read(X), None)[:, 0]

    def decision_path(self, X: Any) -> csr_matrix:
        """Return a matrix of rows by nodes, with a 1 wherever the row passes through the node."""
        return self.model.trace_paths(self.model.schema.read(X), None)

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Return the `value` of each row's leaf, without the axis of outputs if there is one."""
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def compute_node_depths(self) -> NDArray[np.int64]:
        """Return each node's depth, counted from 1 at the root."""
        return self.model.forest.depths() + 1

    def compute_feature_importances(self, normalize: bool = True) -> NDArray[np.float64]:
        """Return each column's decrease in impurity, or its fraction of the total decrease."""
        forest = self.model.forest
        fractions = forest.gain_fractions(self.n_features)
        return fractions if normalize else fractions * forest.gain.sum() / forest.weight[0]

    def _fill_leaves(self, array: NDArray[Any], at_leaf: int, dtype: Any) -> NDArray[Any]:
        return _read_only(np.where(self.model.forest.is_leaf, at_leaf, array), dtype)
