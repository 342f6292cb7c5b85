"""Prepare one tree of any model for display, as text, as rules or as a picture."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import CategoricalEncoding, OrdinalEncoding
from treelearn._data.errors import InputError
from treelearn._data.parameters import Integer, OneOf, check_argument
from treelearn._model.branches import Branches, Region
from treelearn._model.cascade import Cascade
from treelearn._model.compact_forest import CompactForest
from treelearn._model.features.rarity import Rarity
from treelearn._model.forest import ALL_CHILDREN, STAY, Forest, NodeKind
from treelearn._model.isolation import IsolationLink
from treelearn._model.links import SortingLink
from treelearn._model.model import Model
from treelearn._model.quantile_forest import QuantileModel
from treelearn._model.rules import RuleModel
from treelearn._model.survival_forest import SurvivalForestModel
from treelearn._model.votes import choose_classes, split_outputs
from treelearn.export.text._derived import find_zone
from treelearn.export.text._formatting import (
    ColumnGroup,
    ConditionFormatter,
    format_count,
    format_decimal,
    format_value,
)
from treelearn.export.text._names import Named
from treelearn.export.text._statistics import Details, NodeStatistics, has_additive_leaves

#: The conditions that hold at a node, merged into one region for each group of columns.
Path = dict[ColumnGroup, Region]
_MAX_SHOWN_INCREMENTS = 3
_NOTES = {
    "means": "Values are means. The forest predicts quantiles of the targets in its leaves.",
    "risks": "Values are risks, which are higher where the event is expected earlier.",
    "lengths": "Values are path lengths, which are shorter for more abnormal rows.",
    "rarity": "The rarity of a row is above 0 if it has a rare category or a rare missing value.",
    "divided": (
        "A missing value that has no branch follows every branch, in proportion to its rows."
    ),
    "stay": "A value that has no branch takes the prediction of the node that tests it.",
    "soft": "A value near a soft threshold follows both branches in part.",
    "categories": "A category that training did not see counts as missing.",
}


@dataclass(slots=True)
class DisplayNode:
    """A node as it is shown, or a placeholder for some branches that are left out."""

    depth: int
    condition: str
    #: The node's prediction and size, as text.
    outcome: str
    #: The class or the value that decides the node's colour.
    colour_value: float | None = None
    #: These are the results of `NodeStatistics.of_node`, and of `of_split` if the split is shown.
    statistics: list[list[str]] = field(default_factory=list)
    split_statistics: list[str] = field(default_factory=list)
    #: This names the columns that the node tests, if it has `split_statistics`.
    split_title: str = ""
    children: list["DisplayNode"] = field(default_factory=list)

    def walk(self) -> Iterator["DisplayNode"]:
        """Yield this node and all below it, each before its children."""
        pending = [self]
        while pending:
            yield (shown := pending.pop())
            pending += reversed(shown.children)


class SelectedTree(NamedTuple):
    """The tree, or the C5.0 rule set, that the user asked to see."""

    #: The estimator that holds the tree, and the tree's position in it.
    fitted: Named
    position: int
    title: str
    #: Whether AdaBoost has reweighted the rows, so that a node's weight is not a number of rows.
    is_reweighted: bool


def select_tree(fitted: Named, index: int) -> SelectedTree:
    """Return the tree or rule set at `index` of a fitted estimator, after checking the index."""
    trees, noun = fitted.model, "Tree"
    if fitted.learners:
        n_choices = len(fitted.learners)
    elif isinstance(trees, RuleModel):
        n_choices, noun = len(trees.rule_sets), "Rule set"
    elif isinstance(trees, Cascade):
        n_choices = sum(
            compact.forest.n_trees for layer in trees.layers for compact in layer.forests
        )
    else:
        if not isinstance(trees, Model):
            fitted.check_flat("This function")
        n_choices = trees.forest.n_trees
    check_argument("tree", index, Integer(-n_choices, n_choices - 1))
    index %= n_choices
    title = f"{noun} {index} of {n_choices:,}" * (n_choices > 1)
    is_reweighted = isinstance(trees, Model) and trees.link.reweights_rows
    is_reweighted |= getattr(fitted.estimator, "_weights_are_hessians", False)
    if fitted.learners:
        inner = select_tree(fitted.learner(index), 0)
        return SelectedTree(inner.fitted, 0, title, is_reweighted or inner.is_reweighted)
    return SelectedTree(fitted, index, title, is_reweighted)


class TreeView:
    """One tree, with its conditions and predictions as the user should see them."""

    def __init__(self, selected: SelectedTree, max_levels: int | None, details: Details) -> None:
        fitted, index, title, is_reweighted = selected
        check_argument("max_levels", max_levels, OneOf(None) | Integer(1))
        model, self.title, self.classes = fitted.model, title, fitted.classes
        if isinstance(model, RuleModel):
            raise InputError("This model is a set of rules, not a tree. Use export_rules.")
        extra_names: Sequence[str] = ()
        if isinstance(model, Cascade):
            model, extra_names = _extract_cascade_tree(fitted, index)
            index = 0
        self.fitted, self.decimals = fitted, details.decimals
        self.model, self.tree = model, model.forest.tree(index)
        self.has_additive_leaves = has_additive_leaves(fitted)
        self.branches = Branches(self.tree)
        #: If this is not None, sizes are shown as percentages of it and not as rows.
        self.total_weight = float(self.tree.weight[0]) if is_reweighted else None
        self.formatter = ConditionFormatter(
            fitted.schema, model.derived, max_levels, extra_names, details.decimals
        )
        self.statistics = NodeStatistics(fitted, model, index, details, self.total_weight)
        self.formatter.choose_precision(*_list_thresholds(self.tree))
        #: For each output of a classifier, this has every node's class and probabilities.
        self.node_classes = []
        if self.classes and not self.has_additive_leaves:
            probabilities = split_outputs(self.tree.value, list(map(len, self.classes)))
            priors = self.tree.value[0] if model.smoothing == "prior" else None
            self.node_classes = [
                (choose_classes(each, model.costs, priors)[0], each) for each in probabilities
            ]

    def notes(self) -> list[str]:
        """Return the footnotes on the statistics, and on missing, unseen and borderline values."""
        tree, schema = self.tree, self.model.schema
        tested = np.unique(tree.column).tolist()
        derived = map(self.formatter.derived.get, tested)
        sources = [column for each in derived if each for column in each[0].sources]
        categorical = [
            column
            for column in (*tested, *sources)
            if isinstance(schema.encodings.get(column), CategoricalEncoding | OrdinalEncoding)
            and not getattr(schema.encodings[column], "codes_unseen", False)
        ]
        is_divided = (tree.missing_child == ALL_CHILDREN).any()
        applies = {
            "means": isinstance(self.model, QuantileModel),
            "risks": isinstance(self.model, SurvivalForestModel),
            "lengths": isinstance(self.model.link, IsolationLink),
            "rarity": any(isinstance(each, Rarity) for each in self.model.derived),
            "divided": is_divided,
            "stay": self._has_values_without_branch(),
            "soft": (tree.kind == NodeKind.SOFT).any(),
            "categories": any(is_divided or not schema.is_complete(at) for at in categorical),
        }
        zones = {
            self.formatter.name(each.sources): zone
            for each, _ in filter(None, map(self.formatter.derived.get, tested))
            if (zone := find_zone(each))
        }
        notes = self.statistics.notes() + [_NOTES[name] for name, does in applies.items() if does]
        return notes + [
            f"The days and the time of day of {name} are those in {format_value(zone)}."
            for name, zone in zones.items()
        ]

    def _has_values_without_branch(self) -> bool:
        """Return whether a row can end at an inner node.

        The default child of a node that lists every category of its column takes no row.
        """
        tree, n_categories = self.tree, self.model.schema.n_categories
        is_listed = (tree.kind == NodeKind.CATEGORIES) & (tree.column < len(n_categories))
        is_listed[is_listed] = tree.n_keys[is_listed] == n_categories[tree.column[is_listed]]
        tree = replace(tree, default_child=np.where(is_listed, 0, tree.default_child))
        return bool((tree.can_end & ~tree.is_leaf).any())

    def prediction(self, node: int) -> Any:
        """Return a node's class or value, or a list of them if there are several outputs."""
        found = [
            each[labels[node]]
            for each, (labels, _) in zip(self.classes, self.node_classes, strict=False)
        ]
        found = found or self.tree.value[node].tolist()
        return found if found[1:] else found[0]

    def confidence(self, node: int) -> float | None:
        """Return the fraction of a node's training weight in its class, averaged over outputs."""
        if not self.node_classes or not self.tree.weight[node]:
            return None
        return float(np.mean([each[node, labels[node]] for labels, each in self.node_classes]))

    def outcome(self, node: int) -> str:
        """Return a node's prediction and size as text."""
        found, confidence = self.prediction(node), self.confidence(node)
        found = found if isinstance(found, list) else [found]
        text = (
            self._format_increments(found)
            if self.has_additive_leaves
            else ", ".join(map(self._format_prediction, found))
        )
        size = format_size(float(self.tree.weight[node]), self.total_weight)
        return (
            f"{text} ({size})"
            if confidence is None
            else f"{text} ({format_percent(confidence)} of {size})"
        )

    def _format_prediction(self, value: Any) -> str:
        is_rounded = self.decimals is not None and not self.classes
        return format_decimal(value, self.decimals or 0) if is_rounded else format_value(value)

    def _format_increments(self, increments: list[float]) -> str:
        """Return the largest amounts that a leaf adds to the raw scores, as text."""
        n_outputs, first = len(self.model.base), int(self.tree.first_output[0])
        names = [""]
        if isinstance(self.model.link, SortingLink):
            names = [f"quantile {each:g}" for each in self.fitted.estimator.quantile]
        elif len(self.classes) == 1:
            names = list(map(format_value, self.classes[0][-n_outputs:]))
        elif n_outputs > 1:
            names = [format_value(self.fitted.output_name(at)) for at in range(n_outputs)]
        style = "+.4g" if self.decimals is None else f"+.{self.decimals}f"
        order = sorted(range(len(increments)), key=lambda at: -abs(increments[at]))
        largest = order[:_MAX_SHOWN_INCREMENTS]
        texts = [
            f"{increments[at] + 0.0:{style}}" + f" for {names[first + at]}" * bool(names[0])
            for at in largest
        ]
        return ", ".join(texts + ["..."] * (len(increments) > len(largest)))

    def list_branches(self, node: int, path: Path) -> list[tuple[int, ColumnGroup, Region, Region]]:
        """Return the branches of a node that a row on this path can take.

        Each is the child, the tested columns, the branch's own region, and that region intersected
        with the path's.
        """
        branches = []
        for target, own in sorted(self.branches.of(node), key=lambda branch: branch[0]):
            group, own = self.formatter.translate(self.branches.column[node], own)
            merged = path[group] & own if group in path else own
            if target not in (ALL_CHILDREN, STAY) and not self.formatter.is_empty(group, merged):
                branches.append((self.branches.first_child[node] + target, group, own, merged))
        return branches

    def list_paths(self) -> Iterator[tuple[int, Path]]:
        """Yield each leaf, with the conditions that lead to it."""
        pending: list[tuple[int, Path]] = [(0, {})]
        while pending:
            node, path = pending.pop()
            if not self.branches.n_children[node]:
                yield node, path
                continue
            branches = reversed(self.list_branches(node, path))
            pending += [(child, {**path, group: merged}) for child, group, _, merged in branches]

    def build_nodes(self, max_depth: int | None, max_leaves: int | None) -> DisplayNode:
        """Return the root of the nodes to show, expanding the heaviest first within the limits."""
        check_argument("max_depth", max_depth, OneOf(None) | Integer(0))
        check_argument("max_leaves", max_leaves, OneOf(None) | Integer(2))
        weights, n_leaves = self.tree.weight.tolist(), self.branches.count_leaves()
        root, n_spare = self._make_node(0, 0, "all rows"), (max_leaves or len(weights)) - 1
        pending: list[tuple[float, int, DisplayNode, Path]] = [(0, 0, root, {})]
        while pending:
            _, node, shown, path = heapq.heappop(pending)
            if n_leaves[node] > 1 and (n_spare < 1 or shown.depth == max_depth):
                shown.outcome += f", in {format_count(n_leaves[node], 'leaf', 'leaves')}"
                continue
            branches = self.list_branches(node, path) if self.branches.n_children[node] else []
            if branches and (split_statistics := self.statistics.of_split(node)):
                shown.split_title = f"split on {self.formatter.name(branches[0][1])}"
                shown.split_statistics = split_statistics
            heaviest = sorted((branch[0] for branch in branches), key=lambda child: -weights[child])
            left_out = set(heaviest[n_spare:] if len(branches) > n_spare + 1 else ())
            for child, group, own, merged in branches:
                if child not in left_out:
                    displayed = (
                        merged
                        if own.categories is not None or not merged.has_values
                        else replace(own, has_missing=merged.has_missing)
                    )
                    condition = self.formatter.format_condition(group, displayed)
                    below = self._make_node(child, shown.depth + 1, condition)
                    shown.children.append(below)
                    heapq.heappush(pending, (-weights[child], child, below, path | {group: merged}))
            if left_out:
                size = format_size(sum(weights[child] for child in left_out), self.total_weight)
                shown.children.append(
                    DisplayNode(shown.depth + 1, f"{len(left_out):,} more branches", size)
                )
            n_spare -= max(len(shown.children) - 1, 0)
        return root

    def _make_node(self, node: int, depth: int, condition: str) -> DisplayNode:
        colour_value = (
            self.node_classes[0][0][node] if self.node_classes else self.tree.value[node, 0]
        )
        statistics = self.statistics.of_node(node, self.formatter.max_levels)
        return DisplayNode(depth, condition, self.outcome(node), float(colour_value), statistics)


def _list_thresholds(tree: Forest) -> tuple[list[int], list[float]]:
    """Return the columns and the values of all thresholds. A multiway node's are in its keys."""
    is_single = (tree.kind == NodeKind.THRESHOLD) | (tree.kind == NodeKind.SOFT)
    is_cut = (tree.kind == NodeKind.CUTS).repeat(tree.n_keys)
    columns = np.r_[tree.column[is_single], tree.column.repeat(tree.n_keys)[is_cut]]
    return columns.tolist(), np.r_[tree.threshold[is_single], tree.key[is_cut]].tolist()


def format_size(weight: float, total_weight: float | None) -> str:
    """Return a node's weight as rows, or as a percentage if there is a `total_weight`."""
    if total_weight is None:
        return format_count(weight, "row")
    if weight == total_weight:
        return "all the weight"
    return f"{100 * weight / total_weight:.3g}% of the weight"


def format_percent(fraction: float) -> str:
    """Return a fraction as a percentage. Nothing less than the whole is rounded up to 100%."""
    return "100%" if fraction > 1 - 1e-9 else f"{min(fraction, 0.99):.0%}"


def _extract_cascade_tree(fitted: Named, index: int) -> tuple[Model, Sequence[str]]:
    """Return one tree of a deep forest as a model, and the names of its extra columns.

    The trees are numbered by layer and then by forest.
    """
    for compact in (compact for layer in fitted.model.layers for compact in layer.forests):
        if index < compact.forest.n_trees:
            break
        index -= compact.forest.n_trees
    tree = compact.forest.tree(index)
    tree = replace(tree, value=_expand_values(tree, compact))
    names = [f"previous {name}" for name in fitted.estimator.get_feature_names_out()]
    return Model(fitted.schema, tree, np.zeros(compact.n_values)), names


def _expand_values(tree: Forest, compact: CompactForest) -> NDArray[np.float64]:
    """Return the values of every node of a compact forest's tree.

    A compact classifier stores only an index in each leaf, so this looks up the leaves'
    probabilities and averages them up the tree.
    """
    if compact.probabilities is None:
        return tree.value
    entries = np.where(tree.is_leaf, tree.value[:, 0], 0).astype(np.intp)
    values = (
        np.vstack([np.eye(compact.n_values), compact.probabilities])[entries]
        * tree.is_leaf[:, None]
    )
    parents, fractions = tree.parents(), tree.branch_fractions()
    for node in range(len(values) - 1, 0, -1):
        values[parents[node]] += fractions[node] * values[node]
    return values
