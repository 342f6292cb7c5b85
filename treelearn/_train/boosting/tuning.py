"""Choose a preset, a learning rate and a number of rounds by cross-validation.

Each preset gets a *probe*: a quick cross-validated fit at a high learning rate. The best number of
rounds times the learning rate is about the same at any rate, so the probe tells the final fit how
many rounds it needs at a lower one.

Held-out rows stay in the binned table, as rows that are never drawn. One table therefore serves all
folds, and the trees of a probe are never kept or traversed.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

from treelearn._data.heavy_rows import clip_sizes
from treelearn._data.sampling.duplicates import find_originals
from treelearn._data.sampling.splitting import Folds, split_rows
from treelearn._data.training import TrainingData
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.boosting.callbacks import LossHistory
from treelearn._train.boosting.config import BoostingConfig
from treelearn._train.boosting.growers import GrowerFactory
from treelearn._train.boosting.loop import Grower, Plan, boost
from treelearn._train.boosting.presets import choose_trees
from treelearn._train.boosting.row_sampling import FoldSampler
from treelearn._train.hist.bins import BinnedTable
from treelearn._train.losses.base import Loss, ScoredRows

_PROBE_RATE, _MAX_PROBE_ROUNDS = 0.2, 400
_LEAST_RATE, MAX_TUNED_ROUNDS = 0.025, 1000
# The final fit has all the rows and takes smaller steps, so it can go further than a probe.
_FINAL_ROUNDS_FACTOR = 1.25
# In a small table the time goes to scanning bins and not to summing rows, so probes use fewer bins.
_ROWS_PER_PROBE_BIN, _MIN_PROBE_BINS = 40, 31
# Deep trees are probed on a table of this many rows, if the usual trees needed this many rounds.
_MIN_DEEP_ROWS, _MIN_DEEP_ROUNDS = 5000, 100
_MAX_SMOOTH_ROWS = 5000

_N_FOLDS = 5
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
        # One very heavy row would otherwise decide the held-out loss alone.
        self.held_weights = clip_sizes(data).weights
        originals, n_rows = find_originals(data), data.table.n_rows
        self.held_masks = _make_folds(self.data, originals, config.seed)
        n_groups = n_rows if originals is None else len(np.unique(originals))
        self.tolerance = _GROUP_NOISE * (1 / n_groups - 1 / n_rows)

    def probe(
        self,
        growers: Sequence[Grower],
        max_rounds: int,
        label: str | None,
        to_beat: ProbeResult | None = None,
    ) -> ProbeResult:
        """Find the best round. Give up early if the recent progress would not beat `to_beat`."""
        plan = Plan(growers, max_rounds)
        folds = [self._run_fold(fold, plan) for fold in range(len(self.held_masks))]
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

    def _run_fold(self, fold: int, plan: Plan) -> Iterator[float]:
        """Yield the loss on one fold's held-out rows, before the first round and after each."""
        is_held, weights = self.held_masks[fold], self.held_weights
        rows = ScoredRows.from_base(self.data, self.loss, self.thread_pool)
        rows.y = replace(rows.y, weights=np.where(is_held, 1.0 if weights is None else weights, 0))
        plan = replace(plan, sampler=FoldSampler(self.config.sampler, is_held.view(np.uint8)))
        history, seed = LossHistory(rows.update()), self.config.seed << 32 | (fold + 1) << 28
        yield history.losses[0]
        for _ in boost(plan, rows, lambda index: seed | index + 1, [history]):
            yield history.losses[-1]


def _make_folds(
    data: TrainingData, originals: NDArray[np.intp] | None, seed: int
) -> list[NDArray[np.bool_]]:
    """Mark each fold's held-out rows. Folds have similar targets, and keep copies together."""
    n_rows, strata = data.table.n_rows, data.targets[:, 0]
    splits = split_rows(n_rows, Folds(_N_FOLDS), seed, strata=strata, groups=originals)
    masks = [np.bincount(held, minlength=n_rows) > 0 for _, held in splits]
    n_used = min(_N_FOLDS, -(-_N_FOLDS * _ENOUGH_HELD_ROWS // n_rows))
    # Rows are assigned in order of their targets, so the middle fold is the most typical one.
    return [masks[(fold + _N_FOLDS // 2) % _N_FOLDS] for fold in range(n_used)]
