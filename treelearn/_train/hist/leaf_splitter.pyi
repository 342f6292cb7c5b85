from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from treelearn._data.training import TrainingData
from treelearn._model.forest import Forest
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.hist.bins import BinnedTable
from treelearn._train.hist.settings import SearchSettings

class SplitCandidate:
    gain: float
    steps: tuple[float, float]

class LeafSplitter:
    def __init__(
        self,
        table: BinnedTable,
        data: TrainingData,
        settings: SearchSettings,
        thread_pool: ThreadPool,
    ) -> None: ...
    def load(self, gradients: NDArray[np.float32], hessians: NDArray[np.float32]) -> None: ...
    def find_split(
        self, rows: NDArray[np.uint32], slope: float, curvature: float, cross: float, cost: float
    ) -> SplitCandidate | None: ...
    def partition_rows(
        self, rows: NDArray[np.uint32], candidate: SplitCandidate
    ) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]: ...
    def build_tree(self, splits: Iterable[tuple[int, SplitCandidate]], output: int) -> Forest: ...
