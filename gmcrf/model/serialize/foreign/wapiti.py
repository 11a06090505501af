"""Wapiti's models: a header, patterns, labels, observations, and `index=weight` lines."""

import re
from dataclasses import replace

import numpy as np

from gmcrf.data.arrays import Array, offsets_from
from gmcrf.errors import ModelFileError
from gmcrf.features.fields import Pattern, given
from gmcrf.features.pattern_files import parse_pattern
from gmcrf.model.serialize.foreign.assembly import Weights, chain_model, require, strings_at
from gmcrf.model.serialize.foreign.lines import Lines
from gmcrf.model.serialize.state import ModelState
from gmcrf.structures.cliques import Chain, Cliques, Nodes

MAXENT, MEMM, LINEAR_CHAIN = range(3)
_KINDS = list(b"ub*")  # an observation's first letter: it scores a label, a pair of labels, or both


def loads(data: bytes, encoding: str) -> ModelState:
    lines = Lines(data)
    encoding = "utf-8" if lines.text.isascii() else encoding
    kind, active = _heading(lines, r"#mdl#(?:([012])#)?N", "#mdl#type#weights", absent=LINEAR_CHAIN)
    count, _, autouni = _heading(lines, r"#rdr#N/N(?:/N)?", "#rdr#patterns/columns")
    patterns = _patterns(
        [lines.text[begin:end].decode(encoding) for begin, end in zip(*_strings(lines, count))], encoding
    )
    labels = [lines.text[begin:end].decode(encoding) for begin, end in zip(*_strings(lines))]

    begins, ends = _strings(lines)
    kinds = lines.codes[begins]
    lines.check(slice(lines.taken - len(kinds), lines.taken), np.isin(kinds, _KINDS), "an observation")
    # `--me` sets autouni, which puts a u before every observation. Older files do not record the flag.
    if not autouni and patterns and len(begins):
        prefixes = tuple(pattern.literals[0].encode(encoding) for pattern in patterns)
        autouni = lines.text.startswith(prefixes, begins[0] + 1) and not lines.text.startswith(prefixes, begins[0])
    names = strings_at(lines.text, begins + bool(autouni), ends, "observations", encoding)

    rows = lines.take(active)
    indices, _ = lines.leading_numbers(rows, "=", "index=weight")
    values = lines.weights(rows, [line.partition(b"=")[2] for line in lines.texts(rows)])
    lines.finish()

    of_nodes = np.where(kinds != ord("b"), len(labels), 0)
    starts = offsets_from(of_nodes + np.where(kinds != ord("u"), len(labels) ** 2, 0))
    lines.check(rows, indices < starts[-1], "the weight of an observation")
    owners = np.searchsorted(starts, indices, side="right") - 1
    cells = indices - starts[owners]
    is_pair = cells >= of_nodes[owners]
    if kind == MEMM and is_pair.any():  # without such weights, all three kinds of model are the same
        raise ModelFileError("this Wapiti model is a MEMM, not a CRF")
    templates = _templates(patterns, bool(autouni))
    weights = Weights(names, owners, cells - is_pair * of_nodes[owners], values)
    return chain_model("Wapiti", templates, labels, [weights.where(~is_pair), weights.where(is_pair)], int(starts[-1]))


def _heading(lines: Lines, pattern: str, wanted: str, absent: int = 0) -> list[int]:
    """The numbers in the next line. In the pattern, N stands for one."""
    [line] = lines.texts(lines.take(1))
    match = re.fullmatch(pattern.replace("N", r"(\d{1,15})").encode(), line)
    require(match, f"line {lines.taken} should be {wanted}")
    assert match is not None
    return [absent if number is None else int(number) for number in match.groups()]


def _strings(lines: Lines, count: int | None = None) -> tuple[Array, Array]:
    """Where the text of each `length:text,` line lies. Unless their count is given, a heading has it."""
    rows = lines.take(_heading(lines, "#qrk#N", "#qrk#count")[0] if count is None else count)
    lengths, begins = lines.leading_numbers(rows, ":", "length:text,")
    ends = lines.ends[rows] - 1
    lines.check(rows, (begins + lengths == ends) & (lines.codes[ends] == ord(",")), "length:text,")
    return begins, ends


def _patterns(texts: list[str], encoding: str) -> list[Pattern]:
    patterns = []
    for number, line in enumerate(texts, 3):
        require(line.startswith(("u", "b", "*")), f"line {number} should be a pattern")
        if encoding != "utf-8" and re.search(r"%[tTmM]\[", line):
            raise ModelFileError(
                f"line {number} has a regular expression over the bytes of {encoding}, and gmcrf's work on UTF-8; "
                "convert the data and train again"
            )
        patterns.append(parse_pattern(line, "wapiti", f"the model's line {number}"))
    return patterns


def _templates(patterns: list[Pattern], autouni: bool) -> list[Cliques]:
    """Without patterns, the tokens are lists of observations."""
    if not patterns:
        return [Nodes(given), Chain(given, bias=False)]
    unigrams = [pattern for pattern in patterns if not pattern.literals[0].startswith("b")]
    bigrams = [pattern for pattern in patterns if not pattern.literals[0].startswith("u")]
    if autouni:  # Wapiti then reads each line as a sequence of its own
        return [Nodes(list(map(_without_neighbours, unigrams)))]
    return [Nodes(unigrams), *([Chain(bigrams, bias=False)] if bigrams else [])]


def _without_neighbours(pattern: Pattern) -> Pattern:
    """The pattern as it expands in a sequence of one token: a macro that points elsewhere gives padding."""
    literals, fields = [pattern.literals[0]], []
    for macro, after in zip(pattern.fields, pattern.literals[1:]):
        offset = macro.offset + 1 if macro.absolute and macro.offset < 0 else macro.offset
        field = replace(macro, offset=offset, absolute=False)
        if offset == 0:
            fields.append(field)
            literals.append(after)
        else:
            padding = field.padding("-" if offset < 0 else "+")[-1]
            literals[-1] += (padding.decode() if isinstance(padding, bytes) else padding) + after
    return Pattern(tuple(literals), tuple(fields), pattern.origin)
