"""Telling annotated text from a file of tokens by its first bytes."""

import io
import os
import re
from collections import Counter
from typing import IO, cast

from gmcrf.data.tokenizers import tokenize
from gmcrf.io import crfsuite
from gmcrf.io.annotations import inline
from gmcrf.io.files import Source, name_of

HEAD_SIZE = 1 << 16

_JSON_OPENING = re.compile(r'\s*(\[\s*)?\{\s*"[^"\r\n]*" *: *["{\[\w-]')
_ROW_ENDING = re.compile(r'\s*[^\r\n]*[ \t][^\s"{}\[\],]+[ \t]*[\r\n]')  # no line of JSON ends in a bare cell


class _Rewound(io.BufferedIOBase):
    """A stream with its first bytes put back. It closes the stream only if it owns it."""

    def __init__(self, head: bytes, rest: IO[bytes], owned: bool) -> None:
        self.name = name_of(rest)
        self._head, self._rest, self._owned = io.BytesIO(head), rest, owned

    def read1(self, size: int = -1, /) -> bytes:
        return self._head.read(size) or _available(self._rest, size)

    def read(self, size: int | None = -1, /) -> bytes:
        head = self._head.read(size)
        return head + self._rest.read(-1 if size is None or size < 0 else size - len(head))

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._rest.fileno()

    def close(self) -> None:
        if self._owned:
            self._rest.close()
        super().close()


def sniff(source: Source, encoding: str = "utf-8") -> tuple[str | None, Source]:
    """The format, "json", "inline", "crfsuite" or None, and the source to read from instead. A pipe is read once."""
    if not isinstance(source, str | os.PathLike):
        head, source = _peek(source, owned=False)
    elif os.path.isdir(source):
        return "inline", source
    elif os.path.isfile(source):
        with open(source, "rb") as file:
            head = file.read(HEAD_SIZE)
    else:
        head, source = _peek(open(source, "rb"), owned=True)  # noqa: SIM115 (a named pipe opens only once)
    try:
        text = head.decode(encoding, "replace").removeprefix("\ufeff")
    except LookupError:  # the reader has the message for this
        return None, source
    if name_of(source).lower().endswith((".json", ".jsonl")) or (
        _JSON_OPENING.match(text) and not _ROW_ENDING.match(text)
    ):
        return "json", source
    if crfsuite.recognises(text):
        return "crfsuite", source
    return "inline" if _has_tags(text) and not _is_table(text) else None, source


def _peek(stream: IO[bytes], owned: bool) -> tuple[bytes, IO[bytes]]:
    head = _available(stream, HEAD_SIZE)
    return head, cast(IO[bytes], _Rewound(head, stream, owned))


def _available(stream: IO[bytes], size: int) -> bytes:
    return getattr(stream, "read1", stream.read)(size)


def _has_tags(text: str) -> bool:
    """Whether a name is opened and closed, other than by tags that could each be the token of a row."""
    names = {name for name in inline.closed_names(text) if f"<{name}>" in text}
    return bool(names) and any(
        text[tag.start() - 1 : tag.start()].strip("\r\n") or text[tag.end() : tag.end() + 1].strip()
        for tag in inline.tags_in(text, names)
    )


def _is_table(text: str) -> bool:
    """Whether nearly all lines have as many cells. Doubt goes to the table."""
    lines = [line.strip(" \t") for line in re.split(r"[\r\n]", text)]
    if "</" not in lines[-1]:  # it may have been cut short
        lines.pop()
    lines = [line for line in lines if line and not line.startswith(("# ", "-DOCSTART-"))]
    if not lines:
        return True
    rows = [re.split("[ \t]*\t[ \t]*" if "\t" in line else " +", line) for line in lines]
    width, count = Counter(map(len, rows)).most_common(1)[0]
    if count < 0.9 * len(rows):
        return False
    if width == 1:  # bare tokens, or a script without spaces
        untagged = re.sub("<[^<>]*>", " ", "\n".join(lines))
        return len(tokenize(untagged)) < 3 * len(rows)
    return len(rows) > 1 or "\t" in lines[0] or (width <= 3 and not inline.closed_names(" ".join(rows[0][1:])))
