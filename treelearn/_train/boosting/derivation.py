"""Connect the code that derives columns to a booster's parameters, and fit its pilot model."""

from dataclasses import replace
from functools import partial

import numpy as np

from treelearn import _settings
from treelearn._data.training import TrainingData
from treelearn._model.forest import Forest
from treelearn._train.boosting.growers import GrowerFactory
from treelearn._train.boosting.loop import Plan, boost
from treelearn._train.boosting.presets import PILOT_TREE
from treelearn._train.features.derived_features import DerivedFeatures
from treelearn._train.features.selection import DERIVERS, DerivationInput, choose_ordered
from treelearn._train.losses.base import Floats, ScoredRows

_PILOT_ROUNDS, _PILOT_RATE, _PILOT_BINS = 20, 0.25, 63


def start_derivation(factory: GrowerFactory) -> DerivationInput:
    """Return what may be derived from the factory's table, with a pilot model to guide it."""
    config, data = factory.config, factory.data
    directions = _settings.read_directions(config.monotonic_cst, data.schema)
    is_monotonic = np.zeros(data.schema.n_columns, bool) if directions is None else directions != 0
    # A column has been read as free text only if the parameters ask for its words.
    allowed = [kind for kind in DERIVERS if config.derives(kind) or kind == "text"]
    if config.categorical_method == "ordered":
        factory = replace(factory, unused=choose_ordered("ordered", data, factory.loss.n_scores))
    return DerivationInput(
        data=data,
        loss=factory.loss,
        seed=config.seed,
        categorical_method=config.categorical_method,
        allowed=allowed,
        is_monotonic=is_monotonic,
        is_unconstrained=~is_monotonic & (config.interaction_cst is None),
        fit_pilot=partial(_fit_pilot, factory),
        n_threads=factory.thread_pool.size if factory.loss.is_thread_safe else 1,
    )


def _fit_pilot(
    factory: GrowerFactory, data: TrainingData, features: DerivedFeatures
) -> tuple[ScoredRows, Floats]:
    """Fit a quick model. Return its scored rows, and each column's fraction of its gain."""
    factory, loss = replace(factory, data=data, features=features), factory.loss
    tree = replace(PILOT_TREE, l2_regularization=loss.hessian_unit, min_child_weight=0)
    growers = factory.make_growers(factory.bin(tree, _PILOT_BINS), [tree], _PILOT_RATE)
    rows = ScoredRows.from_base(data, loss, factory.thread_pool)
    rows.update()
    forest = Forest.concatenate(boost(Plan(growers, _PILOT_ROUNDS), rows, lambda index: index))
    return rows, forest.gain_fractions(data.schema.n_columns + len(features.columns))
