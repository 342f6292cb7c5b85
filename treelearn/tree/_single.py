"""The methods that every fitted single tree has."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from treelearn._base import TreeEstimator
from treelearn._model.tree_arrays import TreeArrays, explain_inexpressible


class SingleTree(TreeEstimator):
    """The base of the estimators whose model is one tree."""

    # This caches `tree_`. It is a slot so that it is no part of ``vars``, which are stored.
    __slots__ = ("_tree_arrays",)
    _tree_arrays: TreeArrays

    @property
    def tree_(self) -> TreeArrays:
        """The tree as scikit-learn's read-only arrays, if it only compares numbers with thresholds.

        For any other tree this raises an AttributeError that says why. See :ref:`tree-arrays`.
        """
        model = self._fitted_model()
        if not hasattr(self, "_tree_arrays") or self._tree_arrays.model is not model:
            cause = explain_inexpressible(model)
            if cause or model.forest.n_trees > 1:
                raise AttributeError(
                    f"This {type(self).__name__} has no tree_, because "
                    f"{cause or 'it has several trees'}. scikit-learn's arrays cannot express "
                    "that. export_rules(..., as_records=True) gives any tree as data."
                )
            labels = getattr(self, "_labels", None)
            self._tree_arrays = TreeArrays(model, labels.n_classes if labels else ())
        return self._tree_arrays

    def apply(self, X: Any) -> NDArray[np.int64]:
        """Find the leaf that each row reaches.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
            Node numbers. The root is 0, and siblings are numbered consecutively. A row that is
            divided among several children follows the heaviest. A row that matches no child of a
            node ends at that node.
        """
        return self._fitted_model().find_leaves(self._read_table(X), None)[:, 0]

    def decision_path(self, X: Any) -> csr_matrix:
        """Find the nodes that each row passes through.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        sparse matrix of shape (n_samples, n_nodes)
            An entry is 1 where the row passes through the node.
        """
        return self._fitted_model().trace_paths(self._read_table(X), None)

    def get_depth(self) -> int:
        """Count the tests on the longest path from the root to a leaf.

        Returns
        -------
        int
        """
        return int(self._fitted_model().forest.depths().max())

    def get_n_leaves(self) -> int:
        """Count the leaves.

        Returns
        -------
        int
        """
        return int(self._fitted_model().forest.is_leaf.sum())

    def _predict_values(self, X: Any) -> NDArray[np.float64]:
        return self._fitted_model().predict_raw(self._read_table(X), None)
