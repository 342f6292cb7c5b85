import numpy as np
from numpy.typing import NDArray

from treelearn._train.multiway.columns import Columns
from treelearn._train.multiway.settings import MultiwaySettings
from treelearn._train.multiway.tree import WorkingTree

class RowCursor:
    def __init__(
        self,
        tree: WorkingTree,
        columns: Columns,
        classes: NDArray[np.int32],
        settings: MultiwaySettings,
    ) -> None: ...
