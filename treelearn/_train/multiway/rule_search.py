"""Choose the drafted rules that describe the training rows, and themselves, in fewest bits."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import gammaln

from treelearn._data.ranks.ranks import starts_of
from treelearn._model.forest import Forest
from treelearn._model.rules import Rule, RuleModel, RuleSet
from treelearn._train.multiway.covering import THEORY_SHARE, Ballot
from treelearn._train.multiway.fitting import Job
from treelearn._train.multiway.rule_drafts import Draft, Drafter

_SLACK = 1e-6


def find_rules(job: Job, tree: Forest) -> RuleModel:
    """The rule set of a pruned tree whose values are class counts."""
    drafter = Drafter(job, tree)
    drafts = drafter.draft_all()
    if drafts:
        is_chosen = _choose_first_rules(job, drafts)
        _improve_choice(job, drafts, is_chosen, job.find_loss(job.as_model(tree)))
        drafts = [draft for draft, chosen in zip(drafts, is_chosen, strict=True) if chosen]
    drafts.sort(key=lambda draft: (draft.label, -draft.vote, -round(draft.right, 6)))

    n_classes, scales = job.settings.n_classes, job.settings.class_scales
    weights = job.weights if scales is None else job.weights / scales[job.classes]
    priors = np.bincount(job.classes, weights, n_classes) / weights.sum()
    rules = []
    for draft in drafts:
        covered = weights[draft.rows]
        errors = float(covered.sum(where=job.classes[draft.rows] != draft.label))
        rules.append(
            Rule(drafter.trim(draft), draft.label, float(covered.sum()), errors, draft.vote)
        )
    rule_set = RuleSet(tuple(rules), priors, _score_defaults(job, drafts))
    return RuleModel(job.data.schema, (rule_set,))


def _choose_first_rules(job: Job, drafts: Sequence[Draft]) -> NDArray[np.bool_]:
    """Cover each class with its most confident rules, for as long as they add enough."""
    least = job.settings.min_branch_weight
    is_chosen = np.zeros(len(drafts), bool)
    by_class: dict[int, list[int]] = {}
    for index in sorted(range(len(drafts)), key=lambda index: -drafts[index].vote):
        if drafts[index].right > least - _SLACK:
            by_class.setdefault(drafts[index].label, []).append(index)
    for label, indexes in by_class.items():
        uncovered = job.weights.copy()
        lead = uncovered.sum(where=job.classes == label)
        for index in indexes:
            if lead <= _SLACK:
                break
            rows = drafts[index].rows
            weights, is_right = uncovered[rows], job.classes[rows] == label
            right, wrong = weights.sum(where=is_right), weights.sum(where=~is_right)
            if right - wrong > least + _SLACK:
                is_chosen[index], uncovered[rows] = True, 0
                lead -= right + wrong
    return is_chosen


def _improve_choice(
    job: Job, drafts: Sequence[Draft], is_chosen: NDArray[np.bool_], tree_errors: float
) -> None:
    """Add or remove one rule at a time, while that shortens the description."""
    rows = np.concatenate([draft.rows for draft in drafts])
    starts = starts_of(np.array([len(draft.rows) for draft in drafts]))
    # Narrow starts let the many rows stay narrow too.
    starts = starts.astype(np.int32) if starts[-1] < 2**31 else starts
    coverage = csr_array((np.ones(len(rows), bool), rows, starts), (len(drafts), len(job.classes)))
    labels, votes = np.array([(d.label, d.vote) for d in drafts], np.int32).T.copy()
    ballot = Ballot(
        coverage, labels, votes, is_chosen, job.classes, job.weights, job.settings.error_costs
    )
    bits, total, n_classes = (
        np.array([d.bits for d in drafts]),
        job.weights.sum(),
        job.settings.n_classes,
    )
    error_rate = (tree_errors + n_classes - 1) / (total + n_classes)
    error_rate = 0.45 if error_rate > 0.5 else error_rate
    right_bits, wrong_bits = -math.log2(1 - error_rate), math.log2((n_classes - 1) / error_rate)

    def measure(signs: NDArray[np.float64], changes: NDArray[np.float64]) -> NDArray[np.float64]:
        """In hundredths of a bit, after each rule is added (1) or removed (-1)."""
        orders = gammaln(is_chosen.sum() + signs + 1) / math.log(2)
        theory = ((bits * is_chosen).sum() + signs * bits - orders).clip(min=0)
        errors = ballot.errors + changes
        length = THEORY_SHARE * theory + errors * wrong_bits + (total - errors) * right_bits
        return np.floor(100 * length + 0.5 + _SLACK)

    length, last = measure(np.zeros(1), np.zeros(1))[0], None
    while True:
        lengths = measure(1.0 - 2 * is_chosen, ballot.changes)
        if last is not None:
            lengths[last] = np.inf
        if ballot.errors < _SLACK:
            lengths[~is_chosen] = np.inf
        best = np.flatnonzero(lengths == lengths.min())
        removals = best[is_chosen[best]]
        last = removals[-1] if len(removals) else best[0]
        if lengths[last] > length or (lengths[last] == length and not len(removals)):
            return
        ballot.toggle(last)
        length = lengths[last]


def _score_defaults(job: Job, drafts: Sequence[Draft]) -> NDArray[np.float64]:
    """Each class's claim to the rows that no rule covers: its share of those, and of all rows."""
    n_classes, uncovered = job.settings.n_classes, job.weights.copy()
    for draft in drafts:
        uncovered[draft.rows] = 0
    left, whole = (np.bincount(job.classes, w, n_classes) for w in (uncovered, job.weights))
    scores = (left + 1) / (left.sum() + 2.001) + whole / whole.sum()
    if job.settings.error_costs is not None:
        scores *= job.settings.error_costs.sum(axis=1)
    return np.round(scores / scores.sum(), 12)
