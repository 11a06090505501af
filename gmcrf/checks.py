"""Checking the values of settings, with one form of message."""

import math
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any, NamedTuple


class Rule(NamedTuple):
    """What a setting must be, as a test and in words."""

    holds: Callable[[Any], bool]
    wanted: str


def integer(least: int) -> Rule:
    return Rule(lambda value: isinstance(value, Integral) and int(value) >= least, f"an integer of at least {least}")


def number(least: float, below: float = math.inf) -> Rule:
    wanted = f"a number of at least {least}" if below == math.inf else f"a number from {least} to below {below}"

    def holds(value: Any) -> bool:
        return isinstance(value, Real) and float(value) >= least and (below == math.inf or float(value) < below)

    return Rule(holds, wanted)


def above(low: float, most: float = 1e30) -> Rule:
    """A number above `low` that float32 can compute with."""
    return Rule(lambda value: isinstance(value, Real) and low < float(value) < most, f"a number above {low}")


COUNT = integer(1)
FLAG = Rule(lambda value: value in (True, False), "True or False")


def one_of(choices: Iterable[str]) -> Rule:
    names = list(choices)
    return Rule(lambda value: value in names, f"one of {', '.join(names)}")


def instance_of(kinds: Any, wanted: str) -> Rule:
    return Rule(lambda value: isinstance(value, kinds), wanted)


def optional(rule: Rule) -> Rule:
    return Rule(lambda value: value is None or rule.holds(value), f"None or {rule.wanted}")


def check_value(name: str, value: Any, rule: Rule) -> None:
    """Raise a ValueError unless the value obeys the rule."""
    if not rule.holds(value):
        raise ValueError(f"{name} must be {rule.wanted}, not {value!r}")


def check_fields(settings: object, **rules: Rule) -> None:
    """Raise a ValueError for the first attribute that breaks its rule."""
    for name, rule in rules.items():
        check_value(name, getattr(settings, name), rule)


def check_count(n: int, least: int) -> None:
    """Raise a ValueError unless n is an integer of at least `least`."""
    if type(n) is not int or n < least:  # the quick test
        check_value("n", n, integer(least))


def require_extra(extra: str, purpose: str, *libraries: str) -> None:
    """Refuse in one line to go on without the libraries of one of the package's extras."""
    from importlib.util import find_spec

    if missing := [name for name in libraries if find_spec(name) is None]:
        raise ModuleNotFoundError(f"{purpose} needs {missing[0]}: pip install 'gmcrf[{extra}]'", name=missing[0])
