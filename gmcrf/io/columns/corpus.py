"""Labelled files to packed columns, and files to tag to a stream of chunks."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gmcrf._kernels import packing, strings, token_lines
from gmcrf.data.arrays import Offsets, offsets_from
from gmcrf.data.sequences import Column, Columns
from gmcrf.errors import DataError, DataWarning
from gmcrf.io.columns import conllu
from gmcrf.io.columns.chunk import ColumnChunk
from gmcrf.io.columns.layout import Choice, Layout, choose_layout, count_of, join_label
from gmcrf.io.columns.misfits import check_columns, common_values
from gmcrf.io.columns.partial import with_partial_labels
from gmcrf.io.columns.token_file import TokenFile, cells, divide_documents, documents_of
from gmcrf.io.files import Source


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
    like: Columns | Layout | None = None,
    documents: bool = False,
    unknown: str | None = None,
    either: str | None = None,
    encoding: str = "utf-8",
) -> tuple[Columns, list[list[Any]]]:
    """Read a column or CoNLL-U file as `X, y` for `CRF.fit`.

    In a column file the last column is the label and the others are inputs; in CoNLL-U, FORM is the input
    and UPOS the label. `inputs` ("0,2", "FORM,LEMMA") and `label` (1, "XPOS", "UPOS+FEATS") change that.
    `like` is the X of another file, whose columns this one must have too, unless `inputs` or `label` says where
    they are. With `documents`, a sequence is not a sentence but all that lies between -DOCSTART- or `# newdoc` lines.

    The label `unknown` becomes None, and labels joined by `either` a set. Among span tags, `?` and `|` always do.
    """
    layout = like if isinstance(like, Layout | None) else like.layout
    options: dict[str, Any] = {"inputs": inputs, "label": label, "unknown": unknown, "either": either}
    corpus = read_corpus(source, layout, documents=documents, encoding=encoding, **options)
    corpus.inputs.layout = corpus.layout
    return corpus.inputs, packing.take_nested(*corpus.labels, corpus.inputs.offsets)


def read_corpus(
    source: Source,
    layout: Layout | None = None,
    *,
    inputs: Choice = None,
    label: Choice = None,
    documents: bool = False,
    unknown: str | None = None,
    either: str | None = None,
    encoding: str = "utf-8",
) -> Corpus:
    """Read a whole labelled file, with the layout of a training file or with one of its own."""
    trained = layout
    is_chosen = inputs is not None or label is not None
    file = TokenFile(source, encoding, None if is_chosen else trained, eager=False)
    no_tokens = DataError(f"{file.name}: the file has no tokens")
    if not file.first_line:
        raise no_tokens
    if trained is None:
        layout = choose_layout(file.format, file.width, inputs, label, file.place())
    elif is_chosen:
        layout = _rearrange(trained, file, inputs, label)
    else:
        layout = _fit_layout(trained, file, needs_gold=True)
    layout = replace(layout, documents=layout.documents or documents)

    wanted = layout.inputs + layout.label
    tables = [strings.Strings() for _ in wanted]
    codes, lines, lengths, starts = [], [], [], {0}
    sequences = 0
    for block, rows in file.scan(wanted):
        codes.append([token_lines.intern(block.text, *column) for column in zip(rows.spans, tables)])
        lines.append(rows.lines)
        lengths.append(np.diff(rows.offsets))
        starts.update((sequences + rows.documents).tolist())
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
    labels = _join_labels(gold)
    if trained is None:
        layout = replace(layout, common_values=tuple(map(common_values, [*columns, labels])))
    else:
        check_columns(trained, [*columns, labels], file.name)
    layout = replace(layout, spaces=any(" " in "".join(column.types) for column in columns))
    batch = Columns(columns, offsets_from(np.concatenate(lengths)), file.name, np.concatenate(lines))
    bounds = np.array(sorted({*starts, sequences}), np.int64)
    batch.document_lines = batch.lines[batch.offsets[bounds[:-1]]]
    if layout.documents:
        if trained is None and len(bounds) == 2 and sequences > 1:
            message = f"{file.name}: no -DOCSTART- or newdoc line says where its documents begin"
            warnings.warn(message, DataWarning, stacklevel=3)
        batch.in_documents(divide_documents(batch.lines[batch.offsets[:-1]], bounds))
    return Corpus(batch, with_partial_labels(labels, unknown, either, file.name), layout, bounds)


def chunks(source: Source, layout: Layout, encoding: str = "utf-8") -> Iterator[ColumnChunk]:
    """Stream a file to tag, with or without its gold. A chunk may hold text but no sequence."""
    file = TokenFile(source, encoding, layout, eager=True)
    count, label = len(layout.inputs), layout.label
    inputs = (0,) * count  # a file without tokens suits every model
    if file.first_line:
        inputs = _fit_layout(layout, file, needs_gold=False).inputs
        label = layout.in_format(file.format, file.name).label
    written = (*label, conllu.MISC) if file.format == "conllu" else (file.width,)
    first = 0
    scan = file.scan_documents if layout.documents else file.scan
    for block, rows in scan(inputs + written):
        columns = [cells(block.text, spans) for spans in rows.spans[:count]]
        sequences = Columns(columns, rows.offsets, file.name, rows.lines, first)
        if not first and sequences.size:
            check_columns(layout, columns, file.name)
        if layout.documents:
            sequences.in_documents(documents_of(rows))
        yield ColumnChunk(sequences, file, block, label, dict(zip(written, rows.spans[count:])), rows.markers)
        first += len(sequences)


def _rearrange(trained: Layout, file: TokenFile, inputs: Choice, label: Choice) -> Layout:
    """The layout of a file in which the user says where the model's inputs or its label are."""
    if (file.format, file.width) == (trained.format, trained.width):
        label = trained.label if label is None else label
    if inputs is None and file.format == trained.format:
        inputs = trained.inputs
    chosen = choose_layout(file.format, file.width, inputs, label, file.place())
    if (len(chosen.inputs), len(chosen.label)) != (len(trained.inputs), len(trained.label)):
        raise DataError(
            f"{file.name}: --inputs and --label must choose {count_of(len(trained.inputs), 'input')} and "
            f"{count_of(len(trained.label), 'label')}, as the model has"
        )
    return replace(trained, format=chosen.format, width=chosen.width, inputs=chosen.inputs, label=chosen.label)


def _fit_layout(layout: Layout, file: TokenFile, needs_gold: bool) -> Layout:
    layout = layout.in_format(file.format, file.name)
    fitted = layout.at_width(file.width)
    mismatch = f"{file.place()}: {count_of(file.width, 'column')}, but {layout.expectation()}"
    if fitted is None:
        raise DataError(mismatch)
    if needs_gold and not fitted.label:
        raise DataError(f"{mismatch}; the gold column is missing")
    return fitted


def _join_labels(parts: Sequence[Column]) -> Column:
    """One label for each combination of these columns that occurs."""
    if len(parts) == 1:
        return parts[0]
    codes = parts[0].codes
    for part in parts[1:]:
        pairs = codes.astype(np.int64) * len(part.types) + part.codes
        _, examples, codes = np.unique(pairs, return_index=True, return_inverse=True)
    labels = [join_label([part.types[part.codes[token]] for part in parts]) for token in examples]
    return Column(labels, codes.astype(np.int32))
