import numpy as np
from numpy.typing import NDArray

from treelearn._model.forest import Forest
from treelearn._train.multiway.columns import Columns
from treelearn._train.multiway.row_cursor import RowCursor
from treelearn._train.multiway.settings import MultiwaySettings
from treelearn._train.multiway.tree import WorkingTree

def write_tree(cursor: RowCursor, columns: Columns, settings: MultiwaySettings) -> Forest: ...
def write_gain_details(tree: WorkingTree) -> NDArray[np.float64]: ...
