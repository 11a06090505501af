"""A model is a tree of dataclasses, called parts. This module takes parts apart and puts them together."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from functools import lru_cache
from operator import is_
from typing import Any, TypeVar

from gmcrf.data.functions import Function
from gmcrf.features.gazetteers import Gazetteer
from gmcrf.features.vectors import WordVectors

Part = TypeVar("Part")


def settings_of(part: Any) -> dict[str, Any]:
    """The fields that define a part. One that takes no part in comparison is only a note."""
    return {field.name: getattr(part, field.name) for field in fields(part) if field.compare}


def from_state(kind: type[Part], settings: dict[str, Any]) -> Part:
    """A part with exactly these fields, whatever its constructor would make of them."""
    part = object.__new__(kind)
    vars(part).update(settings)
    return part


def rewrite_parts(value: Any, rewrite: Callable[[Any], Any], done: dict[int, Any]) -> Any:
    """`value` with each part inside it passed through `rewrite`, innermost first. Shared parts stay shared."""
    if isinstance(value, tuple):
        items = [rewrite_parts(item, rewrite, done) for item in value]
        return value if all(map(is_, items, value)) else tuple(items)
    if (names := _field_names(value.__class__)) is None:
        return value
    if id(value) not in done:
        old = [getattr(value, name) for name in names]
        new = [rewrite_parts(item, rewrite, done) for item in old]
        is_same = all(map(is_, new, old))
        done[id(value)] = rewrite(value if is_same else from_state(type(value), dict(zip(names, new))))
    return done[id(value)]


@lru_cache
def _field_names(kind: type) -> list[str] | None:
    """The fields of a dataclass; None for any other class."""
    return [field.name for field in fields(kind)] if is_dataclass(kind) else None


def components_of(value: Any) -> list[Any]:
    """The parts inside `value`."""
    done: dict[int, Any] = {}
    rewrite_parts(value, lambda part: part, done)
    return list(done.values())


def with_distinct_names(templates: tuple[Part, ...]) -> tuple[Part, ...]:
    """Names identify functions, gazetteers and vectors, so a second one of a name gets `_2`, and so on."""
    taken: dict[str, Any] = {}

    def rename(part: Any) -> Any:
        if not isinstance(part, Function | Gazetteer | WordVectors):
            return part
        name, number = part.name, 1
        while taken.setdefault(name, part) != part:
            number += 1
            name = f"{part.name}_{number}"
        return part if name == part.name else replace(part, name=name)

    return rewrite_parts(templates, rename, {})
