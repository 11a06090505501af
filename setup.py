"""Builds cython_ext/ as gmcrf._kernels. A kernel that uses vectors is built once per instruction set.

Every user of the sdist pays for this build, and nearly all of its time goes on optimising what Cython writes. So only
the loops' helpers are forced inline, and GCC parses the headers once and skips the passes that gain nothing here.
"""

import gc
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.modified import newer_group

SOURCES = Path("cython_ext")
CHECKED = bool(os.environ.get("GMCRF_CHECKED"))  # with sanitizers and bounds checks
STAGE = Path("build/checked/cython" if CHECKED else "build/cython")
PACKAGE = STAGE / "gmcrf" / "_kernels"
CORES = os.cpu_count() or 1

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "binding": False,  # plain built-in functions, whose signatures are in their docstrings
    "embedsignature": True,
    "embedsignature.format": "clinic",
    "emit_code_comments": False,
}
MACROS = [
    ("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION"),
    # Shortcuts past Python's API, which add code at each use to save a few nanoseconds.
    *((f"CYTHON_{name}", "0") for name in ("FAST_THREAD_STATE", "UNPACK_METHODS", "VECTORCALL_TPNEW")),
]
INCLUDES = [str(SOURCES / "core"), numpy.get_include()]
DEPENDS = [str(SOURCES / "core" / "simd.h"), "setup.py"]
HEADERS = "Python.h algorithm atomic ios mutex new stdexcept typeinfo vector numpy/arrayobject.h simd.h"

GNU = sys.platform != "win32"
FLAGS = ["-std=c++17", "-O3", "-g0", "-ffp-contract=fast", "-fno-math-errno"] if GNU else ["/std:c++17"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if CHECKED else []
FLAGS += (
    ["-O1", "-g1", "-Wno-maybe-uninitialized", "-fno-wrapv", "-D_GLIBCXX_ASSERTIONS", *SANITIZERS] if CHECKED else []
)
# Passes of GCC's -O3 that cost compile time and do not speed the kernels up. -O2 is no substitute: the kernels need
# early unrolling, unswitching and the loop vectoriser.
SKIPPED_PASSES = """
    crossjumping inline-functions ipa-cp-clone ipa-icf ipa-vrp loop-interchange loop-unroll-and-jam
    predictive-commoning split-loops split-paths store-merging thread-jumps tree-bit-ccp tree-loop-distribution
    tree-partial-pre tree-slp-vectorize tree-tail-merge tree-vrp
"""
FEWER_PASSES = (*(f"-fno-{name}" for name in SKIPPED_PASSES.split()), "--param=max-inline-insns-single=50")
SCANNERS = {"features", "text"}  # folders whose plain kernels branch on every byte, and do gain from those passes
GCC_FLAGS = [
    '-DCYTHON_SMALL_CODE=__attribute__((cold, optimize("O1")))',  # what runs once, as a module loads
    "-Wno-all",  # the checked build warns
]
LEVELS = {"baseline": []}
if GNU and platform.machine() == "x86_64":
    LEVELS["avx2"] = ["-mavx2", "-mfma"]
    LEVELS["avx512"] = [*LEVELS["avx2"], "-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw"]


class Kernel(Extension):
    """The module that is built from one .pyx for one instruction set."""

    def __init__(self, stem: str, module: str, level: str, gcc_passes: tuple[str, ...]) -> None:
        super().__init__(
            f"gmcrf._kernels.{module}",
            [str(STAGE / f"{module}.cpp")],
            include_dirs=INCLUDES,
            depends=DEPENDS,
            define_macros=MACROS,
            extra_compile_args=FLAGS + LEVELS[level],
            extra_link_args=SANITIZERS,
        )
        self.stem, self.module, self.gcc_passes = stem, module, gcc_passes
        self.variant = level if gcc_passes else f"{level}_all_passes"  # kernels of one variant have the same flags


def kernels() -> Iterator[Kernel]:
    for path in sorted(SOURCES.glob("*/*.pyx")):
        if "_kernels.simd cimport" in path.read_text(encoding="utf-8"):
            yield from (Kernel(path.stem, f"{path.stem}_{level}", level, FEWER_PASSES) for level in LEVELS)
        else:
            yield Kernel(path.stem, path.stem, "baseline", () if path.parent.name in SCANNERS else FEWER_PASSES)


def translate(stems: list[str]) -> None:
    """Turn those of the kernels that have changed into C++."""
    # Cython finds a .pxd by its package path, so the sources are translated from a copy at that path.
    PACKAGE.mkdir(parents=True, exist_ok=True)
    for path in SOURCES.glob("*/*.p[xy][dx]"):
        shutil.copy2(path, PACKAGE)
    cythonize(
        [Extension(f"gmcrf._kernels.{stem}", [str(PACKAGE / f"{stem}.pyx")], language="c++") for stem in stems],
        include_path=[str(STAGE)],
        nthreads=min(CORES, 8, len(stems) - 1),  # each process takes a second to start
        compiler_directives=DIRECTIVES,
    )


def inlining_attributes() -> dict[str, str]:
    """The attribute of each `cdef inline ... nogil` function, by FILE_FUNCTION.

    Kernels pass constants to these so that their loops unroll into registers, so they are forced inline. A .pxd can
    define no other kind: there, a line `# noinline` before a large function has it compiled once in each module.
    """
    return {
        f"{path.stem}_{name}": "noinline, unused" if mark else "always_inline"
        for path in SOURCES.glob("*/*.p[xy][dx]")
        for mark, name in re.findall(
            r"(# noinline\n)?cdef inline [^(]*?(\w+)\([^:]*nogil:", path.read_text(encoding="utf-8")
        )
    }


def add_attributes(code: str, attributes: dict[str, str]) -> str:
    """Put the attributes into Cython's output. Its own helpers are left to the compiler's judgement."""

    def declaration(match: re.Match[str]) -> str:
        attribute = attributes.get(re.sub(r"_\d+[A-Z][a-zA-Z]*_", "_", match["name"]))  # without a method's class
        if attribute is None:
            return match[0]
        return f"{'inline ' * (attribute == 'always_inline')}__attribute__(({attribute})) {match['rest']}"

    return re.sub(r"CYTHON_INLINE (?P<rest>[^(\n]*?__pyx_f_5gmcrf_8_kernels_\d+(?P<name>\w+)\()", declaration, code)


def write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.write_text(text, encoding="utf-8")


class Build(build_ext):
    """Translates each kernel once, and only when it is compiled. An sdist needs no C++."""

    def run(self) -> None:
        gc.set_threshold(500_000)  # or a third of the translation goes on searching live syntax trees for garbage
        translate(sorted({kernel.stem for kernel in self.extensions}))
        attributes = inlining_attributes() if GNU else {}
        for kernel in self.extensions:
            code = add_attributes((PACKAGE / f"{kernel.stem}.cpp").read_text(encoding="utf-8"), attributes)
            write_if_changed(Path(kernel.sources[0]), code.replace(f"PyInit_{kernel.stem}", f"PyInit_{kernel.module}"))
        super().run()

    def build_extensions(self) -> None:
        if self.is_gcc():
            for kernel in self.extensions:
                kernel.extra_compile_args += [] if CHECKED else [*GCC_FLAGS, *kernel.gcc_passes]
            flags = {kernel.variant: kernel.extra_compile_args for kernel in self.extensions}
            with ThreadPoolExecutor(CORES) as pool:
                headers = dict(zip(flags, pool.map(self.precompile, flags, flags.values()), strict=True))
            for kernel in self.extensions:
                kernel.extra_compile_args += ["-include", headers[kernel.variant]]
        super().build_extensions()

    def is_gcc(self) -> bool:
        """Whether the C++ compiler is GCC itself. Others, such as Clang, claim to be but refuse its options."""
        if self.compiler.compiler_type != "unix":
            return False
        version = subprocess.run([*self.compiler.compiler_so_cxx, "--version"], capture_output=True, check=False)
        return b"Free Software Foundation" in version.stdout

    def precompile(self, variant: str, flags: list[str]) -> str:
        """Precompile what every kernel includes, and return the header. Its flags override those of its users."""
        header = STAGE / f"headers_{variant}.cpp"
        includes = "".join(f"#include <{name}>\n" for name in HEADERS.split())
        write_if_changed(header, f"#define PY_SSIZE_T_CLEAN\n{includes}")
        if newer_group([str(header), *DEPENDS], f"{header}.gch"):
            [output] = self.compiler.compile(
                [str(header)],
                output_dir=self.build_temp,
                macros=MACROS,
                include_dirs=INCLUDES,
                extra_preargs=["-x", "c++-header"],
                extra_postargs=flags,
            )
            shutil.move(output, f"{header}.gch")
        return str(header)


if __name__ == "__main__":
    setup(ext_modules=list(kernels()), cmdclass={"build_ext": Build}, options={"build_ext": {"parallel": CORES}})
