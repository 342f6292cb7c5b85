"""The trees that HistGBDT grows where its parameters leave the choice to it."""

import math
from dataclasses import replace
from numbers import Integral

import numpy as np

from treelearn._data.heavy_rows import discount_heavy_rows
from treelearn._data.training import TrainingData
from treelearn._train.boosting.config import BoostingConfig, TreeParams
from treelearn._train.boosting.row_sampling import RowSampler
from treelearn._train.losses.base import Loss


def _oblivious(depth: int, l2: float, max_features: float) -> TreeParams:
    return TreeParams("oblivious", depth, None, 1, l2, max_features)


def _leafwise(n_leaves: int, leaf_size: int, l2: float, max_features: float) -> TreeParams:
    return TreeParams("leafwise", None, n_leaves, leaf_size, l2, max_features)


#: The rounds of a member take the trees of its preset in turn. The keys are stored in models.
PRESETS = {
    "smooth": (_oblivious(6, 1, 0.4),),
    "usual": (_oblivious(6, 1, 0.4), _oblivious(6, 1, 0.4), _leafwise(16, 5, 3, 0.3)),
    "deep": (_oblivious(8, 1, 0.4), _leafwise(127, 5, 1, 0.3)),
    "mixed": (_oblivious(6, 1, 0.4), _leafwise(31, 10, 1, 0.3)),
    "random": (_oblivious(6, 1, 0.15),),
    "forest": (_leafwise(64, 2, 1, 0.2),),
}
# The rounds of these presets draw only a fraction of the rows, however small the table.
_SUBSAMPLES = {"forest": 0.5}
# In a large table, a round draws about this many rows. It draws at least the first of these
# fractions, and all the rows if it would draw more than the second.
_N_DRAWN_ROWS, _MIN_FRACTION, _MAX_FRACTION = 50_000, 0.05, 0.5
# Deep trees draw more rows by the first factor. So do all trees, by the second, if a column has
# more than this many categories, since a split of rare categories would fit the sample's noise.
_DEEP_FACTOR, _CATEGORIES_FACTOR, _FEW_CATEGORIES = 2, 4, 32
PILOT_TREE = _leafwise(16, 20, 1, 1.0)
_PLAIN_LEAVES, _PLAIN_DEPTH, _MAX_OBLIVIOUS_DEPTH = 31, 6, 16
# A leaf of a plain tree has this many rows, unless the table would then have too few leaves.
_PLAIN_LEAF_SIZE, _FEWEST_LEAVES = 20, 20
# An oblivious tree reads every column at every leaf, which is too slow in a wider table.
_MAX_OBLIVIOUS_COLUMNS = 1000
# The trees of a preset grow as deep as the user allows, up to this depth.
_MAX_PRESET_DEPTH = 10
# In a narrow table, a preset draws about this many of the table's own columns, up to this fraction.
# A time series needs more, because its date, weekday and season matter together.
_MIN_DRAWN_COLUMNS, _MIN_TIME_SERIES_COLUMNS, _MAX_DRAWN_FRACTION = 3, 6, 0.7
# Under a quantile loss, a tuned leaf is large enough to have this many rows beyond its quantile.
_TAIL_ROWS = 2


def choose_trees(
    preset: str | None, given: TreeParams, data: TrainingData, loss: Loss
) -> list[TreeParams]:
    """Return a preset's trees, or the plain tree, with each given parameter that is not "auto"."""
    size, policy = discount_heavy_rows(data).total_size / _FEWEST_LEAVES, given.grow_policy
    if preset is None:
        trees = [_leafwise(_PLAIN_LEAVES, max(min(_PLAIN_LEAF_SIZE, int(size)), 1), 0, 1.0)]
        trees = [_oblivious(_PLAIN_DEPTH, 0, 1.0)] if policy == "oblivious" else trees
    elif policy == "auto" and data.schema.n_columns <= _MAX_OBLIVIOUS_COLUMNS:
        trees = list(PRESETS[preset])
    else:
        trees = [PRESETS[preset][0 if policy == "oblivious" else -1]]
    if preset and given.min_samples_leaf == "auto":
        trees = [_enlarge_leaves(tree, loss, size) for tree in trees]
    if preset:
        n_drawn = _MIN_TIME_SERIES_COLUMNS if data.is_time_series else _MIN_DRAWN_COLUMNS
        least = min(n_drawn / data.schema.n_columns, _MAX_DRAWN_FRACTION)
        trees = [replace(t, max_features=max(t.max_features, round(least, 2))) for t in trees]
    if preset and data.groups is not None and not loss.has_queries:
        # A group is one observation of its own effect, however many rows it has.
        n_rows = data.table.n_rows / len(np.unique(data.groups))
        trees = [replace(t, l2_regularization=t.l2_regularization * n_rows) for t in trees]
    if preset and isinstance(given.max_depth, Integral):
        n_leaves = 2 ** min(int(given.max_depth), _MAX_PRESET_DEPTH)
        trees = [replace(t, max_leaf_nodes=t.max_leaf_nodes and n_leaves) for t in trees]
    return [_override(tree, given, loss.hessian_unit) for tree in trees]


def choose_sampler(
    preset: str | None, config: BoostingConfig, data: TrainingData, loss: Loss
) -> RowSampler:
    """Return the sampler of the parameters, or that of a preset if they ask for none."""
    sampler = config.sampler
    if preset is None or sampler.fraction < 1:
        return sampler
    if preset in _SUBSAMPLES:
        return replace(sampler, fraction=_SUBSAMPLES[preset])
    factor = _DEEP_FACTOR if preset == "deep" else 1
    factor *= _CATEGORIES_FACTOR if data.schema.n_categories.max() > _FEW_CATEGORIES else 1
    fraction = factor * max(_N_DRAWN_ROWS / data.table.n_rows, _MIN_FRACTION)
    # Queries and leaf quantiles take most of a round's time, and a sample would save none of that.
    is_worthwhile = not loss.has_queries and loss.leaf_quantile(0) is None
    if config.subsample == "auto" and fraction < _MAX_FRACTION and is_worthwhile:
        return RowSampler(fraction, config.sampling_method != "uniform", refits_leaves=True)
    return sampler


def _enlarge_leaves(tree: TreeParams, loss: Loss, max_size: float) -> TreeParams:
    """Give each score that is a quantile other than the median the leaf size that it needs."""
    quantiles = (loss.leaf_quantile(score) or 0.5 for score in range(loss.n_scores))
    tails = [min(quantile, 1 - quantile) for quantile in quantiles]
    needed = [int(min(_TAIL_ROWS / tail, max_size)) if tail < 0.5 else 0 for tail in tails]
    sizes = tuple(max(tree.min_samples_leaf, each) for each in needed)
    return replace(tree, min_samples_leaf=max(sizes), leaf_sizes=sizes * (len(set(sizes)) > 1))


def _override(tree: TreeParams, given: TreeParams, hessian_unit: float) -> TreeParams:
    """Scale a tree's penalties to the loss, and then override it with the user's parameters."""
    fixed = {name: value for name, value in given.to_dict().items() if value != "auto"}
    tree = replace(
        tree,
        l2_regularization=tree.l2_regularization * hessian_unit,
        min_child_weight=tree.min_child_weight * hessian_unit,
    )
    preset_depth, tree = tree.max_depth, replace(tree, **fixed)
    if tree.grow_policy != "oblivious":
        return tree
    # An oblivious tree doubles its leaves at each depth, so the strictest limit sets its depth.
    limits = [fixed.get("max_depth"), tree.max_leaf_nodes and int(math.log2(tree.max_leaf_nodes))]
    if "grow_policy" not in fixed:
        limits.append(_MAX_PRESET_DEPTH if any(limits) else preset_depth)
    elif not (any(limits) or "max_depth" in fixed):
        limits.append(preset_depth)
    return replace(tree, max_depth=min(filter(None, limits), default=_MAX_OBLIVIOUS_DEPTH))
