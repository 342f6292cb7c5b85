import numpy as np
from numpy.typing import NDArray

from treelearn._grow.multiway.descent import Descent

class Softener:
    def __init__(self, descent: Descent) -> None: ...
    def soften(self, rows: NDArray[np.bool_], weights: NDArray[np.float64]) -> None: ...
