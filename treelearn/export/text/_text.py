"""A tree as indented text, and as rules."""

from collections.abc import Iterator
from typing import Any

from treelearn._data.parameters import Boolean, Integer, OneOf, check_argument
from treelearn._model.branches import Region
from treelearn._model.rules import Condition, RuleModel
from treelearn.export.text._formatting import Vocabulary, say
from treelearn.export.text._outline import Member, Outline, Path, choose_member, say_share, say_size

#: What is known of each column, the outcome in words, and the rest of the record.
_Rule = tuple[Path, str, dict[str, Any]]
_MAX_LINE = 100


def export_text(
    model: Any,
    *,
    tree: int = 0,
    max_depth: int | None = None,
    max_leaves: int | None = None,
    max_levels: int | None = 10,
) -> str:
    """Write a tree as indented text, in the table's own words.

    Parameters
    ----------
    model : estimator
        Any fitted classifier or regressor. A C5.0 rule set is written as its rules.
    tree : int, default=0
        Which tree of an ensemble.
    max_depth : int, default=None
        Sum up what lies deeper.
    max_leaves : int, default=None
        Show only so many ends, by opening the heaviest nodes first.
    max_levels : int or None, default=10
        The most categories that one test lists.

    Returns
    -------
    str

    Examples
    --------
    >>> import pandas as pd
    >>> from treelearn import CARTClassifier, export_text
    >>> X = pd.DataFrame({"visits": [1, None, 30, 40]})
    >>> print(export_text(CARTClassifier().fit(X, ["leaves", "leaves", "stays", "stays"])))
    visits <= 15.5 or missing: leaves (100% of 2 rows)
    visits > 15.5: stays (100% of 2 rows)
    """
    member = choose_member(model, tree)
    if isinstance(member.fitted.model, RuleModel):
        return export_rules(model, tree=tree, max_levels=max_levels)
    outline = Outline(member, max_levels)
    root = outline.draw(max_depth, max_leaves)
    lines = [
        "|   " * (box.depth - 1) + box.condition + ("" if box.children else f": {box.outcome}")
        for box in root.walk()
        if box.depth or not box.children
    ]
    return _frame(outline.title, lines, outline.notes())


def export_rules(
    model: Any, *, tree: int = 0, max_levels: int | None = 10, as_records: bool = False
) -> Any:
    """Write a rule for each leaf of a tree, with one condition for each column.

    Parameters
    ----------
    model : estimator
        Any fitted classifier or regressor. A C5.0 rule set gives its own rules.
    tree : int, default=0
        Which tree, or rule set, of an ensemble.
    max_levels : int or None, default=10
        The most categories that one condition lists in text.
    as_records : bool, default=False
        Return a list of dicts, which ``pandas.DataFrame`` takes.

    Returns
    -------
    str or list of dict
        A record has ``rule`` (its conditions as text), ``prediction``, ``coverage`` (its training
        weight), ``confidence`` (the share of that in its class, or None) and ``conditions``. Each
        of those has ``column``, ``above`` and ``at_most`` or else ``categories``, and ``missing``,
        which says whether a missing or unseen value passes. An AdaBoost classifier's weights add
        up to 1 in each round.

    Examples
    --------
    >>> from treelearn import CARTRegressor, export_rules
    >>> print(export_rules(CARTRegressor().fit([[1], [2], [3], [4], [5]], [0, 0, 9, 1, 1])))
    if x0 <= 2.5 then 0 (2 rows)
    if 2.5 < x0 <= 3.5 then 9 (1 row)
    if x0 > 3.5 or missing then 1 (2 rows)
    """
    check_argument("as_records", as_records, Boolean())
    member = choose_member(model, tree)
    fitted, index, title, _ = member
    if isinstance(fitted.model, RuleModel):
        check_argument("max_levels", max_levels, OneOf(None) | Integer(1))
        words = Vocabulary(fitted.schema, (), max_levels)
        rules = _list_own_rules(member, words)
        default = fitted.classes[0][fitted.model.rule_sets[index].default.argmax()]
        notes = [f"The rules that apply vote. If none does: {say(default)}."]
    else:
        outline = Outline(member, max_levels)
        words, rules, notes = outline.words, _list_leaves(outline), outline.notes()
    lines, records = [], []
    for path, outcome, record in rules:
        phrases = _bracket([words.phrase(*each) for each in path.items()])
        text = " and ".join(phrases)
        lines.append(f"if {text} then {outcome}" if path else f"always {outcome}")
        if len(lines[-1]) > _MAX_LINE:
            lines[-1] = "if " + "\n    and ".join(phrases) + f"\n    then {outcome}"
        if as_records:
            conditions = [words.record(*each) for each in path.items()]
            records.append({"rule": text, **record, "conditions": conditions})
    return records if as_records else _frame(title, lines, notes)


def _bracket(phrases: list[str]) -> list[str]:
    return [
        f"({each})" if phrases[1:] and each.endswith(" or missing") else each for each in phrases
    ]


def _frame(title: str, lines: list[str], notes: list[str]) -> str:
    return "\n\n".join(filter(None, [title, "\n".join(lines), "\n".join(notes)]))


def _list_leaves(outline: Outline) -> Iterator[_Rule]:
    for node, path in outline.list_paths():
        record = {
            "prediction": outline.prediction(node),
            "coverage": float(outline.tree.weight[node]),
            "confidence": outline.confidence(node),
        }
        yield path, outline.outcome(node), record


def _list_own_rules(member: Member, words: Vocabulary) -> Iterator[_Rule]:
    fitted, index, _, is_reweighted = member
    # AdaBoost gives its learners weights that add up to 1.
    whole = 1.0 if is_reweighted else None
    rules = fitted.model.rule_sets[index].rules
    conditions = [each for rule in rules for each in rule.conditions]
    words.tell_apart((each.column for each in conditions), (each.threshold for each in conditions))
    for rule in rules:
        path: Path = {}
        for condition in rule.conditions:
            is_categorical = fitted.schema.n_categories[condition.column] >= 0
            subject, region = words.translate(
                condition.column, _as_region(condition, is_categorical)
            )
            path[subject] = path[subject] & region if subject in path else region
        label, share = fitted.classes[0][rule.label], 1 - rule.errors / (rule.coverage or 1)
        outcome = f"{say(label)} ({say_share(share)} of {say_size(rule.coverage, whole)})"
        yield path, outcome, {"prediction": label, "coverage": rule.coverage, "confidence": share}


def _as_region(condition: Condition, is_categorical: bool) -> Region:
    is_missing = condition.operator == "is missing"
    if is_categorical:
        is_known = condition.operator == "is not missing"
        return Region(is_missing, categories=frozenset(condition.categories), is_inverse=is_known)
    if condition.operator == "<=":
        return Region(False, at_most=condition.threshold)
    above = {">": condition.threshold, "is missing": float("inf")}.get(condition.operator)
    return Region(is_missing, above)
