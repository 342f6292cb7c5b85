"""What the survival estimators have in common: their target, their score and their curves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from treelearn._base import TreeEstimator
from treelearn._data.survival import Floats, SurvivalData, read_outcome_matrix, read_times
from treelearn._data.targets import check_same_index
from treelearn.metrics._survival import concordance_index


@dataclass(frozen=True, slots=True, eq=False)
class StepFunction:
    """A function of time that is ``y[i]`` from ``x[i]`` on, and `start` before ``x[0]``."""

    x: Floats
    y: Floats
    start: float

    def __call__(self, times: Any) -> Any:
        n_steps = np.searchsorted(self.x, times, side="right")
        return np.where(n_steps > 0, self.y[n_steps - 1], self.start)[()]


class SurvivalEstimator(TreeEstimator):
    """The first base class of a survival estimator, whose rows are read as `SurvivalData`.

    A subclass has a ``predict`` that gives a risk. It implements `_predict_cumulative_hazard`, and
    also `_predict_survival` if it estimates that separately.
    """

    unique_times_: Floats
    predict: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the :func:`~treelearn.metrics.concordance_index` of the predicted risks.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.
        y : structured array or table of shape (n_samples, 2)
            The events and the times, as in ``fit``.
        sample_weight : array-like of shape (n_samples,), default=None
            A pair of rows counts as the product of their weights.

        Returns
        -------
        float
            It is 1 for a perfect order, and 0.5 for a random one.
        """
        return concordance_index(y, self.predict(X), sample_weight=sample_weight)

    def predict_survival(self, X: Any, times: Any = None) -> Floats:
        """Predict the probability that each row has had no event by each time.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.
        times : float or array-like of shape (n_times,), default=None
            Times in any order, in the unit of those in ``fit``. None means ``unique_times_``.

        Returns
        -------
        ndarray of shape (n_samples, n_times)
        """
        self._fitted_model()
        return self._predict_survival(X, self.unique_times_ if times is None else read_times(times))

    def predict_survival_function(self, X: Any, return_array: bool = False) -> NDArray[Any]:
        """Predict each row's survival curve, in the form that scikit-survival uses.

        This computes a value for every row and training time. For a few times,
        :meth:`predict_survival` takes far less time and memory.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.
        return_array : bool, default=False
            Whether to return a matrix with a column for each of ``unique_times_``.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_unique_times)
            Each row's step function can be called with times, and has the arrays ``x`` and ``y``.
        """
        values = self.predict_survival(X)
        return values if return_array else self._as_functions(values, start=1.0)

    def predict_cumulative_hazard_function(
        self, X: Any, return_array: bool = False
    ) -> NDArray[Any]:
        """Predict each row's cumulative hazard, in the form that scikit-survival uses.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.
        return_array : bool, default=False
            Whether to return a matrix with a column for each of ``unique_times_``.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_unique_times)
            Each row's step function can be called with times, and has the arrays ``x`` and ``y``.
        """
        self._fitted_model()
        values = self._predict_cumulative_hazard(X, self.unique_times_)
        return values if return_array else self._as_functions(values, start=0.0)

    def _predict_survival(self, X: Any, times: Floats) -> Floats:
        """Return the probabilities at checked times, which may be in any order."""
        hazards = self._predict_cumulative_hazard(X, times)
        return np.exp(np.negative(hazards, out=hazards), out=hazards)

    def _predict_cumulative_hazard(self, X: Any, times: Floats) -> Floats:
        """Return a new matrix with a row for each row of X, and a column for each time."""
        raise NotImplementedError

    def _as_functions(self, values: Floats, start: float) -> NDArray[np.object_]:
        return np.array([StepFunction(self.unique_times_, row, start) for row in values], object)

    def _read_training_data(
        self, X: Any, y: Any, sample_weight: Any, **options: Any
    ) -> SurvivalData:
        data = super()._read_training_data(X, y, sample_weight, **options)
        assert isinstance(data, SurvivalData)
        self.unique_times_ = np.unique(data.outcomes.times)
        return data

    def _read_rows(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> SurvivalData:
        matrix = read_outcome_matrix(y, sample_weight)
        check_same_index(X, y=y)
        data = super()._read_rows(X, matrix, sample_weight, **options | {"multi_output": True})
        return SurvivalData.from_data(data)
