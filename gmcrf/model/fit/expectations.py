"""Labelled features: what a user knows about the labels that go with a feature, without labelling any text."""

import copy
import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from numbers import Real
from typing import Any, Self, cast

import numpy as np

from gmcrf._kernels.strings import Strings
from gmcrf.checks import above, check_value
from gmcrf.data.arrays import Array
from gmcrf.data.graph import Group
from gmcrf.data.scopes import Runs
from gmcrf.data.sequences import Sequences
from gmcrf.errors import DataError, DataWarning
from gmcrf.features.extraction import Extractor, Numbering
from gmcrf.features.fields import Categorical, Feature, Given, readable
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import DEFAULT_LAYER, Labels, layer_number, require_input_tokens
from gmcrf.labels.spelling import is_tag, span_types, spelling_of, standard_tags
from gmcrf.model.fit.compiling import Gold
from gmcrf.model.fit.data import TrainingData
from gmcrf.model.fit.settings import Settings
from gmcrf.model.fitted import FittedModel
from gmcrf.structures.base import Structure
from gmcrf.training.objectives.expectation import Expectations, Targets
from gmcrf.training.trainers import Problem

BLOCK_TOKENS = 1 << 14
Shares = list[tuple[tuple[Any, ...], float]]  # disjoint sets of labels, each with its probability


@dataclass(init=False)
class Expect:
    """Tokens at which `feature` has a value should, on average, get that value's labels.

    `labels` maps each value to a label or a set of labels, which is then expected with the probability `confidence`;
    or to a dict of probabilities. The values of `templates.given` are the names of attributes, such as "word:Oslo".
    Each value's loss is `strength` times a KL divergence.
    """

    feature: Feature
    shares: dict[str, Shares]
    strength: float
    layer: str | None

    def __init__(
        self,
        feature: Feature,
        labels: Mapping[Any, Any],
        *,
        confidence: float = 0.99,
        strength: float = 50.0,
        layer: str | None = None,
    ) -> None:
        if not isinstance(feature, Categorical | Given):
            raise TypeError(f"the feature must be one such as word.lower() or given, not {feature!r:.40}")
        check_value("strength", strength, above(0, most=1e12))
        if not isinstance(labels, Mapping):
            raise TypeError(f"labels must be a dict from the feature's values to labels, not {labels!r:.40}")
        self.feature, self.strength, self.layer = feature, strength, layer
        self.shares = {
            "|".join(map(str, value)) if isinstance(value, tuple) else str(value): _shares(value, target, confidence)
            for value, target in labels.items()
        }

    @property
    def classes(self) -> list[Any]:
        return [label for shares in self.shares.values() for labels, _ in shares for label in labels]

    def of_spans(self) -> Self:
        """A copy in which each span's label, as raw texts name it, is spelt out as the tags of its tokens."""

        def tags(labels: tuple[Any, ...]) -> tuple[Any, ...]:
            spelt = ([label] if is_tag(label) else [f"B-{label}", f"I-{label}"] for label in labels)
            return tuple(chain.from_iterable(spelt))

        twin = copy.copy(self)
        twin.shares = {value: [(tags(labels), p) for labels, p in shares] for value, shares in self.shares.items()}
        return twin

    def sites(self, batch: Sequences, layer: Labels) -> tuple[Array, Array]:
        """The tokens that have one of the values, and which."""
        numbering = Numbering(Strings())
        extractor = Extractor([self.feature], [layer], True, numbering, grow=True)
        tokens, attributes = [], []
        for part in batch.blocks(BLOCK_TOKENS):
            observed = extractor.observe(part, Group((0,), *Runs(1).of(part)))
            assert observed.attributes is not None
            starts, ids, values = observed.attributes
            there = (ids >= 0) & (True if values is None else values != 0)
            tokens.append((batch.tokens_of(part).start + np.repeat(np.arange(part.size), np.diff(starts)))[there])
            attributes.append(ids[there])
        prefix = "" if isinstance(self.feature, Given) else f"{self.feature!r}="
        numbers = {value: number for number, value in enumerate(self.shares)}
        names = (readable(attribute, [self.feature]).removeprefix(prefix) for attribute in numbering.vocabulary)
        which = np.array([numbers.get(name, -1) for name in names], np.int64)[np.concatenate(attributes)]
        return np.concatenate(tokens)[which >= 0], which[which >= 0]


def _shares(value: Any, target: Any, confidence: float) -> Shares:
    pairs = list(target.items()) if isinstance(target, Mapping) else [(target, confidence)]
    shares = [
        (tuple(sorted(one, key=repr)) if isinstance(one, set | frozenset | list) else (one,), p) for one, p in pairs
    ]
    named = [label for labels, _ in shares for label in labels]
    if (
        not all(isinstance(p, Real) and 0 <= cast(float, p) <= 1 for _, p in shares)
        or sum(p for _, p in shares) > 1 + 1e-6
    ):
        raise ValueError(f"{value!r}: probabilities lie between 0 and 1, and sum to at most 1")
    if not shares or not all(labels for labels, _ in shares) or len(set(named)) < len(named) or None in named:
        raise ValueError(f"{value!r}: name some labels, and each only once")
    return shares


def check_expectations(expectations: Expect | Iterable[Expect] | None) -> list[Expect]:
    """The argument of `fit` as a list."""
    listed = [expectations] if isinstance(expectations, Expect) else list(expectations or ())
    if not all(isinstance(one, Expect) for one in listed):
        raise TypeError("expectations are made by gmcrf.Expect(feature, {value: label, ...})")
    if len({one.layer for one in listed}) > 1:
        raise ValueError("all expectations must be about one layer")
    return listed


@dataclass(frozen=True)
class DataWithExpectations(TrainingData):
    """Training data whose inputs need no labels, since the expectations add a loss of their one."""

    expectations: Sequence[Expect] = ()

    takes_margins = False  # expectations are about probabilities, which a margin would shift

    def build_structure(self, settings: Settings, more_labels: Sequence[Labels] = ()) -> tuple[Structure, Gold]:
        structure, gold = super().build_structure(settings, layers_of(self.expectations))
        require_input_tokens(structure.layers, "expectations")
        check_labels(self.expectations, structure.layers, gold.evidence)
        gold.weights[[labels is None for labels in self.y]] = 0  # the likelihood passes over these
        return structure, gold

    def pairs(self, settings: Settings) -> str:
        return "all"  # without gold, no pair would be seen

    def noise(self, model: FittedModel, gold: Gold, scales: Array, seed: int) -> Array | None:
        """Expectations tell the labels of their layer apart."""
        told = layer_number(model.structure.layers, self.expectations[0].layer)
        evidence = [layer._replace(mask=None) if n == told else layer for n, layer in enumerate(gold.evidence)]
        return super().noise(model, gold._replace(evidence=evidence), scales, seed)

    def complete(self, problem: Problem, structure: Structure) -> Problem:
        if self.store or not all(plan.exact for plan in problem.likelihood.plans()):
            raise ValueError("expectations need exact inference, on one machine")
        targets = targets_for(self.expectations, structure.layers, self.batch)
        targets = targets._replace(strengths=targets.strengths / problem.unit)
        return replace(problem, objective=Expectations(problem.likelihood, targets, problem.threads))

    def fingerprint(self) -> str:
        return super().fingerprint() + repr(self.expectations)


def layers_of(expectations: Sequence[Expect]) -> list[Labels]:
    """The labels that they name. Spans need an outside, named or not."""
    classes = [label for expect in expectations for label in expect.classes]
    distinct = list(dict.fromkeys(classes))
    if any(is_tag(tag) and len(tag) > 2 for tag in standard_tags(distinct)):
        classes.append(spelling_of(distinct).write("O"))
    return [Labels(expectations[0].layer or DEFAULT_LAYER, classes)]


def check_labels(expectations: Sequence[Expect], layers: list[Labels], gold: list[Evidence]) -> None:
    number = layer_number(layers, expectations[0].layer)
    layer, states = layers[number], gold[number].values
    if len(layer.classes) < 2:
        raise DataError(f"the only label is {layer.classes[0]!r}; name some values that have another")
    given = {layer.by_state[state] for state in np.unique(states[states >= 0]).tolist()}
    type_of = dict(zip(layer.classes, span_types(layer.classes) if layer.scheme else layer.classes))
    given_types = {type_of[label] for label in given}
    named = dict.fromkeys(label for expect in expectations for label in expect.classes)
    if given and (absent := [label for label in named if type_of[label] not in given_types]):
        warnings.warn(f"expectations name labels that the labelled data lacks: {absent[:5]}", DataWarning, stacklevel=7)


def targets_for(expectations: Sequence[Expect], layers: list[Labels], batch: Sequences) -> Targets:
    number = layer_number(layers, expectations[0].layer)
    layer = layers[number]
    rows, tokens, owners, absent = [], [], [], []
    features = 0
    for expect in expectations:
        sites, values = expect.sites(batch, layer)
        occurs = np.bincount(values, minlength=len(expect.shares)) > 0
        tokens.append(sites)
        owners.append((features + np.cumsum(occurs) - 1)[values])
        for is_there, (value, shares) in zip(occurs, expect.shares.items()):
            if not is_there:
                absent.append(value)
                continue
            rows += [(features, states, p, expect.strength) for states, p in _by_states(shares, layer)]
            features += 1
    if not features:
        raise DataError(f"none of the expectations' values is in the data; the first are {absent[:5]}")
    if absent:
        message = f"{len(absent)} of the expectations' values are not in the data, such as {absent[:5]}"
        warnings.warn(message, DataWarning, stacklevel=7)
    order = np.argsort(np.concatenate(tokens), kind="stable")
    of_row, members, wanted, strengths = map(np.array, zip(*rows))
    in_order = np.concatenate(tokens)[order], np.concatenate(owners)[order]
    return Targets(number, of_row, members, wanted, strengths, *in_order)


def _by_states(shares: Shares, layer: Labels) -> list[tuple[Array, float]]:
    """Each set of labels as a mask of states, with its probability. The others share what probability is left."""
    rows = [(np.array([label in labels for label in layer.by_state], np.float64), p) for labels, p in shares]
    rows.append((1 - np.sum([states for states, _ in rows], axis=0), 1 - math.fsum(p for _, p in shares)))
    rows = [(states, p) for states, p in rows if p > 1e-9 and states.any()]
    total = sum(p for _, p in rows)
    return [(states, p / total) for states, p in rows]
