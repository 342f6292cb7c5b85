"""Resolve a booster's configuration into a plan, tuning the parameters that are "auto"."""

from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from treelearn._data.sampling.duplicates import with_copies_grouped
from treelearn._data.training import TrainingData
from treelearn._model.features.derived import list_derived
from treelearn._model.model import Model
from treelearn._model.nodes import ForestBuilder
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.boosting.choices import (
    Choices,
    list_kinds,
    list_lookup_columns,
    record_choices,
)
from treelearn._train.boosting.config import BoostingConfig
from treelearn._train.boosting.derivation import start_derivation
from treelearn._train.boosting.growers import GrowerFactory
from treelearn._train.boosting.loop import Plan
from treelearn._train.boosting.members import Member, MemberPlan, plan_average, read_members
from treelearn._train.boosting.tuning import plan_fast_fit, tune
from treelearn._train.features.derived_features import DerivedFeatures
from treelearn._train.features.resuming import resume_features
from treelearn._train.losses.base import Loss, ScoredRows

# Plain boosting, in which nothing is tuned, has these settings.
PLAIN_ROUNDS, PLAIN_RATE, PLAIN_PATIENCE = 100, 0.1, 10
_TUNED_PATIENCE = 100


@dataclass(frozen=True, slots=True)
class ResumeState:
    """What a warm start continues from. Only HistGBDT has the fields after `model`."""

    model: Model
    preset: str | None = None
    learning_rate: float = PLAIN_RATE
    has_vector_leaves: bool = False
    n_active_derived: int = 0
    #: These are the kinds of the derived columns.
    kinds: tuple[str, ...] = ()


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
    if config.is_tuned and not resume:
        # Both the tuning and the derived columns need to know the copies.
        data = with_copies_grouped(data)
    factory = GrowerFactory(config, data, loss, thread_pool)
    if config.is_exact:
        table, choices = factory.bin(config.tree, None), None
        growers = factory.make_growers(table, [config.tree], config.learning_rate)
        plan = Plan(growers, config.n_estimators, config.sampler)
    elif resume:
        factory, plan, choices = _plan_warm_start(factory, resume)
    else:
        factory, plan, choices = _plan_new_model(factory, has_validation)
    n_values = loss.n_scores if choices and choices.has_vector_leaves else 1
    model = resume.model if resume else make_empty_model(data, loss, n_values)
    derived = enumerate(factory.features.columns, data.schema.n_columns)
    schema = data.schema.with_missing([at for at, cells in derived if np.isnan(cells.min())])
    model = replace(model, schema=schema, derived=factory.features.definitions)
    plan = replace(plan, first_round=count_rounds(model))
    is_patient = choices and choices.preset and config.effort != "fast"
    patience = _TUNED_PATIENCE if is_patient else PLAIN_PATIENCE
    data = factory.features.append_to(data)
    rows = ScoredRows.from_model(model.with_derived_inputs(), data, loss, thread_pool)
    return FitPlan(plan, model, choices, patience), rows


def make_empty_model(data: TrainingData, loss: Loss, n_values: int = 1) -> Model:
    """Return a model without trees, whose leaves will each store `n_values` values."""
    return Model(data.schema, ForestBuilder(n_values).to_forest(), loss.base, loss.link)


def count_rounds(model: Model) -> int:
    return model.forest.n_trees // model.trees_per_round


def _plan_new_model(
    factory: GrowerFactory, has_validation: bool
) -> tuple[GrowerFactory, Plan, Choices]:
    """Choose HistGBDT's members, learning rate and rounds, by tuning or from the parameters."""
    config, derivation = factory.config, start_derivation(factory)
    tunes = config.is_tuned and factory.data.table.n_rows >= factory.loss.min_tuned_rows
    members = read_members(config.preset, tuple(derivation.allowed))
    if config.categorical_method == "ordered":
        factory = replace(factory, unused=derivation.ordered)
    if (members[0].preset or (tunes and config.preset)) and config.tree.grow_policy == "auto":
        factory = factory.for_tuned_trees()
    stops_on_validation = has_validation and config.early_stopping
    if tunes and config.effort == "fast" and stops_on_validation and config.preset == "auto":
        members, rate, n_rounds = plan_fast_fit(config, derivation)
    elif tunes:
        members, rate = tune(factory, derivation)
        n_rounds = sum(member.n_rounds for member in members)
        # The validation rows may ask for more rounds than cross-validation did.
        n_rounds *= 2 if stops_on_validation else 1
    else:
        members = [replace(each, kinds=derivation.list_found(each.kinds)) for each in members]
        rate = PLAIN_RATE if config.learning_rate == "auto" else config.learning_rate
        n_rounds = PLAIN_ROUNDS if config.n_estimators == "auto" else config.n_estimators
    if config.n_estimators != "auto":
        n_rounds = min(n_rounds, config.n_estimators)
    factory = replace(factory, features=derivation.derive(list_kinds(members)))
    factory, n_threads = factory.for_side_by_side() if len(members) > 1 else (factory, 1)
    plans = [_plan_member(factory, each, derivation.derive(each.kinds), rate) for each in members]
    choices = record_choices(factory, members, rate, n_rounds, len(factory.features.definitions))
    return factory, plan_average(plans, n_rounds, n_threads), choices


def _plan_warm_start(
    factory: GrowerFactory, resume: ResumeState
) -> tuple[GrowerFactory, Plan, Choices]:
    """Go on with the preset of the earlier fit, and with all the columns that it derived."""
    config, derivation = factory.config, start_derivation(factory)
    features, n_retired = resume_features(derivation, resume.model.derived, resume.n_active_derived)
    first = factory.data.schema.n_columns
    unused = list(range(first, first + n_retired))
    if config.categorical_method == "ordered":
        encoded = list_lookup_columns(features.definitions, None)
        unused = [column for column in derivation.ordered if [column] in encoded] + unused
    is_named = config.preset != "auto" and not isinstance(config.preset, list | tuple)
    member = Member(config.preset if is_named else resume.preset, resume.kinds)
    if member.preset and config.tree.grow_policy == "auto":
        factory = factory.for_tuned_trees()
    factory = replace(
        factory, features=features, unused=unused, has_vector_leaves=resume.has_vector_leaves
    )
    rate = resume.learning_rate if config.learning_rate == "auto" else config.learning_rate
    n_rounds = count_rounds(resume.model) if config.n_estimators == "auto" else config.n_estimators
    n_active = sum(start >= n_retired for start in _find_starts(features)[:-1])
    plan = plan_average([_plan_member(factory, member, features, rate)], n_rounds)
    return factory, plan, record_choices(factory, [member], rate, n_rounds, n_active)


def _plan_member(
    factory: GrowerFactory, member: Member, features: DerivedFeatures, rate: float
) -> MemberPlan:
    """Plan a member that has some of the model's derived columns, which the factory holds."""
    n_own, all_features = factory.data.schema.n_columns, factory.features
    start_of = dict(
        zip(map(id, all_features.definitions), _find_starts(all_features), strict=False)
    )
    derived = [start_of[id(each)] + at for each, at in list_derived(features.definitions)]
    columns = np.r_[:n_own, n_own + np.array(derived), -1].astype(np.int32)
    factory = replace(factory, features=features)
    n_bins = factory.count_bins(member.preset)
    growers = next(factory.make_preset(member.preset, rate * member.rate_factor, n_bins))
    return MemberPlan(member, growers, factory.make_sampler(member.preset), columns)


def _find_starts(features: DerivedFeatures) -> list[int]:
    """Return each definition's first position among the derived columns, and then their number."""
    return list(accumulate((each.n_columns for each in features.definitions), initial=0))
