"""A fitted tagger, with its emitter and its decoder, as one ONNX file."""

import json

import numpy as np
from onnx import helper

from gmcrf.io.onnx.decoder import add_decoder
from gmcrf.model.crf import CRF
from gmcrf.nn.emitters.bilstm import BiLSTM
from gmcrf.nn.onnx.bilstm import add_bilstm
from gmcrf.nn.onnx.builder import OPSET, GraphBuilder, check_size, describe
from gmcrf.nn.onnx.inputs import FEATURE_SCORES
from gmcrf.nn.onnx.parts import END, LINKS, NODES, START, parts_of

SMALL_PARTS = 1 << 20  # bytes that are allowed for all but the weights and the metadata


def dumps(model: CRF) -> bytes:
    """Return the bytes of the file. Its outputs are `paths` and `emissions`."""
    parts, [layer] = parts_of(model), model.fitted_.structure.layers
    shape = ("batch", "words", len(layer.label_of))
    opsets = [helper.make_opsetid("", OPSET)]
    proto = helper.make_model_gen_version(
        helper.make_graph([], "tagger", [], []), opset_imports=opsets, producer_name="gmcrf"
    )
    graph, op = proto.graph, GraphBuilder(proto.graph, "tagger")
    if isinstance(parts.emitter, BiLSTM):
        scores, mask, metadata = add_bilstm(op, parts)
    else:
        from gmcrf.nn.onnx.encoder import add_encoder

        scores, mask, metadata = add_encoder(proto, op, parts)
    others = op.constant(parts.tables[NODES]) if parts.others is None else op.input(FEATURE_SCORES, np.float32, *shape)
    emissions = op("Where", op("Unsqueeze", mask, [2]), op("Add", scores, others), op.score(0))
    graph.node.append(helper.make_node("Identity", [emissions], ["emissions"]))
    add_decoder(proto, parts.tables[LINKS], parts.tables[START], parts.tables[END], mask=mask, label_of=layer.label_of)
    graph.output[0].CopyFrom(describe("paths", np.int64, shape[:2]))
    graph.output.append(describe("emissions", np.float32, shape))

    metadata |= {"labels": json.dumps(layer.classes, default=str), "states": json.dumps(layer.state_names, default=str)}
    weights = sum(tensor.ByteSize() for tensor in graph.initializer) + parts.tables[LINKS].nbytes
    check_size(weights + sum(len(text.encode()) for text in metadata.values()) + SMALL_PARTS)
    helper.set_model_props(proto, metadata)
    return proto.SerializeToString()


def notice(model: CRF) -> str | None:
    """What the command says of a model whose file needs the scores of other features."""
    parts = parts_of(model)
    if parts.others is None:
        return None
    if isinstance(parts.emitter, BiLSTM):
        remedy = "train without --template and --candidates"
    else:
        remedy = "train with --fine-tune, or with a --template file of the one line B, and add no other features"
    return (
        f"Note: a graph cannot hold the features beside the emitter, so this one needs the input {FEATURE_SCORES}, "
        f"from gmcrf.nn.onnx_inputs; to do without it, {remedy}"
    )
