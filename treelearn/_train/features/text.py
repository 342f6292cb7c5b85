"""Learn the derived columns of free text: out-of-fold linear scores, and the phrases to test.

The scores are regressions on the negative gradients of the loss at its initial scores. Under the
squared error and the log loss, those are the centred targets. If the table's other columns explain
much of the target, further scores are fitted to the gradients that remain after a pilot model,
where the effects of words stand out more clearly.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.sampling.folds import Fold, make_cross_fitting_folds
from treelearn._data.table import DenseTable
from treelearn._data.training import TrainingData
from treelearn._model.features.words import Words
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.features.derived_features import NO_FEATURES, DerivedFeatures
from treelearn._train.features.phrase_regression import fit_phrase_weights
from treelearn._train.features.vocabulary import PADDING, TextVectors
from treelearn._train.losses.base import Floats, Loss, ScoredRows

FitPilot = Callable[[TrainingData, DerivedFeatures], tuple[ScoredRows, Floats]]

# A text keeps at most this many phrases, and fewer if they would have too many weights.
_MAX_PHRASES, _MAX_WEIGHTS = 50_000, 2_000_000
# One phrase is tested for each so many distinct texts, within these limits.
_TEXTS_PER_TEST, _MIN_TESTS, _MAX_TESTS = 20, 30, 150
# A table of many short texts has fewer tests, so that their columns are no larger than the vectors.
_MAX_FREE_CELLS, _CELLS_PER_PHRASE = 10_000_000, 2
# Gains are shrunk as if each phrase had this many further rows, whose targets are average.
_GAIN_SMOOTHING = 10
# Residuals get scores if a pilot model removes this fraction of the gradients' variance, and if the
# loss has no more than this many raw scores.
_MIN_EXPLAINED_FRACTION, _MAX_RESIDUAL_SCORES = 0.3, 10
_LARGEST_WEIGHT = 2**15 - 1


@dataclass(frozen=True, slots=True)
class _Targets:
    """What one regression fits. The arrays have the shape (n_rows, n_scores)."""

    names: list[str]
    of_all_rows: Floats
    #: Each fold has the targets of its training rows, which are computed from those rows alone.
    by_fold: list[Floats]

    @classmethod
    def of(
        cls,
        names: list[str],
        score: Callable[[TrainingData], Floats],
        data: TrainingData,
        folds: list[Fold],
    ) -> Self:
        return cls(names, score(data), [score(data.take(fold.to_rows()[0])) for fold in folds])


def derive_words(
    data: TrainingData, loss: Loss, seed: int, fit_pilot: FitPilot | None = None
) -> DerivedFeatures:
    """Return the derived columns of every column of free text."""
    if not data.schema.text_columns:
        return NO_FEATURES
    folds = [fold for fold in make_cross_fitting_folds(data, seed) if fold.has_both_sides]

    def find_initial(rows: TrainingData) -> Floats:
        return _negative_gradients(ScoredRows.from_base(rows, loss, ThreadPool(1)))

    def find_residual(rows: TrainingData) -> Floats:
        return _negative_gradients(fit_pilot(rows, NO_FEATURES)[0])

    names = _name_scores(data, loss.n_scores)
    targets = [_Targets.of(names, find_initial, data, folds)]
    if fit_pilot and loss.n_scores <= _MAX_RESIDUAL_SCORES:
        before, after = (
            np.average(np.square(each).sum(axis=1, dtype=np.float64), weights=data.weights)
            for each in (targets[0].of_all_rows, find_residual(data))
        )
        if after < (1 - _MIN_EXPLAINED_FRACTION) * before:
            names = [f"the residuals of {name}" if name else "the residuals" for name in names]
            targets.append(_Targets.of(names, find_residual, data, folds))
    features = (_learn_words(data, at, targets, folds, seed) for at in data.schema.text_columns)
    return sum(features, NO_FEATURES)


def _negative_gradients(rows: ScoredRows) -> Floats:
    rows.update()
    return np.negative(rows.gradients.T, order="C")


def _name_scores(data: TrainingData, n_scores: int) -> list[str]:
    if n_scores == 1:
        return [""]
    if data.labels is None:
        return [f"output {index}" for index in range(n_scores)]
    return [f"class {label}" for label in data.labels.classes[0]]


def _learn_words(
    data: TrainingData, column: int, targets: list[_Targets], folds: list[Fold], seed: int
) -> DerivedFeatures:
    """Return the derived columns of one text, with out-of-fold scores for the training rows."""
    assert isinstance(data.table, DenseTable)
    names = tuple(name for each in targets for name in each.names)
    max_phrases = min(_MAX_PHRASES, _MAX_WEIGHTS // len(names))
    vectors = TextVectors.learn(data, data.table.texts[column].tolist(), max_phrases, seed)
    if not vectors.phrases:
        return NO_FEATURES
    fitted = [fit_phrase_weights(vectors, each.of_all_rows, vectors.weights) for each in targets]
    weights = np.hstack(fitted).T
    unit = (float(np.abs(weights).max()) or 1.0) / _LARGEST_WEIGHT
    whole = (weights.astype(np.float64) / unit).round().astype(np.int16, order="C")
    tested = _choose_tested(vectors, targets[-1].of_all_rows)
    words = Words(
        column, tuple(vectors.phrases), whole, vectors.squares, PADDING, unit, names, tested
    )
    scores = [score for each in targets for score in _cross_fit(vectors, each, folds)]
    columns = *scores, vectors.n_words, *words.test_phrases(vectors.presence)
    return DerivedFeatures((words,), columns)


def _cross_fit(vectors: TextVectors, targets: _Targets, folds: list[Fold]) -> Floats:
    """Return each row's scores from the fold that holds it out, or 0 if there is no such fold."""
    scores = np.zeros(targets.of_all_rows.shape[::-1])
    for fold, known in zip(folds, targets.by_fold, strict=True):
        values = np.zeros_like(targets.of_all_rows)
        values[fold.is_training] = known
        weights = fit_phrase_weights(vectors, values, vectors.weights * fold.is_training)
        sums = vectors.presence[fold.is_held] @ weights
        scores[:, fold.is_held] = sums.T / vectors.norms[fold.is_held]
    return scores


def _choose_tested(vectors: TextVectors, targets: Floats) -> NDArray[np.int32]:
    """Return the phrases that get columns: a third by the gain of a split, and the rest by count.

    A common phrase may matter only together with other phrases or columns, which no gain shows.
    """
    weights, presence = vectors.weights, vectors.presence
    total, frequencies = weights.sum(), vectors.sum_by_phrase(weights)
    n_affordable = max(_MAX_FREE_CELLS, _CELLS_PER_PHRASE * presence.nnz) // len(weights)
    n_wanted = min(round(total) // _TEXTS_PER_TEST, n_affordable)
    n_tests = min(max(n_wanted, _MIN_TESTS), _MAX_TESTS)
    errors = (targets - np.average(targets, axis=0, weights=weights)) * weights[:, None]
    spreads = frequencies * (1 - frequencies / total)
    gains = np.square(vectors.sum_by_phrase(errors)).sum(axis=1) / (spreads + _GAIN_SMOOTHING)
    by_gain = np.argsort(-gains, kind="stable")[: n_tests // 3]
    by_count = np.argsort(-spreads, kind="stable")[: n_tests - n_tests // 3]
    return np.union1d(by_gain, by_count).astype(np.int32)
