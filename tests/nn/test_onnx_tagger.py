"""A BiLSTM's tagger as an ONNX file, and the models that cannot be one."""

import importlib.util
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

pytest.importorskip("onnxruntime")

import gmcrf
from gmcrf.features.vectors import WordVectors
from gmcrf.nn import BiLSTM, Emitter, onnx_inputs
from gmcrf.nn.onnx import builder
from gmcrf.templates import Chain, End, Nodes, Segments, Skip, Start, bias, candidates, column, equal, word
from tests.cli.conftest import SAMPLE, Command
from tests.nn.exported import assert_same, metadata, open_session

pytestmark = pytest.mark.filterwarnings("ignore::gmcrf.ConvergenceWarning")

X, y = (list(part[:8]) for part in gmcrf.read(SAMPLE / "train.txt", inputs=0))
ODD = [[[], ["Zoë", "", "x" * 30 + "e" * 30, "1999"], []], [[""]], [[]], [], [X[0] * 50], [gmcrf.Document(X[:3])]]
SMALL = BiLSTM(embedding=4, characters=4, column_embedding=2, hidden=3)
VECTORS = WordVectors(["the", "The", "cat", "the"], np.arange(8, dtype=np.float16).reshape(4, 2))


def fit(*templates, X=X, y=y, **params):
    """Random weights bring about all labels, and make each table matter."""
    model = gmcrf.CRF(list(templates), **{"scheme": "auto", "max_iter": 1, "n_jobs": 1} | params).fit(X, y)
    weights = np.random.default_rng(0).normal(0, 0.7, len(model.fitted_.weights)).astype(np.float32)
    model.fitted_ = replace(model.fitted_, weights=weights, temperature=1.7)
    return model


@pytest.mark.parametrize(
    ("templates", "has_features"),
    [
        ([Nodes(SMALL)], False),
        ([Nodes(replace(SMALL, layers=2, vectors=VECTORS)), Chain(), Start(), End()], False),
        ([Nodes(bias, SMALL, forbid=["B-ODD"]), Chain(equal(), forbid=[("B-PP", "B-PP")])], False),
        ([Nodes(replace(SMALL, word=word[1], vectors=VECTORS, columns=[word[-1] & word.suffix(1)])), Chain()], False),
        ([Nodes(word, SMALL, word.suffix(2), word.vector(VECTORS), candidates(min_count=2)), Chain()], True),
    ],
)
@pytest.mark.parametrize("scheme", ["auto", "plain"])
def test_a_graph_gives_the_models_labels(templates, has_features, scheme):
    partial = [[{tag, "B-ODD"} for tag in y[0]], *y[1:]]  # a label that can be forbidden
    model = fit(*templates, scheme=scheme, y=partial)
    session = open_session(model.to_bytes("onnx"))
    assert ("feature_scores" in [value.name for value in session.get_inputs()]) == has_features
    assert assert_same(session, model, X) == model.predict(X)
    for sentences in ODD:
        assert_same(session, model, sentences)


def test_a_graph_reads_columns_and_raw_text():
    rows = [[(token, str(len(token))) for token in sentence] for sentence in X]
    model = fit(Nodes(replace(SMALL, columns=[column(1), column(1).number()])), Chain(), X=rows)
    assert_same(open_session(model.to_bytes("onnx")), model, rows)
    texts, spans = gmcrf.read_spans(SAMPLE / "export.jsonl")
    model = fit(Nodes(replace(SMALL, columns=[gmcrf.templates.spacing])), Chain(), X=texts, y=spans)
    assert_same(open_session(model.to_bytes("onnx")), model, ["Ann left. She is in Lima.", "", "Bob"])


def test_the_metadata_is_enough_to_build_the_inputs():
    model = fit(Nodes(replace(SMALL, vectors=VECTORS)), Chain())
    inputs, words = metadata(open_session(model.to_bytes("onnx")), "inputs"), ["The", "the", "CAT", "b52"]

    def ids(name, values):
        return [inputs[name]["ids"].get(value, inputs[name]["unknown"]) for value in values]

    assert {name: array[0].tolist() for name, array in onnx_inputs(model, [words]).items()} == {
        "lengths": 4,
        "words": ids("words", ["the", "the", "cat", "b00"]),
        "characters": [ids("characters", letters) for letters in words],
        "shapes": ids("shapes", ["Xx", "x", "X", "xd"]),
        "vectors": ids("vectors", ["The", "the", "cat", "b52"]),
    }


@pytest.mark.parametrize(
    ("templates", "cause"),
    [
        ([Nodes(word), Chain()], "no emitter"),
        ([Nodes(SMALL), Chain(), Skip()], "skip-chain"),
        ([Nodes(SMALL), Chain(order=2)], "other than neighbouring pairs"),
        ([Nodes(SMALL), Segments(max_length=6)], "segments"),
        ([Nodes(SMALL), Chain(word)], "transitions that depend on the input"),
        ([Nodes(word), Chain(SMALL)], "transitions that depend on the input"),
        ([Nodes(SMALL), Chain(equal(word))], "transitions that depend on the input"),
        ([Nodes(SMALL), Start(word)], "start or end scores"),
        ([Nodes(SMALL, replace(SMALL, hidden=2))], "several emitters"),
        ([Nodes(Emitter(lambda size: torch.nn.Embedding(size, 2), name="table"))], "module of your own"),
    ],
)
def test_other_models_are_refused(templates, cause, tmp_path):
    with pytest.raises(gmcrf.DataError, match=cause):
        fit(*templates).save(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_several_layers_are_refused():
    model = fit(Nodes(SMALL, layer="a"), Nodes(word, layer="b"), y=[{"a": tags, "b": tags} for tags in y])
    with pytest.raises(gmcrf.DataError, match="several layers"):
        onnx_inputs(model, X)


def test_the_command_writes_only_over_its_own_kind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run, model = Command(), fit(Nodes(SMALL), Chain())
    model.save("m.crf")
    model.save("copy.crf")
    model.save("saved.onnx")
    for line in ("-o m.onnx", "-o m.onnx", "-o other --format onnx"):
        assert not run(f"export m.crf {line}").output
    assert Path("m.onnx").read_bytes() == Path("other").read_bytes() == Path("saved.onnx").read_bytes()
    assert run("export m.crf -o - --format onnx").stdout_bytes == Path("m.onnx").read_bytes()
    assert "not an ONNX model" in run.error("export m.crf -o copy.crf --format onnx")
    assert "not a model" in run.error("export m.crf -o m.onnx --format gmcrf")

    monkeypatch.setattr(builder, "MOST_BYTES", 1000)
    assert "at most 2 GB" in run.error("export m.crf -o m.onnx")
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name, *more: None if name == "onnx" else find_spec(name))
    assert re.search(r"pip install 'gmcrf\[onnx\]'", run.error("export m.crf -o m.onnx"))
