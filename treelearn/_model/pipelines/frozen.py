"""The estimator that stands for a saved pipeline."""

import sys
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags, TargetTags
from sklearn.utils.metaestimators import available_if

from treelearn._model.pipelines.conversion import convert, find_pipeline
from treelearn._model.pipelines.evaluation import TableEvaluator
from treelearn._model.pipelines.model import PipelineModel

#: The version of the state. Pipelines are stored from this format on.
_STATE_VERSION = 2


def _has(method: str) -> Callable[[Any], bool]:
    return lambda self: method in self._evaluator.programs


class FrozenPipeline:
    """A fitted pipeline that holds only data, and that predicts as the original does.

    :func:`load` returns one for a ``Pipeline`` or a wrapper that :func:`save` wrote. It does not
    depend on the version of scikit-learn that fitted the original. It can be saved, pickled and
    exported, but it cannot be fitted again.

    Parameters
    ----------
    model : estimator
        A fitted ``Pipeline``, ``CalibratedClassifierCV``, ``FixedThresholdClassifier``,
        ``TunedThresholdClassifierCV`` or ``TransformedTargetRegressor`` around one of treelearn's
        estimators. :ref:`pipelines` lists the steps that it may have.

    Attributes
    ----------
    classes_ : ndarray
        The class labels, if the model is a classifier.
    estimators_ : list
        The estimator that predicts, or one for each fold of a calibration. It reads the result of
        the steps.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of str
        The names of the columns, if ``X`` had any.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import OneHotEncoder
    >>> from treelearn import CARTClassifier, FrozenPipeline
    >>> model = make_pipeline(OneHotEncoder(), CARTClassifier())
    >>> frozen = FrozenPipeline(model.fit([["free"], ["pro"]], ["leaves", "stays"]))
    >>> frozen.predict([["pro"]]).tolist()
    ['stays']
    """

    def __init__(self, model: Any) -> None:
        self._adopt(find_pipeline(model, "FrozenPipeline") or convert(model, "FrozenPipeline"))

    def _adopt(self, pipeline: PipelineModel) -> None:
        self._pipeline, self._evaluator = pipeline, TableEvaluator(pipeline)
        self.estimators_ = pipeline.predictor.list_estimators()
        self.n_features_in_ = pipeline.n_columns
        if names := pipeline.table.names:
            self.feature_names_in_ = np.array(names, object)
        if labels := pipeline.labels:
            self.classes_ = labels.classes[0] if len(labels.classes) == 1 else labels.classes

    def __repr__(self) -> str:
        return f"<FrozenPipeline of a {self._pipeline.name} around {self.estimators_[0]!r}>"

    def __getstate__(self) -> dict[str, Any]:
        return {"version": _STATE_VERSION, **self._pipeline.to_state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > _STATE_VERSION:
            raise ValueError(
                f"This pipeline was stored in format {state['version']}, but this treelearn reads "
                f"formats up to {_STATE_VERSION}. Upgrade treelearn."
            )
        self._adopt(PipelineModel.from_state(state))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the object by its public name."""
        return sys.modules["treelearn"]._new_estimator, ("FrozenPipeline",), self.__getstate__()

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        kind = self.estimators_[0].__sklearn_tags__().estimator_type
        tags = Tags(kind, TargetTags(required=False))
        tags.classifier_tags = ClassifierTags() if kind == "classifier" else None
        tags.regressor_tags = RegressorTags() if kind == "regressor" else None
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Do nothing, as scikit-learn's ``FrozenEstimator`` does.

        Parameters
        ----------
        X : object
            Ignored.
        y : object, default=None
            Ignored.

        Returns
        -------
        self
        """
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict a label or a number for each row.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``. If they have names, their order does not matter,
            and those that the steps drop may be left out.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        found = self._evaluator.run("predict", X)
        if self._pipeline.predictor.predicts_2d():
            return found.reshape(len(found), -1)
        if self._evaluator.keeps_outputs or self._pipeline.labels is None:
            return found
        return self._pipeline.labels.decode(found.astype(np.intp)[:, None])

    @available_if(_has("predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """Predict the probability of each class.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The table, as for :meth:`predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``.
        """
        return self._evaluator.run("predict_proba", X)

    @available_if(_has("decision_function"))
    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Predict the raw scores, if the original could.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The table, as for :meth:`predict`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        return self._evaluator.run("decision_function", X)

    @available_if(_has("score_samples"))
    def score_samples(self, X: Any) -> NDArray[np.float64]:
        """Score how usual each row is, if the original could.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The table, as for :meth:`predict`.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._evaluator.run("score_samples", X)

    @available_if(lambda self: self.__sklearn_tags__().estimator_type in _SCORES)
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return a classifier's accuracy, or a regressor's coefficient of determination.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The table, as for :meth:`predict`.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The true labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        float
        """
        score = _SCORES[self.__sklearn_tags__().estimator_type]
        return float(score(y, self.predict(X), sample_weight=sample_weight))


_SCORES: dict[Any, Any] = {"classifier": accuracy_score, "regressor": r2_score}


def freeze(pipeline: PipelineModel) -> FrozenPipeline:
    """Return the estimator for a model that is converted already."""
    frozen = object.__new__(FrozenPipeline)
    frozen._adopt(pipeline)
    return frozen
