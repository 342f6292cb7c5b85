import numpy as np
from numpy.typing import NDArray

from treelearn._data.table import Table
from treelearn._model.forest import Forest
from treelearn._model.predict.byte_layout import ByteLayout
from treelearn._runtime.thread_pool import ThreadPool

class BytewisePredictor:
    columns: NDArray[np.int32]
    def __init__(self, forest: Forest, layout: ByteLayout) -> None: ...
    def add_values(
        self, table: Table, sums: NDArray[np.float64], thread_pool: ThreadPool
    ) -> None: ...
