"""A factor graph's variables, and the names by which a user may call them and their states."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from gmcrf._kernels.factor_blocks import given_entries, plain_evidence
from gmcrf.data.arrays import Array
from gmcrf.errors import DataError

Allowed: TypeAlias = dict[int, frozenset[int]]  # the states that evidence leaves to the variables that it mentions

MOST = 2**31 - 64  # variables, or states of one: kernels count them, with padding, in int32


def is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


@dataclass(eq=False)
class Variables:
    """An integer is always an id or a state's number. Anything else is a name."""

    count: int = 0
    ids: dict[Any, int] = field(default_factory=dict)
    names: dict[int, Any] = field(default_factory=dict)
    state_names: dict[int, list[Any]] = field(default_factory=dict)
    _room: Array = field(default_factory=lambda: np.empty(0, np.int32))  # state counts; it grows by doubling

    @property
    def states(self) -> Array:
        return self._room[: self.count]

    def copy(self) -> "Variables":
        """The state counts are not copied: neither twin ever writes to those that both have."""
        return Variables(self.count, dict(self.ids), dict(self.names), dict(self.state_names), self.states)

    def add(self, wanted: Any, states: Any) -> Array:
        shape, names = _shape_and_names(wanted)
        first, end = self.count, self.count + math.prod(shape)
        if end > MOST:
            raise DataError(f"a graph cannot hold {end:,} variables")
        counts, state_names = _counts_and_names(states, shape)
        ids = self._new_ids(names)
        if end > len(self._room):
            room = np.empty(max(end, 2 * first), np.int32)
            room[:first], self._room = self.states, room
        self._room[first:end], self.count = counts, end
        self.ids |= ids
        self.names |= {variable: name for name, variable in ids.items()}
        self.state_names |= {variable: listed for variable, listed in enumerate(state_names, first) if listed}
        return np.arange(first, end).reshape(shape)[()]

    def _new_ids(self, names: list[Any]) -> dict[Any, int]:
        ids = {}
        for variable, name in enumerate(names, self.count):
            if is_integer(name):
                if name != variable:
                    raise DataError(f"an integer is always an id, so {name} cannot name variable {variable}")
            elif name in self.ids or name in ids:
                raise DataError(f"two variables are named {name!r}")
            else:
                ids[name] = variable
        return ids

    def name(self, variable: int) -> Any:
        """Its id, if it has no name."""
        return self.names.get(variable, variable)

    def id(self, variable: Any) -> int:
        if is_integer(variable):
            if 0 <= variable < self.count:
                return int(variable)
            raise DataError(f"there is no variable {variable} in a graph of {self.count}")
        try:
            return self.ids[variable]
        except (KeyError, TypeError):
            raise DataError(f"there is no variable {variable!r:.40}") from None

    def state(self, variable: int, state: Any) -> int:
        count, names = self._room[variable], self.state_names.get(variable, [])
        if isinstance(state, int | np.integer | np.bool_) and (is_integer(state) or not names):
            if 0 <= state < count:
                return int(state)
        elif not isinstance(state, np.ndarray) and state in names:
            return names.index(state)
        choices = f"{names!r:.80}" if names else f"0 to {count - 1}"
        raise DataError(f"variable {self.name(variable)!r} has no state {state!r:.40}; its states are {choices}")

    def allowed(self, known: Any) -> Allowed:
        """From a dict by variable, or an entry for each, of a state, a set of states or None for any."""
        allowed, others = plain_evidence(self._entries(known), self.states)
        for key, given in others:
            variable = self.id(key)
            if given is not None:
                several = isinstance(given, set | frozenset | list | tuple | range | np.ndarray)
                states = frozenset(self.state(variable, state) for state in (given if several else [given]))
                allowed[variable] = states & allowed.get(variable, states)
                if not allowed[variable]:
                    raise DataError(f"variable {self.name(variable)!r} is allowed no state")
        return allowed

    def _entries(self, known: Any) -> Iterable[tuple[Any, Any]]:
        if isinstance(known, Mapping):
            return known.items()
        if not isinstance(known, list | tuple | np.ndarray):
            raise DataError(f"give states as a dict by variable, or as a list, not as {known!r:.40}")
        entries = known.ravel().tolist() if isinstance(known, np.ndarray) else list(known)
        if len(entries) != self.count:
            raise DataError(f"there are {self.count} variables but {len(entries)} states")
        return given_entries(entries)

    def labelling(self, given: Any) -> Array:
        """One state for every variable."""
        if isinstance(given, np.ndarray) and given.dtype.kind in "iu" and given.size == self.count:
            states = given.ravel()
            if states.min(initial=0) >= 0 and (states < self.states).all():
                return states
        allowed = self.allowed(given)
        for variable in range(self.count):
            if len(allowed.get(variable, ())) != 1:
                raise DataError(f"the labelling must give variable {self.name(variable)!r} one state")
        return np.array([min(allowed[variable]) for variable in range(self.count)], np.int64)

    def named(self, labelling: Array) -> dict[Any, Any]:
        return {
            self.name(variable): self.state_names[variable][state] if variable in self.state_names else state
            for variable, state in enumerate(labelling.tolist())
        }


def _shape_and_names(wanted: Any) -> tuple[tuple[int, ...], list[Any]]:
    if isinstance(wanted, str):
        return (), [wanted]
    shape = wanted if isinstance(wanted, tuple) else (wanted,)
    if shape and all(is_integer(length) and length >= 0 for length in shape):
        return tuple(map(int, shape)), []
    if not isinstance(wanted, Iterable) or (shape is wanted and any(map(is_integer, shape))):
        raise DataError(f"give a number of variables, a shape or a list of names, not {wanted!r:.40}")
    names = list(wanted)
    return (len(names),), names


def _counts_and_names(states: Any, shape: tuple[int, ...]) -> tuple[Any, list[list[Any] | None]]:
    """One state count or one for each variable, and each variable's state names if any has them."""
    count = math.prod(shape)
    names: list[list[Any] | None] = []
    if is_integer(states) or (isinstance(states, np.ndarray) and states.dtype.kind in "iuf"):
        counts = np.asarray(states)
    elif isinstance(states, str | set | frozenset) or not isinstance(states, Iterable):
        raise DataError(f"states must be a count, a count for each variable or a list of names, not {states!r:.40}")
    elif all(map(_is_name, states := list(states))) and (states or count):
        counts, names = np.asarray(len(states)), [_state_names(states)] * count
    else:
        names = [None if is_integer(given) else _state_names(given) for given in states]
        counts = np.array([given if listed is None else len(listed) for given, listed in zip(states, names)])
    if counts.shape not in ((), shape, (count,)):
        raise DataError(f"there are {count} variables but {counts.size} state counts; an integer cannot name a state")
    if len(wrong := counts[(counts < 1) | (counts > MOST) | (counts.dtype.kind not in "iu")]):
        raise DataError(f"a variable cannot have {wrong[0]} states")
    return counts.ravel(), names


def _is_name(state: Any) -> bool:
    return not (state is None or is_integer(state) or isinstance(state, list | tuple | np.ndarray))


def _state_names(names: Any) -> list[Any]:
    if not isinstance(names, list | tuple) or not all(map(_is_name, names)) or len(set(names)) < len(names):
        raise DataError(f"state names must be a list of distinct values other than integers, not {names!r:.60}")
    return list(names)
