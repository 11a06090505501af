"""Features applied to inputs: the attributes and vectors of each clique."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gmcrf._kernels import feature_dicts, word_forms
from gmcrf._kernels.expansion import Expander
from gmcrf._kernels.scopes import boundaries
from gmcrf._kernels.strings import Strings
from gmcrf.data.array_inputs import ArrayInputs
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Group, both_directions
from gmcrf.data.matrices import Matrix, SparseRows, to_dense, to_sparse
from gmcrf.data.scopes import GraphEdges, Scopes
from gmcrf.data.sequences import Column, Sequences
from gmcrf.errors import DataError
from gmcrf.features.attributes import Attributes as Attributes
from gmcrf.features.documents import MEMBERS, DocumentReader, InDocument
from gmcrf.features.emitters import EmitterInput, Emitting
from gmcrf.features.fields import NUMBERED, Categorical, Feature, Field, Given, Numeric, constants
from gmcrf.features.labels import Computed, Forbidden
from gmcrf.features.matrices import Dense
from gmcrf.features.transforms import Transform, view
from gmcrf.features.trees import Each
from gmcrf.labels.layer import Labels

Name = str | int  # of a vector: its key in a token's dict, or its feature's number in the template

EDGE_COLUMNS = "edge"  # the name of the columns of a matrix of edge features
MEMO_LIMIT = 1 << 20  # entries that one expander may remember, which bounds memory on endless input
_NUMBERS_AS_TEXT = rb"(:[\[(\s]*[-+]?\.?\d[-+.\deE,;\s\])]*)?"  # what follows a key whose value is, or spells, numbers


class Vectors(NamedTuple):
    """Clique c has the vector rows[row_of[c]], or none if that is -1."""

    rows: Array  # float32 (distinct vectors, dimensions)
    row_of: Array  # int32


class CliqueFeatures(NamedTuple):
    attributes: Attributes | None  # None if no feature gives any
    vectors: dict[Name, Vectors]
    nested: dict[int, Any]  # by feature number: what a feature of labels is multiplied by, or its computed tables


NOTHING = CliqueFeatures(None, {}, {})


@dataclass
class Numbering:
    """The attributes of some features and the lengths of their vectors; `nested` has the same for their `times`."""

    vocabulary: Any = None  # Strings
    sizes: dict[Name, int] = dataclasses.field(default_factory=dict)
    nested: dict[int, "Numbering"] = dataclasses.field(default_factory=dict)


class Extractor:
    """Numbers attributes by one numbering, which it extends if `grow`. If not, threads may share it.

    Constant features are attributes only `on_nodes`, the cliques of a layer's variables; elsewhere they make the shared
    table. `layers` are those of the cliques' members, and `scopes` says where the cliques go. With
    `both_ways`, pair c is read as two cliques: 2c as it is, and 2c + 1 the other way round.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        layers: list[Labels],
        on_nodes: bool,
        numbering: Numbering,
        grow: bool,
        scopes: Scopes | None = None,
        both_ways: bool = False,
    ) -> None:
        self._layers, self._on_nodes = layers, on_nodes and layers[0].on_tokens  # whether clique t is token t
        self._vocabulary, self._sizes, self._grow = numbering.vocabulary, numbering.sizes, grow
        shared = [] if on_nodes else constants(features)
        numbered = [(n, feature) for n, feature in enumerate(features) if n not in shared]
        self._is_blind = not numbered
        self._categorical = {n: f for n, f in numbered if isinstance(f, Categorical)}
        self._numeric = {n: f for n, f in numbered if isinstance(f, Numeric)}
        self._edges = scopes if isinstance(scopes, GraphEdges) else GraphEdges()
        self._readings = 2 if both_ways else 1
        self._dense = {n: f for n, f in numbered if isinstance(f, Dense)}
        self._given = [f for f in features if isinstance(f, Given)]
        self._computed = {n: f for n, f in numbered if isinstance(f, Computed)}
        self._forbidden = {n: f for n, f in numbered if isinstance(f, Forbidden)}
        self._each = {n: f for n, f in numbered if isinstance(f, Each)}
        self._emitting = [n for n, f in numbered if isinstance(f, Emitting)]
        self._inner = {
            n: Extractor(times, layers, on_nodes, numbering.nested[n], grow, scopes, both_ways)
            for n, f in numbered
            if (times := getattr(f, "times", None)) is not None
        }
        self._documents = [
            DocumentReader(Extractor(f.patterns, layers[-1:] * len(MEMBERS), False, numbering, grow)._expand, grow)
            for f in features
            if isinstance(f, InDocument)
        ]
        self._readers: dict[Any, tuple[Field, str]] = {}  # per source: a field that reads it, and its origin
        for feature in self._categorical.values():
            for reader in feature.reads:
                self._readers.setdefault(reader.source, (reader, getattr(feature, "origin", "")))
        self._has_mentions = any(f.mention for feature in self._categorical.values() for f in feature.reads)
        # Wapiti also gives pair weights to the keys of first tokens, where no pair is scored.
        is_wapiti = any(f.dialect == "wapiti" for feature in self._categorical.values() for f in feature.reads)
        self._counts_firsts = grow and is_wapiti and len(layers) == 2 and len(self._categorical) == len(numbered)
        self._has_derived_tokens = any(layer.source for layer in layers)
        self._idle: list[Expander] = []  # those that no thread is using

    def observe(self, batch: Sequences, group: Group) -> CliqueFeatures:
        if self._is_blind:
            return NOTHING
        return self._observe(batch, group if self._readings == 1 else both_directions(group), {})

    def _observe(self, batch: Sequences, group: Group, read: dict[Any, Column]) -> CliqueFeatures:
        """`read` has the columns that an outer extractor has read already, by source."""
        inputs, cliques = batch, group
        if self._has_derived_tokens:
            batch, group = self._at_last_layer(batch, group)
        attributes = self._expand(batch, group.scopes, read) if self._categorical else None
        for reader in self._documents:
            attributes = attributes or Attributes.empty(len(group.scopes))
            if (by_token := reader.attributes(batch)) is not None:
                attributes = attributes.join(by_token if self._on_nodes else by_token.take(group.scopes[:, -1]))
        vectors = self._numeric_vectors(batch, group) if self._numeric else {}
        for number, dense in self._dense.items():
            vectors[number] = Vectors(*dense.vectors(*self._as_given(batch, group.scopes), for_training=self._grow))
        for feature in self._given:
            more = self._read_given(feature, batch, group, vectors)
            attributes = more if attributes is None else attributes.join(more)
        nested: dict[int, Any] = {
            n: EmitterInput(*self._as_given(batch, group.scopes[:: self._readings].copy())) for n in self._emitting
        }
        for number, each in self._each.items():
            more = self._read_each(number, each, batch, group)
            attributes = more if attributes is None else attributes.join(more)
        if self._inner or self._computed or self._forbidden:
            nested |= {n: feature.cliques(batch, group) for n, feature in self._forbidden.items()}
            nested |= {n: inner._observe(inputs, cliques, read) for n, inner in self._inner.items()}
            nested |= {n: feature.tables(inputs, cliques, self._layers) for n, feature in self._computed.items()}
        return CliqueFeatures(attributes, vectors, nested)

    def _as_given(self, batch: Sequences, scopes: Array) -> tuple[Sequences, Array]:
        """The inputs and the cliques, without anything that a subclass has added to them for its fields."""
        return batch, scopes

    def _at_last_layer(self, batch: Sequences, group: Group) -> tuple[Sequences, Group]:
        """The tokens of the last member's layer. That member stands in for those whose layers have other tokens."""
        last = self._layers[-1]
        members = [k if layer.source == last.source else -1 for k, layer in enumerate(self._layers)]
        return last.tokens_of(batch), group._replace(scopes=group.scopes.take(members, axis=1))

    def _expand(self, batch: Sequences, scopes: Array, read: dict[Any, Column]) -> Attributes:
        columns = []
        for source, (field, origin) in self._readers.items():
            columns.append(read.get(source) or read.setdefault(source, _read(field, origin, batch)))
        try:
            expander = self._idle.pop()
        except IndexError:
            expander = self._new_expander()
        if self._has_mentions:  # as two more members
            near = word_forms.mentions(*read.get(0) or batch.column(0), batch.offsets)
            scopes = np.concatenate([scopes, near if self._on_nodes else near[scopes[:, -1]]], axis=1)
        ids = expander.expand(columns, batch.sentences, scopes)
        starts = np.arange(0, ids.size + 1, ids.shape[1], dtype=np.int64)
        if self._counts_firsts:  # they follow the last clique's, so they are counted but score nothing
            firsts = boundaries(batch.sentences, False)[0].repeat(scopes.shape[1], axis=1)
            ids = np.concatenate([ids, expander.expand(columns, batch.sentences, firsts)])
        if expander.remembered() < MEMO_LIMIT:
            self._idle.append(expander)
        return Attributes(starts, ids.ravel(), None)

    def _new_expander(self) -> Expander:
        parts = [(feature.text(number), feature.reads) for number, feature in self._categorical.items()]
        fields = list(dict.fromkeys(field for _, fields in parts for field in fields))
        views = [sorted(dict.fromkeys(f.transforms for f in fields if f.source == s), key=len) for s in self._readers]
        order = [(source, transforms) for source, of_source in zip(self._readers, views) for transforms in of_source]
        view_of = {key: number for number, key in enumerate(order)}
        atom_of = {field: number for number, field in enumerate(fields)}
        arity = len(self._layers)

        def member(field: Field) -> int:
            return arity + (field.mention > 0) if field.mention else field.member % arity

        return Expander(
            list(map(_derivations, views)),
            [
                (view_of[f.source, f.transforms], member(f), f.offset, f.absolute, f.padding("-"), f.padding("+"))
                for f in fields
            ],
            [(literals, [atom_of[field] for field in fields]) for literals, fields in parts],
            self._vocabulary,
            self._grow,
        )

    def _numeric_vectors(self, batch: Sequences, group: Group) -> dict[Name, Vectors]:
        by_name: dict[Name, Vectors] = {}
        looked_up = {}
        owners = np.repeat(np.arange(len(batch.sentences) - 1), np.diff(batch.sentences))
        for number, feature in self._numeric.items():
            unmoved = replace(feature, field=replace(feature.field, offset=0, member=-1))
            if unmoved not in looked_up:
                looked_up[unmoved] = unmoved.rows(batch)
            rows, by_token = looked_up[unmoved]
            members = group.scopes[:, feature.field.member]
            tokens, sequences = members + feature.field.offset, owners[members]
            within = (batch.sentences[sequences] <= tokens) & (tokens < batch.sentences[sequences + 1])
            index = np.where(within, by_token.take(tokens, mode="clip"), -1)
            by_name[number] = Vectors(rows, index.astype(np.int32))
        return by_name

    def _read_each(self, number: int, feature: Each, batch: Sequences, group: Group) -> Attributes:
        starts, (types, codes) = feature.attributes(batch, group.scopes[:, feature.field.member])
        prefix = NUMBERED + b"%d=" % number
        names = [prefix + (text or "").encode("utf-8", "surrogatepass") for text in types]
        _, ids, _, _ = feature_dicts.read([names], self._vocabulary, self._grow, batch.place)
        ids[[text is None for text in types]] = -1
        return Attributes(starts, ids[codes], None)

    def _read_given(self, feature: Given, batch: Sequences, group: Group, vectors: dict[Name, Vectors]) -> Attributes:
        """Also adds to `vectors`."""
        scopes = group.scopes
        if feature.of_edges:
            tokens, edges = self._edges.attributes(batch), np.arange(len(scopes)) // self._readings
            if not isinstance(tokens, list):
                return self._read_matrix(tokens, edges, EDGE_COLUMNS, _edge_column_names, vectors)
            tokens = [tokens[edge] for edge in edges.tolist()]
        elif isinstance(batch, ArrayInputs) and feature.function is None:
            return self._read_matrix(batch.matrix(), scopes[:, -1], "", batch.column_names, vectors)
        else:
            tokens = batch.tokens
            if not self._on_nodes:
                tokens = [tokens[t] for t in scopes[:, -1].tolist()]
        if feature.function is not None:
            name, call = feature.function.name, feature.function.call
            tokens = [{name: call(token)} for token in tokens]

        def place(clique: int) -> str:
            return batch.place(scopes[clique, -1])

        starts, ids, values, listed = feature_dicts.read(tokens, self._vocabulary, self._grow, place)
        for name, (cliques, rows) in listed.items():
            if self._grow or name in self._sizes:
                size = self._sizes.setdefault(name, len(rows[0]))
                index = np.full(len(tokens), -1, np.int32)
                index[cliques] = np.arange(len(cliques))
                vectors[name] = Vectors(_stack(name, rows, size, cliques, place), index)
        if listed or self._sizes:
            self._check_vector_keys(tokens, listed, place)
        return Attributes(starts, ids, values)

    def _read_matrix(
        self, matrix: Matrix, rows: Array, name: str, names: Callable[[Array], list[str]], vectors: dict[Name, Vectors]
    ) -> Attributes:
        """Clique c has row `rows[c]`: as the vector `name`, or as attributes with `names` if training's were sparse."""
        if name in self._sizes or (self._grow and not isinstance(matrix, SparseRows)):
            if (size := self._sizes.setdefault(name, matrix.shape[1])) != matrix.shape[1]:
                raise DataError(f"{'edges' if name else 'tokens'} must have {size} features, not {matrix.shape[1]}")
            vectors[name] = Vectors(to_dense(matrix), rows.astype(np.int32))
            return Attributes.empty(len(rows))
        sparse = to_sparse(matrix)[rows]
        used, codes = np.unique(sparse.columns, return_inverse=True)
        ids = feature_dicts.read([names(used)], self._vocabulary, self._grow, str)[1]
        return Attributes(sparse.starts, ids[codes], sparse.values)

    def _check_vector_keys(self, tokens: list[Any], listed: dict[str, Any], place: Callable[[int], str]) -> None:
        """Refuse a key that holds a vector in one place and a number in another. The model would ignore one."""
        for name in listed.keys() - self._sizes.keys():
            if not name or self._knows(name):
                what = f"key {name!r} holds" if name else "the token is"
                raise DataError(f"{place(listed[name][0][0])}: {what} a vector, which it was not in training")
        for name in (name for name in self._sizes if isinstance(name, str)):
            with_vector = listed[name][0] if name in listed else []
            if len(with_vector) == len(tokens) or (self._grow and not name):
                continue
            others = np.delete(np.arange(len(tokens)), with_vector).tolist()
            attributes = Strings()
            starts, ids, values, _ = feature_dicts.read([tokens[t] for t in others], attributes, True, str)
            numeric = re.compile(re.escape(name.encode()) + _NUMBERS_AS_TEXT if name else b".*")
            for number, attribute in enumerate(attributes):
                if numeric.fullmatch(attribute) and (self._grow or not self._knows(attribute)):
                    uses = np.flatnonzero((ids == number) & (True if values is None else values != 0))
                    if len(uses):
                        token = others[starts.searchsorted(uses[0], side="right") - 1]
                        owner = f"key {name!r} must hold" if name else "the token must be"
                        wanted = f"a vector of {self._sizes[name]} numbers, as elsewhere, or None"
                        raise DataError(f"{place(token)}: {owner} {wanted}")

    def _knows(self, attribute: str | bytes) -> bool:
        return bool(feature_dicts.read([[attribute]], self._vocabulary, False, str)[1][0] >= 0)


def _edge_column_names(columns: Array) -> list[str]:
    return [f"{EDGE_COLUMNS}:{column}" for column in columns.tolist()]


def _derivations(views: list[tuple[Transform, ...]]) -> list[tuple[int, Any]]:
    """Each view goes on from the one that lacks only its last transform, so that a word is lowered once."""
    numbers = {transforms: number for number, transforms in enumerate(views)}
    return [
        (numbers[steps[:-1]], view(steps[-1:])) if steps and steps[:-1] in numbers else (-1, view(steps))
        for steps in views
    ]


def _read(field: Field, origin: str, batch: Sequences) -> Column:
    try:
        return field.read(batch)
    except DataError as error:
        raise DataError(f"{origin}: {error}" if origin else str(error)) from None


def _stack(name: str, rows: list[Any], size: int, cliques: list[int], place: Any) -> Array:
    matrix = np.empty((len(rows), size), np.float32)
    owner = f"key {name!r}" if name else "the token"
    with np.errstate(over="ignore"):
        for i, row in enumerate(rows):
            try:
                if len(row) != size:
                    raise ValueError
                matrix[i] = row
            except (TypeError, ValueError, OverflowError):
                raise DataError(f"{place(cliques[i])}: {owner} must hold a vector of {size} numbers") from None
    if len(wrong := np.argwhere(~(np.abs(matrix) <= feature_dicts.LARGEST_VALUE))):
        i, j = wrong[0]
        raise DataError(f"{place(cliques[i])}: {owner} holds {rows[i][j]}; values must be finite")
    return matrix
