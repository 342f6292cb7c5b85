"""All the shards together, as the boosting loop and a `RemoteGrower` see them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._train.losses.base import Floats
from treelearn.dask._coordinator import Coordinator
from treelearn.dask._shards import DIGIT_BITS, Nodes, Reply, flip_negatives


class RemoteRows:
    """Each method has all shards take the step of the same name, and combines their replies."""

    #: As in `ScoredRows`, this says that no rows are held out by cross-validation.
    is_training = None

    def __init__(self, coordinator: Coordinator) -> None:
        self.coordinator, self.worker_config = coordinator, coordinator.worker_config
        size, n_training, n_validation = _integers(coordinator.run_step("count")).tolist() or (
            0,
            0,
            0,
        )
        if not n_training:
            raise ValueError("No rows are left to train on. Lower validation_fraction.")
        self.validates = n_validation > 0
        self.size_scale, self.size_bits = self.worker_config.size_scale, size.bit_length()
        self.magnitudes: list[float] = []
        #: If `update` has already started the next tree, this is the histogram of its root.
        self.root: NDArray[np.int64] | None = None

    def update(self) -> float:
        """Update the derivatives, and return the loss. This usually starts the next tree too.

        The scales of a tree depend only on the exponents of the magnitudes, which seldom change
        from one round to the next. Trying the last ones saves a round trip and a pass over memory.
        """
        guess = self.magnitudes[:2] if self.worker_config.sampler.fraction >= 1 else []
        reply = self.coordinator.run_step("update", guess, self.size_bits)
        loss, weight, held_loss, held_weight, *self.magnitudes = _sum(reply)
        is_right = _list_exponents(guess) == _list_exponents(self.magnitudes[:2])
        self.root = _integers(reply) if is_right else None
        self.held_loss = held_loss / (held_weight or 1)
        return loss / weight

    def score(self, _: Any) -> float:
        """Return minus the validation loss. Those rows follow each tree while it grows."""
        return -self.held_loss

    def sample_rows(self, seed: int) -> None:
        if self.worker_config.sampler.fraction < 1:
            self.magnitudes = _sum(self.coordinator.run_step("sample_rows", seed))

    def start_tree(self, output: int) -> tuple[list[float], NDArray[np.int64]]:
        magnitudes = self.magnitudes[2 * output : 2 * output + 2]
        root, self.root = self.root, None
        if root is None:
            reply = self.coordinator.run_step("start_tree", output, magnitudes, self.size_bits)
            root = _integers(reply)
        return magnitudes, root

    def partition_sets(self, requests: NDArray[np.uint8], n_summed: int) -> Any:
        if n_summed:
            return _integers(self.coordinator.run_step("partition_sets", requests, n_summed))
        self.coordinator.queue_step("partition_sets", requests, 0)
        return ()

    def sum_leaf_weights(self, node_of_set: Nodes, sizes: Floats) -> Floats:
        """Return the weight of all the rows in each leaf. `sizes` counts only those drawn."""
        if not self.worker_config.is_weighted and self.worker_config.sampler.fraction >= 1:
            return sizes
        reply = self.coordinator.run_step("sum_leaf_weights", node_of_set, len(sizes))
        return _integers(reply) / self.worker_config.weight_scale

    def find_quantiles(self, output: int, node_of_set: Nodes, n_nodes: int) -> Floats:
        """Return a weighted quantile of each leaf's residuals, by radix selection.

        The residuals are float32. Each round trip finds one more byte of every leaf's quantile.
        """
        prefixes, nodes, wanted = np.zeros(n_nodes, np.uint32), np.arange(n_nodes), None
        for shift in range(32 - DIGIT_BITS, -1, -DIGIT_BITS):
            reply = self.coordinator.run_step("count_digits", output, node_of_set, prefixes, shift)
            weights = _integers(reply).reshape(n_nodes, -1)
            ends = weights.cumsum(axis=1)
            if wanted is None:
                wanted = np.ceil(
                    ends[:, -1] * self.worker_config.loss.leaf_quantile(output)
                ).astype(np.int64)
            digits = (ends >= np.minimum(wanted, ends[:, -1])[:, None]).argmax(axis=1)
            wanted = wanted - (ends - weights)[nodes, digits]
            prefixes = prefixes << DIGIT_BITS | digits.astype(np.uint32)
        bits = flip_negatives((prefixes ^ np.uint32(1 << 31)).view(np.int32))
        return np.where(ends[:, -1] > 0, bits.view(np.float32), 0).astype(np.float64)

    def add_values(self, output: int, by_set: Floats) -> None:
        self.coordinator.queue_step("add_values", output, by_set)


def _integers(reply: Reply) -> NDArray[np.int64]:
    return (
        np.empty(0, np.int64) if reply.integers is None else np.require(reply.integers, None, "A")
    )


def _list_exponents(magnitudes: list[float]) -> list[int]:
    return [math.frexp(each)[1] for each in magnitudes]


def _sum(reply: Reply) -> list[float]:
    return [math.fsum(column) for column in zip(*reply.floats, strict=True)]
