"""Clique templates: where a CRF's factors go, and which features score them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.functions import Function
from gmcrf.data.layer_tokens import LayerTokens
from gmcrf.data.scopes import Boundary, GraphEdges, Listed, Runs, Scopes
from gmcrf.data.sequences import Sequences
from gmcrf.engines.limits import check_arity
from gmcrf.errors import DataError
from gmcrf.features import fields as spelling
from gmcrf.features.fields import Feature, Numeric, Pattern, flatten_features
from gmcrf.features.labels import OfLabels
from gmcrf.features.matrices import Dense, Similarity
from gmcrf.labels.layer import DEFAULT_LAYER

Forbid = Iterable[Any] | Callable[..., bool]


class PartScopes:
    """Stands for the scopes of parts that are no cliques, such as spans. Their structure lists them."""

    @property
    def structure(self) -> str:
        raise NotImplementedError

    def of(self, batch: Sequences) -> tuple[Array, Offsets]:
        raise DataError(f"these are parts of the structure {self.structure}, not cliques of a graph")


@dataclass(init=False, repr=False)
class Cliques:
    """Factors that share one set of weights.

    `scopes(sequence)` lists the cliques of one input, as rows of `arity` positions. Member k of each is a
    variable of `layers[k]`; one name serves all members. Each feature has weights for tuples of labels,
    and `bias` adds one table that does not depend on the input. `forbid` lists the tuples of labels that
    must never occur, or is a function of the labels that is true for those. With `symmetric`, the order of
    a pair does not matter: its score is the mean of those of its two directions, and `forbid` holds in both.
    """

    name: str
    scopes: Scopes
    features: tuple[Feature, ...]
    layers: tuple[str, ...]
    forbid: tuple[Any, ...]  # tuples of labels, and functions of labels
    symmetric: bool
    both_ways: bool  # whether the features are symmetric too, as they are in all but the oldest models

    def __init__(
        self,
        name: str,
        scopes: Callable[[Any], Any] | Scopes,
        features: Any = (),
        *,
        arity: int = 2,
        layers: str | Sequence[str] = DEFAULT_LAYER,
        bias: bool = True,
        forbid: Forbid = (),
        symmetric: bool = False,
    ) -> None:
        if callable(scopes):
            scopes = Listed(Function.of(scopes), arity if isinstance(layers, str) else len(layers))
        elif not hasattr(scopes, "of"):
            raise TypeError(f"scopes must be a function of one sequence, not {scopes!r:.40}")
        check_arity(name, scopes.arity)
        self.name, self.scopes = name, scopes
        self.layers = (layers,) * scopes.arity if isinstance(layers, str) else tuple(layers)
        if not self.layers or len(self.layers) != scopes.arity:
            raise ValueError(f"{name}: cliques need at least one member, and a layer for each")
        if symmetric and self.layers != self.layers[:1] * 2:
            raise ValueError(f"{name}: only pairs within one layer can be symmetric")
        self.symmetric = self.both_ways = symmetric
        self.features = distinct([*flatten_features(features), *[spelling.bias] * bias])
        for feature in (inner for outer in self.features for inner in getattr(outer, "times", [outer])):
            if getattr(feature, "of_edges", False) and not isinstance(scopes, GraphEdges):
                raise ValueError(f"{name}: edge_attributes is a feature of Edges")
            if isinstance(feature, Similarity) and scopes.arity != 2:
                raise ValueError(f"{name}: similarity is a feature of pairs")
            fields = (feature.field,) if isinstance(feature, Numeric) else getattr(feature, "reads", ())
            members = [feature.member] if isinstance(feature, Dense) else [field.member for field in fields]
            if beyond := [member for member in members if not -scopes.arity <= member < scopes.arity]:
                raise ValueError(f"{name}: a feature reads member {beyond[0]} of cliques of {scopes.arity}")
        self.forbid = (forbid,) if callable(forbid) else tuple(map(self._rule, _as_list(forbid)))

    @property
    def structure(self) -> str:
        """The name of the structure that it belongs to."""
        return self.scopes.structure if isinstance(self.scopes, PartScopes) else "graph"

    @property
    def is_read_twice(self) -> bool:
        """Whether the features of each pair are read in both directions, since they may tell the two apart."""
        return self.both_ways and not all(f == spelling.bias or _ignores_order(f) for f in self.features)

    def _rule(self, labels: Any) -> tuple[Any, ...]:
        rule = tuple(labels) if len(self.layers) > 1 and isinstance(labels, tuple | list) else (labels,)
        if len(rule) != len(self.layers):
            raise ValueError(f"{self.name}: forbid needs tuples of {len(self.layers)} labels, not {labels!r}")
        return rule

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self.features[:4])) + ", ..." * (len(self.features) > 4)
        return f"{type(self).__name__}({self.name}: {shown})"


def _ignores_order(feature: Feature) -> bool:
    if not (isinstance(feature, OfLabels) and isinstance(feature.test, str)):
        return False
    return all(isinstance(f, Similarity) or f in (spelling.bias, spelling.edge_attributes) for f in feature.times)


def _as_list(forbid: Iterable[Any]) -> list[Any]:
    return [forbid] if isinstance(forbid, str) else sorted(forbid, key=repr)


def distinct(features: Iterable[Feature]) -> tuple[Feature, ...]:
    """Each feature once, except that a template file's repeated lines add up, as they do in CRF++."""
    kept: dict[Any, Feature] = {}
    for number, feature in enumerate(features):
        kept.setdefault(number if isinstance(feature, Pattern) and feature != spelling.bias else feature, feature)
    return tuple(kept.values())


class Nodes(Cliques):
    """Scores each token's label.

    `tokens` is a function from one input to a list of other tokens, such as a dict of features for each row of a
    table. The layer then has a variable for each of those, and its features and its other templates read them.
    """

    def __init__(
        self,
        *features: Any,
        layer: str = DEFAULT_LAYER,
        tokens: Callable[[Any], Iterable[Any]] | None = None,
        forbid: Forbid = (),
    ) -> None:
        scopes = Runs(1) if tokens is None else LayerTokens(Function.of(tokens))
        super().__init__("nodes", scopes, features, layers=layer, bias=False, forbid=forbid)


class Chain(Cliques):
    """Scores (previous label, label). Features, read at the second token, make that depend on the input.

    With `order=2` it scores each three labels in a row, and so on.
    """

    def __init__(
        self, *features: Any, order: int = 1, layer: str = DEFAULT_LAYER, bias: bool = True, forbid: Forbid = ()
    ):
        scopes = Runs(spelling.positive(order, "order") + 1)
        super().__init__("chain", scopes, features, layers=layer, bias=bias, forbid=forbid)


class Start(Cliques):
    """Scores the first label."""

    def __init__(self, *features: Any, layer: str = DEFAULT_LAYER, bias: bool = True, forbid: Forbid = ()):
        super().__init__("start", Boundary(last=False), features, layers=layer, bias=bias, forbid=forbid)


class End(Cliques):
    """Scores the last label."""

    def __init__(self, *features: Any, layer: str = DEFAULT_LAYER, bias: bool = True, forbid: Forbid = ()):
        super().__init__("end", Boundary(last=True), features, layers=layer, bias=bias, forbid=forbid)
