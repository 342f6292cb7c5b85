"""Find out which scalers of a pipeline were fitted on float32.

scikit-learn scales a table of float32 in float32. The result may lie exactly on a threshold, as
training values do in C4.5, so a shipped step has to round in the same way. Most scalers keep their
constants in the type of their input, but ``StandardScaler`` keeps no record of it. The trees after
it do: a threshold is a training value or the midpoint of two, so it has about 25 significant bits
if those were float32, and about 53 if they were float64.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import OrdinalEncoding
from treelearn._model.fitted import Fitted
from treelearn._model.forest import NodeKind
from treelearn._model.pipelines.columns import Column, ColumnReader, Computed, Floats, Raw
from treelearn._model.pipelines.model import PipelineModel
from treelearn._model.pipelines.steps import Step, round_to_bits, trace_steps
from treelearn._model.pipelines.wrappers import Final, Predictor, Transformed
from treelearn._model.rules import RuleModel
from treelearn._model.terms import Term, sort_topologically

# A number of few significant bits, such as 0.5, may come from either type. One of many comes from
# float64, and one between the two limits comes from float32.
_FEW_BITS, _MANY_BITS = 12, 36
# A threshold this near to 0 may have lost most of its bits, as the midpoint of -x and x does.
_MIN_THRESHOLD = 1e-3


@dataclass(frozen=True, eq=False)
class Undecided(Step):
    """A step that changes nothing, and follows a scaler whose type is not known yet."""

    number: int
    #: These are the factors or the divisors of that scaler.
    scales: Floats
    #: All of a pipeline's steps share this map from each scaled column to their `number`.
    scaled: dict[Term, int]

    def trace(self, columns: Sequence[Column], reader: ColumnReader) -> list[Column]:
        # A scale such as 2 adds no bits, so its results could look like float32 in either type.
        adds_bits = np.broadcast_to(_exceeds(self.scales, _MANY_BITS), len(columns))
        for column, does in zip(columns, adds_bits, strict=True):
            if does and isinstance(column, Computed):
                self.scaled[column.term] = self.number
        return list(columns)


def find_float32_steps(pipeline: PipelineModel, scaled: dict[Term, int]) -> set[int]:
    """Return the number of each `Undecided` step whose thresholds mostly look like float32."""
    votes, reader = Counter[int](), ColumnReader(pipeline.table)
    for fitted, columns in _trace_inputs(pipeline.predictor, pipeline.list_columns(), reader):
        # The thresholds of an imported model were moved, to stand for its library's own rounding.
        if hasattr(fitted.estimator, "library_"):
            continue
        for at, thresholds in _list_thresholds(fitted).items():
            if at < len(columns) and not isinstance(columns[at], Raw):
                terms = sort_topologically([reader.as_number(columns[at])])
                numbers = [scaled[term] for term in terms if term in scaled]
                votes.update(dict.fromkeys(numbers, _vote(np.unique(thresholds))))
    return {number for number, count in votes.items() if count > 0}


def _trace_inputs(
    predictor: Predictor, columns: list[Column], reader: ColumnReader
) -> Iterator[tuple[Fitted, list[Column]]]:
    """Yield each estimator that predicts, with the columns that it is given."""
    if isinstance(predictor, Final):
        yield Fitted.of(predictor.estimator), columns
    if isinstance(predictor, Transformed):
        columns = trace_steps(predictor.steps, columns, reader)
    for part in predictor.parts:
        yield from _trace_inputs(part, columns, reader)


def _list_thresholds(fitted: Fitted) -> dict[int, list[float]]:
    """Return the thresholds of each column, or its categories if they are numbers."""
    found: dict[int, list[float]] = defaultdict(list)
    for at, encoding in fitted.schema.encodings.items():
        own = encoding.categories if isinstance(encoding, OrdinalEncoding) else encoding
        found[at] += own.pairs.real.tolist()
    if isinstance(fitted.model, RuleModel):
        for rule in (rule for each in fitted.model.rule_sets for rule in each.rules):
            for condition in rule.conditions:
                found[condition.column].append(condition.threshold)
        return found
    forest = fitted.model.forest
    has_threshold = np.isin(forest.kind, (NodeKind.THRESHOLD, NodeKind.SOFT))
    is_cut = (forest.kind == NodeKind.CUTS).repeat(forest.n_keys)
    columns = np.r_[forest.column[has_threshold], forest.column.repeat(forest.n_keys)[is_cut]]
    thresholds = np.r_[forest.threshold[has_threshold], forest.key[is_cut]]
    for at, threshold in zip(columns.tolist(), thresholds.tolist(), strict=True):
        found[at].append(threshold)
    return found


def _vote(thresholds: Floats) -> int:
    """Return how many more of the thresholds look like float32 than like float64."""
    thresholds = thresholds[np.isfinite(thresholds) & (np.abs(thresholds) > _MIN_THRESHOLD)]
    return int(_exceeds(thresholds, _FEW_BITS).sum() - 2 * _exceeds(thresholds, _MANY_BITS).sum())


def _exceeds(values: Floats, n_bits: int) -> NDArray[np.bool_]:
    """Return a mask of the values that have more than so many significant bits."""
    fractions = np.frexp(values)[0]
    return round_to_bits(fractions, n_bits) != fractions
