"""Turn a partition into shards of binned rows, which a worker keeps during a fit."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.errors import naming_validation_data
from treelearn._data.offsets import extract_offsets
from treelearn._data.schema import Schema
from treelearn._data.table import DenseTable
from treelearn._data.targets import check_outputs
from treelearn._data.training import TrainingData
from treelearn._model.offset import Offset
from treelearn._runtime.seeds import derive_seed
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.boosting.row_sampling import RowSampler
from treelearn._train.hist.binning import code_columns
from treelearn._train.hist.bins import BinScheme, find_code_starts
from treelearn._train.hist.gradients import round_sizes
from treelearn._train.losses.base import Floats, Loss
from treelearn.dask._holdout import GroupHoldoutRule, HoldoutRule
from treelearn.dask._partitions import PartitionReader

# A thread works on one shard at a time. A shard of this size stays in the cache between passes.
MAX_SHARD_ROWS = 1 << 18


@dataclass(frozen=True)
class BinnedShard:
    """The binned rows of one shard. They depend only on its partition, and not on the worker."""

    seed: int
    is_validation: bool
    codes: NDArray[np.uint8]
    targets: NDArray[Any]
    weights: Floats | None
    sizes: NDArray[np.uint32] | None
    offsets: Floats | None

    def __sizeof__(self) -> int:
        return sum(getattr(each, "nbytes", 0) for each in vars(self).values())


@dataclass(frozen=True, kw_only=True)
class WorkerConfig:
    """What every worker needs to know in order to bin its partitions and take part in a fit."""

    reader: PartitionReader
    schema: Schema
    scheme: BinScheme
    loss: Loss
    #: This is the number of columns of y.
    n_outputs: int
    offset: Offset | None
    sampler: RowSampler
    seed: int
    #: This is None if no rows are held out of the training partitions.
    holdout: HoldoutRule | GroupHoldoutRule | None
    #: A larger row is never held out, since it alone would decide when to stop. In a
    #: held-out group, it cannot train either.
    max_held_size: float
    is_weighted: bool
    #: These are the class weights, by class code.
    class_weights: Floats | None
    #: A row's size is capped at `max_size`, and stored as an integer multiple of 1 / `size_scale`.
    max_size: float
    size_scale: float
    #: Weights are multiplied by this and summed as integers, so that no order of addition matters.
    weight_scale: float

    def code(self, index: int, is_validation: bool, *partition: Any) -> list[BinnedShard]:
        """Return the shards of the partition numbered `index`, with the training shards first."""
        with naming_validation_data() if is_validation else nullcontext():
            data = self._read(partition)
        if data is None:
            return []
        seed, n_rows = derive_seed(self.seed, index), data.table.n_rows
        is_kept = np.ones(n_rows, bool) if data.weights is None else data.weights > 0
        is_held = np.full(n_rows, is_validation)
        if self.holdout:
            is_held = self.holdout.mark_held(data, seed)
            if data.sizes is not None and data.groups is None:
                is_held &= data.sizes <= self.max_held_size
            elif data.sizes is not None:
                is_kept &= ~is_held | (data.sizes <= self.max_held_size)
        if self.offset:
            with naming_validation_data() if is_validation else nullcontext():
                data = extract_offsets(data, self.offset.column)
        shards: list[BinnedShard] = []
        for is_held_out in (False, True):
            rows = np.flatnonzero(is_kept & (is_held == is_held_out))
            n_shards = -(-len(rows) // MAX_SHARD_ROWS)
            for piece in np.array_split(rows, n_shards) if n_shards else ():
                part = data if len(piece) == n_rows else data.take(piece)
                shards.append(self._code(part, derive_seed(seed, len(shards)), is_held_out))
        return shards

    def _read(self, partition: tuple[Any, ...]) -> TrainingData | None:
        data = self.reader.read(*partition)
        if data is None:
            return None
        if data.labels is None:
            check_outputs(data.targets.shape[1], self.n_outputs)
        self.loss.check_targets(data.y)
        if not self.is_weighted and data.sizes is None:
            return data
        sizes = data.sizes_or_ones()
        weights = (
            sizes if self.class_weights is None else sizes * self.class_weights[data.targets[:, 0]]
        )
        return replace(data, sizes=sizes, weights=weights)

    def _code(self, data: TrainingData, seed: int, is_validation: bool) -> BinnedShard:
        assert isinstance(data.table, DenseTable)
        code_start = find_code_starts(self.scheme, data.table.n_rows)
        codes = np.zeros(code_start[-1], np.uint8)
        code_columns(self.scheme, data.table, codes, code_start, ThreadPool(1))
        sizes = None
        if data.sizes is not None and not is_validation:
            sizes = round_sizes(np.minimum(data.sizes, self.max_size), self.size_scale)
        return BinnedShard(
            seed, is_validation, codes, data.targets, data.weights, sizes, data.offsets
        )
