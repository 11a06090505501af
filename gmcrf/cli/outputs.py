"""Where the commands write: to a file that is checked before the work, or to standard output for `-`."""

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from gmcrf.cli import options
from gmcrf.display.console import is_terminal, log
from gmcrf.errors import DataError
from gmcrf.io.overwriting import MODEL, Kind, check_output, has_content
from gmcrf.io.writing import unused_name, write_atomically

if TYPE_CHECKING:
    from gmcrf.model.crf import CRF


def is_standard(path: str) -> bool:
    return path in ("-", "/dev/stdout")


def check(path: str, kind: Kind, *inputs: str | None) -> None:
    """Fail unless a file of this kind can be written here. An input `-` is standard input."""
    if not is_standard(path):
        check_output(path, kind, *map(options.source, filter(None, inputs)))
        return
    options.standard_output()
    if kind.is_binary and is_terminal(sys.stdout):
        raise click.UsageError(f"{kind.name} is not written to a terminal; name a file with -o, or redirect the output")


def are_same(first: str, second: str) -> bool:
    """Whether two outputs of one command would end up in one place."""
    if is_standard(first) or is_standard(second):
        return is_standard(first) and is_standard(second)
    return os.path.realpath(first) == os.path.realpath(second) != os.devnull


def write(path: str, data: bytes) -> None:
    if is_standard(path):
        options.write(data)
    else:
        write_atomically(path, data)


def failure_of(model: "CRF") -> str | None:
    """Why training gave no finished model: "interrupted", "diverged", "stalled" or "empty". None if it gave one."""
    stop = model.report_["stop"]
    is_stuck = stop == "stalled" and model.objective_ >= model.history_[0]["objective"]
    if stop in ("interrupted", "diverged") or is_stuck:
        return stop
    has_choice = any(len(layer.classes) > 1 for layer in model.fitted_.structure.layers)
    return "empty" if has_choice and not model.report_["active"] else None


def save_model(model: "CRF", path: str) -> str:
    """Save a model that was just trained, and return where: beside `path`, if the file there must be kept."""
    if not is_standard(path) and has_content(path):
        failure = failure_of(model)
        if failure or not _is_replaceable(path):
            kept, path = path, unused_name(path, failure or "new")
            log(f"{kept} is left as it was; the {failure or 'new'} model goes to {path}")
    write(path, model.to_bytes())
    return path


def _is_replaceable(path: str) -> bool:
    """Whether it still is: hours may have passed since the check."""
    try:
        check_output(path, MODEL)
    except DataError:
        return False
    return True


def finish_training(model: "CRF", path: str, summary: str | dict[str, Any]) -> None:
    """Print the summary of a model that is saved at `path`, and exit with an error if its training failed."""
    if is_standard(path):
        log(options.render(summary).rstrip())
    else:
        try:
            options.show(summary)
        except (OSError, click.ClickException):
            log(f"Warning: the summary could not be written, but the model is saved as {path}")
    failure = failure_of(model)
    if failure == "empty":
        log("Error: every weight is 0, so the model has learnt nothing; if --c1 is set, lower it")
    if failure:
        raise SystemExit(130 if failure == "interrupted" else 1)
