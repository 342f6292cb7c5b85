import numpy as np
from numpy.typing import NDArray

from treelearn._grow.hist.settings import HistSettings
from treelearn._grow.losses import ScoredRows
from treelearn._model.forest import Forest
from treelearn._runtime.team import Team

def project(
    values: NDArray[np.float32], factors: NDArray[np.float32], sums: NDArray[np.float32]
) -> None: ...
def fit_vectors(
    tree: Forest, leaf_of: NDArray[np.uint32], rows: ScoredRows, settings: HistSettings, team: Team
) -> NDArray[np.float64]: ...
