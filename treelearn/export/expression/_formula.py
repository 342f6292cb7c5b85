"""How any model turns its trees or rules into a prediction, as terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from treelearn._data.errors import InputError
from treelearn._data.readers.scalars import meaning_of
from treelearn._model.fitted import Fitted
from treelearn._model.forest import Forest
from treelearn._model.links import normalize
from treelearn._model.model import Model
from treelearn._model.rules import Condition, RuleModel, RuleSet
from treelearn._model.terms import Term, apply, case, find_highest, gather, predicate, total
from treelearn._model.votes import HALF, MIN_CONFIDENCE, make_tie_breakers
from treelearn.export.expression._tree_terms import Columns, list_columns, mix_leaves

#: Given trees that share no row, the columns and the number of outputs, the sums.
Adder = Callable[[Forest, Columns, int], list[Term]]
# A median compares every tree with every other.
MAX_MEDIAN_TREES = 300
_TESTS = {"<=": "at_most", ">": "above"}


@dataclass(frozen=True, slots=True)
class Output:
    #: A number, or a class's position.
    prediction: Term
    probabilities: Sequence[Term] = ()


def write_formula(fitted: Fitted, add_trees: Adder) -> list[Output]:
    model = fitted.model
    columns = list_columns(model.schema, getattr(model, "derived", ()))
    if isinstance(model, RuleModel):
        return [_by_rules(model, columns)]

    def add(trees: Model) -> list[Term]:
        if trees.forest.has_fractional_rows:
            return mix_leaves(trees.forest, columns)
        sums = add_trees(trees.forest, columns, len(trees.base))
        return [total(pair) for pair in zip(sums, trees.base.tolist(), strict=True)]

    if model.combine == "median":
        return [Output(_take_median(model, add))]
    if model.combine == "vote":
        votes = [_vote(member, add) for member in model.single_trees]
        return [_count_votes(votes, len(model.base))]
    if model.smoothing:
        shares, smoothed = _smooth(model, add)
        return [Output(_choose(shares, model.costs, model.tie_priors), smoothed)]
    if model.combine == "mean":
        sums = [each / float(model.forest.n_trees) for each in add(model)]
    else:
        sums = add(model.as_sum())
    if not fitted.labels:
        return list(map(Output, model.link.terms(sums)))
    ends = np.cumsum([0, *map(model.link.count_scores, fitted.labels.n_classes)]).tolist()
    return [_classify(model, sums[start:stop]) for start, stop in pairwise(ends)]


def list_plain_labels(classes: list[Any]) -> list[Any]:
    """Numbers or booleans as they are, and all other labels as text."""
    if {type(label) for label in classes} in ({bool}, {int}, {float}):
        return classes
    return [text if isinstance(text := meaning_of(each), str) else str(each) for each in classes]


def _classify(model: Model, sums: list[Term]) -> Output:
    return Output(model.link.class_term(_weigh_by_costs(sums, model.costs)), model.link.terms(sums))


def _weigh_by_costs(shares: list[Term], costs: np.ndarray | None) -> list[Term]:
    if costs is None:
        return shares
    expected = [
        total(share * cost for share, cost in zip(shares, column, strict=True) if cost)
        for column in costs.T.tolist()
    ]
    return [apply("subtract", 1.0, each * (len(costs) - 1.0)) for each in normalize(expected)]


def _choose(shares: list[Term], costs: np.ndarray | None, favours: np.ndarray | None) -> Term:
    pairs = zip(
        _weigh_by_costs(shares, costs),
        make_tie_breakers(len(shares), favours).tolist(),
        strict=True,
    )
    return find_highest([total(pair) for pair in pairs])


def _smooth(model: Model, add: Callable[[Model], list[Term]]) -> tuple[list[Term], list[Term]]:
    """The classes' shares as they are, and smoothed."""
    if model.smoothing == "laplace":
        return add(model), add(model.smoothed)
    *shares, weight = add(model.smoothed)
    divisor, priors = weight + 1.0, model.forest.value[0].tolist()
    return shares, [(s * weight + prior) / divisor for s, prior in zip(shares, priors, strict=True)]


def _select(position: Term, values: Sequence[Term]) -> Term:
    return case(
        ((apply("equal", position, at), each) for at, each in enumerate(values[:-1])), values[-1]
    )


def _vote(member: Model, add: Callable[[Model], list[Term]]) -> tuple[Term, Term]:
    shares, smoothed = _smooth(replace(member, smoothing="prior"), add)
    choice = _choose(shares, member.costs, member.forest.value[0])
    return choice, _select(choice, _weigh_by_costs(smoothed, member.costs))


def _count_votes(
    votes: Sequence[tuple[Term, Term]], n_classes: int, *, nudges: bool = False
) -> Output:
    votes = [(choice, gather("greatest", [say, MIN_CONFIDENCE])) for choice, say in votes]
    sums = [
        total(case([(apply("equal", choice, label), say)], 0.0) for choice, say in votes)
        for label in range(n_classes)
    ]
    shares = normalize(sums)
    return Output(_choose(shares, None, None) if nudges else find_highest(shares), shares)


def _take_median(model: Model, add: Callable[[Model], list[Term]]) -> Term:
    if model.forest.n_trees > MAX_MEDIAN_TREES:
        raise InputError(
            f"A median of {model.forest.n_trees:,} trees is too large to export, since it compares "
            f"each with every other. The limit is {MAX_MEDIAN_TREES}."
        )
    values, weights = (
        [add(member)[0] for member in model.single_trees],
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


def _by_rules(model: RuleModel, columns: Columns) -> Output:
    results = [_score_rules(rule_set, columns) for rule_set in model.rule_sets]
    if len(results) == 1:
        return Output(results[0][0], normalize(results[0][1]))
    votes = [(choice, _select(choice, scores)) for choice, scores in results]
    return _count_votes(votes, len(model.rule_sets[0].priors), nudges=True)


def _score_rules(rule_set: RuleSet, columns: Columns) -> tuple[Term, list[Term]]:
    """As `RuleSet.score` does."""
    by_class: list[list[tuple[Term, float]]] = [[] for _ in rule_set.priors]
    for rule in reversed(rule_set.widest_first()):
        applies = gather("all", (_test(each, columns(each.column)) for each in rule.conditions))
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


def _test(condition: Condition, column: Term) -> Term:
    if condition.operator in _TESTS:
        return predicate(_TESTS[condition.operator], column, condition.threshold)
    if condition.operator == "in":
        return predicate("among", column, list(condition.categories))
    return (
        predicate("missing", column)
        if condition.operator == "is missing"
        else predicate("outside", column, [])
    )
