"""Build the terms by which any model turns its trees or rules into a prediction.

The functions here mirror `Model`, `RuleModel` and `treelearn._model.votes`, which do the same
arithmetic on arrays.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from treelearn._data.errors import InputError
from treelearn._data.readers.scalars import parse_cell
from treelearn._data.schema import Schema
from treelearn._model.fitted import Fitted
from treelearn._model.forest import Forest
from treelearn._model.isolation import IsolationLink
from treelearn._model.links import normalize
from treelearn._model.model import Model
from treelearn._model.pipelines.conversion import find_pipeline
from treelearn._model.pipelines.model import PipelineModel
from treelearn._model.pipelines.wrappers import Estimate, Output
from treelearn._model.rules import Condition, RuleModel, RuleSet
from treelearn._model.terms import (
    InputTerm,
    Term,
    apply,
    case,
    find_highest,
    gather,
    predicate,
    total,
)
from treelearn._model.votes import HALF, MIN_CONFIDENCE, make_tie_breakers
from treelearn.export.expression._tree_terms import Columns, list_columns, mix_leaves

#: A function that returns the sum of some trees for each output, given the trees, the columns and
#: the number of outputs. Each export has its own. Every row reaches only one leaf of each tree.
TreeAdder = Callable[[Forest, Columns, int], list[Term]]
# A median compares every tree with every other, so its size is quadratic.
MAX_MEDIAN_TREES = 300
_COMPARISONS = {"<=": "at_most", ">": "above"}


def read_model(model: Any, job: str) -> Fitted | PipelineModel:
    """Return the view of a model that can be exported, or raise an InputError that names `job`."""
    pipeline = find_pipeline(model, job)
    for estimator in pipeline.predictor.list_estimators() if pipeline else [model]:
        Fitted.of(estimator).check_flat(job)
    return pipeline or Fitted.of(model)


def trace_model(model: Fitted | PipelineModel, estimate: Estimate) -> tuple[Schema, list[Output]]:
    """Return the schema that the ``input`` terms refer to, and the terms of each output."""
    if isinstance(model, PipelineModel):
        return model.trace(estimate)
    return model.schema, estimate(model, None)


def build_formula(
    fitted: Fitted, own: Sequence[InputTerm] | None, add_trees: TreeAdder
) -> list[Output]:
    """Return the terms of each of an estimator's outputs.

    `own` has the term of each of its columns, or is None if it reads the table itself.
    """
    model = fitted.model
    columns = list_columns(model.schema, getattr(model, "derived", ()), own)
    if isinstance(model, RuleModel):
        return [_predict_by_rules(model, columns)]

    def add(trees: Model) -> list[Term]:
        """Return the raw scores of a model that adds its trees."""
        if trees.forest.has_fractional_rows:
            return mix_leaves(trees.forest, columns)
        sums = add_trees(trees.forest, columns, len(trees.base))
        return [total(pair) for pair in zip(sums, trees.base.tolist(), strict=True)]

    if model.combine == "median":
        return [Output(_take_median(model, add))]
    if model.combine == "vote":
        votes = [_vote(tree, add) for tree in model.single_trees]
        return [_count_votes(votes, len(model.base))]
    if model.smoothing:
        probabilities, smoothed = _smooth(model, add)
        return [Output(_choose(probabilities, model.costs, model.tie_priors), smoothed)]
    if model.combine == "mean":
        sums = [each / float(model.forest.n_trees) for each in add(model)]
    else:
        sums = add(model.as_sum())
    if model.offset:
        offset = model.offset.term(columns(model.offset.column))
        sums = [each + offset for each in sums]
    if isinstance(model.link, IsolationLink):
        decision = model.link.decision_term(sums[0], fitted.estimator.offset_)
        return [Output(decision, score=model.link.terms(sums)[0])]
    if not fitted.labels:
        return list(map(Output, model.link.terms(sums)))
    ends = np.cumsum([0, *map(model.link.count_scores, fitted.labels.n_classes)]).tolist()
    return [_classify(fitted, sums[start:stop]) for start, stop in pairwise(ends)]


def list_plain_labels(classes: list[Any], integers: range | None) -> list[Any]:
    """Return labels that are all booleans, all integers or all floats as they are, else as text.

    `integers` is the range of those that the engine can hold, or None if it holds all.
    """
    types = {type(label) for label in classes}
    if types in ({bool}, {float}):
        return classes
    if types == {int} and (integers is None or all(label in integers for label in classes)):
        return classes
    return [text if isinstance(text := parse_cell(each), str) else str(each) for each in classes]


def _classify(fitted: Fitted, sums: list[Term]) -> Output:
    link, decisions = fitted.model.link, []
    if hasattr(fitted.estimator, "decision_function"):
        # The decisions are an affine function of the scores, which its value at each axis gives.
        starts, slopes = link.to_decision_scale(np.zeros(len(sums)), np.eye(len(sums)))
        decisions = [
            total([*(each * slope for each, slope in zip(sums, row, strict=True) if slope), start])
            for start, row in zip(starts.tolist(), slopes.T.tolist(), strict=True)
        ]
    prediction = link.class_term(_weigh_by_costs(sums, fitted.model.costs))
    return Output(prediction, link.terms(sums), decisions)


def _weigh_by_costs(probabilities: list[Term], costs: np.ndarray | None) -> list[Term]:
    """Return the result of `weigh_by_costs` as terms."""
    if costs is None:
        return probabilities
    expected = [
        total(
            probability * cost
            for probability, cost in zip(probabilities, column, strict=True)
            if cost
        )
        for column in costs.T.tolist()
    ]
    return [apply("subtract", 1.0, each * (len(costs) - 1.0)) for each in normalize(expected)]


def _choose(probabilities: list[Term], costs: np.ndarray | None, priors: np.ndarray | None) -> Term:
    """Return the class that `choose_classes` chooses, as a term."""
    pairs = zip(
        _weigh_by_costs(probabilities, costs),
        make_tie_breakers(len(probabilities), priors).tolist(),
        strict=True,
    )
    return find_highest([total(pair) for pair in pairs])


def _smooth(model: Model, add: Callable[[Model], list[Term]]) -> tuple[list[Term], list[Term]]:
    """Return the class probabilities before and after smoothing."""
    if model.smoothing == "laplace":
        return add(model), add(model.smoothed)
    *probabilities, weight = add(model.smoothed)
    divisor, priors = weight + 1.0, model.forest.value[0].tolist()
    return probabilities, [
        (s * weight + prior) / divisor for s, prior in zip(probabilities, priors, strict=True)
    ]


def _select(position: Term, values: Sequence[Term]) -> Term:
    """Return the term for ``values[position]``."""
    return case(
        ((apply("equal", position, at), each) for at, each in enumerate(values[:-1])), values[-1]
    )


def _vote(tree: Model, add: Callable[[Model], list[Term]]) -> tuple[Term, Term]:
    """Return the class that one tree of a committee chooses, and its confidence."""
    probabilities, smoothed = _smooth(replace(tree, smoothing="prior"), add)
    choice = _choose(probabilities, tree.costs, tree.forest.value[0])
    return choice, _select(choice, _weigh_by_costs(smoothed, tree.costs))


def _count_votes(
    votes: Sequence[tuple[Term, Term]], n_classes: int, *, breaks_ties: bool = False
) -> Output:
    """Return the output of a committee, given each voter's class and confidence."""
    votes = [
        (choice, gather("greatest", [confidence, MIN_CONFIDENCE])) for choice, confidence in votes
    ]
    sums = [
        total(
            case([(apply("equal", choice, label), confidence)], 0.0) for choice, confidence in votes
        )
        for label in range(n_classes)
    ]
    probabilities = normalize(sums)
    return Output(
        _choose(probabilities, None, None) if breaks_ties else find_highest(probabilities),
        probabilities,
    )


def _take_median(model: Model, add: Callable[[Model], list[Term]]) -> Term:
    """Return the weighted median of the trees. Terms cannot sort, so all pairs are compared."""
    if model.forest.n_trees > MAX_MEDIAN_TREES:
        raise InputError(
            f"A median of {model.forest.n_trees:,} trees is too large to export, since it compares "
            f"each with every other. The limit is {MAX_MEDIAN_TREES}."
        )
    values, weights = (
        [add(tree)[0] for tree in model.single_trees],
        model.weigh_trees().tolist(),
    )
    top, candidates = gather("greatest", values), []
    for value in values:
        pairs = zip(values, weights, strict=True)
        below = total(
            case([(apply("at_least", value, other), weight)], 0.0) for other, weight in pairs
        )
        candidates.append(case([(apply("at_least", below, sum(weights) * HALF), value)], top))
    return gather("least", candidates)


def _predict_by_rules(model: RuleModel, columns: Columns) -> Output:
    """Return the output of one C5.0 rule set, or of the vote among several."""
    results = [_score_rules(rule_set, columns) for rule_set in model.rule_sets]
    if len(results) == 1:
        return Output(results[0][0], normalize(results[0][1]))
    votes = [(choice, _select(choice, scores)) for choice, scores in results]
    return _count_votes(votes, len(model.rule_sets[0].priors), breaks_ties=True)


def _score_rules(rule_set: RuleSet, columns: Columns) -> tuple[Term, list[Term]]:
    """Return a rule set's class and its score for each class, as `RuleSet.score` does."""
    by_class: list[list[tuple[Term, float]]] = [[] for _ in rule_set.priors]
    for rule in reversed(rule_set.widest_first()):
        applies = gather(
            "all", (_condition_term(each, columns(each.column)) for each in rule.conditions)
        )
        by_class[rule.label].append((applies, float(rule.vote)))
    sums = [total(case([vote], 0.0) for vote in votes) for votes in by_class]
    n_applying = total(case([(applies, 1.0)], 0.0) for votes in by_class for applies, _ in votes)
    default, divisor = int(rule_set.default.argmax()), gather("greatest", [n_applying, 1.0])
    is_default = apply("at_least", sums[default], gather("greatest", sums))
    choice, has_votes = (
        case([(is_default, default)], find_highest(sums)),
        apply("greater", total(sums), 0.0),
    )
    scores = []
    for label, votes in enumerate(by_class):
        pair = sums[label] / divisor, case(votes, 0.0)
        score = case(
            [(apply("equal", choice, label), gather("greatest", pair))], gather("least", pair)
        )
        scores.append(case([(has_votes, score / 1000.0)], float(rule_set.default[label])))
    return choice, scores


def _condition_term(condition: Condition, column: Term) -> Term:
    if condition.operator in _COMPARISONS:
        return predicate(_COMPARISONS[condition.operator], column, condition.threshold)
    if condition.operator == "in":
        return predicate("among", column, list(condition.categories))
    return (
        predicate("missing", column)
        if condition.operator == "is missing"
        else predicate("outside", column, [])
    )
