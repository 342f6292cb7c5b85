"""The gradient-boosting loop, for any grower and any loss.

The final fit, the folds of the tuning, the pilot model and the fit on a cluster all run it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from treelearn._model.forest import Forest
from treelearn._train.boosting.row_sampling import ALL_ROWS, RowSampler
from treelearn._train.hist.row_sample import RowSample
from treelearn._train.losses.base import ScoredRows


class Grower(Protocol):
    def grow(self, rows: ScoredRows, sample: RowSample | None, seed: int) -> Forest:
        """Return one round's trees, after adding their predictions to the rows' scores."""


class Callback(Protocol):
    def after_round(self, index: int, trees: Forest, loss: float) -> bool:
        """Take note of a round's trees and of the loss after them. Return True to stop."""


@dataclass(frozen=True, slots=True)
class Plan:
    """The rounds to run, with nothing left to choose."""

    #: The growers take turns, one round each.
    growers: Sequence[Grower]
    #: The model has this many rounds at the end, unless a callback stops it sooner.
    n_rounds: int
    sampler: RowSampler = ALL_ROWS
    #: The model has this many rounds already, from before a warm start.
    first_round: int = 0


def boost(
    plan: Plan, rows: Any, seed_of: Callable[[int], int], callbacks: Sequence[Callback] = ()
) -> Iterator[Forest]:
    """Yield the trees of each round, until the plan ends or a callback returns True.

    `rows` is a `ScoredRows`, or its counterpart on a cluster, whose derivatives are up to date.
    `seed_of` gives the seed of each round.
    """
    for index in range(plan.first_round, plan.n_rounds):
        seed, grower = seed_of(index), plan.growers[index % len(plan.growers)]
        trees = grower.grow(rows, plan.sampler.draw(rows, seed), seed)
        loss = rows.update()
        stops = [callback.after_round(index, trees, loss) for callback in callbacks]
        yield trees
        if any(stops):
            return
