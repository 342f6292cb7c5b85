"""One tree of any model, as the lines or boxes that a person reads."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.errors import InputError
from treelearn._data.parameters import Integer, OneOf, check_argument
from treelearn._model.branches import Branches, Region
from treelearn._model.cascade import Cascade
from treelearn._model.compact_forest import CompactForest
from treelearn._model.fitted import Fitted
from treelearn._model.forest import ALL_CHILDREN, STAY, Forest, NodeKind
from treelearn._model.model import Model
from treelearn._model.rules import RuleModel
from treelearn._model.votes import choose_classes, split_outputs
from treelearn.export.text._formatting import Subject, Vocabulary, count, say

Path = dict[Subject, Region]
_MOST_SHOWN_STEPS = 3
_NOTES = {
    "shares": "A missing value that has no branch follows every branch, in proportion to its rows.",
    "stay": "A value that has no branch takes the prediction of the node that tests it.",
    "soft": "A value near a soft threshold follows both branches in part.",
    "levels": "A category that training did not see counts as missing.",
}


@dataclass(slots=True)
class Box:
    """A node, or some branches that are left out."""

    depth: int
    condition: str
    outcome: str
    #: The class or the number that colours it.
    tone: float | None = None
    children: list["Box"] = field(default_factory=list)

    def walk(self) -> Iterator["Box"]:
        """Each before its children."""
        waiting = [self]
        while waiting:
            yield (box := waiting.pop())
            waiting += reversed(box.children)


class Member(NamedTuple):
    """A tree or a rule set of a model."""

    #: The estimator that holds it, and its place there.
    fitted: Fitted
    place: int
    title: str
    #: Whether AdaBoost has weighed the rows, so that its weights no longer count them.
    is_reweighted: bool


def choose_member(model: Any, index: int) -> Member:
    fitted = Fitted.of(model)
    trees, thing = fitted.model, "Tree"
    if fitted.learners:
        n_members = len(fitted.learners)
    elif isinstance(trees, RuleModel):
        n_members, thing = len(trees.rule_sets), "Rule set"
    elif isinstance(trees, Cascade):
        n_members = sum(grove.forest.n_trees for layer in trees.layers for grove in layer.groves)
    else:
        fitted.check_flat("This function")
        n_members = trees.forest.n_trees
    check_argument("tree", index, Integer(-n_members, n_members - 1))
    index %= n_members
    title = f"{thing} {index} of {n_members:,}" * (n_members > 1)
    is_reweighted = isinstance(trees, Model) and trees.link.reweights_rows
    if fitted.learners:
        inner = choose_member(fitted.learners[index], 0)
        return Member(inner.fitted, 0, title, is_reweighted or inner.is_reweighted)
    return Member(fitted, index, title, is_reweighted)


class Outline:
    def __init__(self, member: Member, max_levels: int | None) -> None:
        fitted, index, title, is_reweighted = member
        check_argument("max_levels", max_levels, OneOf(None) | Integer(1))
        model, self.title, self.classes = fitted.model, title, fitted.classes
        if isinstance(model, RuleModel):
            raise InputError("This model is a set of rules, not a tree. Use export_rules.")
        extra_names: Sequence[str] = ()
        if isinstance(model, Cascade):
            model, extra_names = _open_cascade(fitted, index)
            index = 0
        self.model, self.tree = model, model.forest.tree(index)
        #: Whether a leaf adds to a score, or is a prediction by itself.
        self.adds = hasattr(fitted.estimator, "l2_regularization")
        self.branches = Branches(self.tree)
        self.whole = float(self.tree.weight[0]) if is_reweighted else None
        self.words = Vocabulary(model.schema, model.derived, max_levels, extra_names)
        self.words.tell_apart(*_list_thresholds(self.tree))
        self.chosen = []
        if self.classes and not self.adds:
            shares = split_outputs(self.tree.value, list(map(len, self.classes)))
            favours = self.tree.value[0] if model.smoothing == "prior" else None
            self.chosen = [(choose_classes(each, model.costs, favours)[0], each) for each in shares]

    @classmethod
    def of(cls, model: Any, index: int, max_levels: int | None) -> Self:
        return cls(choose_member(model, index), max_levels)

    def notes(self) -> list[str]:
        tree, schema = self.tree, self.model.schema
        derived = (self.words.derived.get(column) for column in np.unique(tree.column).tolist())
        sources = [column for each in derived if each for column in each[0].sources]
        applies = {
            "shares": (tree.missing_child == ALL_CHILDREN).any(),
            "stay": (tree.can_end & ~tree.is_leaf).any(),
            "soft": (tree.kind == NodeKind.SOFT).any(),
            "levels": (tree.kind == NodeKind.CATEGORIES).any()
            or any(schema.n_categories[column] >= 0 for column in sources),
        }
        return [_NOTES[name] for name, does in applies.items() if does]

    def prediction(self, node: int) -> Any:
        found = [
            each[labels[node]] for each, (labels, _) in zip(self.classes, self.chosen, strict=False)
        ]
        found = found or self.tree.value[node].tolist()
        return found if found[1:] else found[0]

    def confidence(self, node: int) -> float | None:
        """The share of the node's training weight that is of its class, over all outputs."""
        if not self.chosen or not self.tree.weight[node]:
            return None
        return float(np.mean([shares[node, labels[node]] for labels, shares in self.chosen]))

    def outcome(self, node: int) -> str:
        found, confidence = self.prediction(node), self.confidence(node)
        found = found if isinstance(found, list) else [found]
        text = self._say_steps(found) if self.adds else ", ".join(map(say, found))
        size = say_size(float(self.tree.weight[node]), self.whole)
        return (
            f"{text} ({size})"
            if confidence is None
            else f"{text} ({say_share(confidence)} of {size})"
        )

    def _say_steps(self, steps: list[float]) -> str:
        n_outputs, first = len(self.model.base), int(self.tree.first_output[0])
        names = [f"output {at}" for at in range(n_outputs)] if n_outputs > 1 else [""]
        if self.classes:
            names = list(map(say, self.classes[0][-n_outputs:]))
        largest = sorted(range(len(steps)), key=lambda at: -abs(steps[at]))[:_MOST_SHOWN_STEPS]
        words = [
            f"{steps[at] + 0.0:+.4g}" + f" for {names[first + at]}" * bool(names[0])
            for at in largest
        ]
        return ", ".join(words + ["..."] * (len(steps) > len(largest)))

    def ways_down(self, node: int, path: Path) -> list[tuple[int, Subject, Region, Region]]:
        """Each child that a row can reach, with its test alone and merged into the path's."""
        ways = []
        for to, own in sorted(self.branches.of(node), key=lambda way: way[0]):
            subject, own = self.words.translate(self.branches.column[node], own)
            merged = path[subject] & own if subject in path else own
            if to not in (ALL_CHILDREN, STAY) and not self.words.is_empty(subject, merged):
                ways.append((self.branches.first_child[node] + to, subject, own, merged))
        return ways

    def list_paths(self) -> Iterator[tuple[int, Path]]:
        """Each leaf, with what is known there of each column."""
        waiting: list[tuple[int, Path]] = [(0, {})]
        while waiting:
            node, path = waiting.pop()
            if not self.branches.n_children[node]:
                yield node, path
                continue
            ways = reversed(self.ways_down(node, path))
            waiting += [(child, {**path, subject: merged}) for child, subject, _, merged in ways]

    def draw(self, max_depth: int | None, max_leaves: int | None) -> Box:
        """The heaviest nodes are opened first."""
        check_argument("max_depth", max_depth, OneOf(None) | Integer(0))
        check_argument("max_leaves", max_leaves, OneOf(None) | Integer(2))
        weights, n_leaves = self.tree.weight.tolist(), self.branches.count_leaves()
        root, room = self._make_box(0, 0, "all rows"), (max_leaves or len(weights)) - 1
        waiting: list[tuple[float, int, Box, Path]] = [(0, 0, root, {})]
        while waiting:
            _, node, box, path = heapq.heappop(waiting)
            if n_leaves[node] > 1 and (room < 1 or box.depth == max_depth):
                box.outcome += f", in {count(n_leaves[node], 'leaf', 'leaves')}"
                continue
            ways = self.ways_down(node, path) if self.branches.n_children[node] else []
            heaviest = sorted((way[0] for way in ways), key=lambda child: -weights[child])
            left_out = set(heaviest[room:] if len(ways) > room + 1 else ())
            for child, subject, own, merged in ways:
                if child not in left_out:
                    shown = (
                        merged
                        if own.categories is not None
                        else replace(own, has_missing=merged.has_missing)
                    )
                    box.children.append(
                        self._make_box(child, box.depth + 1, self.words.phrase(subject, shown))
                    )
                    heapq.heappush(
                        waiting,
                        (-weights[child], child, box.children[-1], {**path, subject: merged}),
                    )
            if left_out:
                size = say_size(sum(weights[child] for child in left_out), self.whole)
                box.children.append(Box(box.depth + 1, f"{len(left_out):,} more branches", size))
            room -= max(len(box.children) - 1, 0)
        return root

    def _make_box(self, node: int, depth: int, condition: str) -> Box:
        tone = self.chosen[0][0][node] if self.chosen else self.tree.value[node, 0]
        return Box(depth, condition, self.outcome(node), float(tone))


def _list_thresholds(tree: Forest) -> tuple[list[int], list[float]]:
    """With their columns. A multiway test keeps its thresholds among the keys."""
    is_single = (tree.kind == NodeKind.THRESHOLD) | (tree.kind == NodeKind.SOFT)
    is_cut = (tree.kind == NodeKind.CUTS).repeat(tree.n_keys)
    columns = np.r_[tree.column[is_single], tree.column.repeat(tree.n_keys)[is_cut]]
    return columns.tolist(), np.r_[tree.threshold[is_single], tree.key[is_cut]].tolist()


def say_size(weight: float, whole: float | None) -> str:
    return count(weight, "row") if whole is None else f"{100 * weight / whole:.3g}% of the weight"


def say_share(share: float) -> str:
    """Only all is 100%."""
    return "100%" if share > 1 - 1e-9 else f"{min(share, 0.99):.0%}"


def _open_cascade(fitted: Fitted, index: int) -> tuple[Model, Sequence[str]]:
    """Trees are numbered by layer and then by forest."""
    for grove in (grove for layer in fitted.model.layers for grove in layer.groves):
        if index < grove.forest.n_trees:
            break
        index -= grove.forest.n_trees
    tree = grove.forest.tree(index)
    tree = replace(tree, value=_fill_values(tree, grove))
    names = [f"previous {name}" for name in fitted.estimator.get_feature_names_out()]
    return Model(fitted.schema, tree, np.zeros(grove.n_values)), names


def _fill_values(tree: Forest, grove: CompactForest) -> NDArray[np.float64]:
    if grove.shares is None:
        return tree.value
    entries = np.where(tree.is_leaf, tree.value[:, 0], 0).astype(np.intp)
    values = np.vstack([np.eye(grove.n_values), grove.shares])[entries] * tree.is_leaf[:, None]
    parents, shares = tree.parents(), tree.branch_fractions()
    for node in range(len(values) - 1, 0, -1):
        values[parents[node]] += shares[node] * values[node]
    return values
