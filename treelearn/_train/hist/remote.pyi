from typing import Any

from treelearn._data.training import TrainingData
from treelearn._model.forest import Forest
from treelearn._train.hist.bins import BinnedTable
from treelearn._train.hist.row_sample import RowSample
from treelearn._train.hist.settings import HistSettings
from treelearn._train.losses.base import Loss

class RemoteGrower:
    def __init__(
        self, table: BinnedTable, data: TrainingData, settings: HistSettings, loss: Loss, rows: Any
    ) -> None: ...
    def grow(self, rows: Any, sample: RowSample | None, seed: int) -> Forest: ...
