from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from treelearn._data.training import TrainingData
from treelearn._model.forest import Forest
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.hist.bins import BinnedTable
from treelearn._train.hist.settings import SearchSettings

class Offer:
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
    def offer(
        self, rows: NDArray[np.uint32], slope: float, curvature: float, cross: float, cost: float
    ) -> Offer | None: ...
    def divide(
        self, rows: NDArray[np.uint32], offer: Offer
    ) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]: ...
    def write(self, taken: Iterable[tuple[int, Offer]], output: int) -> Forest: ...
