"""Labelled files to packed columns, and files to tag to a stream of chunks."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gmcrf._kernels import packing, strings, token_lines
from gmcrf.errors import DataError, DataWarning
from gmcrf.formats import conllu
from gmcrf.formats.chunk import Chunk
from gmcrf.formats.columns import TokenFile, cells
from gmcrf.formats.files import Source
from gmcrf.formats.layout import Choice, Layout, choose_layout, counted, join_label
from gmcrf.formats.partial import with_partial_labels
from gmcrf.graph.arrays import Offsets, offsets_from
from gmcrf.graph.sequences import Column, Columns


@dataclass(frozen=True)
class Corpus:
    """A labelled file. Document d holds sequences `documents[d]` up to `documents[d + 1]`."""

    inputs: Columns
    labels: Column
    layout: Layout
    documents: Offsets


def read(
    source: Source,
    *,
    inputs: Choice = None,
    label: Choice = None,
    like: Columns | None = None,
    documents: bool = False,
    unknown: str | None = None,
    either: str | None = None,
    encoding: str = "utf-8",
) -> tuple[Columns, list[list[Any]]]:
    """Read a column or CoNLL-U file as `X, y` for `CRF.fit`.

    In a column file the last column is the label and the others are inputs; in CoNLL-U, FORM is the input
    and UPOS the label. `inputs` ("0,2", "FORM,LEMMA") and `label` (1, "XPOS", "UPOS+FEATS") change that.
    `like` is the X of another file, whose columns this one must have too. With `documents`, a sequence
    is not a sentence but all that lies between -DOCSTART- or `# newdoc` lines.

    The label `unknown` becomes None, and labels joined by `either` a set. Among span tags, `?` and `|` always do.
    """
    layout = None if like is None else like.layout
    corpus = read_corpus(source, layout, inputs=inputs, label=label, unknown=unknown, either=either, encoding=encoding)
    if documents and not corpus.layout.documents:
        if len(corpus.documents) == 2 and len(corpus.inputs) > 1:
            message = f"{corpus.inputs.source}: no -DOCSTART- or newdoc line divides the file, so it is one document"
            warnings.warn(message, DataWarning, stacklevel=2)
        corpus.inputs.in_documents(corpus.documents)
    corpus.inputs.layout = replace(corpus.layout, documents=corpus.inputs.documents is not None)
    return corpus.inputs, packing.take_nested(*corpus.labels, corpus.inputs.offsets)


def read_corpus(
    source: Source,
    layout: Layout | None = None,
    *,
    inputs: Choice = None,
    label: Choice = None,
    unknown: str | None = None,
    either: str | None = None,
    encoding: str = "utf-8",
) -> Corpus:
    """Read a whole labelled file, with the layout of a training file or with one of its own."""
    if layout is not None and (inputs is not None or label is not None):
        raise ValueError("a layout already says which columns are the inputs and the label")
    file = TokenFile(source, encoding, layout, eager=False)
    no_tokens = DataError(f"{file.name}: the file has no tokens")
    if not file.first_line:
        raise no_tokens
    if layout is None:
        layout = choose_layout(file.format, file.width, inputs, label, file.place())
    else:
        layout = _fitted(layout, file, needs_gold=True)

    wanted = layout.inputs + layout.label
    tables = [strings.Strings() for _ in wanted]
    codes, lines, lengths, documents = [], [], [], {0}
    sequences = 0
    for block, rows in file.scan(wanted):
        codes.append([token_lines.intern(block.text, *column) for column in zip(rows.spans, tables)])
        lines.append(rows.lines)
        lengths.append(np.diff(rows.offsets))
        documents.update((sequences + rows.documents).tolist())
        sequences += len(lengths[-1])
    if not sequences:
        raise no_tokens

    columns = [Column(token_lines.decoded(table), np.concatenate(parts)) for table, parts in zip(tables, zip(*codes))]
    columns, gold = columns[: len(layout.inputs)], columns[len(layout.inputs) :]
    if file.format == "conllu" and all(column.types == [conllu.BLANK] for column in gold):
        names = "+".join(conllu.NAMES[column] for column in layout.label)
        raise DataError(f"{file.name}: the file has no gold labels: {names} is {conllu.BLANK!r} throughout")
    if file.format == "conllu" and layout.label == (conllu.UPOS,):
        unknown = unknown or conllu.BLANK  # every word has a part of speech
    found = Columns(columns, offsets_from(np.concatenate(lengths)), file.name, np.concatenate(lines))
    bounds = np.array(sorted({*documents, sequences}), np.int64)
    return Corpus(
        found.in_documents(bounds) if layout.documents else found,
        with_partial_labels(_joined(gold), unknown, either, file.name),
        replace(layout, spaces=any(" " in "".join(column.types) for column in columns)),
        bounds,
    )


def chunks(source: Source, layout: Layout, encoding: str = "utf-8") -> Iterator[Chunk]:
    """Stream a file to tag, with or without its gold. A chunk may hold text but no sequence."""
    file = TokenFile(source, encoding, layout, eager=True)
    count, label = len(layout.inputs), layout.label
    inputs = (0,) * count  # a file without tokens suits every model
    if file.first_line:
        inputs = _fitted(layout, file, needs_gold=False).inputs
        label = layout.in_format(file.format, file.name).label
    written = (*label, conllu.MISC) if file.format == "conllu" else (file.width,)
    first = 0
    for block, rows in file.scan(inputs + written):
        columns = [cells(block.text, spans) for spans in rows.spans[:count]]
        sequences = Columns(columns, rows.offsets, file.name, rows.lines, first)
        if layout.documents:
            sequences.in_documents(np.union1d(rows.documents, [0, len(sequences)]).astype(np.int64))
        yield Chunk(sequences, file, block, label, dict(zip(written, rows.spans[count:])), rows.markers)
        first += len(sequences)


def _fitted(layout: Layout, file: TokenFile, needs_gold: bool) -> Layout:
    layout = layout.in_format(file.format, file.name)
    fitted = layout.at_width(file.width)
    found = f"{file.place()}: {counted(file.width, 'column')}, but {layout.expectation()}"
    if fitted is None:
        raise DataError(found)
    if needs_gold and not fitted.label:
        raise DataError(f"{found}; the gold column is missing")
    return fitted


def _joined(parts: Sequence[Column]) -> Column:
    """One label for each combination of these columns that occurs."""
    if len(parts) == 1:
        return parts[0]
    codes = parts[0].codes
    for part in parts[1:]:
        pairs = codes.astype(np.int64) * len(part.types) + part.codes
        _, examples, codes = np.unique(pairs, return_index=True, return_inverse=True)
    labels = [join_label([part.types[part.codes[token]] for part in parts]) for token in examples]
    return Column(labels, codes.astype(np.int32))
