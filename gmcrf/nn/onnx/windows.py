"""How an encoder reads texts of any length, in ONNX's operators. It is the twin of gmcrf.nn.pretrained.windows.

The words of all the texts are numbered end to end, and so are their pieces. A Loop lays the windows, and the
encoder then reads them all as one batch.
"""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper

from gmcrf.features.word_pieces import MOST_PIECES
from gmcrf.io.onnx.viterbi import INT64
from gmcrf.nn.onnx.builder import GraphBuilder, describe
from gmcrf.nn.pretrained.checkpoint import Architecture
from gmcrf.nn.pretrained.windows import room_and_margin


class Windows(NamedTuple):
    """Names of values in the graph."""

    ids: str  # (windows, pieces)
    attention: str  # the same shape: 1 at a piece, and 0 at padding
    pooling: str  # (windows, words, pieces): each piece's share in the mean of each word that a window answers for
    rows: str  # (batch, words): where each word of a sentence lies in the first two axes of `pooling`, flattened
    mask: str  # the same shape: true at a word


def add_windows(op: GraphBuilder, architecture: Architecture) -> Windows:
    """Give a graph the inputs of an encoder, and lay windows over them."""
    ids, attention, word_ids = (
        op.input(name, np.int64, "texts", "pieces") for name in ("input_ids", "attention_mask", "word_ids")
    )
    texts, firsts, afters = op.columns(op.input("sentences", np.int64, "batch", 3), 3)
    is_piece = op("And", op("Greater", attention, 0), op("Greater", word_ids, -1))
    documents = _documents(op, op("Where", is_piece, word_ids, -1), texts, afters)
    owners = op("Add", word_ids, op.column(op.at(documents, op.arange(op.at(op("Shape", ids), 0)))))
    pieces, starts = _pieces(
        op, op.select(ids, is_piece), op.select(owners, is_piece), op.at(documents, -1), architecture.pieces.unknown
    )

    lengths = op("Sub", afters, firsts)
    places = op.arange(op.largest(lengths))
    mask = op("Less", places, op.column(lengths))
    words = op("Where", mask, op("Add", op.column(op("Add", op.at(documents, texts), firsts)), places), 0)
    tiles = _tiles(op, starts, documents, *room_and_margin(architecture))
    tiles = _wanted(op, tiles, op.select(words, mask), op.size(starts))

    begin, end, low, high = map(op.column, op.columns(tiles, 4))
    opening, closing = architecture.pieces.frame
    answered = op("Add", begin, op.arange(op.largest(op("Reshape", op("Sub", end, begin), [-1]))))
    ids, attention, positions = _frame(op, pieces, low, high, opening, closing)
    pooling = _pooling(op, starts, answered, end, high, positions)
    rows = op.select(op("Reshape", op.arange(op.size(answered)), op("Shape", answered)), op("Less", answered, end))
    row_of = op("ScatterElements", op.full(op.size(starts), 0), op.select(answered, op("Less", answered, end)), rows)
    return Windows(ids, attention, pooling, op.at(row_of, words), mask)


def _documents(op: GraphBuilder, word_ids: str, texts: str, afters: str) -> str:
    """Each text's share of the words. If there are none, a further text has one, since an encoder needs some input."""
    with_pieces = op("ReduceMax", op("Pad", op("Add", word_ids, 1), [0, 1, 0, 0]), [1], keepdims=0)
    lengths = op("ScatterElements", with_pieces, texts, afters, reduction="max")
    spare = op("Cast", op("Equal", op.largest(lengths), [0]), to=INT64)
    return op.offsets(op("Concat", lengths, spare, axis=0))


def _pieces(op: GraphBuilder, ids: str, owners: str, words: str, unknown: int) -> tuple[str, str]:
    """The pieces that are read, and each word's share of them. As in `WordPieces`, that is limited, and never empty."""
    counts = op("ScatterElements", op.full(words, 0), owners, op.full(op.size(owners), 1), reduction="add")
    ranks = op("Sub", op.arange(op.size(owners)), op.at(op.offsets(counts), owners))
    starts, is_read = op.offsets(op("Clip", counts, 1, MOST_PIECES)), op("Less", ranks, MOST_PIECES)
    places = op.select(op("Add", op.at(starts, owners), ranks), is_read)
    return op("ScatterElements", op.full(op.at(starts, -1), unknown), places, op.select(ids, is_read)), starts


def _tiles(outer: GraphBuilder, starts: str, documents: str, room: int, margin: int) -> str:
    """(windows, 4): each answers for the words from `begin` up to `end`, and reads the pieces `low` up to `high`."""
    op = GraphBuilder(helper.make_graph([], "window", [], []), "window")
    op.input("window/number", np.int64)
    op.input("window/continues", np.bool_)
    begin = op.input("window/begin", np.int64)
    following = op.count(op("LessOrEqual", documents, begin))
    first, after = op.at(documents, op("Sub", following, 1)), op.at(documents, following)
    low = op("Max", op("Sub", op.at(starts, begin), margin), op.at(starts, first))
    left, step = op("Sub", op.at(starts, after), low), room - 2 * margin
    more = op("Div", op("Add", op("Max", op("Sub", left, room), 0), step - 1), step)  # windows after this one
    size = op("Div", op("Add", left, op("Mul", more, 2 * margin)), op("Add", more, 1))
    # A window has no more words than pieces, so the search is short.
    ahead = op("Slice", starts, op("Add", begin, [1]), op("Add", begin, [room + 1]))
    fitting = op.count(op("LessOrEqual", ahead, op("Sub", op("Add", low, size), margin)))
    end = op("Where", op("Equal", more, 0), after, op("Add", begin, op("Max", fitting, 1)))
    high = op("Min", op("Add", op.at(starts, end), margin), op.at(starts, after), op("Add", low, room))
    tile = op("Concat", *(op("Reshape", value, [1]) for value in (begin, end, low, high)), axis=0)
    continues = op("Less", end, op.at(documents, -1))
    op.graph.output.extend(
        [describe(continues, np.bool_, []), describe(end, np.int64, []), describe(tile, np.int64, [4])]
    )

    inputs = ["", outer.constant(np.array(True)), outer.constant(np.array(0, np.int64))]
    outputs = [next(outer.names), next(outer.names)]
    outer.graph.node.append(helper.make_node("Loop", inputs, outputs, body=op.graph))
    return outputs[1]


def _wanted(op: GraphBuilder, tiles: str, words: str, size: str) -> str:
    """The windows that answer for any of these words, which are below `size`; or all, if there is no word."""
    before = op.offsets(op("ScatterElements", op.full(size, 0), words, op.full(op.size(words), 1)))
    begin, end = op.columns(tiles, 2)
    is_wanted = op("Less", op.at(before, begin), op.at(before, end))
    return op("Compress", tiles, op("Or", is_wanted, op("Equal", op.size(words), 0)), axis=0)


def _frame(
    op: GraphBuilder, pieces: str, low: str, high: str, opening: list[int], closing: list[int]
) -> tuple[str, str, str]:
    """Each window's ids within its special pieces, its attention mask, and the number of the piece at each place."""
    length = op("Add", op.largest(op("Reshape", op("Sub", high, low), [-1])), len(opening) + len(closing))
    places = op.arange(length)
    positions = op("Add", op("Sub", low, len(opening)), places)
    beyond = op("Sub", positions, high)
    special = [*opening, *closing, 0]  # the last is for padding
    index = op("Where", op("Less", positions, low), places, op("Add", positions, len(special)))
    index = op("Where", op("Less", beyond, 0), index, op("Add", op("Min", beyond, len(closing)), len(opening)))
    attention = op("Cast", op("Less", beyond, len(closing)), to=INT64)
    return op.at(op("Concat", special, pieces, axis=0), index), attention, positions


def _pooling(op: GraphBuilder, starts: str, words: str, end: str, high: str, positions: str) -> str:
    """The matrices that take the mean of each word's pieces. The rows from `end` on are padding, and hold zeros."""
    first, after = (
        op("Unsqueeze", op("Min", op.at(starts, op("Min", bound, end)), high), [2])
        for bound in (words, op("Add", words, 1))
    )
    positions = op("Unsqueeze", positions, [1])
    belongs = op("And", op("LessOrEqual", first, positions), op("Less", positions, after))
    counts = op("Max", op("Sub", after, first), 1)
    return op("Div", op("Cast", belongs, to=TensorProto.FLOAT), op("Cast", counts, to=TensorProto.FLOAT))
