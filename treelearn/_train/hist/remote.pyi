from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.training import TrainingData
from treelearn._model.forest import Forest
from treelearn._train.hist.bins import BinnedTable
from treelearn._train.hist.settings import HistSettings
from treelearn._train.losses.base import Loss

class RemoteGrower:
    def __init__(
        self, table: BinnedTable, data: TrainingData, settings: HistSettings, loss: Loss, rows: Any
    ) -> None: ...
    def grow(self, rows: Any, is_left_out: NDArray[np.uint8] | None, seed: int) -> Forest: ...
