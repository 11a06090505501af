"""What a structure is: all that is particular to one kind of answer, such as labels, segments or trees."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.graph import Graph, Labelling, Shape
from gmcrf.data.sequences import Sequences
from gmcrf.engines.inference import DEFAULT, Inference
from gmcrf.engines.plan import Plan
from gmcrf.features.extraction import Extractor, Numbering
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import Label, Labels
from gmcrf.structures.cliques import Cliques
from gmcrf.structures.packed import PackedDistribution

GoldCells = tuple[Array, Array, Array]  # (cliques, cells) pairs that the gold allows; and other cells that may occur


class Options(NamedTuple):
    """The estimator's parameters that shape a structure.

    A layer also has the labels of any `earlier` layer of its name, and keeps its scheme if that still fits.
    """

    boundaries: bool = False
    scheme: str = "plain"
    inference: Inference = DEFAULT
    earlier: Sequence[Labels] = ()
    hidden: Sequence[str] = ()  # the layers that are never labelled, and so have no scheme


class Metric(Protocol):
    """Gold answers, ready to score labellings against."""

    unseen: list[Label]  # the gold labels that the model lacks

    def decode(self, block: PackedDistribution) -> Labelling:
        """The labelling of a block that is to be scored."""
        return block.best()

    def scores(self, labelling: Labelling, strict: bool, sample_weight: Array | None) -> list[dict[str, Any]]:
        """For each layer, a table in the form that `gmcrf.evaluate` gives."""


class Question(Protocol):
    """The part of one input whose label is to be explained. Masks are over all its layer's variables and states."""

    position: Any
    place: str

    def having(self, label: Label) -> Array:
        """The mask under which the part has this label. None is any label."""

    def lacking(self, label: Label) -> Array: ...

    def covers(self, label: Label, other: Label) -> bool:
        """Whether to have `other` is to have `label`."""

    def label_in(self, states: Array) -> Label: ...

    def probability(self, marginals: Array, label: Label) -> float: ...


@dataclass(eq=False)
class Structure(ABC):
    """What can be predicted for an input, and which parts of it are scored.

    The `layers` turn answers into states and back. Template g gives group g of the graph, and the first templates are
    the layers' nodes.
    """

    layers: list[Labels]
    templates: list[Cliques]
    on_words: bool  # whether the training tokens were plain words
    on_documents: bool  # whether the training sequences were documents of sentences
    inference: Inference

    shown_as: ClassVar[str | None] = "tokens"  # how an answer is drawn: as "tokens", as "brackets", or not at all

    @classmethod
    @abstractmethod
    def build(
        cls, templates: Sequence[Cliques], batch: Sequences, y: Iterable[Any], options: Options
    ) -> "tuple[Structure, list[Evidence]]":
        """The structure that these templates and gold answers make, and the gold as each layer's states."""

    @abstractmethod
    def graph(self, batch: Sequences) -> Graph:
        """The scored parts of a batch."""

    def engine_for_cycles(self, is_partial: bool) -> str:
        """The default engine of training by likelihood, for the parts that no exact engine takes."""
        return "loopy"

    @abstractmethod
    def plan(self, graph: Any) -> Plan:
        """Plan inference on what `graph` gave."""

    @abstractmethod
    def metric(self, batch: Sequences, y: Iterable[Any]) -> Metric: ...

    @abstractmethod
    def question(self, layer: int, tokens: list[str], at: Any) -> Question:
        """The part of an input that a user means by `at`."""

    @property
    @abstractmethod
    def block_tokens(self) -> int:
        """How many tokens to score at once, so that their tables stay in a core's cache."""

    @property
    def may_refuse_gold(self) -> bool:
        """Whether partial gold may fit no labelling at all."""
        return True

    @cached_property
    def states(self) -> Shape:
        return tuple(len(layer.label_of) for layer in self.layers)

    @cached_property
    def members(self) -> list[tuple[int, ...]]:
        """Per template, the number of each member's layer."""
        names = [layer.name for layer in self.layers]
        return [tuple(map(names.index, template.layers)) for template in self.templates]

    @cached_property
    def axes(self) -> list[list[Labels]]:
        """Per template, the labels along each axis of its table."""
        return [[self.layers[layer] for layer in layers] for layers in self.members]

    @cached_property
    def shapes(self) -> list[Shape]:
        return [tuple(len(axis.label_of) for axis in axes) for axes in self.axes]

    def extractor(self, template: int, numbering: Numbering, grow: bool) -> Extractor:
        """What applies a template's features to its group. With `grow`, it numbers new attributes."""
        layers = self.axes[template]
        return Extractor(self.templates[template].features, layers, template < len(self.layers), numbering, grow)

    def forbidden(self, template: int) -> Array:
        """The cells of a template's table that no labelling may use."""
        return np.zeros(self.shapes[template], bool)

    def gold_cells(self, graph: Graph, template: int, gold: list[Evidence]) -> GoldCells:
        """Which cells of a group the gold brings about, and so which (feature, cell) pairs get a weight."""
        cliques, cells = graph.active_cells(template, [layer.values for layer in gold], self.shapes[template])
        order = np.argsort(cliques, kind="stable")
        return cliques[order], cells[order].astype(np.int32), np.empty(0, np.int32)

    def check(self) -> None:
        """Raise a ValueError if a structure that comes from a file does not fit together."""
        for template in self.templates:
            if template.scopes.arity != len(template.layers):
                raise ValueError(f"{template.name} has the wrong number of members")
