"""A file with a valid checksum but a damaged pipeline is refused, or does no harm."""

import contextlib
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_files import build_file, list_entries, split_file

import treelearn as tl

FOLDER = Path(__file__).parents[1] / "stored" / "format2" / "pipelines"
X = pd.DataFrame({"size": [1, None], "shop": ["shop 1", None], "day": [2, 9], "joined": pd.NaT})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["isotonic", "temperature", "threshold", "log"])
def test_a_damaged_pipeline_is_refused_or_harmless(name, tmp_path):
    path, rng = tmp_path / "model", np.random.default_rng(0)
    text, arrays = split_file(tl.load(FOLDER / f"{name}.treelearn"), path)
    n_trials, n_refused = int(os.environ.get("TREELEARN_FUZZ_TRIALS", 40)), 0
    for _ in range(n_trials):
        tree = json.loads(text)
        entries = list(list_entries(tree))
        # The estimators inside have a test of their own.
        inside = [list_entries(owner[key]) for owner, key in entries if key == "estimator"]
        skipped = {id(owner) for each in inside for owner, _ in each}
        entries = [entry for entry in entries if id(entry[0]) not in skipped]
        (owner, key), (other, other_key) = (entries[at] for at in rng.choice(len(entries), 2))
        options = [None, -1, 0, 1, 7, 10**12, 0.5, "add", [], json.dumps(other[other_key])]
        choice = rng.integers(len(options))
        owner[key] = json.loads(options[-1]) if choice == len(options) - 1 else options[choice]
        path.write_bytes(build_file(json.dumps(tree).encode(), arrays))
        try:
            damaged = tl.load(path)
        except ValueError:
            n_refused += 1
            continue
        with contextlib.suppress(ValueError):
            assert len(damaged.predict(X)) == len(X)
            tl.RowPredictor(damaged).predict(X.iloc[0].to_dict())
    assert n_refused > n_trials / 2
