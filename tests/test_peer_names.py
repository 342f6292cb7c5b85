"""Another library's parameter name gets an error that gives ours."""

import inspect
import re
from pathlib import Path

import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import treelearn as tl
from treelearn._base import TreeEstimator
from treelearn._data import peer_names

X, Y = [[0], [1]] * 4, [0, 1] * 4
PUBLIC = [getattr(tl, name) for name in tl.__all__]
CLASSES = [cls for cls in PUBLIC if isinstance(cls, type) and issubclass(cls, TreeEstimator)]
MANUAL = Path(__file__).parents[1] / "doc" / "moving.rst"


@pytest.mark.parametrize(
    ("cls", "name", "advice"),
    [
        (tl.HistGBDTClassifier, "num_leaves", "Use 'max_leaf_nodes'"),
        (tl.RGFRegressor, "num_leaves", "Use 'max_total_leaves'"),
        (tl.GBDTRegressor, "colsample_bytree", "Use 'max_features_per_tree'"),
        (tl.HistGBDTRanker, "reg_lambda", "Use 'l2_regularization'"),
        (tl.CARTClassifier, "cat_features", "Use 'categorical_features'"),
        (tl.CARTClassifier, "reg_lambda", "calls it 'l2_regularization', which only other"),
        (tl.RandomForestRegressor, "subsample", "Use 'max_samples'"),
        (tl.HistGBDTClassifier, "eval_set", "Give 'X_val' to fit"),
        (tl.HistGBDTClassifier, "scale_pos_weight", r"class_weight=\{0: 1, 1: k\}"),
        (tl.GBDTRegressor, "criterion", "Leave it out"),
        (tl.CARTRegressor, "loss", "Use 'criterion'"),
        (tl.CARTRegressor, "gamma", "Use 'min_impurity_decrease'. It is a gain for each unit"),
        (tl.AdaBoostClassifier, "algorithm", "SAMME"),
        (tl.RGFClassifier, "algorithm", "Use 'penalty'"),
    ],
)
def test_the_constructor_and_set_params(cls, name, advice):
    message = f"{cls.__name__} has no parameter '{name}'. .*{advice}"
    with pytest.raises(TypeError, match=message):
        cls(**{name: 1})
    with pytest.raises(ValueError, match=message):
        cls().set_params(**{name: 1})


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("eval_set", "X_val=X_val, y_val=y_val"),
        ("early_stopping_rounds", "Give 'n_iter_no_change' to the constructor"),
        ("verbose", "Give 'verbose' to the constructor"),
        ("group", "Use 'groups'. It has an id for each row"),
        ("callbacks", "set_callbacks"),
    ],
)
def test_fit(name, advice):
    with pytest.raises(TypeError, match=f"GBDTClassifier.fit has no parameter '{name}'.*{advice}"):
        tl.GBDTClassifier().fit(X, Y, **{name: 1})


@pytest.mark.parametrize("cls", CLASSES)
def test_every_estimator_answers_and_keeps_its_signatures(cls):
    for call in (cls, cls().set_params, cls().fit):
        with pytest.raises(TypeError, match="'categorical_features'"):
            call(cat_features=[0])
    assert inspect.signature(cls).parameters.keys() == cls().get_params(deep=False).keys()
    assert "X" in inspect.signature(cls.fit).parameters


def test_inside_a_pipeline_and_a_search():
    pipeline = make_pipeline(tl.GBDTClassifier())
    with pytest.raises(ValueError, match="max_leaf_nodes"):
        GridSearchCV(pipeline, {"gbdtclassifier__num_leaves": [3]}, cv=2).fit(X, Y)
    with pytest.raises(TypeError, match="X_val"):
        pipeline.fit(X, Y, gbdtclassifier__eval_set=[(X, Y)])


def test_one_error_gives_all_the_names():
    with pytest.raises(TypeError) as caught:
        tl.GBDTRegressor(num_leaves=3, max_depth=2, reg_lambda=1)
    assert str(caught.value).splitlines() == [
        "GBDTRegressor has no parameter 'num_leaves'. Use 'max_leaf_nodes'.",
        "GBDTRegressor has no parameter 'reg_lambda'. Use 'l2_regularization'.",
    ]


@pytest.mark.parametrize(
    ("module", "peer"),
    [
        ("lightgbm", "LGBMClassifier"),
        ("xgboost", "XGBClassifier"),
        ("sklearn.ensemble", "GradientBoostingClassifier"),
        ("sklearn.ensemble", "HistGradientBoostingClassifier"),
    ],
)
def test_every_parameter_of_a_booster_is_taken_or_gets_advice(module, peer):
    names = getattr(pytest.importorskip(module), peer)().get_params().keys()
    with pytest.raises(TypeError) as caught:
        tl.HistGBDTClassifier(**dict.fromkeys(names))
    advised = set(re.findall(r"has no parameter '(\w+)'", str(caught.value)))
    assert advised == names - tl.HistGBDTClassifier().get_params().keys()


def test_any_other_name_gets_the_usual_error():
    with pytest.raises(TypeError, match="unexpected keyword argument 'colour'"):
        tl.CARTRegressor(colour=1)
    with pytest.raises(ValueError, match="Invalid parameter 'colour'"):
        tl.CARTRegressor().set_params(colour=1)


def test_a_subclass_may_use_those_names():
    class Leaves(tl.CARTRegressor):
        def __init__(self, num_leaves=2):
            super().__init__(max_leaf_nodes=num_leaves)
            self.num_leaves = num_leaves

        def fit(self, X, y, eval_set=None):
            return super().fit(X, y)

    assert clone(Leaves().set_params(num_leaves=3)).fit(X, Y, eval_set=[]).max_leaf_nodes == 3


def test_a_warning_points_at_the_call_of_fit():
    forest = tl.RandomForestRegressor(1, warm_start=True).fit(X, Y)
    with pytest.warns(UserWarning, match="adds no trees") as caught:
        forest.fit(X, Y)
    assert caught[0].filename == __file__


def test_the_advice_names_only_parameters_that_exist():
    methods = [method for cls in CLASSES for method in (cls.__init__, cls.fit)]
    known = {name for method in methods for name in inspect.signature(method).parameters}
    texts = " ".join([*peer_names._ADVICE.values(), *peer_names._CONVERSIONS.values()])
    named = {*" ".join(peer_names._OTHER_NAMES).split(), *re.findall(r" '(\w+)'", texts)}
    assert named <= known
    assert set(" ".join(peer_names._CONVERSIONS).split()) <= peer_names._OURS.keys()


def test_every_name_in_the_manuals_table_gets_the_name_beside_it():
    lines = MANUAL.read_text().splitlines()
    _, start, stop = [at for at, line in enumerate(lines) if re.fullmatch("=+( =+){4}", line)]
    assert stop - start > 20
    for line in lines[start + 1 : stop]:
        ours, *cells = (line[slice(*each.span())] for each in re.finditer("=+", lines[start]))
        ours = re.match(r"\w+", ours)[0]
        cls = tl.HistGBDTClassifier if ours == "class_weight" else tl.HistGBDTRegressor
        for name in {found[1] for cell in cells if (found := re.match(r"(\w+)\b(?!:)", cell))}:
            if name != ours:
                with pytest.raises(TypeError, match=f"'{ours}'"):
                    cls(**{name: 1})
