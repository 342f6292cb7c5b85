"""Measure how well a model orders censored times, and how good its survival probabilities are."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.integrate import trapezoid
from sklearn.metrics import make_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array

from treelearn._data.survival import Floats, Outcomes, RiskTable, read_outcomes, read_times
from treelearn._data.targets import open_vectors, read_finite_numbers
from treelearn._data.weights import Weights
from treelearn.metrics._scorer import ResponseScorer
from treelearn.metrics.concordant_pairs import weigh_pairs

# Risks that differ by no more than this are tied, as they are in scikit-survival.
_TIE_TOLERANCE = 1e-8
# Unless it is given times, the Brier scorer spreads this many between two quantiles of the times.
_N_TIMES, _TIME_QUANTILES = 50, (0.1, 0.9)


def concordance_index(y_true: Any, risk: Any, *, sample_weight: Any = None) -> float:
    """Compute Harrell's concordance index: how often the row with the higher risk fails first.

    Two rows can be compared if one has its event while the other is known to survive. That includes
    a row which is censored at the very time of the event. Risks within 1e-8 of each other count as
    half right. The time taken grows as n log n.

    Parameters
    ----------
    y_true : structured array or table of shape (n_samples, 2)
        For each row, a boolean that is true if the event was observed, and the time of the event
        or of censoring.
    risk : array-like of shape (n_samples,)
        The predicted risks. A higher risk stands for an earlier event.
    sample_weight : array-like of shape (n_samples,), default=None
        A pair counts as the product of its rows' weights.

    Returns
    -------
    float
        It is 1 for a perfect order, and 0.5 for a random one.

    Examples
    --------
    >>> from treelearn.metrics import concordance_index
    >>> y = [(True, 2), (True, 5), (False, 7), (True, 9)]
    >>> concordance_index(y, [0.9, 0.3, 0.4, 0.1])
    0.8
    """
    outcomes, weights = read_outcomes(y_true, sample_weight)
    vectors = open_vectors(risk, "risk")[0]
    if len(vectors) != 1 or len(vectors[0]) != len(weights):
        raise ValueError(
            f"risk must hold one number for each of the {len(weights)} rows of y, but it has "
            f"{len(vectors[0])} rows of {len(vectors)}."
        )
    order = np.lexsort((outcomes.events, -outcomes.times))
    outcomes, risks = outcomes.take(order), read_finite_numbers(vectors[0], "risk")[order]
    distinct, ranks = np.unique(risks, return_inverse=True)
    concordant, comparable = weigh_pairs(
        outcomes.events.view(np.uint8),
        outcomes.times,
        weights[order] / weights.max(),
        np.searchsorted(distinct, distinct - _TIE_TOLERANCE)[ranks],
        ranks,
        np.searchsorted(distinct, distinct + _TIE_TOLERANCE, side="right")[ranks],
    )
    if not comparable:
        raise ValueError(
            "The concordance is undefined, because y has no events, or none that another row is "
            "known to have outlived."
        )
    return min(concordant / comparable, 1.0)


#: This scores an estimator by the `concordance_index` of its ``predict``, in ``scoring=``.
concordance_scorer = make_scorer(concordance_index)


def integrated_brier_score(
    y_true: Any, survival: Any, times: Any, *, y_train: Any = None, sample_weight: Any = None
) -> float:
    """Compute the squared error of survival probabilities, averaged over a span of time.

    At each time, a row whose fate is known is weighted by the inverse of the chance that it was not
    censored before, which the Kaplan-Meier method estimates. The errors at the given times are
    then averaged by the trapezoidal rule.

    Parameters
    ----------
    y_true : structured array or table of shape (n_samples, 2)
        For each row, a boolean that is true if the event was observed, and the time of the event
        or of censoring.
    survival : array-like of shape (n_samples, n_times)
        The predicted probabilities of surviving beyond each time, as ``predict_survival`` gives.
    times : array-like of shape (n_times,)
        The times, in any order. A single time gives the Brier score at that time.
    y_train : structured array or table, default=None
        The rows from which the chance of censoring is estimated, without weights. By default they
        are those of `y_true`, with their weights.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row of `y_true`.

    Returns
    -------
    float
        Lower is better. Predicting 0.5 everywhere gives about 0.25.

    Examples
    --------
    >>> from treelearn.metrics import integrated_brier_score
    >>> y = [(True, 2), (True, 5), (False, 7), (True, 9)]
    >>> survival = [[0.4, 0.1], [0.8, 0.4], [0.9, 0.7], [0.9, 0.8]]
    >>> round(integrated_brier_score(y, survival, times=[3, 6]), 3)
    0.065
    """
    outcomes, weights = read_outcomes(y_true, sample_weight)
    times = read_times(times)
    survival = _read_probabilities(survival, (len(weights), len(times)))
    censoring = (outcomes, weights) if y_train is None else read_outcomes(y_train)
    uncensored_probability, uncensored_at_own_time = np.split(
        _estimate_follow_up(*censoring, np.r_[times, outcomes.times]), [len(times)]
    )
    if not uncensored_probability.all():
        raise ValueError(
            f"times must be earlier than {censoring[0].times.max():g}, when the last rows were "
            f"censored, but it has {times.max():g}."
        )
    weights = weights / weights.sum()
    event_weights = _divide(weights * outcomes.events, uncensored_at_own_time)
    errors = np.empty(len(times))
    for index, (time, chances) in enumerate(zip(times, survival.T, strict=True)):
        if_survived = weights * (1 - chances) ** 2 / uncensored_probability[index]
        errors[index] = np.where(
            outcomes.times > time, if_survived, event_weights * chances**2
        ).sum()
    order, span = np.argsort(times), np.ptp(times)
    return float(trapezoid(errors[order], times[order]) / span if span else errors.mean())


def _score_curves(
    y_true: Any, y_pred: Callable[[Any], Any], *, sample_weight: Any = None, times: Any = None
) -> float:
    """Return the `integrated_brier_score` of a function that predicts survival at given times."""
    if times is None:
        times = _choose_times(*read_outcomes(y_true, sample_weight))
    return integrated_brier_score(y_true, y_pred(times), times, sample_weight=sample_weight)


def _predict_curves(estimator: Any, X: Any) -> Callable[[Any], Any]:
    return partial(_predict_survival, estimator, X)


#: This scores an estimator by the negated `integrated_brier_score` of its ``predict_survival``, in
#: ``scoring=``. It takes 50 evenly spaced times from the 10th to the 90th percentile of those in
#: ``y``. For others, use ``functools.partial(integrated_brier_scorer, times=...)``.
integrated_brier_scorer = ResponseScorer(
    "integrated_brier_scorer", _score_curves, _predict_curves, sign=-1
)


def _predict_survival(estimator: Any, X: Any, times: Any) -> Any:
    """Call ``predict_survival``, which scikit-learn's pipelines and searches do not pass on."""
    if isinstance(estimator, Pipeline):
        X = estimator[:-1].transform(X) if len(estimator) > 1 else X
        return _predict_survival(estimator[-1], X, times)
    if hasattr(estimator, "best_estimator_"):
        return _predict_survival(estimator.best_estimator_, X, times)
    return estimator.predict_survival(X, times)


def _choose_times(outcomes: Outcomes, weights: Weights) -> Floats:
    # A study often ends by censoring many rows at once, and nothing is known from that time on.
    table = RiskTable.of(outcomes, weights)
    totals = np.cumsum(table.events + table.censored)[: max(len(table.times) - 1, 1)]
    first, last = table.times[np.searchsorted(totals, np.multiply(_TIME_QUANTILES, totals[-1]))]
    return np.linspace(first, last, _N_TIMES)


def _read_probabilities(survival: Any, shape: tuple[int, int]) -> Floats:
    matrix = check_array(survival, dtype=np.float64, ensure_2d=False, input_name="survival")
    matrix = matrix.reshape(len(matrix), -1)
    if matrix.shape != shape:
        raise ValueError(
            f"survival must have a row for each row of y and a column for each time, so its shape "
            f"must be {shape}, but it is {matrix.shape}."
        )
    if matrix.min() < 0 or matrix.max() > 1 + 1e-9:
        raise ValueError(
            f"survival must hold probabilities, but its values range from {matrix.min():g} to "
            f"{matrix.max():g}. Pass the result of predict_survival, and not that of predict."
        )
    return matrix


def _estimate_follow_up(outcomes: Outcomes, weights: Weights, times: Floats) -> Floats:
    """Return the Kaplan-Meier chance of not being censored by each time. Events leave first."""
    table = RiskTable.of(outcomes, weights)
    censoring_rates = _divide(table.censored, table.censored + np.r_[table.at_risk[1:], 0])
    return np.r_[1, np.cumprod(1 - censoring_rates)][np.searchsorted(table.times, times, "right")]


def _divide(numerators: Floats, denominators: Floats) -> Floats:
    """Divide, and give 0 where the denominator is 0."""
    return np.divide(numerators, denominators, np.zeros(len(numerators)), where=denominators > 0)
