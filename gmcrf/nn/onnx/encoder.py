"""A pretrained encoder as the front of a tagger's graph."""

import json
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from onnx import GraphProto, ModelProto, compose, helper
from torch import Tensor

from gmcrf.checks import require_extra
from gmcrf.errors import DataError
from gmcrf.nn.emitters.network import torch_threads
from gmcrf.nn.emitters.potential import EmitterWeights
from gmcrf.nn.onnx.builder import OPSET, GraphBuilder, check_size
from gmcrf.nn.onnx.parts import Parts
from gmcrf.nn.onnx.windows import add_windows
from gmcrf.nn.pretrained.checkpoint import Architecture
from gmcrf.nn.pretrained.fine_tuned import LAST
from gmcrf.nn.pretrained.windows import room_and_margin
from gmcrf.potentials.dense import DenseWeights

LEAST_TORCH = "2.6"  # for the exporter's present arguments
PREFIX = "encoder/"
INPUTS = ["ids", "attention", "pooling"]


class WordScores(torch.nn.Module):
    """From windows of pieces to the (windows, words, states) scores of their words. See `Windows` for its inputs."""

    def __init__(
        self,
        network: torch.nn.Module,
        layers: Sequence[int],
        head: torch.nn.Module,
        normalise: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.network, self.layers, self.head, self.normalise = network, layers, head, normalise

    def forward(self, ids: Tensor, attention: Tensor, pooling: Tensor) -> Tensor:
        states = self.network(input_ids=ids, attention_mask=attention, output_hidden_states=True).hidden_states
        words = torch.cat([pooling @ states[layer] for layer in self.layers], dim=2)
        # A frozen encoder's vectors are rounded to float16 in training and in `predict`.
        return self.head(words if self.normalise is None else self.normalise(words).half().float())


def add_encoder(model: ModelProto, op: GraphBuilder, parts: Parts) -> tuple[str, str, dict[str, str]]:
    """Add the emitter, and return its (batch, words, states) scores, their mask, and what a server needs to know."""
    require_extra("onnx", "exporting an encoder", "onnxscript")
    if torch.__version__ < LEAST_TORCH:  # it compares as a version
        raise DataError(f"exporting an encoder needs torch {LEAST_TORCH} or later, not {torch.__version__}")
    architecture, module = _word_scores(parts)
    windows = add_windows(op, architecture)
    graph = compose.add_prefix_graph(_export(module, architecture).graph, PREFIX, inplace=True)
    for name, source in zip(INPUTS, (windows.ids, windows.attention, windows.pooling)):
        model.graph.node.append(helper.make_node("Identity", [source], [PREFIX + name]))
    model.graph.node.extend(graph.node)
    model.graph.initializer.extend(graph.initializer)
    scores = op.at(op("Flatten", graph.output[0].name, axis=2), windows.rows)
    tokenizer = json.loads(architecture.pieces.description) | {"truncation": None, "padding": None}
    return scores, windows.mask, {"tokenizer": json.dumps(tokenizer, ensure_ascii=False)}


def _word_scores(parts: Parts) -> tuple[Architecture, WordScores]:
    potential = parts.potential
    if isinstance(potential, EmitterWeights):
        check_size(4 * potential.size)
        scoring = potential.trained(parts.weights)
        return parts.emitter.architecture, WordScores(scoring.encoder, LAST, scoring.head)
    assert isinstance(potential, DenseWeights)
    frozen = parts.emitter.network
    check_size(4 * sum(tensor.size for tensor in frozen.tensors.values()))
    matrix = np.zeros((*potential.shape, potential.dimensions), np.float32)
    matrix[potential.cells, potential.owners] = parts.weights
    head = torch.nn.Linear(1, 1, bias=False, device="meta")
    head.weight = torch.nn.Parameter(torch.from_numpy(matrix))
    return frozen.architecture, WordScores(frozen.build(), frozen.layers, head, frozen.normalise)


def _export(module: WordScores, architecture: Architecture) -> ModelProto:
    longest = room_and_margin(architecture)[0] + sum(map(len, architecture.pieces.frame))
    length = min(longest, 7)
    attention = torch.ones(2, length, dtype=torch.int64)
    attention[1, -1] = 0
    example = torch.full_like(attention, architecture.pieces.unknown), attention, torch.ones(2, 3, length)
    windows, words, pieces = (
        torch.export.Dim("windows"),
        torch.export.Dim("words"),
        torch.export.Dim("length", max=longest),
    )
    shapes = [{0: windows, 1: pieces}, {0: windows, 1: pieces}, {0: windows, 1: words, 2: pieces}]
    try:
        with _quiet(), torch_threads(1), torch.no_grad():
            program: Any = torch.onnx.export(
                module.eval(),
                example,
                input_names=INPUTS,
                dynamic_shapes=shapes,
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
            exported: ModelProto = program.model_proto
    except torch.onnx.OnnxExporterError as error:
        cause = " ".join(str(error.__cause__ or error).split())
        raise DataError(f"{architecture.name}: torch cannot export this encoder ({cause:.200})") from error
    # The exporter fixes an axis rather than fail.
    if any(axis.dim_value for value in exported.graph.input for axis in value.type.tensor_type.shape.dim):
        raise DataError(f"{architecture.name}: torch can export this encoder only for one size of input")
    _drop_notes(exported.graph)
    return exported


def _drop_notes(graph: GraphProto) -> None:
    """Remove the exporter's stack traces, which hold this machine's paths."""
    for node in graph.node:
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _drop_notes(attribute.g)
    for part in (*graph.initializer, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep back the warnings and logs of torch, transformers and onnxscript, which concern their own code."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
