"""The exceptions and warnings that gmcrf raises on purpose."""

import re
import sys
import warnings

# What a terminal acts on, and the marks that reorder the text after them.
CONTROLS = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"


def escape_controls(text: str) -> str:
    """The text with its control characters spelt as escapes, such as \\x1b."""
    return re.sub(CONTROLS, lambda control: ascii(control[0])[1:-1], text)


class _QuotesInput(Exception):
    """Its message may quote a user's file, and is safe to print."""

    def __str__(self) -> str:
        return escape_controls(super().__str__())


class DataError(_QuotesInput, ValueError):
    """Input that cannot be used. The message gives the place and the cause."""


class OptionError(_QuotesInput, ValueError):
    """Options that do not go together, or with the model or the file."""


class ModelFileError(_QuotesInput, ValueError):
    """A model file that cannot be opened: damaged, of a newer format, or short of a user's function."""


class NotFittedError(ValueError, AttributeError):
    """A model was used before `fit`."""


class ConvergenceWarning(UserWarning):
    """Training stopped before it reached the optimum, or inference neither converged nor came close to its bound."""


class DataWarning(_QuotesInput, UserWarning):
    """Input that was usable, but probably not as its author meant."""


def warn(message: str | Warning, category: type[Warning]) -> None:
    """Warn at the line that called into gmcrf, however deep this call is."""
    frame, level, inner = sys._getframe(), 1, ("gmcrf", "functools", "contextlib")
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in inner:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
