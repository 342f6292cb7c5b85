"""A learner from outside treelearn. A stored pickle names this module and class, so neither moves.

It stands in for one of scikit-learn's, whose pickles open only in the release that wrote them.
"""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class NearestMean(ClassifierMixin, BaseEstimator):
    """A classifier that predicts the class whose mean size is nearest to the row's."""

    def fit(self, X, y, sample_weight):
        self.classes_, codes = np.unique(y, return_inverse=True)
        sums = np.bincount(codes, sample_weight * X["size"].fillna(5))
        self.means_ = sums / np.bincount(codes, sample_weight)
        return self

    def predict(self, X):
        distances = np.abs(X[["size"]].fillna(5).to_numpy() - self.means_)
        return self.classes_[distances.argmin(axis=1)]
