"""Test that CatEncoder follows its formula and does not leak the target."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import estimator_checks
from tables import raw_table

from treelearn import CatEncoder, HistGBDTClassifier

LEAK_FREE_SCHEMES = ["ordered", "sequential", "kfold"]


def mean_of(seen, y, weights, smoothing, prior):
    """Return the smoothed mean target of the rows that `seen` marks."""
    divisor = weights[seen].sum() + smoothing
    return ((weights * y)[seen].sum() + smoothing * prior) / divisor if divisor else prior


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.5, 7]), st.sampled_from([None, -2.5]))
def test_every_scheme_follows_the_formula(seed, smoothing, prior):
    rng, rows = np.random.default_rng(seed), np.arange(40)
    cells = np.r_[["a", "b", "c", None], rng.choice(np.array(["a", "b", "c", None]), 36)]
    y, weights = rng.normal(size=40), np.r_[[9, 9, 9, 9], rng.integers(0, 4, 36)]
    centre = np.average(y, weights=weights) if prior is None else prior
    views = {
        "in_sample": lambda row: True,
        "sequential": lambda row: rows < row,
        "kfold": lambda row: rows // 10 != row // 10,
    }
    for scheme, view in views.items():
        encoder = CatEncoder(scheme=scheme, smoothing=smoothing, prior=prior, cv=KFold(4))
        expected = [
            mean_of((cells == cells[row]) & view(row), y, weights, smoothing, centre)
            for row in rows
        ]
        assert_allclose(encoder.fit_transform(cells[:, None], y, weights)[:, 0], expected)


def test_one_permutation_is_the_sequential_scheme_in_some_order():
    y = 2.0 ** np.arange(10)
    encoder = CatEncoder(n_permutations=1, prior=0, target_type="continuous", random_state=0)
    means = encoder.fit_transform([["a"]] * 10, y)[:, 0]
    waiting, total = list(range(10)), 0
    for n_before in range(10):
        (row,) = [row for row in waiting if np.isclose(means[row], total / (n_before + 1))]
        waiting.remove(row)
        total += y[row]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_new_rows_are_encoded_as_by_scikit_learn(n_classes):
    rng = np.random.default_rng(0)
    X, y = rng.choice(list("abcdefg"), (300, 2)), rng.integers(0, n_classes, 300)
    expected = TargetEncoder(smooth=3.0).fit(X, y).transform(X)
    assert_allclose(CatEncoder(smoothing=3).fit(X, y).transform(X), expected)


@pytest.mark.parametrize("scheme", LEAK_FREE_SCHEMES)
def test_a_row_does_not_see_its_own_label(scheme):
    rng = np.random.default_rng(0)
    X, y = rng.choice(list("abc"), (60, 2)), rng.integers(0, 2, 60)
    encoder = CatEncoder(scheme=scheme, prior=0.5, combinations="pairs", random_state=0)
    before = encoder.fit_transform(X, y)
    for row in range(0, 50, 7):
        after = encoder.fit_transform(X, y ^ (np.arange(60) == row))
        assert_array_equal(after[row], before[row])
        assert (after != before).any()


@pytest.mark.parametrize("n_categories", [5, 100_000])
@pytest.mark.parametrize("scheme", LEAK_FREE_SCHEMES)
def test_a_useless_column_teaches_a_model_nothing(scheme, n_categories):
    def learned_from(scheme):
        # The test rows are encoded together with the training rows, so a leak raises their score.
        encoder = CatEncoder(scheme=scheme, categorical_features="all", random_state=0)
        codes = encoder.fit_transform(X, y)
        model = HistGBDTClassifier(50, n_jobs=1).fit(codes[::2], y[::2])
        return roc_auc_score(y[1::2], model.decision_function(codes[1::2]))

    rng = np.random.default_rng(0)
    X, y = rng.integers(0, n_categories, (8000, 1)).astype(str), rng.integers(0, 2, 8000)
    assert abs(learned_from(scheme) - 0.5) < 0.03
    assert n_categories == 5 or learned_from("in_sample") > 0.95


@pytest.mark.parametrize("jitter", [0, 0.02])
@pytest.mark.parametrize(
    "parameters",
    [*({"scheme": scheme} for scheme in LEAK_FREE_SCHEMES), {"scheme": "kfold", "cv": KFold(4)}],
)
def test_a_row_does_not_see_the_label_of_its_copies(parameters, jitter):
    rng = np.random.default_rng(0)
    rows, y = rng.permutation(np.arange(600).repeat(3)), rng.integers(0, 2, 600)
    X = pd.DataFrame(rng.normal(size=(600, 5))[rows] + rng.normal(0, jitter, (1800, 5)))
    X = X.add_prefix("x").assign(junk=pd.Categorical(rng.integers(0, 400, 600)[rows]))
    weights = np.r_[np.zeros(20), np.ones(1780)]
    means = CatEncoder(random_state=0, **parameters).fit_transform(X, y[rows], weights)[:, -1]
    assert roc_auc_score(y[rows], means) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("is_copied", [False, True])
@pytest.mark.parametrize("scheme", LEAK_FREE_SCHEMES)
def test_counts_do_not_show_a_weight_that_follows_the_label(scheme, is_copied):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"junk": pd.Categorical(rng.integers(0, 800, 2000)), "x": rng.random(2000)})
    y = rng.random(2000) < 0.2
    encoder, weights = CatEncoder(scheme=scheme, counts=True, random_state=0), np.where(y, 4, 1)
    rows = np.arange(2000).repeat(weights if is_copied else 1)
    counts = encoder.fit_transform(X.iloc[rows], y[rows], None if is_copied else weights)[:, 1]
    assert roc_auc_score(y[rows], counts) == pytest.approx(0.5, abs=0.05)
    assert counts.mean() == pytest.approx(encoder.transform(X)[:, 1].mean(), rel=0.1)


@pytest.mark.parametrize("scheme", LEAK_FREE_SCHEMES)
def test_counts_without_weights_are_of_all_rows(scheme):
    encoder = CatEncoder(scheme=scheme, counts=True)
    counts = encoder.fit_transform([["a"], ["b"], ["a"], ["a"]], [0, 1, 1, 0])[:, 1]
    assert counts.tolist() == [3, 1, 3, 3]


def test_categories_are_encoded_and_amounts_in_text_are_passed_on_as_numbers():
    rank, amounts = np.arange(200) % 50, np.arange(200) + 0.5
    X = pd.DataFrame(
        {
            "grade": pd.Categorical(rank, ordered=True),
            "stars": (rank // 10).astype(str),
            "amount": ["?", *amounts[1:].astype(str)],
        }
    )
    y = 100.5 + rank
    output = CatEncoder(smoothing=0).fit(X, y).transform(X)
    assert_allclose(output, np.c_[y, 105 + rank // 10 * 10, np.r_[np.nan, amounts[1:]]])


def test_whole_numbers_that_are_mostly_distinct_are_a_continuous_target():
    assert CatEncoder().fit([["a"]] * 61, range(61)).prior_ == pytest.approx([30])


def test_an_unseen_category_is_encoded_as_missing_is():
    y, new = [0, 0, 1, 1], [["new"], [None]]
    assert CatEncoder().fit([["a"], ["a"], ["b"], ["b"]], y).transform(new).tolist() == [[0.5]] * 2
    encoder = CatEncoder(counts=True).fit([["a"], ["a"], ["b"], [None]], y)
    assert encoder.transform(new).tolist() == [[0.75, 1]] * 2


def test_a_combination_shows_what_its_columns_do_not():
    X = pd.DataFrame(np.random.default_rng(0).choice(["u", "v"], (400, 2)), columns=["a", "b"])
    y = X.a == X.b
    pipeline = make_pipeline(CatEncoder(combinations=[["a", 1]]), LogisticRegression()).fit(X, y)
    assert pipeline.score(X, y) == 1
    assert_array_equal(
        pickle.loads(pickle.dumps(pipeline)).predict_proba(X), pipeline.predict_proba(X)
    )


def test_names_follow_the_columns_and_stay_distinct():
    X = pd.DataFrame({"a": list("xyz"), "a_count": [1, 2, 3], "b": list("pqp")})
    encoder = CatEncoder(counts=True, combinations="pairs").fit(X, [0, 1, 1])
    names = ["a", "a_count_", "a_count", "b", "b_count", "a+b", "a+b_count"]
    assert encoder.get_feature_names_out().tolist() == names
    assert encoder.transform(X)[0].tolist() == pytest.approx([1 / 3, 1, 1, 5 / 9, 2, 1 / 3, 1])
    names = CatEncoder().fit(X[["b"]], ["l", "m", "n"]).get_feature_names_out()
    assert names.tolist() == ["b_l", "b_m", "b_n"]


def test_other_columns_pass_through_unchanged():
    X, y = raw_table()
    X = X.assign(account=2**60 + np.arange(len(X))).set_index(np.arange(len(X))[::-1])
    kept, encoder = ["joined", "visits", "account"], CatEncoder(random_state=0)
    array = encoder.fit_transform(X, y)
    assert array[:, 1].tolist() == X.joined.tolist()
    assert array[:, 4].tolist() == X.account.tolist()
    frame = encoder.set_output(transform="pandas").fit_transform(X, y)
    pd.testing.assert_frame_equal(frame[kept], X[kept])
    assert_array_equal(frame.town, array[:, 0])
    other = encoder.set_output(transform="polars").fit_transform(pl.from_pandas(X), y)
    assert other[kept].equals(pl.from_pandas(X[kept]))
    assert_array_equal(other["town"], frame.town)


def test_sparse_input_stays_sparse():
    X, y = np.array([[0, 1.5, 2], [3, 0, 0], [0, 0, 2]]), [0.5, 1, 2]
    encoder = CatEncoder(categorical_features=[0], random_state=0)
    assert_array_equal(
        encoder.fit_transform(csr_array(X), y).toarray(), encoder.fit_transform(X, y)
    )


def test_rows_in_no_test_set_get_the_prior():
    encoder = CatEncoder(scheme="kfold", cv=TimeSeriesSplit(2), prior=0, smoothing=0)
    assert encoder.fit_transform([["a"]] * 3, [1.5, 2.5, 9])[:, 0].tolist() == [0, 1.5, 2]


def test_many_whole_numbers_are_a_continuous_target():
    assert CatEncoder().fit([["a"]] * 201, range(201)).prior_ == pytest.approx([100])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"prior": 2}, "prior must be a number in"),
        ({"prior": [0.5, 0.5]}, "one for each of the 3 classes"),
        ({"combinations": ["a", "b"]}, "list of groups"),
        ({"combinations": [["a", "a"]]}, "two different"),
        ({"combinations": [["a", "z"]]}, "names 'z'"),
        ({"target_type": "binary"}, "3 classes"),
        ({"scheme": "kfold", "cv": [([0, 1], [1, 2])]}, "both sides"),
        ({"scheme": "kfold", "cv": [([0], [7])]}, "does not fit"),
    ],
)
def test_bad_parameters_are_refused(parameters, message):
    encoder = CatEncoder(**parameters)
    with pytest.raises(ValueError, match=message):
        encoder.fit_transform(pd.DataFrame({"a": list("xyz"), "b": list("xyz")}), [0, 1, 2])
    assert not hasattr(encoder, "n_features_in_")


def list_expected_failures(encoder):
    hides = encoder.categorical_features == "all" and encoder.scheme != "in_sample"
    names = ["check_transformer_general", "check_transformer_data_not_an_array"] * hides
    return dict.fromkeys(names, "fit_transform hides each row's label")


@estimator_checks.parametrize_with_checks(
    [
        CatEncoder(),
        CatEncoder(categorical_features="all"),
        CatEncoder(categorical_features="all", scheme="in_sample", counts=True),
    ],
    expected_failed_checks=list_expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("categorical", ["from_dtype", "all"])
@pytest.mark.parametrize(
    "name",
    [
        "dataframe_column_names_consistency",
        "set_output_transform",
        "set_output_transform_pandas",
        "set_output_transform_polars",
        "global_output_transform_pandas",
        "transformer_get_feature_names_out",
        "transformer_get_feature_names_out_pandas",
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_further_checks(name, categorical):
    encoder = CatEncoder(categorical_features=categorical)
    getattr(estimator_checks, f"check_{name}")("CatEncoder", encoder)
