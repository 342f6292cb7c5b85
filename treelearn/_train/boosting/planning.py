"""Resolve a booster's configuration into a plan, tuning the parameters that are "auto"."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from treelearn import _settings
from treelearn._data.sampling.duplicates import with_copies_grouped
from treelearn._data.training import TrainingData
from treelearn._model.features.derived import DerivedColumns
from treelearn._model.features.lookups import Lookup
from treelearn._model.forest import Forest
from treelearn._model.model import Model
from treelearn._model.nodes import ForestBuilder
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.boosting.config import BoostingConfig, TreeParams
from treelearn._train.boosting.growers import GrowerFactory
from treelearn._train.boosting.loop import Plan, boost
from treelearn._train.boosting.presets import PILOT_TREE, choose_trees
from treelearn._train.boosting.tuning import tune
from treelearn._train.features.derived_features import DerivedFeatures
from treelearn._train.features.ordered_statistics import resume_features
from treelearn._train.features.selection import DerivationInput, choose_ordered, derive_features
from treelearn._train.features.text import derive_words
from treelearn._train.losses.base import Floats, Loss, ScoredRows

# Plain boosting, in which nothing is tuned, has these settings.
PLAIN_ROUNDS, PLAIN_RATE, PLAIN_PATIENCE = 100, 0.1, 10
MIN_TUNED_ROWS, _TUNED_PATIENCE = 100, 100
_PILOT_ROUNDS, _PILOT_RATE, _PILOT_BINS = 20, 0.25, 63


@dataclass(frozen=True, slots=True, kw_only=True)
class Choices:
    """What the planner chose for HistGBDT. The estimator keeps it for users and warm starts."""

    #: This is a key of `presets.PRESETS`, or None for plain boosting.
    preset: str | None
    trees: Sequence[TreeParams]
    learning_rate: float
    n_rounds: int
    has_vector_leaves: bool = False
    #: New trees use this many of the last entries of `Model.derived`.
    n_active_derived: int = 0
    #: Each entry names the source columns of one lookup that new trees use.
    ordered: Sequence[list[Any]] = ()

    def to_settings(self) -> dict[str, Any]:
        """Return the estimator's ``settings_``."""
        return {
            "n_estimators": self.n_rounds,
            "learning_rate": self.learning_rate,
            "trees": [tree.to_dict() for tree in self.trees],
            "vector_leaves": self.has_vector_leaves,
            "ordered": list(self.ordered),
        }


@dataclass(frozen=True, slots=True)
class ResumeState:
    """What a warm start continues from. Only HistGBDT has the fields after `model`."""

    model: Model
    preset: str | None = None
    learning_rate: float = PLAIN_RATE
    has_vector_leaves: bool = False
    n_active_derived: int = 0


@dataclass(frozen=True, slots=True)
class FitPlan:
    """The plan of the final fit, with the model that it extends."""

    plan: Plan
    #: The model has its derived columns, and the trees of any earlier fit.
    model: Model
    choices: Choices | None
    #: Early stopping waits this many rounds if ``n_iter_no_change`` is "auto".
    patience: int = PLAIN_PATIENCE


def plan_boosting(
    config: BoostingConfig,
    data: TrainingData,
    loss: Loss,
    resume: ResumeState | None,
    thread_pool: ThreadPool,
    *,
    has_validation: bool,
) -> tuple[FitPlan, ScoredRows]:
    """Return the plan of the final fit, and the training rows with the initial model's scores."""
    if config.n_estimators == "auto" and not resume:
        # Both the tuning and the derived columns need to know the copies.
        data = with_copies_grouped(data)
    factory = GrowerFactory(config, data, loss, thread_pool)
    if config.is_exact:
        table, choices = factory.bin(config.tree, None), None
        growers = factory.make_growers(table, [config.tree], config.learning_rate)
        plan = Plan(growers, config.n_estimators)
    else:
        factory = _resume_features(factory, resume) if resume else _derive_features(factory)
        plan, choices = _plan_histogram_rounds(factory, resume, has_validation)
    n_values = loss.n_scores if choices and choices.has_vector_leaves else 1
    model = resume.model if resume else make_empty_model(data, loss, n_values)
    model = replace(model, derived=factory.features.definitions)
    plan = replace(plan, sampler=config.sampler, first_round=count_rounds(model))
    patience = _TUNED_PATIENCE if choices and choices.preset else PLAIN_PATIENCE
    data = factory.features.append_to(data)
    rows = ScoredRows.from_model(model.with_derived_inputs(), data, loss, thread_pool)
    return FitPlan(plan, model, choices, patience), rows


def make_empty_model(data: TrainingData, loss: Loss, n_values: int = 1) -> Model:
    """Return a model without trees, whose leaves will each store `n_values` values."""
    return Model(data.schema, ForestBuilder(n_values).to_forest(), loss.base, loss.link)


def count_rounds(model: Model) -> int:
    return model.forest.n_trees // model.trees_per_round


def _plan_histogram_rounds(
    factory: GrowerFactory, resume: ResumeState | None, has_validation: bool
) -> tuple[Plan, Choices]:
    """Choose HistGBDT's trees, learning rate and rounds: as before, by tuning, or plainly."""
    config, data, loss = factory.config, factory.data, factory.loss
    tunes = not resume and config.n_estimators == "auto" and data.table.n_rows >= MIN_TUNED_ROWS
    if resume:
        preset, rate, n_rounds = resume.preset, resume.learning_rate, count_rounds(resume.model)
    else:
        preset, rate, n_rounds = "usual" if tunes else None, PLAIN_RATE, PLAIN_ROUNDS
    if preset and config.tree.grow_policy == "auto":
        factory = factory.for_tuned_trees()
    if resume:
        factory = replace(factory, has_vector_leaves=resume.has_vector_leaves)
    rate = rate if config.learning_rate == "auto" else config.learning_rate
    n_rounds = n_rounds if config.n_estimators == "auto" else config.n_estimators
    table = factory.bin(choose_trees(preset, config.tree, data, loss)[-1], config.max_bins)
    if tunes:
        preset, rate, n_rounds = tune(factory, table)
        # The validation rows may ask for more rounds than cross-validation did.
        n_rounds *= 2 if has_validation and config.early_stopping else 1
    trees, derived = choose_trees(preset, config.tree, data, loss), factory.features.definitions
    n_active = resume.n_active_derived if resume else len(derived)
    return Plan(factory.make_growers(table, trees, rate), n_rounds), Choices(
        preset=preset,
        trees=trees,
        learning_rate=rate,
        n_rounds=n_rounds,
        has_vector_leaves=factory.has_vector_leaves,
        n_active_derived=n_active,
        ordered=_list_lookup_columns(derived[len(derived) - n_active :], data.schema.names),
    )


def _derive_features(factory: GrowerFactory) -> GrowerFactory:
    """Return the factory with the derived columns of a new model."""
    config, data = factory.config, factory.data
    ordered = choose_ordered(config.categorical_method, data, factory.loss.n_scores)
    factory = replace(factory, unused=ordered if config.categorical_method == "ordered" else [])
    directions = _settings.read_directions(config.monotonic_cst, data.schema)
    is_monotonic = np.zeros(data.schema.n_columns, bool) if directions is None else directions != 0
    is_free = ~is_monotonic & (config.interaction_cst is None)
    fit_pilot = partial(_fit_pilot, factory)
    given = DerivationInput(
        data, ordered, is_free, fit_pilot, config.seed, config.derives, factory.loss, is_monotonic
    )
    return replace(factory, features=derive_features(given))


def _resume_features(factory: GrowerFactory, resume: ResumeState) -> GrowerFactory:
    """Return the factory with the derived columns of the model that a warm start continues."""
    config, data, first = factory.config, factory.data, factory.data.schema.n_columns
    words = derive_words(data, factory.loss, config.seed, partial(_fit_pilot, factory))
    features, n_retired = resume_features(
        data, resume.model.derived, resume.n_active_derived, config.seed, words
    )
    unused = list(range(first, first + n_retired))
    if config.categorical_method == "ordered":
        encoded = _list_lookup_columns(features.definitions, None)
        ordered = choose_ordered("ordered", data, factory.loss.n_scores)
        unused = [column for column in ordered if [column] in encoded] + unused
    return replace(factory, features=features, unused=unused)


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


def _list_lookup_columns(
    derived: Sequence[DerivedColumns], names: Sequence[str] | None
) -> list[list[Any]]:
    """Return the columns of each lookup, by name if there are names and otherwise by position."""
    lookups = (each for each in derived if isinstance(each, Lookup))
    return [[names[at] if names else at for at in lookup.sources] for lookup in lookups]
