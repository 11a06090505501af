"""A BiLSTM as the front of a tagger's graph. ONNX's own LSTM heeds each sentence's length, in both directions."""

import json
from typing import Any

import numpy as np
import torch
from onnx import TensorProto

from gmcrf.data.arrays import Array
from gmcrf.features.fields import Numeric
from gmcrf.nn.emitters.bilstm import Bidirectional, Characters
from gmcrf.nn.emitters.inputs import PADDING, RESERVED, UNKNOWN, Spelling
from gmcrf.nn.emitters.potential import EmitterWeights
from gmcrf.nn.onnx.builder import GraphBuilder, check_size
from gmcrf.nn.onnx.inputs import input_names, table_of
from gmcrf.nn.onnx.parts import Parts

GATES = [0, 3, 1, 2]  # ONNX has input, output, forget, cell; torch has input, forget, cell, output


def add_bilstm(op: GraphBuilder, parts: Parts) -> tuple[str, str, dict[str, str]]:
    """Add the emitter, and return its (batch, words, states) scores, their mask, and what a server needs to know."""
    potential = parts.potential
    assert isinstance(potential, EmitterWeights)
    check_size(4 * potential.size)
    scoring = potential.trained(parts.weights)
    network = scoring.encoder
    assert isinstance(network, Bidirectional)
    lengths = op.input("lengths", np.int64, "batch")
    encodings, inputs = [], {}
    reader: Any
    for name, source, reader, vocabulary in zip(
        input_names(parts.emitter), parts.emitter.sources(), network.readers, potential.vocabularies
    ):
        if isinstance(source, Spelling):
            encoding = _characters(op, op.input(name, np.int64, "batch", "words", "letters"), reader)
        elif not isinstance(vocabulary, int):
            encoding = op.at(op.weights(_array(reader.weight)), op.input(name, np.int64, "batch", "words"))
        elif (vectors := table_of(source)) is not None:
            table = np.pad(vectors.matrix, [(RESERVED, 0), (0, 0)])
            rows = op.at(op.weights(table), op.input(name, np.int64, "batch", "words"))
            encoding = op("Mul", op("Cast", rows, to=TensorProto.FLOAT), op.score(vectors.scale * reader.gain))
            vocabulary = vectors.words
        else:
            encoding = op("Mul", op.input(name, np.float32, "batch", "words", vocabulary), op.score(reader.gain))
        encodings.append(encoding)
        inputs[name] = _describe(source, vocabulary)

    x = op("Concat", *encodings, axis=2)
    places = op.arange(op.at(op("Shape", x), 1))
    # One more step and one more row, since onnxruntime's LSTM cannot take an empty input.
    x = op("Pad", op("Transpose", x, perm=[1, 0, 2]), [0, 0, 0, 1, 1, 0])
    steps = op("Cast", op("Pad", lengths, [0, 1], 1), to=TensorProto.INT32)
    for pair in zip(network.forwards, network.backwards):
        x = _lstm(op, x, steps, pair)
    scores = op("Slice", op("Transpose", _linear(op, x, scoring.head), perm=[1, 0, 2]), [0, 0], [-1, -1])
    return scores, op("Less", places, op.column(lengths)), {"inputs": json.dumps(inputs)}


def _describe(source: Any, vocabulary: list[str] | int) -> dict[str, Any]:
    description: dict[str, Any] = {"reads": repr(source.field if isinstance(source, Spelling | Numeric) else source)}
    if not isinstance(vocabulary, int):
        ids = dict(reversed([(value, number) for number, value in enumerate(vocabulary, RESERVED)]))
        description |= {"ids": ids, "unknown": UNKNOWN}
    return description


def _array(tensor: torch.Tensor) -> Array:
    return tensor.detach().numpy()


def _linear(op: GraphBuilder, x: str, layer: torch.nn.Linear) -> str:
    return op("Add", op("MatMul", x, op.weights(_array(layer.weight).T)), op.weights(_array(layer.bias)))


def _characters(op: GraphBuilder, letters: str, reader: Characters) -> str:
    """Each filter's largest response within a word, and 0 for an empty word."""
    padded, far = op("Pad", letters, [0, 0, 1, 0, 0, 2], PADDING), np.iinfo(np.int64).max
    before, current, following = (op("Slice", padded, [k], [k - 2 or far], [2]) for k in range(3))
    table = op.weights(_array(reader.embedding.weight))
    windows = op("Concat", *(op.at(table, ids) for ids in (before, current, following)), axis=3)
    is_padding = op("Equal", current, PADDING)
    responses = op("Where", op("Unsqueeze", is_padding, [3]), op.score(-np.inf), _linear(op, windows, reader.filters))
    largest = op("Tanh", op("ReduceMax", responses, [2], keepdims=0))
    return op("Where", op("Slice", is_padding, [0], [1], [2]), op.score(0), largest)


def _lstm(op: GraphBuilder, x: str, lengths: str, directions: tuple[Any, Any]) -> str:
    """One layer, from (words, batch, width) to (words, batch, 2 × hidden)."""

    def gates(name: str) -> Array:
        both = np.stack([_array(lstm.get_parameter(name)) for lstm in directions])
        return both.reshape(2, 4, -1)[:, GATES].reshape(both.shape)

    tensors = gates("weight_ih_l0"), gates("weight_hh_l0"), np.hstack([gates("bias_ih_l0"), gates("bias_hh_l0")])
    hidden = directions[0].hidden_size
    states = op("LSTM", x, *map(op.weights, tensors), lengths, direction="bidirectional", hidden_size=hidden)
    return op("Reshape", op("Transpose", states, perm=[0, 2, 1, 3]), [0, 0, 2 * hidden])
