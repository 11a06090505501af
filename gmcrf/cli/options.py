"""What the commands share."""

import json
import sys
from typing import Any

import click

encoding = click.option(
    "--encoding", default="utf-8", metavar="NAME", help="The files' text encoding.  [default: utf-8]"
)
threads = click.option("--threads", type=click.IntRange(1), metavar="N", help="[default: every core]")
file_format = click.option(
    "--format",
    "format",
    type=click.Choice(["columns", "crfsuite", "json", "inline", "plain"]),
    help="[default: recognised from the file]",
)
labels = click.option("--labels", metavar="A,B", help="In annotated text, keep only the spans with these labels.")
unknown = click.option("--unknown", metavar="MARK", help="The label that means unknown.  [default: ? among span tags]")
either = click.option("--either", metavar="SIGN", help="Joins allowed labels.  [default: | among span tags]")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def refuse(context: str, **given: Any) -> None:
    for name, value in given.items():
        if value:
            raise click.UsageError(f"--{name.replace('_', '-')} does not apply to {context}")


def given_encoding(encoding: str) -> dict[str, str]:
    """As a keyword, unless it is only the default, which must not override a page's declaration."""
    origin = click.get_current_context().get_parameter_source("encoding")
    return {} if origin is click.core.ParameterSource.DEFAULT else {"encoding": encoding}


def source(path: str) -> Any:
    return sys.stdin.buffer if path == "-" else path


def output(path: str | None) -> Any:
    return sys.stdout.buffer if path in (None, "-") else path


def write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def show(result: str | dict[str, Any]) -> None:
    """Always as UTF-8, whatever the locale."""
    text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=repr)
    write(text.rstrip("\n").encode("utf-8", "backslashreplace") + b"\n")
