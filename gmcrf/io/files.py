"""Reading text in any encoding, block by block."""

import codecs
import os
import select
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any, NamedTuple, TypeAlias

from gmcrf._kernels import token_lines
from gmcrf.errors import DataError
from gmcrf.io.compression import check_not_packed, open_unpacked

FilePath: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = FilePath | IO[bytes]
Output: TypeAlias = FilePath | IO[bytes]
Write: TypeAlias = Callable[[bytes], Any]

ENCODING_ADVICE = "name the file's encoding with --encoding"
BLOCK_SIZE = 1 << 19

# Bad bytes become a lone surrogate, which UTF-8 then refuses at its exact place in the decoded text.
codecs.register_error("gmcrf.mark", lambda error: ("\udcff", error.end))


class TextBlock(NamedTuple):
    text: bytes  # UTF-8, whatever the file's encoding
    line: int  # the number of its first line


def name_of(source: Source) -> str:
    """What messages call a file or stream."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else "<stream>"


def blocks(
    source: Source, encoding: str, cut: Callable[[bytearray, int], int], advice: str = ENCODING_ADVICE
) -> Iterator[TextBlock]:
    """A file in blocks, without its byte-order mark.

    `cut(text, seen)` gives the last place in `text` where a block may end, or 0; it has already seen the
    first `seen` bytes.
    """
    pending, line = bytearray(), 1
    try:
        for piece in _as_utf8(source, encoding):
            pending += piece
            if end := cut(pending, len(pending) - len(piece)):
                text = bytes(memoryview(pending)[:end])
                del pending[:end]
                yield TextBlock(text, line)
                line += token_lines.line_count(text)
    except UnicodeError:
        line += token_lines.line_count(bytes(pending))
        raise DataError(f"{name_of(source)}, line {line}: the text is not {encoding}; {advice}") from None
    if pending:
        yield TextBlock(bytes(pending), line)


def check_encoding(encoding: str) -> None:
    try:
        "\n".encode(encoding)  # unlike a look-up, this refuses codecs that are not for text
    except LookupError:
        raise DataError(f"--encoding: {encoding!r} is not a known text encoding") from None


def _as_utf8(source: Source, encoding: str) -> Iterator[bytes]:
    """Everything up to the first bad byte, and then a UnicodeError."""
    check_encoding(encoding)
    at_start = True
    for text in codecs.iterdecode(arrivals(source), encoding, "gmcrf.mark"):
        if at_start:
            text, at_start = text.removeprefix("\ufeff"), False
        try:
            yield text.encode()
        except UnicodeEncodeError as error:
            yield text[: error.start].encode()
            raise


def open_source(source: Source) -> AbstractContextManager[IO[bytes]]:
    """Open a path, and unpack it if its name says so. A stream is read as it is, and stays open."""
    return open_unpacked(source) if isinstance(source, str | os.PathLike) else nullcontext(source)


def arrivals(source: Source) -> Iterator[bytes]:
    """The bytes of a file, as soon as they are there."""
    with open_source(source) as stream:
        read = getattr(stream, "read1", stream.read)
        data, is_first = b"", True
        while piece := read(BLOCK_SIZE - len(data)):
            if isinstance(piece, str):
                raise DataError(f"{name_of(source)}: give a path, or a file opened in binary mode")
            if is_first:
                check_not_packed(piece, name_of(source))
            data, is_first = data + piece, False
            # A pipe gives 64 KB at most, and fuller blocks are cheaper to tag.
            if len(data) >= BLOCK_SIZE or not _has_more(stream):
                yield data
                data = b""
        yield data


def _has_more(stream: IO[bytes]) -> bool:
    try:
        return bool(select.select([stream], [], [], 0.0005)[0])
    except (OSError, TypeError, ValueError):  # a stream in memory, or Windows
        return False


def read_bytes(source: Source) -> bytes:
    """A whole file, unpacked but not decoded."""
    with open_source(source) as stream:
        return stream.read()


def read_utf8(source: Source, encoding: str) -> bytes:
    """A whole file as UTF-8, without its byte-order mark."""
    return b"".join(block.text for block in blocks(source, encoding, lambda text, seen: 0))


def read_text(source: Source, encoding: str = "utf-8") -> str:
    """A small file, without its byte-order mark and with every line break as LF."""
    text = read_utf8(source, encoding)
    return b"".join(line + b"\n" * bool(end) for line, end in token_lines.each_line(text)).decode()
