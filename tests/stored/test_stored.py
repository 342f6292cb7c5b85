"""Models that a release stored must open, and predict the same, in every later one."""

import json
import pickle
from pathlib import Path

import pytest
from make import RECIPES, answer
from numpy.testing import assert_allclose

import treelearn
from treelearn._base import STATE_VERSION

HERE = Path(__file__).parent
OPENERS = {".treelearn": treelearn.load, ".pickle": lambda path: pickle.loads(path.read_bytes())}


@pytest.mark.parametrize("suffix", OPENERS)
@pytest.mark.parametrize(
    "path", sorted(HERE.glob("format*/*.json")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_stored_model_predicts_as_it_did(path, suffix):
    model, expected = OPENERS[suffix](path.with_suffix(suffix)), json.loads(path.read_text())
    found = answer(model)
    assert found.get("labels") == expected.get("labels")
    assert_allclose(found["numbers"], expected["numbers"], rtol=1e-12)
    assert type(model).__name__ in str(treelearn.describe(model))


def test_the_current_format_has_a_model_of_every_family():
    assert {path.stem for path in HERE.glob(f"format{STATE_VERSION}/*.json")} == set(RECIPES)
