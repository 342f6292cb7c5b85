"""Run the final fit: attach the callbacks to the boosting loop, and collect its trees."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from treelearn._data.training import TrainingData
from treelearn._model.features.derived import derive_columns
from treelearn._model.forest import Forest
from treelearn._model.model import Model
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.boosting.callbacks import (
    DivergenceCheck,
    EarlyStopping,
    LossHistory,
    Progress,
    ValidationHistory,
    Validator,
)
from treelearn._train.boosting.choices import Choices
from treelearn._train.boosting.config import BoostingConfig
from treelearn._train.boosting.loop import Callback, boost
from treelearn._train.boosting.planning import FitPlan
from treelearn._train.losses.base import Floats, Loss, ScoredRows

#: A scorer takes a model and its raw scores on the validation rows. A higher result is better.
Scorer = Callable[[Model, Floats], float]


@dataclass(frozen=True, slots=True)
class BoostingResult:
    """A fitted model, with its scores before the first new round and after each that was run."""

    model: Model
    training_scores: list[float]
    validation_scores: list[float]
    choices: Choices | None


#: A follower passes the rounds on, and may end them sooner. It is also given their number, a
#: function that makes a result of the first ones, and one that tells if early stopping is due.
Follower = Callable[
    [Iterator[Forest], int, Callable[[list[Forest]], BoostingResult], Callable[[], bool]],
    Iterator[Forest],
]


def train(
    config: BoostingConfig,
    fit_plan: FitPlan,
    rows: Any,
    validator: Validator | None,
    *,
    has_scorer: bool = False,
    follow: Follower | None = None,
) -> BoostingResult:
    """Add the planned rounds to the initial model. Early stopping keeps only the best of them."""
    plan, label, loss = fit_plan.plan, config.progress_label, rows.update()
    history, validation = LossHistory(loss), ValidationHistory(validator) if validator else None
    callbacks: list[Callback] = [history, DivergenceCheck(loss), *filter(None, [validation])]
    stopping = None
    if validation and config.early_stopping:
        given = config.n_iter_no_change
        patience = fit_plan.patience if given == "auto" else given
        callbacks.append(stopping := EarlyStopping(validation, patience, config.tol, has_scorer))

    def summarize(rounds: list[Forest]) -> BoostingResult:
        model = replace(fit_plan.model, forest=Forest.concatenate([fit_plan.model.forest, *rounds]))
        training_scores = [-each for each in history.losses]
        validation_scores = validation.scores if validation else []
        return BoostingResult(model, training_scores, validation_scores, fit_plan.choices)

    with tqdm(
        total=plan.n_rounds, initial=plan.first_round, desc=label, unit="round", disable=not label
    ) as bar:
        callbacks += [Progress(bar, validation)] if label else []
        steps = boost(plan, rows, lambda index: config.seed << 32 | index, callbacks)
        n_steps = plan.n_rounds - plan.first_round
        is_finished = stopping.is_due if stopping else lambda: False
        rounds = list(follow(steps, n_steps, summarize, is_finished) if follow else steps)
    if stopping:
        # A model always has at least one round, even if that round did not help.
        del rounds[max(stopping.n_best_rounds, plan.first_round == 0) :]
    return summarize(rounds)


def match_totals(model: Model, target_totals: Floats, predicted_totals: Floats) -> Model:
    """Shift the scores of a model with a log link, so that its predictions add up to the targets.

    Only the Poisson loss has that property at its minimum, and a model that stops short of the
    minimum, or that overfits under another loss, can miss the total by a quarter. Both totals are
    weighted sums over the training rows, for each output.
    """
    with np.errstate(all="ignore"):
        shifts = np.log(target_totals / predicted_totals)
    return replace(model, base=model.base + np.where(np.isfinite(shifts), shifts, 0))


class LocalValidator:
    """Keeps the raw scores of validation rows up to date, and scores them after each round."""

    def __init__(
        self,
        model: Model,
        data: TrainingData,
        loss: Loss,
        scorer: Scorer | None,
        thread_pool: ThreadPool,
    ) -> None:
        """Without a scorer, the score is minus the loss."""
        data = replace(data, table=derive_columns(data.table, model.derived))
        self.model, self.scorer = model, scorer
        self.increment = replace(model.with_derived_inputs(), base=np.zeros_like(model.base))
        self.rows = ScoredRows.from_model(model.with_derived_inputs(), data, loss, thread_pool)

    def __call__(self, trees: Forest | None) -> float:
        rows = self.rows
        if trees is not None:
            increment = replace(self.increment, forest=trees)
            rows.scores += increment.predict_raw(rows.data.table, rows.thread_pool.size).T
        if not self.scorer:
            return -rows.update()
        if trees is not None:
            self.model = replace(self.model, forest=Forest.concatenate([self.model.forest, trees]))
        return self.scorer(self.model, rows.scores.T.copy())
