"""What the commands share."""

import json
import re
import sys
from collections.abc import Callable
from functools import reduce
from typing import IO, TYPE_CHECKING, Any

import click

from gmcrf.errors import CONTROLS, escape_controls
from gmcrf.io.formats import FORMATS

if TYPE_CHECKING:
    from gmcrf.io.files import Source

Command = Callable[..., None]


def together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Join options into one decorator."""
    return lambda command: reduce(lambda result, decorator: decorator(result), reversed(decorators), command)


encoding = click.option(
    "--encoding", default="utf-8", metavar="NAME", help="The files' text encoding.  [default: utf-8]"
)
threads = click.option("--threads", type=click.IntRange(1), metavar="N", help="[default: every core]")
file_format = click.option(
    "--format", metavar="NAME", help=f"{', '.join(sorted(FORMATS))}, or your module:Class.  [default: recognised]"
)
labels = click.option("--labels", metavar="A,B", help="In annotated text, keep only the spans with these labels.")
unknown = click.option("--unknown", metavar="MARK", help="The label that means unknown.  [default: ? among span tags]")
either = click.option("--either", metavar="SIGN", help="Joins allowed labels.  [default: | among span tags]")
trust_columns = click.option(
    "--trust-columns", is_flag=True, default=None, help="Take the columns as they are named, however odd they seem."
)
tag_names = click.option("--tag-names", metavar="A,B", help="The names of numbered tags in JSON, or a file of them.")
threshold = click.option(
    "--threshold",
    type=click.FloatRange(0, 1, max_open=True),
    metavar="P",
    help="Withhold spans or tags that are less probable.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
for_labelled_data = together(labels, unknown, either, tag_names, file_format, encoding, threads, as_json)


def given_encoding(encoding: str) -> dict[str, str]:
    """As a keyword, unless it is only the default, which must not override a page's declaration."""
    origin = click.get_current_context().get_parameter_source("encoding")
    return {} if origin is click.core.ParameterSource.DEFAULT else {"encoding": encoding}


def source(path: str) -> "Source":
    if path != "-":
        return path
    if sys.stdin is None:
        raise click.ClickException("standard input is closed; name a file to read")
    return sys.stdin.buffer


def standard_output() -> IO[bytes]:
    if sys.stdout is None:
        raise click.ClickException("standard output is closed")
    return sys.stdout.buffer


def write(data: bytes) -> None:
    stream = standard_output()
    stream.write(data)
    stream.flush()


def render(result: str | dict[str, Any]) -> str:
    """Lines of text, or one of JSON, with no raw control character."""
    if isinstance(result, str):
        return "".join(escape_controls(line) + "\n" for line in result.rstrip("\n").split("\n"))
    text = json.dumps(result, ensure_ascii=False, default=repr)
    return re.sub(CONTROLS, lambda control: f"\\u{ord(control[0]):04x}", text) + "\n"


def show(result: str | dict[str, Any]) -> None:
    """Print a command's result, as UTF-8 whatever the locale."""
    write(render(result).encode("utf-8", "backslashreplace"))
