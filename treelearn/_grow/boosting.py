"""The boosting loop, for any grower and any loss."""

import math
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

from treelearn._data.training import TrainingData
from treelearn._grow.losses import Loss, ScoredRows
from treelearn._model.forest import Forest
from treelearn._model.model import Model
from treelearn._model.nodes import ForestBuilder
from treelearn._runtime.team import Team

# A validation loss must fall by more than this share to count as better.
_LEAST_IMPROVEMENT = 1e-7


class Grower(Protocol):
    def grow(
        self,
        builder: ForestBuilder,
        gradients: NDArray[np.float32],
        hessians: NDArray[np.float32],
        scores: NDArray[np.float64],
        seed: int,
    ) -> None:
        """Add a tree for each output to the builder, and its predictions to the scores."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Schedule:
    n_rounds: int
    #: Stop after this many rounds without a better validation loss, and keep the best.
    patience: int | None
    seed: int
    progress_label: str | None


@dataclass(frozen=True, slots=True)
class Boosted:
    """A model, with its mean losses before the first new round and after each that was run."""

    model: Model
    training_losses: list[float]
    validation_losses: list[float]


def count_rounds(model: Model) -> int:
    return model.forest.n_trees // len(model.base)


def boost(
    start: Model,
    grower: Grower,
    loss: Loss,
    training: TrainingData,
    validation: TrainingData | None,
    schedule: Schedule,
    team: Team,
) -> Boosted:
    """Add rounds to a model until it has as many as the schedule asks for."""
    rows = ScoredRows(training, loss, start, team)
    held_out = None if validation is None else ScoredRows(validation, loss, start, team)
    training_losses, validation_losses = [rows.update()], [held_out.update()] if held_out else []
    forests, first, best = [start.forest], count_rounds(start), 0
    with _progress_bar(first, schedule) as progress:
        for round_number in range(first, schedule.n_rounds):
            builder, seed = ForestBuilder(1), schedule.seed << 32 | round_number
            grower.grow(builder, rows.gradients, rows.hessians, rows.scores, seed)
            forests.append(builder.to_forest())
            training_losses.append(rows.update())
            _check_bounded(training_losses, round_number)
            losses = {"loss": training_losses[-1]}
            if held_out:
                step = Model(start.schema, forests[-1], np.zeros_like(start.base))
                held_out.scores += step.predict_raw(held_out.data.table, team.size).T
                validation_losses.append(held_out.update())
                losses["validation"] = validation_losses[-1]
                if validation_losses[-1] < validation_losses[best] * (1 - _LEAST_IMPROVEMENT):
                    best = len(forests) - 1
            if schedule.progress_label:
                progress.set_postfix(losses, refresh=False)
                progress.update()
            if schedule.patience and len(forests) - 1 - best >= schedule.patience:
                break
    if schedule.patience:
        # A model always has a round, even one that did not help.
        del forests[max(best, first == 0) + 1 :]
    model = replace(start, forest=Forest.concatenate(forests))
    return Boosted(model, training_losses, validation_losses)


def _progress_bar(first: int, schedule: Schedule) -> tqdm:
    label = schedule.progress_label
    return tqdm(total=schedule.n_rounds, initial=first, desc=label, unit="round", disable=not label)


def _check_bounded(losses: list[float], round_number: int) -> None:
    if math.isfinite(losses[0]) and not losses[-1] < 1e30 * max(losses[0], 1e-300):
        raise ValueError(
            f"Boosting diverged in round {round_number + 1}: the training loss went from "
            f"{losses[0]:g} to {losses[-1]:g}. Lower learning_rate, or raise l2_regularization."
        )
