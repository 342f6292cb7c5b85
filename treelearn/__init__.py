"""Fast decision trees and tree ensembles that fit raw tables."""

__version__ = "0.1.0"

try:
    from treelearn._runtime import team as _team  # noqa: F401
except ImportError as error:
    raise ImportError(
        "treelearn's compiled modules are not built. In the root of the checkout, run: "
        "python -m pip install -e ."
    ) from error
