"""Quinlan's ID3, which grows an unpruned tree by information gain."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from treelearn._data.identifiers import warn_about_identifiers
from treelearn._data.parameters import Constraint, Integer, OneOf, Real
from treelearn._data.training import TrainingData
from treelearn._model.model import Model
from treelearn._train.multiway.columns import Columns
from treelearn._train.multiway.discretizing import branch_on_bins, keep_mdl_cuts
from treelearn._train.multiway.fitting import TreeInputs, UnprunedTree
from treelearn.tree._multiway import COMMON_ATTRIBUTES, COMMON_PARAMETERS, MultiwayClassifier


class ID3Classifier(MultiwayClassifier):
    __doc__ = f"""A tree with one branch for each category, grown by information gain.

    Numeric columns are cut into bins once, before the tree is grown. A column is split on at most
    once on a path, and nothing is pruned. Missing values are a category of their own, and a branch
    that no training row took predicts as its parent does.

    Parameters
    ----------
    discretization : {{"mdl", "quantile"}}, default="mdl"
        ``"mdl"`` is Fayyad and Irani's method, which keeps the cuts that tell enough about the
        labels, and may keep none; a column of two values keeps both. ``"quantile"`` makes bins of
        about equal weight.
    max_bins : int, default=None
        The number of quantile bins, between which ``"mdl"`` then chooses its cuts. With None,
        ``"mdl"`` tries every cut, and ``"quantile"`` makes 1 + log2(rows) bins, rounded up.
    significance_level : float, default=None
        Split on a column only where a chi-square test at this significance level, such as 0.01,
        finds that the labels depend on it. With None, any positive gain is enough.
    min_samples_leaf : int or float, default=1
        The minimum weight of every branch that has rows. One rare category therefore rules out its
        whole column at a node, so ``min_samples_split`` suits raw tables better. A float is a
        fraction of the total weight.
{COMMON_PARAMETERS}

    Attributes
    ----------
{COMMON_ATTRIBUTES}

    Examples
    --------
    >>> from treelearn import ID3Classifier
    >>> X = [["F", "study"], ["F", "work"], ["M", "work"], ["M", "study"]]
    >>> tree = ID3Classifier().fit(X, ["Pokemon Go", "WhatsApp", "Snapchat", "Pokemon Go"])
    >>> tree.predict([["M", "work"]]).tolist()
    ['Snapchat']
    >>> tree.get_n_leaves()
    3
    """

    _criterion = "entropy"
    # A few ordered categories get a branch each, as in the textbook.
    _max_kept_categories = 8
    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **MultiwayClassifier._constraints,
        "discretization": OneOf("mdl", "quantile"),
        "max_bins": OneOf(None) | Integer(2),
        "significance_level": OneOf(None) | Real(0, 1, open_low=True, open_high=True),
    }
    discretization: str
    max_bins: int | None
    significance_level: float | None

    def __init__(
        self,
        *,
        discretization: str = "mdl",
        max_bins: int | None = None,
        significance_level: float | None = None,
        min_samples_leaf: float = 1,
        min_samples_split: float = 2,
        max_depth: int | None = None,
        max_features: float | str | None = None,
        random_state: Any = None,
        categorical_features: Any = "from_dtype",
        class_weight: Any = None,
    ) -> None:
        self._store_parameters(locals())

    def _learn(self, data: TrainingData, weights: NDArray[np.float64]) -> Model:
        warn_about_identifiers(data, stacklevel=5)
        settings = self._make_settings(
            data,
            weights,
            algorithm="id3",
            distributes_missing=False,
            significance=self.significance_level,
        )
        max_bins = self.max_bins
        if max_bins is None and self.discretization == "quantile":
            max_bins = 1 + math.ceil(math.log2(data.total_size))
        columns = Columns.of(data, max_bins=max_bins)
        if self.discretization == "mdl":
            columns = keep_mdl_cuts(columns, data.targets[:, 0], weights, settings)
        inputs = TreeInputs(data, branch_on_bins(columns), settings, weights)
        return inputs.as_model(UnprunedTree(inputs).finish())
