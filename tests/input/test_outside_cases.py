"""Run input_cases.py at default parameters, if it lies beside the folder $TREELEARN_DATA."""

import functools
import os
import runpy
from pathlib import Path

import pytest
from estimators import FAMILIES

from treelearn import CatEncoder

pytestmark = pytest.mark.slow

# It asserts a time. test_process.py covers interrupts.
LEFT_OUT = {"ctrl_c"}
NEED_ABSENCE = {"nan_is_informative", "missing_category"}


def find_cases():
    folder = os.environ.get("TREELEARN_DATA")
    path = folder and Path(folder).resolve().parent / "input_cases.py"
    if not (path and path.is_file()):
        return [pytest.param(None, marks=pytest.mark.skip(reason="input_cases.py was not found"))]
    cases = runpy.run_path(str(path))["CASES"]
    return [pytest.param(case, id=name) for name, case in cases.items() if name not in LEFT_OUT]


def absent():
    pytest.skip("the family has no estimator for this task")


@pytest.mark.parametrize("case", find_cases())
@pytest.mark.parametrize("family", FAMILIES, ids=lambda f: (f.classifier or f.regressor).__name__)
def test_case(family, case):
    make_classifier = family.classifier or absent
    if case.__name__.removeprefix("case_") in NEED_ABSENCE:
        make_classifier = functools.partial(make_classifier, **family.learns_absence)
    if case.__name__ == "case_encoder_leak":
        case = functools.partial(case, make_enc=CatEncoder)
    assert case(make_classifier, family.regressor or absent) is None
