"""Columns of text that a model reads by a rule, each with other cells to predict for."""

import copy
import functools
from dataclasses import replace

import numpy as np
import pandas as pd

import treelearn as tl

_STEPS = np.arange(48)
_MOMENTS = pd.Timestamp("2024-02-28") + pd.to_timedelta(_STEPS * 3_600_250, unit="ms")
_SIZES = ["tiny", "Small", "it's large", "huge"]
_MANY = [f"Größe {47 - step}" for step in _STEPS]
_STRAYS = [None, "", " ", "?", "n/a", "NaN", "#DIV/0!"]
_OFFSETS = ["Z", "z", "+00", "+01", "-03", "+0100", "-0330", "+05:45", " +01:00", "-00:30", "+19"]
_NAMES = [
    "pro",
    " PRO ",
    "Pro",
    "us",
    "US",
    "Us",
    "us ",
    "ÉTÉ",
    "éTé",
    "pro\t",
    "new",
    "",
    " ",
    None,
]

#: For each name, the training cells in rising order of their targets, and some other cells.
COLUMNS = {
    "numbers": (
        [f"{step / 10 - 2:.1f}" for step in _STEPS],
        [*_STRAYS, " 1.5 ", "+.5", "1.", "-1E-1", "inf", "-Infinity", "12 kg", "<5", "007"],
    ),
    "dates": (
        [f"{1896 + step * 4}-03-01" for step in _STEPS],
        [*_STRAYS, "1950-06", "1900-02-29", "2000-02-29", "0000-00-00", " 1970-03-01T00:00Z "],
    ),
    "datetimes": (
        _MOMENTS.strftime("%Y-%m-%dT%H:%M:%S.%f").tolist(),
        [*_STRAYS, "2024-02-29", "2024-02-28 10:31", "2024-02-28t10:30:02.626", "2024-02-30"],
    ),
    "instants": (
        _MOMENTS.strftime("%Y-%m-%d %H:%M:%S+02:00").tolist(),
        [f"2024-02-29 {clock}{end}" for end in _OFFSETS for clock in ("01:00", "01:00:00.5")],
    ),
    "times": (
        [f"{step // 2:02}:{step % 2 * 30:02}:01.14" for step in _STEPS],
        [*_STRAYS, "10:20", "23:59:59", " 00:16:00.000000001"],
    ),
    "names": (["Pro", "us", "US", "été"], _NAMES),
    "many names": (["Pro", "us", "US", "été", "", *_MANY], [*_NAMES, "GRößE 3"]),
    "ordered": (pd.Categorical(_SIZES, _SIZES, ordered=True), ["SMALL ", "new", None]),
    "many ordered": (pd.Categorical(_MANY, _MANY, ordered=True), ["größe 7", "new", None]),
    "ordered numbers": (pd.Categorical([3, 0.1, 2], [3, 0.1, 2], ordered=True), [2.5, None]),
    "float32": (pd.Categorical(np.float32([0.1, 0.7, 2])), [0.1, 0.7, 0.71, 2 + 1e-9, None]),
    "float64": (
        pd.Categorical(_STEPS / 10),
        [*np.float32([0.1, 0.7]).tolist(), 0.1 + 1e-12, 1e308, -np.inf, None],
    ),
}


@functools.cache
def fit(name):
    """Return a tree with a leaf for each training cell and for missing, and a table to predict."""
    cells, others = COLUMNS[name]
    X = pd.DataFrame({"x": cells}).reindex(range(len(cells) + 1))
    X = pd.concat([X] * 5, ignore_index=True)
    model = tl.CARTRegressor().fit(X, X.index % (len(cells) + 1))
    return model, pd.DataFrame({"x": [*cells, *others]})


def fit_as_format_1(name):
    """Return the result of `fit`, with categories that match as those of format 1 do."""
    model, X = fit(name)
    schema, old = model._model.schema, copy.copy(model)
    encodings = {0: replace(schema.encodings[0], matches_loosely=False)}
    old._model = replace(model._model, schema=replace(schema, encodings=encodings))
    assert (old.predict(X) != model.predict(X)).any()
    return old, X
