"""The Viterbi graph, built by the package onnx alone."""

import numpy as np
import pytest

import gmcrf

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")

from gmcrf.io.onnx.decoder import add_decoder, decoder_model  # noqa: E402

TABLES = np.array([[0, 1, -np.inf], [0, -1, 2], [1, 0, 0]]), np.array([0, 1, -np.inf]), np.array([1, -np.inf, 0])


def run(model, **inputs):
    onnx.checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(["paths"], inputs)[0]


def emitter(opset=17):
    text = f"""<ir_version: 8, opset_import: ["" : {opset}]>
    emitter (double[B, T, 3] x, int64[B, T] attention) => (double[B, T, 3] logits) {{ logits = Neg(x) }}"""
    return onnx.parser.parse_model(text)


@pytest.mark.parametrize("opset", [13, 18, 21])
@pytest.mark.parametrize("shape", [(1, 1), (40, 6), (2, 900), (2, 0), (0, 2)])
def test_paths_are_the_engines_even_in_ties(shape, opset):
    random = np.random.default_rng(0)
    emissions, mask = random.integers(3, size=(*shape, 3)).astype(np.float32), random.random(shape) < 0.6
    emissions[~mask] = np.nan
    paths = run(decoder_model(*TABLES, opset), emissions=emissions, mask=mask)
    assert paths.shape == shape and (paths[~mask] == -100).all()
    for path, scores, here in zip(paths, emissions, mask):
        best = gmcrf.infer_chain(scores[here], TABLES[0], start=TABLES[1], end=TABLES[2]).best()
        assert path[here].tolist() == best


@pytest.mark.parametrize("position", [0, 1, 2])
@pytest.mark.parametrize("scores", [[0, np.nan, 0], [0, 0, np.inf], [-np.inf] * 3])
def test_a_row_without_an_answer_is_skipped_whole(scores, position):
    emissions = np.zeros((2, 4, 3), np.float32)
    emissions[0, position] = scores
    paths = run(decoder_model(*TABLES), emissions=emissions, mask=np.array([[1, 1, 1, 0]] * 2, bool))
    assert paths.tolist() == [[-100] * 4, [1, 2, 0, -100]]


@pytest.mark.parametrize("mask", [None, "attention"])
def test_the_decoder_joins_another_model(mask):
    model, x, attention = emitter(), np.random.default_rng(0).normal(size=(3, 5, 3)), np.array([[0, 1, 0, 1, 1]] * 3)
    add_decoder(model, *TABLES, emissions="logits", mask=mask, label_of=[7, 8, 8])
    here = attention > 0 if mask else attention >= 0
    states = run(decoder_model(*TABLES), emissions=-x.astype(np.float32), mask=here)
    assert run(model, x=x, attention=attention).tolist() == np.where(here, np.where(states, 8, 7), -100).tolist()


@pytest.mark.parametrize(
    ("opset", "tables", "names", "message"),
    [
        (17, TABLES, {"emissions": "scores"}, "no value named 'scores'.*logits"),
        (17, TABLES, {"output": "x"}, "already has a value named 'x'"),
        (17, TABLES, {"label_of": [0]}, r"label_of must have the shape \(3,\)"),
        (17, TABLES[::-1], {}, "must have the shapes"),
        (17, [[[0]], [0], [0]], {}, r"must have the shape \(batch, length, 1\)"),
        (17, [-TABLES[0], *TABLES[1:]], {}, r"transitions holds NaN or \+inf"),
        (11, TABLES, {}, "opset 13 or later"),
    ],
)
def test_a_mistake_is_named(opset, tables, names, message):
    with pytest.raises(ValueError, match=message):
        add_decoder(emitter(opset), *tables, **{"emissions": "logits"} | names)
