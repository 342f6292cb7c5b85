import numpy as np
from numpy.typing import NDArray

from treelearn._train.multiway.columns import Columns
from treelearn._train.multiway.settings import MultiwaySettings

class ColumnScanner:
    n_columns: int
    def __init__(
        self,
        columns: Columns,
        classes: NDArray[np.int32],
        weights: NDArray[np.float64],
        settings: MultiwaySettings,
    ) -> None: ...
    def find_mdl_cuts(self, column: int) -> list[int]: ...
    def measure_real_fraction(self, column: int, dispersion: float) -> float: ...
    def measure_information(self, column: int) -> tuple[float, float]: ...
    def measure_gini_decrease(self, column: int) -> float: ...
