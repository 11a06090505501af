"""Compressed files, which are known by the endings of their names."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from typing import IO

from gmcrf.errors import DataError

_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
ENDINGS = tuple(_MODULES)
_ARCHIVE = r"(?i)\.(zip|7z|rar|zstd?|lz4|t[gbx]z2?|tar(\.(gz|bz2|xz))?)\Z"
_OPENINGS = {
    b"\x1f\x8b\x08": ("gzip", ".gz"),
    b"BZh91AY&SY": ("bzip2", ".bz2"),
    b"\xfd7zXZ\0": ("xz", ".xz"),
    b"PK\x03\x04": ("zip", ""),
    b"\x28\xb5\x2f\xfd": ("zstd", ""),
}


def ending_of(path: str | os.PathLike[str]) -> str:
    """The ending that names a file's compression, in lower case, or "" if it has none."""
    ending = os.path.splitext(path)[1].lower()
    return ending if ending in _MODULES else ""


def plain_name(path: str | os.PathLike[str]) -> str:
    """The name by which a file's format is recognised: x.conllu for x.conllu.gz."""
    return os.path.splitext(path)[0] if ending_of(path) else os.fspath(path)


@contextmanager
def open_unpacked(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a file to read its bytes, unpacked if its name says that it is compressed."""
    name, ending = os.fspath(path), ending_of(path)
    with open(path, "rb") as file:
        if archive := re.search(_ARCHIVE, name):
            raise DataError(f"{name}: {archive[0]} files are not read; unpack it first")
        if not ending:
            yield file
            return
        import lzma
        import zlib

        try:
            with import_module(_MODULES[ending]).open(file, "rb") as unpacked:
                yield unpacked
        except EOFError:
            raise DataError(f"{name}: cannot unpack it: the file is cut short") from None
        except (OSError, lzma.LZMAError, zlib.error) as error:
            raise DataError(f"{name}: cannot unpack it: it is damaged, or is no {ending} file ({error})") from None


def packing(file: IO[bytes], path: str | os.PathLike[str]) -> AbstractContextManager[IO[bytes]]:
    """Wrap a file that is to have this name, so that what is written to it is compressed as the name says."""
    ending = ending_of(path)
    if ending == ".gz":
        import gzip

        # Without a name and a time in the header, the same text always gives the same file.
        return gzip.GzipFile("", "wb", 6, file, mtime=0)  # type: ignore[return-value]
    return import_module(_MODULES[ending]).open(file, "wb") if ending else nullcontext(file)


def check_not_packed(opening: bytes, name: str) -> None:
    """Refuse bytes that should be text, but start as a compressed file does."""
    tool, ending = next((kind for mark, kind in _OPENINGS.items() if opening.startswith(mark)), ("", ""))
    if tool:
        advice = f", or give its path under a name that ends in {ending}" * bool(ending)
        raise DataError(f"{name}: the file is compressed with {tool}; unpack it first{advice}")


def check_not_archive(path: str | os.PathLike[str], is_zip: bool = False) -> None:
    """Refuse an output's name that promises an archive, unless it ends in .zip and the output is one."""
    archive = re.search(_ARCHIVE, os.fspath(path))
    if archive and not (is_zip and archive[0].lower() == ".zip"):
        raise DataError(f"{os.fspath(path)}: {archive[0]} files are not written; to compress, use .gz, .bz2 or .xz")
