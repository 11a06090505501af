"""The settings that several engines, and `Inference`, have in common."""

from dataclasses import fields, replace
from typing import Any, TypeVar

from gmcrf import checks
from gmcrf.display.sizes import bytes_of

MEMORY = 2 * 2**30
QUICK_WORK = 10_000  # junction-tree cells per variable, below which no search for the best labelling is quicker
SCHEDULES = ("sweep", "parallel", "residual")
# Inference is repeated at every step of training, so it is less fussy there than for one graph.
TRAINING = {"work": 1000, "max_iter": 30, "tol": 3e-3}
_COUNT = checks.Rule(lambda count: checks.COUNT.holds(count) and count < 2**62, checks.COUNT.wanted)
_RULES = {
    "memory": checks.Rule(lambda size: bytes_of(size) >= 0, "a size"),
    "work": checks.optional(checks.number(0)),
    "max_iter": checks.optional(_COUNT),
    "tol": checks.optional(checks.number(0)),
    "damping": checks.optional(checks.number(0, below=1)),
    "schedule": checks.one_of(SCHEDULES),
    "time_limit": checks.optional(checks.number(0, below=10**9)),
    "rounds": _COUNT,
    "seed": checks.integer(0),
}

Settings = TypeVar("Settings")


def with_defaults(settings: Settings, **defaults: Any) -> Settings:
    """A copy of a dataclass with these values in those of its fields that are None."""
    missing = {name: value for name, value in defaults.items() if getattr(settings, name, False) is None}
    return replace(settings, **missing)  # type: ignore[type-var]


def check_options(settings: Any) -> None:
    """Raise a ValueError if a field of this dataclass has a value that no engine takes."""
    checks.check_fields(settings, **{f.name: _RULES[f.name] for f in fields(settings) if f.name in _RULES})
