from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks import Ranks
from treelearn._grow.cart.settings import CartSettings
from treelearn._model.forest import Forest
from treelearn._model.grove import Grove

def grow_tree(
    ranks: Ranks,
    targets: NDArray[Any],
    weights: NDArray[np.float64] | None,
    sizes: NDArray[np.float64] | None,
    rows: NDArray[np.integer],
    settings: CartSettings,
    seed: int,
) -> Forest: ...
def grow_grove(
    ranks: Ranks,
    targets: NDArray[Any],
    weights: NDArray[np.float64] | None,
    sizes: NDArray[np.float64] | None,
    rows: NDArray[np.integer],
    settings: CartSettings,
    seed: int,
) -> Grove: ...
