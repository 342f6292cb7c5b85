"""Operators that split free text into words, by the rule of `treelearn._model.features.words`.

The words are a matrix of strings with a row for each text, padded with empty strings. Standard ONNX
cannot split by a pattern, so this uses onnxruntime's own operator ``Tokenizer``.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._model.features.phrases import MAX_PHRASE_WORDS
from treelearn._model.features.words import LETTERS, SPACES
from treelearn.export.expression._characters import escape_class
from treelearn.export.onnx._operators import Operators

_END = 2**62


def _split_words(graph: Operators, texts: str, column: int) -> str:
    # The operators refuse an empty vector, and the matrix must be as wide as a phrase, so a row of
    # words is added and then dropped.
    filler = graph.constant(["a " * (MAX_PHRASE_WORDS + 1)], object)
    padded = graph.add("Concat", filler, texts, axis=0)
    # In the locale C, this changes only A to Z.
    lower = graph.add("StringNormalizer", padded, case_change_action="LOWER", locale="C")
    pattern = f"[{escape_class(LETTERS)}]+|[^{escape_class(SPACES)}]"
    words = graph.add("Tokenizer", lower, tokenexp=pattern, mark=0, mincharnum=1, pad_value="")
    return _slice(graph, words, 1, _END, axis=0)


def _count_words(graph: Operators, words: str, data: None) -> str:
    return _sum_rows(graph, graph.add("Not", graph.add("Equal", words, graph.constant("", object))))


def _has_phrase(graph: Operators, words: str, phrase: str) -> str:
    candidates = _list_phrases(graph, words, phrase.count(" ") + 1)
    n_found = _sum_rows(graph, graph.add("Equal", candidates, graph.constant(phrase, object)))
    return graph.add("Greater", n_found, graph.constant(0))


def _sum_phrases(graph: Operators, words: str, data: tuple[Sequence[str], NDArray[Any]]) -> str:
    """Return a matrix of the sums of the weights of each text's distinct phrases."""
    phrases, weights = data
    lists = (_list_phrases(graph, words, length + 1) for length in range(MAX_PHRASE_WORDS))
    keys = np.array([phrase.encode() for phrase in phrases], object)
    # The number 0 is for a phrase that is unknown or repeated, and has no weight.
    found = graph.look_up(graph.add("Concat", *lists, axis=1), keys, np.arange(len(keys)) + 1, 0)
    # Sorting puts repeats side by side, and the added 0 last.
    found = graph.add("Pad", found, graph.integers([0, 0, 0, 1]))
    found = graph.add("TopK", found, graph.add("Shape", found, start=1))
    own, following = _slice(graph, found, 0, -1), _slice(graph, found, 1, _END)
    distinct = graph.add("Where", graph.add("Equal", own, following), graph.integers(0), own)
    table = np.pad(weights, [(1, 0), (0, 0)]).astype(np.int16)
    return _sum_rows(graph, graph.pick(table, distinct))


def _list_phrases(graph: Operators, words: str, length: int) -> str:
    """Return the matrix of each run of so many words. One that includes padding is no phrase."""
    space = graph.constant(" ", object)
    return reduce(
        lambda left, right: graph.add(
            "StringConcat", graph.add("StringConcat", left, space), right
        ),
        (_slice(graph, words, at, at + 1 - length or _END) for at in range(length)),
    )


def _slice(graph: Operators, matrix: str, start: int, stop: int, axis: int = 1) -> str:
    return graph.add("Slice", matrix, *(graph.integers([each]) for each in (start, stop, axis)))


def _sum_rows(graph: Operators, matrix: str) -> str:
    return graph.add("ReduceSum", graph.as_doubles(matrix), graph.integers([1]), keepdims=0)


#: Each function takes the graph, the tensor of a term's argument or column, and the term's data.
WORD_OPERATIONS: dict[str, Any] = {
    "words": _split_words,
    "count_words": _count_words,
    "has_phrase": _has_phrase,
    "phrase_sums": _sum_phrases,
}
