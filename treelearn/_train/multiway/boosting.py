"""C5.0's boosting, of trees or of rule sets.

A row of weight k stands for k copies, and each copy has an *emphasis* that starts at 1.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from treelearn._model.forest import Forest
from treelearn._model.model import Model
from treelearn._model.rules import RuleModel
from treelearn._train.multiway.fitting import Job, UnprunedTree
from treelearn._train.multiway.rule_search import find_rules

_LEAST_EMPHASIS = 1e-3
# Boosting stops at a trial with less than this weight wrong, or with more than this share.
_NO_ERRORS = 0.1
_TOO_MANY_ERRORS = 0.49
# Later trees may be about this much larger than the first.
_GROWTH = 1.1
# In a table of more than so many rows, those never missed stop shaping trees at this emphasis.
_LARGE_TABLE = 4001
_NEGLIGIBLE_EMPHASIS = 0.2


def fit_trials(job: Job, n_trials: int, *, as_rules: bool, stops_early: bool) -> Model | RuleModel:
    def finish(trial: Job, tree: Forest) -> Model | RuleModel:
        return find_rules(trial, tree) if as_rules else trial.as_model(tree)

    tree = UnprunedTree(job).finish()
    members = [finish(job, tree)]
    if n_trials == 1:
        return members[0]
    n_leaves = np.count_nonzero(tree.is_leaf & (tree.weight > 0))
    settings = replace(
        job.settings, regrows=False, leaves_per_weight=_GROWTH * n_leaves / job.weights.sum()
    )
    record = _Record(job)
    while True:
        errors = record.score(members[-1])
        is_useless = errors >= _TOO_MANY_ERRORS * record.active_weight() or _is_trivial(members[-1])
        if stops_early and is_useless and len(members) > 1:
            members.pop()
        if len(members) == n_trials or (stops_early and (is_useless or errors < _NO_ERRORS)):
            break
        record.drop_hopeless(len(members), n_trials)
        record.shift_emphasis()
        trial = replace(
            job,
            settings=replace(settings, seed=settings.seed + len(members)),
            weights=job.weights * record.emphasis,
        )
        members.append(finish(trial, UnprunedTree(trial, record.growing_rows()).finish()))
    # Two voters can only agree or be split.
    if len(members) < min(n_trials, 3):
        return members[0]
    return type(members[0]).committee(members)


def _is_trivial(member: Model | RuleModel) -> bool:
    if isinstance(member, RuleModel):
        return not member.rule_sets[0].rules
    return len(member.forest.kind) == 1


class _Record:
    """How the trials so far have treated each row."""

    def __init__(self, job: Job) -> None:
        self.job, n_rows = job, len(job.weights)
        self.emphasis = np.ones(n_rows)
        self.votes = np.zeros((n_rows, job.settings.n_classes))
        self.is_wrong, self.was_ever_wrong = np.zeros((2, n_rows), bool)

    def active_weight(self) -> float:
        return float(self.job.weights.sum(where=self.emphasis > 0))

    def score(self, member: Model | RuleModel) -> float:
        """Count a trial's votes, and return the weight that it alone gets wrong."""
        found, confidence = member.vote(self.job.data.table)
        self.votes[np.arange(len(found)), found] += confidence
        self.is_wrong = (found != self.job.classes) & (self.emphasis > 0)
        self.was_ever_wrong |= self.is_wrong
        return float((self.job.weights * self.emphasis).sum(where=self.is_wrong))

    def drop_hopeless(self, n_done: int, n_trials: int) -> None:
        """Give up on the rows that the remaining trials could not put right."""
        if 2 * n_done > n_trials:
            own = self.votes[np.arange(len(self.votes)), self.job.classes]
            is_hopeless = self.votes.max(axis=1) - own > n_trials - n_done
            if self.emphasis[~is_hopeless].any():
                self.emphasis[is_hopeless] = 0

    def shift_emphasis(self) -> None:
        """Move weight from right rows to wrong ones, half way to an even split."""
        copies, emphasis, is_active = self.job.weights, self.emphasis, self.emphasis > 0
        is_wrong, is_right = self.is_wrong & is_active, ~self.is_wrong & is_active
        right, wrong = ((copies * emphasis).sum(where=rows) for rows in (is_right, is_wrong))
        if right and wrong:
            moved = (right - wrong) / 4
            emphasis[is_wrong] += moved / copies.sum(where=is_wrong)
            emphasis[is_right] *= 1 - moved / right
        emphasis *= copies.sum(where=is_active) / (copies * emphasis).sum()
        np.maximum(emphasis, _LEAST_EMPHASIS, out=emphasis, where=is_active)

    def growing_rows(self) -> NDArray[np.bool_] | None:
        if self.job.columns.total_size <= _LARGE_TABLE:
            return None
        matters = self.was_ever_wrong | (self.emphasis > _NEGLIGIBLE_EMPHASIS)
        return matters & (self.emphasis > 0)
