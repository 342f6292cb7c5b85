"""Read the target of a survival model: each row's time, and whether its event was observed.

A row without an event is *censored*: all that is known is that it survived until its time.
"""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.errors import InputError, show
from treelearn._data.readers.columns import Numbers
from treelearn._data.readers.containers import read_vector, take_rows
from treelearn._data.readers.scalars import infer_cell_types
from treelearn._data.targets import check_y_given, open_vectors, read_finite_numbers
from treelearn._data.training import Targets, TrainingData
from treelearn._data.weights import Weights, read_sample_weights

Floats = NDArray[np.float64]

_EXPECTED = (
    "y must have two columns or fields: a boolean that is true where the event was observed, and "
    "the time of the event or of censoring."
)


@dataclass(frozen=True, slots=True)
class Outcomes:
    """For each row, whether its event was observed, and the time of the event or of censoring."""

    events: NDArray[np.bool_]
    times: Floats

    @classmethod
    def from_matrix(cls, matrix: Floats) -> Self:
        return cls(matrix[:, 0] > 0, np.ascontiguousarray(matrix[:, 1]))

    def to_matrix(self) -> Floats:
        """Return a column of events as 0 or 1, beside a column of times."""
        return np.column_stack([self.events, self.times])

    def to_records(self) -> NDArray[np.void]:
        """Return the structured array that scikit-survival takes."""
        records = np.empty(len(self.times), [("event", np.bool_), ("time", np.float64)])
        records["event"], records["time"] = self.events, self.times
        return records

    def take(self, rows: NDArray[Any]) -> Self:
        return type(self)(self.events[rows], self.times[rows])


@dataclass(frozen=True, slots=True)
class RiskTable:
    """The total weights of the rows at each distinct time, in ascending order of time."""

    times: Floats
    #: For each row, this is the position of its time in `times`.
    ranks: NDArray[np.intp]
    events: Floats
    censored: Floats
    #: A row is at risk up to its own time, and at that time too.
    at_risk: Floats

    @classmethod
    def of(cls, outcomes: Outcomes, weights: Weights | None) -> Self:
        times, ranks = np.unique(outcomes.times, return_inverse=True)
        weights = np.ones(len(ranks)) if weights is None else weights
        events = np.bincount(ranks, weights * outcomes.events).astype(np.float64)
        censored = np.bincount(ranks, weights * ~outcomes.events).astype(np.float64)
        return cls(times, ranks, events, censored, np.cumsum((events + censored)[::-1])[::-1])


@dataclass(frozen=True, slots=True)
class SurvivalData(TrainingData):
    """Training rows whose times may be censored. A loss finds their `outcomes` in ``y.values``.

    The one column of `targets` holds martingale residuals: a row's event, as 0 or 1, less the
    number of events that an average row would have had in its time. A mean of censored times says
    little, but a mean of these residuals is high exactly where the risk is. Whatever learns from
    a numeric target, such as a target statistic, can therefore use them as they are. They also set
    rare events apart from the censored rows, so that folds which balance them balance the events.
    """

    outcomes: Outcomes = field(kw_only=True)

    @classmethod
    def from_data(cls, data: TrainingData) -> Self:
        """Convert rows whose targets were read from the matrix that `read_outcome_matrix` gave."""
        outcomes = Outcomes.from_matrix(data.targets)
        if not outcomes.events.any():
            raise ValueError(
                f"y has no events: all of its rows (n_samples={data.table.n_rows}) are censored. "
                "The event must be true where it was observed, in at least one row of positive "
                "weight."
            )
        table = RiskTable.of(outcomes, data.weights)
        residuals = outcomes.events - np.cumsum(table.events / table.at_risk)[table.ranks]
        values = {each.name: getattr(data, each.name) for each in fields(data)}
        return replace(cls(**values, outcomes=outcomes), targets=residuals[:, None])

    @property
    def y(self) -> Targets:
        return replace(super(SurvivalData, self).y, values=self.outcomes.to_matrix())

    @property
    def strata(self) -> NDArray[np.integer]:
        return self.outcomes.events.view(np.uint8)

    def decode_targets(self) -> NDArray[np.void]:
        return self.outcomes.to_records()

    def take(self, rows: NDArray[np.integer]) -> Self:
        return replace(super(SurvivalData, self).take(rows), outcomes=self.outcomes.take(rows))


def read_outcome_matrix(y: Any, sample_weight: Any) -> Floats:
    """Return `Outcomes.to_matrix` for all the rows of y, with zeros in those of zero weight."""
    columns = _open_columns(y)
    matrix = np.zeros((len(columns[0]), 2))
    rows = _read_weights(sample_weight, len(matrix))[1]
    matrix[slice(None) if rows is None else rows] = _read_columns(columns, rows).to_matrix()
    return matrix


def read_outcomes(y: Any, sample_weight: Any = None) -> tuple[Outcomes, Weights]:
    """Return the outcomes and the weights of all the rows, for a metric."""
    matrix = read_outcome_matrix(y, sample_weight)
    return Outcomes.from_matrix(matrix), _read_weights(sample_weight, len(matrix))[0]


def read_times(times: Any) -> Floats:
    """Return the times at which survival is asked for. One number counts as a list of one."""
    vectors, n_dimensions = open_vectors([times] if np.isscalar(times) else times, "times")
    if n_dimensions != 1 or not len(vectors[0]):
        raise ValueError(f"times must be a number or a list of numbers. Got {show(times)} instead.")
    return _read_time_column(vectors[0], "times")


def _read_weights(sample_weight: Any, n_rows: int) -> tuple[Weights, NDArray[np.intp] | None]:
    """Return each row's weight, and the rows of positive weight, or None if all of them are."""
    weights = read_sample_weights(1 if sample_weight is None else sample_weight, n_rows)
    return weights, None if weights.all() else np.flatnonzero(weights)


def _open_columns(y: Any) -> list[Any]:
    check_y_given(y)
    if isinstance(y, list | tuple) and y and isinstance(y[0], np.void):
        y = np.array(y)
    if isinstance(y, np.ndarray) and y.dtype.names and y.ndim == 1:
        columns = [np.asanyarray(y[name]) for name in y.dtype.names]
    else:
        columns = open_vectors(y, "y")[0]
    if len(columns) != 2:
        raise ValueError(f"{_EXPECTED} This y has {len(columns)}.")
    if not len(columns[0]):
        raise ValueError("y has no rows, but at least one is required.")
    return columns


def _read_columns(columns: list[Any], rows: NDArray[np.intp] | None) -> Outcomes:
    """Read the columns in either order. The event is the boolean one, or else that of 0 and 1."""
    columns = [take_rows(column, rows) for column in columns]
    cells = list(map(_read_cells, columns))
    is_event = [each is not None and each.kind == "boolean" for each in cells]
    if not any(is_event):
        is_event = [each is not None and _holds_only_flags(each) for each in cells]
    if all(is_event):
        raise ValueError(
            f"{_EXPECTED} Both hold only 0 and 1, so either could be the event. Make the event "
            "boolean, and the time a number."
        )
    if not any(is_event):
        raise ValueError(
            f"{_EXPECTED} Neither is boolean or holds only 0 and 1. Turn a status into a boolean "
            "by comparing it with the value that stands for the event, as in status == 2."
        )
    events, times = columns if is_event[0] else columns[::-1]
    return Outcomes(
        read_finite_numbers(events, "the event in y") > 0, _read_time_column(times, "the time in y")
    )


def _read_cells(column: Any) -> Numbers | None:
    """Return a column as numbers of some kind, or None if it holds text."""
    cells = infer_cell_types(read_vector(column))
    if isinstance(cells, Numbers):
        return cells
    return None if cells.texts else cells.as_numbers()


def _holds_only_flags(cells: Numbers) -> bool:
    known = cells.values[~np.isnan(cells.values)]
    return cells.kind == "number" and len(known) > 0 and bool(np.isin(known, (0, 1)).all())


def _read_time_column(column: Any, name: str) -> Floats:
    cells = _read_cells(column)
    if cells is not None and cells.kind == "duration":
        # Whatever unit were chosen here, a later call could silently mean another.
        raise InputError(
            f"Durations are not accepted as {name}. Divide them by a unit of your choice, such as "
            "np.timedelta64(1, 'D') for days, and give all times in that unit."
        )
    times = read_finite_numbers(column, name)
    if times.min() < 0:
        raise ValueError(
            f"Negative values are not allowed as {name}, but there are "
            f"{np.count_nonzero(times < 0):,}, such as {times.min():g}."
        )
    # Adding zero turns -0.0 into 0.0.
    return times + 0.0
