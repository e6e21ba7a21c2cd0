"""Builds the shuffle's compiled loops. Everything else is in pyproject.toml."""

import os
import shutil
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

NATIVE = Path("mapreduce/_native/cython")


class BuildAlsoInPlace(build_ext):
    """Copies the module into the checkout, whose package hides the installed one from Python run there."""

    def run(self) -> None:
        super().run()
        for extension in self.extensions:
            relative = self.get_ext_filename(extension.name)
            built = Path(self.build_lib, relative)
            if built.exists() and not self.inplace:
                Path(relative).unlink(missing_ok=True)  # a running process may have it mapped
                shutil.copy(built, relative)


loops = Extension(
    "mapreduce._native._compiled",
    [str(NATIVE / "_compiled.pyx")],
    include_dirs=[str(NATIVE)],
    extra_compile_args=["-O3", "-g0"],
    depends=[str(path) for path in sorted(NATIVE.iterdir())],
)
extensions = cythonize([loops], build_dir="build")
for extension in extensions:
    extension.optional = os.environ.get("MAPREDUCE_REQUIRE_COMPILED") != "1"
setup(ext_modules=extensions, cmdclass={"build_ext": BuildAlsoInPlace})
