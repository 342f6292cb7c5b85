"""Choose the members of a model, their weights, the learning rate and the number of rounds.

Each candidate member gets a probe. The best number of rounds times the learning rate is about the
same at any rate, so the probe tells the final fit how many rounds the member needs at a lower one.
Derived columns that do not pay are dropped with the members that use them.
"""

import math
from dataclasses import dataclass, replace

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
    #: The final learning rate is this, unless a member would then need more than `max_rounds`.
    least_rate: float
    max_rounds: int


MAX_TUNED_ROUNDS = 1000
EFFORTS = {
    "fast": Effort(0.35, 90, 600, 0.12, 300),
    "balanced": Effort(0.25, 320, 2500, 0.025, MAX_TUNED_ROUNDS),
    "best": Effort(0.15, 800, 16_000, 0.0075, 2500),
}
_FAST_PRESET = "mixed"
#: These kinds of derived column are tried in members of their own.
_OPTIONAL_KINDS = {"combinations", "arithmetic", "linear"}

# The final fit has all the rows and takes smaller steps, so it can go further than a probe.
_FINAL_ROUNDS_FACTOR = 1.25
# The folds of a time series have less history than the final fit, and may not have seen a season
# recur. Its learning rate times its rounds is therefore at least this.
_LEAST_TIME_SERIES_RATE = 8.0
_ROWS_PER_FURTHER_MEMBER = 30_000
# In a small table the time goes to scanning bins and not to summing rows, so probes use fewer bins.
_ROWS_PER_PROBE_BIN, _MIN_PROBE_BINS = 40, 31
# From this many rows, deep trees are probed if the usual ones needed this much rate times rounds.
_MIN_LARGE_ROWS, _MIN_DEEP_RATE = 5000, 20
# On such a table, an average must have a loss this much lower than its best member's.
_LEAST_GAIN = 0.01


def tune(factory: GrowerFactory, derivation: DerivationInput) -> tuple[list[Member], float]:
    """Return the members of the final fit, with their weights and rounds, and its learning rate."""
    config, effort = factory.config, EFFORTS[factory.config.effort]
    search = _Search(factory, derivation, effort)
    if config.preset == "auto":
        search.try_candidates()
    else:
        for member in read_members(config.preset, tuple(derivation.allowed)):
            search.try_member(member.preset, set(member.kinds))
    is_costly = factory.data.table.n_rows >= _MIN_LARGE_ROWS and config.effort != "best"
    weights = search.prober.choose_weights(list(search.probes.values()), _LEAST_GAIN * is_costly)
    # A member's total rate is its learning rate times its number of rounds.
    total_rates, least = {}, _LEAST_TIME_SERIES_RATE * factory.data.is_time_series
    for (member, probe), weight in zip(search.probes.items(), weights, strict=True):
        if weight:
            total = _FINAL_ROUNDS_FACTOR * search.rate * max(probe.n_rounds, 1)
            total_rates[replace(member, weight=weight)] = max(total, least)
    rate, factor = config.learning_rate, 1.0
    if rate == "auto":
        # An average is as smooth as one model at a lower rate, so its members take larger steps.
        factor = float(len(total_rates))
        least = _find_least_rate(list(total_rates.values()), effort, factory.data.table.n_rows)
        rate = round(max(least / factor, effort.least_rate), 4)
    members = [
        replace(member, n_rounds=math.ceil(total / rate / factor), rate_factor=factor)
        for member, total in total_rates.items()
    ]
    return sorted(members, key=lambda member: -member.weight), rate


def plan_fast_fit(
    config: BoostingConfig, derivation: DerivationInput
) -> tuple[list[Member], float, int]:
    """Return the member, the rate and the most rounds of a fit that stops on validation rows."""
    rate = EFFORTS["fast"].least_rate if config.learning_rate == "auto" else config.learning_rate
    return [Member(_FAST_PRESET, derivation.list_found(derivation.allowed))], rate, MAX_TUNED_ROUNDS


def _find_least_rate(total_rates: list[float], effort: Effort, n_rows: int) -> float:
    """Return the lowest rate at which the members stay within their limits on rounds."""
    # On a small table, the members have little more than the rounds of one between them.
    max_rounds = effort.max_rounds * (1 + n_rows / _ROWS_PER_FURTHER_MEMBER)
    return max(max(total_rates) / effort.max_rounds, sum(total_rates) / max_rounds)


class _Search:
    """Probes candidate members, each at most once."""

    def __init__(self, factory: GrowerFactory, derivation: DerivationInput, effort: Effort) -> None:
        self.factory, self.derivation, self.config = factory, derivation, factory.config
        self.prober = Prober(factory, effort.enough_held_rows)
        self.probes: dict[Member, Probe] = {}
        self.rate, self.max_rounds = effort.probe_rate, effort.max_probe_rounds
        if self.config.learning_rate != "auto":
            self.rate, self.max_rounds = self.config.learning_rate, 2 * MAX_TUNED_ROUNDS

    def try_candidates(self) -> None:
        """Probe the members that the effort and the size of the table call for."""
        config, everything = self.config, set(self.derivation.allowed)
        if config.effort == "fast":
            self.try_member(_FAST_PRESET, everything)
            return
        basic, is_best = everything - _OPTIONAL_KINDS, config.effort == "best"
        is_large = self.factory.data.table.n_rows >= _MIN_LARGE_ROWS
        usual = self.try_member("usual", basic)
        preset = "smooth" if config.tree.grow_policy == "auto" and not is_large else "usual"
        if is_large and usual.n_rounds * self.rate >= _MIN_DEEP_RATE:
            is_deep_better = self.try_member("deep", basic, usual.loss).loss < usual.loss
            preset, other = ("deep", "usual") if is_deep_better else ("usual", "deep")
            if not is_best:
                # Members that differ only in their trees gain little from being averaged.
                del self.probes[self._make_member(other, basic)]
        self.try_member(preset, everything)
        if (is_best or not is_large) and config.categorical_method == "auto":
            self.try_member("usual", basic - {"statistics"})
        if is_best:
            self.try_member(preset, everything - {"linear"})
            self.try_member("random", everything)
            self.try_member("forest", basic)

    def try_member(self, preset: str | None, kinds: set[str], to_beat: float = math.inf) -> Probe:
        if (member := self._make_member(preset, kinds)) not in self.probes:
            factory = replace(self.factory, features=self.derivation.derive(member.kinds))
            n_bins = max(factory.data.table.n_rows // _ROWS_PER_PROBE_BIN, _MIN_PROBE_BINS)
            growers = factory.make_preset(
                preset, self.rate, min(n_bins, factory.count_bins(preset))
            )
            plan = Plan(growers, self.max_rounds, factory.make_sampler(preset))
            label = self.config.progress_label and f"Trying {preset or 'plain'} trees"
            self.probes[member] = self.prober.probe(plan, label, to_beat)
        return self.probes[member]

    def _make_member(self, preset: str | None, kinds: set[str]) -> Member:
        return Member(preset, self.derivation.list_found(kinds))
