"""A factor graph's factors, checked and kept in the blocks in which they were added."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.errors import DataError
from gmcrf.structures.factor_graph.variables import Variables


class Block(NamedTuple):
    """Factors of one shape, with ids from `first` on. The arrays are read-only."""

    first: int
    scopes: Array  # int32 (factors, arity)
    tables: Array  # float64 (factors, *shape), or (1, *shape) if they share it

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tables.shape[1:]

    @property
    def is_shared(self) -> bool:
        return len(self.tables) < len(self.scopes)

    def ids(self) -> Array:
        return np.arange(self.first, self.first + len(self.scopes))

    def each(self) -> Iterator[tuple[tuple[int, ...], Array]]:
        tables = [self.tables[0, ...]] * len(self.scopes) if self.is_shared else self.tables
        return zip(map(tuple, self.scopes.tolist()), tables)

    def score(self, labelling: Array) -> float:
        return float(self._spread()[np.arange(len(self.scopes)), *labelling[self.scopes].T].sum())

    def blocked(self, allowed: dict[int, set[int]]) -> Array:
        """The ids of the factors that forbid every cell which the evidence leaves them."""
        possible = self._spread() > -np.inf
        for factor, member in np.argwhere(np.isin(self.scopes, list(allowed))).tolist():
            others = set(range(self.shape[member])) - allowed[self.scopes[factor, member]]
            possible[factor].swapaxes(0, member)[list(others)] = False
        return self.ids()[~possible.reshape(len(possible), -1).any(axis=1)]

    def _spread(self) -> Array:
        return np.broadcast_to(self.tables, (len(self.scopes), *self.shape))


def scope_ids(variables: Variables, first: int, scopes: Any) -> Array:
    """An integer array, with members along its last axis, from such an array or from rows of ids and names."""
    if isinstance(scopes, np.ndarray) and scopes.dtype.kind in "iu" and scopes.ndim >= 2:
        return scopes
    rows = list(scopes) if isinstance(scopes, Iterable) else [scopes]
    with suppress(ValueError):  # ragged
        if (ids := np.array(rows)).dtype.kind in "iu" and ids.ndim == 2:
            return ids
    id_rows: list[list[int]] = []
    try:
        for scope in rows:
            if isinstance(scope, str) or not isinstance(scope, Iterable):
                raise DataError(f"a scope is a row of variables, not {scope}; for one variable each, use ids[:, None]")
            members = [variables.id(member) for member in scope]
            if id_rows and len(members) != len(id_rows[0]):
                raise DataError(f"it has {len(members)} variables, and the others of this call have {len(id_rows[0])}")
            id_rows.append(members)
    except DataError as error:
        raise DataError(f"factor {first + len(id_rows)}: {error}") from None
    return np.array(id_rows, np.int64).reshape(len(id_rows), len(id_rows[0]) if id_rows else 0)


def checked_block(variables: Variables, first: int, ids: Array, tables: Any) -> Block:
    """Copies of a user's arrays. There is at least one scope."""
    arity = ids.shape[-1]
    scopes = ids.reshape(ids.size // arity if arity else len(ids), arity)

    def refuse(factor: Any, cause: str) -> DataError:
        scope = [variables.name(member) for member in scopes[factor].tolist()]
        return DataError(f"factor {first + factor} over {scope!r:.80}: {cause}")

    for factor in _first_row((scopes < 0) | (scopes >= variables.count)):
        raise refuse(factor, f"out of range in a graph of {variables.count} variables")
    for member in range(1, arity):
        for factor in _first_row(scopes[:, :member] == scopes[:, member, None]):
            raise refuse(factor, "a variable is repeated")
    try:
        scores = np.asarray(tables).astype(np.float64, order="C", casting="same_kind")
    except (TypeError, ValueError):
        raise refuse(0, "tables must be a rectangular array of numbers") from None
    shapes = variables.states[scopes]
    shape = tuple(shapes[0].tolist())
    if scores.shape not in (shape, (len(scopes), *shape), (*ids.shape[:-1], *shape)):
        separate = f", or {(*ids.shape[:-1], *shape)} for one each" if len(scopes) > 1 else ""
        raise refuse(0, f"the table must have the shape {shape}{separate}, not {scores.shape}")
    for factor in _first_row(shapes != shapes[0]):
        raise refuse(factor, f"the table must have the shape {tuple(shapes[factor].tolist())}, not {shape}")
    scores = scores.reshape(-1, *shape)
    if not scores.max() < np.inf:
        factor, *cell = np.argwhere(~(scores < np.inf))[0].tolist()
        raise refuse(factor, f"the score at {cell} is {scores[factor, *cell]}; a score is a number or -inf")
    block = Block(first, scopes.astype(np.int32, order="C"), scores)
    block.scopes.flags.writeable = block.tables.flags.writeable = False
    return block


def _first_row(wrong: Array) -> Iterable[int]:
    return [int(wrong.argmax()) // wrong.shape[1]] if wrong.any() else []
