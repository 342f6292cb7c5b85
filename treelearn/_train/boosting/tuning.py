"""Find how many rounds some growers need, by validation inside the training rows.

Held-out rows stay in the binned table as rows that are never drawn. So one table serves all folds
and the final fit, and the trees need not be kept or walked.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import trange

from treelearn._data.sampling.duplicates import find_originals
from treelearn._data.sampling.splitting import Folds, split_rows
from treelearn._data.training import TrainingData
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.boosting.loop import Grower
from treelearn._train.boosting.row_sampling import RowSampler
from treelearn._train.losses.losses import Loss, ScoredRows

N_FOLDS = 5
# Folds are used until they have held out this many rows.
_ENOUGH_HELD_ROWS = 4000
# Stop once the best round lies this many rounds, and this share of its own number, behind.
_PATIENCE, _PATIENCE_SHARE = 10, 0.25
_MIN_RACED_ROUNDS = 40
# A target is wild if it lies so many times the range of the others beyond them.
_TAME_SHARE, _WILD_RANGES = 0.98, 5


@dataclass(frozen=True, slots=True)
class Probe:
    n_rounds: int
    loss: float


@dataclass(frozen=True, slots=True)
class Prober:
    data: TrainingData
    loss: Loss
    sampler: RowSampler
    seed: int
    thread_pool: ThreadPool

    def tamed(self) -> Self:
        """With wild targets drawn in, since one of them would decide a squared error alone."""
        if self.loss.kernel != "squared_error":
            return self
        targets, shares = self.data.targets, [1 - _TAME_SHARE, _TAME_SHARE]
        low, high = np.quantile(targets, shares, axis=0, method="nearest")
        with np.errstate(over="ignore"):
            margin = np.where(high > low, _WILD_RANGES * (high - low), np.inf)
            data = replace(self.data, targets=targets.clip(low - margin, high + margin))
        return replace(self, data=data, loss=replace(self.loss, base=Loss.squared_error(data).base))

    def run(
        self,
        growers: Sequence[Grower],
        max_rounds: int,
        label: str | None,
        rival: Probe | None = None,
    ) -> Probe:
        """Given a rival of cheaper trees, give up where the recent pace would not overtake it."""
        folds = [(self._start(is_held), is_held.view(np.uint8)) for is_held in self._deal()]
        best = Probe(0, sum(rows.update() for rows, _ in folds))
        bests = [best.loss]
        for number in trange(
            1, max_rounds + 1, desc=label, unit="round", leave=False, disable=not label
        ):
            for fold, (rows, is_held) in enumerate(folds):
                seed = self.seed << 32 | (fold + 1) << 28 | number
                is_left_out = self.sampler.leave_out(rows, seed)
                if self.loss.leaf_quantile is not None:
                    rows.hessians *= 1 - is_held
                is_left_out = is_held if is_left_out is None else is_held | is_left_out
                growers[(number - 1) % len(growers)].grow(rows, is_left_out, seed)
            if (loss := sum(rows.update() for rows, _ in folds)) < best.loss:
                best = Probe(number, loss)
            if number >= (1 + _PATIENCE_SHARE) * best.n_rounds + _PATIENCE:
                break
            bests.append(best.loss)
            pace = bests[number // 2] - best.loss
            if rival and number >= _MIN_RACED_ROUNDS and best.loss - pace > rival.loss:
                break
        return best

    def _deal(self) -> list[NDArray[np.bool_]]:
        """Folds of like targets, with copies in the fold of their original."""
        n_rows = self.data.table.n_rows
        scheme, strata = Folds(N_FOLDS), self.data.targets[:, 0]
        splits = split_rows(
            n_rows, scheme, self.seed, strata=strata, groups=find_originals(self.data)
        )
        masks = [np.bincount(held, minlength=n_rows) > 0 for _, held in splits]
        n_used = min(N_FOLDS, -(-N_FOLDS * _ENOUGH_HELD_ROWS // n_rows))
        return [masks[(fold + N_FOLDS // 2) % N_FOLDS] for fold in range(n_used)]

    def _start(self, is_held: NDArray[np.bool_]) -> ScoredRows:
        rows = ScoredRows.at_base(self.data, self.loss, self.thread_pool)
        rows.loss_weights = np.where(
            is_held, 1.0 if self.data.weights is None else self.data.weights, 0
        )
        return rows
