"""C5.0's fitted rule sets. Every rule whose conditions a row meets votes for its class."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.schema import Schema
from treelearn._data.table import Table
from treelearn._model.votes import Votes, choose_classes, count_votes

# Rows are classified this many at a time, so that their columns stay in the cache.
_BATCH_ROWS = 1 << 15


@dataclass(frozen=True)
class Condition:
    """A rule condition on one column. A missing value meets only ``"is missing"``."""

    column: int
    operator: Literal["<=", ">", "in", "is missing", "is not missing"]
    threshold: float = 0.0
    categories: tuple[int, ...] = ()

    @classmethod
    def on_categories(cls, column: int, categories: NDArray[Any]) -> Self:
        return cls(column, "in", categories=tuple(categories.astype(int).tolist()))

    def holds(self, values: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Return a mask of the column's values that meet the condition."""
        if self.operator == "<=":
            return values <= self.threshold
        if self.operator == ">":
            return values > self.threshold
        if self.operator == "in":
            # Missing values and higher categories both read the last element, which is False.
            return self._is_listed[np.fmin(values, len(self._is_listed) - 1).astype(np.intp)]
        return np.isnan(values) == (self.operator == "is missing")

    @functools.cached_property
    def _is_listed(self) -> NDArray[np.bool_]:
        """Return a mask by category, with one spare False after the highest listed category."""
        return np.bincount(self.categories, minlength=max(self.categories) + 2) > 0


@dataclass(frozen=True, slots=True)
class Rule:
    """Conditions that must all hold, and the class that the rule then votes for."""

    conditions: tuple[Condition, ...]
    label: int
    #: These are the training weight that the rule covers, and the part of it in other classes.
    coverage: float
    errors: float
    #: This is the rule's confidence in thousandths, with errors counted at their cost.
    vote: int


@dataclass(frozen=True, slots=True)
class RuleSet:
    """The unordered rules of one trial, with a default for the rows that none of them covers."""

    rules: tuple[Rule, ...]
    #: These are the classes' fractions of the training weight.
    priors: NDArray[np.float64]
    #: These are the class probabilities of a row that no rule covers.
    default: NDArray[np.float64]

    def widest_first(self) -> list[Rule]:
        """Return the rules in descending order of coverage."""
        return sorted(self.rules, key=lambda rule: -round(rule.coverage, 6))

    def score(
        self, holds: Callable[[Condition], NDArray[np.bool_]], n_rows: int
    ) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Return each row's class, and a score for every class.

        `holds` gives the mask of the rows that meet a condition. The class with the highest sum of
        votes wins. Each class then has two values: that sum divided by the number of all the rules
        that apply, and the vote of its own applying rule with the least coverage. The winner scores
        the higher of the two, and the other classes score the lower.
        """
        sums, narrowest = np.zeros((2, len(self.priors), n_rows))
        n_applying = np.zeros(n_rows)
        for rule in self.widest_first():
            rows = np.flatnonzero(functools.reduce(np.logical_and, map(holds, rule.conditions)))
            sums[rule.label, rows] += rule.vote
            narrowest[rule.label, rows] = rule.vote
            n_applying[rows] += 1
        default = self.default.argmax()
        labels = np.where(sums[default] == sums.max(axis=0), default, sums.argmax(axis=0))
        sums /= n_applying.clip(min=1)
        scores, winners = np.minimum(sums, narrowest), (labels, np.arange(n_rows))
        scores[winners] = np.maximum(sums[winners], narrowest[winners])
        return labels, np.where(sums.sum(axis=0)[:, None] > 0, scores.T / 1000, self.default)


@dataclass(frozen=True)
class RuleModel:
    """One rule set, or several boosted ones that each vote for a class with their confidence."""

    schema: Schema
    rule_sets: tuple[RuleSet, ...]

    @classmethod
    def committee(cls, members: Sequence[Any]) -> Self:
        """Combine the models of several trials into one."""
        return cls(members[0].schema, tuple(member.rule_sets[0] for member in members))

    def predict_probabilities(self, table: Table) -> NDArray[np.float64]:
        scores = self._score(table)[1]
        return scores / scores.sum(axis=1, keepdims=True)

    def predict_classes(self, table: Table) -> NDArray[np.intp]:
        return self._score(table)[0]

    def vote(self, table: Table) -> Votes:
        """Return each row's class and the confidence in it, as one trial's vote in boosting."""
        labels, scores = self._score(table)
        return labels, scores[np.arange(len(labels)), labels]

    def importances(self) -> NDArray[np.float64]:
        """Return each column's fraction of the weight that the rules classify correctly.

        Each rule divides that weight evenly among its conditions.
        """
        credit = np.zeros(self.schema.n_columns)
        for rule in (rule for rule_set in self.rule_sets for rule in rule_set.rules):
            for condition in rule.conditions:
                credit[condition.column] += (rule.coverage - rule.errors) / len(rule.conditions)
        return credit / credit.sum() if credit.any() else credit

    def to_state(self) -> dict[str, Any]:
        return {
            "type": "rules",
            "schema": self.schema.to_state(),
            "rule_sets": [
                {"rules": list(map(_rule_state, s.rules)), "priors": s.priors, "default": s.default}
                for s in self.rule_sets
            ],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        rule_sets = tuple(
            RuleSet(tuple(map(_rule_from_state, s["rules"])), s["priors"], s["default"])
            for s in state["rule_sets"]
        )
        return cls(Schema.from_state(state["schema"]), rule_sets)

    def _score(self, table: Table) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Return each row's class, and a score for every class that need not sum to 1."""
        starts = range(0, table.n_rows, _BATCH_ROWS)
        batches = (table.take(np.arange(at, min(at + _BATCH_ROWS, table.n_rows))) for at in starts)
        labels, scores = zip(*map(self._score_batch, batches), strict=True)
        return np.concatenate(labels), np.concatenate(scores)

    def _score_batch(self, table: Table) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        column = functools.cache(table.column)

        @functools.lru_cache(maxsize=1024)
        def holds(condition: Condition) -> NDArray[np.bool_]:
            return condition.holds(column(condition.column))

        results = (rule_set.score(holds, table.n_rows) for rule_set in self.rule_sets)
        if len(self.rule_sets) == 1:
            return next(results)
        rows = np.arange(table.n_rows)
        votes = ((labels, scores[rows, labels]) for labels, scores in results)
        probabilities = count_votes(votes, table.n_rows, len(self.rule_sets[0].priors))
        return choose_classes(probabilities, None)[0], probabilities


def _rule_state(rule: Rule) -> dict[str, Any]:
    return {
        "conditions": [
            [each.column, each.operator, each.threshold, list(each.categories)]
            for each in rule.conditions
        ],
        "label": rule.label,
        "coverage": rule.coverage,
        "errors": rule.errors,
        "vote": rule.vote,
    }


def _rule_from_state(state: dict[str, Any]) -> Rule:
    conditions = tuple(
        Condition(column, operator, threshold, tuple(categories))
        for column, operator, threshold, categories in state["conditions"]
    )
    return Rule(conditions, state["label"], state["coverage"], state["errors"], state["vote"])
