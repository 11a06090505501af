"""CRF++'s text models: a header, labels, templates, `base key` lines and weights, with an empty line between."""

import re

import numpy as np

from gmcrf.errors import ModelFileError
from gmcrf.features.pattern_files import parse_pattern
from gmcrf.model.serialize.foreign.assembly import Weights, chain_model, require, strings_at
from gmcrf.model.serialize.foreign.lines import Lines
from gmcrf.model.serialize.state import ModelState
from gmcrf.structures.cliques import Chain, Nodes

BINARY_MAGIC = (100).to_bytes(4, "little")
_HEADER = re.compile(rb"version: (\d{1,9}) cost-factor: ([-+]?\d+\.?\d*(?:e[-+]?\d+)?) maxid: (\d{1,15}) xsize: \d+")


def loads(data: bytes, encoding: str) -> ModelState:
    lines = Lines(data.decode(encoding).encode())
    header = _HEADER.fullmatch(b" ".join(lines.texts(lines.take_block())))
    require(header, "its header should give version, cost-factor, maxid and xsize")
    assert header is not None
    if int(header[1]) != 100:
        raise ModelFileError(f"the CRF++ model has version {int(header[1])}; only 100 is known")
    labels = [label.decode() for label in lines.texts(lines.take_block())]

    rows = lines.take_block()
    lines.check(rows, np.isin(lines.codes[lines.begins[rows]], list(b"UB")), "a template")
    patterns: dict[str, list[object]] = {"U": [], "B": []}
    for number, line in enumerate(map(bytes.decode, lines.texts(rows)), rows.start + 1):
        patterns[line[0]].append(parse_pattern(line, "crfpp", f"the model's line {number}"))

    rows = lines.take_block()
    bases, begins = lines.leading_numbers(rows, " ", "a number and a feature")
    lines.check(rows, np.isin(lines.codes[begins], list(b"UB")), "a number and a feature")
    names = strings_at(lines.text, begins, lines.ends[rows], "features")
    is_pair = lines.codes[begins] == ord("B")

    rows = lines.take(size := int(header[3]))
    with np.errstate(over="ignore", invalid="ignore"):  # the weights are checked later
        values = lines.weights(rows, lines.texts(rows)) * float(header[2])
    lines.finish()

    # The features' runs of weights must fill the vector exactly.
    order = np.argsort(bases)
    lengths = np.where(is_pair, len(labels) ** 2, len(labels))[order]
    starts = lengths.cumsum() - lengths
    require(lengths.sum() == size and (bases[order] == starts).all(), "its features do not match its weights")
    owners = np.repeat(order, lengths)
    weights = Weights(names, owners, np.arange(size) - bases[owners], values)
    templates = [Nodes(patterns["U"]), *([Chain(patterns["B"], bias=False)] if patterns["B"] else [])]
    return chain_model(
        "CRF++", templates, labels, [weights.where(~is_pair[owners]), weights.where(is_pair[owners])], size
    )
