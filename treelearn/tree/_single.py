"""What every single tree offers once it is fitted."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.base import ClassifierMixin

from treelearn._base import TreeEstimator


class SingleTree(TreeEstimator):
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
            shared among branches follows the heaviest, and one that has no branch ends there.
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
            1 where the row passes through the node.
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


class SingleTreeClassifier(ClassifierMixin, SingleTree):
    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the most probable class, or the first of equally probable ones.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            Labels of the type that was given to ``fit``.
        """
        codes = [shares.argmax(axis=1) for shares in self._predict_shares(X)]
        return self._labels.decode(np.array(codes).T)

    def predict_proba(self, X: Any) -> Any:
        """Predict each class's probability, from the training rows that reached the same leaves.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of them for several outputs
            Columns follow ``classes_``.
        """
        shares = self._predict_shares(X)
        return shares[0] if len(shares) == 1 else shares

    def predict_log_proba(self, X: Any) -> Any:
        """Predict the logarithm of each class's probability.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of them for several outputs
            Minus infinity for a class that the leaf lacks.
        """
        with np.errstate(divide="ignore"):
            logs = [np.log(shares) for shares in self._predict_shares(X)]
        return logs[0] if len(logs) == 1 else logs

    def _predict_shares(self, X: Any) -> list[NDArray[np.float64]]:
        values, n_classes = self._predict_values(X), self._labels.n_classes
        return np.split(values, np.cumsum(n_classes)[:-1], axis=1) if n_classes[1:] else [values]
