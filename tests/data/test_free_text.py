"""Which columns are free text, and how their cells are read."""

import uuid

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import treelearn as tl

RNG = np.random.default_rng(0)
WORDS = ["".join(RNG.choice(list("abcdefgh"), 5)) for _ in range(100)]
N_ROWS = 300


def draw(n_words, words=WORDS, separator=" ", n_texts=N_ROWS):
    texts = [separator.join(RNG.choice(list(words), n_words)) for _ in range(n_texts)]
    return texts * (N_ROWS // n_texts)


def fit(cells, **params):
    X = pd.DataFrame({"note": cells, "size": np.arange(N_ROWS)})
    params = {"derived_features": ["text"]} | params
    return tl.HistGBDTRegressor(1, **params).fit(X, X["size"] % 7)


COLUMNS = {
    "sentences": (draw(8), True),
    "titles": (draw(3), True),
    "Chinese": (draw(12, "很好吃不新鲜的面包太贵了", ""), True),
    "Thai": (draw(12, "กขคงจฉชซญดตถ", ""), True),
    "names": (draw(2), False),
    "Chinese names": (draw(3, "王李张刘陈伟芳娜敏静丽强", ""), False),
    "ids": ([str(uuid.UUID(bytes=RNG.bytes(16))) for _ in range(N_ROWS)], False),
    "codes": (draw(4, [f"AB{number}" for number in range(50)]), False),
    "addresses": ([f"https://shop.example/{path}" for path in draw(5, separator="/")], False),
    "long labels": (draw(8, n_texts=20), False),
    "declared categories": (pd.Categorical(draw(8)), False),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_free_text_is_found(name):
    cells, is_text = COLUMNS[name]
    assert fit(cells)._model.schema.text_columns == (0,) * is_text


@pytest.mark.parametrize(
    ("params", "is_text"),
    [
        ({"derived_features": "auto"}, False),
        ({"text_features": None}, False),
        ({"categorical_features": ["note"]}, False),
        ({"derived_features": "auto", "text_features": ["note"]}, True),
        ({"derived_features": None, "text_features": [0]}, True),
        ({"text_features": np.array([True, False])}, True),
    ],
)
def test_the_parameters_choose_the_columns(params, is_text):
    assert fit(draw(8), **params)._model.schema.text_columns == (0,) * is_text


def test_only_repeated_texts_are_categories():
    assert fit(draw(8))._model.schema.n_categories[0] == -1
    labels, stock = [*draw(8, n_texts=60)[1:], "said once"], ["No comment"] * 200
    for cells, kept in [(labels, labels), (stock + draw(8)[:100], stock)]:
        schema = fit(cells)._model.schema
        assert schema.text_columns == (0,) and set(schema.encodings[0].texts) == set(kept)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"text_features": ["size"]}, "'size', but it holds numbers"),
        ({"text_features": ["other"]}, "text_features names 'other'"),
        ({"text_features": [True]}, "'text_features' parameter.*one bool for each"),
        ({"text_features": [0], "categorical_features": ["note"]}, "only one of them"),
        ({"text_features": [0], "monotonic_cst": {"note": 1}}, "text has no order"),
    ],
)
def test_a_wrong_choice_is_refused(params, message):
    with pytest.raises(ValueError, match=message):
        fit(draw(8), **params)


def test_numbers_in_place_of_text_are_refused():
    model = tl.HistGBDTRegressor(1, text_features=[0]).fit([["a b"], ["a c"]], [0, 1])
    for predict in (lambda row: model.predict([row]), tl.RowPredictor(model).predict):
        with pytest.raises(ValueError, match=r"column 0.*held text at fit"):
            predict([3])
    with pytest.raises(ValueError, match="cannot be a sparse matrix"):
        model.predict(scipy.sparse.csr_array([[1.0]]))
