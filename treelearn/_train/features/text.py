"""Learn the derived columns of free text: out-of-fold linear scores, and the phrases to test.

The scores are regressions on the negative gradients of the loss at its initial scores. Under the
squared error and the log loss, those are the centred targets. If the table's other columns explain
much of the target, further scores are fitted to the gradients that remain after a pilot model,
where the effects of words stand out more clearly.

Useless columns would harm the trees. The scores are therefore dropped unless they predict held-out
rows: their residuals if there are scores of those, and unseen texts if the texts are categories
too. One clearly telling phrase is enough as well. Fewer than `MIN_TEXTS` texts could show neither,
but then the user has named the column, and its scores are kept.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from treelearn._data.free_text import MIN_TEXTS
from treelearn._data.sampling.folds import N_FOLDS, Fold, make_cross_fitting_folds
from treelearn._data.table import DenseTable
from treelearn._data.training import TrainingData
from treelearn._model.features.words import Words, select_phrases
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.features.derived_features import NO_FEATURES, DerivedFeatures, name_scores
from treelearn._train.features.phrase_regression import center, fit_phrase_weights
from treelearn._train.features.vocabulary import PADDING, TextVectors
from treelearn._train.losses.base import Floats, Loss, ScoredRows

FitPilot = Callable[[TrainingData, DerivedFeatures], tuple[ScoredRows, Floats]]

# A text keeps at most this many phrases, and fewer if they would have too many weights.
_MAX_PHRASES, _MAX_WEIGHTS = 50_000, 2_000_000
# A regressor's gradients are clipped to this many times their mean size.
_MAX_GRADIENT_RATIO = 4
# Scores are kept if their covariance with the targets is this many standard errors above 0.
_MIN_Z_SCORE = 3
# The best of thousands of single phrases must pass a stricter test.
_MIN_PHRASE_Z_SCORE = 4.5
# The stronger that evidence is, the more phrases are tested, within these limits.
_TESTS_PER_SQUARED_Z, _MIN_TESTS, _MAX_TESTS = 0.25, 9, 150
# A table of many short texts has fewer tests, so that their columns are no larger than the vectors.
_MAX_FREE_CELLS, _CELLS_PER_PHRASE = 10_000_000, 2
# Gains are shrunk as if each phrase had this many further rows, whose targets are average.
_GAIN_SMOOTHING = 10
# Columns explain much if they let a pilot model remove this fraction of the gradients' variance. No
# pilot model is fitted for a loss with more than this many raw scores.
_MIN_EXPLAINED_FRACTION, _MAX_PILOT_SCORES = 0.3, 10
_LARGEST_WEIGHT = 2**15 - 1


@dataclass(frozen=True, slots=True)
class _Targets:
    """What one regression fits. The arrays have the shape (n_rows, n_scores)."""

    names: list[str]
    of_all_rows: Floats
    #: Each fold has the targets of its training rows, which are computed from those rows alone.
    by_fold: list[Floats]


def derive_words(data: TrainingData, loss: Loss, seed: int, fit_pilot: FitPilot) -> DerivedFeatures:
    """Return the derived columns of every column of free text."""
    if not data.schema.text_columns:
        return NO_FEATURES
    folds = [fold for fold in make_cross_fitting_folds(data, seed) if fold.has_both_sides]

    def find_initial(rows: TrainingData) -> Floats:
        return _negative_gradients(ScoredRows.from_base(rows, loss, ThreadPool(1)))

    def find_residual(rows: TrainingData, features: DerivedFeatures = NO_FEATURES) -> Floats:
        return _negative_gradients(fit_pilot(rows, features)[0])

    def by_fold(find: Callable[[TrainingData], Floats]) -> list[Floats]:
        return [find(data.take(np.flatnonzero(fold.is_training))) for fold in folds]

    def explains_much(before: Floats, after: Floats) -> bool:
        sizes = [
            np.average(np.square(each).sum(axis=1), weights=data.weights)
            for each in (before, after)
        ]
        return bool(sizes[1] < (1 - _MIN_EXPLAINED_FRACTION) * sizes[0])

    names, initial = name_scores(data, loss.n_scores), find_initial(data)
    targets = [_Targets(names, initial, by_fold(find_initial))]
    residuals = find_residual(data) if loss.n_scores <= _MAX_PILOT_SCORES else None
    if residuals is not None and explains_much(initial, residuals):
        names = [f"the residuals of {name}" if name else "the residuals" for name in names]
        targets.append(_Targets(names, residuals, by_fold(find_residual)))
    kept = NO_FEATURES
    for column in data.schema.text_columns:
        features = _learn_words(data, column, targets, folds, seed)
        if any(isinstance(each, Words) and each.score_names for each in features.definitions):
            kept += features
        elif features.columns and residuals is not None:
            # Phrases that predict nothing alone may still do so together with other columns.
            is_helpful = explains_much(residuals, find_residual(data, features))
            kept += features if is_helpful else NO_FEATURES
    return kept


def _negative_gradients(rows: ScoredRows) -> Floats:
    rows.update()
    gradients = -rows.gradients.T.astype(np.float64, order="C")
    if rows.data.labels is None:
        # A few huge amounts would hide what the words say about all the other rows.
        bounds = _MAX_GRADIENT_RATIO * np.average(np.abs(gradients), 0, rows.data.weights)
        gradients.clip(-bounds, bounds, out=gradients)
    return gradients


def _learn_words(
    data: TrainingData, column: int, targets: list[_Targets], folds: list[Fold], seed: int
) -> DerivedFeatures:
    """Return the derived columns of one text, with out-of-fold scores for the training rows."""
    assert isinstance(data.table, DenseTable)
    max_phrases = min(_MAX_PHRASES, _MAX_WEIGHTS // sum(len(each.names) for each in targets))
    vectors = TextVectors.learn(data, data.table.texts[column].tolist(), max_phrases, seed)
    if not vectors.phrases:
        return NO_FEATURES
    # A pilot model has already learned the texts that are categories.
    has_categories = data.schema.n_categories[column] > 0
    targets = targets[:1] if has_categories else targets
    scores = [_cross_fit(vectors, each, folds) for each in targets]
    can_judge = vectors.n_texts >= MIN_TEXTS
    needs_new_texts = has_categories and can_judge
    judged = _score_new_texts(vectors, targets[-1], seed) if needs_new_texts else scores[-1]
    z_score = max(_measure_evidence(vectors, targets[-1], judged), 0)
    is_useful = (
        z_score >= _MIN_Z_SCORE or not can_judge or _has_telling_phrase(vectors, targets[-1])
    )
    if has_categories and not is_useful:
        return NO_FEATURES
    tested = _choose_tested(vectors, targets[-1].of_all_rows, z_score, is_useful)
    words = _make_words(column, vectors, targets if is_useful else [], tested)
    kept = [score for each in scores for score in each.T] if is_useful else []
    tests = select_phrases(vectors.presence, tested)
    return DerivedFeatures((words,), (*tests, vectors.n_words, *kept))


def _make_words(
    column: int, vectors: TextVectors, targets: list[_Targets], tested: NDArray[np.int32]
) -> Words:
    """Fit the scores to all rows. Without scores, only the tested phrases need to be kept."""
    kept = np.arange(len(vectors.phrases)) if targets else tested
    fitted = [fit_phrase_weights(vectors, each.of_all_rows, vectors.weights).T for each in targets]
    weights = np.vstack([np.empty((0, len(kept))), *fitted])
    unit = (float(np.abs(weights).max(initial=0)) or 1.0) / _LARGEST_WEIGHT
    return Words(
        column=column,
        phrases=tuple(vectors.phrases[at] for at in kept.tolist()),
        weights=(weights / unit).round().astype(np.int16, order="C"),
        squares=vectors.squares[kept],
        padding=PADDING,
        unit=unit,
        score_names=tuple(name for each in targets for name in each.names),
        tested=kept.searchsorted(tested).astype(np.int32),
    )


def _cross_fit(vectors: TextVectors, targets: _Targets, folds: list[Fold]) -> Floats:
    """Return each row's scores from the fold that holds it out, or 0 if there is no such fold."""
    scores = np.zeros(targets.of_all_rows.shape, order="F")
    for fold, known in zip(folds, targets.by_fold, strict=True):
        values = np.zeros_like(targets.of_all_rows)
        values[fold.is_training] = known
        weights = fit_phrase_weights(vectors, values, vectors.weights * fold.is_training)
        sums = vectors.presence[fold.is_held] @ weights
        scores[fold.is_held] = sums / vectors.norms[fold.is_held, None]
    return scores


def _score_new_texts(vectors: TextVectors, targets: _Targets, seed: int) -> Floats:
    """Return each row's scores from a regression that saw no row with the same text."""
    fold_of = np.random.default_rng(seed).permutation(vectors.n_texts)[vectors.codes] % N_FOLDS
    folds = [Fold(fold_of != fold, fold_of == fold) for fold in range(N_FOLDS)]
    by_fold = [targets.of_all_rows[fold.is_training] for fold in folds]
    return _cross_fit(vectors, replace(targets, by_fold=by_fold), folds)


def _measure_evidence(vectors: TextVectors, targets: _Targets, scores: Floats) -> float:
    """Return the z-score of the covariance of scores and targets. A distinct text counts once."""
    weights = vectors.weights
    products = center(targets.of_all_rows, weights) * center(scores, weights)
    by_text = np.bincount(vectors.codes, products.sum(axis=1) * weights)
    return float(by_text.sum() / (np.sqrt(np.square(by_text).sum()) or 1))


def _has_telling_phrase(vectors: TextVectors, targets: _Targets) -> bool:
    """Return whether a single phrase goes with a target, which a score of all phrases can hide."""
    weights, first_rows = vectors.weights, np.unique(vectors.codes, return_index=True)[1]
    # A distinct text counts once, so its first row stands for all of its rows.
    errors = np.zeros_like(targets.of_all_rows)
    weighted = center(targets.of_all_rows, weights) * weights[:, None]
    np.add.at(errors, first_rows[vectors.codes], weighted)
    sums, squares = vectors.sum_by_phrase(errors), vectors.sum_by_phrase(np.square(errors))
    # The rows of a phrase may all have small errors by chance, as they do if a class is rare.
    counts = vectors.sum_by_phrase(np.bincount(first_rows, minlength=len(weights)))
    expected = counts[:, None] * np.square(errors[first_rows]).mean(axis=0)
    return bool((np.square(sums) > _MIN_PHRASE_Z_SCORE**2 * np.maximum(squares, expected)).any())


def _choose_tested(
    vectors: TextVectors, targets: Floats, z_score: float, is_useful: bool
) -> NDArray[np.int32]:
    """Return the phrases that get columns: a third by the gain of a split, and the rest by count.

    A common phrase may matter only together with other phrases or columns, which no gain shows.
    """
    weights, frequencies = vectors.weights, vectors.sum_by_phrase(vectors.weights)
    n_affordable = max(_MAX_FREE_CELLS, _CELLS_PER_PHRASE * vectors.presence.nnz) // len(weights)
    n_wanted = min(int(_TESTS_PER_SQUARED_Z * z_score**2), n_affordable, _MAX_TESTS)
    n_tests = max(n_wanted, _MIN_TESTS)
    spreads = frequencies * (1 - frequencies / vectors.n_texts)
    sums = vectors.sum_by_phrase(center(targets, weights) * weights[:, None])
    gains = np.square(sums).sum(axis=1) / (spreads + _GAIN_SMOOTHING)
    by_gain = np.argsort(-gains, kind="stable")[: n_tests // 3 * is_useful]
    by_count = np.argsort(-spreads, kind="stable")[: n_tests - len(by_gain)]
    return np.union1d(by_gain, by_count).astype(np.int32)
