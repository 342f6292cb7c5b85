"""Read the arguments of ``fit`` together: the table, the targets and the weights."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.groups import read_groups
from treelearn._data.labels import Labels, as_columns
from treelearn._data.readers.containers import take_rows
from treelearn._data.readers.sources import open_column, open_source
from treelearn._data.sampling.splitting import Splits
from treelearn._data.schema import Schema
from treelearn._data.table import Table
from treelearn._data.targets import check_same_index, open_outputs, read_finite_numbers
from treelearn._data.weights import (
    Weights,
    as_sizes,
    check_total,
    class_factors,
    clip_drowning,
    read_sample_weights,
)


@dataclass(frozen=True, slots=True)
class Targets:
    """All that a loss knows of some rows. `TrainingData` explains the fields."""

    values: NDArray[Any]
    weights: Weights | None = None
    groups: NDArray[np.intp] | None = None
    offsets: NDArray[np.float64] | None = None
    #: This is 0 for a regressor.
    n_classes: int = 0


@dataclass(frozen=True, slots=True)
class TrainingData:
    """The rows of positive weight. Arrays may be the caller's own, so nothing writes to them."""

    table: Table
    schema: Schema
    #: The targets are class codes (int32) or numbers (float64), in a C-contiguous array of the
    #: shape (n_rows, n_outputs).
    targets: NDArray[Any]
    labels: Labels | None
    #: A row's size is its sample weight, which ``min_samples_leaf`` counts. None means all are 1.
    sizes: Weights | None
    #: A row's weight is its size times its class weight. Without class weights, this is `sizes`.
    weights: Weights | None
    #: These are the rows' positions in the input. None means all the rows, in order.
    kept_rows: NDArray[np.integer] | None
    n_input_rows: int
    #: These are the user's groups, as codes. Rows with the same one stay on one side of a split.
    groups: NDArray[np.intp] | None = None
    #: Boosting adds these to the raw scores. Their shape is (n_rows, 1) or (n_rows, n_scores).
    offsets: NDArray[np.float64] | None = None
    #: A cluster holds a row with its group and its copies. None means that they are not yet known.
    clusters: NDArray[np.intp] | None = None
    #: These are the splits of a booster's ``cv``. `sampling.folds` makes its folds from them.
    splits: Splits | None = None

    @property
    def is_time_series(self) -> bool:
        """Whether ``cv`` goes forward in time, so that no row may learn from a later one."""
        return self.splits is not None and self.splits.is_forward

    @property
    def y(self) -> Targets:
        n_classes = self.labels.n_classes[0] if self.labels else 0
        return Targets(self.targets, self.weights, self.groups, self.offsets, n_classes)

    @property
    def counts(self) -> Weights | None:
        """Return the number of observations that each row stands for, or None if each is one.

        Sizes that are not whole are relative weights, which add no observations.
        """
        return None if self.sizes is None or (self.sizes % 1).any() else self.sizes

    @property
    def total_size(self) -> float:
        return self.table.n_rows if self.sizes is None else float(self.sizes.sum())

    @property
    def strata(self) -> NDArray[np.integer] | None:
        """Return the codes that a held-out part should have in the same proportions, if any."""
        return None if self.labels is None else self.targets[:, 0]

    def decode_targets(self) -> NDArray[Any]:
        """Return y in a form that a scorer takes."""
        if self.labels is not None:
            return self.labels.decode(self.targets)
        return self.targets[:, 0] if self.targets.shape[1] == 1 else self.targets

    def sizes_or_ones(self) -> Weights:
        """Return each row's size, for code that has no quicker path when all of them are 1."""
        return np.ones(self.table.n_rows) if self.sizes is None else self.sizes

    def positions_of(self, input_rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """Return the positions here, in order, of those rows of the input that were kept."""
        is_chosen = np.zeros(self.n_input_rows, bool)
        is_chosen[input_rows] = True
        return np.flatnonzero(is_chosen if self.kept_rows is None else is_chosen[self.kept_rows])

    def take(self, rows: NDArray[np.integer]) -> Self:
        sizes = _select(self.sizes, rows)
        return replace(
            self,
            table=self.table.take(rows),
            targets=self.targets.take(rows, axis=0),
            sizes=sizes,
            weights=sizes if self.weights is self.sizes else _select(self.weights, rows),
            kept_rows=rows if self.kept_rows is None else self.kept_rows[rows],
            groups=_select(self.groups, rows),
            offsets=_select(self.offsets, rows),
            clusters=_select(self.clusters, rows),
            splits=self.splits and self.splits.take(rows),
        )


def read_training_data(
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    categorical_features: Any,
    is_classifier: bool,
    class_weight: Any = None,
    multi_output: bool = False,
    schema: Schema | None = None,
    labels: Labels | None = None,
    groups: Any = None,
) -> TrainingData:
    """Learn a schema and labels from the data, or encode the data by those given.

    Rows of zero weight are dropped first, so that nothing in them reaches the model.
    """
    source = open_source(X)
    n_rows = source.shape[0]
    outputs = open_outputs(y, n_rows, multi_output=multi_output)
    check_same_index(X, y=y, sample_weight=sample_weight, groups=groups)
    sizes = None if sample_weight is None else read_sample_weights(sample_weight, n_rows)
    kept_rows = None
    if sizes is not None and not sizes.all():
        kept_rows = np.flatnonzero(sizes)
        sizes = sizes[kept_rows]
        outputs = [take_rows(output, kept_rows) for output in outputs]

    targets: NDArray[Any]
    if not is_classifier:
        labels, targets = None, as_columns([read_finite_numbers(out, "y") for out in outputs])
    elif labels is None:
        labels, targets = Labels.learn(outputs)
    else:
        targets = labels.encode(outputs)

    factors = None
    if labels is not None and class_weight is not None:
        factors = class_factors(class_weight, labels, targets, clip_drowning(sizes))
        if not factors.all():
            rows = np.flatnonzero(factors)
            targets, sizes, factors = targets[rows], _select(sizes, rows), factors[rows]
            kept_rows = rows if kept_rows is None else kept_rows[rows]

    if kept_rows is not None:
        source = source.take(kept_rows)
    if schema is None:
        schema, table = Schema.learn(source, categorical_features)
    else:
        table = schema.encode(source)
        schema = schema.with_missing(np.flatnonzero(table.find_missing_columns()))
    sizes = weights = as_sizes(sizes, table, targets)
    if factors is not None:
        weights = factors if sizes is None else factors * sizes
        check_total(weights)
    groups = None if groups is None else read_groups(groups, n_rows, kept_rows)
    return TrainingData(table, schema, targets, labels, sizes, weights, kept_rows, n_rows, groups)


def read_targets_alone(y: Any, sample_weight: Any, *, is_classifier: bool) -> TrainingData:
    """Read only the targets and the weights. The table of the result is one blank column."""
    blank = np.zeros((open_column(y, "y").shape[0], 1), np.float32)
    return read_training_data(
        blank, y, sample_weight, categorical_features=(), is_classifier=is_classifier
    )


def _select(values: NDArray[Any] | None, rows: NDArray[np.integer]) -> NDArray[Any] | None:
    return None if values is None else values[rows]
