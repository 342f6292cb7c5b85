import numpy as np
from numpy.typing import NDArray

from treelearn._grow.hist.bins import BinnedTable
from treelearn._grow.hist.settings import HistSettings
from treelearn._model.nodes import ForestBuilder
from treelearn._runtime.team import Team

class HistGrower:
    def __init__(
        self,
        table: BinnedTable,
        weights: NDArray[np.float64] | None,
        sizes: NDArray[np.float64] | None,
        settings: HistSettings,
        gradient_unit: float,
        team: Team,
    ) -> None: ...
    def grow(
        self,
        builder: ForestBuilder,
        gradients: NDArray[np.float32],
        hessians: NDArray[np.float32],
        scores: NDArray[np.float64],
        seed: int,
    ) -> None: ...
