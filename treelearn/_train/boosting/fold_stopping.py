"""Stop early on the folds of ``cv``, for a booster whose number of rounds is not tuned.

Each fold is fitted and stopped as if its held-out rows were ``X_val``. The final fit then takes all
the rows, and runs for the number of rounds at which the folds' mean score was best.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from treelearn._data.sampling.folds import make_validation_folds, take_sides
from treelearn._data.training import TrainingData
from treelearn._train.boosting.config import BoostingConfig
from treelearn._train.boosting.planning import FitPlan
from treelearn._train.boosting.training import BoostingResult
from treelearn._train.losses.base import Loss


def stops_on_folds(
    config: BoostingConfig, data: TrainingData, *, has_validation: bool, has_scorer: bool
) -> bool:
    """Return whether ``cv`` decides when to stop. Refuse parameters that would have no use."""
    if data.splits is None:
        return False
    if config.early_stopping and not has_validation:
        is_tuned = config.is_tuned and data.table.n_rows >= Loss.min_tuned_rows
        if is_tuned and has_scorer:
            raise ValueError(
                "Tuning compares losses on the splits of cv, and would not use scoring. Give "
                "X_val, or a number in n_estimators, to stop on scoring. Or set scoring='loss'."
            )
        return not is_tuned
    if config.is_exact:
        reason = "X_val takes its place" if has_validation else "early_stopping is False"
        raise ValueError(f"GBDT uses cv only to stop early, but {reason}. Set cv=None.")
    return False


def score_folds(
    data: TrainingData, seed: int, fit: Callable[[TrainingData, TrainingData], BoostingResult]
) -> list[float]:
    """Return the folds' mean validation score before the first new round and after each.

    `fit` takes training and validation rows. A fold that has stopped keeps its last score.
    """
    curves, weights = [], []
    for fold in make_validation_folds(data, seed):
        training, held = take_sides(data, fold)
        try:
            curves.append(fit(training, held).validation_scores)
        except ValueError as error:
            n_rows = training.table.n_rows
            raise ValueError(
                f"In the split of cv that trains on {n_rows:,} rows: {error}"
            ) from None
        weights.append(held.total_size)
    length = max(map(len, curves))
    padded = [np.pad(curve, (0, length - len(curve)), "edge") for curve in curves]
    return np.average(padded, axis=0, weights=weights).tolist()


def stop_at_best(fit_plan: FitPlan, scores: list[float], tolerance: float) -> FitPlan:
    """Return the plan cut off at the first round whose score is within `tolerance` of the best."""
    known, plan = np.nan_to_num(scores, nan=-np.inf), fit_plan.plan
    n_rounds = plan.first_round + int(np.argmax(known >= known.max() - tolerance))
    # A model always has at least one round, even if that round did not help.
    return replace(fit_plan, plan=replace(plan, n_rounds=max(n_rounds, 1)))
