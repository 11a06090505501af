"""Reading a pool more than once, and reading the files whose inputs are excluded from it."""

import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from gmcrf.errors import DataError
from gmcrf.io.files import BLOCK_SIZE, Source, arrivals, name_of
from gmcrf.io.formats import DEFAULT, format_named, sniff
from gmcrf.io.formats.base import Format, ReadOptions
from gmcrf.io.streams import peek_text, stream_of
from gmcrf.model.crf import CRF
from gmcrf.tasks.tagging.reading import options_for


@contextmanager
def rereadable(source: Source) -> Iterator[Callable[[], Source]]:
    """Give a function that returns the source from its start. A pipe is copied to a temporary file for that."""
    if isinstance(source, str | os.PathLike) and (os.path.isfile(source) or os.path.isdir(source)):
        yield lambda: source
        return
    with tempfile.TemporaryFile() as copy:
        copy.writelines(arrivals(source))

        def reopen() -> Source:
            copy.seek(0)
            return stream_of(iter(partial(copy.read, BLOCK_SIZE), b""), name_of(source))

        yield reopen


def excluded_inputs(model: CRF, source: Source, pool_format: Format, options: ReadOptions) -> Iterator[Sequence[Any]]:
    """Read the inputs of a file in any format, a chunk at a time.

    Prose can pass for columns, and columns for prose. So a file that no format recognises is read in both ways: the
    wrong way gives inputs that the pool does not have, whereas a wrong guess would exclude nothing.
    """
    with rereadable(source) as reopen:

        def read(format: Format) -> Iterator[Sequence[Any]]:
            return (chunk.inputs for chunk in format.chunks(reopen(), options_for(model, format, options)))

        format, _ = sniff(reopen(), options.encoding)
        if format is not format_named(DEFAULT):
            yield from read(format)
            return
        may_be_prose = pool_format.holds == "texts"
        try:
            yield from read(format if may_be_prose else pool_format)
        except DataError:
            if _has_rows(peek_text(reopen(), options.encoding)[0]):  # so the fault is real
                raise
            may_be_prose = True
        if may_be_prose:
            yield from read(format_named("plain"))


def _has_rows(head: str) -> bool:
    """Whether a file has empty lines, and nearly all the others have the same number of fields."""
    widths = Counter(len(line.split()) for line in head.splitlines() if not line.startswith(("#", "-DOCSTART-")))
    return bool(widths.pop(0, 0)) and max(widths.values(), default=0) >= 0.8 * widths.total()
