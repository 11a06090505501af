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

SOURCES = Path("cython_ext")
CHECKED = bool(os.environ.get("GMCRF_CHECKED"))  # with sanitizers and bounds checks
STAGE = Path("build/checked/cython" if CHECKED else "build/cython")
CORES = os.cpu_count() or 1

GNU = sys.platform != "win32"
FLAGS = ["-std=c++17", "-O3", "-g0", "-ffp-contract=fast", "-fno-math-errno"] if GNU else ["/std:c++17"]
# Kernels pass constants to inline functions so that their loops unroll into registers.
INLINE = [("CYTHON_INLINE", "inline __attribute__((always_inline))")] if GNU else []
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if CHECKED else []
FLAGS += ["-O1", "-g1", "-fno-wrapv", "-D_GLIBCXX_ASSERTIONS", *SANITIZERS] if CHECKED else []
LEVELS = {"baseline": []}
if GNU and platform.machine() == "x86_64":
    LEVELS["avx2"] = ["-mavx2", "-mfma"]
    LEVELS["avx512"] = [*LEVELS["avx2"], "-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw"]


def translated() -> dict[str, Path]:
    """Each kernel's C++."""
    # Cython finds a .pxd by its package path, so the sources are compiled from a copy at that path.
    package = STAGE / "gmcrf" / "_kernels"
    package.mkdir(parents=True, exist_ok=True)
    copies = [Path(shutil.copy2(path, package)) for path in sorted(SOURCES.glob("*.p[xy][dx]"))]
    kernels = [path for path in copies if path.suffix == ".pyx"]
    cythonize(
        [Extension(f"gmcrf._kernels.{path.stem}", [str(path)], language="c++") for path in kernels],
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
    return {path.stem: path.with_suffix(".cpp") for path in kernels}


def extension(name: str, source: Path, flags: list[str]) -> Extension:
    return Extension(
        f"gmcrf._kernels.{name}",
        [str(source)],
        include_dirs=[str(SOURCES), numpy.get_include()],
        depends=[str(SOURCES / "simd.h")],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION"), *INLINE],
        extra_compile_args=FLAGS + flags,
        extra_link_args=SANITIZERS,
    )


def extensions() -> Iterator[Extension]:
    for name, source in translated().items():
        if "_kernels.simd cimport" not in source.with_suffix(".pyx").read_text(encoding="utf-8"):
            yield extension(name, source, [])
            continue
        for level, flags in LEVELS.items():  # one translation serves them all, under another name for each
            renamed = source.with_stem(f"{name}_{level}")
            renamed.write_text(f'#define PyInit_{name} PyInit_{name}_{level}\n#include "{source.name}"\n')
            yield extension(f"{name}_{level}", renamed, flags)


if __name__ == "__main__":
    setup(ext_modules=list(extensions()), options={"build_ext": {"parallel": CORES}})
