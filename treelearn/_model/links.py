"""Links turn a model's raw scores into its prediction.

A raw score is the sum of the trees' values. A link turns scores into probabilities or amounts, and
chooses the class. It does each in three forms: on arrays for ``predict``, on a list for
`RowPredictor`, and on terms for SQL and ONNX. A stored model names its link, and `get_link` finds
it again among those that were registered.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, softmax

from treelearn._model.terms import Term, apply, as_term, case, find_highest, gather, total
from treelearn._model.votes import choose_classes, make_tie_breakers, samme_decision

Floats = NDArray[np.float64]


class Link(ABC):
    """The base of all links. Arrays of scores have the shape (n_rows, n_scores).

    A new link needs only `name`, `apply` and `terms`. By default there is one score for each
    class, and the class with the highest score is predicted. A link that chooses the class in
    another way overrides `choose_class`, `choose_class_row` and `class_term` together.
    """

    #: The name under which a model stores this link.
    name: ClassVar[str]
    #: Whether a classifier's scores are fractions that add up to 1.
    has_fraction_scores: ClassVar[bool] = False
    #: Whether the trees were grown on reweighted rows, so that a node's weight counts no rows.
    reweights_rows: ClassVar[bool] = False

    @abstractmethod
    def apply(self, scores: Floats) -> Floats:
        """Return each row's predicted amounts, or its probability of each class."""

    @abstractmethod
    def terms(self, scores: Sequence[Term]) -> list[Term]:
        """Return the result of `apply` for one row, as terms."""

    def apply_row(self, scores: list[float]) -> Floats:
        """Return the result of `apply` for one row."""
        return self.apply(np.array([scores]))[0]

    def choose_class(self, scores: Floats) -> NDArray[np.intp]:
        """Return the position of each row's predicted class."""
        return scores.argmax(axis=1)

    def choose_class_row(self, scores: list[float]) -> int:
        """Return the result of `choose_class` for one row."""
        return scores.index(max(scores))

    def class_term(self, scores: Sequence[Term]) -> Term:
        """Return the result of `choose_class` for one row, as a term."""
        return find_highest(scores)

    def count_scores(self, n_classes: int) -> int:
        """Return the number of scores that a classifier with `n_classes` classes has."""
        return n_classes

    def to_decision_scale(self, base: Floats, values: Floats) -> tuple[Floats, Floats]:
        """Return a model's base and node values on the scale of ``decision_function``, for SHAP."""
        return base, values

    def flattens_decision(self, n_classes: int) -> bool:
        """Return whether ``decision_function`` drops its second axis if that has length 1."""
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        # Links are compared by identity, so a copy that is sent to a worker is the registered one.
        return get_link, (self.name,)


_LINKS: dict[str, Link] = {}
_FAMILIES: dict[str, Callable[[str], Link]] = {}
_LinkT = TypeVar("_LinkT", bound=Link)


def register_link(link: _LinkT) -> _LinkT:
    """Make a link known by its name, so that a stored model that uses it can be loaded."""
    _LINKS[link.name] = link
    return link


def register_link_family(family: str, find: Callable[[str], Link]) -> None:
    """Make known the links named "family:arguments", which `find` returns for their arguments."""
    _FAMILIES[family] = find


def get_link(name: str) -> Link:
    """Return the registered link of this name, or raise a ValueError."""
    family, _, arguments = name.partition(":")
    if family in _FAMILIES:
        return _FAMILIES[family](arguments)
    if name not in _LINKS:
        raise ValueError(f"The link {name!r} is unknown. The known ones are {sorted(_LINKS)}.")
    return _LINKS[name]


class _FractionLink(Link):
    """A link whose scores are fractions of rows or of votes, so that classes often tie.

    Scores that differ only by rounding count as tied, and the first of the tied classes wins.
    """

    has_fraction_scores = True

    def choose_class(self, scores: Floats) -> NDArray[np.intp]:
        return choose_classes(scores, None)[0]

    def choose_class_row(self, scores: list[float]) -> int:
        scores = list(map(float.__add__, scores, _list_tie_breakers(len(scores))))
        return scores.index(max(scores))

    def class_term(self, scores: Sequence[Term]) -> Term:
        pairs = zip(scores, _list_tie_breakers(len(scores)), strict=True)
        return find_highest([total(pair) for pair in pairs])


class IdentityLink(_FractionLink):
    """The scores are the prediction: a regressor's targets, or a classifier's probabilities."""

    name = "identity"

    def apply(self, scores: Floats) -> Floats:
        return scores

    def terms(self, scores: Sequence[Term]) -> list[Term]:
        return list(scores)


class LogLink(Link):
    """Each score is the logarithm of a mean, as in Poisson, gamma and Tweedie regression."""

    name = "exp"

    def apply(self, scores: Floats) -> Floats:
        return np.exp(scores)

    def terms(self, scores: Sequence[Term]) -> list[Term]:
        return [apply("exp", score) for score in scores]


class LogisticLink(Link):
    """The only score is the log odds of the second of two classes."""

    name = "logistic"

    def apply(self, scores: Floats) -> Floats:
        probabilities = np.empty((len(scores), 2))
        expit(-scores[:, 0], out=probabilities[:, 0])
        expit(scores[:, 0], out=probabilities[:, 1])
        return probabilities

    def terms(self, scores: Sequence[Term]) -> list[Term]:
        return _softmax([as_term(0.0), scores[0]])

    def apply_row(self, scores: list[float]) -> Floats:
        odds = math.exp(-abs(scores[0]))
        likelier, rarer = 1 / (1 + odds), odds / (1 + odds)
        return np.array((rarer, likelier) if scores[0] > 0 else (likelier, rarer))

    def choose_class(self, scores: Floats) -> NDArray[np.intp]:
        return (scores[:, 0] > 0).astype(np.intp)

    def choose_class_row(self, scores: list[float]) -> int:
        return scores[0] > 0

    def class_term(self, scores: Sequence[Term]) -> Term:
        return case([(apply("greater", scores[0], 0.0), 1)], 0)

    def count_scores(self, n_classes: int) -> int:
        return n_classes - 1


class MultiLabelLink(LogisticLink):
    """Each score is the log odds that a row has one label.

    A label is an output of two classes, so the methods on terms take one label's score at a time.
    """

    name = "multilabel"

    def apply(self, scores: Floats) -> Floats:
        return expit(scores)

    def apply_row(self, scores: list[float]) -> Floats:
        return expit(scores)

    def choose_class(self, scores: Floats) -> NDArray[np.intp]:
        return (scores > 0).astype(np.intp)


class SoftmaxLink(Link):
    """Each class's probability is in proportion to the exponential of its score."""

    name = "softmax"

    def apply(self, scores: Floats) -> Floats:
        return softmax(scores, axis=1)

    def terms(self, scores: Sequence[Term]) -> list[Term]:
        return _softmax(scores)


class OneVsRestLink(Link):
    """Each score is the log odds of one class against the rest. The probabilities add up to 1."""

    name = "one_vs_rest"

    def apply(self, scores: Floats) -> Floats:
        return softmax(log_expit(scores), axis=1)

    def terms(self, scores: Sequence[Term]) -> list[Term]:
        # With m = min(s, 0), the logistic function of s is exp(m) / (exp(2 m - s) + 1). Neither
        # exponential can overflow in that form.
        lows = [gather("least", [score, 0.0]) for score in scores]
        divisors = [apply("exp", low * 2.0 - s) + 1.0 for low, s in zip(lows, scores, strict=True)]
        pairs = zip(_softmax(lows), divisors, strict=True)
        return normalize([numerator / divisor for numerator, divisor in pairs])


class SammeLink(_FractionLink):
    """Each score is a class's fraction of AdaBoost's weighted votes (Zhu et al., 2009)."""

    name = "samme"
    reweights_rows = True

    def apply(self, scores: Floats) -> Floats:
        return softmax(scores * self._factor(scores.shape[1]), axis=1)

    def terms(self, scores: Sequence[Term]) -> list[Term]:
        return _softmax([score * self._factor(len(scores)) for score in scores])

    def to_decision_scale(self, base: Floats, values: Floats) -> tuple[Floats, Floats]:
        base = samme_decision(base[None]).reshape(-1)
        return base, samme_decision(values).reshape(-1, len(base)) - base

    def flattens_decision(self, n_classes: int) -> bool:
        return n_classes != 1

    def _factor(self, n_classes: int) -> float:
        return n_classes / max(n_classes - 1, 1) ** 2


@dataclass(frozen=True, eq=False)
class SortingLink(Link):
    """Each score estimates a quantile. A row's scores are sorted, so that quantiles never cross.

    That never raises the sum of their pinball losses (Chernozhukov et al., 2010).
    """

    #: For each output, this is the position of its quantile in ascending order.
    ranks: tuple[int, ...]

    @property
    def name(self) -> str:  # type: ignore[override]
        return "sorted:" + ",".join(map(str, self.ranks))

    def apply(self, scores: Floats) -> Floats:
        return np.sort(scores, axis=1).take(self.ranks, axis=1)

    def find_sources(self, scores: Floats) -> NDArray[np.intp]:
        """Return, for each result of `apply`, the position of the score that it is."""
        return np.argsort(scores, axis=1, kind="stable").take(self.ranks, axis=1)

    def terms(self, scores: Sequence[Term]) -> list[Term]:
        ordered = list(scores)
        for low, high in _list_comparisons(len(ordered)):
            pair = ordered[low], ordered[high]
            ordered[low], ordered[high] = gather("least", pair), gather("greatest", pair)
        return [ordered[rank] for rank in self.ranks]


@cache
def get_sorting_link(ranks: tuple[int, ...]) -> SortingLink:
    """Return the only `SortingLink` of these ranks, or raise a ValueError."""
    if sorted(ranks) != list(range(len(ranks))):
        raise ValueError(f"The link's ranks {ranks} are not an order of its outputs.")
    return SortingLink(ranks)


IDENTITY = register_link(IdentityLink())
LOG = register_link(LogLink())
LOGISTIC = register_link(LogisticLink())
MULTI_LABEL = register_link(MultiLabelLink())
SOFTMAX = register_link(SoftmaxLink())
ONE_VS_REST = register_link(OneVsRestLink())
SAMME = register_link(SammeLink())
register_link_family("sorted", lambda ranks: get_sorting_link(tuple(map(int, ranks.split(",")))))


def normalize(amounts: Sequence[Term]) -> list[Term]:
    """Divide each of some terms by their sum."""
    whole = total(amounts)
    return [amount / whole for amount in amounts]


def _softmax(scores: Sequence[Term]) -> list[Term]:
    top = gather("greatest", scores)
    return normalize([apply("exp", score - top) for score in scores])


def _list_comparisons(n_items: int) -> Iterator[tuple[int, int]]:
    """Yield the pairs of positions that Batcher's odd-even merge sort puts in order, in turn."""
    for power in range((n_items - 1).bit_length()):
        # Sorted runs of this length are merged two by two.
        run = 1 << power
        for gap in (run >> halvings for halvings in range(power + 1)):
            for low in range(n_items - gap):
                is_in_one_merge = low // (2 * run) == (low + gap) // (2 * run)
                if is_in_one_merge and (low // gap) % 2 == (gap < run):
                    yield low, low + gap


@cache
def _list_tie_breakers(n_classes: int) -> list[float]:
    return make_tie_breakers(n_classes).tolist()
