"""A fitted tagger, divided into what an ONNX graph holds and what it must be given."""

from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.scopes import Boundary, Runs
from gmcrf.data.sequences import Sequences, TokenLists
from gmcrf.engines.tables import cells, in_dense_form
from gmcrf.errors import DataError
from gmcrf.features.fields import Feature, constants
from gmcrf.features.matrices import Dense
from gmcrf.model.crf import CRF
from gmcrf.model.fitted import FittedModel
from gmcrf.model.serialize.saving import is_network, onnx_refusal
from gmcrf.nn.emitters.bilstm import BiLSTM
from gmcrf.nn.emitters.potential import EmitterWeights
from gmcrf.potentials.base import Potential
from gmcrf.potentials.dense import DenseWeights
from gmcrf.potentials.shared import SharedWeights
from gmcrf.structures.cliques import Cliques
from gmcrf.structures.components import from_state, settings_of
from gmcrf.structures.graph.structure import GraphStructure

NODES, LINKS, START, END = Runs(1), Runs(2), Boundary(last=False), Boundary(last=True)

Shares = list[tuple[Potential, Array]]  # potentials, each with its weights


@dataclass(eq=False)
class Parts:
    """All the weights and scores here are divided by the temperature."""

    emitter: Any  # a BiLSTM, FrozenEncoder or FineTunedEncoder
    potential: Potential
    weights: Array
    others: FittedModel | None  # the model without its emitter, if other features of the nodes read the input
    tables: dict[Any, Array]  # by scopes: the scores that do not depend on the input


class Absent(Dense):
    """Holds the place of a feature that is not to be computed, so that the others keep their numbers."""

    def vectors(self, batch: Sequences, scopes: Array, for_training: bool = False) -> tuple[Array, Array]:
        return np.zeros((0, 1), np.float32), np.full(len(scopes), -1, np.int32)


_known: WeakKeyDictionary[FittedModel, Parts] = WeakKeyDictionary()  # a server asks at each request


def parts_of(model: CRF) -> Parts:
    """Divide a model, or refuse one that no graph can hold."""
    if cause := _obstacle(model):
        raise onnx_refusal(cause)
    if model.fitted_ not in _known:
        _known[model.fitted_] = _divide(model.fitted_)
    return _known[model.fitted_]


def _obstacle(model: CRF) -> str | None:
    fitted, structure = model.fitted_, model.fitted_.structure
    if model.task_ is not None:
        return f"is for the task {model.task_.name}"
    if type(structure) is not GraphStructure:
        return "scores segments or other whole parts"
    if len(structure.layers) > 1:
        return "has several layers of labels"
    if fitted.arrays or structure.layers[0].source:
        return "does not label the tokens of sentences"
    for template, potentials in zip(structure.templates[1:], fitted.potentials[1:]):
        if template.scopes not in (LINKS, START, END):
            return f"has cliques other than neighbouring pairs ({template.name}), as a skip-chain or a tree does"
        if _reads_input(template.features, potentials):
            return (
                f"has {'transitions' if template.scopes == LINKS else 'start or end scores'} that depend on the input"
            )
    emitters = list(filter(is_network, structure.templates[0].features))
    if len(emitters) != 1:
        return "has several emitters" if emitters else "has no emitter"
    # Not by their classes, whose import needs transformers.
    if not (isinstance(emitters[0], BiLSTM) or type(emitters[0]).__module__.startswith("gmcrf.nn.pretrained.")):
        return "has a torch module of your own as its emitter"
    return "reads trees" if getattr(emitters[0], "steps", ()) else None


def _is_constant(feature: Feature) -> bool:
    """Whether it is the same for every input, as `bias` and `equal()` are."""
    factors = getattr(feature, "times", [feature])
    return len(constants(factors)) == len(factors)


def _reads_input(features: tuple[Feature, ...], potentials: list[Potential]) -> bool:
    return not (all(map(_is_constant, features)) or all(isinstance(p, SharedWeights) for p in potentials))


def _divide(fitted: FittedModel) -> Parts:
    templates, weights = fitted.structure.templates, fitted.tempered_weights()
    nodes, *links = (fitted.shares(template, weights) for template in range(len(templates)))
    features = templates[0].features
    number = next(n for n, feature in enumerate(features) if is_network(feature))
    of_emitter = [share for share in nodes if _belongs_to(share[0], number)]
    if len(of_emitter) != 1:
        raise DataError(f"the model has no weights for {features[number]!r}")
    nodes = [share for share in nodes if not _belongs_to(share[0], number)]
    others = None
    if _reads_input(features[:number] + features[number + 1 :], [potential for potential, _ in nodes]):
        others = _twin(fitted, [_without(templates[0], [features[number]]), *templates[1:]], [nodes, *links])
        nodes = []
    blind = [_without(template, [f for f in template.features if not _is_constant(f)]) for template in templates]
    if others is not None:
        blind[0] = _without(templates[0], list(features))
    return Parts(features[number], *of_emitter[0], others, _tables(_twin(fitted, blind, [nodes, *links])))


def _belongs_to(potential: Potential, feature: int) -> bool:
    if isinstance(potential, DenseWeights):
        return potential.name == feature
    return isinstance(potential, EmitterWeights) and potential.number == feature


def _without(template: Cliques, dropped: list[Feature]) -> Cliques:
    features = tuple(Absent() if any(f is other for other in dropped) else f for f in template.features)
    return from_state(Cliques, settings_of(template) | {"features": features})


def _twin(fitted: FittedModel, templates: list[Cliques], shares: list[Shares]) -> FittedModel:
    potentials = [[potential for potential, _ in of_template] for of_template in shares]
    weights = np.concatenate([np.empty(0, np.float32), *(w for of_template in shares for _, w in of_template)])
    return FittedModel(replace(fitted.structure, templates=templates), potentials, weights)


def _tables(blind: FittedModel) -> dict[Any, Array]:
    """The scores of each kind of clique, under a model that reads no input."""
    [states] = blind.structure.states
    kinds: list[Any] = [NODES, LINKS, START, END]
    totals = {scopes: np.zeros((states,) * scopes.arity, np.float32) for scopes in kinds}
    tables = blind.scorer.tables(blind.compile(TokenLists([["", ""]])), blind.scorer.prepare(blind.weights))
    for template, table in zip(blind.structure.templates, tables):
        totals[template.scopes] += cells(in_dense_form(table))[0]
    return totals
