"""Labelled files to packed columns, and files to tag to a stream of chunks."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gmcrf._kernels import packing
from gmcrf.checks import check_value, one_of
from gmcrf.data.arrays import Offsets
from gmcrf.data.sequences import Column, Columns
from gmcrf.errors import DataError, DataWarning, warn
from gmcrf.io.columns import conllu, word_tags
from gmcrf.io.columns.chunk import Cells, Reader, Whole, document_bounds, map_column, sentence_runs
from gmcrf.io.columns.dialect import Dialect
from gmcrf.io.columns.layout import Choice, Layout, choice_items, chosen_columns, count_of, join_label
from gmcrf.io.columns.matching import LabelledRows, for_file, match_layout, rearrange, require_disjoint
from gmcrf.io.columns.misfits import check_columns, common_values
from gmcrf.io.columns.opening import Opening
from gmcrf.io.columns.partial import with_partial_labels
from gmcrf.io.columns.sense import Survey, require_two_labels
from gmcrf.io.columns.table_file import TableFile
from gmcrf.io.columns.token_file import ColumnFile, ConlluFile
from gmcrf.io.columns.write_back import ColumnChunk
from gmcrf.io.files import Source, name_of

FORMATS = ("columns", "conllu", "csv", "word-tag")
LONGEST_SENTENCE = 500  # tokens; a longer table that is one sequence has probably lost its boundaries


@dataclass(frozen=True)
class Corpus:
    """A labelled file. Document d holds sequences `documents[d]` up to `documents[d + 1]`."""

    inputs: Columns
    labels: Column
    layout: Layout
    documents: Offsets


def read(source: Source, *, like: Columns | Layout | None = None, **options: Any) -> tuple[Columns, list[list[Any]]]:
    """`read_corpus` as `X` and `y`. The keywords are those of `gmcrf.read`."""
    corpus = read_corpus(source, like if isinstance(like, Layout | None) else like.layout, **options)
    corpus.inputs.layout = corpus.layout
    return corpus.inputs, packing.take_nested(*corpus.labels, corpus.inputs.offsets)


def read_corpus(
    source: Source,
    layout: Layout | None = None,
    *,
    format: str | None = None,
    inputs: Choice = None,
    label: Choice = None,
    documents: bool = False,
    unknown: str | None = None,
    either: str | None = None,
    trust_columns: bool = False,
    encoding: str = "utf-8",
) -> Corpus:
    """Read a whole labelled file, with the layout of a training file or with one of its own."""
    trained, chosen = layout, choice_items(inputs, ",") + choice_items(label, "+")
    if trust_columns and inputs is None:
        chosen = [name for name in chosen if not name.lstrip("-").isdecimal()]
    # A file for a trained layout is opened as the training file was, whatever had to be trusted there.
    known = None if chosen else trained
    file = open_reader(Opening(source, encoding, eager=False), format, known, chosen, trust_columns and not known)
    if not file.first_line:
        raise DataError(f"{file.name}: the file has no tokens")
    if trained is None:
        layout, cells = _read_first(file, inputs, label, trust_columns)
    else:
        is_chosen = inputs is not None or label is not None
        layout = rearrange(trained, file, inputs, label) if is_chosen else match_layout(trained, file, needs_gold=True)
        cells = _read_cells(file, layout.inputs + layout.label)

    columns = _without_prefix(cells.columns[: len(layout.inputs)], layout)
    gold = [map_column(lambda text: text.strip() or text, column) for column in cells.columns[len(layout.inputs) :]]
    _check_cells(file, layout, cells)
    if file.format == "conllu" and [file.names[column] for column in layout.label] == ["UPOS"]:
        unknown = unknown or conllu.BLANK  # every word has a part of speech
    labels = _join_labels(gold)
    if trained is None:
        layout = replace(layout, common_values=tuple(map(common_values, [*columns, labels])))
    elif not trust_columns:
        check_columns(trained, [*columns, labels], file.name)
    spaces = any(" " in "".join(column.types) for column in columns)
    layout = replace(layout, spaces=spaces, documents=layout.documents or documents)
    batch = Columns(columns, cells.offsets, file.name, cells.lines)
    bounds = np.array(sorted({0, *cells.documents, len(batch)}), np.int64)
    batch.document_lines = batch.lines[batch.offsets[bounds[:-1]]]
    if layout.documents:
        if trained is None and not cells.documents and len(batch) > 1:
            warn(f"{file.name}: no -DOCSTART- or newdoc line says where its documents begin", DataWarning)
        batch.in_documents(document_bounds(cells.offsets, cells.lines, cells.documents))
    else:
        batch.runs = sentence_runs(cells)
    return Corpus(batch, with_partial_labels(labels, unknown, either, file.name), layout, bounds)


def read_several(paths: Sequence[Source], options: dict[str, Any]) -> Iterator[tuple[Columns, list[list[Any]]]]:
    """Read the files of one corpus in turn, with the options of `read`. The largest shows the columns of all."""
    sizes = [os.path.getsize(p) if isinstance(p, str | os.PathLike) and os.path.isfile(p) else 0 for p in paths]
    largest = sizes.index(max(sizes))
    X, y = read(paths[largest], **options)
    layout, others = X.layout, options | {"like": X.layout, "inputs": None, "label": None}
    labels = []
    for number, path in enumerate(paths):
        batch, gold = (X, y) if number == largest else read(path, **others)
        batch.layout = replace(layout, spaces=batch.layout.spaces)
        labels += gold
        yield batch, gold
    if options.get("like") is None and not options.get("trust_columns"):
        require_two_labels(labels, ", ".join(map(name_of, paths))[:200])


def chunks(
    source: Source, layout: Layout, encoding: str = "utf-8", format: str | None = None, context: bool = False
) -> Iterator[ColumnChunk]:
    """Stream a file to tag, with or without its gold. A chunk may hold text but no sequence.

    With `context`, the sentences of a marked document stay in one chunk.
    """
    file = open_reader(Opening(source, encoding, eager=True), format, layout)
    inputs = (0,) * len(layout.inputs)  # a file without tokens suits every model
    label: tuple[int, ...] = ()
    if file.first_line:
        matched = match_layout(layout, file, needs_gold=False)
        inputs, label = matched.inputs, matched.label
    first, labelled = 0, LabelledRows(layout, file, inputs, label)
    whole: Whole = "documents" if layout.documents else "marked documents" if context else "sentences"
    follows_marker = False
    for stretch in file.stretches(inputs, label, whole):
        cells = stretch.cells
        sequences = Columns(_without_prefix(cells.columns, layout), cells.offsets, file.name, cells.lines, first)
        if not first and sequences.size:
            check_columns(layout, sequences.columns, file.name)
        if layout.documents:
            sequences.in_documents(document_bounds(cells.offsets, cells.lines, cells.documents))
        elif context:
            sequences.runs = sentence_runs(cells, follows_marker)
            follows_marker |= bool(cells.documents)
        yield ColumnChunk(sequences, file, stretch, labelled)
        first += len(sequences)


def open_reader(
    opening: Opening, format: str | None, layout: Layout | None, chosen: Sequence[str] = (), trusted: bool = False
) -> Reader:
    """The reader of the format that is named, or else of the one that the file's opening shows."""
    if format is not None:
        check_value("format", format, one_of(FORMATS))
    lines = [line.text for line in opening.lines]
    if format == "conllu" or (format is None and lines and conllu.recognises(opening.suffixes, lines)):
        return ConlluFile(opening)
    if format == "word-tag":
        return word_tags.WordTagFile(opening, layout)
    dialect = Dialect(opening, format, layout, chosen, trusted)
    if format is None and not dialect.names and word_tags.recognises(opening, layout):
        return word_tags.WordTagFile(opening, layout)
    if dialect.is_csv or dialect.names or dialect.ids.sentences or dialect.counts_sentences():
        return TableFile(opening, dialect)
    return ColumnFile(opening, dialect)


def _read_first(file: Reader, inputs: Choice, label: Choice, trusted: bool) -> tuple[Layout, Cells]:
    """Choose the columns of a training file, and read its inputs and then its label."""
    read = chosen_columns(inputs, ",", file.width, file.names, f"{file.place()}: --inputs")
    gold = chosen_columns(label, "+", file.width, file.names, f"{file.place()}: --label")
    if file.format == "conllu":
        read = read or chosen_columns("FORM", ",", file.width, file.names, f"{file.place()}: --inputs")
        gold = gold or (file.names.index("UPOS") if "UPOS" in file.names else file.width - 1,)
        require_disjoint(read, gold, file)
        cells = _read_cells(file, read + gold)
        if not trusted and (numbers := {"ID", "HEAD"} & {file.names[read[0]]}):
            raise DataError(
                f"{file.name}: the first input should be the words, but {min(numbers)} numbers the tokens; "
                "give --inputs FORM; or to go on as it is, --trust-columns"
            )
    else:
        # Columns that nobody wants are judged by the opening rows alone.
        content = [column for column in range(file.width) if column not in file.ids] or range(file.width)
        wanted = sorted({*read, *gold, *(() if read and gold else content)})
        cells = _read_cells(file, wanted)
        columns = dict(zip(wanted, cells.columns))
        rows = file.rows or [[""] * file.width]
        survey = Survey(file, [columns.get(c) or Column(*packing.field(rows, c, str)) for c in range(file.width)])
        read, gold = survey.choose(read, gold, trusted)
        cells = cells._replace(columns=[columns[column] for column in read + gold])
        if file.is_table and len(cells.offsets) == 2 and len(cells.lines) > LONGEST_SENTENCE:
            warn(
                f"{file.name}: its {len(cells.lines):,} tokens are one sequence; to divide them, put empty rows "
                "between sentences, or number those in a column with the header sentence",
                DataWarning,
            )
    layout = for_file(Layout(file.format, file.width, read, gold), file, read, gold)
    return replace(layout, prefix="" if trusted else _language_prefix(cells.columns[0], file.name)), cells


def _read_cells(file: Reader, columns: Sequence[int]) -> Cells:
    cells = file.read(columns)
    if not len(cells.lines):
        raise DataError(f"{file.name}: the file has no tokens")
    return cells


def _check_cells(file: Reader, layout: Layout, cells: Cells) -> None:
    """Refuse a file without gold, or a row without it, and warn of empty tokens."""
    words, gold = cells.columns[0], cells.columns[len(layout.inputs) :]
    if file.format == "conllu" and all(column.types == [conllu.BLANK] for column in gold):
        names = "+".join(file.names[column] for column in layout.label)
        raise DataError(f"{file.name}: the file has no gold labels: {names} is {conllu.BLANK!r} throughout")
    for column in gold:
        if empty := [code for code, text in enumerate(column.types) if not text.strip(" ")]:
            lines = cells.lines[np.isin(column.codes, empty)]
            raise DataError(
                f"{file.name}, line {lines[0]}: the label is empty, as in {count_of(len(lines), 'row')} in all; "
                "write O for a token outside every span, or ? for a span tag that is unknown"
            )
    if "" in words.types:
        lines = cells.lines[words.codes == words.types.index("")]
        warn(
            f"{file.name}, line {lines[0]}: the token is empty, as in {count_of(len(lines), 'row')} in all", DataWarning
        )


def _language_prefix(words: Column, source: str) -> str:
    """The code of a language, such as `en:`, that WikiANN puts before every word."""
    match = re.match(r"[a-z]{2,3}(-[a-z]+)*:", words.types[0])
    if not match or len(words.types) < 3 or not all(word.startswith(match[0]) for word in words.types):
        return ""
    warn(f"{source}: every word starts with {match[0]!r}, which is left out", DataWarning)
    return match[0]


def _without_prefix(inputs: list[Column], layout: Layout) -> list[Column]:
    if not layout.prefix:
        return inputs
    return [map_column(lambda word: word.removeprefix(layout.prefix), inputs[0]), *inputs[1:]]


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
