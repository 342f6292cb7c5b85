"""Every estimator that splits its rows takes ``groups``, and the boosters take ``cv``."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline

import treelearn as tl

RNG = np.random.default_rng(0)
GROUPS = np.arange(50).repeat(6)
IDS = np.array([f"p{each:02}" for each in GROUPS])
X = pd.DataFrame({"x": RNG.normal(size=300), "height": RNG.normal(size=50)[GROUPS]})
X["region"] = np.array(list("abcde"))[GROUPS // 3 % 5]
#: Each group has an effect of its own, which a model can recognise by the height.
Y = X.x + 2 * (X.region == "a") + RNG.normal(size=50)[GROUPS]
SEEDED = {"random_state": 0}
ESTIMATORS = [
    tl.HistGBDTClassifier(**SEEDED),
    tl.GBDTClassifier(30, early_stopping=True, **SEEDED),
    tl.CARTClassifier(ccp_alpha="cv", **SEEDED),
    tl.CARTClassifier(ccp_alpha="cv", cv=GroupKFold(), **SEEDED),
    tl.C45Classifier(pruning="reduced_error"),
    tl.C50Classifier(winnow=True),
    tl.DeepForestClassifier(5, max_layers=2, cv=GroupKFold(3), **SEEDED),
]


@pytest.mark.parametrize("ids", [IDS, GROUPS + 100], ids=["text", "integer"])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda each: type(each).__name__)
def test_an_id_column_changes_nothing(estimator, ids):
    model = clone(estimator).fit(X.assign(id=ids), Y > 0, groups=ids)
    blank = clone(estimator).fit(X.assign(id=np.nan), Y > 0, groups=GROUPS)
    assert_array_equal(model.predict_proba(X.assign(id=ids)), blank.predict_proba(X.assign(id=0)))


@pytest.mark.parametrize("estimator", [*ESTIMATORS, tl.MultiGrainedScanner()], ids=str)
@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (np.zeros(300), "at least 2 groups|number of groups"),
        (GROUPS[1:], "groups has 299"),
        ([None, *IDS[1:]], "groups contains NaN or another missing value in 1 of 300"),
        (np.c_[IDS, IDS], "one column"),
        ("id", "an id for each row"),
    ],
    ids=["one", "short", "missing", "wide", "name"],
)
def test_bad_groups_are_refused(estimator, groups, message):
    with pytest.raises(ValueError, match=message):
        clone(estimator).fit(X, Y > 0, groups=groups)


def make_noise():
    """Return rows with a random label for each group. One of six columns gives the group away."""
    rng = np.random.default_rng(1)
    table = np.c_[rng.normal(size=50)[GROUPS], rng.integers(0, 3, (300, 5))]
    return table, rng.integers(0, 2, 50)[GROUPS]


@pytest.mark.parametrize(
    ("estimator", "measure"),
    [
        (tl.HistGBDTClassifier(**SEEDED), lambda model, X: model.predict_proba(X)[:, 1].std()),
        (tl.GBDTClassifier(early_stopping=True, **SEEDED), lambda model, _: model.n_estimators_),
        (tl.GBDTClassifier(cv=KFold(shuffle=True, **SEEDED)), lambda model, _: model.n_estimators_),
        (tl.CARTClassifier(ccp_alpha="cv_1se", **SEEDED), lambda model, _: model.get_n_leaves()),
        (tl.DeepForestClassifier(20, **SEEDED), lambda model, _: model.validation_score_.max()),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_model_does_not_validate_itself_on_known_groups(estimator, measure):
    table, y = make_noise()
    fooled, honest = (clone(estimator).fit(table, y, groups=each) for each in (None, GROUPS))
    assert measure(honest, table) < measure(fooled, table) / 2


def test_reduced_error_pruning_grows_on_whole_groups():
    y = GROUPS % 2
    tree = tl.C45Classifier(pruning="reduced_error", categorical_features="all")
    # Two groups have each category, which the tree does not learn if both are held out.
    table = (GROUPS // 4 * 2 + y)[:, None]
    assert (
        tree.fit(table, y).score(table, y) == 1 > tree.fit(table, y, groups=GROUPS).score(table, y)
    )


def test_the_scanner_scores_a_row_by_trees_that_did_not_see_its_group():
    table, y = make_noise()
    scanner = tl.MultiGrainedScanner(window_sizes=[6], n_estimators=5, min_samples_leaf=1, **SEEDED)
    fooled, honest = (scanner.fit_transform(table, y, groups=each)[:, 1] for each in (None, GROUPS))
    assert np.corrcoef(honest, y)[0, 1] < np.corrcoef(fooled, y)[0, 1] - 0.15


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"scheme": "sequential"},
        *(
            {"scheme": "kfold", "cv": cv}
            for cv in (3, GroupKFold(), KFold(shuffle=True, **SEEDED), TimeSeriesSplit())
        ),
    ],
    ids=str,
)
@pytest.mark.parametrize("weights", [None, np.arange(300) % 4], ids=["unweighted", "zeros"])
def test_the_encoder_shows_no_row_the_labels_of_its_group(settings, weights):
    encoder, table = tl.CatEncoder(prior=0, **settings, **SEEDED), X.assign(id=IDS, number=GROUPS)
    first, second = (
        encoder.fit_transform(table, y, weights, groups=IDS) for y in (Y, Y + 9 * (GROUPS == 30))
    )
    assert_allclose(first[GROUPS == 30], second[GROUPS == 30])
    assert first[X.region == "a", 2].mean() > 0.5 and not first[:, 3:].any()


class RecordingSplit(GroupKFold):
    def split(self, X, y=None, groups=None):
        self.groups = groups
        return super().split(X, y, groups)


@pytest.mark.parametrize("kind", [tl.HistGBDTRegressor, tl.GBDTRegressor])
def test_a_splitter_equals_the_list_and_the_generator_of_its_splits(kind):
    splitter = RecordingSplit(3)
    expected = kind(cv=splitter, **SEEDED).fit(X, Y, groups=IDS[:, None]).predict(X)
    assert_array_equal(splitter.groups, IDS)
    for cv in (list(splitter.split(X, Y, IDS)), splitter.split(X, Y, IDS)):
        assert_array_equal(kind(cv=cv, **SEEDED).fit(X, Y, groups=IDS).predict(X), expected)
    with pytest.raises(ValueError, match="read only once"):
        kind(cv=cv).fit(X, Y)


@pytest.mark.parametrize("kind", [tl.HistGBDTRegressor, tl.GBDTRegressor])
def test_an_untuned_booster_stops_on_the_folds_and_is_then_fitted_on_all_rows(kind):
    table, cv = X[["x", "height"]], TimeSeriesSplit(2)
    model = kind(60, cv=cv, n_iter_no_change=60, **SEEDED).fit(table, Y)
    scores = [
        kind(60, early_stopping=False, **SEEDED)
        .fit(table.iloc[training], Y[training], X_val=table.iloc[held], y_val=Y[held])
        .validation_score_
        for training, held in cv.split(table)
    ]
    assert_allclose(model.validation_score_, np.mean(scores, axis=0))
    assert 1 < model.n_estimators_ == model.validation_score_.argmax() < 60
    refitted = kind(model.n_estimators_, **SEEDED).fit(table, Y)
    assert_array_equal(model.predict(table), refitted.predict(table))


def test_an_error_in_a_fold_says_so():
    with pytest.raises(ValueError, match="split of cv that trains on 100 rows: loss='poisson'"):
        tl.GBDTRegressor(2, loss="poisson", cv=TimeSeriesSplit(2)).fit(X, 1.0 * (GROUPS > 20))


def test_gbdt_refuses_a_cv_that_it_would_not_use():
    with pytest.raises(ValueError, match="early_stopping is False"):
        tl.GBDTRegressor(cv=3, early_stopping=False).fit(X, Y)
    with pytest.raises(ValueError, match="X_val takes its place"):
        tl.GBDTRegressor(cv=3).fit(X, Y, X_val=X, y_val=Y)


@pytest.mark.parametrize("cv", [3, TimeSeriesSplit(), list(KFold(2).split(X))], ids=type)
def test_a_model_with_cv_and_an_ignored_id_can_be_stored(cv, tmp_path):
    table = X.assign(id=IDS)
    model = tl.HistGBDTRegressor(5, cv=cv).fit(table, Y, groups=IDS)
    tl.save(model, tmp_path / "model")
    for copy in (tl.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(table), model.predict(table))
    assert tl.RowPredictor(model).predict(table.iloc[0].to_dict()) == model.predict(table)[0]


def test_groups_are_routed_without_being_requested():
    table, booster = X.assign(id=IDS), tl.HistGBDTRegressor(5, **SEEDED)
    pipeline = make_pipeline(tl.CatEncoder(**SEEDED), booster)
    steps = {"catencoder__groups": IDS, "histgbdtregressor__groups": IDS}
    expected = clone(pipeline).fit(table, Y, **steps).predict(table)
    assert not np.allclose(clone(pipeline).fit(table, Y).predict(table), expected)
    by_hand = [
        clone(booster).fit(table.iloc[a], Y[a], groups=IDS[a]).score(table.iloc[b], Y[b])
        for a, b in GroupKFold(2).split(table, Y, IDS)
    ]
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(pipeline, {"catencoder__smoothing": [1.0]}, cv=GroupKFold(2))
        assert_array_equal(search.fit(table, Y, groups=IDS).predict(table), expected)
        scores = cross_val_score(booster, table, Y, cv=GroupKFold(2), params={"groups": IDS})
    assert_array_equal(scores, by_hand)
