import numpy as np
from numpy.typing import NDArray

class RiskSets:
    def __init__(self, events: NDArray[np.bool_], times: NDArray[np.float64]) -> None: ...
    def set_scores(self, scores: NDArray[np.float64]) -> None: ...
    def set_weights(self, weights: NDArray[np.float64]) -> None: ...
    def measure_loss(self, weights: NDArray[np.float64]) -> float: ...
    def differentiate(
        self, gradients: NDArray[np.float32], hessians: NDArray[np.float32]
    ) -> None: ...

def differentiate_log_logistic(
    scores: NDArray[np.float64],
    log_times: NDArray[np.float64],
    events: NDArray[np.float64],
    weights: NDArray[np.float64],
    scale: float,
    gradients: NDArray[np.float32],
    hessians: NDArray[np.float32],
) -> float: ...
