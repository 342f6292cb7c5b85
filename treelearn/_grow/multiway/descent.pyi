import numpy as np
from numpy.typing import NDArray

from treelearn._grow.multiway.columns import Columns
from treelearn._grow.multiway.settings import MultiwaySettings
from treelearn._grow.multiway.tree import WorkingTree

class Descent:
    def __init__(
        self,
        tree: WorkingTree,
        columns: Columns,
        classes: NDArray[np.int32],
        settings: MultiwaySettings,
    ) -> None: ...
