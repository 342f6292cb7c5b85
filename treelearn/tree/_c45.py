"""Quinlan's C4.5, release 8, with the behaviour of Weka's J48."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from treelearn._data.identifiers import find_identifiers
from treelearn._data.parameters import Boolean, Constraint, OneOf, Real
from treelearn._data.training import TrainingData
from treelearn._model.model import Model
from treelearn._train.multiway.chance import mark_doubtful
from treelearn._train.multiway.columns import Columns
from treelearn._train.multiway.fitting import TreeInputs, UnprunedTree
from treelearn.tree._multiway import (
    COMMON_ATTRIBUTES,
    COMMON_PARAMETERS,
    MISSING,
    MISSING_PARAMETER,
    MultiwayClassifier,
)


class C45Classifier(MultiwayClassifier):
    __doc__ = f"""A pruned multiway tree, grown by gain ratio. Its defaults give the tree of J48.

    A categorical column has a branch for each category, and a numeric one is cut at a threshold. A
    column that has a different category in nearly every row is never split on.

    Parameters
    ----------
    pruning : {{"error", "reduced_error"}} or None, default="error"
        ``"error"`` prunes by a pessimistic estimate of each subtree's errors.
        ``"reduced_error"`` grows the tree on some rows and prunes it on the others.
    confidence : float, default=0.25
        The confidence factor of the pessimistic estimate, at most 0.5. A lower value prunes more.
    subtree_raising : bool, default=True
        Whether ``pruning="error"`` may replace a node by its largest branch.
    validation_fraction : float, default=1/3
        The fraction of each class that reduced-error pruning holds out. The rows are taken at even
        steps, so the result depends on their order.
    collapse : bool, default=True
        Whether to undo the subtrees that correct no training error, even without pruning.
        Reduced-error pruning takes the place of this.
    binary_splits : bool, default=False
        Split one category from all the others, instead of giving each a branch.
    laplace : bool, default=False
        Add one row of each class to a leaf's probabilities. The tree and its labels stay the same.
    mdl_correction : bool, default=True
        Reduce the gain of a numeric split by the bits needed to name its threshold among the
        possible ones. This is the minimum description length (MDL) correction.
    threshold : {{"observed", "midpoint"}}, default="observed"
        ``"midpoint"`` puts a threshold halfway between the two values that it separates.
        ``"observed"`` puts it at the highest training value that is not above that midpoint.
{MISSING_PARAMETER}
{COMMON_PARAMETERS}

    Attributes
    ----------
{COMMON_ATTRIBUTES}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from treelearn import C45Classifier
    >>> X, y = load_iris(return_X_y=True)
    >>> tree = C45Classifier().fit(X, y)
    >>> tree.get_n_leaves(), tree.score(X, y)
    (5, 0.98)
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **MultiwayClassifier._constraints,
        "pruning": OneOf("error", "reduced_error", None),
        "confidence": Real(0, 0.5, open_low=True),
        "subtree_raising": Boolean(),
        "validation_fraction": Real(0, 1, open_low=True, open_high=True),
        "collapse": Boolean(),
        "binary_splits": Boolean(),
        "laplace": Boolean(),
        "mdl_correction": Boolean(),
        "threshold": OneOf("observed", "midpoint"),
        "missing": MISSING,
    }
    pruning: str | None
    confidence: float
    subtree_raising: bool
    validation_fraction: float
    collapse: bool
    binary_splits: bool
    laplace: bool
    mdl_correction: bool
    threshold: str
    missing: str

    def __init__(
        self,
        *,
        pruning: str | None = "error",
        confidence: float = 0.25,
        subtree_raising: bool = True,
        validation_fraction: float = 1 / 3,
        collapse: bool = True,
        binary_splits: bool = False,
        laplace: bool = False,
        mdl_correction: bool = True,
        threshold: str = "observed",
        missing: str = "distribute",
        min_samples_leaf: float = 2,
        min_samples_split: float = 2,
        max_depth: int | None = None,
        max_features: float | str | None = None,
        random_state: Any = None,
        categorical_features: Any = "from_dtype",
        class_weight: Any = None,
    ) -> None:
        self._store_parameters(locals())

    def _learn(self, data: TrainingData, weights: NDArray[np.float64]) -> Model:
        settings = self._make_settings(
            data,
            weights,
            algorithm="c4.5",
            distributes_missing=self.missing == "distribute",
            has_binary_splits=self.binary_splits,
            penalises_cuts=self.mdl_correction,
            collapses=self.collapse and self.pruning != "reduced_error",
            pruning=self.pruning,
            confidence=self.confidence,
            holdout_fraction=self.validation_fraction,
            raises_subtrees=self.subtree_raising,
            observes_thresholds=self.threshold == "observed",
            smoothing="laplace" if self.laplace else None,
        )
        columns = Columns.of(data).without(find_identifiers(data)).mark_many_valued()
        if not self.binary_splits:
            columns = mark_doubtful(columns, data, weights, settings)
        inputs = TreeInputs(data, columns, settings, weights)
        return UnprunedTree(inputs).finish_model()
