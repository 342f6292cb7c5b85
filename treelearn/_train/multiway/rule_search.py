"""Choose C5.0's rule set from the candidate rules, by minimum description length.

The description consists of the chosen rules and of their errors on the training rows. A greedy
cover of each class gives the first choice, and hill climbing then shortens its description.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import gammaln

from treelearn._data.ranks.ranks import starts_of
from treelearn._model.forest import Forest
from treelearn._model.rules import Rule, RuleModel, RuleSet
from treelearn._train.multiway.covering import THEORY_FRACTION, RuleVoting
from treelearn._train.multiway.fitting import TreeInputs
from treelearn._train.multiway.rule_extraction import CandidateRule, RuleExtractor

_TOLERANCE = 1e-6


def find_rules(inputs: TreeInputs, tree: Forest) -> RuleModel:
    """Return the rule set of a pruned tree whose values are class counts."""
    extractor = RuleExtractor(inputs, tree)
    candidates = extractor.extract_all()
    if candidates:
        is_chosen = _choose_first_rules(inputs, candidates)
        _improve_choice(inputs, candidates, is_chosen, inputs.find_loss(inputs.as_model(tree)))
        candidates = [
            candidate for candidate, chosen in zip(candidates, is_chosen, strict=True) if chosen
        ]
    candidates.sort(
        key=lambda candidate: (candidate.label, -candidate.vote, -round(candidate.right, 6))
    )

    n_classes, scales = inputs.settings.n_classes, inputs.settings.class_scales
    weights = inputs.weights if scales is None else inputs.weights / scales[inputs.classes]
    priors = np.bincount(inputs.classes, weights, n_classes) / weights.sum()
    rules = []
    for candidate in candidates:
        covered = weights[candidate.rows]
        errors = float(covered.sum(where=inputs.classes[candidate.rows] != candidate.label))
        rules.append(
            Rule(
                extractor.narrow_conditions(candidate),
                candidate.label,
                float(covered.sum()),
                errors,
                candidate.vote,
            )
        )
    rule_set = RuleSet(tuple(rules), priors, _score_defaults(inputs, candidates))
    return RuleModel(inputs.data.schema, (rule_set,))


def _choose_first_rules(
    inputs: TreeInputs, candidates: Sequence[CandidateRule]
) -> NDArray[np.bool_]:
    """Cover each class with its most confident rules, taking each that adds enough right rows."""
    min_weight = inputs.settings.min_branch_weight
    is_chosen = np.zeros(len(candidates), bool)
    by_class: dict[int, list[int]] = {}
    for index in sorted(range(len(candidates)), key=lambda index: -candidates[index].vote):
        if candidates[index].right > min_weight - _TOLERANCE:
            by_class.setdefault(candidates[index].label, []).append(index)
    for label, indexes in by_class.items():
        uncovered = inputs.weights.copy()
        left_to_cover = uncovered.sum(where=inputs.classes == label)
        for index in indexes:
            if left_to_cover <= _TOLERANCE:
                break
            rows = candidates[index].rows
            weights, is_right = uncovered[rows], inputs.classes[rows] == label
            right, wrong = weights.sum(where=is_right), weights.sum(where=~is_right)
            if right - wrong > min_weight + _TOLERANCE:
                is_chosen[index], uncovered[rows] = True, 0
                left_to_cover -= right + wrong
    return is_chosen


def _improve_choice(
    inputs: TreeInputs,
    candidates: Sequence[CandidateRule],
    is_chosen: NDArray[np.bool_],
    tree_errors: float,
) -> None:
    """Add or remove one rule at a time in `is_chosen`, while that shortens the description."""
    rows = np.concatenate([candidate.rows for candidate in candidates])
    starts = starts_of(np.array([len(candidate.rows) for candidate in candidates]))
    # With 32-bit starts, SciPy keeps the many row indices in 32 bits too.
    starts = starts.astype(np.int32) if starts[-1] < 2**31 else starts
    coverage = csr_array(
        (np.ones(len(rows), bool), rows, starts), (len(candidates), len(inputs.classes))
    )
    labels, votes = np.array([(d.label, d.vote) for d in candidates], np.int32).T.copy()
    voting = RuleVoting(
        coverage,
        labels,
        votes,
        is_chosen,
        inputs.classes,
        inputs.weights,
        inputs.settings.error_costs,
    )
    bits, total, n_classes = (
        np.array([d.bits for d in candidates]),
        inputs.weights.sum(),
        inputs.settings.n_classes,
    )
    error_rate = (tree_errors + n_classes - 1) / (total + n_classes)
    error_rate = 0.45 if error_rate > 0.5 else error_rate
    right_bits, wrong_bits = -math.log2(1 - error_rate), math.log2((n_classes - 1) / error_rate)

    def description_length(
        signs: NDArray[np.float64], changes: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Return the length in hundredths of a bit after adding (1) or removing (-1) each rule."""
        order_bits = gammaln(is_chosen.sum() + signs + 1) / math.log(2)
        theory = ((bits * is_chosen).sum() + signs * bits - order_bits).clip(min=0)
        errors = voting.errors + changes
        length = THEORY_FRACTION * theory + errors * wrong_bits + (total - errors) * right_bits
        return np.floor(100 * length + 0.5 + _TOLERANCE)

    length, last = description_length(np.zeros(1), np.zeros(1))[0], None
    while True:
        lengths = description_length(1.0 - 2 * is_chosen, voting.changes)
        if last is not None:
            lengths[last] = np.inf
        if voting.errors < _TOLERANCE:
            lengths[~is_chosen] = np.inf
        best = np.flatnonzero(lengths == lengths.min())
        removals = best[is_chosen[best]]
        last = removals[-1] if len(removals) else best[0]
        if lengths[last] > length or (lengths[last] == length and not len(removals)):
            return
        voting.toggle(last)
        length = lengths[last]


def _score_defaults(inputs: TreeInputs, candidates: Sequence[CandidateRule]) -> NDArray[np.float64]:
    """Return the class probabilities of a row that no rule covers.

    A class scores its fraction of the uncovered weight plus its fraction of the whole weight.
    """
    n_classes, uncovered = inputs.settings.n_classes, inputs.weights.copy()
    for candidate in candidates:
        uncovered[candidate.rows] = 0
    left, whole = (np.bincount(inputs.classes, w, n_classes) for w in (uncovered, inputs.weights))
    scores = (left + 1) / (left.sum() + 2.001) + whole / whole.sum()
    if inputs.settings.error_costs is not None:
        scores *= inputs.settings.error_costs.sum(axis=1)
    return np.round(scores / scores.sum(), 12)
