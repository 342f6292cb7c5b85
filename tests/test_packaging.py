"""A file that pyproject.toml leaves out would be missed only in an installed package."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def package_files(pattern):
    paths = sorted(path.relative_to(ROOT) for path in ROOT.glob(f"treelearn/**/{pattern}"))
    assert paths
    return paths


def test_every_cython_file_is_built_once_under_its_own_name():
    listed = [
        (module["name"], source)
        for module in SETTINGS["ext-modules"]
        for source in module["sources"]
    ]
    found = [
        (".".join(path.with_suffix("").parts), path.as_posix()) for path in package_files("*.pyx")
    ]
    assert sorted(listed) == sorted(found)


def test_every_file_that_is_not_a_module_is_package_data():
    # These are modules, or what building and importing them leaves behind.
    module_suffixes = {".py", ".pyx", ".pyc", ".so", ".pyd"}
    patterns = SETTINGS["package-data"]["*"]
    for path in package_files("[!.]*.*"):
        if path.suffix not in module_suffixes and "__pycache__" not in path.parts:
            assert any(path.match(pattern) for pattern in patterns), path
