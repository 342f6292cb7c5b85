"""The losses of classifiers, whose targets are class codes."""

import math

import numpy as np

from treelearn._data.training import Targets
from treelearn._model.links import LOGISTIC, SOFTMAX
from treelearn._train.losses.base import MAX_LOG_STEP, CompiledLoss, Floats, ScoredRows
from treelearn._train.losses.derivatives import Kernel

# A class that has no weight starts at this probability, so that its score is finite.
_LEAST_PRIOR = 1e-15


class BinaryLogLoss(CompiledLoss):
    """The log loss of two classes. The only score is the log odds of the second."""

    kernel, link, max_step = Kernel.LOGISTIC, LOGISTIC, MAX_LOG_STEP

    def initial_scores(self, y: Targets) -> Floats:
        return np.diff(_log_priors(y, 0.0))


class MultinomialLogLoss(CompiledLoss):
    """The log loss of a softmax, with one score for each class.

    The trees of all K classes take their steps at once, so each hessian is multiplied by
    K / (K - 1). XGBoost multiplies by 2 instead, and adds 1e-6 to each class's prior.
    """

    kernel, link, max_step = Kernel.SOFTMAX, SOFTMAX, MAX_LOG_STEP

    def __init__(self, y: Targets, *, follows_xgboost: bool) -> None:
        self._hessian_factor = 2 if follows_xgboost else y.n_classes / max(y.n_classes - 1, 1)
        self._extra_prior = 1e-6 * (follows_xgboost and y.n_classes > 2)
        super().__init__(y)

    def initial_scores(self, y: Targets) -> Floats:
        logs = _log_priors(y, self._extra_prior)
        return logs - logs.mean()

    def kernel_parameter(self, score: int) -> float:
        return self._hessian_factor

    def differentiate(self, y: Targets, rows: ScoredRows) -> float:
        return self._run_kernel(y, rows, 0, slice(None))


def _log_priors(y: Targets, extra: float) -> Floats:
    totals = np.bincount(y.values[:, 0], y.weights, y.n_classes)
    return np.array([math.log(max(prior, _LEAST_PRIOR)) for prior in totals / totals.sum() + extra])
