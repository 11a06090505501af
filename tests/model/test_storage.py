"""Saving and loading models."""

import errno
import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import gmcrf
from gmcrf import CRF, Chain, ModelFileError, Nodes
from gmcrf.model.serialize import forms
from gmcrf.tasks import segmentation
from gmcrf.templates import word
from tests.model.corpora import dicts, words
from tests.model.fixtures import make_arrays, make_built_in, make_extensions, make_one_way_edges, make_segmenter
from tests.model.fixtures.make_format_1 import FUNCTIONS, GRAPHS, INPUTS, trained, trained_on_graphs
from tests.model.fixtures.make_format_1_candidates import WORDS
from tests.model.fixtures.make_format_1_trees import TREES

FIXTURES = Path(__file__).parent / "fixtures"
X, y = dicts(0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.crf"


def reloaded(model, path, functions=None):
    model.save(path)
    return gmcrf.load(path, functions)


@pytest.mark.parametrize(
    ("name", "inputs"),
    [("format_1", INPUTS), ("format_1_graphs", GRAPHS), ("format_1_trees", TREES), ("format_1_candidates", WORDS)],
)
def test_format_1_keeps_its_answers(level, name, inputs):
    expected = json.loads((FIXTURES / f"{name}.json").read_text())
    model = gmcrf.load(FIXTURES / f"{name}.crf", FUNCTIONS)
    assert model.classes_ == expected["classes"]
    assert model.predict(inputs) == expected["labels"]
    for found, wanted in zip(model.predict_marginals(inputs, as_arrays=True), expected["marginals"], strict=True):
        for layer, rows in wanted.items():
            np.testing.assert_allclose(found[layer].ravel(), np.ravel(rows), atol=1e-5)
    assert (FIXTURES / f"{name}.crf").stat().st_size < 60_000


@pytest.mark.parametrize("name", ["engine_values", "cycle_engines", "custom_structure"])
def test_engines_and_structures_keep_their_answers(name):
    expected = json.loads((FIXTURES / f"{name}.json").read_text())
    answers = make_extensions.answers(gmcrf.load(FIXTURES / f"{name}.crf", {"OneToken": make_extensions.OneToken()}))
    assert answers == expected | {"log_partition": pytest.approx(expected["log_partition"], abs=1e-4)}


@pytest.mark.parametrize("name", make_arrays.INPUTS)
def test_models_of_arrays_keep_their_answers(name):
    marginals = gmcrf.load(FIXTURES / f"{name}.crf").predict_marginals(make_arrays.INPUTS[name])
    np.testing.assert_allclose(list(marginals), json.loads((FIXTURES / f"{name}.json").read_text()), atol=1e-5)


def test_a_segmenter_keeps_its_step_and_its_answers():
    probabilities = segmentation.probabilities(gmcrf.load(FIXTURES / "segmenter.crf"), make_segmenter.IMAGE)
    np.testing.assert_allclose(probabilities, json.loads((FIXTURES / "segmenter.json").read_text()), atol=1e-4)


def test_a_default_tagger_of_documents_keeps_its_answers(level):
    answers = make_built_in.answers(gmcrf.load(FIXTURES / "built_in.crf"))
    np.testing.assert_allclose(answers, json.loads((FIXTURES / "built_in.json").read_text()), atol=1e-5)


def test_undirected_edges_of_the_first_release_keep_their_answers():
    """That release read the features of an edge in one direction only."""
    marginals = gmcrf.load(FIXTURES / "one_way_edges.crf").predict_marginals_single(make_one_way_edges.GRAPH)
    expected = json.loads((FIXTURES / "one_way_edges.json").read_text())
    assert marginals == [pytest.approx(row, abs=1e-5) for row in expected]


def kinds_in(path):
    with zipfile.ZipFile(path) as archive:
        return {part["kind"] for part in json.loads(archive.read("model.json"))["parts"]}


def test_the_fixtures_hold_every_kind_of_part():
    assert set().union(*map(kinds_in, FIXTURES.glob("*.crf"))) == set(forms.KINDS)


@pytest.mark.parametrize(
    ("c1", "least", "most"), [(0, 300, 10_000), (2.5, 1, 20), (1000, 0, 0)], ids=["L2", "nearly empty", "empty"]
)
def test_every_kind_of_part_for_chains_round_trips(level, tmp_path, path, c1, least, most):
    model = trained(tmp_path, c1=c1)
    assert least <= model.report_["active"] <= most
    loaded = reloaded(model, path, FUNCTIONS)
    assert loaded.predict(INPUTS) == model.predict(INPUTS)
    assert loaded.predict_marginals(INPUTS) == model.predict_marginals(INPUTS)
    assert loaded.weights() == model.weights()
    assert (loaded.c1, loaded.objective_, loaded.n_iter_, loaded.layout_) == (
        c1,
        model.objective_,
        model.n_iter_,
        model.layout_,
    )
    assert kinds_in(path) == kinds_in(FIXTURES / "format_1.crf")


@pytest.mark.parametrize(("c1", "least", "most"), [(0, 30, 1000), (1, 1, 20), (1000, 0, 0)])
def test_every_kind_of_part_for_graphs_round_trips(level, path, c1, least, most):
    model = trained_on_graphs(c1=c1)
    assert least <= model.report_["active"] <= most
    loaded = reloaded(model, path, FUNCTIONS)
    assert loaded.predict_marginals(GRAPHS) == model.predict_marginals(GRAPHS)
    assert loaded.weights() == model.weights()
    assert (loaded.objective, loaded.inference.memory) == ("pseudolikelihood", 1e6)
    assert kinds_in(path) == kinds_in(FIXTURES / "format_1_graphs.crf")


def test_a_loaded_model_saves_the_same_bytes(tmp_path, path):
    reloaded(trained(tmp_path), path, FUNCTIONS).save(tmp_path / "again.crf")
    assert (tmp_path / "again.crf").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("templates", [None, [Nodes(word.suffix(2)), Chain(word)]], ids=["built-in", "own"])
def test_a_loaded_model_refits_alike_and_leaves_its_file_alone(path, templates):
    loaded = reloaded(CRF(templates, c2=0.5, boundaries=True).fit(*words(0)), path)
    before = path.read_bytes()
    assert loaded.fit(*words(1)).weights() == CRF(templates, c2=0.5, boundaries=True).fit(*words(1)).weights()
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "names", [(0, 1, 2), (True, False, 2.5), ("é", "\udc80\n", ""), (("a", 1), ("a", (2,)), b"\xff")]
)
def test_labels_keep_their_types(path, names):
    model = CRF().fit(X, [[names["DNV".index(tag)] for tag in tags] for tags in y])
    assert repr(reloaded(model, str(path)).predict(X)) == repr(model.predict(X))


def test_numpy_parameters_can_be_saved(path):
    assert reloaded(CRF(c2=np.float32(0.5), max_iter=np.int64(500)).fit(X, y), path).max_iter == 500


def test_zeros_and_their_attributes_are_dropped(path):
    noisy = [[token | {f"noise{i}.{t}": 0.01} for t, token in enumerate(x)] for i, x in enumerate(X)]
    loaded = reloaded(CRF(c1=0.5).fit(noisy, y), path)
    assert b"noise" not in path.read_bytes()
    assert all(weight.value for weight in loaded.weights())
    assert len(loaded.weights()) == loaded.report_["active"] < loaded.report_["weights"]


def test_the_same_fit_gives_the_same_bytes_and_holds_no_path(tmp_path):
    for name in ("first-folder", "second-folder"):
        (tmp_path / name).mkdir()
        trained(tmp_path / name).save(tmp_path / name / "model.crf")
    saved = (tmp_path / "first-folder/model.crf").read_bytes()
    assert saved == (tmp_path / "second-folder/model.crf").read_bytes()
    assert not any(text in saved for text in (b"first-folder", b"train.txt", b".tpl"))


def test_the_same_fit_on_two_threads_gives_the_same_bytes(path):
    corpus, saved = words(0, count=4000), set()
    for _ in range(3):
        CRF([Nodes(word.window(-1, 1)), Chain()], n_jobs=2, tol=1e-3).fit(*corpus).save(path)
        saved.add(path.read_bytes())
    assert len(saved) == 1


def test_functions_are_asked_for_by_name(path):
    first, last = (lambda w: w[0]), (lambda w: w[-1])
    model = CRF(Nodes(word.map(first), word.map(last), word.map(len, "size"))).fit(*words(0))
    with pytest.raises(ModelFileError, match=r"model\.crf: .*functions=\{'lambda': .*'lambda_2': .*'size'"):
        reloaded(model, path)
    with pytest.raises(ModelFileError, match=r"functions=\{'size': \.\.\.\}"):
        gmcrf.load(path, {"lambda": first, "lambda_2": last})
    loaded = gmcrf.load(path, functions={"lambda": first, "lambda_2": last, "size": len, "spare": print})
    assert loaded.predict_marginals(words(1)[0]) == model.predict_marginals(words(1)[0])


def test_a_forbid_function_is_not_needed_to_load(path):
    loaded = reloaded(CRF([Nodes(word), Chain(forbid=lambda a, b: a == b == "D")]).fit(*words(0)), path)
    assert loaded.infer(["the", "the"]).probability(["D", "D"]) == 0


def test_a_label_that_cannot_be_saved_leaves_the_file_whole(path):
    CRF().fit(X, y).save(path)
    before = path.read_bytes()
    with pytest.raises(TypeError, match="labels must be"):
        CRF().fit([[["a"], ["b"]]], [[int, float]]).save(path)
    assert path.read_bytes() == before


def test_a_full_disk_leaves_the_file_whole(path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    CRF().fit(X, y).save(path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"model\.crf"):
        CRF().fit(*dicts(1)).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_missing_folder_or_file(tmp_path):
    with pytest.raises(ValueError, match="does not exist"):
        CRF().fit(X, y).save(tmp_path / "nowhere/model.crf")
    with pytest.raises(FileNotFoundError):
        gmcrf.load(tmp_path / "model.crf")


def test_the_file_is_numpy_arrays_without_pickle(path):
    CRF().fit(X, y).save(path)
    with np.load(io.BytesIO(path.read_bytes()), allow_pickle=False) as members:
        assert all(members[name].dtype.kind in "biuf" for name in members if name != "model.json")


IMPORTS = """
import sys
import gmcrf

model = gmcrf.load(sys.argv[1])
model.predict([["the", "cat"]]), model.predict_marginals([["the", "cat"]])
print(sorted({"sklearn", "scipy", "networkx", "torch", "pandas", "tqdm"} & set(sys.modules)))
"""


def test_loading_and_tagging_import_nothing_heavy(path):
    CRF().fit(*words(0)).save(path)
    done = subprocess.run([sys.executable, "-c", IMPORTS, path], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
