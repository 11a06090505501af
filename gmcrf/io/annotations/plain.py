"""Plain text, by the file."""

from collections.abc import Iterator
from pathlib import Path

from gmcrf.data.tokenizers import Text
from gmcrf.io.files import Source, name_of, read_utf8
from gmcrf.io.streams import is_folder


def paths(source: Source) -> Iterator[str]:
    """A file's name, or those of the visible files under a folder, in order."""
    if not is_folder(source):
        yield name_of(source)
        return
    for path in sorted(map(str, Path(name_of(source)).glob("[!.]*"))):
        yield from paths(path)


def files(source: Source, encoding: str) -> Iterator[Text]:
    """A file, or each visible file under a folder. Line breaks stay as they are; a byte-order mark goes."""
    for file in paths(source) if is_folder(source) else [source]:
        yield Text(read_utf8(file, encoding).decode(), place=name_of(file))
