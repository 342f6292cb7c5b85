"""Learn the columns of a free text: a ridge regression on its phrases, and phrases to test."""

import numpy as np
from scipy.sparse.linalg import lsqr

from treelearn._data.sampling.folds import make_cross_fitting_folds
from treelearn._data.table import DenseTable
from treelearn._data.training import TrainingData
from treelearn._model.features.phrases import PhraseIndex, count_phrases
from treelearn._model.features.words import Words, find_phrases, split_words
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.features.derived_features import NO_FEATURES, DerivedFeatures
from treelearn._train.losses.base import Loss, ScoredRows


def derive_words(data: TrainingData, loss: Loss, seed: int) -> DerivedFeatures:
    """Return the derived columns of every column of free text."""
    each = (learn_words(data, column, loss, seed) for column in data.schema.text_columns)
    return sum(each, NO_FEATURES)


def learn_words(data: TrainingData, column: int, loss: Loss, seed: int) -> DerivedFeatures:
    """Return the derived columns of one text, with out-of-fold scores for the training rows."""
    assert isinstance(data.table, DenseTable)
    texts = data.table.texts[column].tolist()
    distinct = sorted(set(texts))
    records = count_phrases(distinct, 2)
    records = records[records[:, 0] > 1]
    if not len(records):
        return NO_FEATURES
    phrases = [" ".join(split_words(distinct[at][i:j])) for _, at, i, j in records.tolist()]
    matrix, _ = find_phrases(PhraseIndex(phrases), texts, len(phrases))
    norms = np.sqrt(matrix.sum(axis=1) + 1)
    vectors = (matrix / norms[:, None]).tocsr()
    rows = ScoredRows.from_base(data, loss, ThreadPool(1))
    rows.update()
    targets = -rows.gradients.astype(np.float64)
    weights = np.array([lsqr(vectors, each, 1.0)[0] for each in targets])
    scores = np.zeros_like(targets)
    for fold in make_cross_fitting_folds(data, seed):
        for score, each in zip(scores, targets[:, fold.is_training], strict=True):
            score[fold.is_held] = (
                vectors[fold.is_held] @ lsqr(vectors[fold.is_training], each, 1)[0]
            )
    unit = float(np.abs(weights).max() or 1) / 30_000
    tested = np.argsort(-np.abs(weights).sum(axis=0), kind="stable")[:20].astype(np.int32)
    names = tuple(map(str, range(len(targets)))) if len(targets) > 1 else ("",)
    whole, ones = (weights / unit).round().astype(np.int16), np.ones(len(phrases), np.int16)
    words = Words(column, tuple(phrases), whole, ones, 1.0, unit, names, tested)
    return DerivedFeatures((words,), (*scores, *words.transform(data.table)[len(scores) :]))
