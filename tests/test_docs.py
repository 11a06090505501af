"""The manual's code and the examples run, and its reference is whole."""

import importlib
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.nn.conftest import one_thread  # noqa: F401

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "examples/sample"
RECIPES = [
    "feeds",
    "functions",
    "images",
    "networks",
    "nodes",
    "parse",
    "roles",
    "segmentation",
    "sequences",
    "tables",
    "tagging",
]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks_of(page):
    """(language, text) of all Python; and in the README and the tutorials, of gmcrf's commands and what they print."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    if page.parent.name != "tutorials" and page != PAGES[0]:
        return [(language, text) for language, text in blocks if language == "python"]
    return [
        (language, text) for language, text in blocks if language != "sh" or re.search(r"(^|\| )gmcrf ", text, re.M)
    ]


def output_of(commands):
    script = f'gmcrf() {{ "$PYTHON" -m gmcrf "$@"; }}\n{commands}'
    environment = os.environ | {"PYTHON": sys.executable, "PYTHONPATH": str(ROOT), "OMP_WAIT_POLICY": "passive"}
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "Warning" not in done.stderr, commands + done.stderr
    return done.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)], ids=name_of)
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLE, tmp_path / "sample"))
    names, printed = {}, ""
    for language, text in blocks_of(page):
        if language == "python":
            exec(text, names)
        elif language == "sh":
            printed = output_of(text)
        elif language == "text":
            assert " ".join(printed.split()).startswith(" ".join(text.split()))
    assert "gmcrf" in names


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "part",
    ["", ".nn", ".testing", ".engines", ".extend", ".templates", ".plot", ".improve"]
    + [f".tasks.{name}" for name in RECIPES],
)
def test_the_reference_has_every_public_name(part):
    pages = "".join(page.read_text(encoding="utf-8") for page in PAGES if page.parent.name == "reference")
    listed = set(re.findall(r"^::: (\S+)", pages, re.MULTILINE))
    if not part:  # the clique templates stand once, on the page of gmcrf.templates
        listed |= {name.replace(".templates.", ".") for name in listed} | {
            f"gmcrf.{name}" for name in ("templates", "tasks", "engines", "extend", "testing", "improve")
        }
    assert {f"gmcrf{part}.{name}" for name in importlib.import_module(f"gmcrf{part}").__all__} <= listed


@pytest.mark.parametrize("example", ["pos", "chunking", "ner"])
def test_an_example_learns_the_sample(example, tmp_path, monkeypatch, capsys):
    paths = [SAMPLE / "train.txt", SAMPLE / "test.txt"]
    if example == "pos":  # words and their tags alone
        for path in paths:
            (tmp_path / path.name).write_text(re.sub(r" \S+$", "", path.read_text(), flags=re.MULTILINE))
        paths = [tmp_path / path.name for path in paths]
    monkeypatch.setattr(sys, "argv", [example, *map(str, paths)])
    names = runpy.run_path(str(ROOT / f"examples/{example}.py"))
    assert names["model"].converged_
    assert float(capsys.readouterr().out.split()[1]) > 0.4
