"""How an encoder reads a batch: the words of its documents, in overlapping windows of pieces."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

import numpy as np

from gmcrf.data.arrays import Array, Offsets, offsets_from, ranges
from gmcrf.data.sequences import Column, Sequences
from gmcrf.data.trees import Trees, WholeTrees
from gmcrf.nn.pretrained.checkpoint import Architecture

WINDOW = 256  # pieces; a wider one costs more in attention
MARGIN = 32  # pieces on each side of the words that a window answers for
ALONE_EVERY = 4  # sentences; with none alone, a model loses 3 F1 on sentences that have no document
ANCESTORS = 24  # a word counts in the vectors of so many nodes above it
BATCH_PIECES = 1024  # with padding, in one call of a network


class Window(NamedTuple):
    """Pieces that are read together. It answers for some words, of which word w has `ids[bounds[w]:bounds[w + 1]]`."""

    ids: Array
    bounds: Offsets


class Reading(NamedTuple):
    """The words of the windows are numbered end to end. Row r is the mean of `words[shares[r]:shares[r + 1]]`."""

    windows: list[Window]
    words: Array
    shares: Offsets
    row_of: Array  # for each token


def read(
    architecture: Architecture,
    batch: Sequences,
    steps: Sequence[str] = (),
    snug: bool = False,
    some_alone: bool = False,
) -> Reading:
    """Lay windows over a batch.

    Args:
        steps: In trees, each token stands for the node that these lead to, such as its head.
        snug: Read only the batch's own runs of sentences. Otherwise the windows depend on the documents alone.
        some_alone: Read some sentences without their documents, so that a model learns to do without those.
    """
    if isinstance(batch, Trees):
        nodes = batch.kept
        for step in steps:
            nodes = batch.nodes.links[step][nodes]
        nodes, row_of = np.unique(nodes, return_inverse=True)
        column, documents, words, shares = _words_of_trees(batch.nodes, nodes)
    else:
        corpus, documents, words = batch.context()
        column, shares, row_of = corpus.column(0), np.arange(batch.size + 1), np.arange(batch.size)
        if some_alone:
            column, documents, words = _with_lone_copies(column, documents, words, np.unique(batch.sentences))
    ids, starts = architecture.pieces.split_column(column)

    is_wanted = np.zeros(len(column.codes), bool)
    is_wanted[words] = True
    if snug:
        documents = np.union1d(documents, np.flatnonzero(np.diff(is_wanted)) + 1)
    opening, closing = (np.array(part, np.int64) for part in architecture.pieces.frame)
    room, margin = room_and_margin(architecture)
    windows, answered = [], np.zeros_like(is_wanted)
    for first, after in pairwise(documents.tolist()):
        for begin, end, low, high in _tiles(starts, first, after, room, margin):
            if is_wanted[begin:end].any():
                inner = np.minimum(starts[begin : end + 1], high) - low + len(opening)
                windows.append(Window(np.concatenate([opening, ids[low:high], closing]), inner))
                answered[begin:end] = True
    return Reading(windows, (np.cumsum(answered) - 1)[words], shares, row_of)


def room_and_margin(architecture: Architecture) -> tuple[int, int]:
    """The most pieces of text in a window, and how many of those on each side are only context."""
    room = min(WINDOW, architecture.positions) - sum(map(len, architecture.pieces.frame))
    return room, min(MARGIN, room // 4)


def _tiles(starts: Offsets, first: int, after: int, room: int, margin: int) -> Iterator[tuple[int, int, int, int]]:
    """Divide a document into even windows of at most `room` pieces.

    Each answers for the words from `begin` up to `end`, and reads the pieces from `low` up to `high`.
    gmcrf.nn.onnx.windows does the same in a graph.
    """
    begin = first
    while begin < after:
        low = max(starts[begin] - margin, starts[first])
        left = starts[after] - low
        count = 1 + -(-max(left - room, 0) // (room - 2 * margin))
        size = (left + 2 * margin * (count - 1)) // count
        end = after if count == 1 else max(int(starts.searchsorted(low + size - margin, side="right")) - 1, begin + 1)
        yield begin, end, low, min(starts[end] + margin, starts[after], low + room)
        begin = end


def _with_lone_copies(
    column: Column, documents: Offsets, words: Array, sentences: Offsets
) -> tuple[Column, Offsets, Array]:
    """Copy some sentences to documents of their own. The choice does not depend on how the corpus is cut."""
    firsts, lengths = words[sentences[:-1]], np.diff(sentences)
    owners = documents.searchsorted(firsts, side="right") - 1
    places = zip((firsts - documents[owners]).tolist(), np.diff(documents)[owners].tolist())
    is_alone = np.array([crc32(b"%d of %d" % place) % ALONE_EVERY == 0 for place in places], bool)
    tokens, size = np.flatnonzero(is_alone.repeat(lengths)), len(column.codes)
    codes, words = np.append(column.codes, column.codes[words[tokens]]), words.copy()
    words[tokens] = size + np.arange(len(tokens))
    return Column(column.types, codes), np.append(documents, size + lengths[is_alone].cumsum()), words


def _words_of_trees(nodes: WholeTrees, chosen: Array) -> tuple[Column, Offsets, Array, Offsets]:
    """A tree is a document of its nodes' words. A node without a word stands for the words below it."""
    types, codes = nodes.column(0)
    has_word = np.array([bool(word) for word in types], bool)[codes]
    above = leaves = np.flatnonzero(has_word)
    numbers = np.arange(len(leaves))
    pairs = [(above, numbers)]
    for _ in range(ANCESTORS):
        above = nodes.parents[above]
        above, numbers = above[above >= 0], numbers[above >= 0]
        pairs.append((above[~has_word[above]], numbers[~has_word[above]]))
    owners, words = map(np.concatenate, zip(*pairs))
    counts = np.bincount(owners, minlength=nodes.size + 1)  # the last serves a step that leads nowhere
    words = words[np.argsort(owners, kind="stable")][ranges(offsets_from(counts)[:-1][chosen], counts[chosen])]
    return Column(types, codes[leaves]), leaves.searchsorted(nodes.offsets), words, offsets_from(counts[chosen])


def by_length(windows: Sequence[Window]) -> Iterator[list[int]]:
    """The numbers of the windows, in batches that need little padding."""
    order = sorted(range(len(windows)), key=lambda number: -len(windows[number].ids))
    while order:
        longest = len(windows[order[0]].ids)
        batch = [n for n in order[: max(BATCH_PIECES // longest, 1)] if len(windows[n].ids) >= 0.8 * longest - 4]
        yield batch
        del order[: len(batch)]
