"""C5.0's boosting, of trees or of rule sets.

Each round is called a *trial*. A trial is fitted to the rows' weights times their *multipliers*,
which start at 1 and rise for the rows that the last trial got wrong. The update treats a row of
weight k as k copies. The trials vote, each with its confidence in the row. This is not AdaBoost:
wrong rows gain weight by addition, and a trial has no weight of its own.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from treelearn._model.forest import Forest
from treelearn._model.model import Model
from treelearn._model.rules import RuleModel
from treelearn._train.multiway.fitting import Mask, TreeInputs, UnprunedTree
from treelearn._train.multiway.rule_search import find_rules

_MIN_MULTIPLIER = 1e-3
# Early stopping ends boosting at a trial whose errors weigh less than the first of these limits, or
# whose error rate reaches the second.
_MIN_ERRORS = 0.1
_MAX_ERROR_RATE = 0.49
# Later trees may have about this many times the leaves of the first.
_MAX_LEAF_RATIO = 1.1
# In a table of more than this many rows, a row that has never been wrong is left out of growing
# once its multiplier falls to the value below.
_LARGE_TABLE_ROWS = 4001
_NEGLIGIBLE_MULTIPLIER = 0.2


def fit_trials(
    inputs: TreeInputs, n_trials: int, *, as_rules: bool, stops_early: bool
) -> Model | RuleModel:
    """Fit up to `n_trials` trees or rule sets, and return them as one model."""

    def fit(trial: TreeInputs, growing: Mask | None) -> tuple[Model | RuleModel, Forest]:
        if as_rules:
            tree = UnprunedTree(trial, growing).finish()
            return find_rules(trial, tree), tree
        model = UnprunedTree(trial, growing).finish_model()
        return model, model.forest

    first, tree = fit(inputs, None)
    members = [first]
    if n_trials == 1:
        return first
    n_leaves = np.count_nonzero(tree.is_leaf & (tree.weight > 0))
    settings = replace(
        inputs.settings,
        regrows=False,
        leaves_per_weight=_MAX_LEAF_RATIO * n_leaves / inputs.weights.sum(),
    )
    state = _BoostingState(inputs)
    while True:
        errors = state.add_trial(members[-1])
        is_useless = errors >= _MAX_ERROR_RATE * state.active_weight() or _is_trivial(members[-1])
        if stops_early and is_useless and len(members) > 1:
            members.pop()
        if len(members) == n_trials or (stops_early and (is_useless or errors < _MIN_ERRORS)):
            break
        state.drop_unrecoverable(len(members), n_trials)
        state.reweight()
        trial = replace(
            inputs,
            settings=replace(settings, seed=settings.seed + len(members)),
            weights=inputs.weights * state.multipliers,
        )
        members.append(fit(trial, state.growing_rows())[0])
    # As in the original C5.0, an early stop that leaves two trials keeps only the first.
    if len(members) < min(n_trials, 3):
        return members[0]
    return type(members[0]).committee(members)


def _is_trivial(member: Model | RuleModel) -> bool:
    """Return whether a trial is a single leaf or an empty rule set."""
    if isinstance(member, RuleModel):
        return not member.rule_sets[0].rules
    return len(member.forest.kind) == 1


class _BoostingState:
    """The multiplier of each row, and the votes that the trials so far have cast for it."""

    def __init__(self, inputs: TreeInputs) -> None:
        self.inputs, n_rows = inputs, len(inputs.weights)
        self.multipliers = np.ones(n_rows)
        self.votes = np.zeros((n_rows, inputs.settings.n_classes))
        self.is_wrong, self.was_ever_wrong = np.zeros((2, n_rows), bool)

    def active_weight(self) -> float:
        """Return the weight of the rows that have not been dropped."""
        return float(self.inputs.weights.sum(where=self.multipliers > 0))

    def add_trial(self, member: Model | RuleModel) -> float:
        """Add a trial's votes, and return the weight that this trial alone gets wrong."""
        predicted, confidence = member.vote(self.inputs.data.table)
        self.votes[np.arange(len(predicted)), predicted] += confidence
        self.is_wrong = (predicted != self.inputs.classes) & (self.multipliers > 0)
        self.was_ever_wrong |= self.is_wrong
        return float((self.inputs.weights * self.multipliers).sum(where=self.is_wrong))

    def drop_unrecoverable(self, n_done: int, n_trials: int) -> None:
        """After half of the trials, drop the rows that the remaining ones could not put right."""
        if 2 * n_done > n_trials:
            true_class_votes = self.votes[np.arange(len(self.votes)), self.inputs.classes]
            is_unrecoverable = self.votes.max(axis=1) - true_class_votes > n_trials - n_done
            if self.multipliers[~is_unrecoverable].any():
                self.multipliers[is_unrecoverable] = 0

    def reweight(self) -> None:
        """Move weight from the right rows to the wrong ones, halfway toward equal totals."""
        copies, multipliers, is_active = self.inputs.weights, self.multipliers, self.multipliers > 0
        is_wrong, is_right = self.is_wrong & is_active, ~self.is_wrong & is_active
        right, wrong = ((copies * multipliers).sum(where=rows) for rows in (is_right, is_wrong))
        if right and wrong:
            moved = (right - wrong) / 4
            multipliers[is_wrong] += moved / copies.sum(where=is_wrong)
            multipliers[is_right] *= 1 - moved / right
        multipliers *= copies.sum(where=is_active) / (copies * multipliers).sum()
        np.maximum(multipliers, _MIN_MULTIPLIER, out=multipliers, where=is_active)

    def growing_rows(self) -> NDArray[np.bool_] | None:
        """Return a mask of the rows to grow the next tree on, or None for all of them."""
        if self.inputs.columns.total_size <= _LARGE_TABLE_ROWS:
            return None
        matters = self.was_ever_wrong | (self.multipliers > _NEGLIGIBLE_MULTIPLIER)
        return matters & (self.multipliers > 0)
