"""Wapiti's models: a header, patterns, labels, observations, and `index=weight` lines."""

import re

import numpy as np

from gmcrf.errors import ModelFileError
from gmcrf.graph.arrays import Array, offsets_from
from gmcrf.model.cliques import Chain, Cliques, Nodes
from gmcrf.model.crf import CRF
from gmcrf.model.foreign.assembly import Weights, chain_model, require, strings_at
from gmcrf.model.foreign.lines import Lines
from gmcrf.potentials.features import given
from gmcrf.potentials.pattern_files import parse_pattern

MAXENT, MEMM, LINEAR_CHAIN = range(3)
_KINDS = list(b"ub*")  # an observation's first letter: it scores a label, a pair of labels, or both


def loads(data: bytes, encoding: str) -> CRF:
    lines = Lines(data)
    encoding = "utf-8" if lines.text.isascii() else encoding
    kind, active = _heading(lines, r"#mdl#(?:([012])#)?N", "#mdl#type#weights", absent=LINEAR_CHAIN)
    if kind == MEMM:
        raise ModelFileError("this Wapiti model is a MEMM, not a CRF")
    count, _, all_unigrams = _heading(lines, r"#rdr#N/N(?:/N)?", "#rdr#patterns/columns")
    patterns = [lines.text[begin:end].decode(encoding) for begin, end in zip(*_strings(lines, count))]
    templates = _templates(patterns, encoding)
    labels = [lines.text[begin:end].decode(encoding) for begin, end in zip(*_strings(lines))]

    begins, ends = _strings(lines)
    kinds = lines.codes[begins]
    lines.check(slice(lines.taken - len(kinds), lines.taken), np.isin(kinds, _KINDS), "an observation")
    # Without patterns, the tokens are lists of observations, to which `all_unigrams` has added the u.
    names = strings_at(lines.text, begins + bool(all_unigrams and not patterns), ends, "observations", encoding)

    rows = lines.take(active)
    indices, _ = lines.numbered(rows, "=", "index=weight")
    values = lines.weights(rows, [line.partition(b"=")[2] for line in lines.listed(rows)])
    lines.finish()

    of_nodes = np.where(kinds != ord("b"), len(labels), 0)
    starts = offsets_from(of_nodes + np.where(kinds != ord("u"), len(labels) ** 2, 0))
    lines.check(rows, indices < starts[-1], "the weight of an observation")
    owners = np.searchsorted(starts, indices, side="right") - 1
    cells = indices - starts[owners]
    is_pair = cells >= of_nodes[owners]
    weights = Weights(names, owners, cells - is_pair * of_nodes[owners], values)
    return chain_model("Wapiti", templates, labels, [weights.where(~is_pair), weights.where(is_pair)], int(starts[-1]))


def _heading(lines: Lines, pattern: str, wanted: str, absent: int = 0) -> list[int]:
    """The numbers in the next line. In the pattern, N stands for one."""
    [line] = lines.listed(lines.take(1))
    found = re.fullmatch(pattern.replace("N", r"(\d{1,15})").encode(), line)
    require(found, f"line {lines.taken} should be {wanted}")
    assert found is not None
    return [absent if number is None else int(number) for number in found.groups()]


def _strings(lines: Lines, count: int | None = None) -> tuple[Array, Array]:
    """Where the text of each `length:text,` line lies. Unless their count is given, a heading has it."""
    rows = lines.take(_heading(lines, "#qrk#N", "#qrk#count")[0] if count is None else count)
    lengths, begins = lines.numbered(rows, ":", "length:text,")
    ends = lines.ends[rows] - 1
    lines.check(rows, (begins + lengths == ends) & (lines.codes[ends] == ord(",")), "length:text,")
    return begins, ends


def _templates(patterns: list[str], encoding: str) -> list[Cliques]:
    if not patterns:
        return [Nodes(given), Chain(given, bias=False)]
    unigrams, bigrams = [], []
    for number, line in enumerate(patterns, 3):
        require(line.startswith(("u", "b", "*")), f"line {number} should be a pattern")
        if encoding != "utf-8" and re.search(r"%[tTmM]\[", line):
            raise ModelFileError(
                f"line {number} has a regular expression over the bytes of {encoding}, and gmcrf's work on UTF-8; "
                "convert the data and train again"
            )
        pattern = parse_pattern(line, "wapiti", f"the model's line {number}")
        unigrams += [pattern] * (line[0] != "b")
        bigrams += [pattern] * (line[0] != "u")
    return [Nodes(unigrams), *([Chain(bigrams, bias=False)] if bigrams else [])]
