import numpy as np
from numpy.typing import NDArray

from treelearn._model.forest import Forest

def order_links(
    tree: Forest,
) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.float64]]: ...
