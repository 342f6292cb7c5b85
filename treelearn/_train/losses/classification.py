"""The losses of classifiers, whose targets are class codes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from treelearn._data.labels import Labels
from treelearn._data.training import Targets
from treelearn._data.weights import class_factors
from treelearn._model.links import LOGISTIC, MULTI_LABEL, SOFTMAX
from treelearn._train.losses.base import MAX_LOG_STEP, CompiledLoss, Floats, ScoredRows
from treelearn._train.losses.derivatives import Kernel

# A class that has no weight starts at this probability, so that its score is finite.
_LEAST_PRIOR = 1e-15


class BinaryLogLoss(CompiledLoss):
    """The log loss of two classes. The only score is the log odds of the second."""

    kernel, link, max_step = Kernel.LOGISTIC, LOGISTIC, MAX_LOG_STEP

    def initial_scores(self, y: Targets) -> Floats:
        return np.array([_find_log_odds(y)])


class MultiLabelLogLoss(CompiledLoss):
    """The mean of the log losses of several labels. Each has a score, which is its log odds.

    Class weights apply to each label by itself, so they are kept here and not in the rows' weights.
    """

    kernel, link, max_step = Kernel.LOGISTIC, MULTI_LABEL, MAX_LOG_STEP

    def __init__(self, y: Targets, class_weight: Any) -> None:
        #: Each label has a factor for the rows that lack it, and one for the rows that have it.
        self.factors = None if class_weight is None else _weigh_labels(y, class_weight)
        super().__init__(y)

    def initial_scores(self, y: Targets) -> Floats:
        return np.array([_find_log_odds(self._select(y, at)) for at in range(y.values.shape[1])])

    def differentiate(self, y: Targets, rows: ScoredRows) -> float:
        if self.factors is None:
            return super().differentiate(y, rows)
        total = 0.0
        for label, factors in enumerate(self.factors):
            total += self._run_kernel(self._select(y, label), rows, label, slice(label, label + 1))
            by_row = factors.take(rows.targets[label])
            rows.gradients[label] *= by_row
            rows.hessians[label] *= by_row
        return total / self.n_scores

    def _select(self, y: Targets, label: int) -> Targets:
        """Return the targets of one label, with its class weights in the rows' weights."""
        values, weights = y.values[:, label : label + 1], y.weights
        if self.factors is not None:
            weights = self.factors[label].take(values[:, 0]) * (1 if weights is None else weights)
        return replace(y, values=values, weights=weights)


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

    def check_targets(self, y: Targets) -> None:
        if y.offsets is not None and y.n_classes > 2:
            raise ValueError(
                f"offset needs two classes, but y has {y.n_classes}. Adding one number to the "
                "scores of all the classes would change no probability."
            )

    def initial_scores(self, y: Targets) -> Floats:
        logs = _log_priors(y, self._extra_prior)
        return logs - logs.mean()

    def kernel_parameter(self, score: int) -> float:
        return self._hessian_factor

    def differentiate(self, y: Targets, rows: ScoredRows) -> float:
        return self._run_kernel(y, rows, 0, slice(None))


def _find_log_odds(y: Targets) -> float:
    """Return the score at which the mean probability of the second class is its prior."""
    log_odds = float(np.diff(_log_priors(y, 0.0))[0])
    if y.offsets is None:
        return log_odds
    # The rarer class is counted, since a probability near 1 has few digits left.
    offsets, sign = y.offsets[:, 0], -1 if log_odds > 0 else 1

    def excess(score: float) -> float:
        mean = np.average(expit(sign * (score + offsets)), weights=y.weights)
        return float(mean - expit(sign * log_odds))

    ends = log_odds - offsets.max() - 1, log_odds - offsets.min() + 1
    return float(brentq(excess, *ends, disp=False))


def _weigh_labels(y: Targets, class_weight: Any) -> Floats:
    """Return the weights of the classes 0 and 1 for each label, as `class_factors` finds them."""
    n_labels, labels = y.values.shape[1], Labels([np.arange(2)])
    by_label = class_weight if isinstance(class_weight, list) else [class_weight] * n_labels
    if len(by_label) != n_labels:
        raise ValueError(
            f"A list in class_weight needs a dict for each of the {n_labels} labels, but it has "
            f"{len(by_label)}."
        )
    codes = np.arange(2, dtype=np.int32)[:, None]
    totals = (np.bincount(column, y.weights, 2).astype(np.float64) for column in y.values.T)
    pairs = zip(by_label, totals, strict=True)
    return np.array([class_factors(given, labels, codes, total) for given, total in pairs])


def _log_priors(y: Targets, extra: float) -> Floats:
    totals = np.bincount(y.values[:, 0], y.weights, y.n_classes)
    return np.array([math.log(max(prior, _LEAST_PRIOR)) for prior in totals / totals.sum() + extra])
