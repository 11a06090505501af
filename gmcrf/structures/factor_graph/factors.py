"""A factor graph's factors, checked and kept in the blocks in which they were added."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from gmcrf._kernels.factor_blocks import copy_scopes, total_score
from gmcrf.data.arrays import Array, first_true
from gmcrf.data.graph import Shape
from gmcrf.errors import DataError
from gmcrf.structures.factor_graph.multiples import common_table
from gmcrf.structures.factor_graph.variables import Allowed, Variables


class FactorBlock(NamedTuple):
    """Factors of one shape, with ids from `first` on. The arrays are contiguous and read-only."""

    first: int
    scopes: Array  # int32 (factors, arity)
    tables: Array  # float64 (factors, *shape), or (1, *shape) if they share it
    scales: Array | None = None  # float64 (factors,): what each multiplies the shared table's finite scores by
    was_separate: bool = False  # whether the shared table was recognised in separate ones
    listed_ids: Array | None = None  # rising, if the ids are not consecutive

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tables.shape[1:]

    @property
    def is_shared(self) -> bool:
        """Whether one table, scaled or not, serves several factors."""
        return len(self.tables) < len(self.scopes)

    @property
    def end(self) -> int:
        """The id after its last."""
        return self.first + len(self.scopes) if self.listed_ids is None else int(self.listed_ids[-1]) + 1

    def ids(self) -> Array:
        return np.arange(self.first, self.end) if self.listed_ids is None else self.listed_ids

    def scores(self) -> Array:
        """`tables` with any scales multiplied in."""
        return self.tables if self.scales is None else _scale(self.tables[0], self.scales)

    def each(self) -> Iterator[tuple[tuple[int, ...], Array]]:
        tables: Iterable[Array] = self.tables
        if self.scales is not None:
            tables = (_scale(self.tables[0], scale) for scale in self.scales)
        elif self.is_shared:
            tables = [self.tables[0, ...]] * len(self.scopes)
        return zip(map(tuple, self.scopes.tolist()), tables)

    def score(self, labelling: Array) -> float:
        return total_score(self.scopes, self.tables, self.scales, np.ascontiguousarray(labelling, np.int64))

    def blocking_factors(self, allowed: Allowed) -> Array:
        """The ids of the factors that forbid every cell which the evidence leaves them."""
        possible = np.broadcast_to(self.tables, (len(self.scopes), *self.shape)) > -np.inf
        for factor, member in np.argwhere(np.isin(self.scopes, list(allowed))).tolist():
            others = set(range(self.shape[member])) - allowed[self.scopes[factor, member]]
            possible[factor].swapaxes(0, member)[list(others)] = False
        return self.ids()[~possible.reshape(len(possible), -1).any(axis=1)]


def _scale(table: Array, scales: Array) -> Array:
    """The table times each of the scales, read-only. A -inf cell stays as it is."""
    is_finite = table > -np.inf
    tables = np.multiply.outer(scales, np.where(is_finite, table, 0))
    np.copyto(tables, -np.inf, where=~is_finite)
    tables.flags.writeable = False
    return tables


def _read_only(block: FactorBlock) -> FactorBlock:
    for array in (block.scopes, block.tables, block.scales, block.listed_ids):
        if array is not None:
            array.flags.writeable = False
    return block


def _compact_block(first: int, scopes: Array, tables: Array) -> FactorBlock | None:
    """The block of these separate tables, if they are all one table or multiples of one."""
    if scopes.shape[1] < 2 or (common := common_table(tables)) is None:
        return None
    return FactorBlock(first, scopes, common[0][None], common[1], was_separate=True)


def listed_block(ids: Array, scopes: Array, tables: Array) -> FactorBlock:
    """The block that keeps these arrays, which are known to be valid. There is a table for each factor."""
    first = int(ids[0])
    block = _compact_block(first, scopes, tables) or FactorBlock(first, scopes, tables)
    return _read_only(block._replace(listed_ids=ids))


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


def checked_block(variables: Variables, first: int, ids: Array, tables: Any, scales: Any = None) -> FactorBlock:
    """Copies of a user's arrays. There is at least one scope."""
    layout, count = ids.shape[:-1], math.prod(ids.shape[:-1])
    rows = ids.reshape(count, ids.shape[-1])

    def refuse(factor: Any, cause: str) -> DataError:
        scope = [variables.name(member) for member in rows[factor].tolist()]
        return DataError(f"factor {first + factor} over {scope!r:.80}: {cause}")

    scopes, outside, repeating, misfit = copy_scopes(np.ascontiguousarray(rows, np.int64), variables.states)
    if outside >= 0:
        raise refuse(outside, f"out of range in a graph of {variables.count} variables")
    if repeating >= 0:
        raise refuse(repeating, "a variable is repeated")
    if (scores := _numbers(tables)) is None:
        raise refuse(0, "tables must be a rectangular array of numbers")
    shape = tuple(variables.states[scopes[0]].tolist())
    if scales is not None and scores.shape != shape:
        raise refuse(0, f"with scales there is one table, which must have the shape {shape}, not {scores.shape}")
    if scores.shape not in (shape, (count, *shape), (*layout, *shape)):
        separate = f", or {(*layout, *shape)} for one each" if count > 1 else ""
        raise refuse(0, f"the table must have the shape {shape}{separate}, not {scores.shape}")
    if misfit >= 0:
        wanted = tuple(variables.states[scopes[misfit]].tolist())
        raise refuse(misfit, f"the table must have the shape {wanted}, not {shape}")
    scores = scores.reshape(-1, *shape)
    block = _compact_block(first, scopes, scores) or FactorBlock(first, scopes, scores.astype(np.float64, order="C"))
    if not block.tables.max() < np.inf:
        factor, *cell = np.argwhere(~(block.tables < np.inf))[0].tolist()
        raise refuse(factor, f"the score at {cell} is {block.tables[factor, *cell]}; a score is a number or -inf")
    if scales is not None:
        block = block._replace(scales=_checked_scales(scales, layout, block.tables, refuse))
        if count == 1 or len(shape) < 2:  # engines take these as they take separate tables
            block = FactorBlock(first, scopes, block.scores())
    return _read_only(block)


def _numbers(given: Any) -> Array | None:
    """As an array of real numbers, if it is one. An array is not copied."""
    try:
        array = np.asarray(given)
    except (TypeError, ValueError):
        return None
    return array if array.dtype.kind in "biuf" else None


def _checked_scales(given: Any, layout: Shape, table: Array, refuse: Callable[[Any, str], DataError]) -> Array:
    """A flat float64 copy of the scales of scopes that have this layout."""
    if (scales := _numbers(given)) is None:
        raise refuse(0, "scales must be a rectangular array of numbers")
    if scales.shape not in (layout, (math.prod(layout),)):
        raise refuse(0, f"the scales must have the shape {layout}, one for each factor, not {scales.shape}")
    scales = scales.astype(np.float64, order="C").ravel()
    if (factor := first_true(~np.isfinite(scales))) is not None:
        raise refuse(factor, f"the scale is {scales[factor]}; a scale is a finite number")
    if math.isinf(largest_size(scales) * largest_size(table)):
        factor = int(abs(scales).argmax())
        raise refuse(factor, f"its scale, {scales[factor]:g}, makes the scores overflow")
    return scales


def largest_size(scores: Array) -> float:
    """The largest absolute value of those that are not -inf; 0 if there is none."""
    return float(max(scores.max(), -scores.min(initial=0, where=scores > -np.inf)))
