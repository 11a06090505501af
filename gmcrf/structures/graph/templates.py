"""Ready-made clique templates for graphs beyond the chain."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.functions import Function
from gmcrf.data.label_rows import LabelNumber, Pairs
from gmcrf.data.scopes import Adjacent, Family, GraphEdges, Same, packed_pairs
from gmcrf.data.sequences import Sequences
from gmcrf.features.fields import Field, flatten_features, positive, word
from gmcrf.features.transforms import Capitalised
from gmcrf.labels.layer import DEFAULT_LAYER
from gmcrf.structures.cliques import Chain, Cliques, Forbid, Nodes

capitalised = word.then(Capitalised())
"""The word in lower case if it begins with a capital, and otherwise no feature."""


@dataclass(frozen=True)
class Repeats:
    """Each token and the `reach` nearest before it that have its key, so a word's cliques grow linearly."""

    key: Field | Function
    reach: int | None
    arity = 2

    def of(self, batch: Sequences) -> tuple[Array, Offsets]:
        if isinstance(self.key, Field):
            keys, codes = self.key.distinct(batch)
        else:
            words, codes = word.distinct(batch)
            keyed = ((text, None if text is None else self.key.call(text)) for text in words)
            keys = [text if key is True else None if key is False else key for text, key in keyed]
        numbers: dict[Any, int] = {None: 0}
        codes = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)[codes]
        tokens = np.flatnonzero(codes)
        groups = codes[tokens] * (len(batch) + 1) + batch.offsets.searchsorted(tokens, side="right")
        order = np.argsort(groups, kind="stable")
        tokens, groups = tokens[order], groups[order]
        pairs = [np.empty((2, 0), np.int64)]
        for back in range(1, (self.reach or len(tokens)) + 1):
            if not (alike := groups[back:] == groups[:-back]).any():
                break
            pairs.append(np.stack([tokens[:-back][alike], tokens[back:][alike]]))
        first, second = np.concatenate(pairs, axis=1)
        apart = (second > first + 1) | np.isin(second, batch.sentences)  # neighbours in a sentence are the chain's
        return packed_pairs(batch, first[apart], second[apart])


class Skip(Cliques):
    """Joins repeated words, so that what is clear at one mention helps at another.

    `key` is a field, or a function of a word that gives a key, True for the word itself, or None or False for no
    cliques. Each token is joined to the `reach` nearest before it with its key, or with None to them all.
    """

    def __init__(
        self,
        *features: Any,
        key: Field | Callable[[str], Any] = capitalised,
        reach: int | None = 1,
        layer: str = DEFAULT_LAYER,
        bias: bool = True,
        forbid: Forbid = (),
    ) -> None:
        reach = None if reach is None else positive(reach, "reach")
        scopes = Repeats(key if isinstance(key, Field) else Function.of(key), reach)
        super().__init__("skip", scopes, features, layers=layer, bias=bias, forbid=forbid)


def _check_layers(owner: str, layers: Sequence[str]) -> None:
    if isinstance(layers, str) or len(set(layers)) != len(layers) or len(layers) < 2:
        raise ValueError(f"{owner} needs a list of two or more different layers, not {layers!r}")


class Between(Cliques):
    """Scores the labels that one token has in several layers."""

    def __init__(self, layers: Sequence[str], *features: Any, bias: bool = True, forbid: Forbid = ()) -> None:
        _check_layers("Between", layers)
        super().__init__("between", Same(len(layers)), features, layers=layers, bias=bias, forbid=forbid)


def factorial(layers: Sequence[str], *features: Any) -> list[Cliques]:
    """A chain for each layer, all with these node features, and each two layers joined at every token."""
    _check_layers("factorial", layers)
    features = tuple(flatten_features(features))  # a generator must serve every layer
    chains = [template for name in layers for template in (Nodes(features, layer=name), Chain(layer=name))]
    return [*chains, *map(Between, combinations(layers, 2))]


def grid(*features: Any, width: int | None = None, layer: str = DEFAULT_LAYER, bias: bool = True) -> list[Cliques]:
    """Joins each cell to the next across and the next down, with weights for each direction.

    An input is an image, a Document of rows, or its cells row by row if `width` is given.
    """
    width = None if width is None else positive(width, "width")
    return [
        Cliques(name, Adjacent(name == "down", width), features, layers=layer, bias=bias) for name in ("across", "down")
    ]


class ParentChild(Cliques):
    """Scores the labels of (parent, child) in a tree. Features are read at the child."""

    def __init__(self, *features: Any, layer: str = DEFAULT_LAYER, bias: bool = True, forbid: Forbid = ()) -> None:
        super().__init__("parent_child", Family(True, False), features, layers=layer, bias=bias, forbid=forbid)


class Siblings(Cliques):
    """Scores the labels of (child, next child)."""

    def __init__(self, *features: Any, layer: str = DEFAULT_LAYER, bias: bool = True, forbid: Forbid = ()) -> None:
        super().__init__("siblings", Family(False, True), features, layers=layer, bias=bias, forbid=forbid)


class Triangles(Cliques):
    """Scores the labels of (parent, child, next child). An only child is in none, so add ParentChild for those."""

    def __init__(self, *features: Any, layer: str = DEFAULT_LAYER, bias: bool = True, forbid: Forbid = ()) -> None:
        super().__init__("triangles", Family(True, True), features, layers=layer, bias=bias, forbid=forbid)


class Edges(Cliques):
    """Joins the ends of each edge of inputs that are Networks or networkx graphs. Labels go in the order of the nodes.

    Unless `directed`, no score depends on which end of an edge comes first.
    """

    def __init__(
        self, *features: Any, directed: bool = False, layer: str = DEFAULT_LAYER, bias: bool = True, forbid: Forbid = ()
    ) -> None:
        scopes = GraphEdges(undirected=not directed)
        super().__init__("edges", scopes, features, layers=layer, bias=bias, forbid=forbid, symmetric=not directed)


class LabelPairs(Cliques):
    """Joins the labels of multi-label data, with a table for each pair.

    `pairs` lists the columns of the matrix of labels to join, two by two. By default all are joined.
    """

    def __init__(self, pairs: Iterable[Sequence[int]] | None = None) -> None:
        label = Field(LabelNumber())
        scopes = Pairs(None if pairs is None else tuple(sorted(set(map(_label_pair, pairs)))))
        super().__init__("label_pairs", scopes, label.of(0) & label, bias=False)


def _label_pair(pair: Any) -> tuple[int, int]:
    numbers = np.asarray(pair)
    if numbers.shape != (2,) or numbers.dtype.kind not in "iu" or not 0 <= numbers.min() < numbers.max():
        raise ValueError(f"LabelPairs needs pairs of two different column numbers, not {pair!r:.40}")
    return int(numbers.min()), int(numbers.max())
