"""Stored pipelines keep opening, and hold only documented keys."""

import json
import pickle
import re
from dataclasses import fields
from pathlib import Path

import pytest
from make import predict_new_rows
from numpy.testing import assert_allclose
from pipeline_recipes import PIPELINES

import treelearn as tl
from treelearn._model.pipelines.model import PART_TYPES

TESTS = Path(__file__).parents[1]
FOLDER = TESTS / "stored" / "format2" / "pipelines"


@pytest.mark.parametrize("name", PIPELINES)
def test_a_stored_pipeline_predicts_as_the_original_did(name):
    expected = json.loads((FOLDER / f"{name}.json").read_text())
    pickled = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    for model in (pickled, tl.load(FOLDER / f"{name}.treelearn")):
        found = predict_new_rows(model)
        assert found.get("labels") == expected.get("labels")
        assert_allclose(found["numbers"], expected["numbers"], rtol=1e-9, atol=1e-12)


def test_every_type_and_key_is_stored_and_specified():
    stored = b"".join(path.read_bytes() for path in FOLDER.glob("*.treelearn"))
    specified = set(re.findall("``(.+?)``", (TESTS.parent / "doc" / "format.rst").read_text()))
    for name, cls in PART_TYPES.items():
        assert f'"type","{name}"'.encode() in stored
        assert {f'"{name}"', *(field.name for field in fields(cls))} <= specified
