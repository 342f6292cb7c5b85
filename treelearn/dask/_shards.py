"""What one shard does at each step of a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.table import DenseTable
from treelearn._data.training import TrainingData
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.hist.bins import lay_out_shard
from treelearn._train.hist.shard import Scratch, ShardRows
from treelearn._train.losses.base import Floats, ScoredRows
from treelearn.dask._coding import BinnedShard, WorkerConfig
from treelearn.dask._paging import Pager

DIGIT_BITS = 8
Nodes = NDArray[np.uint32]


@dataclass
class Reply:
    """The answer of one or more shards to a step.

    Integers are summed as replies merge. Floats are only collected, and are summed exactly at the
    end, so the result does not depend on which worker has which shard.
    """

    integers: NDArray[np.int64] | None = None
    floats: list[Sequence[float]] = field(default_factory=list)
    #: If given, this allocates the integers.
    scratch: Scratch | None = None

    def accumulator(self, *shape: int) -> NDArray[np.int64]:
        """Return the integers to add to, which start as zeros of the given shape."""
        if self.integers is None:
            self.integers = self.scratch.zeros(shape) if self.scratch else np.zeros(shape, np.int64)
        return self.integers

    def __iadd__(self, other: "Reply") -> "Reply":
        if other.integers is not None and self.integers is not None:
            self.integers += other.integers
        elif other.integers is not None:
            # The other's array may be read-only, or belong to a `Scratch`.
            self.integers = other.integers.copy()
        self.floats += other.floats
        return self


def count_bytes(binned: BinnedShard, worker_config: WorkerConfig) -> int:
    """Return an upper bound on the memory that a `Shard` of these rows takes."""
    n_rows, n_outputs = len(binned.targets), worker_config.loss.n_scores
    return (
        binned.__sizeof__()
        + n_rows * (len(worker_config.scheme.n_bins) + 28 + 16 * n_outputs)
        + 4096
    )


class Shard:
    """Some rows of the table, with their scores and their leaves in the tree being grown.

    Each public method is a step of the fit. If nobody waits for a step's result, its `reply` is
    None, and the shard only updates its own state.
    """

    def __init__(self, binned: BinnedShard, worker_config: WorkerConfig, pager: Pager) -> None:
        n_rows, keep = len(binned.targets), pager.keep
        self.worker_config, self.seed, self.pager = worker_config, binned.seed, pager
        self.trains = not binned.is_validation
        self.is_left_out: NDArray[np.uint8] | None = None
        table = lay_out_shard(
            worker_config.scheme, keep(binned.codes), n_rows, has_panels=self.trains
        )
        table = replace(table, panels=keep(table.panels))
        weights, sizes, targets = keep(binned.weights), keep(binned.sizes), keep(binned.targets.T)
        self.size = self.trains * int(n_rows if sizes is None else sizes.sum(dtype=np.int64))
        self.parts = ShardRows(table, weights, sizes, self.trains, keep)
        blank = DenseTable(n_rows, 0)
        data = TrainingData(
            blank, worker_config.schema, targets.T, None, weights, weights, None, n_rows
        )
        data = replace(data, offsets=keep(binned.offsets))
        self.rows = rows = ScoredRows.from_base(data, worker_config.loss, ThreadPool(1))
        rows.scores, rows.gradients, rows.hessians = map(
            keep, (rows.scores, rows.gradients, rows.hessians)
        )
        self.weight = n_rows if weights is None else float(weights.sum())

    def count(self, _: Scratch, reply: Reply | None) -> None:
        if reply:
            reply.accumulator(3)[:] += self.size, self.trains, not self.trains

    def update(
        self, scratch: Scratch, reply: Reply | None, magnitudes: list[float], size_bits: int
    ) -> None:
        """Reply with the training and validation losses and weights, then as `sample_rows` does.

        If `magnitudes` are given, also start the tree of the first output.
        """
        own = self.rows.update() * self.weight, self.weight
        if reply:
            reply.floats.append((*own, 0, 0) if self.trains else (0, 0, *own))
            reply.floats[-1] = (*reply.floats[-1], *self._measure())
        if magnitudes:
            self.start_tree(scratch, reply, 0, magnitudes, size_bits)

    def sample_rows(self, _: Scratch, reply: Reply | None, seed: int) -> None:
        sampler, rows = self.worker_config.sampler, self.rows
        if self.trains and (sample := sampler.draw(rows, seed << 32 | self.seed)):
            self.is_left_out = sample.is_left_out
            if sample.probabilities is not None:
                rows.gradients /= sample.probabilities
                rows.hessians /= sample.probabilities
        if reply:
            reply.floats.append(self._measure())

    def start_tree(
        self, scratch: Scratch, reply: Reply | None, output: int, magnitudes: Any, size_bits: int
    ) -> None:
        self.parts.start_tree(scratch, self.is_left_out)
        if self.trains:
            derivatives = self.rows.gradients[output], self.rows.hessians[output]
            self.parts.quantize(*derivatives, magnitudes, size_bits)
        if self.trains and reply:
            self.parts.sum_root(
                scratch, reply.accumulator(self.worker_config.scheme.bin_start[-1], 2)
            )

    def partition_sets(
        self, scratch: Scratch, reply: Reply | None, requests: Any, n_summed: int
    ) -> None:
        sums = None
        if self.trains and reply:
            sums = reply.accumulator(n_summed, self.worker_config.scheme.bin_start[-1], 2)
        self.parts.partition_sets(scratch, requests, sums)

    def sum_leaf_weights(
        self, _: Scratch, reply: Reply | None, node_of_set: Nodes, n_nodes: int
    ) -> None:
        if self.trains and reply:
            self._add_weights(reply, self.parts.find_leaves(node_of_set), slice(None), n_nodes)

    def count_digits(
        self,
        _: Scratch,
        reply: Reply | None,
        output: int,
        node_of_set: Nodes,
        prefixes: Nodes,
        shift: int,
    ) -> None:
        """Sum the weights by leaf and next digit, of residuals that have their leaf's prefix."""
        if not (self.trains and reply):
            return
        leaf_of = self.parts.find_leaves(node_of_set)
        targets = self.rows.targets[output % len(self.rows.targets)]
        residuals = (targets - self.rows.scores[output]).astype(np.float32)
        keys = (
            flip_negatives(residuals.view(np.int32)).view(np.uint32) ^ np.uint32(1 << 31)
        ) >> shift
        rows = np.flatnonzero(keys >> DIGIT_BITS == prefixes[leaf_of])
        places = leaf_of[rows] << DIGIT_BITS | keys[rows] & (1 << DIGIT_BITS) - 1
        self._add_weights(reply, places, rows, len(prefixes) << DIGIT_BITS)

    def add_values(self, _: Scratch, reply: Reply | None, output: int, by_set: Floats) -> None:
        self.parts.add_values(by_set, self.rows.scores[output])

    def _measure(self) -> list[float]:
        """Return the magnitudes of each output's gradients and hessians."""
        if not self.trains:
            return [0.0] * 2 * len(self.rows.scores)
        pairs = map(self.parts.measure, self.rows.gradients, self.rows.hessians)
        return [each for pair in pairs for each in pair]

    def _add_weights(self, reply: Reply, places: NDArray[Any], rows: Any, n_places: int) -> None:
        weights = self.rows.data.weights
        sums = np.bincount(places, None if weights is None else weights[rows], n_places)
        reply.accumulator(n_places)[:] += np.ceil(sums * self.worker_config.weight_scale).astype(
            np.int64
        )


def flip_negatives(bits: NDArray[np.int32]) -> NDArray[np.int32]:
    """Make the bits of floats sort as the floats do. A second call undoes the first."""
    return bits ^ (bits >> 31 & 0x7FFFFFFF)
