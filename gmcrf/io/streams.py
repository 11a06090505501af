"""Looking at the start of a file or pipe, and handing all of it on to a reader."""

import io
import os
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

from gmcrf.io.files import Source, arrivals, name_of

BLANK = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"  # byte-order marks and spaces, in UTF-8 or UTF-16
HEAD_SIZE = 1 << 16


def is_folder(source: Source) -> bool:
    return isinstance(source, str | os.PathLike) and os.path.isdir(source)


def peek(source: Source) -> tuple[bytes, Source]:
    """Return a file's first bytes, which are blank only if they are all of it, and a source to read from its start.

    A pipe is opened once, and read no further than it must be. A folder has no bytes.
    """
    if is_folder(source):
        return b"", source
    unread, opening = arrivals(source), []
    for piece in unread:
        opening.append(piece)
        if piece.lstrip(BLANK):
            break
    is_file = isinstance(source, str | os.PathLike) and os.path.isfile(source)
    return b"".join(opening), source if is_file else stream_of(chain(opening, unread), name_of(source))


def peek_text(source: Source, encoding: str) -> tuple[str, Source]:
    """`peek` as text to recognise a format by. It may end within a line."""
    head, source = peek(source)
    try:
        return head[:HEAD_SIZE].decode(encoding, "replace").removeprefix("\ufeff"), source
    except LookupError:  # the reader has the message for this
        return "", source


def stream_of(pieces: Iterator[bytes], name: str) -> IO[bytes]:
    """Make a binary file that takes each piece only when it is needed."""
    return io.BufferedReader(_Pieces(pieces, name))


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes], name: str) -> None:
        self.name, self._pieces, self._rest = name, filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        piece = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(piece))
        buffer[:size], self._rest = piece[:size], piece[size:]
        return size
