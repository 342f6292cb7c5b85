"""Check what ``describe`` adds for a table, against scikit-learn and plain computations."""

import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zoo
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from survival_checks import as_records

import treelearn as tl
from treelearn.export.text._sections import format_numbers

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

_RNG = np.random.default_rng(0)
X = pd.DataFrame({"age": _RNG.normal(size=400).round(2), "town": _RNG.choice(list("abc"), 400)})
SIGNAL = (X.age + (X.town == "b") + _RNG.normal(size=400) / 2).to_numpy()
WEIGHTS = _RNG.integers(0, 4, 400)


def read_tables(report, heading):
    """Return the tables of a section of the text, each as lines of cells, without the marks."""
    text = re.search(rf"^{heading}.*\n((?:  .*\n?|\n(?= ))*)", str(report), re.MULTILINE)[1]
    lines = [re.split(r"\s{2,}", re.sub("[█·●]", "", line).strip()) for line in text.splitlines()]
    tables = [[]]
    for cells in lines:
        if cells == [""]:
            tables.append([])
        elif cells[1:] or cells == ["model"] or cells == ["residual"]:
            tables[-1].append(cells)
    return tables


def read_rows(report, heading, table=0):
    """Return the numbers in each line of a table, by the line's label."""
    lines = read_tables(report, heading)[table][1:]
    return {label: [float(each.strip("%")) for each in cells] for label, *cells in lines}


def read_columns(report, heading):
    return np.array(read_tables(report, heading)[0][1:], float).T


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifier_has_the_scores_and_the_confusion_matrix_of_scikit_learn(n_classes):
    y = np.digitize(SIGNAL, [0, 1][: n_classes - 1])
    model = tl.CARTClassifier(max_depth=4).fit(X[:200], y[:200])
    report, options = tl.describe(model, X, y, sample_weight=WEIGHTS), {"sample_weight": WEIGHTS}
    found = read_rows(report, f"Scores on {WEIGHTS.sum()} rows")
    for at, each in enumerate([model, DummyClassifier().fit(X, y, WEIGHTS)]):
        labels, chances = each.predict(X), each.predict_proba(X)
        briers = [metrics.brier_score_loss(y == k, chances[:, k], **options) for k in np.unique(y)]
        expected = [
            metrics.accuracy_score(y, labels, **options),
            metrics.balanced_accuracy_score(y, labels, **options),
            metrics.log_loss(y, chances, **options),
        ]
        if n_classes == 2:
            areas = metrics.roc_auc_score, metrics.average_precision_score
            expected += [briers[1], *(area(y, chances[:, 1], **options) for area in areas)]
        else:
            area = metrics.roc_auc_score(y, chances, multi_class="ovr", **options)
            expected += [sum(briers), area]
        assert_allclose([both[at] for both in found.values()], expected, atol=5.1e-4)
    *rows, precisions = read_rows(report, "Confusion matrix").values()
    pair = y, model.predict(X)
    assert_allclose(np.array(rows)[:, :-1], metrics.confusion_matrix(*pair, **options))
    expected = metrics.precision_recall_fscore_support(*pair, **options)[:2]
    assert_allclose([precisions, np.array(rows)[:, -1]], expected, atol=5.1e-4)


def test_calibration_keeps_the_rows_of_a_leaf_together():
    y = SIGNAL > 0.5
    model = tl.CARTClassifier(max_depth=2).fit(X[:100], y[:100])
    by_leaf = pd.Series(y).groupby(model.predict_proba(X)[:, 1]).agg(["mean", "size"])
    found = read_columns(tl.describe(model, X, y), "Calibration")
    assert_allclose(found, by_leaf.reset_index().T, atol=5.1e-4)


def test_a_regressor_has_the_scores_of_scikit_learn_and_its_residuals():
    y = np.exp(SIGNAL / 2)
    model = tl.GBDTRegressor(20, loss="poisson").fit(X[:200], y[:200])
    report = tl.describe(model, X, y, sample_weight=WEIGHTS)
    scores = metrics.r2_score, metrics.root_mean_squared_error, metrics.mean_absolute_error
    expected = [
        [
            score(y, each.predict(X), sample_weight=WEIGHTS)
            for each in (model, DummyRegressor().fit(X, y, WEIGHTS))
        ]
        for score in (*scores, metrics.mean_poisson_deviance)
    ]
    assert_allclose(list(read_rows(report, "Scores").values()), expected, atol=5.1e-4)
    residuals = (y - model.predict(X)).repeat(WEIGHTS)
    quantiles = np.quantile(residuals, [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1], method="inverted_cdf")
    found = np.ravel(list(read_rows(report, "Residuals").values()))
    assert_allclose(found, [residuals.mean(), *quantiles], atol=5.1e-3)
    bins = read_rows(report, "Residuals", 1)
    edges = [-np.inf, *(float(label.split()[-1]) for label in list(bins)[:-1]), np.inf]
    assert_allclose(np.ravel(list(bins.values())), np.histogram(residuals, edges)[0])
    predicted, observed, sizes = read_columns(report, "Calibration")
    assert len(sizes) == 10
    assert (np.diff(predicted) > 0).all()
    assert observed @ sizes / sizes.sum() == pytest.approx(np.average(y, weights=WEIGHTS), abs=5e-3)


@pytest.mark.parametrize(
    "model",
    [tl.HistGBDTRegressor(20, loss="quantile"), tl.QuantileForestRegressor(5, max_depth=3)],
    ids=["booster", "forest"],
)
def test_quantiles_are_scored_whatever_their_order(model):
    model.set_params(quantile=[0.9, 0.2], random_state=0).fit(X[:200], SIGNAL[:200])
    report, predicted = tl.describe(model, X, SIGNAL), model.predict(X)
    found = {name: both[0] for name, both in read_rows(report, "Scores").items()}
    expected = {
        "pinball loss at 0.2": metrics.mean_pinball_loss(SIGNAL, predicted[:, 1], alpha=0.2),
        "pinball loss at 0.9": metrics.mean_pinball_loss(SIGNAL, predicted[:, 0], alpha=0.9),
        "coverage of 0.2 to 0.9": tl.metrics.interval_coverage(SIGNAL, predicted),
        "mean width of 0.2 to 0.9": np.ptp(predicted, axis=1).mean(),
    }
    assert found == pytest.approx(expected, rel=6e-3)
    below = (predicted >= SIGNAL[:, None]).mean(axis=0)[::-1]
    assert_allclose(read_columns(report, "Calibration"), [[0.2, 0.9], below], atol=5.1e-4)


def test_survival_is_compared_with_the_kaplan_meier_estimate():
    table = [[0]] * 5 + [[1]] * 4
    y = as_records(np.array([1, 0, 1, 1, 0, 1, 1, 0, 1], bool), [1, 2, 3, 4, 5, 4, 6, 7, 8])
    model = tl.RandomSurvivalForest(1, bootstrap=False, min_samples_leaf=2).fit(table, y)
    report = tl.describe(model, table, y)
    assert "surviving beyond 4," in " ".join(str(report).split())
    predicted, observed, _ = read_columns(report, "Calibration")
    assert_allclose(predicted, model.predict_survival([[0], [1]], [4])[:, 0], atol=5.1e-4)
    assert_allclose(observed, [4 / 5 * 2 / 3 * 1 / 2, 3 / 4], atol=5.1e-4)


def test_a_ranker_is_scored_by_query():
    y, queries = np.digitize(SIGNAL, [0, 1]), np.arange(400) // 8
    model = tl.HistGBDTRanker(3).fit(X, y, groups=queries)
    (ndcg,) = read_rows(tl.describe(model, X, y, groups=queries), "Scores")["NDCG@10"]
    assert ndcg == pytest.approx(model.score(X, y, groups=queries), abs=5.1e-4)
    with pytest.raises(ValueError, match="groups=query_ids"):
        tl.describe(model, X, y)


def test_main_effects_are_mean_predictions_and_need_no_target():
    model = tl.CARTRegressor(max_depth=5).fit(X, SIGNAL)
    report = tl.describe(model, X)
    assert "Scores" not in str(report)
    for at, (column, read) in enumerate([("age", float), ("town", str)]):
        for value, (_, mean) in read_rows(report, "Main effects", at).items():
            expected = model.predict(X.assign(**{column: read(value)})).mean()
            assert mean == pytest.approx(expected, abs=5.1e-3)


def test_many_classes_get_a_list_of_errors():
    y = np.arange(60) // 3
    model = tl.CARTClassifier().fit(y[:, None], y)
    assert "every row correctly" in str(tl.describe(model, y[:, None], y))
    report = tl.describe(model, [[5], [5], [7], [0], [1]], [0, 0, 2, 0, 1])
    assert read_rows(report, "Commonest errors") == {"0": [5, 2, 0.667], "2": [7, 1, 1]}
    assert "Of the 20 outputs" in " ".join(str(report).split())


@pytest.mark.parametrize("name", [name for name in zoo.NAMES if name != "isolation"])
def test_every_model_is_evaluated(name):
    model, (table, signal) = zoo.fitted(name), zoo.make_table(60, 1)
    if "review" in model.feature_names_in_:
        table, signal = zoo.widen_table(table, signal, 1)
    y = zoo.make_targets(signal)[zoo._RECIPES[name][1]]
    queries = {"groups": np.arange(60) // 10} if name == "ranker" else {}
    report = tl.describe(model, table.astype({"day": float}), y, **queries)
    for text in str(report), report.to_html():
        assert all(part in text for part in ("Scores on 60 rows", "Main effects"))
        assert ("Confusion matrix" in text) == is_classifier(model)
        assert not re.search(r"\b(nan|inf)\b", text)
    assert str(report).startswith(str(tl.describe(model)))


def test_a_weight_of_zero_leaves_a_row_out():
    y = np.where(SIGNAL > 0, "high", "low").astype(object)
    model, is_kept = tl.C45Classifier().fit(X, y), WEIGHTS > 0
    masked = tl.describe(model, X, np.where(is_kept, y, None), sample_weight=1 * is_kept)
    expected = str(tl.describe(model, X[is_kept], y[is_kept]))
    assert str(masked).partition("Main effects")[0] == expected.partition("Main effects")[0]


@pytest.mark.parametrize("model", [tl.CARTClassifier(), tl.CARTRegressor()], ids=str)
@pytest.mark.parametrize("y", [[0, 0, 0], [0, 1, 1]], ids=["constant", "varying"])
@pytest.mark.parametrize("n_rows", [1, 3])
def test_scores_that_are_not_defined_are_left_out(model, y, n_rows):
    table = scipy.sparse.csr_matrix([[0.0], [1], [2]])
    report = tl.describe(model.fit(table, y), table[:n_rows], y[:n_rows])
    assert bool({"R2", "ROC AUC"} & set(read_rows(report, "Scores"))) == any(y[:n_rows])
    assert "nan" not in str(report) + report.to_html()


@pytest.mark.parametrize("unit", [1e-100, 1e-5, 1e7, 1e100])
def test_the_unit_of_the_target_changes_no_score(unit):
    found = []
    for y in SIGNAL, SIGNAL * unit:
        report = tl.describe(tl.CARTRegressor(max_depth=3).fit(X, y), X, y)
        lines = read_tables(report, "Scores")[0][1:]
        found.append([float(line[1].replace(",", "")) for line in lines])
    assert_allclose(np.divide(found[1], found[0]), [1, unit, unit], rtol=1e-2)


def test_numbers_get_the_digits_that_tell_them_apart():
    assert format_numbers([1000.01, 1000.03]) == ["1,000.0100", "1,000.0300"]
    assert format_numbers([0.1 + 0.2, 0.3]) == ["0.300", "0.300"]
    assert format_numbers([-1e-9, 25]) == ["0.0", "25.0"]


def test_a_search_is_evaluated_by_its_best_estimator():
    search = GridSearchCV(tl.CARTRegressor(), {"max_depth": [1, 2]}, cv=2).fit(X, SIGNAL)
    expected = tl.describe(search.best_estimator_, X, SIGNAL)
    assert str(tl.describe(search, X, SIGNAL)) == str(expected)


def test_foreign_learners_are_scored_and_their_effects_are_refused():
    table, y = X[["age"]], SIGNAL > 0
    model = tl.AdaBoostClassifier(LogisticRegression(), n_estimators=2).fit(table, y)
    report = tl.describe(model, table, y)
    assert read_rows(report, "Scores")["accuracy"][0] == round(model.score(table, y), 3)
    assert "learners are estimators of their own" in " ".join(str(report).split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": SIGNAL > 0}, "y without X"),
        ({"X": X, "sample_weight": WEIGHTS}, "needs y"),
        ({"X": X, "y": SIGNAL > 0, "groups": WEIGHTS}, "gives a ranker its queries"),
        ({"X": X, "y": SIGNAL[:9] > 0}, "X has 400 rows, but y has 9"),
        ({"X": X, "y": WEIGHTS}, "label 2, which is not among the classes"),
        ({"X": X, "y": np.c_[SIGNAL > 0, SIGNAL > 0]}, "y has 2 outputs"),
        ({"X": X[["age"]], "y": SIGNAL > 0}, "town"),
    ],
)
def test_wrong_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        tl.describe(tl.CARTClassifier(max_depth=1).fit(X, SIGNAL > 0), **arguments)


def test_a_transformer_is_refused_with_the_reason():
    with pytest.raises(ValueError, match="only transforms"):
        tl.describe(tl.CatEncoder().fit(X, SIGNAL), X, SIGNAL)


@pytest.mark.parametrize("n_classes", [2, 3, 14])
def test_text_stays_text_in_the_html_of_an_evaluation(n_classes):
    texts = np.array([f'<b x="{at}">&amp;' for at in range(n_classes)] * 3)
    table = pd.DataFrame({"<script>": texts})
    report = tl.describe(tl.ID3Classifier().fit(table, texts), table, np.roll(texts, 1))
    tags, found, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), found.append
    parser.feed(report.to_html())
    assert tags.isdisjoint({"b", "script"})
    assert {"<script>", texts[1]} <= set(found)
