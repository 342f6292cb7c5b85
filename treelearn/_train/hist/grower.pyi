import numpy as np
from numpy.typing import NDArray

from treelearn._data.training import TrainingData
from treelearn._model.forest import Forest
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.hist.bins import BinnedTable
from treelearn._train.hist.row_sample import RowSample
from treelearn._train.hist.settings import HistSettings
from treelearn._train.losses.base import Loss, ScoredRows

class HistGrower:
    def __init__(
        self,
        table: BinnedTable,
        data: TrainingData,
        settings: HistSettings,
        loss: Loss,
        thread_pool: ThreadPool,
    ) -> None: ...
    def grow(self, rows: ScoredRows, sample: RowSample | None, seed: int) -> Forest: ...
    def grow_structure(
        self,
        gradients: NDArray[np.float32],
        hessians: NDArray[np.float32],
        sample: RowSample | None,
        seed: int,
        leaf_of: NDArray[np.uint32],
    ) -> Forest: ...
