"""Reading text in any encoding, block by block, and writing files safely."""

import codecs
import os
import select
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import IO, Any, NamedTuple, TypeAlias

from gmcrf._kernels import token_lines
from gmcrf.errors import DataError

FilePath: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = FilePath | IO[bytes]
Output: TypeAlias = FilePath | IO[bytes]
Write: TypeAlias = Callable[[bytes], Any]

BLOCK_SIZE = 1 << 19
_PACKED = {b"\x1f\x8b\x08": "gzip", b"PK\x03\x04": "zip", b"\xfd7zXZ\0": "xz", b"\x28\xb5\x2f\xfd": "zstd"}
_PACKED[b"BZh91AY&SY"] = "bzip2"

# Bad bytes become a lone surrogate, which UTF-8 then refuses at its exact place in the decoded text.
codecs.register_error("gmcrf.mark", lambda error: ("\udcff", error.end))


class Block(NamedTuple):
    text: bytes  # UTF-8, whatever the file's encoding
    line: int  # the number of its first line


def name_of(source: Source) -> str:
    """What messages call a file or stream."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else "<stream>"


def blocks(
    source: Source,
    encoding: str,
    cut: Callable[[bytearray, int], int],
    advice: str = "name the file's encoding with --encoding",
) -> Iterator[Block]:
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
                yield Block(text, line)
                line += token_lines.line_count(text)
    except UnicodeError:
        line += token_lines.line_count(bytes(pending))
        raise DataError(f"{name_of(source)}, line {line}: the text is not {encoding}; {advice}") from None
    if pending:
        yield Block(bytes(pending), line)


def _as_utf8(source: Source, encoding: str) -> Iterator[bytes]:
    """Everything up to the first bad byte, and then a UnicodeError."""
    try:
        "\n".encode(encoding)  # unlike a look-up, this refuses codecs that are not for text
    except LookupError:
        raise DataError(f"--encoding: {encoding!r} is not a known text encoding") from None
    at_start = True
    for text in codecs.iterdecode(arrivals(source), encoding, "gmcrf.mark"):
        if at_start:
            text, at_start = text.removeprefix("\ufeff"), False
        try:
            yield text.encode()
        except UnicodeEncodeError as error:
            yield text[: error.start].encode()
            raise


def arrivals(source: Source) -> Iterator[bytes]:
    """The bytes of a file, as soon as they are there."""
    with open(source, "rb") if isinstance(source, str | os.PathLike) else nullcontext(source) as stream:
        read = getattr(stream, "read1", stream.read)
        data, is_first = b"", True
        while piece := read(BLOCK_SIZE - len(data)):
            if isinstance(piece, str):
                raise DataError(f"{name_of(source)}: give a path, or a file opened in binary mode")
            for tool in (tool for mark, tool in _PACKED.items() if is_first and piece.startswith(mark)):
                raise DataError(f"{name_of(source)}: the file is compressed with {tool}; unpack it first")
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


def read_utf8(source: Source, encoding: str) -> bytes:
    """A whole file as UTF-8, without its byte-order mark."""
    return b"".join(block.text for block in blocks(source, encoding, lambda text, seen: 0))


def read_text(source: Source, encoding: str = "utf-8") -> str:
    """A small file, without its byte-order mark and with every line break as LF."""
    text = read_utf8(source, encoding)
    return b"".join(line + b"\n" * bool(end) for line, end in token_lines.each_line(text)).decode()


def check_writable(path: FilePath) -> None:
    """Fail now, rather than after the work, if `write_atomically` could not write here."""
    name, target = os.fspath(path), os.path.realpath(path)
    folder = os.path.dirname(target)
    if os.path.isdir(target):
        raise DataError(f"{name}: this is a folder; give the name of a file")
    if name.endswith(("/", os.sep)):
        raise DataError(f"{name}: this names a folder; give the name of a file")
    if not os.path.isdir(folder):
        raise DataError(f"{name}: the folder {folder} does not exist")
    if not _is_device(path) and not os.access(folder, os.W_OK | os.X_OK):
        raise DataError(f"{name}: the folder {folder} is not writable")


def is_among(path: FilePath, *sources: Source | None) -> bool:
    """Whether this is the very file of one of the sources, under any name."""
    for source in filter(None, sources):
        with suppress(OSError, AttributeError):  # no such file, or a stream in memory
            found = os.stat(source if isinstance(source, str | os.PathLike) else source.fileno())
            if stat.S_ISREG(found.st_mode) and os.path.samestat(found, os.stat(path)):
                return True
    return False


@contextmanager
def writer(output: Output, source: Source) -> Iterator[Write]:
    """For what is made of `source`. A stream gets each piece at once, and a path is replaced at the end."""
    if isinstance(output, str | os.PathLike):
        folder = os.path.join(os.path.realpath(source), "") if isinstance(source, str | os.PathLike) else ()
        if is_among(output, source) or (os.path.exists(output) and os.path.realpath(output).startswith(folder)):
            raise DataError(f"{name_of(output)}: the output would overwrite an input")
    with replacing(output) if isinstance(output, str | os.PathLike) else nullcontext(output) as stream:

        def write(data: bytes) -> None:
            stream.write(data)
            stream.flush()

        yield write


def write_atomically(path: FilePath, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


@contextmanager
def replacing(path: FilePath, sole_writer: bool = False) -> Iterator[IO[bytes]]:
    """Replace a file in one step. After a failure, the old file is whole and nothing else is left.

    A `sole_writer` always drafts under one name, so that it clears away the draft of a process that was killed.
    """
    check_writable(path)
    if _is_device(path):  # renaming would replace the device or pipe itself
        with open(path, "wb") as file:
            yield file
        return
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    temporary = os.path.join(folder, f".gmcrf-{name[-100:] if sole_writer else os.urandom(8).hex()}.tmp")
    try:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
        with open(temporary, "xb") as file:
            if os.path.exists(target):
                os.chmod(temporary, stat.S_IMODE(os.stat(target).st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno and error.filename in (None, temporary):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise


def _is_device(path: FilePath) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)
