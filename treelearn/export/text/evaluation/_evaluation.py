"""Read a table and its targets, and evaluate any kind of estimator on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_outlier_detector

from treelearn._data.errors import InputError
from treelearn._data.readers.containers import take_rows
from treelearn._data.survival import Outcomes, RiskTable, read_outcomes
from treelearn._data.targets import (
    check_outputs,
    check_same_index,
    open_outputs,
    open_vectors,
    read_finite_numbers,
)
from treelearn._data.weights import read_sample_weights
from treelearn._model.quantile_forest import QuantileModel
from treelearn.export.text._formatting import format_amount, format_count, format_value
from treelearn.export.text._names import Named
from treelearn.export.text._sections import Listing, Mark, Section, format_numbers
from treelearn.export.text.evaluation._classification import evaluate_classes
from treelearn.export.text.evaluation._effects import tabulate_effects
from treelearn.export.text.evaluation._grouping import (
    Floats,
    OutputEvaluation,
    Rows,
    Score,
    average_groups,
    find_quantiles,
    group_by_prediction,
    tabulate_calibration,
)
from treelearn.export.text.evaluation._regression import evaluate_means, evaluate_quantiles

# Of several outputs, this many get scores, and this many get the other sections too.
_MAX_SCORED_OUTPUTS, _MAX_DETAILED_OUTPUTS = 30, 3


@dataclass(frozen=True, slots=True)
class _HeldOut:
    """The user's rows. A row of weight 0 is predicted, but its target is never read."""

    #: This is what the estimator's methods are given: X itself, or X encoded.
    inputs: Any
    y: Any
    weights: Floats
    groups: Any

    def keep(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return the rows of positive weight, of an array that has all the rows."""
        return values[self.weights > 0]

    def open_targets(self) -> list[Any]:
        """Return a vector for each output of y, with the rows of positive weight."""
        outputs = open_outputs(self.y, len(self.weights), multi_output=True)
        kept = np.flatnonzero(self.weights)
        return outputs if self.weights.all() else [take_rows(each, kept) for each in outputs]


def evaluate(fitted: Named, X: Any, y: Any, sample_weight: Any, groups: Any) -> list[Section]:
    """Return the sections that the arguments of ``describe`` allow, after checking them."""
    _check_arguments(fitted, X, y, sample_weight, groups)
    if X is None:
        return []
    inputs = X if fitted.learners else fitted.estimator._read_table(X)
    sections = []
    if y is not None:
        check_same_index(X, y=y, sample_weight=sample_weight, groups=groups)
        predicted = fitted.estimator.predict(inputs)
        weights = read_sample_weights(1 if sample_weight is None else sample_weight, len(predicted))
        rows = _HeldOut(inputs, y, weights, groups)
        sections = _arrange(fitted, list(_evaluate_outputs(fitted, rows, predicted)), weights.sum())
    return [*sections, tabulate_effects(fitted, inputs)]


def _check_arguments(fitted: Named, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
    estimator = fitted.estimator
    if X is None and y is not None:
        raise InputError(
            "describe was given y without X. Pass the table too: describe(model, X, y)."
        )
    if y is None and not (sample_weight is None and groups is None):
        raise InputError("sample_weight and groups only serve to score a model, which needs y.")
    if X is not None and not hasattr(estimator, "predict"):
        raise InputError(
            f"A {fitted.name} only transforms, so it has no predictions to evaluate on X. Call "
            "describe(model) without a table."
        )
    if y is not None and is_outlier_detector(estimator):
        raise InputError(
            f"This {fitted.name} learns without a target, so it cannot be scored against y. Call "
            "describe(model, X) for its main effects."
        )
    is_ranker = hasattr(estimator, "ndcg_at")
    if groups is not None and not is_ranker:
        raise InputError(f"groups gives a ranker its queries, but a {fitted.name} has none.")
    if groups is None and is_ranker and y is not None:
        raise InputError(
            "A ranker is scored query by query. Pass the query id of each row: "
            "describe(model, X, y, groups=query_ids)."
        )


def _evaluate_outputs(fitted: Named, rows: _HeldOut, predicted: Any) -> Iterator[OutputEvaluation]:
    if fitted.labels:
        yield from _evaluate_classifier(fitted, rows, predicted)
    elif hasattr(fitted.estimator, "predict_survival"):
        yield _evaluate_survival(fitted.estimator, rows)
    elif hasattr(fitted.estimator, "ndcg_at"):
        yield _evaluate_ranker(fitted.estimator, rows, rows.keep(predicted))
    else:
        yield from _evaluate_regressor(fitted, rows, rows.keep(predicted))


def _evaluate_classifier(
    fitted: Named, rows: _HeldOut, predicted: Any
) -> Iterator[OutputEvaluation]:
    assert fitted.labels is not None
    truth, weights = fitted.labels.encode(rows.open_targets()), rows.keep(rows.weights)
    codes = fitted.labels.encode(open_vectors(rows.keep(predicted), "predictions")[0])
    found = fitted.estimator.predict_proba(rows.inputs)
    if fitted.is_multi_label:
        found = [np.c_[1 - each, each] for each in found.T]
    by_output = found if isinstance(found, list) else [found]
    for at, classes in enumerate(fitted.classes[:_MAX_SCORED_OUTPUTS]):
        names, probabilities = list(map(format_value, classes)), rows.keep(by_output[at])
        yield evaluate_classes(names, truth[:, at], codes[:, at], probabilities, weights)


def _evaluate_regressor(
    fitted: Named, rows: _HeldOut, predicted: Any
) -> Iterator[OutputEvaluation]:
    estimator, targets, weights = fitted.estimator, rows.open_targets(), rows.keep(rows.weights)
    loss, levels = getattr(estimator, "loss", getattr(estimator, "criterion", None)), []
    if loss == "quantile" or isinstance(fitted.model, QuantileModel):
        levels = np.ravel(getattr(estimator, "quantiles_", estimator.quantile)).tolist()
    predicted = predicted.reshape(len(predicted), -1, len(levels) or 1)
    check_outputs(len(targets), predicted.shape[1])
    powers = {"poisson": 1, "gamma": 2, "tweedie": getattr(estimator, "tweedie_power", None)}
    power = powers.get(loss) if isinstance(loss, str) else None
    for at, target in enumerate(targets[:_MAX_SCORED_OUTPUTS]):
        truth = read_finite_numbers(target, "y")
        if levels:
            yield evaluate_quantiles(truth, predicted[:, at], weights, levels)
        else:
            yield evaluate_means(truth, predicted[:, at, 0], weights, power)


def _evaluate_ranker(ranker: Any, rows: _HeldOut, scores: Floats) -> OutputEvaluation:
    targets = rows.open_targets()
    check_outputs(len(targets), 1)
    ndcg = ranker.score(rows.inputs, rows.y, sample_weight=rows.weights, groups=rows.groups)
    weights = rows.keep(rows.weights)
    groups = group_by_prediction(scores, weights)
    mean_scores, relevances = (
        np.array(list(map(average_groups(each, weights), groups)))
        for each in (scores, read_finite_numbers(targets[0], "y"))
    )
    bars = [
        Mark(text, "bar", each / relevances.max())
        for text, each in zip(format_numbers(relevances), relevances, strict=True)
    ]
    sizes = [format_amount(weights[each].sum()) for each in groups]
    table = list(zip(format_numbers(mean_scores), sizes, bars, strict=True))
    note = (
        "A ranker's scores only put rows in order, so they have no residuals and no calibration. "
        "The rows are grouped by their score, with which their mean relevance should rise."
    )
    return OutputEvaluation(
        [Score(f"NDCG@{ranker.ndcg_at}" if ranker.ndcg_at else "NDCG", ndcg, np.nan)],
        "",
        [Section("Relevance by score", note, [Listing(["score", "rows", "relevance"], table)])],
    )


def _evaluate_survival(estimator: Any, rows: _HeldOut) -> OutputEvaluation:
    """Return the concordance, and the calibration at the median time of the events."""
    concordance = estimator.score(rows.inputs, rows.y, sample_weight=rows.weights)
    outcomes = read_outcomes(rows.y, rows.weights)[0].take(rows.weights > 0)
    weights, events = rows.keep(rows.weights), outcomes.events
    time = float(find_quantiles(outcomes.times[events], weights[events], 0.5))
    predicted = rows.keep(estimator.predict_survival(rows.inputs, [time])[:, 0])

    def observe(group: Rows) -> float:
        return _estimate_survival(outcomes.take(group), weights[group], time)

    note = (
        f"The rows are grouped by their predicted probability of surviving beyond {time:g}, the "
        "median time of the events. It should be close to the group's Kaplan-Meier estimate. There "
        "are no residuals, because the time of a censored row's event is not known."
    )
    return OutputEvaluation(
        [Score("concordance index", concordance, 0.5)],
        "the average risk",
        [tabulate_calibration(note, predicted, weights, observe, has_unit=False)],
    )


def _estimate_survival(outcomes: Outcomes, weights: Floats, time: float) -> float:
    """Return the Kaplan-Meier estimate of the probability of surviving beyond a time."""
    table = RiskTable.of(outcomes, weights)
    return float(np.prod(1 - table.events / table.at_risk, where=table.times <= time))


def _arrange(fitted: Named, outputs: Sequence[OutputEvaluation], size: float) -> list[Section]:
    """Return a section with the scores of all outputs, followed by the outputs' own sections."""
    heading, first = f"Scores on {format_count(size, 'row')}", outputs[0]
    if len(outputs) == 1:
        width = 3 if first.baseline else 2
        rows = [[score.name, *score.format()][:width] for score in first.scores]
        note = f"The baseline predicts {first.baseline} in these rows." * bool(first.baseline)
        listing = Listing(["", "model", "baseline"][:width], rows)
        return [Section(heading, note, [listing]), *first.sections]
    names = [format_value(fitted.output_name(at)) for at in range(len(outputs))]
    texts = [{score.name: score.format()[0] for score in each.scores} for each in outputs]
    header = list(dict.fromkeys(name for each in texts for name in each))
    rows = [
        [name, *(found.get(each, "-") for each in header)]
        for name, found in zip(names, texts, strict=True)
    ]
    notes = [f"At most {_MAX_SCORED_OUTPUTS} are scored."] * (len(names) == _MAX_SCORED_OUTPUTS)
    if len(names) > _MAX_DETAILED_OUTPUTS:
        notes.append(f"The sections below are for the first {_MAX_DETAILED_OUTPUTS} only.")
    return [Section(heading, " ".join(notes), [Listing(["", *header], rows)])] + [
        replace(section, heading=f"{section.heading} of {name}")
        for name, each in zip(names[:_MAX_DETAILED_OUTPUTS], outputs, strict=False)
        for section in each.sections
    ]
