"""A file is read without its library, and a damaged one gives a clear error or a sound model."""

import functools
import json
import os
import pickle
import random
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest
from foreign_models import as_words
from imported_zoo import X, imported, new_rows, original

import treelearn as tl
from treelearn.importing import _import
from treelearn.importing._ubjson import decode_ubjson
from treelearn.importing._values import last_at_most, last_below

N_TRIALS = int(os.environ.get("TREELEARN_FUZZ_TRIALS", 40))
FILES = [
    "xgboost.json",
    "xgboost.ubj",
    "lightgbm-zeros.txt",
    "catboost.cbm",
    "catboost.json",
    "catboost-nested.cbm",
    "catboost-nested.json",
]
ODD_NUMBERS = [-1, 0, 1, 2, 7, 255, -(2**31), 2**31 - 1, 2**32, 2**63, 10**30, 0.5, 1e308]
ODD_VALUES = [*ODD_NUMBERS, np.nan, np.inf, None, True, "", "1", "99999999", [], [[0]], {}]


@functools.cache
def read_file(name):
    model = original(Path(name).stem)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        if name.startswith("catboost") and path.suffix == ".json":
            from catboost import Pool

            pool = Pool(as_words(X), cat_features=model.get_cat_feature_indices())
            model.save_model(path, format="json", pool=pool)
        else:
            getattr(model, "booster_", model).save_model(path)
        return path.read_bytes()


def damage_bytes(data, rng):
    data = bytearray(data)
    # Most of a small .cbm file is a text of training parameters, in which damage finds little.
    skipped = re.search(rb'\{"detailed_profile[ -\xff]*', data) if data[:3] == b"CBM" else None
    for _ in range(rng.choice([1, 1, 3])):
        at = rng.randrange(len(data))
        while skipped and skipped.start() < at < skipped.end():
            at = rng.randrange(len(data))
        word = rng.choice([b"\0", b"\1", b"\xff", b"\xff\xff\xff\x7f", rng.randbytes(1)])
        data[at : at + len(word)] = word
    return bytes(data)


def damage_numbers(data, rng):
    """Replace or remove one number in a text."""
    found = rng.choice(list(re.finditer(rb"-?\d[\d.e-]*", data.partition(b"end of trees")[0])))
    new = str(rng.choice([*ODD_NUMBERS, "nan", "inf", ""])).encode()
    return data[: found.start()] + new + data[found.end() :]


def damage_document(data, rng):
    """Replace, remove or repeat one value in a JSON document."""
    holder = document = json.loads(data)
    document.get("model_info", {}).pop("training", None)
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.93):
            break
        holder = holder[key]
    if (choice := rng.random()) < 0.15:
        del holder[key]
    elif choice < 0.25 and isinstance(holder, list):
        holder.append(holder[key])
    else:
        holder[key] = rng.choice(ODD_VALUES)
    return json.dumps(document).encode()


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_refused_or_gives_a_sound_model(name, tmp_path):
    rng, data, n_refused = random.Random(name), read_file(name), 0
    damage = {".json": damage_document, ".txt": damage_numbers}.get(Path(name).suffix, damage_bytes)
    rows = new_rows(imported(Path(name).stem))
    for trial in range(N_TRIALS):
        try:
            with warnings.catch_warnings(action="error"):
                model = tl.import_model((damage if trial % 5 else damage_bytes)(data, rng))
        except ValueError as error:
            assert str(error).startswith("Cannot import these bytes: ")
            n_refused += 1
            continue
        tl.save(model, tmp_path / "model")
        model = tl.load(tmp_path / "model")
        try:
            with warnings.catch_warnings(action="ignore"):
                assert len(model.predict(rows)) == len(model.apply(rows)) == len(rows)
        except ValueError as error:
            assert re.search("feature|column", str(error))
    assert n_refused > 0


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_file_is_refused(name):
    data = read_file(name)
    for size in np.linspace(0, len(data.rstrip()) - 1, 15).astype(int).tolist():
        with pytest.raises(ValueError, match="Cannot import"):
            tl.import_model(data[:size])


def edit_tree(**arrays):
    document = json.loads(read_file("xgboost.json"))
    tree = document["learner"]["gradient_booster"]["model"]["trees"][0]
    for key, start in arrays.items():
        tree[key][: len(start)] = start
    return json.dumps(document).encode()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"left_children": [1, 1]}, "children"),
        ({"left_children": [1, 0]}, "children"),
        ({"left_children": [2], "right_children": [2]}, "children"),
        ({"right_children": [10**6]}, "children"),
        ({"split_indices": [6]}, "columns"),
        ({"split_indices": [2**32]}, "columns"),
        ({"split_conditions": [np.nan] * 15}, "values"),
    ],
)
def test_nodes_that_form_no_tree_are_refused(arrays, message):
    with pytest.raises(ValueError, match=f"not a valid model.*{message}"):
        tl.import_model(edit_tree(**arrays))


def make_chain(depth):
    """Return LightGBM's text of a tree whose leaf i takes the number i."""

    def line(key, values):
        return f"{key}={' '.join(map(str, values))}"

    inner, leaves = range(depth), range(depth + 1)
    lines = [
        "tree\nmax_feature_idx=0\nnum_tree_per_iteration=1\nfeature_names=Column_0",
        f"feature_infos=[0:1]\nTree=0\nnum_leaves={depth + 1}",
        *(line(key, [0] * depth) for key in ("split_feature", "decision_type")),
        *(line(key, inner) for key in ("threshold", "split_gain", "internal_count")),
        *(line(key, leaves) for key in ("leaf_value", "leaf_count")),
        line("left_child", [~at for at in inner]),
        line("right_child", [*inner[1:], ~depth]),
        "end of trees\npandas_categorical:null",
    ]
    return "\n".join(lines).encode()


def test_a_deep_tree_is_read_up_to_a_limit():
    assert tl.import_model(make_chain(2000)).predict([[1500], [9999]]).tolist() == [1500, 2000]
    with pytest.raises(ValueError, match="deeper than the limit of 10,000"):
        tl.import_model(make_chain(10_001))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "none of the known formats"),
        (b'{"a":' + b"[" * 200_000, "nested too deeply"),
        (b"{i\x01a" + b"[" * 200_000, "nested too deeply"),
        (b"{i\x01a[$d#L" + b"\x7f" * 8, "truncated"),
        (b"{i\x01a[$Z#L" + b"\x7f" * 8, "type of an array"),
        (b"{i\x01a[#L" + b"\x7f" * 8, "truncated"),
        (b"CBM1\xff\xff\xff\xff", "truncated"),
        (b'{"learner": {}}', "lacks 'learner_model_param'"),
        (b'{"tree_info": []}', "dump_model"),
        (b"{}", "neither"),
        (b"\x89treelearn\r\n", "treelearn.load"),
        (pickle.dumps({}), "pickle, which could run code"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_error_names_the_file_and_the_cause(data, message, tmp_path):
    (tmp_path / "odd.model").write_bytes(data)
    with pytest.raises(ValueError, match=f"odd.model.*{message}"):
        tl.import_model(tmp_path / "odd.model")


def test_sizes_past_a_limit_are_refused(monkeypatch, tmp_path):
    data = read_file("xgboost.json")
    for old in (b'"num_class":"3"', b'"num_feature":"6"'):
        with pytest.raises(ValueError, match="the limit is"):
            tl.import_model(data.replace(old, old[:-1] + b'000000000"'))
    monkeypatch.setattr(_import, "MAX_FILE_BYTES", len(data) - 1)
    (tmp_path / "large").write_bytes(data)
    with pytest.raises(ValueError, match="too large"):
        tl.import_model(tmp_path / "large")
    with pytest.raises(FileNotFoundError):
        tl.import_model(tmp_path / "absent")


def test_files_are_read_without_their_libraries(tmp_path):
    for name in FILES:
        (tmp_path / name).write_bytes(read_file(name))
    program = (
        "import sys; sys.modules.update(xgboost=None, lightgbm=None, catboost=None)\n"
        "import treelearn\n"
        "for path in sys.argv[1:]: print(treelearn.import_model(path).library_)"
    )
    command = [sys.executable, "-c", program, *(tmp_path / name for name in FILES)]
    found = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert found.split() == ["XGBoost"] * 2 + ["LightGBM"] + ["CatBoost"] * 4


def test_ubjson_holds_the_same_document_as_json():
    def as_plain(value):
        if isinstance(value, dict):
            return {key: as_plain(each) for key, each in value.items()}
        if isinstance(value, list | np.ndarray):
            return list(map(as_plain, value))
        return value if isinstance(value, str) else repr(np.float32(value))

    binary, text = decode_ubjson(read_file("xgboost.ubj")), json.loads(read_file("xgboost.json"))
    assert as_plain(binary) == as_plain(text)


def test_a_restated_threshold_decides_as_float32_does():
    rng, limits = np.random.default_rng(0), np.finfo(np.float32)
    narrow = rng.integers(0, 2**32, 5000, np.uint32).view(np.float32)
    ends = np.array([0, 1, limits.max, limits.smallest_subnormal, limits.tiny], np.float32)
    narrow = np.r_[narrow[np.isfinite(narrow)], ends, -ends]
    wide = narrow * rng.uniform(0.9, 1, len(narrow))
    cases = [(wide, last_at_most, np.less_equal), (narrow, last_at_most, np.less_equal)]
    with np.errstate(over="ignore"):
        for thresholds, restate, test in [*cases, (narrow, last_below, np.less)]:
            last = restate(thresholds)
            assert test(last.astype(np.float32), thresholds).all()
            assert not test(np.nextafter(last, np.inf).astype(np.float32), thresholds).any()
