from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from treelearn._data.training import TrainingData
from treelearn._model.forest import Forest
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.hist.bins import BinnedTable
from treelearn._train.hist.presorted import PresortedSearch
from treelearn._train.hist.settings import SearchSettings

class SplitCandidate:
    gain: float
    steps: tuple[float, float]

class LeafRows:
    indices: NDArray[np.uint32]

class LeafSplitter:
    all_rows: LeafRows
    def __init__(
        self,
        table: BinnedTable,
        data: TrainingData,
        settings: SearchSettings,
        thread_pool: ThreadPool,
        presorted: PresortedSearch | None,
    ) -> None: ...
    def load(self, gradients: NDArray[np.float32], hessians: NDArray[np.float32]) -> None: ...
    def find_split(
        self, own: LeafRows, slope: float, curvature: float, cross: float, cost: float
    ) -> SplitCandidate | None: ...
    def partition_rows(
        self, own: LeafRows, candidate: SplitCandidate
    ) -> tuple[LeafRows, LeafRows]: ...
    def build_tree(self, splits: Iterable[tuple[int, SplitCandidate]], output: int) -> Forest: ...
