"""The fitted predictors of a pipeline: one of treelearn's estimators, and the wrappers around it.

A predictor holds only data, and the names of its fields are keys of the stored format.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.labels import Labels
from treelearn._model.fitted import Fitted
from treelearn._model.links import LOGISTIC, SOFTMAX
from treelearn._model.pipelines.columns import (
    Column,
    ColumnReader,
    Computed,
    Floats,
    Raw,
    exact,
    pick,
)
from treelearn._model.pipelines.steps import Step, trace_steps
from treelearn._model.terms import Term, apply, case, find_highest, total
from treelearn._model.validation import is_array, is_integer_in, require

# scikit-learn's temperature scaling adds this to a probability before it takes the logarithm.
_LOG_OFFSET = 1e-12
# From version 1.10 on, it keeps a probability this far from 0 and 1 before it takes a logit.
_EPSILON = 2.0**-52


@dataclass(frozen=True, slots=True)
class Output:
    """The terms of one output of a model."""

    #: This is a regressor's number, or the position of a classifier's class.
    prediction: Term
    probabilities: Sequence[Term] = ()
    #: This is the result of ``decision_function``, if the model has one.
    decisions: Sequence[Term] = ()
    #: This is an isolation forest's score. Its prediction is the integer -1 or 1.
    score: Term | None = None


#: A function that returns the outputs of an estimator, given the term of each of its own columns.
#: Outside a pipeline it is given None, since the estimator reads the table itself.
Estimate = Callable[[Fitted, Any], list[Output]]


class Predictor(ABC):
    """The base of the predictors."""

    @property
    @abstractmethod
    def parts(self) -> Sequence["Predictor"]:
        """The predictors directly inside this one."""

    @abstractmethod
    def trace(
        self, columns: Sequence[Column], reader: ColumnReader, estimate: Estimate
    ) -> list[Output]:
        """Return the terms of each output. Raise a ValueError if the data is unsound."""

    @property
    def labels(self) -> Labels | None:
        """The classes, or None for a regressor."""
        return self.parts[0].labels

    @property
    def keeps_outputs(self) -> bool:
        """Whether one estimator's outputs are returned as they are, and no wrapper changes them."""
        return False

    def predicts_2d(self) -> bool:
        """Return whether a wrapper makes a column of predictions, even for one target."""
        return any(part.predicts_2d() for part in self.parts)

    def list_estimators(self) -> list[Any]:
        """Return all of treelearn's estimators that predict within this predictor."""
        return [estimator for part in self.parts for estimator in part.list_estimators()]


@dataclass(frozen=True, eq=False)
class Final(Predictor):
    """One of treelearn's estimators."""

    estimator: Any

    @property
    def parts(self) -> Sequence[Predictor]:
        return ()

    @property
    def labels(self) -> Labels | None:
        return Fitted.of(self.estimator).labels

    @property
    def keeps_outputs(self) -> bool:
        return True

    def list_estimators(self) -> list[Any]:
        return [self.estimator]

    def trace(
        self, columns: Sequence[Column], reader: ColumnReader, estimate: Estimate
    ) -> list[Output]:
        fitted = Fitted.of(self.estimator)
        fitted.check_flat("A pipeline", takes_quantiles=True)
        require(fitted.schema.n_columns == len(columns), "the columns of an estimator")
        own = [reader.encode_by_schema(each, fitted.schema, at) for at, each in enumerate(columns)]
        return estimate(fitted, own)


@dataclass(frozen=True, eq=False)
class _Wrapper(Predictor):
    inner: Predictor

    @property
    def parts(self) -> Sequence[Predictor]:
        return (self.inner,)


@dataclass(frozen=True, eq=False)
class Transformed(_Wrapper):
    """A ``Pipeline``: some steps, and the predictor that reads their result."""

    steps: list[Step]

    @property
    def keeps_outputs(self) -> bool:
        return self.inner.keeps_outputs

    def trace(
        self, columns: Sequence[Column], reader: ColumnReader, estimate: Estimate
    ) -> list[Output]:
        columns = [
            replace(each, is_after_step=True) if isinstance(each, Raw) else each for each in columns
        ]
        return self.inner.trace(trace_steps(self.steps, columns, reader), reader, estimate)


@dataclass(frozen=True, eq=False)
class TransformedTarget(_Wrapper):
    """A ``TransformedTargetRegressor``, with the steps that undo the transform of the target."""

    steps: list[Step]
    #: Whether ``y`` had two dimensions at fit.
    is_2d: bool = False

    def predicts_2d(self) -> bool:
        return self.is_2d is True

    def trace(
        self, columns: Sequence[Column], reader: ColumnReader, estimate: Estimate
    ) -> list[Output]:
        require(self.labels is None, "the regressor of a transformed target")
        outputs = self.inner.trace(columns, reader, estimate)
        targets = trace_steps(self.steps, [Computed(0, x.prediction) for x in outputs], reader)
        require(len(targets) == len(outputs), "the transform of a target")
        return [Output(reader.as_number(each)) for each in targets]


@dataclass(frozen=True, eq=False)
class Thresholded(_Wrapper):
    """A classifier that predicts the class `positive` if its score reaches a threshold."""

    threshold: float
    positive: int
    #: Whether the score is that of ``decision_function``, and not the probability.
    uses_decision: bool

    def trace(
        self, columns: Sequence[Column], reader: ColumnReader, estimate: Estimate
    ) -> list[Output]:
        is_binary = self.labels is not None and self.labels.n_classes == (2,)
        require(is_binary and is_integer_in(self.positive, 0, 2), "the classes of a threshold")
        (output,) = self.inner.trace(columns, reader, estimate)
        if self.uses_decision:
            score = output.decisions[0] * (1.0 if self.positive else -1.0)
        else:
            score = output.probabilities[self.positive]
        is_positive = apply("at_least", score, exact(self.threshold))
        return [replace(output, prediction=case([(is_positive, self.positive)], 1 - self.positive))]


@dataclass(frozen=True, eq=False)
class Rescored(_Wrapper):
    """A classifier whose decision function is replaced by a function of its probabilities."""

    #: This is "identity", "logit" or "log".
    function: str

    def trace(
        self, columns: Sequence[Column], reader: ColumnReader, estimate: Estimate
    ) -> list[Output]:
        require(self.function in ("identity", "logit", "log"), "the scores of a calibration")
        (output,) = self.inner.trace(columns, reader, estimate)
        return [replace(output, decisions=list(map(self._apply, output.probabilities)))]

    def _apply(self, probability: Term) -> Term:
        if self.function == "identity":
            return probability
        is_high = apply("at_least", probability, 1 - _EPSILON)
        is_usual = apply("at_least", probability, _EPSILON)
        clipped = case([(is_high, 1 - _EPSILON), (is_usual, probability)], _EPSILON)
        odds = clipped / apply("subtract", 1.0, clipped)
        return apply("log", odds if self.function == "logit" else clipped)


@dataclass(frozen=True, eq=False)
class Sigmoid:
    """Platt's calibration: the probability is the logistic function of a line."""

    slope: float
    intercept: float

    def trace(self, score: Term) -> Term:
        return LOGISTIC.terms([score * exact(self.slope) + exact(self.intercept)])[1]


@dataclass(frozen=True, eq=False)
class Isotonic:
    """An isotonic calibration: straight lines between some points, and constant beyond them."""

    scores: Floats
    probabilities: Floats

    def trace(self, score: Term) -> Term:
        x, y = self.scores, self.probabilities
        require(is_array(x, "f8", None) and is_array(y, "f8", len(x)), "a calibration")
        require(len(x) and np.isfinite([x, y]).all() and (np.diff(x) > 0).all(), "a calibration")
        # Segment i starts at the point i - 1. The first and the last segment are flat.
        segment, slopes = Term("rank", (score,), x), np.r_[0, np.diff(y) / np.diff(x), 0]
        distance = score - pick(np.r_[x[0], x], segment)
        return pick(slopes, segment) * distance + pick(np.r_[y[0], y], segment)


@dataclass(frozen=True, eq=False)
class _Calibrated(_Wrapper):
    #: The inner classifier may lack some of these, or may know them only by their positions.
    classes: NDArray[Any]

    @property
    def labels(self) -> Labels:
        require(isinstance(self.classes, np.ndarray) and self.classes.ndim == 1, "the classes")
        return Labels([self.classes])


@dataclass(frozen=True, eq=False)
class CurveCalibrated(_Calibrated):
    """A classifier with a calibration curve for each of its scores."""

    curves: list[Sigmoid | Isotonic]
    #: For each curve, this is the position of the class whose probability it gives.
    positions: list[int]

    def trace(
        self, columns: Sequence[Column], reader: ColumnReader, estimate: Estimate
    ) -> list[Output]:
        require([isinstance(each, Sigmoid | Isotonic) for each in self.curves], "a calibration")
        (output,) = self.inner.trace(columns, reader, estimate)
        scores, n_classes = output.decisions or output.probabilities, len(self.classes)
        scores = scores[-1:] if len(output.probabilities) == 2 else scores
        amounts = [exact(0)] * n_classes
        for position, curve, score in zip(self.positions, self.curves, scores, strict=True):
            amounts[position] = curve.trace(score)
        if n_classes == 2:
            return _choose([apply("subtract", 1.0, amounts[1]), amounts[1]])
        whole = total(amounts)
        is_zero = apply("equal", whole, 0.0)
        divisor = case([(is_zero, 1.0)], whole)
        return _choose([case([(is_zero, 1 / n_classes)], each / divisor) for each in amounts])


@dataclass(frozen=True, eq=False)
class TemperatureCalibrated(_Calibrated):
    """A classifier whose probabilities are the softmax of a multiple of its logits."""

    inverse_temperature: float

    def trace(
        self, columns: Sequence[Column], reader: ColumnReader, estimate: Estimate
    ) -> list[Output]:
        (output,) = self.inner.trace(columns, reader, estimate)
        logits = list(output.decisions) or [
            apply("log", each + _LOG_OFFSET) for each in output.probabilities
        ]
        logits = [logits[0] * -1.0, *logits] if len(logits) == 1 else logits
        require(len(logits) == len(self.classes), "the classes of a calibration")
        return _choose(SOFTMAX.terms([each * exact(self.inverse_temperature) for each in logits]))


@dataclass(frozen=True, eq=False)
class Averaged(Predictor):
    """The mean probabilities of several classifiers, such as the folds of a calibration."""

    members: list[Predictor]

    @property
    def parts(self) -> Sequence[Predictor]:
        return self.members

    def trace(
        self, columns: Sequence[Column], reader: ColumnReader, estimate: Estimate
    ) -> list[Output]:
        require(self.labels is not None and len(self.labels.classes) == 1, "a mean of classifiers")
        each = [member.trace(columns, reader, estimate)[0].probabilities for member in self.members]
        return _choose([total(terms) / float(len(each)) for terms in zip(*each, strict=True)])


def _choose(probabilities: Sequence[Term]) -> list[Output]:
    return [Output(find_highest(probabilities), probabilities)]
