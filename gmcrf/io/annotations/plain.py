"""Plain text, by the file."""

import os
from collections.abc import Iterator
from pathlib import Path

from gmcrf.data.tokenizers import Text
from gmcrf.io.files import Source, name_of, read_utf8


def files(source: Source, encoding: str) -> Iterator[Text]:
    """A file, or each visible file under a folder. Line breaks stay as they are; a byte-order mark goes."""
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        for path in sorted(Path(source).iterdir()):
            if not path.name.startswith("."):
                yield from files(path, encoding)
    else:
        text = read_utf8(source, encoding)
        yield Text(text.decode(), place=name_of(source))
