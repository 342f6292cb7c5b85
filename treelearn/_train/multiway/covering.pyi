from typing import Any

import numpy as np
from numpy.typing import NDArray

THEORY_FRACTION: float

class RuleSimplifier:
    def __init__(
        self,
        classes: NDArray[np.int32],
        weights: NDArray[np.float64],
        class_weights: NDArray[Any],
        costs: NDArray[np.float64] | None,
        max_depth: int,
    ) -> None: ...
    def set_condition(self, depth: int, holds: NDArray[np.bool_], bits: float) -> None: ...
    def simplify(
        self, n_conditions: int, label: int
    ) -> tuple[list[int], float, float, float] | None: ...
    def list_rows(self) -> NDArray[np.int32]: ...

class RuleVoting:
    errors: float
    changes: NDArray[np.float64]
    def __init__(
        self,
        coverage: Any,
        labels: NDArray[np.int32],
        votes: NDArray[np.int32],
        is_chosen: NDArray[np.bool_],
        classes: NDArray[np.int32],
        weights: NDArray[np.float64],
        costs: NDArray[np.float64] | None,
    ) -> None: ...
    def toggle(self, rule: int) -> None: ...
