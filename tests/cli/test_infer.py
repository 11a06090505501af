from pathlib import Path

import pytest
from numpy.testing import assert_allclose


@pytest.fixture(autouse=True)
def files(run):
    Path("m.uai").write_text("BAYES 2 3 2 2 1 1 2 1 0 2 0.25 0.75 6 0.5 0.5 0 0.1 0.2 0.7")
    Path("m.evid").write_text("1 0 0")


@pytest.mark.parametrize(
    ("task", "expected"),
    [("PR", "PR\n-0.698970004336\n"), ("MAR", "MAR\n2 3 1 0 0 2 0.625 0.375\n"), ("map", "MAP\n2 0 0\n")],
)
def test_answers_are_in_the_result_format(run, task, expected):
    result = run(f"infer m.uai --task {task} --evidence m.evid")
    assert result.stdout == expected
    assert result.stderr == "forest: exact\n"


def test_json(run):
    found = run.json("infer m.uai --task MAR")
    assert found["exact"] and found["log10_partition"] == pytest.approx(0)
    assert_allclose(found["marginals"][0], [0.2, 0.275, 0.525])
    found = run.json("infer m.uai --task MAP --engine gibbs --seed 1")
    assert (found["labelling"], found["engine"], found["exact"]) == ([2, 1], "gibbs", False)


def test_it_says_whether_messages_converged(run):
    assert run("infer m.uai --engine loopy").stderr.startswith("loopy: approximate, converged after")
    result = run("infer m.uai --engine loopy --schedule parallel --damping 0.9 --max-iter 2 --tol 0")
    warning, verdict = result.stderr.splitlines()
    assert warning.startswith("Warning: loopy did not converge")
    assert verdict.startswith("loopy: approximate, not converged after 2 iterations, residual")


@pytest.mark.parametrize("engine", ["auto", "loopy", "trw", "gibbs"])
def test_the_json_has_a_bound(run, engine):
    best, total = (run.json(f"infer m.uai --task {task} --engine {engine} --time-limit 1") for task in ("MAP", "PR"))
    assert best["bound"] == pytest.approx(best["score"], abs=1e-4)
    assert -1e-12 <= total["bound"] < 1e-4


def test_errors(run):
    Path("impossible.evid").write_text("2 0 2 1 0")
    Path("other.evid").write_text("1 5 0")
    Path("short.uai").write_text(Path("m.uai").read_text()[:-8])
    assert "the evidence is impossible: factor 1" in run.error("infer m.uai --evidence impossible.evid")
    assert "m.uai with other.evid: there is no variable 5" in run.error("infer m.uai --evidence other.evid")
    assert "short.uai: the file ends too soon, at the table of factor 1" in run.error("infer short.uai")
    assert "missing.uai" in run.error("infer missing.uai")
    assert "engine must be one of" in run.error("infer m.uai --engine fast")
