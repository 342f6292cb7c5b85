"""The class counts, impurity and gain of each node of a tree, as a textbook gives them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import entropy
from sklearn.base import is_outlier_detector

from treelearn._data.parameters import Boolean, Integer, OneOf, check_argument
from treelearn._model.cascade import Cascade
from treelearn._model.model import Model
from treelearn._model.votes import split_outputs
from treelearn.export.text._formatting import format_amount, format_decimal, format_value
from treelearn.export.text._names import Named

_DEFAULT_DECIMALS = 3
#: For each ``criterion``, the name of its impurity.
_IMPURITY_NAMES = {
    "gini": "Gini",
    "entropy": "entropy",
    "log_loss": "entropy",
    "gain_ratio": "entropy",
    "squared_error": "squared error",
    "friedman_mse": "squared error",
    "absolute_error": "absolute error",
    "poisson": "half Poisson deviance",
    "log_rank": "variance of log-rank scores",
}
_NOTES = {
    "no counts": "A boosted tree is fitted to gradients, so its nodes have no class counts.",
    "no impurity": "The nodes of this tree have no impurity.",
    "no gain": "This tree has no record of its gains.",
    "random": "The splits of an isolation tree are drawn at random, and have no gain.",
    "total gain": "A gain is the score by which the split was chosen, summed over its rows.",
    "bootstrap": "Counts are those of the tree's own sample, in which a row may occur many times.",
    "clipped": "A monotonic constraint limits the fractions of the classes, and so their counts.",
    "known": "Where values are missing, the gain is that of the known rows times their fraction.",
    "penalty": "The gain ratio is the gain less the penalty, divided by the split information.",
    "costs": "These gains are without the costs, by which the rows were weighted to choose splits.",
    "old": "An earlier release stored this model, so gains ignore penalties and missing values.",
}


@dataclass(frozen=True, slots=True)
class Details:
    """The statistics that the user asked to see at each node."""

    show_weights: bool = False
    impurity: bool = False
    gain: bool = False
    #: If this is not None, every number is rounded to so many decimal places.
    decimals: int | None = None

    @classmethod
    def read(cls, show_weights: Any, impurity: Any, gain: Any, **places: Any) -> "Details":
        """Check the user's arguments. `places` is the one for decimals, under its own name."""
        for name, flag in {
            "show_weights": show_weights,
            "impurity": impurity,
            "gain": gain,
        }.items():
            check_argument(name, flag, Boolean())
        ((name, decimals),) = places.items()
        check_argument(name, decimals, OneOf(None) | Integer(0, 15))
        return cls(bool(show_weights), bool(impurity), bool(gain), decimals)

    def __bool__(self) -> bool:
        return self.show_weights or self.impurity or self.gain


class NodeStatistics:
    """A writer of the statistics of one tree. Each is a short text, such as "entropy = 0.940".

    `index` is the tree's position in `model`. If there is a `total_weight`, counts are written
    as percentages of it.
    """

    def __init__(
        self,
        fitted: Named,
        model: Model,
        index: int,
        details: Details,
        total_weight: float | None,
    ) -> None:
        tree = model.forest.tree(index)
        self.fitted, self.tree, self.details = fitted, tree, details
        self.total_weight = total_weight
        # AdaBoost keeps the parameters of its trees in `estimator_`. A forest has them itself.
        self.learner = vars(fitted.estimator).get("estimator_", fitted.estimator)
        # ID3, C4.5 and C5.0 have a criterion that is no parameter.
        criterion = getattr(self.learner, "criterion", getattr(self.learner, "_criterion", ""))
        if isinstance(fitted.model, Cascade):
            criterion = "gini" if fitted.labels else "squared_error"
        self.has_gain_ratio = criterion == "gain_ratio"
        self.has_scaled_classes = model.costs is not None and len(model.costs) == 2
        self.impurity_name = _IMPURITY_NAMES.get(criterion, "impurity")
        self.has_impurity = bool(np.isfinite(tree.impurity[0]))
        self.is_random = is_outlier_detector(fitted.estimator)
        self.has_gains = self.has_impurity or (bool((tree.gain > 0).any()) and not self.is_random)
        self.classes = [] if has_additive_leaves(fitted) else fitted.classes
        #: For each node, this is its row of `Model.gain_details`.
        self.gain_details = np.tile([np.nan, np.nan, 0], (len(tree.kind), 1))
        self.lacks_gain_details = self.has_gain_ratio and model.gain_details is None
        if model.gain_details is not None:
            start = np.count_nonzero(~model.forest.is_leaf[: model.forest.roots()[index]])
            splits = np.flatnonzero(~tree.is_leaf)
            self.gain_details[splits] = model.gain_details[start : start + len(splits)]

    def of_node(self, node: int, max_classes: int | None) -> list[list[str]]:
        """Return a list of counts for each output, and then a list with the impurity."""
        if not self.tree.weight[node]:
            return []
        found = self._format_counts(node, max_classes) if self.details.show_weights else []
        if self.details.impurity and self.has_impurity:
            found.append([self._format(self.impurity_name, self.tree.impurity[node])])
        return found

    def of_split(self, node: int) -> list[str]:
        """Return the gain of a node's split, with the numbers that lead to it or follow from it."""
        tree, weight = self.tree, self.tree.weight[node]
        if not (self.details.gain and self.has_gains and weight):
            return []
        if not self.has_impurity:
            return [self._format("gain", tree.gain[node])]
        if self.has_gain_ratio:
            return self._format_gain_ratio(node)
        gain = tree.gain[node] / weight
        after = max(tree.impurity[node] - gain, 0) * (gain < (1 - 1e-9) * tree.impurity[node])
        found = [self._format(f"{self.impurity_name} after", after)] * self.details.impurity
        return [*found, self._format("gain", gain)]

    def notes(self) -> list[str]:
        """Return the footnotes that say what the statistics mean, or why some are absent."""
        details, tree = self.details, self.tree
        known_weights, _, penalties = self.gain_details.T
        has_counts = details.show_weights and bool(self.classes)
        has_splits = details.gain and len(tree.kind) > 1
        is_constrained = getattr(self.learner, "monotonic_cst", None) is not None
        applies = {
            "no counts": details.show_weights and self.fitted.labels and not self.classes,
            "no impurity": details.impurity and not self.has_impurity,
            "no gain": has_splits and not (self.has_gains or self.is_random),
            "random": has_splits and self.is_random,
            "total gain": has_splits and self.has_gains and not self.has_impurity,
            "bootstrap": has_counts and getattr(self.learner, "bootstrap", False),
            "clipped": has_counts and is_constrained,
            "known": has_splits and np.isfinite(known_weights).any(),
            "penalty": has_splits and (penalties > 0).any(),
            "costs": has_splits and self.has_scaled_classes,
            "old": has_splits and self.lacks_gain_details,
        }
        return [_NOTES[name] for name, does in applies.items() if does]

    def _format(self, name: str, number: float) -> str:
        """Return "name = number". By default, a number is never rounded to 0."""
        if self.details.decimals is not None:
            return f"{name} = {format_decimal(number, self.details.decimals)}"
        if abs(number) < 1e-12 or 0.01 <= abs(number) < 1000:
            return f"{name} = {format_decimal(number, _DEFAULT_DECIMALS)}"
        return f"{name} = {format_value(float(number), _DEFAULT_DECIMALS)}"

    def _format_counts(self, node: int, max_classes: int | None) -> list[list[str]]:
        """Return each class's weight. Of too many classes, only the heaviest are listed."""
        if not self.classes:
            return []
        weights = self.tree.value[node : node + 1] * self.tree.weight[node]
        by_output, found = split_outputs(weights, list(map(len, self.classes))), []
        for output, (classes, (counts,)) in enumerate(zip(self.classes, by_output, strict=True)):
            listed, n_left_out = np.arange(len(classes)), 0
            if max_classes and len(classes) > max_classes:
                n_present = int(np.count_nonzero(counts))
                listed = np.sort(np.argsort(-counts, kind="stable")[: min(max_classes, n_present)])
                n_left_out = n_present - len(listed)
            texts = [f"{format_value(classes[at])}: {self._count(counts[at])}" for at in listed]
            if len(self.classes) > 1:
                texts[0] = f"{self.fitted.output_name(output)} has {texts[0]}"
            found.append(texts + [f"... {n_left_out:,} more"] * bool(n_left_out))
        return found

    def _count(self, weight: float) -> str:
        if self.total_weight is None:
            return format_amount(round(float(weight), 9))
        return f"{100 * weight / self.total_weight:.3g}%"

    def _format_gain_ratio(self, node: int) -> list[str]:
        """Return the numbers by which C4.5 scores a split (Quinlan, 1993 and 1996)."""
        tree, weight = self.tree, self.tree.weight[node]
        known_weight, known_decrease, penalty = self.gain_details[node]
        sizes = tree.weight[tree.first_child[node] :][: tree.n_children[node]]
        found, gain = [], tree.gain[node] / weight
        if np.isfinite(known_weight):
            # The children have their known rows and a like part of the others. The rows with
            # missing values count as one more branch in the split information.
            sizes = np.r_[sizes * known_weight / sizes.sum(), max(weight - known_weight, 0)]
            gain = max(known_decrease, 0) / weight
            found.append(f"known = {self._count(known_weight)} of {self._count(weight)}")
        information = entropy(sizes, base=2)
        found.append(self._format("gain", gain))
        if penalty > 0:
            found.append(self._format("penalty", penalty / weight))
        ratio = (gain - penalty / weight) / information if information else 0
        scores = {"split information": information, "gain ratio": ratio}
        return found + [self._format(*each) for each in scores.items()]


def has_additive_leaves(fitted: Named) -> bool:
    """Return whether a leaf's value is added to a raw score, and is not a prediction itself."""
    estimator = fitted.estimator
    return hasattr(estimator, "l2_regularization") or getattr(estimator, "_is_boosted", False)
