"""Probe members by quick cross-validated fits, and find the best weights for their average.

A *probe* boosts one member in each fold at a high learning rate, until the held-out loss stops
falling. It keeps each fold's raw scores from its best round, so that any weighted mean of several
members can be scored without boosting again.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, permutations, repeat, zip_longest

import numpy as np
from tqdm.auto import tqdm

from treelearn._data.sampling.duplicates import find_originals
from treelearn._data.sampling.folds import make_validation_folds, take_enough_folds
from treelearn._runtime.side_by_side import SideBySide
from treelearn._train.boosting.cross_validation import boost_fold, fold_seed, start_fold
from treelearn._train.boosting.growers import GrowerFactory
from treelearn._train.boosting.loop import Plan
from treelearn._train.losses.base import Floats, ScoredRows, for_tuning

# A probe stops once it has gone past its best round by this many rounds, plus this fraction.
_PATIENCE, _PATIENCE_FRACTION = 10, 0.25
# Folds that run side by side are this many rounds ahead of the rule that stops them, at most.
_BATCH_ROUNDS = 12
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
    scores: Sequence[Floats]


class Prober:
    """Runs probes on as many folds as it takes to hold out `enough_held_rows`.

    With more than one of `n_threads`, the folds of all the current probes run side by side.
    """

    def __init__(self, factory: GrowerFactory, enough_held_rows: int, n_threads: int = 1) -> None:
        self.data, self.loss = for_tuning(factory.data, factory.loss)
        self.seed, self.thread_pool = factory.config.seed, factory.thread_pool
        self.group = SideBySide(n_threads, _BATCH_ROUNDS)
        folds = make_validation_folds(self.data, self.seed)
        self.folds = take_enough_folds(folds, enough_held_rows)
        self.n_held = sum(np.count_nonzero(fold.is_held) for fold in self.folds)
        self.tolerance = 0.0
        if self.data.groups is None and (originals := find_originals(self.data)) is not None:
            self.tolerance = _COPY_NOISE * (1 / len(np.unique(originals)) - 1 / len(originals))

    def probe(
        self, plans: Iterator[Plan], label: str | None, to_beat: float = np.inf
    ) -> Iterator[Probe | None]:
        """Yield None after each round, so that `finish` can interleave probes, and then the result.

        `plans` are alike, but have growers of their own. The probe gives up early if its recent
        progress would not reach the loss `to_beat`.
        """
        plan, rows = next(plans), self._start_folds()
        plans = chain([plan], plans if self.group.n_threads > 1 else repeat(plan))
        runs = [self.group.add(self._boost(next(plans), each, at)) for at, each in enumerate(rows)]
        # Every probe adds its folds to the group before any of them starts to run.
        yield None
        rounds = (zip(*results, strict=True) for results in zip(*runs, strict=True))
        losses, scores = next(rounds)
        best_losses, n_best = [sum(losses)], 0
        with tqdm(
            rounds, label, plan.n_rounds, unit="round", leave=False, disable=not label
        ) as bar:
            for n_rounds, (losses, latest_scores) in enumerate(bar, 1):
                if sum(losses) < best_losses[-1]:
                    n_best, scores = n_rounds, latest_scores
                best_losses.append(best := min(best_losses[-1], sum(losses)))
                progress = best_losses[n_rounds // 2] - best
                if n_rounds >= (1 + _PATIENCE_FRACTION) * n_best + _PATIENCE or (
                    n_rounds >= _MIN_COMPARED_ROUNDS and best - progress > to_beat
                ):
                    break
                yield None
        for run in runs:
            run.close()
        enough = best_losses[-1] + self.tolerance * abs(best_losses[-1])
        sufficient = (n_rounds for n_rounds, loss in enumerate(best_losses) if loss <= enough)
        yield Probe(next(sufficient, n_best), best_losses[-1], scores)

    def finish(self, probes: Iterable[Iterator[Probe | None]]) -> list[Probe]:
        """Run probes to their ends. On several threads, they advance together."""
        if self.group.n_threads > 1:
            probes = map(iter, zip(*zip_longest(*probes), strict=True))
        return [next(filter(None, results)) for results in probes]

    def _boost(self, plan: Plan, rows: ScoredRows, fold: int) -> Iterator[tuple[float, Floats]]:
        for loss in boost_fold(plan, rows, fold_seed(self.seed, fold)):
            yield loss, rows.scores.copy()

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
