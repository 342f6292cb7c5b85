"""The columns that are derived from free text: linear scores, its length, and tests for phrases.

A text is split into words by this rule, which depends on no locale and no version of Unicode:

1. A to Z become lower case. No other character changes.
2. A *letter* is one of 0-9, a-z, U+00C0-U+0DFF, U+10A0-U+139F and U+1E00-U+1FFF. These ranges hold
   the alphabets that put spaces between words. Each longest run of letters is a word.
3. A *space* is one of U+0000-U+0020, U+00A0 and U+3000. It only separates words.
4. Any other character is a word by itself. That includes punctuation, emoji, and the characters of
   Chinese, Japanese, Korean and Thai.

So the words are the matches of `WORD` after step 1. A missing text has none, like an empty one.

A *phrase* is one, two or three consecutive words, and is spelled with one space between them. In
Chinese, it is therefore a character n-gram. It only matters whether a text has a phrase, and not
how often. A text has a phrase if ``" " + " ".join(words) + " "`` contains ``" " + phrase + " "``.

The weights of phrases are whole numbers, so their sums are exact in any order.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from treelearn._data.encodings import fold_text
from treelearn._data.schema import Schema
from treelearn._data.table import DenseTable, Table
from treelearn._model.features.derived import (
    Columns,
    DerivedColumns,
    Floats,
    register_derived_columns,
)
from treelearn._model.features.phrases import MAX_PHRASE_WORDS, PhraseIndex
from treelearn._model.terms import InputTerm, Term, apply, case
from treelearn._model.validation import is_array, require

#: These are the contents of two character classes of a regular expression.
LETTERS, SPACES = "0-9a-z\u00c0-\u0dff\u10a0-\u139f\u1e00-\u1fff", "\x00-\x20\u00a0\u3000"
WORD = re.compile(f"[{LETTERS}]+|[^{SPACES}]")


def split_words(text: str) -> list[str]:
    """Return the words of a text. The kernels in `phrases` find the same ones."""
    return WORD.findall(fold_text(text))


def quote_phrase(phrase: str) -> str:
    """Return a phrase in double quotes, without the spaces that Chinese and the like never had."""
    joined = re.sub(f"(?<=[^{LETTERS}]) (?=[^{LETTERS}])", "", phrase)
    return json.dumps(joined, ensure_ascii=not joined.isprintable())


def find_phrases(index: PhraseIndex, texts: list[str], n_phrases: int) -> tuple[Any, Floats]:
    """Return a CSR array with a 1 for each text and phrase that it has, and the texts' lengths."""
    found, starts, n_words = index.find(texts)
    # With 64-bit starts, SciPy would widen the indices too.
    index_type = np.int32 if len(found) < 2**31 else np.int64
    entries = np.ones(len(found), np.float32), found, starts.astype(index_type)
    matrix = csr_array(entries, shape=(len(texts), n_phrases))
    return matrix, n_words.astype(np.float64)


def select_phrases(matrix: Any, positions: NDArray[np.int32]) -> NDArray[np.float32]:
    """Return some columns of the result of `find_phrases`, as the rows of a dense array."""
    return matrix[:, positions].T.toarray(order="C")


@register_derived_columns
@dataclass(frozen=True, eq=False)
class Words(DerivedColumns):
    """The columns of one text: a 0 or 1 for each of `tested`, the number of words, and each score.

    The tests come first, so that a tree takes a test where a score would be no better.

    With sums over the phrases that the text has, score ``k`` is
    ``sum(weights[k]) / sqrt(sum(squares) + padding) * unit``.
    """

    kind = "words"
    heading = "words"
    can_be_missing = False

    column: int
    phrases: tuple[str, ...]
    #: The shape is (n_scores, n_phrases).
    weights: NDArray[np.int16]
    #: This is what each phrase adds to the squared length of a text's vector.
    squares: NDArray[np.int16]
    #: This is positive. It shrinks the scores of texts that have few known phrases.
    padding: float
    unit: float
    #: These name the class or the output of each score. The only score has an empty name.
    score_names: tuple[str, ...]
    #: These are the positions in `phrases` of those that have a column of their own.
    tested: NDArray[np.int32]

    @property
    def sources(self) -> tuple[int, ...]:  # type: ignore[override]
        return (self.column,)

    @property
    def n_columns(self) -> int:  # type: ignore[override]
        return len(self.weights) + 1 + len(self.tested)

    def tested_phrase(self, index: int) -> str | None:
        """Return the phrase whose presence is the derived column `index`, if it is such a one."""
        return self.phrases[self.tested[index]] if index < len(self.tested) else None

    def transform(self, table: Table) -> Columns:
        assert isinstance(table, DenseTable)
        texts = table.texts[self.column].tolist()
        matrix, n_words = find_phrases(self._index, texts, len(self.phrases))
        tests = select_phrases(matrix, self.tested)
        return [*tests, n_words, *self._score(matrix @ self._summands).T]

    def transform_text(self, text: str) -> Floats:
        """Return the result of `transform` for one text."""
        found, _, n_words = self._index.find([text])
        has_phrase = np.zeros(len(self.phrases), bool)
        has_phrase[found] = True
        scores = self._score(self._summands.take(found, axis=0).sum(axis=0))
        return np.concatenate([has_phrase.take(self.tested), n_words, scores])

    @classmethod
    def transform_each(cls, items: Sequence[Self], table: Table) -> Iterator[Columns]:
        """Yield each object's columns, leaving those of zeros and ones as float32."""
        return (item.transform(table) for item in items)

    def _score(self, sums: Floats) -> Floats:
        return sums[..., :-1] / np.sqrt(sums[..., -1:] + self.padding) * self.unit

    @cached_property
    def _index(self) -> PhraseIndex:
        return PhraseIndex(list(self.phrases))

    @cached_property
    def _summands(self) -> Floats:
        """A row for each phrase, which holds its weights and then its square."""
        return np.vstack([self.weights, self.squares]).T.astype(np.float64, order="C")

    def terms(self, inputs: Sequence[InputTerm]) -> list[Term]:
        words = Term("words", data=self.column)
        sums = Term("phrase_sums", (words,), (self.phrases, self._summands))
        *totals, square = (Term("item", (sums,), at) for at in range(len(self.weights) + 1))
        norm = apply("sqrt", square + self.padding)
        tests = (Term("has_phrase", (words,), self.phrases[at]) for at in self.tested)
        return [
            *(case([(test, 1.0)], 0.0) for test in tests),
            Term("count_words", (words,)),
            *(total / norm * self.unit for total in totals),
        ]

    def column_name(self, index: int, source_names: Sequence[str]) -> str:
        if (phrase := self.tested_phrase(index)) is not None:
            return f"{source_names[0]} has {quote_phrase(phrase)}"
        if index == len(self.tested):
            return f"number of words in {source_names[0]}"
        name = self.score_names[index - len(self.tested) - 1]
        return f"word score of {source_names[0]}" + f" for {name}" * bool(name)

    def check(self, schema: Schema) -> None:
        require(self.column in schema.text_columns, "a column of text")
        n_phrases, n_scores = len(self.phrases), len(self.score_names)
        is_text = all(isinstance(each, str) for each in self.phrases + self.score_names)
        require(is_text and len(set(self.phrases)) == n_phrases, "the phrases of a text")
        joined = " ".join(self.phrases)
        require(all(self.phrases) and " ".join(split_words(joined)) == joined, "a phrase")
        require([each.count(" ") < MAX_PHRASE_WORDS for each in self.phrases], "a phrase")
        require(is_array(self.weights, "i2", n_scores, n_phrases), "the weights of phrases")
        require(is_array(self.squares, "i2", n_phrases), "the weights of phrases")
        require(self.squares >= 0, "the weights of phrases")
        for number in (self.padding, self.unit):
            require(isinstance(number, float) and 0 < number < np.inf, "the scale of a text")
        require(is_array(self.tested, "i4", None), "the tested phrases")
        require((self.tested >= 0) & (self.tested < n_phrases), "the tested phrases")

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached index, which cannot be pickled, when a worker sends a model."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def to_state(self) -> dict[str, Any]:
        lists = {"phrases": list(self.phrases), "score_names": list(self.score_names)}
        return self.__getstate__() | lists

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        tuples: dict[str, Any] = {key: tuple(state[key]) for key in ("phrases", "score_names")}
        return cls(**state | tuples)
