from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._train.hist.bins import BinnedTable

_Derivatives = NDArray[np.float32]

class Scratch:
    def __init__(self, n_rows: int) -> None: ...
    def zeros(self, shape: tuple[int, ...]) -> NDArray[np.int64]: ...

class ShardRows:
    def __init__(
        self,
        table: BinnedTable,
        weights: NDArray[np.float64] | None,
        sizes: NDArray[np.uint32] | None,
        is_training: bool,
        keep: Callable[[Any], Any],
    ) -> None: ...
    def measure(self, gradients: _Derivatives, hessians: _Derivatives) -> tuple[float, float]: ...
    def start_tree(self, scratch: Scratch, is_left_out: NDArray[np.uint8] | None) -> None: ...
    def quantize(
        self,
        gradients: _Derivatives,
        hessians: _Derivatives,
        magnitudes: Sequence[float],
        size_bits: int,
    ) -> None: ...
    def sum_root(self, scratch: Scratch, histogram: NDArray[np.int64]) -> None: ...
    def partition_sets(
        self, scratch: Scratch, requests: NDArray[np.uint8], sums: NDArray[np.int64] | None
    ) -> None: ...
    def add_values(self, by_set: NDArray[np.float64], scores: NDArray[np.float64]) -> None: ...
    def find_leaves(self, node_of_set: NDArray[np.uint32]) -> NDArray[np.uint32]: ...
