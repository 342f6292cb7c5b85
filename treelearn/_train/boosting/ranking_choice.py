"""Choose a ranker's loss by the NDCG of quick cross-validated fits.

The squared error ranks best where queries are few or labels are noisy, and LambdaMART where
relevant rows are rare and can be told apart. A held-out NDCG is noisy, so LambdaMART must win by
about a standard error.
"""

import math
from dataclasses import replace

import numpy as np

from treelearn._data.sampling.folds import Fold, make_validation_folds, take_enough_folds
from treelearn._data.training import TrainingData
from treelearn._runtime.threads import thread_pool_for
from treelearn._train.boosting.config import BoostingConfig, TreeParams
from treelearn._train.boosting.cross_validation import boost_fold, fold_seed, start_fold
from treelearn._train.boosting.growers import GrowerFactory
from treelearn._train.boosting.loop import Plan
from treelearn._train.losses.ranking import LambdaMart, QuerySquaredError

_TREE = TreeParams("leafwise", None, 16, 20, 0, 0.5, 0)
_N_ROUNDS, _RATE, _N_BINS = 60, 0.2, 63
# A fit is judged by its best mean over this many rounds in a row.
_N_AVERAGED_ROUNDS = 10
# Only as many folds are used as it takes to hold out this many rows.
_ENOUGH_HELD_ROWS = 20_000
# The NDCGs that two good models reach on one query differ with about this standard deviation.
_QUERY_DEVIATION = 0.1


def choose_ranking_loss(config: BoostingConfig, data: TrainingData, cutoff: int) -> str:
    """Return "squared_error" or "lambdamart", for the NDCG of the first `cutoff` ranks."""
    assert data.groups is not None
    folds = take_enough_folds(make_validation_folds(data, config.seed), _ENOUGH_HELD_ROWS)
    is_scored = np.any([fold.is_held for fold in folds], axis=0) & (data.targets[:, 0] > 0)
    margin = _QUERY_DEVIATION / math.sqrt(len(np.unique(data.groups[is_scored])) or 1)
    with thread_pool_for(config.n_jobs, data.table.n_cells) as thread_pool:
        by_squares, by_pairs = (
            _cross_validate(GrowerFactory(config, data, loss(data.y, cutoff), thread_pool), folds)
            for loss in (QuerySquaredError, LambdaMart)
        )
    return "lambdamart" if by_pairs > by_squares + margin else "squared_error"


def _cross_validate(factory: GrowerFactory, folds: list[Fold]) -> float:
    """Return the held-out NDCG of a quick fit, around its best round."""
    data, loss = factory.data, factory.loss
    tree = replace(_TREE, l2_regularization=loss.hessian_unit)
    plan = Plan(factory.make_growers(factory.bin(tree, _N_BINS), [tree], _RATE), _N_ROUNDS)
    losses = np.zeros(_N_ROUNDS + 1)
    for index, fold in enumerate(folds):
        rows = start_fold(data, loss, fold, factory.thread_pool)
        losses += list(boost_fold(plan, rows, fold_seed(factory.config.seed, index)))
    # A fold's loss is minus its NDCG, times the fraction of the weight that it holds out.
    held = sum(np.average(fold.is_held, weights=data.weights) for fold in folds)
    windows = np.lib.stride_tricks.sliding_window_view(losses, _N_AVERAGED_ROUNDS)
    return float(-windows.mean(axis=1).min() / held)
