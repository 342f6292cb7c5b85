"""Textbook and random tables for the tests of ID3, C4.5, C5.0 and their measures."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

APPS = pd.DataFrame(
    {
        "gender": list("FFMFMM"),
        "occupation": ["study", "work", "work", "work", "study", "study"],
    }
)
APP = ["Pokemon Go", "WhatsApp", "Snapchat", "WhatsApp", "Pokemon Go", "Pokemon Go"]

# This is the weather table of Quinlan's ID3 paper, whose labels are PLAYS.
WEATHER = pd.DataFrame(
    {
        "outlook": [{"s": "sunny", "o": "overcast", "r": "rainy"}[c] for c in "ssorrrossrsoor"],
        "temperature": [{"h": "hot", "m": "mild", "c": "cool"}[c] for c in "hhhmcccmcmmmhm"],
        "humidity": [{"h": "high", "n": "normal"}[c] for c in "hhhhnnnhnnnhnh"],
        "windy": [{"t": "yes", "f": "no"}[c] for c in "ftfffttfffttft"],
    }
)
MEASURED_WEATHER = WEATHER.assign(
    temperature=[85, 80, 83, 70, 68, 65, 64, 72, 69, 75, 75, 72, 81, 71],
    humidity=[85, 90, 86, 96, 80, 70, 65, 95, 70, 80, 70, 90, 75, 91],
)
WEATHER_WITH_MISSING = MEASURED_WEATHER.assign(outlook=WEATHER["outlook"].mask(WEATHER.index == 11))
PLAYS = np.array([{"y": "yes", "n": "no"}[c] for c in "nnyyynynyyyyyn"])

N_CATEGORIES = [0, 0, 0, 2, 3, 6]
CATEGORICAL = [3, 4, 5]


def draw_mixed(seed, n_rows=200, missing=0.0, n_classes=3):
    """Return three numeric and three categorical columns, and noisy labels that depend on all."""
    rng = np.random.default_rng(seed)
    numbers = [rng.integers(0, n, n_rows) for n in (200, 8)]
    numbers.append(rng.integers(1, 40, n_rows) * (rng.random(n_rows) < 0.3))
    codes = [rng.permutation(n_rows) % n for n in N_CATEGORIES[3:]]
    X = np.column_stack(numbers + codes).astype(float)
    signal = X[:, 0] / 80 + X[:, 1] * X[:, 3] / 4 + (X[:, 2] > 10) + rng.normal(size=n_rows) / 2
    signal += rng.normal(size=(3, 6))[codes[1], codes[2]]
    edges = np.quantile(signal, np.linspace(0, 1, n_classes + 1)[1:-1])
    X[:, ::2][rng.random((n_rows, 3)) < missing] = np.nan
    return X, np.digitize(signal, edges)


def count_nodes(model):
    return len(model._model.forest.kind)


def data_file(*parts):
    """Return a path relative to the folder of data sets, or skip the test if it is absent."""
    path = Path(os.environ.get("TREELEARN_DATA", ""), *parts)
    if "TREELEARN_DATA" not in os.environ or not path.exists():
        pytest.skip(f"TREELEARN_DATA has no {Path(*parts)}")
    return path
