import numpy as np
from numpy.typing import NDArray

from treelearn._data.training import TrainingData
from treelearn._grow.hist.bins import BinnedTable
from treelearn._grow.hist.settings import HistSettings
from treelearn._grow.losses import Loss, ScoredRows
from treelearn._model.forest import Forest
from treelearn._runtime.team import Team

class HistGrower:
    def __init__(
        self, table: BinnedTable, data: TrainingData, settings: HistSettings, loss: Loss, team: Team
    ) -> None: ...
    def grow(
        self, rows: ScoredRows, is_left_out: NDArray[np.uint8] | None, seed: int
    ) -> Forest: ...
    def shape(
        self,
        gradients: NDArray[np.float32],
        hessians: NDArray[np.float32],
        is_left_out: NDArray[np.uint8] | None,
        seed: int,
        leaf_of: NDArray[np.uint32],
    ) -> Forest: ...
