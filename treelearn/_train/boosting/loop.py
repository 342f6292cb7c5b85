"""The boosting loop, for any grower and any loss."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

from treelearn._data.training import TrainingData
from treelearn._model.features.derived import derive_columns
from treelearn._model.forest import Forest
from treelearn._model.model import Model
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.boosting.row_sampling import RowSampler
from treelearn._train.features.ordered_statistics import NOTHING_DERIVED, Derived
from treelearn._train.losses.losses import Loss, ScoredRows

# A validation score must rise by more than this share to count as better.
_LEAST_IMPROVEMENT = 1e-7

#: Given a model and its sums on the validation rows. Higher is better.
Scorer = Callable[[Model, NDArray[np.float64]], float]
#: Scores the validation rows, after adding a round's trees if any are given.
Validator = Callable[[Forest | None], float]


class Grower(Protocol):
    def grow(self, rows: ScoredRows, is_left_out: NDArray[np.uint8] | None, seed: int) -> Forest:
        """A round's trees. Their predictions are added to the scores."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    #: They take turns, on the training rows with the derived columns.
    growers: Sequence[Grower]
    n_rounds: int
    derived: Derived = NOTHING_DERIVED
    #: In a leaf.
    n_values: int = 1
    #: The rounds to wait for a better score, where the user does not say.
    patience: int = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class Schedule:
    sampler: RowSampler
    #: Stop after this many rounds without a better validation score, and keep the best.
    patience: int | None
    tolerance: float
    #: None scores by the loss.
    scorer: Scorer | None
    seed: int
    progress_label: str | None


@dataclass(frozen=True, slots=True)
class Boosted:
    """A model, with its scores before the first new round and after each that was run."""

    model: Model
    training_scores: list[float]
    validation_scores: list[float]


def count_rounds(model: Model) -> int:
    return model.forest.n_trees // model.trees_per_round


def boost(
    start: Model,
    plan: Plan,
    loss: Loss,
    training: TrainingData,
    validation: TrainingData | None,
    schedule: Schedule,
    thread_pool: ThreadPool,
) -> Boosted:
    """Add rounds to a model until it has as many as the plan asks for."""
    start, training = replace(start, derived=plan.derived.lookups), plan.derived.widen(training)
    rows = ScoredRows.by(start.with_derived_inputs(), training, loss, thread_pool)
    score = None
    if validation is not None:
        score = _Validation(start, validation, loss, schedule.scorer, thread_pool).score
    return run_rounds(start, plan, rows, score, schedule)


def run_rounds(
    start: Model, plan: Plan, rows: Any, score: Validator | None, schedule: Schedule
) -> Boosted:
    """The rows are whatever the growers take, with the `update` of `ScoredRows`."""
    losses, forests, first = [rows.update()], [start.forest], count_rounds(start)
    judge = None if score is None else _Judge(score, schedule)
    with _progress_bar(first, plan, schedule) as progress:
        for round_number in range(first, plan.n_rounds):
            seed = schedule.seed << 32 | round_number
            is_left_out = schedule.sampler.leave_out(rows, seed)
            forests.append(
                plan.growers[round_number % len(plan.growers)].grow(rows, is_left_out, seed)
            )
            losses.append(rows.update())
            _check_bounded(losses, round_number)
            shown = {"loss": losses[-1]}
            if judge:
                shown["validation_score"] = judge.add(forests[-1])
            if schedule.progress_label:
                progress.set_postfix(shown, refresh=False)
                progress.update()
            if judge and schedule.patience and len(forests) - 1 - judge.best >= schedule.patience:
                break
    if judge and schedule.patience:
        # A model always has a round, even one that did not help.
        del forests[max(judge.best, first == 0) + 1 :]
    model = replace(start, forest=Forest.concatenate(forests))
    return Boosted(model, [-each for each in losses], judge.scores if judge else [])


class _Validation:
    def __init__(
        self,
        start: Model,
        data: TrainingData,
        loss: Loss,
        scorer: Scorer | None,
        thread_pool: ThreadPool,
    ) -> None:
        data = replace(data, table=derive_columns(data.table, start.derived))
        self.model, self.scorer = start, scorer
        self.step = replace(start.with_derived_inputs(), base=np.zeros_like(start.base))
        self.rows = ScoredRows.by(start.with_derived_inputs(), data, loss, thread_pool)

    def score(self, trees: Forest | None) -> float:
        if trees is not None:
            step = replace(self.step, forest=trees)
            self.rows.scores += step.predict_raw(self.rows.data.table, self.rows.thread_pool.size).T
        if not self.scorer:
            return -self.rows.update()
        if trees is not None:
            self.model = replace(self.model, forest=Forest.concatenate([self.model.forest, trees]))
        return self.scorer(self.model, self.rows.scores.T.copy())


class _Judge:
    """Keeps the validation scores before the first new round and after each, and finds the best."""

    def __init__(self, score: Validator, schedule: Schedule) -> None:
        self.score, self.is_flat = score, schedule.scorer is not None
        self.scores, self.best, self.tolerance = [score(None)], 0, schedule.tolerance

    def add(self, trees: Forest) -> float:
        score, best = self.score(trees), self.scores[self.best]
        # A score such as a correlation has no value while the predictions are all alike.
        best = best + self.tolerance + _LEAST_IMPROVEMENT * abs(best)
        # Nor does one of labels change, until the first of them does.
        self.is_flat &= score == self.scores[0]
        if self.is_flat or score > (-math.inf if math.isnan(best) else best):
            self.best = len(self.scores)
        self.scores.append(score)
        return score


def _progress_bar(first: int, plan: Plan, schedule: Schedule) -> tqdm:
    label = schedule.progress_label
    return tqdm(total=plan.n_rounds, initial=first, desc=label, unit="round", disable=not label)


def _check_bounded(losses: list[float], round_number: int) -> None:
    if math.isfinite(losses[0]) and not losses[-1] < 1e30 * (abs(losses[0]) or 1):
        raise ValueError(
            f"Boosting diverged in round {round_number + 1}: the training loss went from "
            f"{losses[0]:g} to {losses[-1]:g}. Lower learning_rate, or raise l2_regularization."
        )
