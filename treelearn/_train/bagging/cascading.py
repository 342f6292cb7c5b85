"""Grow the layers of a cascade, on vectors from trees that did not see the row."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from treelearn._data.sampling.bootstrap import BootstrapSampler
from treelearn._data.sampling.duplicates import DuplicateGroups, GroupFolds
from treelearn._data.sampling.fingerprints import add_targets
from treelearn._data.schema import Schema
from treelearn._data.table import Table
from treelearn._data.training import TrainingData
from treelearn._model.cascade import Layer, round_to
from treelearn._model.compact_forest import CompactForest
from treelearn._runtime.seeds import derive_seed
from treelearn._train.bagging.bagging import BaggingContext, Floats
from treelearn._train.bagging.compact_bagging import ForestTrainer

# A row that fewer than this share of the trees leave out goes to a fold.
_LEAST_SHARE_LEFT_OUT = 0.05
_N_FALLBACK_FOLDS = 5


@dataclass(frozen=True, slots=True)
class GrownLayer:
    layer: Layer
    #: The R2 of the mean of the held-out vectors.
    score: float
    #: Whether they fall as the targets rise. A next layer would turn them round, and so be wrong on
    #: new rows, whose vectors come from trees that saw their neighbours.
    misleads: bool
    #: Each input column's share of the gain, with that of a vector passed back to its sources.
    importances: Floats


@dataclass(frozen=True, slots=True, kw_only=True)
class CascadeGrower:
    data: TrainingData
    duplicates: DuplicateGroups
    trainer: ForestTrainer
    #: For each forest of a layer, whether it is completely random.
    kinds: Sequence[bool]
    n_trees: int
    #: None for out-of-bag vectors, a number of folds, or the folds.
    folds: int | GroupFolds | None
    step: float
    make_nursery: Callable[[TrainingData, BootstrapSampler], BaggingContext]

    def grow_layers(self, seed: int) -> Iterator[GrownLayer]:
        """Layer after layer, without end."""
        data, groups = self.data, self.duplicates
        line = BootstrapSampler.by(
            add_targets(groups.known.fingerprints[groups.group_of], data.targets)
        )
        n_columns = data.schema.n_columns
        sources = np.empty((0, n_columns))
        while True:
            context, examples = self.make_nursery(data, line), data.table.take(groups.examples)
            groves, vectors, shares = [], [], []
            for is_completely_random in self.kinds:
                seed = derive_seed(seed, 0)
                of_kind = context.completely_random() if is_completely_random else context
                grove, held_out = self._grow_forest(of_kind, examples, derive_seed(seed, 1))
                gains = grove.forest.gain_fractions(data.schema.n_columns)
                by_forest = gains[n_columns:].reshape(len(sources), grove.n_values).sum(axis=1)
                shares.append(gains[:n_columns] + by_forest @ sources)
                groves.append(grove.rested())
                vectors.append(round_to(held_out, self.step))
            sources = np.array(shares)
            joined = np.hstack(vectors)
            joined = joined if data.labels is None else joined.astype(np.float32)
            importances = sources.sum(axis=0) / (sources.sum() or 1)
            yield GrownLayer(Layer(groves, joined), *self._score(vectors), importances)
            data = replace(
                data,
                table=self.data.table.append(joined[groups.group_of].T),
                schema=Schema(n_columns + joined.shape[1], None, data.schema.encodings),
            )

    def _grow_forest(
        self, context: BaggingContext, examples: Table, seed: int
    ) -> tuple[CompactForest, Floats]:
        """A forest of all the rows, and a vector for each group from trees that did not see it."""
        groups, trainer = self.duplicates, self.trainer
        if self.folds is not None and context.settings.has_random_cuts:
            context = replace(context, n_draws=None)
        grove, is_left_out = trainer.plant(context, self.n_trees, seed, groups)
        if len(groups) == 1:
            return grove, grove.predict(examples, None)
        if isinstance(self.folds, tuple):
            return grove, self._cross_predict(context, examples, self.folds, self.n_trees, seed)
        if self.folds is not None:
            folds = groups.make_folds(np.arange(len(groups)), self.folds, seed)
            return grove, self._cross_predict(context, examples, folds, self.n_trees, seed)

        vectors = grove.predict(examples, trainer.n_jobs, is_left_out)
        is_stuck = is_left_out.sum(axis=0) < _LEAST_SHARE_LEFT_OUT * self.n_trees
        if is_stuck.any():
            # A few such rows can be held out together, and need few trees.
            share = np.average(is_stuck[groups.group_of], weights=self.data.sizes) * (1 - 1e-9)
            folds = groups.make_folds(
                np.flatnonzero(is_stuck), math.ceil(share * _N_FALLBACK_FOLDS), seed
            )
            n_trees = math.ceil(self.n_trees * np.clip(share, _LEAST_SHARE_LEFT_OUT, 1 / math.e))
            vectors[is_stuck] = self._cross_predict(context, examples, folds, n_trees, seed)[
                is_stuck
            ]
        return grove, vectors

    def _cross_predict(
        self, context: BaggingContext, examples: Table, folds: GroupFolds, n_trees: int, seed: int
    ) -> Floats:
        """Each group's vector from the fold that holds it out, whose trees are not kept."""
        vectors = np.zeros((examples.n_rows, sum(context.settings.n_classes) or 1))
        for fold, (is_held, may_train) in enumerate(zip(*folds, strict=True)):
            part = context.restricted_to(may_train[self.duplicates.group_of])
            grove, _ = self.trainer.plant(part, n_trees, derive_seed(seed, self.n_trees + fold))
            held = np.flatnonzero(is_held)
            vectors[held] = grove.predict(examples.take(held), self.trainer.n_jobs)
        return vectors

    def _score(self, vectors: Sequence[Floats]) -> tuple[float, bool]:
        """Classes count as indicators. Accuracy would be too coarse to tell layers apart."""
        data, mean = self.data, np.mean(vectors, axis=0)[self.duplicates.group_of]
        if data.labels is None:
            # Counting in steps keeps the squares of any target in range.
            targets, mean = data.targets / self.step, mean / self.step
        else:
            targets = data.targets == np.arange(mean.shape[1])
        centre = np.average(targets, axis=0, weights=data.weights)
        error, spread, covariance = (
            np.average((first * second).sum(axis=1), weights=data.weights)
            for first, second in (
                (targets - mean, targets - mean),
                (targets - centre, targets - centre),
                (targets - centre, mean - centre),
            )
        )
        return float(1 - error / spread) if spread else 1.0, bool(covariance <= 1e-9 * spread)


def choose_step(targets: NDArray[np.generic]) -> float:
    """A power of two, far above the rounding of a mean and far below its noise."""
    if targets.dtype.kind == "i":
        return 2.0**-24  # which float32 holds exactly
    low, high = float(targets.min()), float(targets.max())
    return max(
        2.0 ** (math.frexp(high / 2 - low / 2)[1] - 30) * (low < high), math.ulp(max(high, -low))
    )
