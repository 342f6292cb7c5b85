"""Quinlan's C5.0, which fits a tree or a rule set, alone or boosted."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.metaestimators import available_if

from treelearn._data.costs import read_costs
from treelearn._data.identifiers import find_identifiers
from treelearn._data.parameters import (
    ARRAY_LIKE,
    Boolean,
    Constraint,
    Instance,
    Integer,
    OneOf,
    Real,
)
from treelearn._data.training import TrainingData
from treelearn._model.model import Model
from treelearn._model.rule_records import list_rules
from treelearn._model.rules import RuleModel
from treelearn._train.multiway.boosting import fit_trials
from treelearn._train.multiway.chance import mark_doubtful
from treelearn._train.multiway.columns import Columns
from treelearn._train.multiway.fitting import TreeInputs
from treelearn._train.multiway.winnowing import winnow
from treelearn.tree._multiway import (
    COMMON_ATTRIBUTES,
    COMMON_PARAMETERS,
    MISSING,
    MISSING_PARAMETER,
    MultiwayClassifier,
)


def _has_trees(estimator: Any) -> bool:
    """Raise AttributeError for a rule set, so that `available_if` hides the methods of trees."""
    model = getattr(estimator, "_model", None)
    if estimator.rules if model is None else isinstance(model, RuleModel):
        raise AttributeError("With rules=True there is no tree. Read rules_ instead.")
    return True


class C50Classifier(MultiwayClassifier):
    __doc__ = f"""Quinlan's C5.0: a small tree or rule set, or a boosted committee of them.

    It groups categories into subsets, cuts ordered categories in their declared order, and prunes
    more than C4.5. A column that has a different category in nearly every row is never split on.

    Parameters
    ----------
    rules : bool, default=False
        Turn the tree into a set of simplified rules, which vote by their confidence.
    n_estimators : int, default=1
        The maximum number of boosting rounds, which C5.0 calls trials. Each gives one tree or
        rule set.
    early_stopping : bool, default=True
        Stop boosting at a trial that makes no errors, or that is no better than chance. If that
        leaves two trials, only the first is kept.
    confidence : float, default=0.25
        The confidence factor of the pessimistic error estimate by which subtrees are pruned. A
        lower value prunes more.
    global_pruning : bool, default=True
        After that pruning, also remove the least useful subtrees, as long as the training errors
        rise by at most one standard deviation. A ``cost_matrix`` switches this off.
    subsets : bool, default=True
        Let a branch take several categories. Otherwise each category has its own branch.
    winnow : bool, default=False
        Select columns before the fit. A tree is grown on half of the rows, and a column is dropped
        if that tree never splits on it, or does better without it on the other half.
    cost_matrix : array-like of shape (n_classes, n_classes) or dict, default=None
        The cost of each error, with true classes as rows and predicted ones as columns, in the
        order of ``classes_``. A dict maps ``(true, predicted)`` to a cost, and the others cost 1.
        A pandas frame is read by its labels. A tree predicts the class of least expected cost.
        The probabilities of rules and of several trials lean toward costly classes,
        but a single tree's do not.
    soft_thresholds : bool, default=False
        Blend both sides of a threshold for values near it. Rules have hard thresholds only.
{MISSING_PARAMETER}
{COMMON_PARAMETERS}

    Attributes
    ----------
{COMMON_ATTRIBUTES}
        For rules, it is the column's fraction of the weight that the rules classify correctly.
    n_estimators_ : int
        The number of trials that were kept.
    support_ : ndarray of bool of shape (n_features,)
        A mask of the columns that could be split on. It excludes constant columns, identifiers and
        the columns that winnowing dropped.
    rules_ : list of dict
        Only with ``rules=True``. Each has ``conditions``, a list of ``(column, operator, value)``;
        ``class``; ``coverage``, the training weight that meets the conditions; ``errors``, the
        part of that in other classes; ``confidence``; ``lift``; ``vote``; and ``trial``, from 0.
        Later trials count the weights that boosting gave the rows.
    default_class_ : label, or an ndarray of one for each trial if ``n_estimators_`` is above 1
        Only with ``rules=True``. The class of a row that no rule covers.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from treelearn import C50Classifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = C50Classifier(rules=True).fit(X, y)
    >>> rule = model.rules_[0]
    >>> rule["conditions"], rule["class"], rule["coverage"]
    ([('petal length (cm)', '<=', 1.9)], 0, 50.0)
    """

    # C5.0 has its own cuts for ordered categories.
    _keeps_ordered_categories = True
    _max_kept_categories = 8
    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **MultiwayClassifier._constraints,
        "rules": Boolean(),
        "n_estimators": Integer(1),
        "early_stopping": Boolean(),
        "confidence": Real(0, 1, open_low=True),
        "global_pruning": Boolean(),
        "subsets": Boolean(),
        "winnow": Boolean(),
        "cost_matrix": OneOf(None) | ARRAY_LIKE | Instance(Mapping, "a dict by pairs of classes"),
        "soft_thresholds": Boolean(),
        "missing": MISSING,
    }
    _model: Any
    rules: bool
    n_estimators: int
    early_stopping: bool
    confidence: float
    global_pruning: bool
    subsets: bool
    winnow: bool
    cost_matrix: Any
    soft_thresholds: bool
    missing: str

    def __init__(
        self,
        *,
        rules: bool = False,
        n_estimators: int = 1,
        early_stopping: bool = True,
        confidence: float = 0.25,
        global_pruning: bool = True,
        subsets: bool = True,
        winnow: bool = False,
        cost_matrix: Any = None,
        soft_thresholds: bool = False,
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

    @property
    def rules_(self) -> list[dict[str, Any]]:
        """The rules of each trial, by class and then by falling confidence."""
        return list_rules(self._rule_model(), self.classes_)

    @property
    def default_class_(self) -> Any:
        """The class of a row that no rule covers."""
        codes = [rule_set.default.argmax() for rule_set in self._rule_model().rule_sets]
        return self.classes_[codes if len(codes) > 1 else codes[0]]

    @available_if(_has_trees)
    def apply(self, X: Any) -> NDArray[np.int64]:
        """Find the node at which each row ends, in each tree.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,), or (n_samples, n_trees) for several trees
            Node numbers within each tree. A row that is distributed over several branches follows
            the heaviest one.
        """
        leaves = self._fitted_model().find_leaves(self._read_table(X), None)
        return leaves[:, 0] if self.n_estimators_ == 1 else leaves

    decision_path = available_if(_has_trees)(MultiwayClassifier.decision_path)
    get_depth = available_if(_has_trees)(MultiwayClassifier.get_depth)
    get_n_leaves = available_if(_has_trees)(MultiwayClassifier.get_n_leaves)

    def _rule_model(self) -> RuleModel:
        self._fitted_model()
        if not isinstance(self._model, RuleModel):
            raise AttributeError("This model is made of trees. Fit it with rules=True for rules.")
        return self._model

    def _learn(self, data: TrainingData, weights: NDArray[np.float64]) -> Model | RuleModel:
        if self.rules and self.soft_thresholds:
            raise ValueError("soft_thresholds=True needs a tree, so it cannot go with rules=True.")
        settings = self._make_settings(
            data,
            weights,
            algorithm="c5.0",
            distributes_missing=self.missing == "distribute",
            has_subsets=self.subsets,
            pruning="error",
            confidence=self.confidence,
            regrows=True,
            prunes_globally=self.global_pruning and self.cost_matrix is None,
            has_soft_thresholds=self.soft_thresholds,
            smoothing="prior",
        )
        columns = Columns.of(data, keeps_orders=True).without(find_identifiers(data))
        if not self.subsets:
            columns = columns.without(columns.mark_many_valued(n_extra_categories=1).is_many_valued)
        inputs = TreeInputs(
            data, mark_doubtful(columns, data, weights, settings), settings, weights
        )
        if self.cost_matrix is not None:
            inputs = inputs.with_costs(read_costs(self.cost_matrix, self.classes_))
        if self.winnow:
            inputs = replace(inputs, columns=winnow(inputs))
        model = fit_trials(
            inputs, self.n_estimators, as_rules=self.rules, stops_early=self.early_stopping
        )
        self.support_ = inputs.columns.roles > 0
        self.n_estimators_ = (
            len(model.rule_sets) if isinstance(model, RuleModel) else model.forest.n_trees
        )
        return model
