"""Groups stay on one side across partitions, and what cannot be distributed is refused by name."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from treelearn.dask import DaskHistGBDTRegressor, _samples
from treelearn.dask._groups import read_group_keys
from treelearn.dask._holdout import GroupHoldoutRule
from treelearn.dask._partitions import PartitionReader

RNG = np.random.default_rng(0)
GROUPS = RNG.integers(0, 100, 1500)
TABLE = pd.DataFrame({"height": RNG.normal(size=100)[GROUPS], "x": RNG.normal(size=1500)})
TABLE = TABLE.assign(id=[f"p{each}" for each in GROUPS], number=GROUPS)
TABLE["y"] = RNG.normal(size=100)[GROUPS]


@pytest.fixture(scope="module")
def frame(start_cluster):
    with start_cluster(1):
        yield dd.from_pandas(TABLE, npartitions=3)


@pytest.mark.parametrize(("ids", "n_sampled_cells"), [("id", 10**7), ("number", 2000)])
def test_whole_groups_are_held_out_and_their_ids_ignored(frame, ids, n_sampled_cells, monkeypatch):
    monkeypatch.setattr(_samples, "MAX_SAMPLE_CELLS", n_sampled_cells)
    model = DaskHistGBDTRegressor(6, learning_rate=0.5, early_stopping=True, random_state=0)
    X, y = frame.drop(columns="y"), frame["y"]
    fooled = model.fit(X, y).validation_score_
    honest = model.fit(X, y, groups=frame[ids]).validation_score_
    assert fooled[-1] > fooled[0] / 4 and honest[-1] < honest[0] / 2
    assert model.feature_importances_[2:].sum() == 0


def test_groups_outside_the_sample_are_held_out_alike_in_every_partition():
    rule, sides = GroupHoldoutRule(0.3, 0, np.empty(0), np.empty(0)), {}
    for part in (TABLE[:700], TABLE[700:]):
        data = PartitionReader((), False).read(part[["x"]], part.y, None, part.id)
        assert len(set(read_group_keys(part.id, data))) == part.id.nunique()
        for name, is_held in zip(part.id, rule.mark_held(data, len(part)), strict=True):
            assert sides.setdefault(name, is_held) == is_held
    assert 15 < sum(sides.values()) < 45


@pytest.mark.parametrize(
    "setting",
    [
        {"cv": 3},
        {"preset": "forest"},
        {"effort": "best"},
        {"text_features": ["id"]},
        {"derived_features": ["calendar"]},
    ],
    ids=str,
)
def test_local_settings_are_refused_by_name(frame, setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))}=.* cannot be distributed"):
        DaskHistGBDTRegressor(**setting).fit(frame.drop(columns="y"), frame["y"])


def test_bad_groups_are_refused(frame):
    X, y = frame.drop(columns="y"), frame["y"]
    with pytest.raises(ValueError, match="groups has 1499"):
        DaskHistGBDTRegressor().fit(X, y, groups=GROUPS[1:])
    with pytest.raises(ValueError, match="at least 2 groups"):
        DaskHistGBDTRegressor().fit(X, y, groups=frame["number"] * 0)
    with pytest.raises(ValueError, match="groups contains NaN"):
        DaskHistGBDTRegressor().fit(X, y, groups=frame["id"].where(frame["x"] > -2))
