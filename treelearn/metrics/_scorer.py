"""A scorer for a metric that needs more from an estimator than ``make_scorer`` can ask for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

from sklearn.utils.metadata_routing import MetadataRequest


@dataclass(eq=False, repr=False)
class ResponseScorer:
    """Scores an estimator by ``sign * metric(y, respond(estimator, X), **metadata)``.

    It takes part in metadata routing, as the scorers of ``make_scorer`` do.
    """

    name: str
    metric: Callable[..., float]
    respond: Callable[[Any, Any], Any]
    sign: int = 1
    #: For each kind of metadata, True or an alias asks for it, False declines it, and None makes it
    #: an error to route it.
    requests: dict[str, bool | str | None] = field(default_factory=lambda: {"sample_weight": None})

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any = None, **metadata: Any
    ) -> float:
        response = self.respond(estimator, X)
        return self.sign * self.metric(y, response, sample_weight=sample_weight, **metadata)

    def __repr__(self) -> str:
        return self.name

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Say which metadata a search should route to this scorer, and under which names."""
        self.requests = self.requests | requests
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the requests, in the form that scikit-learn's routers read."""
        routing = MetadataRequest(owner=self.name)
        for parameter, alias in self.requests.items():
            routing.score.add_request(param=parameter, alias=alias)
        return routing

    def _accept_sample_weight(self) -> bool:
        """A search without routing asks this of every scorer in a dict, if it is given weights."""
        return True
