"""Grow the layers of a deep forest's cascade.

Each forest of a layer gives every row a vector, which is its class probabilities or its prediction.
The vectors are extra columns for the next layer. A training row's vector comes only from trees that
saw neither it nor a duplicate of it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from treelearn._data.sampling.bootstrap import BootstrapSampler
from treelearn._data.sampling.duplicates import DuplicateGroups, GroupFolds
from treelearn._data.schema import Schema
from treelearn._data.table import Table
from treelearn._data.training import TrainingData
from treelearn._model.cascade import Layer, round_to
from treelearn._model.compact_forest import CompactForest
from treelearn._runtime.seeds import derive_seed
from treelearn._train.bagging.bagging import BaggingContext, Floats
from treelearn._train.bagging.bags import Bags
from treelearn._train.bagging.compact_bagging import ForestTrainer

# A row that less than this fraction of the trees leave out gets its vector from a fold instead.
_MIN_FRACTION_LEFT_OUT = 0.05
_N_FALLBACK_FOLDS = 5


@dataclass(frozen=True, slots=True)
class GrownLayer:
    """A layer, with what the estimator needs to decide whether to keep it."""

    layer: Layer
    #: The score is the R2 of the mean of the held-out vectors.
    score: float
    #: This is true if the held-out vectors do not rise with the targets. A next layer would learn
    #: to invert them, and so be wrong on new rows, whose vectors come from all the trees.
    misleads: bool
    #: This is each input column's fraction of the gain. The gain of a vector is passed back to the
    #: columns that produced it.
    importances: Floats


@dataclass(frozen=True, slots=True, kw_only=True)
class CascadeGrower:
    """The training data and settings from which a cascade's layers are grown."""

    data: TrainingData
    duplicates: DuplicateGroups
    trainer: ForestTrainer
    #: This says, for each forest of a layer, whether it is completely random.
    kinds: Sequence[bool]
    n_trees: int
    #: This is None for out-of-bag vectors, or else a number of folds or the folds themselves.
    folds: int | GroupFolds | None
    #: Vectors are rounded to multiples of this step. See `choose_step`.
    step: float
    #: This function builds the context for one layer's table.
    make_context: Callable[[TrainingData, BootstrapSampler], BaggingContext]

    def grow_layers(self, seed: int) -> Iterator[GrownLayer]:
        """Yield one layer after another, until the caller stops."""
        data, groups = self.data, self.duplicates
        sampler = groups.make_sampler(data.targets)
        n_columns = data.schema.n_columns
        # Each forest of the previous layer has a row here, with its gain fractions by input column.
        sources = np.empty((0, n_columns))
        while True:
            context, first_rows = (
                self.make_context(data, sampler),
                data.table.take(groups.first_rows),
            )
            forests, vectors, gain_fractions = [], [], []
            for is_completely_random in self.kinds:
                seed = derive_seed(seed, 0)
                forest_context = context.completely_random() if is_completely_random else context
                forest, held_out = self._grow_forest(
                    forest_context, first_rows, derive_seed(seed, 1)
                )
                gains = forest.forest.gain_fractions(data.schema.n_columns)
                by_forest = gains[n_columns:].reshape(len(sources), forest.n_values).sum(axis=1)
                gain_fractions.append(gains[:n_columns] + by_forest @ sources)
                forests.append(forest.without_predictor())
                vectors.append(round_to(held_out, self.step))
            sources = np.array(gain_fractions)
            joined = np.hstack(vectors)
            joined = joined if data.labels is None else joined.astype(np.float32)
            importances = sources.sum(axis=0) / (sources.sum() or 1)
            score, misleads = self._score(vectors, context.bags)
            yield GrownLayer(Layer(forests, joined), score, misleads, importances)
            data = replace(
                data,
                table=self.data.table.append(joined[groups.group_of].T),
                schema=Schema(n_columns + joined.shape[1], None, data.schema.encodings),
            )

    def _grow_forest(
        self, context: BaggingContext, first_rows: Table, seed: int
    ) -> tuple[CompactForest, Floats]:
        """Return a forest of all the rows, and each group's vector from trees that did not see it.

        A group is a set of duplicate rows, and `first_rows` holds one row of each.
        """
        groups, trainer = self.duplicates, self.trainer
        if self.folds is not None and context.settings.has_random_splits:
            context = replace(context, sampling="take_all")
        forest, is_left_out = trainer.grow_forest(context, self.n_trees, seed, groups)
        if len(groups) == 1:
            return forest, forest.predict(first_rows, None)
        if isinstance(self.folds, tuple):
            return forest, self._cross_predict(context, first_rows, self.folds, self.n_trees, seed)
        if self.folds is not None:
            folds = groups.make_folds(np.arange(len(groups)), self.folds, seed)
            return forest, self._cross_predict(context, first_rows, folds, self.n_trees, seed)

        vectors = forest.predict(first_rows, trainer.n_jobs, is_left_out)
        is_rarely_out = is_left_out.sum(axis=0) < _MIN_FRACTION_LEFT_OUT * self.n_trees
        if is_rarely_out.any():
            # If such rows are few, they can be held out together, and they need only a few trees.
            fraction = np.average(is_rarely_out[groups.group_of], weights=context.bags.rates)
            fraction *= 1 - 1e-9
            folds = groups.make_folds(
                np.flatnonzero(is_rarely_out), math.ceil(fraction * _N_FALLBACK_FOLDS), seed
            )
            n_trees = math.ceil(
                self.n_trees * np.clip(fraction, _MIN_FRACTION_LEFT_OUT, 1 / math.e)
            )
            by_folds = self._cross_predict(context, first_rows, folds, n_trees, seed)
            vectors[is_rarely_out] = by_folds[is_rarely_out]
        return forest, vectors

    def _cross_predict(
        self, context: BaggingContext, first_rows: Table, folds: GroupFolds, n_trees: int, seed: int
    ) -> Floats:
        """Predict each group with temporary trees of the fold that holds it out."""
        vectors = np.zeros((first_rows.n_rows, sum(context.settings.n_classes) or 1))
        for fold, (is_held, may_train) in enumerate(zip(*folds, strict=True)):
            part = context.restricted_to(may_train[self.duplicates.group_of])
            forest, _ = self.trainer.grow_forest(
                part, n_trees, derive_seed(seed, self.n_trees + fold)
            )
            held = np.flatnonzero(is_held)
            vectors[held] = forest.predict(first_rows.take(held), self.trainer.n_jobs)
        return vectors

    def _score(self, vectors: Sequence[Floats], bags: Bags) -> tuple[float, bool]:
        """Return the R2 of the mean vector, and whether that vector misleads.

        Classes are scored as indicator columns, since accuracy is too coarse to tell layers apart.
        """
        data, mean = self.data, np.mean(vectors, axis=0)[self.duplicates.group_of]
        if data.labels is None:
            # Measuring in steps keeps the squares of any target within range.
            targets, mean = data.targets / self.step, mean / self.step
        else:
            targets = data.targets == np.arange(mean.shape[1])
        weights = bags.scoring_weights()
        centre = np.average(targets, axis=0, weights=weights)
        error, spread, covariance = (
            np.average((first * second).sum(axis=1), weights=weights)
            for first, second in (
                (targets - mean, targets - mean),
                (targets - centre, targets - centre),
                (targets - centre, mean - centre),
            )
        )
        return float(1 - error / spread) if spread else 1.0, bool(covariance <= 1e-9 * spread)


def choose_step(targets: NDArray[np.generic]) -> float:
    """Return a power of two that is far above a mean's rounding error and far below its noise."""
    if targets.dtype.kind == "i":
        return 2.0**-24  # float32 holds probabilities in these steps exactly.
    low, high = float(targets.min()), float(targets.max())
    return max(
        2.0 ** (math.frexp(high / 2 - low / 2)[1] - 30) * (low < high), math.ulp(max(high, -low))
    )
