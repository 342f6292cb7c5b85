"""Choose the members of a model, their weights, the learning rate and the number of rounds.

Each candidate member gets a probe. The best *total step*, which is the learning rate times the
number of rounds, is about the same at any rate. The probe therefore tells the final fit how many
rounds the member needs at a lower one. Derived columns that do not pay go with their members.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from treelearn._data.sampling.folds import draw_holdout, make_cross_fitting_folds
from treelearn._data.sampling.splitting import Rows
from treelearn._data.training import TrainingData
from treelearn._train.boosting.config import BoostingConfig
from treelearn._train.boosting.growers import GrowerFactory
from treelearn._train.boosting.loop import Plan
from treelearn._train.boosting.members import Member, read_members
from treelearn._train.boosting.probing import Probe, Prober
from treelearn._train.features.selection import DerivationInput


@dataclass(frozen=True, slots=True)
class Effort:
    probe_rate: float
    max_probe_rounds: int
    #: A large table uses only as many of its folds as it takes to hold out this many rows.
    enough_held_rows: int
    #: The probes of a much larger table take only about this many of its rows.
    max_probe_rows: int
    #: The final learning rate is this, unless a member would then need more than `max_rounds`.
    least_rate: float
    max_rounds: int


MAX_TUNED_ROUNDS = 1000
EFFORTS = {
    "fast": Effort(0.35, 80, 400, 100_000, 0.12, 250),
    "balanced": Effort(0.25, 320, 2000, 150_000, 0.025, MAX_TUNED_ROUNDS),
    "best": Effort(0.15, 800, 16_000, 500_000, 0.0075, 2500),
}
_FAST_PRESET = "mixed"
#: These kinds of derived column are tried in members of their own.
_OPTIONAL_KINDS = {"combinations", "arithmetic", "linear"}

# The final fit has all the rows and takes smaller steps, so it can go further than a probe.
_FINAL_ROUNDS_FACTOR = 1.25
# The best total step grows as about this power of the number of rows.
_STEP_GROWTH = 0.35
# Probes take part of a table only if that is at most this fraction, and has this many groups.
_MAX_PROBE_FRACTION, _MIN_PROBE_GROUPS = 0.6, 1000
# The effective size of a table is at most this many rows for each row outside its commonest class.
_ROWS_PER_RARE_ROW = 10
# The folds of a time series have less history than the final fit, and may not have seen a season
# recur. If the target drifts, a member's total step is therefore at least this.
_LEAST_DRIFTING_STEP = 8.0
# A target drifts if periods explain this fraction of its variance, beyond twice what chance does.
_MIN_DRIFT_FRACTION, _PERIODS_PER_SPLIT = 0.02, 4
# The members have the rounds of one more member between them for each so many rows.
_ROWS_PER_FURTHER_MEMBER = 30_000
# However few the rounds, a member's learning rate is at most this.
_MAX_RATE = 0.4
# In a small table the time goes to scanning bins and not to summing rows, so probes use fewer bins.
_ROWS_PER_PROBE_BIN, _MIN_PROBE_BINS = 40, 31
# From this many rows, deep trees are probed if the usual ones needed this total step.
_MIN_LARGE_ROWS, _MIN_DEEP_STEP = 5000, 20
# On such a table, an average must have a loss this much lower than its best member's.
_LEAST_GAIN = 0.01


def tune(factory: GrowerFactory, derivation: DerivationInput) -> tuple[list[Member], float]:
    """Return the members of the final fit, with their weights and rounds, and its learning rate."""
    config, effort = factory.config, EFFORTS[factory.config.effort]
    search, n_rows = _Search(factory, derivation, effort), factory.data.table.n_rows
    if config.preset == "auto":
        search.try_candidates()
    else:
        members = read_members(config.preset, tuple(derivation.allowed))
        search.try_members([(member.preset, set(member.kinds)) for member in members])
    is_costly = n_rows >= _MIN_LARGE_ROWS and config.effort != "best"
    weights = search.prober.choose_weights(list(search.probes.values()), _LEAST_GAIN * is_costly)
    least_step = _LEAST_DRIFTING_STEP if _does_target_drift(factory.data, config.seed) else 0
    total_steps = {
        replace(member, weight=weight): max(search.find_total_step(probe), least_step)
        for (member, probe), weight in zip(search.probes.items(), weights, strict=True)
        if weight
    }
    total_steps = dict(sorted(total_steps.items(), key=lambda item: -item[0].weight))
    limit = math.inf if config.n_estimators == "auto" else config.n_estimators
    if sum(total_steps.values()) > limit * search.rate:
        # There are too few rounds to divide among several members.
        member, total = next(iter(total_steps.items()))
        total_steps = {replace(member, weight=1.0): total}
    rate, factor = config.learning_rate, 1.0
    if rate == "auto":
        # An average is as smooth as one model at a lower rate, so its members take larger steps.
        factor, steps = float(len(total_steps)), list(total_steps.values())
        # On a small table, the members have little more than the rounds of one between them.
        limit = min(limit, effort.max_rounds * (1 + n_rows / _ROWS_PER_FURTHER_MEMBER))
        needed = min(max(max(steps) / effort.max_rounds, sum(steps) / limit), _MAX_RATE)
        rate = round(max(needed / factor, effort.least_rate), 4)
    members = [
        replace(member, n_rounds=math.ceil(total / rate / factor), rate_factor=factor)
        for member, total in total_steps.items()
    ]
    return members, rate


def plan_fast_fit(
    config: BoostingConfig, derivation: DerivationInput
) -> tuple[list[Member], float, int]:
    """Return the member, the rate and the most rounds of a fit that stops on validation rows."""
    rate = EFFORTS["fast"].least_rate if config.learning_rate == "auto" else config.learning_rate
    n_rounds = MAX_TUNED_ROUNDS if config.n_estimators == "auto" else config.n_estimators
    return [Member(_FAST_PRESET, derivation.list_found(derivation.allowed))], rate, n_rounds


def _choose_probe_rows(data: TrainingData, max_rows: int, seed: int) -> Rows | None:
    """Return rows of a large table whose effective size is `max_rows`, or None to probe on all.

    Uneven weights and a rare class each make the effective size less than the number of rows.
    """
    n_rows = data.table.n_rows
    if data.splits is not None or n_rows * _MAX_PROBE_FRACTION < max_rows:
        return None
    effective_size = float(n_rows)
    if data.weights is not None:
        weights = data.weights / data.weights.max()
        effective_size = weights.sum() ** 2 / np.square(weights).sum()
    # In a regression, targets that are mostly equal, as claims are mostly 0, are the common class.
    n_common = np.unique(data.targets[:, 0], return_counts=True)[1].max()
    effective_size *= min(_ROWS_PER_RARE_ROW * (1 - n_common / n_rows), 1)
    if effective_size * _MAX_PROBE_FRACTION < max_rows:
        return None
    rows = np.flatnonzero(draw_holdout(data, max_rows / effective_size, seed).is_held)
    # A few very large groups cannot be divided as finely as was asked.
    is_usable = data.groups is None or len(np.unique(data.groups[rows])) >= _MIN_PROBE_GROUPS
    return rows if is_usable and len(rows) > max_rows / 2 else None


def _does_target_drift(data: TrainingData, seed: int) -> bool:
    """Return whether the mean target of a time series differs much from one period to another."""
    if not data.is_time_series:
        return False
    periods = np.zeros(data.table.n_rows, np.intp)
    for period, fold in enumerate(make_cross_fitting_folds(data, seed, _PERIODS_PER_SPLIT), 1):
        periods[fold.is_held] = period
    targets = data.targets[:, 0] / (np.abs(data.targets[:, 0]).max() or 1)
    targets, counts = targets - targets.mean(), np.bincount(periods).clip(1)
    explained = (np.square(np.bincount(periods, targets)) / counts).sum()
    by_chance = len(counts) / len(targets)
    return bool(explained > (2 * by_chance + _MIN_DRIFT_FRACTION) * np.square(targets).sum())


class _Search:
    """Probes candidate members, each at most once."""

    def __init__(self, factory: GrowerFactory, derivation: DerivationInput, effort: Effort) -> None:
        self.derivation, self.config = derivation, factory.config
        self.rows = _choose_probe_rows(factory.data, effort.max_probe_rows, self.config.seed)
        self.step_factor = _FINAL_ROUNDS_FACTOR
        if self.rows is not None:
            self.step_factor *= (factory.data.table.n_rows / len(self.rows)) ** _STEP_GROWTH
            factory = replace(factory, data=factory.data.take(self.rows))
        self.factory, n_threads = factory.for_side_by_side()
        self.prober = Prober(self.factory, effort.enough_held_rows, n_threads)
        self.probes: dict[Member, Probe] = {}
        self.rate, self.max_rounds = effort.probe_rate, effort.max_probe_rounds
        if self.config.learning_rate != "auto":
            self.rate, self.max_rounds = self.config.learning_rate, 2 * MAX_TUNED_ROUNDS

    def try_candidates(self) -> None:
        """Probe the members that the effort and the size of the table call for."""
        config, everything = self.config, set(self.derivation.allowed)
        if config.effort == "fast":
            self.try_members([(_FAST_PRESET, everything)])
            return
        basic, is_best = everything - _OPTIONAL_KINDS, config.effort == "best"
        is_large = self.factory.data.table.n_rows >= _MIN_LARGE_ROWS
        if is_large:
            preset, candidates = self._choose_depth(basic), []
        else:
            preset = "smooth" if config.tree.grow_policy == "auto" else "usual"
            candidates = [("usual", basic)]
        candidates.append((preset, everything))
        if (is_best or not is_large) and config.categorical_method == "auto":
            candidates.append(("usual", basic - {"statistics"}))
        if is_best:
            candidates += [(preset, everything - {"linear"}), ("random", everything)]
            candidates.append(("forest", basic))
        self.try_members(candidates)

    def try_members(
        self, candidates: Sequence[tuple[str | None, set[str]]], to_beat: float = math.inf
    ) -> list[Probe]:
        """Return the probe of each pair of a preset and some kinds of derived column."""
        members = [self._make_member(preset, kinds) for preset, kinds in candidates]
        new, label = [each for each in dict.fromkeys(members) if each not in self.probes], None
        probes = []
        for member in new:
            if self.config.progress_label:
                label = f"Trying {member.preset or 'plain'} trees"
            probes.append(self.prober.probe(self._make_plans(member), label, to_beat))
        self.probes.update(zip(new, self.prober.finish(probes), strict=True))
        return [self.probes[member] for member in members]

    def find_total_step(self, probe: Probe) -> float:
        """Return the total step that a probed member needs in the final fit."""
        return self.step_factor * self.rate * max(probe.n_rounds, 1)

    def _choose_depth(self, kinds: set[str]) -> str:
        """Probe the usual trees, and deep ones if those fit slowly. Return the better preset."""
        [usual] = self.try_members([("usual", kinds)])
        if usual.n_rounds * self.rate < _MIN_DEEP_STEP:
            return "usual"
        [deep] = self.try_members([("deep", kinds)], usual.loss)
        preset, other = ("deep", "usual") if deep.loss < usual.loss else ("usual", "deep")
        if self.config.effort != "best":
            # Members that differ only in their trees gain little from being averaged.
            del self.probes[self._make_member(other, kinds)]
        return preset

    def _make_plans(self, member: Member) -> Iterator[Plan]:
        """Yield any number of plans for a member's probe, which share one binned table."""
        features, preset = self.derivation.derive(member.kinds), member.preset
        features = features if self.rows is None else features.take(self.rows)
        factory = replace(self.factory, features=features)
        n_bins = max(factory.data.table.n_rows // _ROWS_PER_PROBE_BIN, _MIN_PROBE_BINS)
        n_bins = min(n_bins, factory.count_bins(preset))
        for growers in factory.make_preset(preset, self.rate, n_bins):
            yield Plan(growers, self.max_rounds, factory.make_sampler(preset))

    def _make_member(self, preset: str | None, kinds: set[str]) -> Member:
        return Member(preset, self.derivation.list_found(kinds))
