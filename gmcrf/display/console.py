"""Progress and warnings. A stream that cannot take them must not cost the work that they describe."""

import sys
from contextlib import suppress
from typing import TextIO

from gmcrf.errors import escape_controls


def log(line: str) -> None:
    """Write a line to standard error, or nothing if that is closed, full or a broken pipe."""
    try_write(sys.stderr, escape_controls(line) + "\n")


def try_write(stream: TextIO | None, text: str) -> None:
    """Write text, if the stream can take it."""
    if stream is None:
        return
    is_of_process = stream is sys.__stderr__ or stream is sys.__stdout__
    with suppress(OSError, ValueError):
        if is_of_process and not stream.isatty():
            # Text that is left in the stream's buffer would fail again at exit, and change the exit status.
            stream.flush()
            with open(stream.fileno(), "w", encoding=stream.encoding, errors=stream.errors, closefd=False) as twin:
                twin.write(text)
        else:
            stream.write(text)


def is_terminal(stream: TextIO | None) -> bool:
    try:
        return stream is not None and stream.isatty()
    except (AttributeError, ValueError):  # a stand-in with only `write`, or a closed file
        return False
