"""Compiler settings for the extension modules. Only setuptools imports this."""

import os
from pathlib import Path

from Cython.Distutils import build_ext

# Fused multiply-adds round differently, and a model must not depend on the processor.
_GNU_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
# Without a fixed alignment, a kernel's speed varies by a tenth with the code that precedes it.
_GNU_FLAGS += ["-falign-functions=64"]
_MSVC_FLAGS = ["/O2", "/fp:precise"]
_DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}


class BuildExt(build_ext):
    """Build every module with the same directives and flags, several at a time."""

    # An editable install finds the options in setup.cfg by this name.
    command_name = "build_ext"

    def finalize_options(self) -> None:
        super().finalize_options()
        self.cython_directives = _DIRECTIVES
        # Keeping Cython's support code in one module, and not in each, halves the build time.
        self.shared_utility_qualified_name = "treelearn._runtime.cython_support"
        self.parallel = os.cpu_count()

    def build_extensions(self) -> None:
        package = Path("treelearn")
        headers = [str(path) for glob in ("*.h", "*.pxd") for path in package.rglob(glob)]
        is_msvc = self.compiler.compiler_type == "msvc"
        for extension in self.extensions:
            extension.include_dirs = ["."]
            extension.depends = headers
            extension.extra_compile_args = _MSVC_FLAGS if is_msvc else _GNU_FLAGS
        super().build_extensions()
