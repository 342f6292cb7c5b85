"""Average several boosted models, the *members*, within one sum of trees.

Each member is boosted on raw scores of its own, as if it were alone. The rounds are dealt out to
the members in turn, and each tree joins the model with its values multiplied by its member's
weight. The raw score of the model is thus the weighted mean of its members' scores.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.parameters import Constraint, Integer, OneOf, Real
from treelearn._model.forest import Forest
from treelearn._runtime.side_by_side import SideBySide
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.boosting.loop import Grower, Plan
from treelearn._train.boosting.presets import PRESETS
from treelearn._train.boosting.row_sampling import RowSampler
from treelearn._train.features.selection import DERIVERS
from treelearn._train.hist.row_sample import RowSample
from treelearn._train.losses.base import Floats, ScoredRows

_MAX_MEMBER_ROUNDS = 1_000_000
# Members that run side by side are this many rounds ahead of the model, at most.
_BATCH_ROUNDS = 50


@dataclass(frozen=True, slots=True)
class Member:
    #: This is a key of `presets.PRESETS`, or None for the tree of plain boosting.
    preset: str | None
    #: The member's trees may split on the derived columns of these kinds.
    kinds: tuple[str, ...]
    weight: float = 1.0
    #: Each member's fraction of the rounds is in proportion to this number.
    n_rounds: int = 1
    #: The member's learning rate is the model's times this, which makes up for its weight.
    rate_factor: float = 1.0

    def to_dict(self) -> dict[str, Any]:
        """Return an entry of the ``preset`` parameter."""
        return {
            "preset": self.preset,
            "derived_features": list(self.kinds),
            "weight": self.weight,
            "n_estimators": self.n_rounds,
            "learning_rate_factor": self.rate_factor,
        }

    @classmethod
    def from_dict(cls, entry: Mapping[str, Any]) -> Self:
        return cls(
            entry["preset"],
            tuple(entry["derived_features"]),
            float(entry["weight"]),
            int(entry["n_estimators"]),
            float(entry["learning_rate_factor"]),
        )


class KindList(Constraint):
    """A list of kinds of derived column."""

    def accepts(self, value: Any) -> bool:
        return isinstance(value, list | tuple) and all(map(OneOf(*DERIVERS).accepts, value))

    def __str__(self) -> str:
        return f"a list of any of {', '.join(map(repr, DERIVERS))}"


class MemberList(Constraint):
    """A list of the dicts that `Member.to_dict` returns."""

    def accepts(self, value: Any) -> bool:
        constraints = {
            "preset": OneOf(None, *PRESETS),
            "derived_features": KindList(),
            "weight": Real(0, 1e100, open_low=True),
            "n_estimators": Integer(1, _MAX_MEMBER_ROUNDS),
            "learning_rate_factor": Real(0, open_low=True),
        }
        return (
            isinstance(value, list | tuple)
            and len(value) > 0
            and all(
                isinstance(entry, Mapping) and entry.keys() == constraints.keys() for entry in value
            )
            and all(constraints[key].accepts(entry[key]) for entry in value for key in constraints)
        )

    def __str__(self) -> str:
        return "a list of members, as in best_params_"


def read_members(preset: Any, kinds: tuple[str, ...]) -> list[Member]:
    """Return the members that the ``preset`` parameter gives, with weights that add up to 1."""
    if not isinstance(preset, list | tuple):
        return [Member(None if preset == "auto" else preset, kinds)]
    members = list(map(Member.from_dict, preset))
    # Weights that already add up to 1 must stay as they are, to the last bit.
    total = sum(member.weight for member in members)
    total = 1 if math.isclose(total, 1) else total
    return [replace(member, weight=member.weight / total) for member in members]


@dataclass(frozen=True, slots=True)
class MemberPlan:
    """How one member grows its trees."""

    member: Member
    growers: Sequence[Grower]
    sampler: RowSampler
    #: For each column of the member's table, this is its position in the model's. Leaves have the
    #: column -1, which a last entry maps to -1.
    columns: NDArray[np.int32]


def plan_average(plans: Sequence[MemberPlan], n_rounds: int, n_threads: int = 1) -> Plan:
    """Return a plan that deals out the rounds, so that all members advance evenly.

    With more than one of `n_threads`, the members run side by side.
    """
    if len(plans) == 1:
        return Plan(plans[0].growers, n_rounds, plans[0].sampler)
    turns = sorted(
        ((turn + 0.5) / plan.member.n_rounds, at, turn % len(plan.growers))
        for at, plan in enumerate(plans)
        for turn in range(min(plan.member.n_rounds, n_rounds))
    )
    average = _Average(plans, [turn[1:] for turn in turns], n_rounds, n_threads)
    return Plan([_MemberGrower(average, at) for _, at, _ in turns], n_rounds)


@dataclass(frozen=True, slots=True)
class _Average:
    plans: Sequence[MemberPlan]
    #: The rounds take these in turn. Each gives the positions of a member and of its grower.
    turns: Sequence[tuple[int, int]]
    n_rounds: int
    n_threads: int

    def start(self, rows: ScoredRows, first_seed: int) -> list[Iterator[tuple[Forest, Floats]]]:
        """Return an iterator for each member, which boosts it from the current scores."""
        group = SideBySide(self.n_threads, _BATCH_ROUNDS)
        branches = enumerate(rows.branch() for _ in self.plans)
        return [group.add(self._boost(at, own, first_seed)) for at, own in branches]

    def _boost(self, at: int, own: ScoredRows, first_seed: int) -> Iterator[tuple[Forest, Floats]]:
        """Yield the weighted trees of a member's rounds, and what they add to the scores."""
        plan, weight = self.plans[at], self.plans[at].member.weight
        if self.n_threads > 1:
            own.thread_pool = ThreadPool(1)
        turns = enumerate(islice(cycle(self.turns), self.n_rounds), first_seed)
        for seed, grower in ((seed, turn[1]) for seed, turn in turns if turn[0] == at):
            own.update()
            change = -own.scores
            trees = plan.growers[grower].grow(own, plan.sampler.draw(own, seed), seed)
            change += own.scores
            change *= weight
            value, gain = trees.value * weight, trees.gain * weight
            yield replace(trees, column=plan.columns[trees.column], value=value, gain=gain), change


@dataclass(frozen=True, slots=True)
class _MemberGrower:
    """Adds the next round of the member at `index` to the model."""

    average: _Average
    index: int

    def grow(self, rows: ScoredRows, sample: RowSample | None, seed: int) -> Forest:
        """The member draws its own sample, since it has gradients of its own."""
        rows.member_rounds = rows.member_rounds or self.average.start(rows, seed)
        trees, change = next(rows.member_rounds[self.index])
        rows.scores += change
        return trees
