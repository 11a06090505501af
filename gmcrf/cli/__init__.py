"""The command line. Results go to standard output, and progress and errors to standard error."""

import atexit
import gc
import os
import sys
import warnings
from typing import Any

import click

from gmcrf import __version__
from gmcrf.cli.apply import inspect, tag
from gmcrf.cli.calibration import calibrate
from gmcrf.cli.convert import convert
from gmcrf.cli.export import export
from gmcrf.cli.feed import feed
from gmcrf.cli.infer import infer
from gmcrf.cli.mistakes import errors, suspects
from gmcrf.cli.scoring import evaluate
from gmcrf.cli.selection import select
from gmcrf.cli.train import train
from gmcrf.display.console import log
from gmcrf.errors import OptionError, escape_controls


class Commands(click.Group):
    """Turns what a user can get wrong into a message of one line."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: log(f"Warning: {message}")
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(escape_controls(f"{place}{error.strerror or error}")) from None
        except OptionError as error:
            raise click.UsageError(str(error)) from None
        except (ValueError, NotImplementedError, ModuleNotFoundError) as error:
            raise click.ClickException(escape_controls(str(error))) from None
        except MemoryError:
            raise click.ClickException("out of memory") from None


@click.group(
    cls=Commands,
    commands=[train, tag, evaluate, errors, suspects, select, calibrate, convert, inspect, export, infer, feed],
)
@click.version_option(__version__, prog_name="gmcrf")
def commands() -> None:
    """Train and apply conditional random fields."""


def main() -> None:
    # gmcrf has its own threads; starting those of numpy's BLAS would only take time from them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)  # imports and readers make many objects and few cycles
    atexit.register(gc.freeze)  # nor is there any need to look for cycles on the way out
    if sys.stderr is None:  # it was closed, and click would print errors among the results
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    try:
        commands(sys.argv[1:], prog_name="gmcrf", help_option_names=["-h", "--help"])
    finally:
        _drop_unwritable_text()


def _drop_unwritable_text() -> None:
    """Python would try once more to write it at exit, and then change the exit status to 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
