"""Choose the phrases of a free text that a model keeps, and turn its rows into tf-idf vectors."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.training import TrainingData
from treelearn._model.features.phrases import PhraseIndex, count_phrases, count_words
from treelearn._model.features.words import find_phrases, split_words
from treelearn._train.losses.base import Floats

# Phrases are collected from a sample of at most this many words, and from this many characters at
# the start of each text.
_MAX_COUNTED_WORDS, _MAX_COUNTED_CHARACTERS = 1_000_000, 20_000
# Each further word multiplies the value of a phrase by this, since long phrases overlap.
_LONG_PHRASE_FACTOR = 0.75
# A typical phrase adds this much to the squared length of a vector, and every vector is taken to
# have this many unknown phrases too.
_TYPICAL_SQUARE, _N_PADDING_PHRASES = 100, 5
PADDING = float(_TYPICAL_SQUARE * _N_PADDING_PHRASES)
# These stand for bytes that were not valid text, and no other engine could spell them.
_SURROGATE = re.compile("[\\ud800-\\udfff]")


@dataclass(frozen=True, slots=True)
class TextVectors:
    """The tf-idf vectors of the training rows, which are ``presence * sqrt(squares) / norms``."""

    phrases: list[str]
    #: This CSR array has a 1 for each row and each phrase that the row has.
    presence: Any
    squares: NDArray[np.int16]
    norms: Floats
    n_words: Floats
    #: This is the position of each row's text among the `n_texts` distinct ones.
    codes: NDArray[np.intp]
    n_texts: int
    #: These are the rows' weights. They add up to `n_texts`, because a copy of
    #: a text tells nothing new about its phrases.
    weights: Floats

    @classmethod
    def learn(cls, data: TrainingData, texts: list[str], max_phrases: int, seed: int) -> Self:
        code_of = {text: code for code, text in enumerate(sorted(set(texts)))}
        codes, n_texts = np.array([code_of[text] for text in texts]), len(code_of)
        phrases = _choose_phrases(list(code_of), np.bincount(codes) > 1, max_phrases, seed)
        presence, n_words = find_phrases(PhraseIndex(phrases), texts, len(phrases))
        weights = np.ones(len(texts)) if data.weights is None else data.weights
        weights = weights * (n_texts / weights.sum())
        frequencies = presence.T @ weights.astype(np.float32)
        values = 1 + np.log((1 + n_texts) / (1 + frequencies))
        values *= _LONG_PHRASE_FACTOR ** np.array([phrase.count(" ") for phrase in phrases])
        typical = (frequencies * values**2).sum() / frequencies.sum() if phrases else 1
        squares = (values**2 * (_TYPICAL_SQUARE / typical)).round().clip(1, 2**15 - 1)
        norms = np.sqrt((presence @ squares.astype(np.float32)).astype(np.float64) + PADDING)
        return cls(
            phrases, presence, squares.astype(np.int16), norms, n_words, codes, n_texts, weights
        )

    def sum_by_phrase(self, amounts: NDArray[np.number]) -> NDArray[np.float32]:
        """Return the sums of the rows' amounts over the rows that have each phrase."""
        return self.presence.T @ amounts.astype(np.float32, copy=False)


def _choose_phrases(
    texts: list[str], is_repeated: NDArray[np.bool_], max_phrases: int, seed: int
) -> list[str]:
    """Return the most common phrases of some distinct texts, but none that only one row has."""
    texts = [text[:_MAX_COUNTED_CHARACTERS] for text in texts]
    order = np.random.default_rng(seed).permutation(len(texts))
    order = order[count_words(texts)[order].cumsum() <= _MAX_COUNTED_WORDS]
    sample = [texts[at] for at in order.tolist()]
    counts, rows, starts, stops = count_phrases(sample).T
    kept = np.flatnonzero((counts > 1) | is_repeated[order][rows])
    kept = kept[np.lexsort(((stops - starts)[kept], -counts[kept]))[:max_phrases]]
    spans = zip(rows[kept].tolist(), starts[kept].tolist(), stops[kept].tolist(), strict=True)
    phrases = [" ".join(split_words(sample[row][start:stop])) for row, start, stop in spans]
    return sorted(phrase for phrase in phrases if not _SURROGATE.search(phrase))
