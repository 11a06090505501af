"""Decides, from the training data, which weights one template has."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import numpy as np

from gmcrf._kernels.census import Tally
from gmcrf._kernels.cpu import release_memory
from gmcrf._kernels.strings import Strings
from gmcrf.data.arrays import Array, offsets_from, ranges
from gmcrf.data.graph import Group, cells_of
from gmcrf.errors import DataError, DataWarning
from gmcrf.features.extraction import CliqueFeatures, Name, Numbering
from gmcrf.features.fields import Feature, constants
from gmcrf.features.labels import Computed, Forbidden, LabelParts, OfLabels, SpanMargin, label_parts
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import Labels
from gmcrf.potentials.base import Potential, Shape
from gmcrf.potentials.candidates import Candidates, Shortlists
from gmcrf.potentials.constraints import Constraint
from gmcrf.potentials.counts import HOT_COUNT, NO_CELLS, Counts
from gmcrf.potentials.dense import DenseWeights
from gmcrf.potentials.parts import Parts, PartWeights
from gmcrf.potentials.shared import SharedWeights
from gmcrf.potentials.sparse import SparseWeights
from gmcrf.potentials.tied import ONE, ComputedWeight, TiedWeights

HOT_CELLS = 1 << 20  # room for such rows
MANY_STATES = 100  # past this, a table has weights only for tuples of labels that the gold comes close to naming
MOST_ALLOWED = 1024  # tuples at one clique that still count as close

GoldCells = tuple[Array, Array, Array]
Check = Callable[[int], None]  # is told a potential's number of weights before they are allocated, and may refuse


def renumber(
    numbers: Array | None, inner: dict[int, Callable[[CliqueFeatures], CliqueFeatures]], observed: CliqueFeatures
) -> CliqueFeatures:
    """Replace attribute a by numbers[a], whose last entry serves -1. `inner` renumbers what each feature nests."""
    attributes, vectors, nested = observed
    if attributes is not None and numbers is not None:
        ids, values = numbers.take(attributes.ids), attributes.values
        if values is not None:  # a 0, such as False, has been counted, and scores nothing
            np.putmask(ids, values == 0, -1)
            values = None if np.array_equal(values, values != 0) else values
        attributes = attributes._replace(ids=ids, values=values)
    return CliqueFeatures(attributes, vectors, nested | {n: each(nested[n]) for n, each in inner.items()})


def vectors_in(shape: Shape) -> int:
    """A table's size in the widest vectors, so that which attributes are hot does not depend on the processor."""
    return math.prod(shape[:-1]) * -(-shape[-1] // 16)


class FeatureCounter:
    """Count every block, ask for the potentials, then renumber what was observed.

    With each potential comes a step size per weight, roughly its curvature to the power -1/2. Without
    `by_count`, it only scales large values away.
    """

    def __init__(
        self, features: Sequence[Feature], layers: list[Labels], on_nodes: bool, shape: Shape, by_count: bool = True
    ) -> None:
        self._step_sizes = partial(_step_sizes, by_count=by_count)
        self._features, self._layers, self._on_nodes, self._shape = features, layers, on_nodes, shape
        self._cells = math.prod(shape)
        self._constants = Counter(repr(features[n]) for n in ([] if on_nodes else constants(features)))
        self._inner = {
            n: FeatureCounter(f.times, layers, on_nodes, shape if isinstance(f, Candidates) else ONE, by_count)
            for n, f in enumerate(features)
            if isinstance(f, OfLabels | Candidates)
        }
        for feature in () if on_nodes else features:
            if isinstance(feature, Candidates | LabelParts | SpanMargin):
                raise ValueError(f"{repr(feature).partition('(')[0]} is a feature of Nodes")
        self.numbering: Numbering = Numbering(Strings(), {}, {n: inner.numbering for n, inner in self._inner.items()})
        self._tally = Tally()
        self._has_attributes = False
        self._cell_counts = np.zeros(self._cells)
        self._squares: dict[Name, Array] = {}  # per vector: cliques that have it, then each dimension's sum
        self._largest = {n: 0.0 for n, feature in enumerate(features) if isinstance(feature, Computed)}
        self._holds = {n: 0 for n, feature in enumerate(features) if isinstance(feature, Forbidden)}  # cliques
        self._renumbered = np.empty(0, np.int32)

    def count(self, observed: CliqueFeatures, size: int, gold: GoldCells) -> None:
        """Count one block of `size` cliques."""
        cliques, cells, unseen = gold
        np.add.at(self._cell_counts, cells, 1.0)
        self._cell_counts[unseen] += 1
        if observed.attributes is not None:
            self._has_attributes = True
            starts = offsets_from(np.bincount(cliques, minlength=size))
            self._tally.add(*observed.attributes, len(self.numbering.vocabulary), starts, cells)
        for name, (rows, index) in observed.vectors.items():
            uses = np.bincount(index + 1, minlength=len(rows) + 1)[1:]
            sums = np.append(uses.sum(), np.einsum("i,ij,ij->j", uses, rows, rows, dtype=np.float64))
            self._squares[name] = self._squares.get(name, 0) + sums
        for number, inner in self._inner.items():
            inner_gold = (np.arange(size), np.zeros(size, np.int32), NO_CELLS) if inner._shape == ONE else gold
            inner.count(observed.nested[number], size, inner_gold)
        for number in self._holds:
            self._holds[number] += len(observed.nested[number])
        for number, so_far in self._largest.items():
            tables = observed.nested[number]
            self._largest[number] = np.abs(tables).max(initial=so_far, where=np.isfinite(tables))

    def counts(self) -> Counts:
        """What has been counted so far. It shares the vocabulary, so count nothing more while it is in use."""
        seen = np.flatnonzero(self._cell_counts)
        return Counts._make([
            self.numbering.vocabulary if self._has_attributes else None,
            *self._tally.attributes(), *self._tally.pairs(), seen, self._cell_counts[seen],
            dict(self._squares), dict(self._largest), dict(self._holds),
            {number: inner.counts() for number, inner in self._inner.items()},
        ])  # fmt: skip

    def add(self, counts: Counts) -> None:
        """Add the counts of another counter, which has the same features and labels."""
        if counts.vocabulary is not None:
            self._has_attributes = True
            vocabulary = self.numbering.vocabulary
            numbers = vocabulary.numbers(counts.vocabulary, True)
            pairs = counts.owners, counts.cells, counts.pair_counts
            self._tally.merge(numbers, counts.occurrences, counts.squares, *pairs, len(vocabulary))
        self._cell_counts[counts.seen_cells] += counts.cell_counts
        for name, sums in counts.vector_squares.items():
            if (size := self.numbering.sizes.setdefault(name, len(sums) - 1)) != len(sums) - 1:
                raise DataError(f"the vector {name!r} has {size} numbers in some data and {len(sums) - 1} in other")
            self._squares[name] = self._squares.get(name, 0) + sums
        for number, largest in counts.largest.items():
            self._largest[number] = max(self._largest[number], largest)
        for number, cliques in counts.holds.items():
            self._holds[number] += cliques
        for number, inner in counts.inner.items():
            self._inner[number].add(inner)

    def potentials(
        self,
        all_pairs: bool,
        min_count: int,
        forbidden: Array,
        symmetric: bool,
        check: Check = lambda _: None,
        least: int = 1,
    ) -> list[tuple[Potential, Array]]:
        """Unless `all_pairs`, an (attribute, cell) pair or a shared cell needs `least` occurrences to get a weight."""
        release_memory()
        potentials: list[tuple[Potential, Array]] = []
        if self._has_attributes:
            potentials.append(self._sparse(all_pairs, min_count, check, least))
        potentials += [self._dense(name, len(sums) - 1, check) for name, sums in self._squares.items()]
        if self._constants or forbidden.any():
            potentials.append(self._shared(all_pairs, forbidden, symmetric, check, least))
        for number, inner in self._inner.items():
            if isinstance(feature := self._features[number], Candidates):
                lists = Shortlists.of(number, feature, self._layers[0], inner.counts())
                potentials.append((lists, np.empty(0, np.float32)))
                inner._renumbered = np.append(np.arange(len(inner.numbering.vocabulary), dtype=np.int32), np.int32(-1))
                continue
            table = cast(OfLabels, feature).table(self._layers)
            strengths = inner.potentials(True, min_count, np.zeros(ONE, bool), False, check)
            potentials += [
                (TiedWeights(number, table, p), steps / max(np.abs(table).max(), 1)) for p, steps in strengths
            ]
        for number, largest in self._largest.items():
            steps = self._step_sizes(self._cell_counts.sum(keepdims=True), np.array([largest], np.float32))
            potentials.append((ComputedWeight(self._shape, number), steps))
        return potentials + [(self._constraint(number), np.empty(0, np.float32)) for number in self._holds]

    def _constraint(self, number: int) -> Constraint:
        feature = cast(Forbidden, self._features[number])
        table, faults = feature.table(self._layers), []
        if unknown := feature.unknown(self._layers):
            faults.append(f"it names {unknown}, but the data has no such labels for these cliques")
        elif not table.any():
            faults.append("it forbids no labels")
        if not self._holds[number]:
            faults.append(
                f"its test never has a value in {list(feature.values)} in the training data; "
                "name the `values`, or put an XPath selection in boolean()"
            )
        for fault in faults:
            warnings.warn(f"{feature!r}: {fault}", DataWarning, stacklevel=2)
        return Constraint(number, table)

    def renumber(self, observed: CliqueFeatures) -> CliqueFeatures:
        """Give attributes their numbers in the potentials' vocabulary."""
        return renumber(self._renumbered, {n: inner.renumber for n, inner in self._inner.items()}, observed)

    def _compact(self, cells: Array) -> Array:
        return cells.astype(np.min_scalar_type(self._cells))

    def _sparse(self, all_pairs: bool, min_count: int, check: Check, least: int) -> tuple[Potential, Array]:
        counts, squares = self._tally.attributes()
        owners, cells, pair_counts = self._tally.pairs()
        del self._tally
        parts, shape = self._parts(), self._shape
        if parts is not None:
            owners, cells, pair_counts = parts.pairs(counts, (owners, cells, pair_counts))
            shape = (self._cells + len(parts.names),)
        size = math.prod(shape)
        compact = np.min_scalar_type(size)
        if least > 1:
            kept = pair_counts >= least
            owners, cells, pair_counts = owners[kept], cells[kept], pair_counts[kept]
        lengths = np.full(len(counts), size) if all_pairs else np.bincount(owners, minlength=len(counts))
        lengths[counts < min_count] = 0
        check(int(lengths.sum()))

        vectors = vectors_in(shape)
        hot = np.flatnonzero((counts >= HOT_COUNT) & (lengths >= vectors))
        hot = hot[np.argsort(-counts[hot], kind="stable")][: HOT_CELLS // (16 * vectors)]
        cold = lengths > 0
        cold[hot] = False
        order = np.concatenate([hot, np.flatnonzero(cold)]).astype(np.int32)
        self._renumbered = np.full(len(counts) + 1, -1, np.int32)  # the last entry serves the id -1
        self._renumbered[order] = np.arange(len(order))

        chosen = self._renumbered[owners] >= 0
        places = self._renumbered[owners[chosen]].astype(np.int64) * size + cells[chosen]
        if all_pairs:
            cells = np.tile(np.arange(size, dtype=compact), len(order))
            seen: Array = np.zeros(len(cells), np.float32)
            seen[places] = pair_counts[chosen]
        else:
            by_place = np.argsort(places)
            cells, seen = cells[chosen][by_place].astype(compact), pair_counts[chosen][by_place]
        lengths, vocabulary = lengths[order], self.numbering.vocabulary.take(order)
        self.numbering.vocabulary = None
        steps = self._step_sizes(seen, np.repeat(_magnitudes(squares[order], counts[order]), lengths))
        weights = self._shape, vocabulary, lengths.astype(compact), cells, len(hot)
        return SparseWeights(*weights) if parts is None else PartWeights(*weights, *parts), steps

    def _parts(self) -> Parts | None:
        """The parts of the labels, if the template asks for them and there are any."""
        if label_parts not in self._features or self._shape != (len(self._layers[0].label_of),):
            return None
        parts = Parts.of(self._layers[0])
        return parts if parts.names else None

    def _dense(self, name: Name, dimensions: int, check: Check) -> tuple[Potential, Array]:
        check(dimensions * self._cells)
        owners, cells = np.divmod(np.arange(dimensions * self._cells, dtype=np.int32), self._cells)
        count, squares = self._squares[name][0], self._squares[name][1:]
        seen = self._cell_counts * count / max(self._cell_counts.sum(), 1)
        steps = self._step_sizes(seen[cells], _magnitudes(squares, count)[owners])
        return DenseWeights(self._shape, name, dimensions, owners, self._compact(cells)), steps

    def _shared(
        self, all_pairs: bool, forbidden: Array, symmetric: bool, check: Check, least: int
    ) -> tuple[Potential, Array]:
        counts = self._cell_counts.reshape(self._shape)
        if symmetric:
            counts = counts + counts.T - np.diag(counts.diagonal())
        wanted = (all_pairs | (counts >= least)) & ~forbidden
        chosen = np.flatnonzero(np.triu(wanted) if symmetric else wanted)
        check(len(chosen) * len(self._constants))
        repeats = np.array(list(self._constants.values()), np.float32)
        owners, cells = (np.repeat(np.arange(len(repeats), dtype=np.int32), len(chosen)), np.tile(chosen, len(repeats)))
        places = self._compact(cells), self._compact(np.flatnonzero(forbidden))
        potential = SharedWeights(
            self._shape, list(self._constants), repeats, owners, *places, self._on_nodes, symmetric
        )
        return potential, self._step_sizes(counts.ravel()[cells], repeats[owners])


def _magnitudes(squares: Array, counts: Array) -> Array:
    """Root mean square values."""
    return np.sqrt(squares / np.maximum(counts, 1)).astype(np.float32)


def _step_sizes(counts: Array, magnitudes: Array, by_count: bool) -> Array:
    """Curvature grows with a pair's count, but features overlap, so a full correction overshoots.

    Large values are scaled away altogether, which lets a timestamp train beside indicators.
    """
    mass = counts.astype(np.float32) * np.minimum(magnitudes, 1) ** 2 * by_count
    return 1 / (np.sqrt(1 + mass**0.35) * np.maximum(magnitudes, 1))


def gold_cells(group: Group, gold: list[Evidence], shape: Shape) -> GoldCells:
    """The (clique, cell) pairs that the gold allows, except at cliques with a wholly unknown label.

    Those say nothing about which attributes go with which labels, but their cells may well occur, so the
    third result lists them. With many labels it does not: two unknown neighbours would fill the whole table.
    """
    if all(gold[layer].mask is None for layer in group.layers):
        cells = cells_of(group, [known.values for known in gold], shape)
        return np.arange(len(cells)), cells, NO_CELLS
    masks = [gold[k].allowed(states)[members] for k, states, members in zip(group.layers, shape, group.scopes.T)]
    choices = np.array([np.count_nonzero(mask, axis=1) for mask in masks])
    unknown = (choices == np.maximum(shape, 2)[:, None]).any(axis=0)
    unseen: Array = NO_CELLS
    if len(shape) > 1 and max(shape) > MANY_STATES:
        unknown |= choices.prod(axis=0) > MOST_ALLOWED
    else:
        allowed = np.ones((np.count_nonzero(unknown), 1), bool)
        for mask, states in zip(masks, shape):
            allowed = (allowed[:, :, None] & mask[unknown, None, :]).reshape(len(allowed), allowed.shape[1] * states)
        unseen = np.flatnonzero(allowed.any(axis=0))
    cliques = np.flatnonzero(~unknown)
    cells = np.zeros(len(cliques), np.int64)
    for mask, counts, states in zip(masks, choices, shape):
        # Each pair so far branches into the states that its clique allows this member.
        branches = counts[cliques]
        chosen = np.nonzero(mask[~unknown])[1][ranges(offsets_from(counts * ~unknown)[cliques], branches)]
        cliques, cells = np.repeat(cliques, branches), np.repeat(cells, branches) * states + chosen
    return cliques, cells.astype(np.int32), unseen
