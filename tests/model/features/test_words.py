"""The kernels split words as the written rule does, and `Words` computes its written formula."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from treelearn._data.readers.columns import object_array
from treelearn._data.schema import Schema
from treelearn._data.table import DenseTable
from treelearn._model.features.phrases import count_phrases, count_words
from treelearn._model.features.words import Words, split_words

SCHEMA = Schema(1, None, {}, text_columns=(0,))


def draw_texts(seed):
    rng = np.random.default_rng(seed)
    characters = list("aAb1   \t\0.'éÉ很好ก😀\u3000")
    draws = (rng.integers(len(characters), size=size) for size in range(60))
    return ["".join(characters[at] for at in each) for each in draws]


def list_phrases(text):
    words = split_words(text)
    return {" ".join(words[at : at + size]) for size in (1, 2, 3) for at in range(len(words))}


def draw_words(seed):
    rng = np.random.default_rng(seed)
    phrases = tuple(sorted(set().union(*map(list_phrases, draw_texts(seed)))))
    weights = rng.integers(-30_000, 30_000, (2, len(phrases)), np.int16)
    squares = rng.integers(0, 500, len(phrases), np.int16)
    tested = rng.choice(len(phrases), 40).astype(np.int32)
    return Words(0, phrases, weights, squares, 500.0, 0.003, ("a", "b"), tested)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't BUY,\n2x-stale!!", "don ' t buy , 2x - stale ! !"),
        ("Été\u00a0Жди", "Été Жди"),
        ("不好吃ok😀 ดี", "不 好 吃 ok 😀 ด ี"),
        (" \t", ""),
    ],
)
def test_the_rule(text, words):
    assert split_words(text) == words.split()


def test_the_kernels_classify_every_character_as_the_rule_does():
    texts = [f"a{chr(code)}a" for code in [*range(0x3100), 0xD800, 0xFFFF, 0x10FFFF]]
    assert count_words(texts).tolist() == [len(split_words(text)) for text in texts]


def test_each_phrase_is_counted_once_in_a_text():
    texts = draw_texts(0)
    found = [
        (" ".join(split_words(texts[row][start:stop])), count)
        for count, row, start, stop in count_phrases(texts).tolist()
    ]
    expected = Counter(phrase for text in texts for phrase in list_phrases(text))
    assert sorted(found) == sorted(expected.items())


@pytest.mark.parametrize("seed", range(3))
def test_the_columns_follow_the_formula_exactly(seed):
    words, texts = draw_words(seed), draw_texts(seed + 1)
    table = DenseTable(len(texts), 1, texts={0: object_array(texts)})
    for text, found in zip(texts, np.transpose(words.transform(table)), strict=True):
        spelled = f" {' '.join(split_words(text))} "
        has = np.array([f" {phrase} " in spelled for phrase in words.phrases], np.int64)
        scores = words.weights @ has / np.sqrt(words.squares @ has + words.padding) * words.unit
        assert_array_equal(found, [*has[words.tested], len(split_words(text)), *scores])
        assert_array_equal(words.transform_text(text), found)


@pytest.mark.parametrize(
    "forge",
    [
        lambda words: {"column": 1},
        lambda words: {"phrases": ("a b c d", *words.phrases[1:])},
        lambda words: {"phrases": ("Upper", *words.phrases[1:])},
        lambda words: {"phrases": (words.phrases[1], *words.phrases[1:])},
        lambda words: {"weights": words.weights[:, 1:]},
        lambda words: {"squares": -words.squares},
        lambda words: {"padding": 0.0},
        lambda words: {"score_names": ("a",)},
        lambda words: {"tested": np.array([len(words.phrases)], np.int32)},
    ],
)
def test_a_forged_state_is_refused(forge):
    words = Words.from_state(draw_words(0).to_state())
    words.check(SCHEMA)
    with pytest.raises(ValueError, match="fault"):
        replace(words, **forge(words)).check(SCHEMA)
