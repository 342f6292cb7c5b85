from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.schema import Schema
from treelearn._model.features.derived import DerivedColumns

class RowCoder:
    def __init__(self, schema: Schema, derived: Sequence[DerivedColumns]) -> None: ...
    def read(self, row: Any) -> NDArray[np.float64]: ...
    def complete(self, own: NDArray[np.float64], texts: dict[int, str]) -> NDArray[np.float64]: ...
    def read_text(self, row: Any, column: int) -> str: ...
