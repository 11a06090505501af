"""Hands a file whose opening has been read on to another reader."""

import io
from collections.abc import Iterator
from typing import IO, cast


def stream_of(pieces: Iterator[bytes], name: str) -> IO[bytes]:
    """A source for `files.arrivals`, which takes each piece only when it is needed."""
    return cast(IO[bytes], _Pieces(pieces, name))


class _Pieces(io.BufferedIOBase):
    def __init__(self, pieces: Iterator[bytes], name: str) -> None:
        self.name, self._pieces = name, pieces

    def read1(self, size: int = -1, /) -> bytes:
        return next(filter(None, self._pieces), b"")
