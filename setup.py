"""Builds cython_ext/ as gmcrf._kernels. A kernel that uses vectors is built once per instruction set."""

import os
import platform
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = Path("cython_ext")
CHECKED = bool(os.environ.get("GMCRF_CHECKED"))  # with sanitizers and bounds checks
STAGE = Path("build/checked/cython" if CHECKED else "build/cython")
PACKAGE = STAGE / "gmcrf" / "_kernels"
CORES = os.cpu_count() or 1

GNU = sys.platform != "win32"
FLAGS = ["-std=c++17", "-O3", "-g0", "-ffp-contract=fast", "-fno-math-errno"] if GNU else ["/std:c++17"]
# Kernels pass constants to inline functions so that their loops unroll into registers.
INLINE = [("CYTHON_INLINE", "inline __attribute__((always_inline))")] if GNU else []
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if CHECKED else []
FLAGS += (
    ["-O1", "-g1", "-Wno-maybe-uninitialized", "-fno-wrapv", "-D_GLIBCXX_ASSERTIONS", *SANITIZERS] if CHECKED else []
)
LEVELS = {"baseline": []}
if GNU and platform.machine() == "x86_64":
    LEVELS["avx2"] = ["-mavx2", "-mfma"]
    LEVELS["avx512"] = [*LEVELS["avx2"], "-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw"]


def builds() -> Iterator[tuple[str, str, list[str]]]:
    """Each kernel, the name of a module that is built from it, and that module's flags."""
    for path in sorted(SOURCES.glob("*/*.pyx")):
        if "_kernels.simd cimport" in path.read_text(encoding="utf-8"):
            yield from ((path.stem, f"{path.stem}_{level}", flags) for level, flags in LEVELS.items())
        else:
            yield path.stem, path.stem, []


class Build(build_ext):
    """Translates each kernel once, and only when it is compiled. An sdist needs no C++."""

    def run(self) -> None:
        # Cython finds a .pxd by its package path, so the sources are translated from a copy at that path.
        PACKAGE.mkdir(parents=True, exist_ok=True)
        copies = [Path(shutil.copy2(path, PACKAGE)) for path in sorted(SOURCES.glob("*/*.p[xy][dx]"))]
        cythonize(
            [Extension(f"gmcrf._kernels.{p.stem}", [str(p)], language="c++") for p in copies if p.suffix == ".pyx"],
            include_path=[str(STAGE)],
            nthreads=CORES,
            compiler_directives={
                "language_level": 3,
                "boundscheck": CHECKED,
                "wraparound": False,
                "cdivision": True,
                "auto_pickle": False,
            },
        )
        for kernel, module, _ in builds():
            if module != kernel and not (renamed := PACKAGE / f"{module}.cpp").exists():
                renamed.write_text(f'#define PyInit_{kernel} PyInit_{module}\n#include "{kernel}.cpp"\n')
        super().run()


def extension(kernel: str, name: str, flags: list[str]) -> Extension:
    return Extension(
        f"gmcrf._kernels.{name}",
        [str(PACKAGE / f"{name}.cpp")],
        include_dirs=[str(SOURCES / "core"), numpy.get_include()],
        depends=[str(SOURCES / "core" / "simd.h"), str(PACKAGE / f"{kernel}.cpp")],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION"), *INLINE],
        extra_compile_args=FLAGS + flags,
        extra_link_args=SANITIZERS,
    )


if __name__ == "__main__":
    setup(
        ext_modules=[extension(*build) for build in builds()],
        cmdclass={"build_ext": Build},
        options={"build_ext": {"parallel": CORES}},
    )
