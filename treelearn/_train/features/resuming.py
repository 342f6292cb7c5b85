"""Give a warm start the derived columns of the model that it continues."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from treelearn._model.features.calendar_parts import DayMeans
from treelearn._model.features.derived import DerivedColumns
from treelearn._model.features.linear_score import LinearScore
from treelearn._model.features.lookups import Lookup
from treelearn._model.features.words import Words
from treelearn._train.features.derived_features import NO_FEATURES, DerivedFeatures
from treelearn._train.features.linear_score import learn_linear_score
from treelearn._train.features.ordered_statistics import learn_statistics
from treelearn._train.features.selection import DERIVERS, DerivationInput

# A linear score that is learned again on another processor may differ by this much.
_TOLERANCE = 1e-4


def resume_features(
    derivation: DerivationInput, earlier: Sequence[DerivedColumns], n_active: int
) -> tuple[DerivedFeatures, int]:
    """Return a warm start's derived columns, and how many of the first only earlier trees use.

    Earlier trees need the columns that they were grown on. If the rows have changed, what was
    learned from their targets is retired, and new trees get columns that are learned afresh.
    """
    table, n_inactive = derivation.data.table, len(earlier) - n_active
    active = earlier[n_inactive:]
    fresh = sum(_learn_again(derivation, active), NO_FEATURES)
    is_same = len(fresh.definitions) == len(active) and all(
        np.allclose(new.transform(table), old.transform(table), 0, _TOLERANCE, equal_nan=True)
        for new, old in zip(fresh.definitions, active, strict=True)
    )
    if is_same:
        fresh = replace(fresh, definitions=tuple(active))
    retired = DerivedFeatures.apply(earlier[:n_inactive] if is_same else earlier, table)
    return retired + fresh, len(retired.columns)


def _learn_again(
    derivation: DerivationInput, active: Sequence[DerivedColumns]
) -> Iterator[DerivedFeatures]:
    """Yield the counterpart of each of `active`, in which no row sees its own target."""
    column_sets = [each.categories.parts for each in active if isinstance(each, Lookup)]
    yield learn_statistics(derivation.data, column_sets, derivation.seed)
    others = [each for each in active if not isinstance(each, Lookup)]
    fresh: dict[type, Iterator[DerivedFeatures]] = {}
    for cls, kind in (DayMeans, "calendar"), (Words, "text"):
        if any(isinstance(each, cls) for each in others):
            parts = DERIVERS[kind](derivation).split()
            fresh[cls] = iter([each for each in parts if isinstance(each.definitions[0], cls)])
    for each in others:
        if isinstance(each, LinearScore):
            yield learn_linear_score(
                derivation.grouped, each.sources, derivation.loss, derivation.seed
            )
        elif type(each) in fresh:
            yield next(fresh[type(each)], NO_FEATURES)
        else:
            yield DerivedFeatures.apply([each], derivation.data.table)
