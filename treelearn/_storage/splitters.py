"""Store scikit-learn's splitters, which ``cv`` may hold, as their names and their arguments."""

import inspect
from typing import Any

from sklearn import model_selection

#: Loading a file calls these classes and no others.
_SPLITTERS = {
    name: getattr(model_selection, name)
    for name in (
        "GroupKFold",
        "GroupShuffleSplit",
        "KFold",
        "LeaveOneGroupOut",
        "LeaveOneOut",
        "LeavePGroupsOut",
        "LeavePOut",
        "PredefinedSplit",
        "RepeatedKFold",
        "RepeatedStratifiedKFold",
        "ShuffleSplit",
        "StratifiedGroupKFold",
        "StratifiedKFold",
        "StratifiedShuffleSplit",
        "TimeSeriesSplit",
    )
}


def is_known(value: Any) -> bool:
    return type(value) in _SPLITTERS.values()


def encode(splitter: Any) -> list[Any]:
    """Return the name of a splitter's class, and the arguments that built it."""
    # A repeated splitter keeps the arguments of the one that it repeats in `cvargs`.
    values = {**getattr(splitter, "cvargs", {}), **vars(splitter)}
    names = inspect.signature(type(splitter)).parameters
    return [type(splitter).__name__, {name: values[name] for name in names}]


def decode(contents: list[Any]) -> Any:
    name, arguments = contents
    return _SPLITTERS[name](**arguments)
