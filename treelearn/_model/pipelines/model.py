"""A fitted pipeline as a whole, and its stored state."""

from dataclasses import dataclass, fields
from typing import Any, Self

from treelearn._data.column_labels import ColumnLabels, as_names, as_plain_labels
from treelearn._data.labels import Labels, as_keys
from treelearn._data.limits import check_limit
from treelearn._data.schema import Schema
from treelearn._model.pipelines import steps, wrappers
from treelearn._model.pipelines.columns import Column, ColumnReader, InputSchema, Raw
from treelearn._model.pipelines.wrappers import Estimate, Output, Predictor
from treelearn._model.validation import require

#: Every column of the table is traced through the steps, so their number is limited.
MAX_PIPELINE_COLUMNS = 200_000
#: For the stored "type" of each part of a pipeline, its class. A type never changes.
PART_TYPES: dict[str, Any] = {
    "arithmetic": steps.Arithmetic,
    "imputation": steps.Imputation,
    "category_encoding": steps.CategoryEncoding,
    "codebook": steps.Codebook,
    "target_encoding": steps.TargetEncoding,
    "branches": steps.Branches,
    "final": wrappers.Final,
    "transformed": wrappers.Transformed,
    "transformed_target": wrappers.TransformedTarget,
    "thresholded": wrappers.Thresholded,
    "rescored": wrappers.Rescored,
    "curve_calibrated": wrappers.CurveCalibrated,
    "sigmoid": wrappers.Sigmoid,
    "isotonic": wrappers.Isotonic,
    "temperature_calibrated": wrappers.TemperatureCalibrated,
    "averaged": wrappers.Averaged,
}
_TYPE_OF_CLASS = {cls: name for name, cls in PART_TYPES.items()}


@dataclass(frozen=True, eq=False)
class PipelineModel:
    """A predictor, with the width and the labels of the table that it reads."""

    #: This is the name of the class that the model was made from, such as "Pipeline".
    name: str
    n_columns: int
    column_labels: ColumnLabels
    predictor: Predictor

    @property
    def table(self) -> Schema:
        """The labels of the table, as a schema without encodings."""
        names = as_names(self.column_labels)
        return Schema(self.n_columns, names, {}, None if names else self.column_labels)

    @property
    def labels(self) -> Labels | None:
        return self.predictor.labels

    @property
    def classes(self) -> list[list[Any]]:
        """The class labels of each output. The list is empty for a regressor."""
        return list(map(as_keys, self.labels.classes)) if self.labels else []

    def list_columns(self) -> list[Column]:
        """Return the columns of the table, which the first step is given."""
        check_limit(self.n_columns, MAX_PIPELINE_COLUMNS, "The table of a pipeline", "columns")
        return list(map(Raw, range(self.n_columns)))

    def trace(self, estimate: Estimate) -> tuple[InputSchema, list[Output]]:
        """Return the schema of the ``input`` terms, and the terms of each output."""
        columns, reader = self.list_columns(), ColumnReader(self.table)
        outputs = self.predictor.trace(columns, reader, estimate)
        return reader.make_input_schema(), outputs

    def to_state(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "n_columns": self.n_columns,
            "column_labels": self.column_labels,
            "predictor": _to_state(self.predictor),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Rebuild a model. Only `trace` shows whether its parts are sound."""
        name, n_columns, labels = state["name"], state["n_columns"], state["column_labels"]
        predictor = _from_state(state["predictor"])
        require(isinstance(name, str) and isinstance(predictor, Predictor), "a pipeline")
        are_labels_valid = labels is None or (
            labels == as_plain_labels(labels),
            len(labels) == n_columns,
        )
        require(are_labels_valid, "the labels of the columns")
        return cls(name, n_columns, labels, predictor)


def _to_state(value: Any) -> Any:
    if type(value) in _TYPE_OF_CLASS:
        contents = {field.name: _to_state(getattr(value, field.name)) for field in fields(value)}
        return {"type": _TYPE_OF_CLASS[type(value)], **contents}
    return list(map(_to_state, value)) if isinstance(value, list) else value


def _from_state(state: Any) -> Any:
    if isinstance(state, dict):
        contents = {key: _from_state(value) for key, value in state.items() if key != "type"}
        return PART_TYPES[state["type"]](**contents)
    return list(map(_from_state, state)) if isinstance(state, list) else state
