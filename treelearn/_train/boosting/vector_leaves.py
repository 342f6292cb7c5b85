"""Grow one tree for all outputs, with a vector of values in each leaf.

The tree's splits are chosen on a random signed sum of the outputs' derivatives, as in SketchBoost
(Iosipoi and Vakhrushev, 2022). A round therefore costs the histograms of one tree, however many
outputs there are.
"""

from dataclasses import replace

import numpy as np

from treelearn._model.forest import Forest
from treelearn._train.boosting.vectors import draw_signs, fit_vectors, project
from treelearn._train.hist.grower import HistGrower
from treelearn._train.hist.row_sample import RowSample
from treelearn._train.hist.settings import HistSettings
from treelearn._train.losses.base import ScoredRows


class VectorGrower:
    """Has a histogram grower choose the splits, and then fits every output's leaf values."""

    def __init__(self, grower: HistGrower, settings: HistSettings, n_rows: int) -> None:
        self.grower, self.settings = grower, settings
        self.gradients, self.hessians = np.empty((2, 1, n_rows), np.float32)
        self.leaf_of = np.empty(n_rows, np.uint32)

    def grow(self, rows: ScoredRows, sample: RowSample | None, seed: int) -> Forest:
        signs = draw_signs(len(rows.scores), seed)
        project(rows.gradients, signs, self.gradients)
        project(rows.hessians, np.abs(signs), self.hessians)
        if sample and sample.probabilities is not None:
            # `fit_vectors` knows no probabilities, so a sample would bias its sums.
            sample = replace(sample, refits_leaves=True)
        tree = self.grower.grow_structure(self.gradients, self.hessians, sample, seed, self.leaf_of)
        return replace(
            tree, value=fit_vectors(tree, self.leaf_of, rows, self.settings, rows.thread_pool)
        )
