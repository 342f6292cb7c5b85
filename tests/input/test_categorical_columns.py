"""Text and categorical columns are read as categories, which are matched by value."""

import enum
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from estimators import (
    ESTIMATORS,
    assert_all_alike,
    assert_predicts,
    each_classifier,
    each_estimator,
    each_of,
    scores,
)
from sklearn.pipeline import make_pipeline
from tables import N_ROWS, ODD, STEP, by_step, one_column

from treelearn import CatEncoder

LETTERS = list("abcdefgh")


def declared(cells):
    """Return the categories in reverse order, together with one that no row has."""
    return ["spare", *sorted({cell for cell in cells if cell is not None}, reverse=True)]


TEXT_TYPES = {
    "object": lambda cells: pd.Series(cells, dtype=object),
    "string": lambda cells: pd.array(cells, dtype="string"),
    "category": lambda cells: pd.Categorical(cells, declared(cells)),
    "ordered category": lambda cells: pd.Categorical(cells, declared(cells), ordered=True),
    "polars string": pl.Series,
    "polars categorical": lambda cells: pl.Series(cells, dtype=pl.Categorical),
    "polars enum": lambda cells: pl.Series(cells, dtype=pl.Enum(declared(cells))),
    "arrow string": pa.array,
    "arrow dictionary": lambda cells: pa.array(cells).dictionary_encode(),
}
each_text_type = pytest.mark.parametrize("wrap", TEXT_TYPES.values(), ids=TEXT_TYPES)


@each_estimator
@each_text_type
@pytest.mark.parametrize(
    "words",
    [
        ["a", "a ", " a", "A", "é", "e\u0301", "2", "2.0"],
        ["", None, "NA", None, "nan", None, "?", None],
    ],
    ids=["look alike", "look missing"],
)
def test_no_text_is_special(make, wrap, words):
    X = one_column(wrap(by_step(words)))
    assert_predicts(make.learning_absence().fit(X, ODD), X, ODD)


@each_estimator
def test_punctuation_does_not_divide_a_category(make):
    X = one_column(pd.Series(by_step(["p", "p,q", "q", "p|q", "p:q", "p'q", 'p"q', "p\\q"])))
    assert_predicts(make().fit(X, ODD), X, ODD)


@each_estimator
@each_text_type
def test_categories_match_by_value(make, wrap):
    model = make().fit(one_column(pd.Categorical(by_step(LETTERS))), ODD)
    assert_predicts(model, one_column(wrap(["h", "c", "d", "h"])), [1, 0, 1, 1])


@each_estimator
def test_intervals_match_by_their_ends(make):
    model = make().fit(one_column(pd.cut(STEP, range(-1, 8))), ODD)
    assert_predicts(model, one_column(pd.cut(STEP, np.arange(-1.0, 8))), ODD)


@each_estimator
def test_python_enums_are_categories(make):
    X = one_column(by_step(list(enum.Enum("Letter", LETTERS))))
    assert_predicts(make().fit(X, ODD), X, ODD)


@each_estimator
def test_integer_categories_survive_an_empty_cell_in_a_csv(make):
    model = make(categorical_features=["x"]).fit(pd.DataFrame({"x": STEP, "z": 0}), ODD)
    later = pd.read_csv(io.StringIO("x,z\n1,0\n2,0\n,0\n"))
    assert later["x"].dtype == float
    assert_predicts(model, later[:2], [1, 0])
    assert_predicts(model, later[:2].astype({"x": "category"}), [1, 0])


@each_estimator
@each_text_type
@pytest.mark.parametrize("last", ["h", None], ids=["complete", "with missing"])
def test_an_unseen_category_is_missing(make, wrap, last):
    model = make().fit(one_column(wrap(by_step([*LETTERS[:7], last]))), ODD)
    assert_all_alike(scores(model, one_column(pd.Series([None, "", "cc", "zz", "spare"]))))


@each_estimator
def test_unseen_categories_do_not_disturb_the_other_rows(make):
    model = make().fit(one_column(pd.Categorical(by_step(LETTERS))), ODD)
    # The new categories sort first, so pandas gives every known category another code.
    later = one_column(pd.Categorical(["A", "B", "C", None, *LETTERS]))
    assert np.round(model.predict(later)[4:]).tolist() == [0, 1] * 4


@each_estimator
def test_an_unseen_number_is_not_taken_for_its_neighbour(make):
    model = make(categorical_features="all").fit(one_column(STEP), ODD)
    assert_all_alike(scores(model, one_column([None, -1, 0.1, 0.9, 8, np.inf])))


@each_estimator
def test_a_category_seen_only_at_weight_zero_is_unseen(make):
    model = make().fit(one_column(by_step(LETTERS)), ODD, sample_weight=STEP > 1)
    assert_all_alike(scores(model, one_column([None, "a", "b"])))


@each_estimator
@pytest.mark.filterwarnings("ignore:.*looks like an identifier")
@pytest.mark.parametrize("n_categories", [300, 66_000])
def test_any_number_of_categories(make, n_categories):
    # The common categories would share a code if codes wrapped at 8 or 16 bits.
    common = np.array([0, 256 if n_categories < 2**16 else 2**16])
    codes = np.concatenate([np.arange(n_categories), common.repeat(n_categories // 2)])
    names = np.array([f"{code:05}" for code in range(n_categories)], dtype=object)
    model = make(**make.family.unpruned).fit(
        one_column(names[codes]), (codes >= common[1]).astype(int)
    )
    assert_predicts(model, one_column(names[common]), [0, 1])


def with_ids(n_rows, seed):
    rng = np.random.default_rng(seed)
    step = rng.integers(0, 8, n_rows)
    X = pd.DataFrame({"ticket": [f"{seed}-{row}" for row in range(n_rows)], "step": step})
    return X, ((step >= 4) ^ (rng.random(n_rows) < 0.1)).astype(int)


@each_estimator
@pytest.mark.parametrize("weight", [1, 30])
def test_an_id_column_is_harmless_or_named_in_a_warning(make, weight):
    (X, y), (later, truth) = with_ids(N_ROWS, 0), with_ids(2000, 1)
    X.loc[:9, "ticket"] = X["ticket"][10:20].to_numpy()
    if make.family.memorises_ids:
        with pytest.warns(UserWarning, match="'ticket'.*identifier"):
            make().fit(X, y, weight)
        return
    plain = make().fit(X[["step"]], y, weight).score(later[["step"]], truth)
    assert make().fit(X, y, weight).score(later, truth) > plain - 0.02


@each_classifier
@pytest.mark.parametrize("n_categories", [4, 3000])
def test_an_encoded_column_of_noise_is_harmless(make, n_categories):
    rng = np.random.default_rng(0)
    step, noise = rng.integers(0, 8, 1500), rng.integers(0, n_categories, 1500)
    X = pd.DataFrame({"step": step, "noise": noise}).astype(str)
    y = step % 2 ^ (rng.random(1500) < 0.1)
    model = make_pipeline(
        CatEncoder(random_state=0), make.where_known(min_samples_leaf=25, random_state=0)
    )
    assert model.fit(X[:1000], y[:1000]).score(X[1000:], step[1000:] % 2) > 0.9


@each_of([make for make in ESTIMATORS if make.family.memorises_ids])
def test_ordinary_categories_cause_no_warning(make, recwarn):
    make().fit(one_column([f"shop {row % 100}" for row in range(N_ROWS)]), ODD)
    assert not recwarn.list
