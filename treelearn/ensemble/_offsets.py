"""Read a booster's ``offset``, which names a column that is added to the raw score."""

import numpy as np

from treelearn._data.column_labels import column_locator
from treelearn._data.directions import list_directions
from treelearn._data.offsets import extract_offsets
from treelearn._data.parameters import (
    Instance,
    Integer,
    OneOf,
)
from treelearn._data.schema import Schema
from treelearn._data.training import TrainingData
from treelearn._model.offset import Offset
from treelearn._train.boosting.planning import ResumeState
from treelearn.ensemble._additive import (
    AdditiveEnsemble,
)

OFFSET = OneOf(None) | Instance((str, tuple), "the name of a column") | Integer(0)


class OffsetMixin(AdditiveEnsemble):
    """Finds the offset among the columns of a booster's table."""

    def _read_offset(
        self, data: TrainingData, resume: ResumeState | None
    ) -> tuple[TrainingData, Offset | None]:
        """Take the column that ``offset`` names out of the table, and return it for the model."""
        column = self._locate_offset(data.schema)
        earlier = resume.model.offset if resume else None
        if resume and column != (earlier and earlier.column):
            raise ValueError("With warm_start=True, offset must stay as it was at the first fit.")
        if column is None:
            return data, None
        data = extract_offsets(data, column)
        assert data.offsets is not None
        mean = np.average(data.offsets[:, 0], weights=data.sizes)
        return data, earlier or Offset(column, float(mean))

    def _locate_offset(self, schema: Schema) -> int | None:
        if (name := getattr(self, "offset", None)) is None:
            return None
        column = column_locator("offset", schema.labels, schema.n_columns)(name)
        directions = self._monotonic_constraints()
        if directions is not None and list_directions(directions, schema)[column] < 0:
            raise ValueError(
                f"monotonic_cst gives -1 to column {schema.column_label(column)}, but that is the "
                "offset, with which the prediction always rises."
            )
        return column
