"""import-linter reads only Python, so the Cython files are held to its layers here."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_cython_files_import_only_from_below():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    depth = {name: at for at, layer in enumerate(layers) for name in layer.split(" | ")}
    paths = [
        path for glob in ("*.pyx", "*.pxd", "*.h") for path in ROOT.glob(f"treelearn/**/{glob}")
    ]
    assert paths
    for path in paths:
        own = path.relative_to(ROOT).parts[1]
        for used in re.findall(r"treelearn[./](\w+)", path.read_text()):
            assert used == own or depth[used] > depth[own], f"{path.name} uses {used}"
