"""Import the optional packages that only some features need."""

import importlib
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module, or raise an error that names the extra which installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which comes with treelearn's extra "
            f"{extra!r}. In the root of the checkout, run: python -m pip install '.[{extra}]'"
        ) from error
