"""Choose a preset, a learning rate and a number of rounds by cross-validation.

Each preset gets a *probe*: a quick cross-validated fit at a high learning rate. The best number of
rounds times the learning rate is about the same at any rate, so the probe tells the final fit how
many rounds it needs at a lower one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from tqdm.auto import tqdm

from treelearn._data.sampling.duplicates import find_originals
from treelearn._data.sampling.folds import make_validation_folds
from treelearn._data.training import TrainingData
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.boosting.config import BoostingConfig
from treelearn._train.boosting.cross_validation import boost_fold, fold_seed, start_fold
from treelearn._train.boosting.growers import GrowerFactory
from treelearn._train.boosting.loop import Grower, Plan
from treelearn._train.boosting.presets import choose_trees
from treelearn._train.hist.bins import BinnedTable
from treelearn._train.losses.base import Loss

_PROBE_RATE, _MAX_PROBE_ROUNDS = 0.2, 400
_LEAST_RATE, MAX_TUNED_ROUNDS = 0.025, 1000
# The final fit has all the rows and takes smaller steps, so it can go further than a probe.
_FINAL_ROUNDS_FACTOR = 1.25
# In a small table the time goes to scanning bins and not to summing rows, so probes use fewer bins.
_ROWS_PER_PROBE_BIN, _MIN_PROBE_BINS = 40, 31
# Deep trees are probed on a table of this many rows, if the usual trees needed this many rounds.
_MIN_DEEP_ROWS, _MIN_DEEP_ROUNDS = 5000, 100
_MAX_SMOOTH_ROWS = 5000

# A large table uses only as many of its folds as it takes to hold out this many rows.
_ENOUGH_HELD_ROWS = 4000
# A probe stops once it has gone past its best round by this many rounds, plus this fraction.
_PATIENCE, _PATIENCE_FRACTION = 10, 0.25
# A probe runs at least this many rounds before it is abandoned for trailing another.
_MIN_COMPARED_ROUNDS = 40
# Copies make the held-out loss noisier, and the trees quicker to overfit. A probe then takes the
# earliest round whose loss is within a fraction of about `_GROUP_NOISE / n_groups` of the best.
_GROUP_NOISE = 5


@dataclass(frozen=True, slots=True)
class ProbeResult:
    """The number of rounds with the least held-out loss, and that loss."""

    n_rounds: int
    loss: float


def tune(factory: GrowerFactory, table: BinnedTable) -> tuple[str, float, int]:
    """Return the best preset, with the learning rate and the number of rounds for the final fit."""
    config, data, loss, n_rows = factory.config, factory.data, factory.loss, table.n_rows
    n_bins = max(n_rows // _ROWS_PER_PROBE_BIN, _MIN_PROBE_BINS)
    if config.max_bins and n_bins < config.max_bins:
        table = factory.bin(choose_trees("usual", config.tree, data, loss)[-1], n_bins)
    tunes_rate = config.learning_rate == "auto"
    rate = _PROBE_RATE if tunes_rate else config.learning_rate
    max_rounds = _MAX_PROBE_ROUNDS if tunes_rate else 2 * MAX_TUNED_ROUNDS
    tuner = RoundsTuner(config, data, loss, factory.thread_pool)

    def probe(preset: str, to_beat: ProbeResult | None = None) -> ProbeResult:
        growers = factory.make_growers(table, choose_trees(preset, config.tree, data, loss), rate)
        label = config.progress_label and f"Trying {preset} trees"
        return tuner.probe(growers, max_rounds, label, to_beat)

    results = {"usual": probe("usual")}
    if n_rows < _MAX_SMOOTH_ROWS and config.tree.grow_policy == "auto":
        results["smooth"] = probe("smooth")
    if n_rows >= _MIN_DEEP_ROWS and results["usual"].n_rounds >= _MIN_DEEP_ROUNDS:
        results["deep"] = probe("deep", results["usual"])
    preset = min(results, key=lambda name: results[name].loss)
    n_rounds = max(results[preset].n_rounds, 1)
    if not tunes_rate:
        return preset, rate, math.ceil(_FINAL_ROUNDS_FACTOR * n_rounds)
    total_rate = _FINAL_ROUNDS_FACTOR * rate * n_rounds
    n_rounds = min(math.ceil(total_rate / _LEAST_RATE), MAX_TUNED_ROUNDS)
    return preset, round(total_rate / n_rounds, 4), n_rounds


class RoundsTuner:
    """Cross-validates the number of rounds of some growers. The folds advance together."""

    def __init__(
        self, config: BoostingConfig, data: TrainingData, loss: Loss, thread_pool: ThreadPool
    ) -> None:
        self.loss, y = loss.for_tuning(data.y)
        self.data = replace(data, targets=y.values)
        self.config, self.thread_pool = config, thread_pool
        originals, n_rows = find_originals(data), data.table.n_rows
        folds = make_validation_folds(self.data, config.seed)
        self.folds = folds[: -(-len(folds) * _ENOUGH_HELD_ROWS // n_rows)]
        n_groups = n_rows if originals is None else len(np.unique(originals))
        self.tolerance = 0 if loss.has_queries else _GROUP_NOISE * (1 / n_groups - 1 / n_rows)

    def probe(
        self,
        growers: Sequence[Grower],
        max_rounds: int,
        label: str | None,
        to_beat: ProbeResult | None = None,
    ) -> ProbeResult:
        """Find the best round. Give up early if the recent progress would not beat `to_beat`."""
        plan, seed = Plan(growers, max_rounds, self.config.sampler), self.config.seed
        rows = [start_fold(self.data, self.loss, fold, self.thread_pool) for fold in self.folds]
        folds = [boost_fold(plan, each, fold_seed(seed, at)) for at, each in enumerate(rows)]
        losses = map(sum, zip(*folds, strict=True))
        best = ProbeResult(0, next(losses))
        best_losses = [best.loss]
        bar = tqdm(losses, label, max_rounds, unit="round", leave=False, disable=not label)
        for n_rounds, loss in enumerate(bar, 1):
            best = ProbeResult(n_rounds, loss) if loss < best.loss else best
            if n_rounds >= (1 + _PATIENCE_FRACTION) * best.n_rounds + _PATIENCE:
                break
            best_losses.append(best.loss)
            progress = best_losses[n_rounds // 2] - best.loss
            if to_beat and n_rounds >= _MIN_COMPARED_ROUNDS and best.loss - progress > to_beat.loss:
                break
        enough = best.loss + self.tolerance * abs(best.loss)
        sufficient = (n_rounds for n_rounds, loss in enumerate(best_losses) if loss <= enough)
        return replace(best, n_rounds=next(sufficient, best.n_rounds))
