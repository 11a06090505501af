"""setup.py edits Cython's output. If an edit stopped matching, the kernels would still be right, but slow."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# Cython keeps global state, so it runs in a process of its own.
TRANSLATE = "import setup; setup.translate(['piecewise'])"


@pytest.fixture
def setup(monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.delenv("GMCRF_CHECKED", raising=False)
    return runpy.run_path("setup.py")


def test_only_functions_without_the_gil_have_an_attribute(setup):
    attributes = setup["inlining_attributes"]()
    assert attributes["products_tile"] == "always_inline"
    assert attributes["products_multiply"] == "noinline, unused"
    assert "arrays_data_of" not in attributes


def test_every_noinline_mark_takes_effect(setup):
    marks = sum(path.read_text(encoding="utf-8").count("# noinline\n") for path in ROOT.glob("cython_ext/*/*"))
    assert marks == list(setup["inlining_attributes"]().values()).count("noinline, unused")


def test_the_attributes_reach_the_translated_code(setup, tmp_path):
    shutil.copytree(ROOT / "cython_ext", tmp_path / "cython_ext")
    shutil.copy(ROOT / "setup.py", tmp_path)
    subprocess.run([sys.executable, "-c", TRANSLATE], cwd=tmp_path, check=True, capture_output=True)
    code = (tmp_path / setup["PACKAGE"] / "piecewise.cpp").read_text(encoding="utf-8")
    code = setup["add_attributes"](code, setup["inlining_attributes"]())

    def specifiers(name):
        return set(re.findall(rf"^static (CYTHON_INLINE|.*\)\))[^(\n]*\d{name}\(", code, re.MULTILINE))

    assert specifiers("products_tile") == {"inline __attribute__((always_inline))"}
    assert specifiers("products_multiply") == {"__attribute__((noinline, unused))"}
    assert specifiers("arrays_data_of") == {"CYTHON_INLINE"}


def test_kernels_that_share_a_precompiled_header_share_their_flags(setup):
    flags = {(kernel.variant, *kernel.extra_compile_args, *kernel.gcc_passes) for kernel in setup["kernels"]()}
    assert len(flags) == len({variant for variant, *_ in flags})
    assert not any(flag.startswith("-march") for variant in flags for flag in variant)
