"""Files of trees. An empty one is an error to learn from or to score, and is passed on when tagged."""

import io
import os
from itertools import chain
from typing import Any

from gmcrf.errors import DataError
from gmcrf.io.files import Source, Write, arrivals, name_of
from gmcrf.io.streams import stream_of

BLANK = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"  # byte-order marks and spaces, in UTF-8 or UTF-16


def held(source: Source) -> tuple[bytes | None, Source]:
    """(its bytes, or None for a folder; a source that can still be read from its start)."""
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        return None, source
    data = b"".join(arrivals(source))
    again: Any = io.BytesIO(data)
    again.name = name_of(source)
    return data, again


def with_trees(source: Source) -> Source:
    data, source = held(source)
    if data is not None and not data.lstrip(BLANK):
        raise DataError(f"{name_of(source)}: the file has no trees")
    return source


def unless_empty(source: Source, write: Write) -> Source | None:
    """The file, of which only the opening has been read; or None if it was empty, and has been written."""
    unread, opening = arrivals(source), []
    for piece in unread:
        opening.append(piece)
        if piece.lstrip(BLANK):
            return stream_of(chain(opening, unread), name_of(source))
    write(b"".join(opening))
    return None


def to_tag(source: Source, write: Write) -> Source | None:
    """The same for a file that is read whole, or a folder."""
    data, source = held(source)
    if data is None or unless_empty(io.BytesIO(data), write):
        return source
    return None
