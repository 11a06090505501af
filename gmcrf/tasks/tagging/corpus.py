"""Reading the files of `gmcrf train` as one corpus, and its development data in the same way."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gmcrf.data.sequences import Sequences
from gmcrf.errors import DataError
from gmcrf.io.annotations.documents import chosen_labels
from gmcrf.io.columns.sense import require_two_labels
from gmcrf.io.files import Source, largest_of, name_of
from gmcrf.io.formats import DEFAULT, FORMATS, format_named
from gmcrf.io.formats.base import Examples, Format, ReadOptions
from gmcrf.io.formats.columns import TokenRows
from gmcrf.model.fit.streams import Files
from gmcrf.tasks.tagging.reading import choose_format


class _File(NamedTuple):
    format: Format
    source: Source


def read_data(
    sources: list[Source], dev: Source | None, name: str | None, options: ReadOptions, on_workers: bool
) -> tuple[bool, tuple[Any, ...]]:
    """Return whether the files hold attributes, and the arguments of `CRF.fit`. `name` is that of their format."""
    every = sources if dev is None else [*sources, dev]
    if (len(sources) > 1 or (on_workers and isinstance(sources[0], str))) and _may_be_rows(every, name, options):
        rows = format_named(name or DEFAULT)
        assert isinstance(rows, TokenRows)
        paths: list[Any] = sources
        return False, (Files(paths, **rows.keywords(options)), None, dev)

    files = [_File(*choose_format(source, name, options)) for source in every]
    training, largest = files[: len(sources)], files[largest_of(sources)]
    _check_files(files, largest, options)
    if largest.format.holds == "texts":
        X, y = _read_texts(training, options)
    else:
        X, y = _read_tokens(training, largest, options)
    held_out = () if dev is None else _read_like(files[-1], largest.format, X, options)
    return largest.format.holds == "attributes", (X, y, *held_out)


def _may_be_rows(sources: list[Source], name: str | None, options: ReadOptions) -> bool:
    """Whether `Files` can read them all. Workers may have files that this machine lacks, and a pipe is read once."""
    if options.labels or options.tag_names or not isinstance(format_named(name or DEFAULT), TokenRows):
        return False
    at_hand = [path for path in sources if isinstance(path, str) and (os.path.isfile(path) or os.path.isdir(path))]
    return all(isinstance(choose_format(path, name, options)[0], TokenRows) for path in at_hand)


def _check_files(files: list[_File], largest: _File, options: ReadOptions) -> None:
    """Refuse texts beside tokens, and an option that no file's format reads."""
    for file in files:
        if (file.format.holds == "texts") != (largest.format.holds == "texts"):
            texts, tokens = (file, largest) if file.format.holds == "texts" else (largest, file)
            raise DataError(
                f"{name_of(file.source)}: of the two files, one holds tokens and the other raw text; bring "
                f"{name_of(texts.source)} or {name_of(tokens.source)} into the other's format with gmcrf convert"
            )
    in_use: dict[str, Any] = {option: None for file in files for option in file.format.options}
    largest.format.check_options(largest.source, options._replace(**in_use))


def _read_texts(files: list[_File], options: ReadOptions) -> Examples:
    if len(files) == 1:
        return files[0].format.read(files[0].source, options)
    X, y = _join([_read_like(file, file.format, (), options) for file in files])
    if options.labels is not None:
        present = {str(span[2]) for spans in y for span in (*spans, *getattr(spans, "rejected", ()))}
        chosen_labels(options.labels, present, _names(files), "of those, the files have")
    return X, y


def _read_tokens(files: list[_File], largest: _File, options: ReadOptions) -> Examples:
    """The options choose the columns of the largest file, and those show the columns of the others."""
    X, y = largest.format.read(largest.source, options)
    if len(files) > 1:
        parts = [(X, y) if file is largest else _read_like(file, largest.format, X, options) for file in files]
        batches = [batch for batch, _ in parts if isinstance(batch, Sequences) and batch.layout is not None]
        if isinstance(X, Sequences) and X.layout is not None:
            layout = replace(X.layout, spaces=any(batch.layout.spaces for batch in batches))
            for batch in batches:
                batch.layout = layout
        X, y = _join(parts)
    if isinstance(largest.format, TokenRows) and options.layout is None and not options.trust_columns:
        require_two_labels(y, _names(files))
    return X, y


def _read_like(file: _File, trained: Format, X: Sequence[Any], options: ReadOptions) -> Examples:
    """Read a further file, beside one of the format `trained` that gave `X`."""
    format = file.format
    if format.holds == "texts":  # it need not have every label
        wanted = [] if options.labels is None else options.labels.split(",")
        return format.read(file.source, options._replace(classes=[label.strip() for label in wanted]))
    if isinstance(X, Sequences) and X.layout is not None:
        options = options._replace(layout=X.layout, inputs=None, label=None)
    # Attributes and users' own formats can pass for columns, and columns for attributes.
    is_mistaken = format.holds != trained.holds or (format is format_named(DEFAULT) and trained.name not in FORMATS)
    return (trained if is_mistaken else format).read(file.source, options)


def _join(parts: list[Examples]) -> Examples:
    return [one for X, _ in parts for one in X], [answer for _, y in parts for answer in y]


def _names(files: list[_File]) -> str:
    return ", ".join(name_of(file.source) for file in files)[:200]
