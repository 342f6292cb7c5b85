"""`save` and `load` restore a model whole, and refuse what is not data or is damaged."""

import contextlib
import copy
import datetime as dt
import json
import os
import pickle
import struct
import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import zoo
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

import treelearn as tl


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.treelearn"


def compute_output(model, X):
    method = next(
        name for name in ("predict_proba", "predict", "transform") if hasattr(model, name)
    )
    found = getattr(model, method)(X)
    return np.c_[found, model.predict_survival(X)] if hasattr(model, "predict_survival") else found


def reopen(model, path):
    tl.save(model, path)
    return tl.load(path)


@zoo.each_model(zoo.NAMES)
def test_every_model_comes_back_whole(model, path):
    restored, X = reopen(model, path), zoo.new_rows(model=model)
    assert vars(restored).keys() == vars(model).keys()
    assert repr(restored) == repr(model)
    assert_array_equal(compute_output(restored, X), compute_output(model, X), strict=True)
    assert_array_equal(restored.predict(X), model.predict(X), strict=True)
    assert str(tl.describe(restored)) == str(tl.describe(model))


def fit_other_models():
    """Return transformers and other models that `zoo` lacks, each with its table."""
    X, signal = zoo.make_table(200)
    plain = X[["size", "shop", "visits"]]
    return [
        (tl.CatEncoder(counts=True, combinations=[("size", "shop")]).fit(plain, signal), plain),
        (tl.MultiGrainedScanner(n_estimators=2, window_sizes=[2]).fit(plain, signal > 2), plain),
        (tl.DeepForestRegressor(n_estimators=2, max_layers=2).fit(X, signal), X),
        (tl.AdaBoostClassifier(tl.C45Classifier(), n_estimators=2).fit(X, signal > 2), X),
        (tl.RandomForestRegressor(20, oob_score=True).fit(X, signal), X),
        (tl.CARTRegressor(ccp_alpha="cv").fit(X, signal), X),
    ]


def test_transformers_and_nested_estimators_come_back(path):
    for model, X in fit_other_models():
        assert_array_equal(compute_output(reopen(model, path), X), compute_output(model, X))


def test_parameters_and_labels_keep_their_types(path):
    X, days = zoo.make_table(40)[0], [dt.date(2020, 1, 1), dt.date(2021, 1, 1)]
    model = tl.GBDTClassifier(
        np.int16(3),
        class_weight={days[0]: 2.0, days[1]: 1},
        categorical_features=X.columns[[6]],
        interaction_cst=[{0, 1}, (2, 3), range(4, 6)],
        random_state=np.random.RandomState(1),
        subsample=0.5,
    )
    restored = reopen(model, path)
    assert restored.interaction_cst == model.interaction_cst
    assert type(restored.n_estimators) is np.int16
    restored.fit(X, days * 20)
    assert_array_equal(compute_output(restored, X), compute_output(model.fit(X, days * 20), X))
    assert reopen(restored, path).classes_.tolist() == days


DAYS = pd.date_range("2024-03-30", periods=3, tz="Europe/Paris")


@pytest.mark.parametrize(
    "labels",
    [
        pd.cut([0.5, 1, 7], [0, 0.75, 2, np.inf], right=False),
        pd.cut(DAYS, 3),
        pd.cut(DAYS - DAYS[0], 3),
        DAYS + pd.Timedelta(1),
        DAYS.tz_convert("UTC"),
        DAYS.tz_convert(dt.timezone(dt.timedelta(hours=-3.5))),
        pd.period_range("2024-01", periods=3, freq="M"),
    ],
)
def test_the_scalars_of_pandas_come_back(labels, path):
    X = pd.DataFrame({"x": labels})
    model = tl.CARTClassifier().fit(X, X.x)
    assert list(map(repr, reopen(model, path).predict(X))) == list(map(repr, model.predict(X)))


def test_a_model_with_learners_is_checked_too(path):
    X, y = [[0], [1], [2], [3]], [0, 0, 1, 0]
    for changes in ({"n_classes": (2**31 - 1,)}, {"n_classes": ()}, {"tree_weights": np.ones(9)}):
        model = tl.AdaBoostClassifier(tl.C45Classifier(), n_estimators=2).fit(X, y)
        model._model = replace(model._model, **changes)
        with pytest.raises(ValueError, match=r"number of classes|weights of the learners"):
            reopen(model, path)
    model = tl.CARTClassifier().fit(X, y)
    model._learners = [tl.CARTClassifier()]
    with pytest.raises(ValueError, match="number of trees"):
        reopen(model, path)


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("quantile-forest", "survival-forest"),
        ("survival-forest", "cart-amount"),
        ("cart-amount", "quantile-forest"),
    ],
)
def test_a_model_with_the_wrong_leaves_is_refused(name, other, path):
    model = copy.copy(zoo.fitted(name))
    model._model = zoo.fitted(other)._model
    with pytest.raises(ValueError, match="type of model"):
        reopen(model, path)


def test_a_survival_forest_needs_its_times(path):
    model = copy.copy(zoo.fitted("survival-forest"))
    model.unique_times_ = np.ones((2, 2))
    with pytest.raises(ValueError, match="training times"):
        reopen(model, path)


def test_a_loaded_model_can_be_warm_started(path):
    (X, y), model = zoo.make_table(), tl.HistGBDTRegressor(4, warm_start=True, random_state=0)
    restored = reopen(clone(model).fit(X, y), path).set_params(n_estimators=8).fit(X, y)
    assert restored.predict(X) == pytest.approx(
        model.set_params(n_estimators=8).fit(X, y).predict(X)
    )


class OwnTree(tl.CARTRegressor):
    pass


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (tl.GBDTRegressor(loss=np.subtract), "'loss' of GBDTRegressor"),
        (tl.AdaBoostRegressor(DecisionTreeRegressor()), "'estimator' of.*DecisionTreeRegressor"),
        (tl.CARTRegressor(cv=type("Own", (KFold,), {})()), "'cv' of CARTRegressor"),
        (OwnTree(), "OwnTree"),
        (KFold(), "KFold"),
    ],
)
def test_what_is_not_data_is_refused_by_name(model, name, path):
    with pytest.raises(ValueError, match=name):
        tl.save(model, path)
    assert not list(path.parent.iterdir())


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    tl.save(zoo.fitted("cart"), path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*model\.treelearn"):
        tl.save(zoo.fitted("c45"), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def build_file(text, arrays, version=1):
    """Return the bytes of a file with a valid header and checksum, by the documented format."""
    body = (
        struct.pack("<12sIQQ", b"\x89treelearn\r\n", version, len(text), len(arrays))
        + text
        + arrays
    )
    return body + struct.pack("<I", zlib.crc32(body))


def split_file(model, path):
    """Save a model, and return the JSON and the array bytes of its file."""
    tl.save(model, path)
    data = path.read_bytes()
    (size,) = struct.unpack_from("<Q", data, 16)
    return data[32 : 32 + size], data[32 + size : -4]


def test_the_error_says_how_a_file_is_damaged(path):
    text, arrays = split_file(zoo.fitted("cart-amount"), path)
    whole = build_file(text, arrays)
    oversized = text.replace(b'"count",', b'"count",9999999')
    for data, message in [
        (b"", "not written by treelearn"),
        (pickle.dumps(zoo.fitted("cart")), "A pickle needs"),
        (whole[:20], "truncated"),
        (whole[:-1], "truncated"),
        (whole + b"!", "corrupt"),
        (whole[:99] + b"!" + whole[100:], "checksum"),
        (build_file(text, arrays, version=99), "format 99.*Upgrade"),
        (whole[:24] + struct.pack("<Q", 2**60) + whole[32:], "too large"),
        (build_file(b"[" * 100_000, b""), "not a valid"),
        (build_file(b"[]", b""), "no estimator"),
        (build_file(text.replace(b"CARTRegressor", b"save"), arrays), "no estimator 'save'"),
        (build_file(text.replace(b'"max_depth"', b'"predict"'), arrays), "attribute 'predict'"),
        (build_file(text, arrays[:-8]), "not where it should be"),
        (build_file(oversized, arrays), "sizes of its arrays"),
    ]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match=message):
            tl.load(path)


def list_entries(tree):
    """Yield the container and the key of every value in some parsed JSON."""
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from list_entries(value)


def list_own_entries(estimator):
    """Return the entries of the parts that only some models have, which `mutate` favours."""
    items = estimator["model"]["dict"]
    parts = estimator["attributes"] | dict(zip(items[::2], items[1::2], strict=True))
    keys = ("lookups", "leaves", "offset", "_baseline", "unique_times_")
    return [entry for key in keys if parts.get(key) for entry in list_entries(parts[key])]


def mutate(text, arrays, rng):
    """Return a file in which one JSON value or one array element of the model is changed."""
    tree, arrays = json.loads(text), bytearray(arrays)
    entries = list(list_entries(tree["estimator"]["model"]))
    if rng.random() < 0.6:
        entries = list_own_entries(tree["estimator"]) or entries
    stored = [owner[key] for owner, key in entries if key == "array" and all(owner[key]["shape"])]
    if rng.random() < 0.4 or not stored:
        owner, key = entries[rng.integers(len(entries))]
        other, other_key = entries[rng.integers(len(entries))]
        options = [
            None,
            -1,
            0,
            1,
            2,
            7,
            2**31,
            10**12,
            0.5,
            "sum",
            [],
            json.loads(json.dumps(other[other_key])),
        ]
        owner[key] = options[rng.integers(len(options))]
    else:
        array = stored[rng.integers(len(stored))]
        view = np.frombuffer(arrays, array["dtype"], np.prod(array["shape"]), array["start"])
        value = rng.choice([-3, -2, -1, 0, 1, 2, 3, 5, 100, 2**31 - 1, 1e18, np.nan])
        with np.errstate(invalid="ignore"):
            view[rng.integers(len(view))] = value.astype(view.dtype)
    return build_file(json.dumps(tree).encode(), bytes(arrays))


FORGED = """
    id3 c50-soft rules forest hist-vectors hist-derived hist-offset hist-quantiles hist-labels
    ranker cox aft survival-forest quantile-forest deep isolation
"""


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*FORGED.split(), 0, 1])
def test_a_forged_file_is_refused_or_harmless(name, path):
    """The checksums are right, so only the checks of indices and sizes protect the kernels."""
    model, X = (zoo.fitted(name), None) if name in zoo.NAMES else fit_other_models()[name]
    X = zoo.new_rows(30, model) if X is None else X
    (text, arrays), rng, n_refused = split_file(model, path), np.random.default_rng(0), 0
    n_trials = int(os.environ.get("TREELEARN_FUZZ_TRIALS", 40))
    for _ in range(n_trials):
        path.write_bytes(mutate(text, arrays, rng))
        try:
            forged = tl.load(path)
        except ValueError:
            n_refused += 1
            continue
        with contextlib.suppress(ValueError):
            compute_output(forged, X[:60])
            compute_output(forged, X[:1])
            if hasattr(forged, "predict_oob"):
                forged.predict_oob()
            tl.shap_values(forged, X[:2])
            tl.RowPredictor(forged).predict(X.iloc[0].to_dict())
    assert n_trials / 8 < n_refused < n_trials
