"""Write a tree as indented text or as rules."""

from collections.abc import Iterable, Iterator
from typing import Any

from treelearn._data.errors import InputError
from treelearn._data.parameters import Boolean, Integer, OneOf, check_argument
from treelearn._model.branches import Region
from treelearn._model.rules import Condition, RuleModel
from treelearn.export.text._formatting import ConditionFormatter, format_value
from treelearn.export.text._names import Named
from treelearn.export.text._statistics import Details
from treelearn.export.text._tree_view import (
    DisplayNode,
    Path,
    SelectedTree,
    TreeView,
    format_percent,
    format_size,
    select_tree,
)

#: A rule is its conditions, its outcome as text, and the other entries of its record.
_Rule = tuple[Path, str, dict[str, Any]]
_MAX_LINE = 100


def export_text(
    model: Any,
    *,
    tree: int = 0,
    max_depth: int | None = None,
    max_leaves: int | None = None,
    max_levels: int | None = 10,
    feature_names: Any = None,
    class_names: Any = None,
    show_weights: bool = False,
    impurity: bool = False,
    gain: bool = False,
    decimals: int | None = None,
) -> str:
    """Write a tree as indented text, with the table's own names and categories.

    Parameters
    ----------
    model : estimator
        Any fitted classifier or regressor. A C5.0 rule set is written as its rules.
    tree : int, default=0
        The index of the tree, in an ensemble.
    max_depth : int, default=None
        Nodes below this depth are summarised, not shown.
    max_leaves : int, default=None
        The most leaves to show. The nodes with the most training weight are expanded first.
    max_levels : int or None, default=10
        The most categories that one test lists, and the most classes that one node counts.
    feature_names : list of str, default=None
        A name for each column. None means the labels of the training table, or else x0, x1, ...
    class_names : list of str, default=None
        A name for each class, in the order of ``classes_``. Several outputs need a list for each.
    show_weights : bool, default=False
        Show the training weight of each class at each node, which is its number of rows.
    impurity : bool, default=False
        Show each node's impurity, under the name of its measure, such as entropy or Gini.
    gain : bool, default=False
        Show the gain of each split. C4.5 and C5.0 also show its split information and gain ratio.
    decimals : int, default=None
        The decimal places of thresholds, values, impurities and gains. None chooses them so that
        different thresholds never look alike.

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

    >>> tree = CARTClassifier().fit([[1], [2], [3], [4]], [0, 1, 1, 1])
    >>> names = {"feature_names": ["age"], "class_names": ["no", "yes"]}
    >>> print(export_text(tree, **names, show_weights=True, impurity=True, gain=True))
    all rows: yes (75% of 4 rows)  [no: 1, yes: 3; Gini = 0.375]
    |   split on age: Gini after = 0.000, gain = 0.375
    |   age <= 1.5: no (100% of 1 row)  [no: 1, yes: 0; Gini = 0.000]
    |   age > 1.5: yes (100% of 3 rows)  [no: 0, yes: 3; Gini = 0.000]
    """
    details = Details.read(show_weights, impurity, gain, decimals=decimals)
    selected = select_tree(Named.read(model, feature_names, class_names), tree)
    if isinstance(selected.fitted.model, RuleModel):
        if details:
            raise InputError(
                "This model is a set of rules, which has no nodes for show_weights, impurity or "
                "gain to describe. Fit it with rules=False to see those."
            )
        return _write_rules(selected, max_levels, details, as_records=False)
    view = TreeView(selected, max_levels, details)
    root = view.build_nodes(max_depth, max_leaves)
    lines = _list_detailed_lines(root) if details else _list_lines(root)
    return _join_sections(view.title, lines, view.notes())


def _list_lines(root: DisplayNode) -> Iterator[str]:
    """Yield a line for each branch, with the outcome of each that ends in a leaf."""
    for node in root.walk():
        if node.depth or not node.children:
            outcome = "" if node.children else f": {node.outcome}"
            yield "|   " * (node.depth - 1) + node.condition + outcome


def _list_detailed_lines(root: DisplayNode) -> Iterator[str]:
    """Yield a line for every node, and one for its split above the branches."""
    for node in root.walk():
        indent, statistics = "|   " * node.depth, "; ".join(map(", ".join, node.statistics))
        yield f"{indent}{node.condition}: {node.outcome}" + f"  [{statistics}]" * bool(statistics)
        if node.split_title:
            yield f"{indent}|   {node.split_title}: {', '.join(node.split_statistics)}"


def export_rules(
    model: Any,
    *,
    tree: int = 0,
    max_levels: int | None = 10,
    as_records: bool = False,
    feature_names: Any = None,
    class_names: Any = None,
) -> Any:
    """Write a rule for each leaf of a tree, with one condition for each column.

    Parameters
    ----------
    model : estimator
        Any fitted classifier or regressor. A C5.0 rule set gives its own rules.
    tree : int, default=0
        The index of the tree or rule set, in an ensemble.
    max_levels : int or None, default=10
        The most categories that one condition lists in text.
    as_records : bool, default=False
        Return a list of dicts, which ``pandas.DataFrame`` takes.
    feature_names : list of str, default=None
        A name for each column. None means the labels of the training table, or else x0, x1, ...
    class_names : list of str, default=None
        A name for each class, in the order of ``classes_``. Several outputs need a list for each.

    Returns
    -------
    str or list of dict
        A record has ``rule`` (its conditions as text), ``prediction``, ``coverage`` (its training
        weight), ``confidence`` (the fraction of that weight in its class, or None) and
        ``conditions``. Each condition has ``column``, ``above`` and ``at_most`` or else ``levels``,
        and ``missing``, which says whether a missing or unseen value passes. A range of ordered
        categories is given as ``levels``. A derived column has a name of its own, such as "month
        of date". An AdaBoost classifier's weights add up to 1 in each round.

    Examples
    --------
    >>> from treelearn import CARTRegressor, export_rules
    >>> print(export_rules(CARTRegressor().fit([[1], [2], [3], [4], [5]], [0, 0, 9, 1, 1])))
    if x0 <= 2.5 then 0 (2 rows)
    if 2.5 < x0 <= 3.5 then 9 (1 row)
    if x0 > 3.5 then 1 (2 rows)
    """
    check_argument("as_records", as_records, Boolean())
    selected = select_tree(Named.read(model, feature_names, class_names), tree)
    return _write_rules(selected, max_levels, Details(), as_records=as_records)


def _write_rules(
    selected: SelectedTree, max_levels: int | None, details: Details, *, as_records: bool
) -> Any:
    fitted, index, title, _ = selected
    if isinstance(fitted.model, RuleModel):
        check_argument("max_levels", max_levels, OneOf(None) | Integer(1))
        formatter = ConditionFormatter(fitted.schema, (), max_levels, (), details.decimals)
        rules = _list_c50_rules(selected, formatter)
        default = fitted.classes[0][fitted.model.rule_sets[index].default.argmax()]
        notes = [f"The rules that apply vote. If none does: {format_value(default)}."]
    else:
        view = TreeView(selected, max_levels, details)
        formatter, rules, notes = view.formatter, _list_leaf_rules(view), view.notes()
    lines, records = [], []
    for path, outcome, record in rules:
        conditions = _parenthesize([formatter.format_condition(*each) for each in path.items()])
        text = " and ".join(conditions)
        lines.append(f"if {text} then {outcome}" if path else f"always {outcome}")
        if len(lines[-1]) > _MAX_LINE:
            lines[-1] = "if " + "\n    and ".join(conditions) + f"\n    then {outcome}"
        if as_records:
            exact = [formatter.record(*each) for each in path.items()]
            records.append({"rule": text, **record, "conditions": exact})
    return records if as_records else _join_sections(title, lines, notes)


def _parenthesize(conditions: list[str]) -> list[str]:
    """Put parentheses around each condition that ends in "or missing", if there are several."""
    return [
        f"({each})" if conditions[1:] and each.endswith(" or missing") else each
        for each in conditions
    ]


def _join_sections(title: str, lines: Iterable[str], notes: list[str]) -> str:
    return "\n\n".join(filter(None, [title, "\n".join(lines), "\n".join(notes)]))


def _list_leaf_rules(view: TreeView) -> Iterator[_Rule]:
    """Yield a rule for each leaf of a tree."""
    for node, path in view.list_paths():
        record = {
            "prediction": view.prediction(node),
            "coverage": float(view.tree.weight[node]),
            "confidence": view.confidence(node),
        }
        yield path, view.outcome(node), record


def _list_c50_rules(selected: SelectedTree, formatter: ConditionFormatter) -> Iterator[_Rule]:
    """Yield the rules of a C5.0 rule set, with the conditions on each column merged."""
    fitted, index, _, is_reweighted = selected
    # AdaBoost gives its learners weights that add up to 1.
    total_weight = 1.0 if is_reweighted else None
    rules = fitted.model.rule_sets[index].rules
    conditions = [each for rule in rules for each in rule.conditions]
    formatter.choose_precision(
        (each.column for each in conditions), (each.threshold for each in conditions)
    )
    for rule in rules:
        path: Path = {}
        for condition in rule.conditions:
            is_categorical = fitted.schema.n_categories[condition.column] >= 0
            group, region = formatter.translate(
                condition.column, _as_region(condition, is_categorical)
            )
            path[group] = path[group] & region if group in path else region
        label, confidence = fitted.classes[0][rule.label], 1 - rule.errors / (rule.coverage or 1)
        size = format_size(rule.coverage, total_weight)
        record = {"prediction": label, "coverage": rule.coverage, "confidence": confidence}
        yield path, f"{format_value(label)} ({format_percent(confidence)} of {size})", record


def _as_region(condition: Condition, is_categorical: bool) -> Region:
    """Return the values that meet a condition of a C5.0 rule."""
    is_missing = condition.operator == "is missing"
    if is_categorical:
        is_known = condition.operator == "is not missing"
        return Region(is_missing, categories=frozenset(condition.categories), is_inverse=is_known)
    if condition.operator == "<=":
        return Region(False, at_most=condition.threshold)
    above = {">": condition.threshold, "is missing": float("inf")}.get(condition.operator)
    return Region(is_missing, above)
