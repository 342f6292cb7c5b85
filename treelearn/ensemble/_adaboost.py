"""AdaBoost: SAMME for classes, and R2 for numbers."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, check_consistent_length, get_tags
from sklearn.utils.validation import validate_data
from tqdm.auto import tqdm

from treelearn._base import TreeEstimator, TreeList
from treelearn._data.column_labels import as_names, as_plain_labels, check_same_labels
from treelearn._data.heavy_rows import shrink_heavy_rows
from treelearn._data.names import check_input_names
from treelearn._data.parameters import (
    CATEGORICAL_FEATURES,
    N_JOBS,
    RANDOM_STATE,
    Boolean,
    Constraint,
    Instance,
    Integer,
    OneOf,
    Real,
    check_parameters,
)
from treelearn._data.readers.containers import as_frame, frame_labels
from treelearn._data.schema import Schema
from treelearn._data.training import TrainingData, read_targets_alone
from treelearn._data.weights import clip_outliers
from treelearn._model.forest import Forest
from treelearn._model.links import IDENTITY, SAMME
from treelearn._model.model import Model
from treelearn._model.nodes import ForestBuilder
from treelearn._model.votes import choose_classes, samme_decision, weighted_median
from treelearn._train.boosting.adaboost import (
    R2_LOSSES,
    FitLearner,
    Floats,
    Round,
    boost_r2,
    boost_samme,
)
from treelearn.ensemble._callbacks import CallbackMixin
from treelearn.ensemble._lazy_trees import LazyTrees
from treelearn.ensemble._weak_learners import (
    CartFitter,
    EstimatorFitter,
    holds_only_numbers,
    is_foreign,
    is_plain_cart,
    list_node_predictions,
    predict_encoded,
    to_sklearn_array,
)
from treelearn.tree._cart import CARTClassifier, CARTRegressor

# A learner that needs a data frame raises one of these when it is given an array.
_REFUSALS = AttributeError, LookupError, TypeError, ValueError

_PARAMETERS = """\
    n_estimators : int, default=50
        The maximum number of rounds. Boosting stops early at a learner that is perfect, or no
        better than chance.
    learning_rate : float, default=1.0
        This multiplies each learner's weight, and so limits how far it shifts the rows' weights.
    categorical_features : {"from_dtype", "all"} or array-like, default="from_dtype"
        Unordered categories, and text that is not numbers or dates, are always split by subsets of
        their categories. Give names, positions or a mask to treat other columns as categorical too.
        This applies only to a plain CART: any other estimator needs its own setting.
    n_jobs : int, default=-1
        The number of threads that rank the table and predict, for a plain CART. -1 uses all cores.
    random_state : int or RandomState, default=None
        The seed for every learner, and for a regressor's bootstrap samples.
    verbose : int, default=0
        Show a progress bar with the latest error."""

_ATTRIBUTES = """\
    estimator_ : estimator
        The learner that was boosted.
    estimators_ : list
        The fitted learners.
    estimator_weights_, estimator_errors_ : ndarray of shape (n_learners,)
        The learners' weights, and their weighted errors on the training rows.
    feature_importances_ : ndarray of shape (n_features,)
        The weighted mean of the learners' importances.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of str
        The names of the columns, if ``X`` had any."""

_X_PARAMETER = """
        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.
"""


def _document_x(method: Any) -> Any:
    """Insert the description of `X` after the first line of a method's docstring."""
    method.__doc__ = method.__doc__ and method.__doc__.replace("\n", "\n" + _X_PARAMETER, 1)
    return method


class _AdaBoost(CallbackMixin, TreeList, TreeEstimator):
    """The parts of AdaBoost that are common to classification and regression.

    Plain CARTs become the trees of one `Model`. Any other learners stay as fitted estimators, and
    the model then has no trees and holds only their weights.
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        "estimator": OneOf(None) | Instance(BaseEstimator, "a scikit-learn estimator"),
        "n_estimators": Integer(1, 2**31 - 1),
        "learning_rate": Real(0, open_low=True),
        "categorical_features": CATEGORICAL_FEATURES,
        "n_jobs": N_JOBS,
        "random_state": RANDOM_STATE,
        "verbose": Boolean() | Integer(0),
    }
    estimator: Any
    n_estimators: int
    learning_rate: float
    n_jobs: int | None
    verbose: int
    #: This holds the fitted learners, and is empty if they are the model's trees.
    _learners: list[Any]
    #: If true, the learners take X as an array or a sparse matrix, and otherwise as it is given.
    _passes_arrays = False

    @property
    def estimators_(self) -> Any:
        """The fitted learners."""
        self._fitted_model()
        return self._learners or LazyTrees(self, self.estimator_)

    @property
    def estimator_weights_(self) -> Floats:
        """The weight of each learner's vote."""
        return np.array(self._fitted_model().tree_weights)

    @property
    def feature_importances_(self) -> Floats:
        """The weighted mean of the learners' importances."""
        model = self._fitted_model()
        if not self._learners:
            return model.importances()
        each = [learner.feature_importances_ for learner in self._learners]
        return self.estimator_weights_ @ np.array(each) / (self.estimator_weights_.sum() or 1)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Boost the learner.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A pandas, polars or Arrow table, an array, a list of rows or a sparse matrix. It may
            hold text, dates and missing values, if the learner takes them.
        y : array-like of shape (n_samples,)
            The target, paired with the rows by position.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights in the first round. A weight that would drown the others is lowered.

        Returns
        -------
        self
        """
        with self._fitting():
            self.estimator_, self._seed = self._choose_learner(), self._draw_seed()
            self.__dict__.pop("_passes_arrays", None)
            if is_plain_cart(self.estimator_):
                check_parameters(self.estimator_, self.estimator_._constraints)
                data = shrink_heavy_rows(self._read_training_data(X, y, sample_weight))
                fitter = CartFitter(self.estimator_, data, self._seed, self.n_jobs)
                self._fit_rounds(fitter.fit, data, X, y, sample_weight)
            else:
                self._fit_clones(X, y, sample_weight)
        return self

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield the accuracy, or a regressor's R2, after each round.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.
        y : array-like of shape (n_samples,)
            The true target.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        Yields
        ------
        float
        """
        measure = accuracy_score if is_classifier(self) else r2_score
        return (measure(y, each, sample_weight=sample_weight) for each in self.staged_predict(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _choose_learner(self) -> Any:
        if self.estimator is None:
            return (
                CARTClassifier(max_depth=1) if is_classifier(self) else CARTRegressor(max_depth=3)
            )
        if is_classifier(self.estimator) != is_classifier(self):
            kind = "classifier" if is_classifier(self) else "regressor"
            raise ValueError(f"The estimator must be a {kind}. Got {self.estimator!r} instead.")
        return clone(self.estimator)

    def _fit_clones(self, X: Any, y: Any, sample_weight: Any) -> None:
        """Boost a learner that reads X itself.

        A foreign learner gets an array, as in scikit-learn. It gets a data frame only if that holds
        more than numbers, or if it refuses the array, as one that selects columns by name does.
        """
        if self._list_categorical() != "from_dtype":
            raise ValueError(
                f"categorical_features cannot reach {self.estimator_!r}, which reads X itself."
            )
        data = read_targets_alone(y, sample_weight, is_classifier=is_classifier(self))
        if data.sizes is not None:
            data = replace(data, sizes=clip_outliers(data.sizes))
        if data.labels:
            self._set_labels(data.labels)
        if (frame := as_frame(X)) is not None and as_names(frame_labels(frame)) is None:
            # scikit-learn checks only labels that are strings, so the schema keeps any others.
            labels = as_plain_labels(frame_labels(frame))
            data = replace(data, schema=Schema(frame.shape[1], None, {}, labels))

        def fit_to(table: Any) -> None:
            check_consistent_length(table, y)
            fitter = EstimatorFitter(self.estimator_, table, data, self._seed)
            self._fit_rounds(fitter.fit, data, X, y, sample_weight)

        if is_foreign(self.estimator_) and (frame is None or holds_only_numbers(frame)):
            self._passes_arrays = True
            try:
                return fit_to(self._read_for_learners(X, reset=True))
            except _REFUSALS:
                if frame is None:
                    raise
            del self._passes_arrays
        return fit_to(self._read_for_learners(X, reset=True))

    def _read_for_learners(self, X: Any, *, reset: bool) -> Any:
        """Record or check the columns of X, and return it in the form that the learners take."""
        if self._passes_arrays and as_frame(X) is None:
            return validate_data(self, to_sklearn_array(X), reset=reset, skip_check_array=True)
        check_input_names(self, X, reset=reset)
        if not reset and (frame := as_frame(X)) is not None:
            known = self._model.schema.other_labels
            check_same_labels(known, frame_labels(frame), were_names=False)
        return to_sklearn_array(X) if self._passes_arrays else X

    def _fit_rounds(
        self, fit_learner: FitLearner, data: TrainingData, X: Any, y: Any, sample_weight: Any
    ) -> None:
        """Boost on `data`. The arguments of ``fit`` are only shown to the callbacks."""
        name, n_rounds, rounds = type(self).__name__, self.n_estimators, []
        steps = islice(self._boost(fit_learner, data, data.sizes_or_ones()), n_rounds)
        store = partial(type(self)._store_rounds, data=data)
        with (
            self._reporting(X, y, sample_weight=sample_weight) as reporter,
            tqdm(total=n_rounds, desc=name, unit="round", disable=not self.verbose) as progress,
        ):
            for each in reporter.follow("round", store, steps, n_rounds):
                rounds.append(each)
                progress.set_postfix(error=each.error, refresh=False)
                progress.update()
            self._store_rounds(rounds, data)

    def _boost(self, fit_learner: FitLearner, data: TrainingData, sizes: Floats) -> Iterator[Round]:
        raise NotImplementedError

    def _store_rounds(self, rounds: list[Round], data: TrainingData) -> None:
        learners = [each.learner for each in rounds]
        self._learners = [] if isinstance(learners[0], Forest) else learners
        forest = ForestBuilder(1).to_forest() if self._learners else Forest.concatenate(learners)
        self.estimator_errors_ = np.array([each.error for each in rounds])
        self._model = Model(
            data.schema,
            forest,
            np.zeros(forest.value.shape[1]),
            link=SAMME if data.labels else IDENTITY,
            combine="majority" if data.labels else "median",
            n_classes=data.labels.n_classes if data.labels else (),
            tree_weights=np.array([each.vote_weight for each in rounds]),
        )

    def _predict_by_learner(self, X: Any) -> Iterator[NDArray[Any]]:
        """Yield each learner's predictions, as class codes or as numbers."""
        model = self._fitted_model()
        if self._learners:
            X, labels = self._read_for_learners(X, reset=False), getattr(self, "_labels", None)
            return (predict_encoded(learner, X, labels) for learner in self._learners)
        leaves = model.find_leaves(self._read_table(X), self.n_jobs) + model.forest.roots()[:-1]
        by_node = list_node_predictions(model.forest, is_classifier=is_classifier(self))
        return iter(by_node[leaves].T)


class AdaBoostClassifier(ClassifierMixin, _AdaBoost):
    __doc__ = f"""AdaBoost by SAMME, which fits a raw table.

    Each round fits a weak learner, and raises the weights of the rows that it gets wrong. It takes
    the parameters of :class:`sklearn.ensemble.AdaBoostClassifier`.

    Parameters
    ----------
    estimator : classifier, default=None
        The weak learner, whose ``fit`` must take ``sample_weight``. None means
        ``CARTClassifier(max_depth=1)``. A plain CART, which is one without pruning,
        ``class_weight`` or ``categorical_features``, is boosted far more quickly than the rest.
{_PARAMETERS}

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels.
    n_classes_ : int
        The number of classes.
{_ATTRIBUTES}

    Examples
    --------
    >>> from treelearn import AdaBoostClassifier
    >>> X = [["rain", 5], ["rain", 25], ["sun", 5], ["sun", 25]]
    >>> model = AdaBoostClassifier().fit(X, ["stay", "stay", "stay", "go"])
    >>> model.predict([["sun", 30], ["sun", 0]]).tolist()
    ['go', 'stay']
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return self._fitted_model().n_classes[0]

    @_document_x
    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the class that wins the learners' weighted vote.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._pick_labels(self._count_votes(X))

    @_document_x
    def predict_proba(self, X: Any) -> Floats:
        """Predict scikit-learn's probabilities, which rank rows well but lie close together.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._fitted_model().link.apply(self._count_votes(X))

    @_document_x
    def predict_log_proba(self, X: Any) -> Floats:
        """Predict the logarithm of each class's probability.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return np.log(self.predict_proba(X))

    @_document_x
    def decision_function(self, X: Any) -> Floats:
        """Score each class by the votes for it, less a fraction of those against it.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or (n_samples,) for the second of two classes
        """
        return samme_decision(self._count_votes(X))

    @_document_x
    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """Predict the class after each round.

        Yields
        ------
        ndarray of shape (n_samples,)
        """
        return map(self._pick_labels, self._count_votes_by_round(X))

    @_document_x
    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """Predict the probabilities after each round.

        Yields
        ------
        ndarray of shape (n_samples, n_classes)
        """
        return map(self._fitted_model().link.apply, self._count_votes_by_round(X))

    @_document_x
    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        """Score the classes after each round.

        Yields
        ------
        ndarray of shape (n_samples, n_classes), or (n_samples,) for two classes
        """
        return map(samme_decision, self._count_votes_by_round(X))

    def _boost(self, fit_learner: FitLearner, data: TrainingData, sizes: Floats) -> Iterator[Round]:
        classes, n_classes = data.targets[:, 0], len(self.classes_)
        return boost_samme(fit_learner, classes, n_classes, sizes, self.learning_rate)

    def _pick_labels(self, votes: Floats) -> NDArray[Any]:
        return self.classes_.take(choose_classes(votes, None)[0])

    def _count_votes(self, X: Any) -> Floats:
        """Return each class's fraction of the weighted votes, with shape (rows, classes)."""
        model = self._fitted_model()
        if self._learners:
            return deque(self._count_votes_by_round(X), maxlen=1)[0]
        return model.predict_raw(self._read_table(X), self.n_jobs)

    def _count_votes_by_round(self, X: Any) -> Iterator[Floats]:
        """Yield the result of `_count_votes` as it stands after each round."""
        sums, weights = None, self.estimator_weights_
        by_learner = self._predict_by_learner(X)
        for codes, weight, total in zip(by_learner, weights, weights.cumsum(), strict=True):
            sums = np.zeros((len(codes), self.n_classes_)) if sums is None else sums
            sums[np.arange(len(codes)), codes] += weight
            yield sums / (total or 1)


class AdaBoostRegressor(RegressorMixin, _AdaBoost):
    __doc__ = f"""AdaBoost by R2, which fits a raw table.

    Each round fits a weak learner to rows drawn by their weights, and raises the weights of those
    that it misses by most. It takes the parameters of :class:`sklearn.ensemble.AdaBoostRegressor`.

    Parameters
    ----------
    estimator : regressor, default=None
        The weak learner. None means ``CARTRegressor(max_depth=3)``. A plain CART, which is one
        without pruning or ``categorical_features``, is boosted far more quickly than the rest.
    loss : {{"linear", "square", "exponential"}}, default="linear"
        The function that turns a row's error, as a fraction of the largest error, into its loss.
{_PARAMETERS}

    Attributes
    ----------
{_ATTRIBUTES}

    Examples
    --------
    >>> from treelearn import AdaBoostRegressor
    >>> X = [["flat", 40], ["flat", 75], ["house", 80], ["house", None]] * 5
    >>> model = AdaBoostRegressor(random_state=0).fit(X, [100, 100, 300, 300] * 5)
    >>> model.predict([["house", 90]]).tolist()
    [300.0]
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **_AdaBoost._constraints,
        "loss": OneOf(*R2_LOSSES),
    }
    loss: str

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    @_document_x
    def predict(self, X: Any) -> Floats:
        """Predict the weighted median of the learners' predictions.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        model = self._fitted_model()
        if self._learners:
            return weighted_median(
                np.column_stack(list(self._predict_by_learner(X))), self.estimator_weights_
            )
        return model.predict_raw(self._read_table(X), self.n_jobs)[:, 0]

    @_document_x
    def staged_predict(self, X: Any) -> Iterator[Floats]:
        """Predict the target after each round.

        Yields
        ------
        ndarray of shape (n_samples,)
        """
        predictions = np.column_stack(list(self._predict_by_learner(X)))
        weights = self.estimator_weights_
        return (
            weighted_median(predictions[:, :n], weights[:n]) for n in range(1, len(weights) + 1)
        )

    def _boost(self, fit_learner: FitLearner, data: TrainingData, sizes: Floats) -> Iterator[Round]:
        return boost_r2(fit_learner, data.targets[:, 0], self.loss, sizes, self.learning_rate)
