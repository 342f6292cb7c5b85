import numpy as np
from numpy.typing import NDArray

from treelearn._data.table import Table

class TileReader:
    def __init__(
        self, table: Table, columns: NDArray[np.int32], n_threads: int, min_rows: int, max_rows: int
    ) -> None: ...
