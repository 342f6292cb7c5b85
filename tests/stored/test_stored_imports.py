"""A stored import, and the file from which it came, must predict as the original library did."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from foreign_recipes import NAMES, respell
from make import make_table
from numpy.testing import assert_allclose

import treelearn as tl

FOLDER = Path(__file__).parent / "format2" / "imported"
OPENERS = {
    "pickle": lambda path: pickle.loads(path.read_bytes()),
    "treelearn": tl.load,
    "model": tl.import_model,
}


@pytest.mark.parametrize("suffix", OPENERS)
@pytest.mark.parametrize("name", NAMES)
def test_a_stored_import_predicts_as_the_original_did(name, suffix):
    model = OPENERS[suffix](FOLDER / f"{name}.{suffix}")
    found = model.predict_proba(respell(make_table(np.arange(280, 300))[0], name))
    expected = json.loads((FOLDER / f"{name}.json").read_text())
    assert_allclose(found, expected, 1e-6 if name == "xgboost" else 1e-12)


def test_the_stored_imports_have_every_kind_of_derived_column():
    models = [tl.load(FOLDER / f"{name}.treelearn")._model for name in NAMES]
    kinds = {each.kind for model in models for each in model.derived}
    assert kinds == {"lookup", "unlisted_lookup", "hashed_lookup", "missing_range"}
