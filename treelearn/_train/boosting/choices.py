"""Record what was chosen for HistGBDT, as ``settings_`` and ``best_params_`` show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from treelearn._model.features.derived import DerivedColumns
from treelearn._model.features.lookups import Lookup
from treelearn._train.boosting.config import TreeParams
from treelearn._train.boosting.growers import GrowerFactory
from treelearn._train.boosting.members import Member
from treelearn._train.boosting.presets import choose_trees
from treelearn._train.features.selection import DERIVERS


@dataclass(frozen=True, slots=True, kw_only=True)
class Choices:
    """What the planner chose for HistGBDT. The estimator keeps it for users and warm starts."""

    #: The member of the greatest weight comes first.
    members: Sequence[Member]
    trees: Sequence[TreeParams]
    learning_rate: float
    n_rounds: int
    has_vector_leaves: bool = False
    #: New trees use this many of the last entries of `Model.derived`.
    n_active_derived: int = 0
    #: Each entry names the source columns of one lookup that new trees use.
    ordered: Sequence[list[Any]] = ()

    @property
    def preset(self) -> str | None:
        """The preset that a warm start goes on with, which is None for plain boosting."""
        return self.members[0].preset

    def to_params(self, n_rounds: int) -> dict[str, Any]:
        """Return the estimator's ``best_params_``, given the number of rounds that it kept."""
        members = self.members
        return {
            "n_estimators": n_rounds,
            "learning_rate": self.learning_rate,
            "preset": [each.to_dict() for each in members] if len(members) > 1 else self.preset,
            "derived_features": list_kinds(members),
            "early_stopping": False,
        }

    def to_settings(self) -> dict[str, Any]:
        """Return the estimator's ``settings_``."""
        return {
            "n_estimators": self.n_rounds,
            "learning_rate": self.learning_rate,
            "trees": [tree.to_dict() for tree in self.trees],
            "vector_leaves": self.has_vector_leaves,
            "ordered": list(self.ordered),
        }


def record_choices(
    factory: GrowerFactory, members: Sequence[Member], rate: float, n_rounds: int, n_active: int
) -> Choices:
    config, data, derived = factory.config, factory.data, factory.features.definitions
    presets = dict.fromkeys(member.preset for member in members)
    return Choices(
        members=members,
        trees=[t for each in presets for t in choose_trees(each, config.tree, data, factory.loss)],
        learning_rate=rate,
        n_rounds=n_rounds,
        has_vector_leaves=factory.has_vector_leaves,
        n_active_derived=n_active,
        ordered=list_lookup_columns(derived[len(derived) - n_active :], data.schema.names),
    )


def list_kinds(members: Sequence[Member]) -> list[str]:
    return [kind for kind in DERIVERS if any(kind in member.kinds for member in members)]


def list_lookup_columns(
    derived: Sequence[DerivedColumns], names: Sequence[str] | None
) -> list[list[Any]]:
    """Return the columns of each lookup, by name if there are names and otherwise by position."""
    lookups = (each for each in derived if isinstance(each, Lookup))
    return [[names[at] if names else at for at in lookup.sources] for lookup in lookups]
