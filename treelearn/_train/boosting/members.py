"""Average several boosted models, the *members*, within one sum of trees.

Each member is boosted on raw scores of its own, as if it were alone. The rounds are dealt out to
the members in turn, and each tree joins the model with its values multiplied by its member's
weight. The raw score of the model is thus the weighted mean of its members' scores.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.parameters import Constraint, Integer, OneOf, Real
from treelearn._model.forest import Forest
from treelearn._train.boosting.loop import Grower, Plan
from treelearn._train.boosting.presets import PRESETS
from treelearn._train.boosting.row_sampling import FoldSampler, RowSampler
from treelearn._train.features.selection import DERIVERS
from treelearn._train.losses.base import ScoredRows

_MAX_MEMBER_ROUNDS = 1_000_000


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


def plan_average(plans: Sequence[MemberPlan], n_rounds: int) -> Plan:
    """Return a plan that deals out the rounds, so that all members advance evenly."""
    if len(plans) == 1:
        return Plan(plans[0].growers, n_rounds, plans[0].sampler)
    turns = sorted(
        ((turn + 0.5) / plan.member.n_rounds, at, turn % len(plan.growers))
        for at, plan in enumerate(plans)
        for turn in range(min(plan.member.n_rounds, n_rounds))
    )
    return Plan(
        [_MemberGrower(plans, at, plans[at].growers[turn]) for _, at, turn in turns], n_rounds
    )


@dataclass(frozen=True, slots=True)
class _MemberGrower:
    """Grows a round of the member at `index`, and adds its weighted trees to the model."""

    plans: Sequence[MemberPlan]
    index: int
    grower: Grower

    def grow(self, rows: ScoredRows, is_left_out: NDArray[np.uint8] | None, seed: int) -> Forest:
        """Take `is_left_out` to be the held-out rows of a fold. The member draws among the rest."""
        rows.branches = rows.branches or [rows.branch() for _ in self.plans]
        own, plan = rows.branches[self.index], self.plans[self.index]
        sampler = plan.sampler if is_left_out is None else FoldSampler(plan.sampler, is_left_out)
        own.update()
        change, weight = -own.scores, plan.member.weight
        trees = self.grower.grow(own, sampler.leave_out(own, seed), seed)
        change += own.scores
        change *= weight
        rows.scores += change
        column = plan.columns[trees.column]
        return replace(trees, column=column, value=trees.value * weight, gain=trees.gain * weight)
