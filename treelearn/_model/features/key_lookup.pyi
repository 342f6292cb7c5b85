from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from treelearn._model.features.keys import KeyIndex

def look_up(
    parts: Sequence[tuple[NDArray[np.float64], int, int, int, NDArray[np.float64] | None]],
    index: KeyIndex | None,
    table: NDArray[np.floating],
    columns: NDArray[np.floating],
) -> None: ...
