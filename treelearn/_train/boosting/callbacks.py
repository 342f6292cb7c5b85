"""Callbacks that watch the rounds of the boosting loop. Early stopping is here."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from tqdm.auto import tqdm

from treelearn._model.forest import Forest

# A validation score must rise by more than this fraction to count as better.
_LEAST_IMPROVEMENT = 1e-7
# A fit has diverged once its loss is this many times what it was at the start.
_MAX_LOSS_GROWTH = 1e30

#: A validator adds a round's trees, if it is given any, and returns the validation rows' score.
Validator = Callable[[Forest | None], float]


class LossHistory:
    """Records the mean loss before the first round and after each one."""

    def __init__(self, initial_loss: float) -> None:
        self.losses = [initial_loss]

    def after_round(self, index: int, trees: Forest, loss: float) -> bool:
        self.losses.append(loss)
        return False


@dataclass(frozen=True, slots=True)
class DivergenceCheck:
    """Raises a ValueError once the training loss is NaN or has exploded."""

    initial_loss: float

    def after_round(self, index: int, trees: Forest, loss: float) -> bool:
        initial = self.initial_loss
        if math.isfinite(initial) and not loss < _MAX_LOSS_GROWTH * (abs(initial) or 1):
            raise ValueError(
                f"Boosting diverged in round {index + 1}: the training loss went from "
                f"{initial:g} to {loss:g}. Lower learning_rate, or raise l2_regularization."
            )
        return False


class ValidationHistory:
    """Records the validation score before the first round and after each one. Higher is better."""

    def __init__(self, validator: Validator) -> None:
        self.validator, self.scores = validator, [validator(None)]

    def after_round(self, index: int, trees: Forest, loss: float) -> bool:
        self.scores.append(self.validator(trees))
        return False


@dataclass(slots=True)
class EarlyStopping:
    """Stops once `patience` rounds have not beaten the best validation score by `tolerance`.

    It must come after its `ValidationHistory` in the list of callbacks.
    """

    validation: ValidationHistory
    patience: int
    tolerance: float
    #: Accuracy stays constant until a predicted label changes. While this is true, rounds that
    #: leave the score at its first value do not count against the patience.
    waits_for_change: bool
    #: The best score came after this many new rounds.
    n_best_rounds: int = 0

    def after_round(self, index: int, trees: Forest, loss: float) -> bool:
        scores = self.validation.scores
        n_rounds, best = len(scores) - 1, scores[self.n_best_rounds]
        to_beat = best + self.tolerance + _LEAST_IMPROVEMENT * abs(best)
        # A score such as a correlation is NaN while all predictions are equal.
        to_beat = -math.inf if math.isnan(to_beat) else to_beat
        self.waits_for_change &= scores[-1] == scores[0]
        if self.waits_for_change or scores[-1] > to_beat:
            self.n_best_rounds = n_rounds
        return self.is_due()

    def is_due(self) -> bool:
        return len(self.validation.scores) - 1 - self.n_best_rounds >= self.patience


@dataclass(frozen=True, slots=True)
class Progress:
    """Advances a progress bar, and shows the latest loss and validation score beside it."""

    bar: tqdm
    validation: ValidationHistory | None

    def after_round(self, index: int, trees: Forest, loss: float) -> bool:
        scores = {"validation_score": self.validation.scores[-1]} if self.validation else {}
        self.bar.set_postfix({"loss": loss, **scores}, refresh=False)
        self.bar.update()
        return False
