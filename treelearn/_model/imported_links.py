"""The links that only other libraries' models use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from treelearn._data.errors import InputError
from treelearn._model.links import (
    LOGISTIC,
    Floats,
    Link,
    LogisticLink,
    get_link,
    register_link,
    register_link_family,
)
from treelearn._model.terms import Term, apply, case, gather


class SigmoidLink(Link):
    """Each score is the log odds of a fraction. The fractions need not add up to 1."""

    name = "sigmoid"

    def apply(self, scores: Floats) -> Floats:
        return expit(scores)

    def terms(self, scores: Sequence[Term]) -> list[Term]:
        return [LOGISTIC.terms([score])[1] for score in scores]


class HingeLink(LogisticLink):
    """The sign of the only score decides the class, which has the probability 1."""

    name = "hinge"

    def apply(self, scores: Floats) -> Floats:
        return np.hstack([scores <= 0, scores > 0]).astype(np.float64)

    def apply_row(self, scores: list[float]) -> Floats:
        return Link.apply_row(self, scores)

    def terms(self, scores: Sequence[Term]) -> list[Term]:
        is_second = apply("greater", scores[0], 0.0)
        return [case([(is_second, 0.0)], 1.0), case([(is_second, 1.0)], 0.0)]


class SignedSquareLink(Link):
    """Each score is the square root of an amount's size, with the amount's sign."""

    name = "signed_square"

    def apply(self, scores: Floats) -> Floats:
        return scores * np.abs(scores)

    def terms(self, scores: Sequence[Term]) -> list[Term]:
        return [score * gather("greatest", [score, score * -1.0]) for score in scores]


class SoftplusLink(Link):
    """Each score s gives the amount ``log(1 + exp(s))``."""

    name = "softplus"

    def apply(self, scores: Floats) -> Floats:
        return np.logaddexp(0, scores)

    def terms(self, scores: Sequence[Term]) -> list[Term]:
        raise InputError(
            "Cannot export the objective cross_entropy_lambda, which takes a logarithm."
        )


class MeanAndVarianceLink(Link):
    """The two scores are a mean and the logarithm of a standard deviation."""

    name = "mean_and_variance"

    def apply(self, scores: Floats) -> Floats:
        return np.column_stack([scores[:, :1], np.exp(2 * scores[:, 1:])])

    def terms(self, scores: Sequence[Term]) -> list[Term]:
        return [scores[0], *(apply("exp", score * 2.0) for score in scores[1:])]


@dataclass(frozen=True, eq=False)
class ScaledLink(Link):
    """Another link, applied to a positive multiple of the scores."""

    link: Link
    factor: float

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"scaled:{self.link.name},{self.factor!r}"

    def apply(self, scores: Floats) -> Floats:
        return self.link.apply(scores * self.factor)

    def terms(self, scores: Sequence[Term]) -> list[Term]:
        return self.link.terms([score * self.factor for score in scores])

    def choose_class(self, scores: Floats) -> NDArray[np.intp]:
        return self.link.choose_class(scores)

    def choose_class_row(self, scores: list[float]) -> int:
        return self.link.choose_class_row(scores)

    def class_term(self, scores: Sequence[Term]) -> Term:
        return self.link.class_term(scores)

    def count_scores(self, n_classes: int) -> int:
        return self.link.count_scores(n_classes)


@cache
def scale_link(link: Link, factor: float) -> Link:
    """Return the only link that applies `link` to `factor` times the scores."""
    if factor == 1:
        return link
    if link not in (LOGISTIC, SIGMOID) or not 0 < factor < math.inf:
        raise ValueError(f"The link {link.name!r} cannot be scaled by {factor}.")
    return ScaledLink(link, factor)


def _parse_scaled_link(arguments: str) -> Link:
    name, factor = arguments.split(",")
    return scale_link(get_link(name.partition(":")[0]), float(factor))


SIGMOID = register_link(SigmoidLink())
HINGE = register_link(HingeLink())
SIGNED_SQUARE = register_link(SignedSquareLink())
SOFTPLUS = register_link(SoftplusLink())
MEAN_AND_VARIANCE = register_link(MeanAndVarianceLink())
register_link_family("scaled", _parse_scaled_link)
