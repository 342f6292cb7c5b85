"""Probe members by quick cross-validated fits, and find the best weights for their average.

A *probe* boosts one member in each fold at a high learning rate, until the held-out loss stops
falling. It keeps each fold's raw scores from its best round, so that any weighted mean of several
members can be scored without boosting again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from tqdm.auto import tqdm

from treelearn._data.sampling.duplicates import find_originals
from treelearn._data.sampling.folds import make_validation_folds, take_enough_folds
from treelearn._train.boosting.cross_validation import boost_fold, fold_seed, start_fold
from treelearn._train.boosting.growers import GrowerFactory
from treelearn._train.boosting.loop import Plan
from treelearn._train.losses.base import Floats, ScoredRows, for_tuning

# A probe stops once it has gone past its best round by this many rounds, plus this fraction.
_PATIENCE, _PATIENCE_FRACTION = 10, 0.25
# A probe runs at least this many rounds before it is abandoned for trailing another.
_MIN_COMPARED_ROUNDS = 40
# Copies make the held-out loss noisier, and the trees quicker to overfit. A probe then takes the
# earliest round whose loss is within a fraction of about `_COPY_NOISE / n_originals` of the best.
_COPY_NOISE = 5
# The weight of 1 is divided into this many equal steps for each probe.
_STEPS_PER_PROBE = 4
# Weights are drawn toward equal ones, with the force of about this many held-out rows.
_WEIGHT_PRIOR = 5


@dataclass(frozen=True, slots=True)
class Probe:
    """The number of rounds with the least held-out loss, that loss, and each fold's scores."""

    n_rounds: int
    loss: float
    scores: list[Floats]


class Prober:
    """Runs probes on as many folds as it takes to hold out `enough_held_rows`."""

    def __init__(self, factory: GrowerFactory, enough_held_rows: int) -> None:
        self.data, self.loss = for_tuning(factory.data, factory.loss)
        self.seed, self.thread_pool = factory.config.seed, factory.thread_pool
        folds = make_validation_folds(self.data, self.seed)
        self.folds = take_enough_folds(folds, enough_held_rows)
        self.n_held = sum(np.count_nonzero(fold.is_held) for fold in self.folds)
        self.tolerance = 0.0
        if self.data.groups is None and (originals := find_originals(self.data)) is not None:
            self.tolerance = _COPY_NOISE * (1 / len(np.unique(originals)) - 1 / len(originals))

    def probe(self, plan: Plan, label: str | None, to_beat: float = np.inf) -> Probe:
        """Find the best round. Give up early if the recent progress would not reach `to_beat`."""
        rows = self._start_folds()
        runs = [boost_fold(plan, each, fold_seed(self.seed, at)) for at, each in enumerate(rows)]
        losses = map(sum, zip(*runs, strict=True))
        best_losses, n_best = [next(losses)], 0
        scores = [each.scores.copy() for each in rows]
        bar = tqdm(losses, label, plan.n_rounds, unit="round", leave=False, disable=not label)
        for n_rounds, loss in enumerate(bar, 1):
            if loss < best_losses[-1]:
                n_best = n_rounds
                for kept, each in zip(scores, rows, strict=True):
                    kept[:] = each.scores
            best_losses.append(best := min(best_losses[-1], loss))
            progress = best_losses[n_rounds // 2] - best
            if n_rounds >= (1 + _PATIENCE_FRACTION) * n_best + _PATIENCE or (
                n_rounds >= _MIN_COMPARED_ROUNDS and best - progress > to_beat
            ):
                break
        enough = best_losses[-1] + self.tolerance * abs(best_losses[-1])
        sufficient = (n_rounds for n_rounds, loss in enumerate(best_losses) if loss <= enough)
        return Probe(next(sufficient, n_best), best_losses[-1], scores)

    def choose_weights(self, probes: Sequence[Probe], least_gain: float) -> list[float]:
        """Return the weights under which the mean of the probes' scores has the least loss.

        The search starts from the best probe alone, and moves one step of weight at a time. If it
        does not lower the loss by the fraction `least_gain`, that probe keeps all the weight.
        """
        if (n_probes := len(probes)) == 1:
            return [1.0]
        rows = self._start_folds()
        best = int(np.argmin([probe.loss for probe in probes]))
        prior = _WEIGHT_PRIOR * n_probes * abs(probes[best].loss) / self.n_held

        def penalized_loss(steps: tuple[int, ...]) -> float:
            weights, loss = np.divide(steps, sum(steps)), 0.0
            used = np.flatnonzero(steps).tolist()
            for fold, each in enumerate(rows):
                each.scores[:] = sum(weights[at] * probes[at].scores[fold] for at in used)
                loss += each.update()
            return loss + prior * float(np.square(weights).sum())

        alone = tuple(_STEPS_PER_PROBE * n_probes * (at == best) for at in range(n_probes))
        steps, tried = alone, dict[tuple[int, ...], float]()
        while steps not in tried or min(tried.values()) < tried[steps]:
            steps = min(tried, key=tried.__getitem__, default=steps)
            for giver, taker in [(best, best), *permutations(range(n_probes), 2)]:
                moved = tuple(n - (at == giver) + (at == taker) for at, n in enumerate(steps))
                if moved[giver] >= 0 and moved not in tried:
                    tried[moved] = penalized_loss(moved)
        if tried[alone] - tried[steps] < least_gain * abs(probes[best].loss):
            steps = alone
        # A member of a single step is not worth its rounds.
        kept = [n if n > 1 else 0 for n in steps]
        return [n / sum(kept) for n in kept]

    def _start_folds(self) -> list[ScoredRows]:
        return [start_fold(self.data, self.loss, fold, self.thread_pool) for fold in self.folds]
