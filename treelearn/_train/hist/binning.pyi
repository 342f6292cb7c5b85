import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import Ranks
from treelearn._data.table import DenseTable, SparseTable
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.hist.bins import BinScheme

def place_edges(ranks: Ranks, bin_start: NDArray[np.int64], edges: NDArray[np.float64]) -> None: ...
def code_columns(
    scheme: BinScheme,
    table: DenseTable,
    codes: NDArray[np.uint8],
    code_start: NDArray[np.int64],
    thread_pool: ThreadPool,
) -> tuple[NDArray[np.int32], NDArray[np.float64]]: ...
def find_ranges(
    table: DenseTable, thread_pool: ThreadPool
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
def mark_outside(
    table: DenseTable,
    lows: NDArray[np.float64],
    highs: NDArray[np.float64],
    thread_pool: ThreadPool,
) -> NDArray[np.bool_]: ...
def code_entries(
    scheme: BinScheme, table: SparseTable, thread_pool: ThreadPool
) -> tuple[NDArray[np.uint32], NDArray[np.int32]]: ...
def pack_panels(columns: list[NDArray[np.uint8]], thread_pool: ThreadPool) -> NDArray[np.uint8]: ...
def list_entries(
    scheme: BinScheme,
    codes: NDArray[np.uint8],
    code_start: NDArray[np.int64],
    default_bin: NDArray[np.int32],
    n_rows: int,
) -> tuple[NDArray[np.int64], NDArray[np.uint32], NDArray[np.uint32]]: ...
