"""The out-of-bag probabilities of a forest that has several outputs."""

from typing import Any

import numpy as np


class ProbabilitiesByOutput(list[Any]):
    """A list of one (rows, classes) array for each output, as ``predict_proba`` returns.

    scikit-learn has one array of (rows, classes, outputs) here. This has that array's `shape`, and
    an index of several axes, such as ``[:, 1, :]``, selects from that array.
    """

    @property
    def shape(self) -> tuple[int, ...]:
        return *self[0].shape, len(self)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            return np.stack(self, axis=-1)[index]
        return super().__getitem__(index)

    def __reduce__(self) -> Any:
        return list, (self[:],)
