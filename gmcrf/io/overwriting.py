"""Which existing files a command may replace: empty ones and those of the kind that it writes, but never an input."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from gmcrf.errors import DataError
from gmcrf.io.compression import check_not_archive, open_unpacked
from gmcrf.io.files import FilePath, Source
from gmcrf.io.writing import check_not_input, check_writable

HEAD_SIZE = 1 << 13


class FileKind(NamedTuple):
    """A kind of file that a command writes."""

    name: str  # as in "the file is not ..."
    recognises: Callable[[FilePath], bool]
    is_binary: bool = False


def check_output(path: FilePath, kind: FileKind, *inputs: Source | None) -> None:
    """Fail unless a file of this kind can be written here, and destroys nothing else."""
    if kind.is_binary:  # no reader takes it from a folder, so it may be kept beside the data
        inputs = tuple(source for source in inputs if not (isinstance(source, str) and os.path.isdir(source)))
    check_not_input(path, *inputs)
    check_writable(path)
    check_not_archive(path, is_zip=kind.is_binary)
    if has_content(path) and not kind.recognises(path):
        raise DataError(
            f"{os.fspath(path)}: the output would overwrite a file that is not {kind.name}; "
            "name another file, or remove this one first"
        )


def has_content(path: FilePath) -> bool:
    """Whether this is a regular file with more in it than a line break."""
    return head_of(path) not in (b"", b"\n", b"\r\n")


def head_of(source: Source, size: int = HEAD_SIZE) -> bytes:
    """The first bytes of a file, unpacked, or of a stream. It is empty if they cannot be read without using them up."""
    if not isinstance(source, str | os.PathLike):
        return source.peek(size)[:size] if hasattr(source, "peek") else b""
    if not os.path.isfile(source):
        return b""
    with suppress(DataError), open_unpacked(source) as file:
        return file.read(size)
    with open(source, "rb") as file:  # it is not what its name says, and still must not be lost
        return file.read(size)


def _starts_with(pattern: bytes) -> Callable[[FilePath], bool]:
    return lambda path: re.match(pattern, head_of(path), re.DOTALL) is not None


# Only the opening counts, so that a damaged file can be made again.
_ZIP_ENTRY = rb"PK\x03\x04.{26}"  # the first member's name follows
_XML_PROLOG = rb"(?:\xef\xbb\xbf)?(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>]*>)*+"

MODEL = FileKind(
    "a model", _starts_with(_ZIP_ENTRY + rb"model\.json|lCRF.{4}FOMC"), is_binary=True
)  # ours or CRFsuite's
ONNX = FileKind("an ONNX model of gmcrf's", _starts_with(rb"\x08.\x12\x05gmcrf"), is_binary=True)  # version, producer
CHECKPOINT = FileKind("a checkpoint", _starts_with(_ZIP_ENTRY + rb"gmcrf_checkpoint"), is_binary=True)
FEED = FileKind("a feed", _starts_with(_XML_PROLOG + rb"<(?:rss|feed|rdf:RDF)[\s>]"))
REPORT = FileKind("a report of gmcrf's", _starts_with(rb"<!doctype html>.*Point at a node for its tag and label\."))
