import numpy as np
from numpy.typing import NDArray

from treelearn._model.forest import Forest
from treelearn._runtime.thread_pool import ThreadPool

MAX_BACKGROUND_ROWS: int
MAX_PATH_FEATURES: int

class PatternExplainer:
    def __init__(
        self,
        forest: Forest,
        trees: NDArray[np.intp],
        depth: int,
        columns: NDArray[np.int32],
        features: NDArray[np.intp],
    ) -> None: ...
    def add(
        self,
        cells: NDArray[np.float64],
        background: NDArray[np.float64],
        results: NDArray[np.float64],
        thread_pool: ThreadPool,
    ) -> None: ...
