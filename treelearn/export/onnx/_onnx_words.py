"""Operators that split free text into words, by the rule of `treelearn._model.features.words`.

The words are a matrix of strings with a row for each text, padded with empty strings. It starts
with an added row, since some operators refuse an empty tensor. Standard ONNX cannot split by a
pattern, so this uses onnxruntime's own operator ``Tokenizer``.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._model.features.phrases import MAX_PHRASE_WORDS
from treelearn._model.features.words import LETTERS, SPACES
from treelearn.export.expression._characters import escape_class
from treelearn.export.onnx._operators import Operators

_END = 2**62


def _split_words(graph: Operators, texts: str, column: int) -> str:
    filler = graph.constant(["a " * MAX_PHRASE_WORDS], object)
    padded = graph.add("Concat", filler, texts, axis=0)
    # In the locale C, this changes only A to Z.
    lower = graph.add("StringNormalizer", padded, case_change_action="LOWER", locale="C")
    pattern = f"[{escape_class(LETTERS)}]+|[^{escape_class(SPACES)}]"
    return graph.add("Tokenizer", lower, tokenexp=pattern, mark=0, mincharnum=1, pad_value="")


def _count_words(graph: Operators, words: str, data: None) -> str:
    return _count_by_row(graph, words, _list_phrases(graph, words, 1)[1])


def _has_phrase(graph: Operators, words: str, phrase: str) -> str:
    phrases, rows = _list_phrases(graph, words, phrase.count(" ") + 1)
    found = graph.add("Compress", rows, graph.add("Equal", phrases, graph.constant(phrase, object)))
    return graph.add("Greater", _count_by_row(graph, words, found), graph.constant(0))


def _sum_phrases(graph: Operators, words: str, data: tuple[Sequence[str], NDArray[Any]]) -> str:
    """Return a matrix of the sums of the weights of each text's distinct phrases."""
    known, weights = data
    lists = [_list_phrases(graph, words, length + 1) for length in range(MAX_PHRASE_WORDS)]
    phrases, rows = (graph.add("Concat", *each, axis=0) for each in zip(*lists, strict=True))
    # The code 0 is for an unknown phrase, and has no weight.
    keys, n_codes = np.array(list(map(str.encode, known)), object), graph.integers(len(known) + 1)
    codes = graph.look_up(phrases, keys, np.arange(len(known)) + 1, 0)
    pairs = graph.add("Unique", graph.add("Add", graph.add("Mul", rows, n_codes), codes))
    rows, codes = graph.add("Div", pairs, n_codes), graph.add("Mod", pairs, n_codes)
    sums = (
        _sum_by_row(graph, words, rows, graph.as_doubles(graph.pick(column, codes)))
        for column in np.pad(weights, [(1, 0), (0, 0)]).T.astype(np.int16)
    )
    axis = graph.integers([1])
    return graph.add("Concat", *(graph.add("Unsqueeze", each, axis) for each in sums), axis=1)


def _list_phrases(graph: Operators, words: str, length: int) -> tuple[str, str]:
    """Return a vector of the phrases of so many words in all the texts, and the row of each."""
    is_word = graph.add("Not", graph.add("Equal", words, graph.constant("", object)))
    rows = graph.add("Gather", graph.add("NonZero", is_word), graph.integers(0))
    flat = graph.add("Compress", words, graph.add("Reshape", is_word, graph.integers([-1])))
    spans = [(at, at + 1 - length or _END) for at in range(length)]
    phrases, *later = (_slice(graph, flat, *span) for span in spans)
    for word in later:
        spaced = graph.add("StringConcat", phrases, graph.constant(" ", object))
        phrases = graph.add("StringConcat", spaced, word)
    first, last = _slice(graph, rows, *spans[0]), _slice(graph, rows, *spans[-1])
    is_in_one_text = graph.add("Equal", first, last)
    return graph.add("Compress", phrases, is_in_one_text), graph.add(
        "Compress", first, is_in_one_text
    )


def _count_by_row(graph: Operators, words: str, rows: str) -> str:
    ones = graph.add("Expand", graph.constant(1), graph.add("Shape", rows))
    return _sum_by_row(graph, words, rows, ones)


def _sum_by_row(graph: Operators, words: str, rows: str, values: str) -> str:
    """Return the sum of the values in each row of `words` but the first, which was added."""
    zeros = graph.add("Expand", graph.constant(0), _slice(graph, graph.add("Shape", words), 0, 1))
    sums = graph.add("ScatterElements", zeros, rows, values, reduction="add")
    return _slice(graph, sums, 1, _END)


def _slice(graph: Operators, vector: str, start: int, stop: int) -> str:
    return graph.add("Slice", vector, graph.integers([start]), graph.integers([stop]))


#: Each function takes the graph, the tensor of a term's argument or column, and the term's data.
WORD_OPERATIONS: dict[str, Any] = {
    "words": _split_words,
    "count_words": _count_words,
    "has_phrase": _has_phrase,
    "phrase_sums": _sum_phrases,
}
