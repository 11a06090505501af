"""The Python spelling of features.

word.lower()[-1]                 the previous word, in lower case
word.suffix(3), word.shape()     affixes and shapes
column(1)[-1] & column(1)        a conjunction
word.map(str.istitle)            any function of a word
column(2).number()               a real value
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import and_
from typing import Any, Protocol, Self, overload

import numpy as np

from gmcrf._kernels.feature_dicts import LARGEST_VALUE
from gmcrf.data.arrays import Array
from gmcrf.data.functions import Function
from gmcrf.data.sequences import Column, Sequences
from gmcrf.errors import DataError
from gmcrf.features.transforms import NOWHERE, Affix, Lower, Mapped, Matches, Shape, Transform, view
from gmcrf.features.vectors import WordVectors

FURTHEST_OFFSET = 1000
# Bytes that UTF-8 never uses, so that no word can pass for two words, for padding or for a feature's number.
SEPARATOR, PADDING, NUMBERED = b"\xff", b"\xfe", b"\xfd"


def readable(attribute: bytes, features: Sequence["Feature"]) -> str:
    """Spell an attribute for people, with its feature's spelling in place of the feature's number."""
    if attribute.startswith(NUMBERED):  # so may a name that was given as bytes, or is from another tool's model
        number, _, values = attribute[1:].partition(b"=")
        if number.isdigit() and len(number) < 10 and int(number) < len(features):
            attribute = repr(features[int(number)]).encode("utf-8", "surrogatepass") + b"=" + values
    return attribute.replace(SEPARATOR, b"|").replace(PADDING, b"").decode("utf-8", "backslashreplace")


class Derived(Protocol):
    """A column that is computed from whole sequences."""

    @property
    def name(self) -> str: ...

    def column(self, batch: Sequences) -> Column: ...


class Feature:
    """Something that a template scores."""


class Categorical(Feature):
    """One attribute per clique: the values of some fields, between literal pieces of text."""

    @property
    def reads(self) -> tuple["Field", ...]:
        raise NotImplementedError

    def text(self, number: int) -> tuple[str | bytes, ...]:
        """What stands before, between and after the values, if this is that feature of its template."""
        return (NUMBERED + b"%d=" % number, *[SEPARATOR] * (len(self.reads) - 1), "")

    def __and__(self, other: "Field | Conjunction") -> "Conjunction":
        if not isinstance(other, Field | Conjunction):
            return NotImplemented
        return Conjunction(self.reads + other.reads)


@dataclass(frozen=True, repr=False)
class Field(Categorical):
    """A string read at one token: by default at the clique's last, which for a chain is the current one."""

    source: int | str | Derived
    transforms: tuple[Transform, ...] = ()
    offset: int = 0
    member: int = -1
    absolute: bool = False  # the offset counts from the sequence's start or, if negative, from its end
    mention: int = 0  # -1 or 1: start from the previous or next mention of the token's capitalised word
    dialect: str = ""  # "crfpp" or "wapiti": pad as that program does

    __iter__ = None  # indexing moves a field; it does not make it a sequence

    def __post_init__(self) -> None:
        if not isinstance(self.offset, int) or abs(self.offset) > FURTHEST_OFFSET:
            raise ValueError(f"an offset is an integer within ±{FURTHEST_OFFSET}, not {self.offset!r}")

    def then(self, transform: Transform) -> Self:
        return replace(self, transforms=(*self.transforms, transform))

    def lower(self) -> Self:
        """Put the field in lower case."""
        return self.then(Lower())

    def prefix(self, length: int) -> Self:
        """Keep the field's first `length` characters."""
        return self.then(Affix(positive(length)))

    def suffix(self, length: int) -> Self:
        """Keep the field's last `length` characters."""
        return self.then(Affix(-positive(length)))

    def shape(self, longest: int = 1) -> Self:
        """Replace characters by their classes, with runs cut to `longest`: `McDonald's-24` gives `XxXx'x-d`."""
        return self.then(Shape(positive(longest)))

    def matches(self, pattern: str) -> Self:
        """Give True or False: whether the regular expression `pattern` is found in the field."""
        return self.then(Matches(pattern))

    def map(self, function: Callable[[str], Any], name: str | None = None) -> Self:
        """Apply a function, once for each distinct word, and use its result as a category.

        Args:
            function: From a string to a string or a number, or to None for no feature.
            name: What the feature is called; by default the function's name.
        """
        return self.then(Mapped(Function.of(function, name)))

    def __getitem__(self, offset: int) -> Self:
        """The same field, `offset` tokens on."""
        if not isinstance(offset, int | np.integer):
            raise TypeError(f"an offset is one integer, not {offset!r}; window(first, last) gives several")
        return replace(self, offset=self.offset + int(offset))

    def of(self, member: int) -> Self:
        """The same field, read at another member of the clique."""
        if self.mention:
            raise ValueError("at_mention starts from a clique's last member")
        return replace(self, member=member)

    def at_mention(self, which: int) -> Self:
        """The same field, read where the token's capitalised word last occurred (-1) or next does (1), if it does."""
        if which not in (-1, 1) or self.member != -1:
            raise ValueError("at_mention takes -1 or 1, and starts from a clique's last member")
        return replace(self, mention=which)

    @overload
    def window(self, first: int, last: int) -> list[Self]: ...
    @overload
    def window(self, first: int, last: int, n: int) -> "list[Field | Conjunction]": ...
    def window(self, first: int, last: int, n: int = 1) -> list[Any]:
        """Repeat the field over a window of tokens.

        Args:
            first: The offset at which the window begins.
            last: The offset at which it ends, inclusive.
            n: The length of the n-grams.

        Returns:
            The field at each offset, or a conjunction for each n-gram that fits.
        """
        starts = range(first, last + 2 - positive(n))
        if not starts:
            raise ValueError(f"no {n}-gram fits between the offsets {first} and {last}")
        return [reduce(and_, (self[start + i] for i in range(n))) for start in starts]

    def number(self) -> "Numeric":
        """The field as a real value, with one weight per label. Outside the sequence it is 0."""
        return Numeric(self)

    def vector(self, vectors: WordVectors) -> "Numeric":
        """The word's vector, as dense features. An unknown word has none."""
        if not isinstance(vectors, WordVectors):
            raise TypeError("vector() takes WordVectors(words, matrix) or WordVectors.read(path)")
        return Numeric(self, vectors)

    @property
    def reads(self) -> tuple["Field", ...]:
        return (self,)

    def read(self, batch: Sequences) -> Column:
        """The source column, before any transform."""
        return batch.column(self.source) if isinstance(self.source, int | str) else self.source.column(batch)

    def distinct(self, batch: Sequences) -> Column:
        """The transformed column, with only the types that the batch uses."""
        if self.mention:
            raise ValueError(f"{self!r}: at_mention serves only as a category, alone or in a conjunction")
        types, codes = self.read(batch)
        used, codes = np.unique(codes, return_inverse=True)
        return Column(view(self.transforms)([types[i] for i in used.tolist()]), codes.astype(np.int32))

    def padding(self, side: str) -> list[Any]:
        """The values 1, 2, ... places outside the sequence, before it ("-") or after it ("+")."""
        distances = range(1, abs(self.offset) + self.absolute + 1)
        if self.dialect == "crfpp":
            return [f"_B{side}{d}" for d in distances]
        if self.dialect == "wapiti":
            return view(self.transforms)([f"_x{side}{d if d < 5 else '#'}" for d in distances])
        return [PADDING + (b"<start>" if side == "-" else b"<end>")] * len(distances)

    def __repr__(self) -> str:
        if isinstance(self.source, int | str):
            source = f"column({self.source!r})" if self.source != 0 else "word"
        else:
            source = self.source.name
        member = f".of({self.member})" if self.member != -1 else ""
        member += f".at_mention({self.mention})" if self.mention else ""
        offset = f"[{'@' * self.absolute}{self.offset}]" if self.offset or self.absolute else ""
        return ".".join([source, *map(str, self.transforms)]) + member + offset


def positive(length: int, name: str = "a length") -> int:
    """Check that a setting is a positive integer, and return it as an int."""
    if not isinstance(length, int | np.integer) or length < 1:
        raise ValueError(f"{name} must be a positive integer, not {length!r}")
    return int(length)


@dataclass(frozen=True, repr=False)
class Conjunction(Categorical):
    fields: tuple[Field, ...]

    def of(self, member: int) -> "Conjunction":
        """All its fields, read at another member of the clique."""
        return Conjunction(tuple(field.of(member) for field in self.fields))

    @property
    def reads(self) -> tuple[Field, ...]:
        return self.fields

    def __repr__(self) -> str:
        return " & ".join(map(repr, self.fields))


@dataclass(frozen=True, repr=False)
class Pattern(Categorical):
    """A line of a template file. Without fields it is a constant, which every clique has."""

    literals: tuple[str, ...]
    fields: tuple[Field, ...] = ()
    origin: str = field(default="", compare=False)  # file and line, for messages

    @property
    def reads(self) -> tuple[Field, ...]:
        return self.fields

    def text(self, number: int) -> tuple[str | bytes, ...]:
        return self.literals

    def __repr__(self) -> str:
        macros = (f"{{{field!r}}}{text}" for field, text in zip(self.fields, self.literals[1:]))
        return self.literals[0] + "".join(macros)


@dataclass(frozen=True, repr=False)
class Numeric(Feature):
    """A field as a dense vector: its word vector, or without `vectors` the one number that it spells."""

    field: Field
    vectors: WordVectors | None = None

    def rows(self, batch: Sequences) -> tuple[Array, Array]:
        """(float32 vectors, each token's row or -1)."""
        types, codes = self.field.distinct(batch)
        if self.vectors is not None:
            matrix, rows = self.vectors.look_up(types)
            return matrix, rows[codes]
        numbers = np.array([_number(text) for text in types], np.float64)
        if len(bad := np.flatnonzero(~(np.abs(numbers) <= LARGEST_VALUE)[codes])):
            raise DataError(f"{batch.place(bad[0])}: {self!r} needs a finite number, not {types[codes[bad[0]]]!r}")
        return numbers.astype(np.float32)[:, None], codes

    def __repr__(self) -> str:
        return f"{self.field!r}.{'number' if self.vectors is None else self.vectors.name}"


def _number(text: str | None) -> float:
    try:
        return 0.0 if text is None or text is NOWHERE else float({"True": 1, "False": 0}.get(text, text))
    except ValueError:
        return np.nan


@dataclass(frozen=True, repr=False)
class Given(Feature):
    """Each token's own features: a dict, a list or a vector. With a function, {its name: function(token)}."""

    function: Function | None = None
    of_edges: bool = False  # the attributes of a graph's edges, instead of its nodes'

    def __repr__(self) -> str:
        if self.of_edges:
            return "edge_attributes"
        return "given" if self.function is None else f"{self.function.name}(token)"


def constants(features: Sequence[Feature]) -> list[int]:
    """Which features are the same at every clique, and share their weights with no other's expansions."""
    patterns = {number: feature for number, feature in enumerate(features) if isinstance(feature, Pattern)}
    others = "|".join(".+".join(map(re.escape, p.literals)) for p in patterns.values() if p.fields)
    return [n for n, p in patterns.items() if not p.fields and not re.fullmatch(others, p.literals[0])]


def flatten_features(features: Any) -> Iterator[Feature]:
    """Yield the features in any nesting of lists. A plain function stands for its results."""
    if isinstance(features, Feature):
        yield features
    elif callable(features):
        yield Given(Function.of(features))
    elif isinstance(features, Iterable) and not isinstance(features, str | bytes):
        for feature in features:
            yield from flatten_features(feature)
    else:
        raise TypeError(f"{features!r} is not a feature; build one from gmcrf.templates.word or column")


def both_ends(*features: Any) -> list[Pattern]:
    """Read features at both members of a pair, with one set of weights. A value that both have counts twice.

    Args:
        features: Fields and their conjunctions, in any nesting of lists.
    """
    patterns = []
    for feature in dict.fromkeys(flatten_features(features)):
        if not isinstance(feature, Field | Conjunction):
            raise TypeError(f"both_ends takes fields and their conjunctions, not {feature!r}")
        literals = (f"both_ends({feature!r})=", *["|"] * (len(feature.reads) - 1), "")
        patterns += [Pattern(literals, feature.of(end).reads) for end in (0, 1)]
    return patterns


def column(key: int | str) -> Field:
    """Make a field that reads the input.

    Args:
        key: The number of a column, or the key of an entry of dict tokens.
    """
    if not isinstance(key, int | str):
        raise TypeError(f"a column is a number or a key, not {key!r}")
    return Field(key)


word = column(0)
"""The token if it is a string, and otherwise its first column."""
bias = Pattern(("bias",))
"""A constant."""
given = Given()
"""The token itself, read as a feature dict, a list or a vector."""
edge_attributes = Given(of_edges=True)
"""In `Edges`: the edge's attributes, read as a feature dict."""
