"""Describe rules as plain dicts, with the column names and values of the user's table."""

from typing import Any

from numpy.typing import NDArray

from treelearn._data.decoding import decode_category, decode_threshold
from treelearn._data.encodings import PLAIN, CategoricalEncoding
from treelearn._data.labels import as_keys
from treelearn._data.schema import Schema
from treelearn._model.rules import Condition, RuleModel


def list_rules(model: RuleModel, classes: NDArray[Any]) -> list[dict[str, Any]]:
    """Return a dict for each rule, as `C50Classifier.rules_` documents it."""
    labels, records = as_keys(classes), []
    for trial, rule_set in enumerate(model.rule_sets):
        for rule in rule_set.rules:
            confidence = (rule.coverage - rule.errors + 1) / (rule.coverage + 2)
            records.append(
                {
                    "conditions": [_describe(each, model.schema) for each in rule.conditions],
                    "class": labels[rule.label],
                    "coverage": rule.coverage,
                    "errors": rule.errors,
                    "confidence": confidence,
                    "lift": confidence / float(rule_set.priors[rule.label]),
                    "vote": rule.vote / 1000,
                    "trial": trial,
                }
            )
    return records


def _describe(condition: Condition, schema: Schema) -> tuple[Any, str, Any]:
    """Return a condition as (column, operator, value)."""
    name = condition.column if schema.labels is None else schema.labels[condition.column]
    encoding = schema.encodings.get(condition.column, PLAIN)
    if condition.operator in ("is missing", "is not missing"):
        return name, condition.operator, None
    if not isinstance(encoding, CategoricalEncoding):
        return name, condition.operator, decode_threshold(encoding, condition.threshold)
    codes = list(condition.categories)
    if encoding.declared_order is not None:
        listed = set(codes)
        codes = [code for code in encoding.declared_order.tolist() if code in listed]
    return name, "in", [decode_category(encoding, code) for code in codes]
