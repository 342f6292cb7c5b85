"""Shift predicted quantiles, so that the right fraction of new rows falls below each.

Trees fit the noise in their own rows, so their quantiles lie too close together for new ones. The
rounds of the final fit are therefore run again in some folds, and each quantile is shifted by the
constant that is right for the held-out rows. This is conformalised quantile regression (Romano et
al., 2019), with cross-validation in place of a calibration set.
"""

import copy
from collections import deque
from dataclasses import replace
from functools import partial

import numpy as np
from tqdm.auto import tqdm

from treelearn._data.heavy_rows import clip_sizes
from treelearn._data.sampling.folds import Fold, make_validation_folds, take_enough_folds
from treelearn._data.sampling.splitting import Rows
from treelearn._model.model import Model
from treelearn._train.boosting.config import BoostingConfig
from treelearn._train.boosting.cross_validation import boost_fold, fold_seed, start_fold
from treelearn._train.boosting.loop import Plan
from treelearn._train.boosting.planning import FitPlan, count_rounds
from treelearn._train.losses.base import Floats, Loss, ScoredRows
from treelearn._train.quantiles import weighted_quantile

# Folds are added until they hold out this many rows. The first number gives the coverage of a 90%
# interval a standard error of half a percent.
_ENOUGH_HELD_ROWS, _ENOUGH_FAST_HELD_ROWS = 4000, 1000
# Shifting quantiles changes which of them cross, so the shifts are refined this many times.
_N_REFINEMENTS = 5


def needs_calibration(config: BoostingConfig, fit_plan: FitPlan) -> bool:
    """Return whether a fit predicts quantiles, and is neither plain boosting nor GBDT."""
    choices = fit_plan.choices
    return config.loss_params.loss == "quantile" and bool(choices and choices.preset is not None)


def calibrate(
    config: BoostingConfig, fit_plan: FitPlan, rows: ScoredRows, model: Model, earlier: Floats
) -> Model:
    """Return the model with a shifted `base`, given the plan and the rows that trained it.

    The folds of a warm start see only its own rows, which may be few. Their shifts therefore count
    only by the fraction of all the training that is new. The rest goes to the `earlier` base,
    corrected by what the new rounds do to held-out rows.
    """
    data, (held, scores) = rows.data, predict_out_of_fold(config, fit_plan, rows, model)
    sizes = clip_sizes(data).sizes_or_ones()
    find = partial(find_shifts, targets=data.targets[held], sizes=sizes[held], loss=rows.loss)
    base = model.base + find(scores)
    if fit_plan.plan.first_round:
        before = fit_plan.model.with_derived_inputs().predict_raw(data.table, config.n_jobs)
        after = predict_out_of_fold(config, fit_plan, rows, model, start=before)[1]
        continued = earlier + find(after) - find(before[held])
        old_fraction = list_tree_weights(fit_plan.model).sum() / list_tree_weights(model).sum()
        base += old_fraction * (continued - base)
    return replace(model, base=base)


def list_tree_weights(model: Model) -> Floats:
    """Return the total weight of the rows that each tree was grown on."""
    return model.forest.weight[model.forest.roots()[:-1]]


def predict_out_of_fold(
    config: BoostingConfig,
    fit_plan: FitPlan,
    rows: ScoredRows,
    model: Model,
    rows_per_event: float = 1,
    start: Floats | None = None,
) -> tuple[Rows, Floats]:
    """Run the model's rounds again in some folds. Return the held-out rows and their raw scores.

    Where only events are informative, `rows_per_event` times as many rows are held out.
    Given the raw scores at the `start` of a warm start, only its new rounds are run.
    """
    first_round = 0 if start is None else fit_plan.plan.first_round
    plan = replace(fit_plan.plan, first_round=first_round, n_rounds=count_rounds(model))
    enough = _ENOUGH_FAST_HELD_ROWS if config.effort == "fast" else _ENOUGH_HELD_ROWS
    folds = make_validation_folds(rows.data, config.seed)
    folds = take_enough_folds(folds, rows_per_event * enough)
    bar = tqdm(folds, "Calibrating", unit="fold", leave=False, disable=not config.progress_label)
    scores = np.concatenate(
        [
            _predict_fold(plan, rows, each, fold_seed(config.seed, at), start)
            for at, each in enumerate(bar)
        ]
    )
    return np.concatenate([np.flatnonzero(fold.is_held) for fold in folds]), scores


def find_shifts(scores: Floats, targets: Floats, sizes: Floats, loss: Loss) -> Floats:
    """Return the amount to add to each raw score, for it to be its quantile of held-out targets."""
    # A new row falls below the k-th lowest of n rows with the probability k / (n + 1).
    quantiles = np.array([loss.leaf_quantile(at) for at in range(loss.n_scores)], float)
    n_rows = max(float(sizes.sum()), 2)
    quantiles = ((quantiles * (n_rows + 1) - 1) / (n_rows - 1)).clip(0, 1)
    shifts = np.zeros(loss.n_scores)
    for _ in range(_N_REFINEMENTS):
        residuals = targets - loss.link.apply(scores + shifts)
        pairs = zip(residuals.T, quantiles, strict=True)
        shifts += [weighted_quantile(column, sizes, quantile) for column, quantile in pairs]
    return shifts


def _predict_fold(
    plan: Plan, rows: ScoredRows, fold: Fold, seed: int, start: Floats | None
) -> Floats:
    """Boost on the training rows of a fold, and return the raw scores of its held-out rows."""
    data, loss = rows.data, copy.copy(rows.loss)
    # A start from all the rows would tell the fold about its held-out ones, or about the future.
    loss.base = loss.initial_scores(data.take(np.flatnonzero(fold.is_training)).y)
    fold_rows = start_fold(data, loss, fold, rows.thread_pool)
    if start is not None:
        fold_rows.scores[:] = start.T
    deque(boost_fold(plan, fold_rows, seed), maxlen=0)
    return fold_rows.scores.T[fold.is_held]
