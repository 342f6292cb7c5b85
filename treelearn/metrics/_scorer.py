"""A scorer for a metric that needs more from an estimator than ``make_scorer`` can ask for."""

from collections.abc import Callable
from typing import Any

from sklearn.metrics import make_scorer, r2_score

# Searches, metadata routing and callbacks treat only the results of `make_scorer` as full scorers.
_Scorer: Any = type(make_scorer(r2_score))


class ResponseScorer(_Scorer):
    """Scores an estimator by ``sign * metric(y, respond(estimator, X), **metadata)``."""

    def __init__(
        self, metric: Callable[..., float], respond: Callable[[Any, Any], Any], sign: int = 1
    ) -> None:
        super().__init__(metric, sign, {})
        self.metric, self.respond, self.sign = metric, respond, sign

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any = None, **metadata: Any
    ) -> float:
        response = self.respond(estimator, X)
        return self.sign * self.metric(y, response, sample_weight=sample_weight, **metadata)

    def _score(self, method_caller: Any, estimator: Any, X: Any, y: Any, **metadata: Any) -> float:
        """scikit-learn calls this in place of the scorer when it computes several scores."""
        return self(estimator, X, y, **metadata)
